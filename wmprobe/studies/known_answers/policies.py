"""Subjects with no transformer in them: a policy writes each answer, in wmprobe's own tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import Any

import numpy as np
import torch

from wmprobe.graphs.source import Edge, GraphSource, Node
from wmprobe.models.runners import FunctionRunner
from wmprobe.models.subject import Subject
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.exposure import Exposure
from wmprobe.tasks.formats.token_format import TokenFormat
from wmprobe.tasks.formats.vocabulary import BEFORE_LENGTHS, END, GEN, NO_PATH
from wmprobe.tasks.task_data import TaskData, build_task_data
from wmprobe.tasks.verdicts import Query, Successors, successors
from wmprobe.tasks.walks import draw_reachable

_POSITIONS, _SURE = 512, 20.0


@dataclass(frozen=True)
class Asked:
    """What a policy sees. ``luck`` is a function of the prompt, so an answer can be repeated."""

    query: Query
    context: Sequence[Edge] | None
    subject: Subject
    luck: Random

    @property
    def graph(self) -> Successors:
        return self.subject.graph.adj

    @property
    def edges(self) -> Successors:
        """Those of the context, or else of the graph."""
        return self.graph if self.context is None else successors(self.context)


Policy = Callable[[Asked], Sequence[Node] | None]
"""Gives a path, or None for ``[NP]``."""


def acting(
    policy: Policy, source: GraphSource, seed: int = 0, *, trained_on: int = 0, **data: Any
) -> Subject:
    """A subject that answers by a policy, and keeps its names. ``trained_on`` is the number of
    walks in a made-up record of training, and ``data`` sets fields of its ``DataConfig``."""
    config = DataConfig(held_out_queries=100).updated(data)
    task_data = build_task_data(source, config, seed=seed)
    words, first = len(task_data.vocabulary), task_data.vocabulary.first_name

    @cache
    def answer(prompt: tuple[int, ...]) -> list[int]:
        nodes = [source.nodes[token - first] for token in prompt if token >= first]
        context = list(zip(nodes[:-2:2], nodes[1:-2:2], strict=True)) if config.in_context else None
        length = prompt[-1 - config.in_context] - BEFORE_LENGTHS
        query = Query(nodes[-2], nodes[-1], length)
        asked = Asked(query, context, subject, Random(f"{seed} {prompt}"))
        if not config.states_length:
            asked = replace(asked, query=subject.paths.measured(query, asked.edges))
        path = policy(asked)
        return [*([NO_PATH] if path is None else (subject.names[node] for node in path)), END]

    def logits(tokens: torch.Tensor) -> torch.Tensor:
        said = np.full(tokens.shape, END)
        for row, sequence in zip(said, tokens.tolist(), strict=True):
            if (GEN in sequence) if config.in_context else len(sequence) >= 3:
                size = sequence.index(GEN) + 1 if config.in_context else 3
                rest = answer(tuple(sequence[:size]))[: len(row) - size + 1]
                row[size - 1 : size - 1 + len(rest)] = rest
        return torch.zeros(*said.shape, words).scatter_(
            -1, torch.from_numpy(said)[..., None], _SURE
        )

    subject = Subject(
        FunctionRunner(logits, words, _POSITIONS),
        TokenFormat(task_data.vocabulary, lists_edges=config.in_context, renamed=False),
        task_data,
        tables=_record(task_data, trained_on) if trained_on else None,
    )
    return subject


def _record(task_data: TaskData, walks: int) -> dict[str, np.ndarray]:
    topology, rng = task_data.topology, np.random.default_rng(task_data.seed)
    shown, admit = Exposure(topology), task_data.split.admits("train")
    shown.add(draw_reachable(topology, np.zeros(walks, dtype=int), task_data.config, rng, admit))
    return shown.tables()
