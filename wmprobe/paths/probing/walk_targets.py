"""Probe targets read in the middle of a right answer, where the last token is the current node."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Node
from wmprobe.interp.linear_probe import Labels
from wmprobe.models.subject import Subject
from wmprobe.paths.probing.examples import ProbeExamples, require_enough, surface_features
from wmprobe.tasks.answers import truths
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import Successors
from wmprobe.tasks.verdicts import distance as distance_between


class _Step(NamedTuple):
    prompt: PathPrompt
    truth: Successors
    walk: list[Node]

    @property
    def left(self) -> int:
        return self.prompt.query.length + 1 - len(self.walk)

    def tokens(self, among: set[Node] | None = None) -> list[int]:
        """Those of the current node's successors."""
        onward = self.truth[self.walk[-1]]
        return [self.prompt.names[node] for node in onward if among is None or node in among]


def successors(ckpt: Subject, most: int, rng: np.random.Generator) -> ProbeExamples:
    """All successors of the current node. On one graph, its token alone decides them."""
    steps = _steps(ckpt, most, rng, fewest_left=1)
    return _of_nodes(ckpt, steps, [step.tokens() for step in steps], whole=True)


def next_node(ckpt: Subject, most: int, rng: np.random.Generator) -> ProbeExamples:
    """Any legal next node, before the last step, which only copies the query."""
    steps = _steps(ckpt, most, rng, fewest_left=2)
    legal = [s.tokens(s.prompt.task.legal(s.prompt.query, s.walk, s.truth)) for s in steps]
    return _of_nodes(ckpt, steps, legal, whole=False)


def distance(ckpt: Subject, most: int, rng: np.random.Generator) -> ProbeExamples:
    """The edges on a shortest path to the destination, which can be fewer than the steps left."""
    steps = _steps(ckpt, most, rng, fewest_left=1)
    apart = [distance_between(s.walk[-1], s.prompt.query.target, s.truth) for s in steps]
    return _examples(ckpt, steps, Labels.single(np.array(apart)))


def steps_left(ckpt: Subject, most: int, rng: np.random.Generator) -> ProbeExamples:
    """The steps that the query still asks for: a count that needs no graph."""
    if not ckpt.paths.states_length:
        raise NotApplicableError("This task asks for no number of steps. Probe for distance.")
    steps = _steps(ckpt, most, rng, fewest_left=1)
    return _examples(ckpt, steps, Labels.single([step.left for step in steps]))


def _steps(ckpt: Subject, most: int, rng: np.random.Generator, *, fewest_left: int) -> list[_Step]:
    """The prefixes of right answers to held-out queries."""
    queries = pd.concat([ckpt.queries(split) for split in ("validation", "test")])
    queries = queries[queries["reachable"] & (queries["length"] >= fewest_left)]
    queries = queries.iloc[rng.permutation(len(queries))]
    queries = queries[(queries["length"] + 1 - fewest_left).cumsum() <= most]
    prompts = ckpt.prompts(queries)

    def prefixes() -> Iterator[_Step]:
        for prompt, truth in zip(prompts, truths(prompts, ckpt.graphs), strict=True):
            walk = prompt.task.walk(prompt.query, truth, rng) or []
            yield from (_Step(prompt, truth, walk[: n + 1]) for n in range(len(walk) - fewest_left))

    steps = list(prefixes())
    require_enough(ckpt, len(steps), "the steps of its held-out answers")
    return steps


def _of_nodes(
    ckpt: Subject, steps: list[_Step], tokens: list[list[int]], *, whole: bool
) -> ProbeExamples:
    examples = _examples(ckpt, steps, Labels.sets(tokens, whole=whole))
    return replace(examples, label_tokens=np.unique(np.concatenate(tokens)))


def _examples(ckpt: Subject, steps: list[_Step], labels: Labels) -> ProbeExamples:
    queries, stated = [step.prompt.query for step in steps], ckpt.paths.states_length
    surface = [
        [
            *surface_features(ckpt, step.prompt, (step.walk[-1], q.target)),
            *((q.length, step.left) if stated else (len(step.walk),)),
        ]
        for step, q in zip(steps, queries, strict=True)
    ]
    return ProbeExamples(
        [step.prompt for step in steps],
        labels,
        groups=ckpt.paths.units(queries, ckpt.source, fitting=True),
        surface=np.array(surface),
        walks=[step.walk for step in steps],
    )
