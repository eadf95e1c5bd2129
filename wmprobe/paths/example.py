"""What a report of path models opens on: the task, and one query with a model's answer."""

from collections.abc import Sequence

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.tasks.verdicts import CORRECT
from wmprobe.views.example_drawing import draw_example
from wmprobe.views.findings import Findings
from wmprobe.views.page import Block, Picture

_TASKS = {
    "exact": "find a path of a given length between two nodes, or say that there is none",
    "path": "find a path between two nodes, or say that there is none",
    "shortest": "find a shortest path between two nodes, or say that there is none",
}
_KINDS = {
    "zero-shot": "Trained on this graph, and shown no edges: it must remember them.",
    "in-context": "Shown some edges, under new node names each time: it must read them.",
    "in-context-named": "Shown some edges, under their true names: it can read or remember.",
}
_DRAWN_LENGTH = 3


def _introduce(subject: Subject) -> str:
    pretrained = getattr(subject, "before_graph", None)
    return f"{_KINDS[subject.kind]}{' Pretrained on made-up graphs.' if pretrained else ''}"


def _opening(found: Sequence[Findings]) -> list[Block]:
    tasks = dict.fromkeys(_TASKS[own.subject.task.name] for own in found)
    return [f"The task: {'; or '.join(tasks)}.", *_example(found[0])]


def _example(own: Findings) -> list[Picture]:
    """The query is chosen by its length alone, before the model is asked."""
    subject = own.subject
    queries = subject.queries("test").query("reachable and source != target")
    if queries.empty:
        return []
    asked = queries.loc[[(queries["length"] - _DRAWN_LENGTH).abs().idxmin()]]
    (prompt,), row = subject.prompts(asked), subject.answer(asked).iloc[0]
    steps = f" in {row.length} steps" if subject.paths.states_length else ""
    said = "gives no path" if row.path is None else "answers along the arrows"
    verdict = "right" if row.verdict == CORRECT else f"wrong ({row.verdict})"
    caption = f"From {row.source} to {row.target}{steps}: {own.label} {said}. That is {verdict}."
    figure = draw_example(
        subject.graphs[row.graph],
        row.path or (),
        marked={row.source: "from", row.target: "to"},
        listed=prompt.context or (),
    )
    return [Picture(figure, caption + (" Darker edges were shown." if prompt.context else ""))]


ANALYSIS = Analysis(
    name="path-example", tasks=PATH_TASKS, place=0, introduce=_introduce, opening=_opening
)
