"""What a report of models of whole sequences opens on: the task, and one step by a model."""

from collections.abc import Sequence

import numpy as np

from wmprobe.analysis import Analysis
from wmprobe.errors import NotApplicableError
from wmprobe.models.subject import Subject
from wmprobe.views.example_drawing import draw_example
from wmprobe.views.findings import Findings
from wmprobe.views.page import Block, Picture
from wmprobe.walks.next_steps.measure import draw_trials, score_steps

_TASKS = {
    "walk": "read a random walk, and name a node that can come next",
    "moves": "read a list of moves, and name one that is legal where they lead",
}
_DRAWN_STEPS = 5


def _introduce(subject: Subject) -> str:
    if subject.task.name == "moves":
        return "Sees only the moves: it must keep track of where it stands."
    if subject.format.lists_edges:
        return "Shown a list of edges before the walk: it can look the next node up."
    if subject.renamed:
        return "Sees new node names in each walk: it must learn the edges from that walk."
    return "Sees the nodes' true names: it can read the walk or remember the graph."


def _opening(found: Sequence[Findings]) -> list[Block]:
    tasks = dict.fromkeys(_TASKS[own.subject.task.name] for own in found)
    said: list[Block] = [f"The task: {'; or '.join(tasks)}."]
    try:
        return [*said, _example(found[0])]
    except NotApplicableError:
        return said


def _example(own: Findings) -> Picture:
    """The last scored step of the first test sequence, and the steps that led there."""
    subject = own.subject
    trials = draw_trials(subject, walks=1)
    scored, graph = np.flatnonzero(trials.legal.scored[0]), trials.rollouts.graph[0]
    if graph < 0 or not len(scored):
        raise NotApplicableError("The sequence has no step to draw.")
    step = scored[-1]
    numbers = trials.rollouts.nodes[0, max(0, step - _DRAWN_STEPS) : step + 1]
    walk = [subject.source.nodes[number % len(subject.source.nodes)] for number in numbers]
    legal = score_steps(subject.runner, trials).accuracy[0, step] > 0.5
    caption = (
        f"After {step} steps, the last of them drawn, the top choice of {own.label} "
        f"is {'legal' if legal else 'not legal'}."
    )
    return Picture(draw_example(subject.graphs[graph], walk, marked={walk[-1]: "now"}), caption)


ANALYSIS = Analysis(
    name="sequence-example", tasks=tuple(_TASKS), place=1, introduce=_introduce, opening=_opening
)
