"""Accuracy, and the graph that the answers walk, in a report."""

from collections.abc import Sequence

import pandas as pd

from wmprobe.analysis import Analysis, Tables
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.reconstruction.comparison import HARD
from wmprobe.paths.reconstruction.figures import (
    draw_accuracy,
    draw_against_rules,
    draw_edge_errors,
    draw_verdicts,
)
from wmprobe.paths.reconstruction.measure import before_and_after, reconstruction
from wmprobe.paths.reconstruction.verdict import FEWEST_HARD, solves
from wmprobe.verdicts import SOLVES
from wmprobe.views.findings import Findings, by_label, having, missing
from wmprobe.views.graph_drawing import MOST_DRAWN_NODES, draw_reconstructions
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import side_by_side
from wmprobe.views.wording import percent


def sentences(found: Sequence[Findings]) -> list[str]:
    return [_sentence(own, own.tables["overall"].iloc[0]) for own in having(found, "overall")]


def _sentence(own: Findings, row: pd.Series) -> str:
    share = percent(row.accuracy, row.ci_low, row.ci_high)
    text = f"The {own.words} finds a right path for {share} of {row.queries:,.0f} test queries."
    if "before_graph" in own.tables:
        before = own.tables["before_graph"]["before"].iloc[0]
        text += f" Pretrained, and before it saw this graph, it found {percent(before)}."
    if 0 < row.tail_queries < row.queries:
        text += (
            f" It finds {percent(row.tail_accuracy)} of the {row.tail_queries:,.0f} that are tails "
            f"of training walks, and {percent(row.novel_accuracy)} of the others."
        )
    if "against_rules" in own.tables:
        hard = own.tables["against_rules"].set_index("queries").loc[HARD]
        text += f" The best rule with no model finds {percent(row.best_walker)}."
        if hard.trials < FEWEST_HARD:
            text += " Too few queries defeat every rule to tell whether the model searches."
        else:
            share = percent(hard.accuracy, hard.ci_low, hard.ci_high)
            text += (
                f" On {hard.trials} hard queries the model finds {share}, and another walker "
                f"{percent(hard.control)}."
            )
    if row.no_path_queries:
        share = percent(row.no_path_accuracy, row.no_path_ci_low, row.no_path_ci_high)
        text += f' It says "no path" to {share} of the {row.no_path_queries:,.0f} that have none.'
    return text


def sections(found: Sequence[Findings]) -> list[Section]:
    lacking, found = missing(found, "reconstruction"), having(found, "reconstruction")
    if not found:
        return [Section("Paths", lacking)]
    by_length = by_label(found, "reconstruction")
    accuracy = "Accuracy on test queries, with 95% intervals."
    if unknown := [own.label for own in found if not own.subject.knows_training]:
        accuracy += f" Training may have asked the same queries of: {', '.join(unknown)}."
    if any(own.subject.in_context for own in found):
        accuracy += " A rewired context had a path until one edge was moved."
    paths: list[Block] = [
        *lacking,
        *_against_rules(by_label(found, "against_rules")),
        Picture(draw_accuracy(by_length), accuracy),
        Picture(
            draw_verdicts(by_length), "The wrong answers by kind, as a share of all test queries."
        ),
        Table(side_by_side(by_length), "Accuracy, verdicts and edges by length"),
    ]
    if before := by_label(found, "before_graph"):
        caption = "What training on this graph added to a model that had learnt on made-up ones"
        paths.append(Table(side_by_side(before), caption))
    if by_lookahead := by_label(found, "lookahead"):
        caption = "Accuracy by how many steps a search of the context must look ahead"
        paths.append(Table(side_by_side(by_lookahead), caption))
    errors = (
        "Edges seen in training that no answer walks, and edges walked that training never showed. "
        "The queries do not need every edge, so read the missing ones against a perfect solver's."
    )
    drawn = [Picture(draw_edge_errors(by_length), errors), *_graphs(found)]
    return [Section("Paths", paths), Section("Reconstruction", drawn)]


def _against_rules(tables: dict[str, pd.DataFrame]) -> list[Block]:
    method = (
        "Many queries need no search. A simple rule takes one walk and sees one edge ahead; the "
        "best tries several, from both ends, and keeps one that arrives. Hard queries are those "
        "that every rule fails. Another walker, which breaks its ties at random or the other way, "
        "still answers many of them, so that is the score to beat there."
    )
    caption = (
        "Accuracy, with 95% intervals. The tick is the best rule; on easy and hard queries, the "
        "other walker."
    )
    if not tables:
        return []
    table = Table(side_by_side(tables), "The model against the rules, paired")
    return [method, Picture(draw_against_rules(tables), caption), table]


def _graphs(found: Sequence[Findings]) -> list[Picture]:
    """Subjects on one graph share a layout."""
    groups: dict[str, list[Findings]] = {}
    for own in found:
        groups.setdefault(own.subject.source.fingerprint, []).append(own)
    pictures = []
    for group in groups.values():
        graph, caption = (
            group[0].subject.graph,
            "The graph as the answers to all test queries walk it.",
        )
        edges = by_label(group, "edges")
        if len(group[0].subject.graphs) > 1:
            shown = int(edges[group[0].label]["graph"].iloc[0])
            edges = {label: table[table["graph"] == shown] for label, table in edges.items()}
            graph, caption = group[0].subject.graphs[shown], f"{caption} This is graph {shown}."
        if len(graph) > MOST_DRAWN_NODES:
            caption += f" Only {MOST_DRAWN_NODES} connected nodes are drawn."
        pictures.append(Picture(draw_reconstructions(graph, edges), caption))
    return pictures


def _reconstruction(subject: Subject, *, seed: int) -> Tables:
    result, number = reconstruction(subject, seed=seed), subject.source.number
    edges = result.edges
    for end in ("source", "target"):
        # Two nodes may print alike (1 and "1"), and a renamed model may use a name of no node.
        edges = edges.assign(
            **{
                f"{end}_number": [number.get(node, -1) for node in edges[end]],
                end: list(map(str, edges[end])),
            }
        )
    tables = {"losses": losses} if (losses := getattr(subject, "losses", None)) is not None else {}
    tables |= {"lookahead": result.by_lookahead} if subject.in_context else {}
    tables |= {"reconstruction": result.by_length, "overall": result.overall, "edges": edges}
    if before := getattr(subject, "before_graph", None):
        tables["before_graph"] = before_and_after(before, result, seed=seed)
    return tables | {"against_rules": result.against_rules}


ANALYSIS = Analysis(
    name="reconstruction",
    tasks=PATH_TASKS,
    place=10,
    measures={"reconstruction": _reconstruction},
    sentences=sentences,
    sections=sections,
    verdicts=lambda own: {SOLVES: solves(own)},
    method=2,
)
