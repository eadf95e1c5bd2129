"""The recovered automaton, in a report."""

from collections.abc import Sequence

import networkx as nx
import pandas as pd

from wmprobe.analysis import Analysis, Tables, in_words
from wmprobe.errors import NotApplicableError
from wmprobe.graphs.attributes import add_labelled_edges, labelled_edges
from wmprobe.graphs.source import WorldSource
from wmprobe.models.subject import Subject
from wmprobe.moves.recovery.measure import recover_automaton
from wmprobe.paths.recovery.result import MAX_STATES, draw_recovery, recovery_sentence
from wmprobe.views.findings import Findings, for_each, having, missing
from wmprobe.views.page import Block, Picture, Section, Table


def _measure(subject: Subject, *, seed: int) -> Tables:
    if isinstance(source := subject.source, WorldSource):
        listed = source.game.listed
        if listed is None or len(listed.states) > MAX_STATES:
            raise NotApplicableError(f"{source.name} has more than {MAX_STATES:,} states.")
    found = subject.recovery or recover_automaton(subject, seed=seed)
    if found.graph is None:
        raise NotApplicableError(found.sentence)
    moves = pd.DataFrame(labelled_edges(found.graph), columns=["source", "target", "label"])
    tables = {"recovery": found.summary, "departures": found.departures}
    tables["recovered_moves"] = in_words(moves, "source", "target")
    if found.edges is not None:
        tables["recovered_edges"] = in_words(found.edges, "source", "target")
    return tables


def _blocks(own: Findings) -> list[Block]:
    tables, graph = own.tables, nx.DiGraph()
    add_labelled_edges(graph, tables["recovered_moves"].itertuples(index=False))
    caption = (
        f"The smallest automaton that the {own.words} behaves as, found from its outputs alone. "
        "Fidelity is how often it allows just the automaton's legal moves, on fresh sequences. "
        "An n-gram table predicts the same from the last few symbols."
    )
    blocks: list[Block] = [
        Picture(draw_recovery(tables["recovery"], graph), caption),
        Table(tables["recovery"], "Fidelity by length"),
        Table(tables["departures"], "The shortest sequences after which it departs"),
    ]
    if (edges := tables.get("recovered_edges")) is not None:
        wrong = edges.loc[edges["status"] != "recovered", ["source", "label", "target", "status"]]
        blocks.append(Table(wrong, "Where it differs from the true graph"))
    return blocks


def _sections(found: Sequence[Findings]) -> list[Section]:
    blocks = for_each(found, "recovery", _blocks) or missing(found, "recovery")
    return [Section("Which automaton does it behave as?", blocks)]


ANALYSIS = Analysis(
    name="recover",
    tasks=("moves",),
    place=290,
    measures={"recovery": _measure},
    sentences=lambda found: [
        recovery_sentence(own.tables["recovery"], f"The {own.words}")
        for own in having(found, "recovery")
    ],
    sections=_sections,
)
