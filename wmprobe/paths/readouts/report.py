"""The read-outs in a report."""

from collections.abc import Sequence

import pandas as pd

from wmprobe.analysis import Analysis, Tables, in_words
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.readouts.beyond_table import beyond_table
from wmprobe.paths.readouts.figures import draw_adjacency, draw_readout_scores, readout_name
from wmprobe.paths.readouts.measure import READOUTS, readout
from wmprobe.paths.reconstruction.verdict import uses_graph
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table

_SHOWN = ["readout", "layer", "auroc", "ci_low", "ci_high", "untrained", "shuffled", "degree"]
_SHOWN += ["link_prediction", "direct", "bigram", "near_auroc", "precision", "recall"]
_SHOWN += ["degree_precision"]


def sentences(found: Sequence[Findings]) -> list[str]:
    """Of the models that must hold the graph in their weights."""
    found, text = [own for own in found if not own.subject.in_context], []
    for own in having(found, "readouts"):
        if len(rows := own.tables["readouts"].query("readout == 'weights'")):
            text.append(_weights_sentence(own, rows.iloc[-1]))
    for own in filter(uses_graph, having(found, "beyond_table")):
        text += _beyond_sentences(own)
    return text


def _weights_sentence(own: Findings, row: pd.Series) -> str:
    figure = f"AUROC {row.auroc:.2f} ({row.ci_low:.2f} to {row.ci_high:.2f})"
    if not uses_graph(own):
        failing = "does not solve" if "overall" in own.tables else "was not scored on"
        return (
            f"The {own.words} {failing} its task, so its weights' read-out, at {figure}, "
            "shows no model of the graph."
        )
    beats = "above" if row.ci_low > max(0.5, row.best_control) else "not clearly above"
    text = (
        f"Read from the weights of the {own.words} with no query, edges rank over matched "
        f"non-edges at {figure}, {beats} the best control, {row.best_control:.2f}."
    )
    tables = {"skipping every block": "direct", "counting the steps in training": "bigram"}
    known = [f"{how} gives {row[c]:.2f}" for how, c in tables.items() if pd.notna(row.get(c))]
    return text + (f" That is a table of next nodes: {' and '.join(known)}." if known else "")


def _beyond_sentences(own: Findings) -> list[str]:
    rows = own.tables["beyond_table"].dropna(subset="value").set_index("score")
    asked = {
        "weights": "On {trials} edges that training never showed, the weights of the {name} score "
        "AUROC {value:.2f}, {beats} link prediction's {control:.2f}.",
        "accuracy": "On {trials} pairs that no training walk joined, the {name} is right at "
        "{value:.0%}, {beats} the {control:.0%} of a walker with its edges.",
    }
    return [
        text.format(
            **row,
            name=own.words,
            beats="above" if row.ci_low > row.control else "not clearly above",
        )
        for score, text in asked.items()
        if score in rows.index
        for row in [rows.loc[score]]
    ]


def sections(found: Sequence[Findings]) -> list[Section]:
    readouts = [block for own in having(found, "readouts") for block in _readouts(own)]
    return [
        Section("The graph inside the model", [*readouts, *missing(found, "readouts")]),
    ]


def _readouts(own: Findings) -> list[Block]:
    table, name = own.tables["readouts"], own.words
    beyond = own.tables.get("beyond_table")
    matrices = (
        f"The adjacency matrix of {table['nodes'].iloc[0]} nodes as read from the {name}, with "
        "nodes ordered by community."
    )
    scores = f"These show what the {name} does. Its kind or its format allows no inner read-out."
    if table["internal"].any():
        best = table.loc[table.loc[table["internal"], "auroc"].idxmax()]
        matrices += " The probe never saw the pair that it scores. " + (
            "The weights are read with no query, from embedding through MLPs to unembedding."
            if "weights" in set(table["readout"])
            else "The weights alone cannot be read, since a separator follows each node."
        )
        scores = (
            f"The best read-out from inside the {name} is {readout_name(best)}: "
            f"{best.auroc:.2f}, against {best.best_control:.2f} for its best control. Grey bars "
            "are the last layer's output, as baselines. Link prediction needs no model: it is what "
            "the probe's training pairs give by themselves. Direct skips every block, and bigram "
            "counts the steps in training: a read-out no better than those is a table."
        )
    return [
        Picture(draw_adjacency(table, own.tables["readout_edges"]), matrices),
        Picture(draw_readout_scores(table), scores),
        Table(table.filter(_SHOWN), f"Read-outs of the {name}"),
        *([] if beyond is None else [Table(beyond, "More than a table?", folded=False)]),
    ]


def _read_out(subject: Subject, *, seed: int) -> Tables:
    # With the edges in its context, what a model generates says nothing of its weights.
    names = [name for name in READOUTS if name != "generations" or not subject.in_context]
    found = readout(subject, readouts=names, seed=seed)
    return {"readouts": found.table, "readout_edges": in_words(found.edges, "source", "target")}


ANALYSIS = Analysis(
    name="readouts",
    tasks=PATH_TASKS,
    place=40,
    measures={"readouts": _read_out, "beyond_table": beyond_table},
    sentences=sentences,
    sections=sections,
)
