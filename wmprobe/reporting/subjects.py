"""The report's sections on the subjects themselves: what they are, how they were trained, and
which analyses they got."""

from collections.abc import Iterator, Sequence

import pandas as pd

from wmprobe.graphs.source import UnlistedSource
from wmprobe.models.checkpoint import Checkpoint
from wmprobe.models.importing.imported import Imported
from wmprobe.models.subject import Subject
from wmprobe.training.aids import training_aids
from wmprobe.views.findings import Findings
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import draw_losses


def models_section(found: Sequence[Findings]) -> Section:
    subjects = [own.subject for own in found]
    rows = pd.DataFrame(
        [{"model": own.label} | _recipe(own.subject) for own in found], dtype=object
    )
    notes = dict.fromkeys(note for s in subjects for note in _graph_notes(s))
    blocks: list[Block] = [*_describe(found), Table(rows, "Models", folded=False)]
    blocks.append(Table(pd.DataFrame({"note": list(notes)}), "How the graph was read"))
    for own in found:
        if isinstance(own.subject, Imported):
            blocks.append(_import_notes(own.words, own.subject))
    if losses := {f.label: f.subject.losses for f in found if isinstance(f.subject, Checkpoint)}:
        caption = (
            "Loss of a target token. A query can have several right answers, so zero is out of "
            "reach."
        )
        blocks.append(Picture(draw_losses(losses), caption))
    return Section("Models", blocks)


def _describe(found: Sequence[Findings]) -> Iterator[str]:
    subjects = [own.subject for own in found]
    seeds = sorted({s.config.seed if isinstance(s, Checkpoint) else s.seed for s in subjects})
    yield (
        f"The seed is {' or '.join(map(str, seeds))}. Intervals cover the choice of queries, not "
        "of the seed."
    )
    for own in found:
        if isinstance(own.subject, Checkpoint) and (aids := training_aids(own.subject)):
            yield " ".join([f"Training helped the {own.words}.", *aids])


def graphs_sentence(found: Sequence[Findings]) -> str:
    return " ".join(dict.fromkeys(_graph_sentence(own.subject) for own in found))


def _graph_notes(subject: Subject) -> list[str]:
    return subject.graph.graph.get("notes", []) if subject.source.has_graph else []


def _graph_sentence(subject: Subject) -> str:
    if subject.recovery is not None:
        judged = " The verdicts take that graph as true." if subject.has_graph else ""
        return f"The model came with no graph. {subject.recovery.sentence}{judged}"
    if isinstance(source := subject.source, UnlistedSource):
        return f"There are {len(source.labels):,} moves in {source.name}."
    graph, name = subject.graph, subject.source.name
    if len(subject.graphs) > 1:
        name = f"{name}, the first of {len(subject.graphs):,},"
    kind = "directed" if graph.is_directed() else "undirected"
    return (
        f"The graph {name} has {len(graph):,} nodes and {graph.number_of_edges():,} {kind} edges."
    )


def _recipe(subject: Subject) -> dict[str, object]:
    row: dict[str, object] = {"task": subject.task.name, "context": subject.data.context}
    if subject.runner.has_internals:
        shape = subject.runner.shape
        row |= {"layers": shape.n_layers, "heads": shape.n_heads, "width": shape.d_model}
    row["steps"] = subject.step
    if isinstance(subject, Checkpoint):
        training = subject.config.training
        row["parameters"] = f"{sum(weight.numel() for weight in subject.weights.values()):,}"
        row["queries a step"] = training.batch_size * subject.data.queries_per_sequence
        row["optimiser"] = training.optimizer
    elif isinstance(subject, Imported):
        row["imported from"] = subject.network.family
    return row


def _import_notes(words: str, subject: Imported) -> Table:
    rows = [("format", repr(subject.format)), *(("assumed", text) for text in subject.assumed)]
    if 0 not in subject.earlier and subject.runner.has_internals and subject.step != 0:
        rows.append(
            ("assumed", "Its untrained control is the same architecture, newly initialised.")
        )
    return Table(pd.DataFrame(rows, columns=["kind", "note"]), f"How the {words} was imported")


def alarms(found: Sequence[Findings], failed: pd.DataFrame) -> list[str]:
    """What the reader must know before any figure: failures, and doubts about an import."""
    sentences = [
        f"FAILED: {row.analysis}, for {row.checkpoint}. {row.reason}" for row in failed.itertuples()
    ]
    for own in found:
        if isinstance(own.subject, Imported):
            warnings = own.subject.check().warnings
            sentences += [f"Warning, for the {own.words}: {text}" for text in warnings]
    return sentences


def coverage_section(analyses: pd.DataFrame) -> Section:
    """From ``Report.analyses``. Analyses with one outcome share a row."""
    grouped = analyses.groupby(["checkpoint", "status", "reason"], sort=False)["analysis"]
    rows = grouped.agg(lambda names: ", ".join(names).replace("_", " ")).reset_index()
    rows = rows[["checkpoint", "status", "analysis", "reason"]].rename(
        columns={"checkpoint": "model"}
    )
    return Section("What was run", [Table(rows, "Every analysis, and why not", folded=False)])
