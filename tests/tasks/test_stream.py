"""Training rows, read back from their tokens and judged by networkx."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from tests.small import nx_reaches, sparse_graph
from wmprobe.graphs.source import as_source
from wmprobe.tasks.batches import IGNORED
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.formats import vocabulary as words
from wmprobe.tasks.stream import Stream
from wmprobe.tasks.task_data import build_task_data


def world_of(graph=None, **fields):
    return build_task_data(as_source(graph or sparse_graph()), DataConfig(**fields), seed=0)


def examples(task_data, batch):
    """Each query's context (as a graph of tokens), its words, and what the loss covers."""
    for tokens, positions, segments, targets in zip(
        batch.tokens, batch.positions, batch.segments, batch.targets, strict=True
    ):
        listed = tokens[segments == 0].tolist()
        context = nx.DiGraph(zip(listed[1::3], listed[2::3], strict=True))
        assert context.number_of_edges() == len(listed) // 3
        for segment in set(segments[segments > 0]):
            own = segments == segment
            assert positions[own].tolist() == list(range(len(listed), len(listed) + own.sum()))
            said = [*tokens[own].tolist(), targets[own][-1]]
            prompt = 5 if task_data.config.in_context else 3
            assert targets[own].tolist() == [IGNORED] * (prompt - 1) + said[prompt:]
            source, target, length = said[1:4] if task_data.config.in_context else said[:3]
            yield context, (source, target, length - words.BEFORE_LENGTHS), said[prompt:]


@pytest.mark.parametrize(
    ("graph", "fields"),
    [
        (None, {}),
        ("karate", {"no_path_sampling": "paper"}),
        (None, {"context": "decoy"}),
        (None, {"context": "paper"}),
        (None, {"context": "paper", "no_path_sampling": "paper"}),
        ("karate", {"context": "decoy", "names": "renamed"}),
        ("toy", {"context": "full", "names": "renamed"}),
        ("toy:count=3", {"context": "full"}),
    ],
)
def test_every_training_answer_is_right(graph, fields):
    task_data = world_of(graph, queries_per_sequence=3, **fields)
    stream, first = Stream(task_data, batch_size=1024), task_data.vocabulary.first_name
    whole = nx.DiGraph((task_data.source.arcs(0) + first).tolist())
    rows = [row for step in (0, 1) for row in examples(task_data, stream.batch(step)[0])]
    for context, (source, target, length), answer in rows:
        truth = context if task_data.config.in_context else whole
        assert answer[-1] == words.END
        assert min(source, target) >= first
        if answer[0] == words.NO_PATH:
            assert not nx_reaches(truth, source, target, length)
        else:
            assert (answer[0], answer[-2], len(answer)) == (source, target, length + 2)
            assert all(truth.has_edge(*edge) for edge in pairwise(answer[:-1]))
        assert context.number_of_edges() <= task_data.config.max_edges
    assert np.mean([answer[0] == words.NO_PATH for *_, answer in rows]) == pytest.approx(
        0.15, abs=0.04
    )


@pytest.mark.parametrize("context", ["none", "decoy"])
def test_training_never_asks_about_a_held_out_pair(context):
    task_data = world_of("karate", context=context, queries_per_sequence=4)
    held = {
        frozenset(row[:2])
        for name in ("validation", "test")
        for row in task_data.held_out(name).tolist()
    }
    batch, first = Stream(task_data, batch_size=1024).batch(0)[0], task_data.vocabulary.first_name
    asked = {frozenset((s - first, d - first)) for _, (s, d, _), _ in examples(task_data, batch)}
    assert len(asked) > 300
    assert not asked & held


def test_a_batch_depends_on_its_step_alone_and_a_fixed_set_repeats():
    task_data = world_of(context="decoy", sequences=400)
    stream = Stream(task_data, batch_size=4)
    in_order = [stream.batch(step)[0].tokens for step in range(3)]
    assert np.array_equal(Stream(task_data, batch_size=4).batch(2)[0].tokens, in_order[2])
    assert np.array_equal(stream.batch(102)[0].tokens, in_order[2])
    assert not np.array_equal(in_order[1], in_order[2])


def test_the_loss_can_cover_everything():
    batch = Stream(world_of(context="decoy", loss_on="everything"), batch_size=8).batch(0)[0]
    for tokens, segments, targets in zip(batch.tokens, batch.segments, batch.targets, strict=True):
        assert targets[segments >= 0].tolist() == [*tokens[segments >= 0][1:], words.END]
