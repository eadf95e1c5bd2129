"""The read-outs in a report."""

from collections.abc import Sequence

from wmprobe.analysis import Analysis, Tables, in_words
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.readouts.beyond_table import beyond_table
from wmprobe.paths.readouts.figures import draw_adjacency, draw_readout_scores
from wmprobe.paths.readouts.measure import READOUTS, readout
from wmprobe.views.findings import Findings, having, missing
from wmprobe.views.page import Block, Picture, Section, Table

_SHOWN = ["readout", "layer", "auroc", "ci_low", "ci_high", "untrained", "shuffled", "degree"]
_SHOWN += ["link_prediction", "lens", "direct", "bigram", "near_auroc", "precision", "recall"]
_SHOWN += ["degree_precision"]


def sentences(found: Sequence[Findings]) -> list[str]:
    return [text for own in having(found, "beyond_table") for text in _beyond_sentences(own)]


def _beyond_sentences(own: Findings) -> list[str]:
    rows = own.tables["beyond_table"].dropna(subset="value").set_index("score")
    asked = {
        "answer": "The {name} ranks {trials} edges that training never showed at AUROC "
        "{value:.2f}, {beats} link prediction's {control:.2f}.",
        "accuracy": "On {trials} pairs that no training walk joined, the {name} is right at "
        "{value:.0%}, {beats} the {control:.0%} of the best rule with no model.",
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
        Section("Reading out the adjacency matrix", [*readouts, *missing(found, "readouts")]),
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
        matrices += " The probe never saw the pair that it scores. " + (
            "The weights are read with no query, from embedding through MLPs to unembedding."
            if "weights" in set(table["readout"])
            else "The weights alone cannot be read, since a separator follows each node."
        )
        scores = (
            f"Read-outs of the {name}. Grey bars are the last layer's output. The marks are "
            "controls. Link prediction is what the probe's training pairs give with no model. "
            "Direct skips every block, and bigram counts the steps in training. A read-out shows "
            "what can be read, and not that the model uses it."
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
    method=2,
    sections=sections,
)
