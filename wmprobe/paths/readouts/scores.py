"""Each read-out and each baseline as a ``[source, target]`` matrix of scores."""

from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Edge
from wmprobe.interp.linear_probe import FOLDS
from wmprobe.models.subject import Subject
from wmprobe.paths.node_states import (
    EMBEDDING,
    answer_positions,
    name_tokens,
    node_states,
    ridge_map,
    unembeddings,
)
from wmprobe.paths.readouts.pairs import Pairs
from wmprobe.tasks.answers import truths
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import Query

_IMPUTATIONS = 3


class Reader:
    """Reads one set of weights."""

    def __init__(self, ckpt: Subject, pairs: Pairs, *, seed: int) -> None:
        self.ckpt, self.pairs, self.seed = ckpt, pairs, seed
        self._runner = ckpt.runner

    @cached_property
    def _tokens(self) -> Tensor:
        return name_tokens(self.ckpt, self.pairs.numbers)

    @cached_property
    def _states(self) -> dict[int, Tensor]:
        return node_states(self.ckpt, self.pairs.numbers, seed=self.seed)

    @cached_property
    def _prompts(self) -> list[PathPrompt]:
        queries = pd.concat([self.ckpt.queries(split) for split in ("validation", "test")])
        return self.ckpt.prompts(queries)

    def generations(self) -> np.ndarray:
        """How often the greedy answers to the held-out queries walk each pair."""
        return self._counts(reply.steps for reply in self.ckpt.replies(self._prompts))

    def exact_solver(self) -> np.ndarray:
        """The same for right answers drawn uniformly: the queries do not need every edge."""
        rng, truth = np.random.default_rng(self.seed), truths(self._prompts, self.ckpt.graphs)
        walks = (p.task.walk(p.query, t, rng) for p, t in zip(self._prompts, truth, strict=True))
        return self._counts(pairwise(walk or ()) for walk in walks)

    def bigram(self) -> np.ndarray:
        """No model: whether one node followed the other in any training answer."""
        return self._counts([self.ckpt.seen_edges()])

    def _counts(self, answers: Iterable[Iterable[Edge]]) -> np.ndarray:
        nodes = self.ckpt.source.nodes
        place = {nodes[number]: row for row, number in enumerate(self.pairs.numbers)}
        counts = np.zeros(self.pairs.edges.shape, dtype=np.float32)
        for u, v in (step for steps in answers for step in steps):
            if u in place and v in place:
                counts[place[u], place[v]] += 1
        return counts if self.ckpt.graph.is_directed() else counts + counts.T

    @torch.no_grad()
    def weights(self, layer: int) -> np.ndarray:
        """A node's embedding through the MLPs up to ``layer`` and the unembedding, with no query
        and no attention (ALPINE, Wang et al. 2024). It stands at the mean position of an answer."""
        self._require_no_separator()
        runner = self._runner
        stream = runner.embed(self._tokens[:, None], answer_positions(self.ckpt)[None]).mean(dim=1)
        for passed in range(0 if runner.shape.attn_only else layer + 1):
            stream = stream + runner.mlp(passed, stream)
        return self._unembedded(stream)

    def lens(self, layer: int) -> np.ndarray:
        """A node's state after ``layer``, unembedded."""
        return self._unembedded(self._state(layer))

    def _state(self, layer: int) -> Tensor:
        if layer == EMBEDDING:
            self._require_no_separator()
        return self._states[layer]

    def _require_no_separator(self) -> None:
        node = self.ckpt.source.nodes[0]
        context = [(node, node)] if self.ckpt.in_context else None
        if PathPrompt(Query(node, node, 1), context, self.ckpt.names, self.ckpt.format).separator:
            raise NotApplicableError(
                "In this format a node's token is followed by a separator, so the weights have no "
                "way from one node to the next without attention."
            )

    @torch.no_grad()
    def _unembedded(self, stream: Tensor) -> np.ndarray:
        """Less each row's and each column's mean: a logit mostly says how common its node is."""
        logits = self._runner.unembed(stream)[:, self._tokens].cpu().numpy()
        logits = logits - logits.mean(axis=0)
        return logits - logits.mean(axis=1, keepdims=True)

    def probe(self, layer: int, order: np.ndarray | slice = slice(None)) -> np.ndarray:
        """A bilinear ridge probe between the source's state and the target's unembedding, with
        the nodes' vectors dealt out in another ``order`` for the shuffled control."""
        left, to_left = ridge_map(self._state(layer).numpy()[order])
        right, to_right = ridge_map(unembeddings(self.ckpt, self.pairs.numbers)[order])

        def fit(known: np.ndarray, hidden: np.ndarray) -> np.ndarray:
            # Hidden pairs take the probe's own prediction, which leaves them out of the fit.
            scores = np.zeros_like(known)
            for _ in range(_IMPUTATIONS):
                scores = left @ (to_left @ np.where(hidden, scores, known) @ to_right.T) @ right.T
            return scores

        return _cross_fitted(self.pairs, fit)


def degrees(pairs: Pairs) -> np.ndarray:
    return np.outer(pairs.edges.sum(axis=1), pairs.edges.sum(axis=0)).astype(np.float32)


def link_scores(known: np.ndarray) -> np.ndarray:
    """No model: the walks of two and three steps, either way along the ``known`` edges, each
    weighed down by the degrees on it."""
    either = np.maximum(known, known.T)
    scale = np.maximum(either.sum(axis=1), 1) ** -0.5
    step = either * scale * scale[:, None]
    two = step @ step
    return two + two @ step


def link_prediction(pairs: Pairs) -> np.ndarray:
    """From the edges that a probe is fitted on."""
    return _cross_fitted(pairs, lambda known, _: link_scores(known))


def _cross_fitted(pairs: Pairs, fit: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Each pair's score comes from a fit that was given no label of its fold."""
    scores = np.zeros(pairs.edges.shape, dtype=np.float32)
    for fold in range(FOLDS):
        hidden = pairs.fold == fold
        scores[hidden] = fit((pairs.edges & ~hidden).astype(np.float32), hidden)[hidden]
    return scores
