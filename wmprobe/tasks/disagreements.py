"""Do someone's examples fit their queries, their graph and their task? No model is asked."""

from collections.abc import Sequence

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.moves import Transitions
from wmprobe.graphs.source import Node
from wmprobe.tasks.formats.template_text import Line
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.transcripts import Example, Transcript
from wmprobe.text import composed

_FEWEST_EDGES_TO_TELL = 10


def disagreements(task_data: TaskData, transcript: Transcript, key: str) -> list[str]:
    """A sentence for each way in which the examples of ``key`` contradict the description.

    Data may hold some noise on purpose. Where most answers do not join the ends of their own
    query, no figure could be right, and that is an error.
    """
    answered = {
        example: place
        for example, place in transcript.examples.items()
        if example.target >= 0 and (example.refuses or example.walk not in [(), example[:1]])
    }
    found = _misfits(answered, key)
    if not task_data.config.in_context or task_data.config.context == "full":
        found += _false_steps(task_data, transcript, key) + _one_way(task_data, transcript, key)
        found += _false_answers(task_data, answered, key)
    return found


def illegal_moves(world: Transitions, lines: Sequence[tuple[Node, Line]], key: str) -> list[str]:
    """A sentence if some lines of moves, each from its start node, leave the graph."""
    rows = {node: row for row, node in enumerate(world.nodes)}
    columns = {composed(label): column for column, label in enumerate(world.labels)}
    faults = []
    for start, line in lines:
        here = rows.get(start, -1)
        for step, label in enumerate(line.answer or (), 1):
            here = world.table[here, columns[label]] if here >= 0 and label in columns else -1
            if here < 0:
                faults.append(f"move {step} of line {line.number}, {label!r}")
                break
    if not faults:
        return []
    return [
        f"{len(faults):,} of the {len(lines):,} lines of {key} have a move that the graph does "
        f"not allow, such as {faults[0]}. Is it the right graph, and the right start?"
    ]


def _misfits(answered: dict[Example, str], key: str) -> list[str]:
    walks = [example for example in answered if example.walk]
    wrong = [own for own in walks if (own.walk[0], own.walk[-1], len(own.walk) - 1) != own[:3]]
    if not wrong:
        return []
    first = wrong[0]
    ends = first.walk[0], first.walk[-1]
    if ends == first[:2]:
        cause = f"has {len(first.walk) - 1} edges, and its query asks for {first.length}"
    elif ends[::-1] == first[:2]:
        cause = "runs from the target to the source. Are {source} and {target} swapped?"
    else:
        cause = "does not run from its source to its target. An answer lists the whole path"
    sentence = (
        f"{len(wrong):,} of the {len(walks):,} answers in {key} do not fit their queries. That of "
        f"{answered[first]} {cause}{'' if cause.endswith('?') else '.'}"
    )
    if len(wrong) > len(walks) / 2:
        raise UserError(f"{sentence} Check the template against that line.")
    return [sentence]


def _false_steps(task_data: TaskData, transcript: Transcript, key: str) -> list[str]:
    steps = transcript.steps[:, :2]
    real = task_data.topology.has_arc(*steps.T)
    if real.all():
        return []
    nodes = task_data.source.nodes
    u, v = (nodes[number % len(nodes)] for number in steps[~real][0])
    return [
        f"{(~real).sum():,} of the {len(real):,} steps in {key} are not in the graph, such as "
        f"{u!r} to {v!r}. Is it the right graph, and is it undirected or reversed?"
    ]


def _one_way(task_data: TaskData, transcript: Transcript, key: str) -> list[str]:
    steps = {(u, v) for u, v, _ in transcript.steps.tolist() if u != v}
    enough = max(_FEWEST_EDGES_TO_TELL, task_data.source.graphs[0].number_of_edges() / 2)
    one_undirected = not task_data.source.directed and task_data.examples is None
    if not one_undirected or len(steps) < enough or any((v, u) in steps for u, v in steps):
        return []
    return [
        f"The graph is undirected, but none of the {len(steps):,} edges that {key} walks is "
        "walked both ways. Is it directed?"
    ]


def _false_answers(task_data: TaskData, answered: dict[Example, str], key: str) -> list[str]:
    """Refusals where there is a path, and in the task ``shortest``, longer ways round."""
    if not answered:
        return []
    config, topology, places = task_data.config, task_data.topology, list(answered.values())
    source, target, length = np.array([example[:3] for example in answered]).T
    refuses = np.array([example.refuses for example in answered])
    apart = topology.distances(source, target)
    joined = topology.reaches(source, target, length) if config.states_length else apart >= 0
    faults = {
        "say that there is no path, and the graph has one": refuses & joined,
        "are longer than the shortest path": (config.task == "shortest")
        & (apart >= 0)
        & (length > apart),
    }
    return [
        f"{wrong.sum():,} of the {len(wrong):,} answers in {key} {fault}, as in "
        f"{places[wrong.argmax()]}. Is it the right graph, and is the task {config.task}?"
        for fault, wrong in faults.items()
        if wrong.any()
    ]
