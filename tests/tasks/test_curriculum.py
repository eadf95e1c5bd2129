from unittest.mock import Mock

import networkx as nx
import numpy as np
import pytest

from tests.small import nx_reaches
from wmprobe.tasks.batches import IGNORED
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.curriculum import LATE, PASSED, RESTARTED, Curriculum
from wmprobe.tasks.formats.vocabulary import BEFORE_LENGTHS, END, NO_PATH
from wmprobe.tasks.searches import soft_targets
from wmprobe.tasks.task_data import vocabulary_of

DATA = {"context": "decoy", "names": "renamed", "queries_per_sequence": 4}


def curriculum(gates=0, steps=1000, batch_size=16, **data):
    config = DataConfig(**DATA, no_path_after_source=True, no_path_share=0.4, **data)
    vocabulary = vocabulary_of(config, 24)
    opened = np.array([[2 + gate, 0, PASSED] for gate in range(gates)], dtype=int).reshape(-1, 3)
    made = Curriculum(config, vocabulary, steps=steps, batch_size=batch_size, seed=0, gates=opened)
    return made, vocabulary


def examples(batch):
    """Each query's context as a graph, its tokens, and their columns."""
    for row, (tokens, segments) in enumerate(zip(batch.tokens, batch.segments, strict=True)):
        context = tokens[segments == 0]
        graph = nx.DiGraph(list(zip(context[1::3].tolist(), context[2::3].tolist(), strict=True)))
        for segment in range(1, segments.max() + 1):
            yield (
                graph,
                tokens[segments == segment].tolist(),
                row,
                np.flatnonzero(segments == segment),
            )


def right_steps(graph, here, target, left, task):
    onward = list(graph.adj[here]) if here in graph else []
    if task == "exact":
        return {node for node in onward if nx_reaches(graph, node, target, left - 1)}
    far = nx.shortest_path_length(graph, target=target) if target in graph else {}
    return {node for node in onward if here in far and far.get(node) == far[here] - 1}


@pytest.mark.parametrize("gates", [0, 2, 4])
@pytest.mark.parametrize(
    "data", [{}, {"task": "shortest"}, {"task": "path"}, {"max_edges": 5}, {"max_length": 1}]
)
def test_soft_targets_are_the_right_next_tokens_by_networkx(gates, data):
    made, vocabulary = curriculum(gates, **data)
    batch, refusals = made.batch(0, None), 0
    soft = np.zeros((*batch.tokens.shape, len(vocabulary)))
    soft[batch.targets != IGNORED] = soft_targets(batch, vocabulary)
    for graph, tokens, row, columns in examples(batch):
        _, source, target, length, _, *answer = tokens
        assert graph.number_of_edges() <= data.get("max_edges", 12)
        assert soft[row, columns[4], source] == 1
        for step, here in enumerate(answer):
            left = length - BEFORE_LENGTHS - step
            done = left == 0 if vocabulary.states_length else step and here == target
            right = right_steps(graph, here, target, left, data.get("task", "exact"))
            right = {END} if done or here == NO_PATH else right or {NO_PATH}
            assert soft[row, columns[5 + step], list(right)] == pytest.approx(1 / len(right))
        refusals += NO_PATH in answer
    assert bool(refusals) == made.all_open


@pytest.mark.parametrize(
    ("steps", "passes_at", "gates"),
    [
        (450, {25}, [[2, 25, PASSED], [3, 75, LATE]]),
        (
            2700,
            {25, 350, 375},
            [[2, 25, PASSED], [3, 325, RESTARTED], [2, 350, PASSED], [3, 375, PASSED]],
        ),
        (
            2700,
            set(),
            [
                *([2, at, RESTARTED] for at in range(300, 1501, 300)),
                [2, 1800, LATE],
                [3, 2100, LATE],
            ],
        ),
    ],
)
def test_a_slow_model_restarts_while_there_is_time(steps, passes_at, gates):
    made, _ = curriculum(steps=steps, batch_size=1, max_length=3)
    student = Mock()
    for step in range(0, gates[-1][1] + 50, 25):
        student.accuracy.return_value = 0.95 if step in passes_at else 0.5
        made.batch(step, student)
    assert made.gates.tolist() == gates
    assert made.all_open
    restarts = sum(gate[2] == RESTARTED for gate in gates)
    assert [call.args[0] for call in student.restart.call_args_list] == [*range(1, restarts + 1)]


def test_the_test_asks_for_first_steps_that_avoiding_dead_ends_cannot_decide():
    made, _ = curriculum(gates=2)
    tests = []
    made.batch(25, Mock(accuracy=lambda batch: tests.append(batch) or 0))
    chances = []
    for graph, tokens, row, columns in examples(tests[0]):
        assert (tests[0].targets[row, columns] != IGNORED).nonzero()[0].tolist() == [5]
        source, target = tokens[1:3]
        alive = [v for v in graph.adj[source] if any(nx_reaches(graph, v, w, 3) for w in graph)]
        chances.append(len(right_steps(graph, source, target, 4, "exact")) / len(alive))
    assert np.mean(chances) < 0.65


def test_after_the_last_test_contexts_take_every_size_from_none_to_the_most():
    made, _ = curriculum(gates=4, max_edges=40)
    early, late = (
        {len(own[0].edges) for step in steps for own in examples(made.batch(step, None))}
        for steps in (range(25), range(900, 1000))
    )
    assert max(early) == 12
    assert (min(late), max(late)) == (0, 40)
    assert len(late) > 25
