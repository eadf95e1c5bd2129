"""The true adjacency matrix, and how a matrix of scores is judged against it."""

from dataclasses import dataclass
from functools import cached_property
from math import nan

import networkx as nx
import numpy as np
from scipy.stats import rankdata

from wmprobe import stats
from wmprobe.graphs.sample import sample_connected
from wmprobe.interp.linear_probe import FOLDS
from wmprobe.models.subject import Subject
from wmprobe.paths.probing.edge_pairs import matched_pairs, sampled_edges
from wmprobe.paths.probing.examples import require_enough

_MOST_EDGES = 4000
_MOST_PREDICTED = 3
"""Times the number of edges."""


def auroc(positive: np.ndarray, negative: np.ndarray) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    if not positive.size or not negative.size:
        return nan
    ranks = rankdata(np.concatenate([positive.ravel(), negative.ravel()]))[: positive.size]
    return float((ranks.mean() - (positive.size + 1) / 2) / negative.size)


def runs_auroc(scores: np.ndarray, *, seed: int, draws: int) -> stats.Estimate:
    """Of ``[run, 4]``: two edges, then two non-edges. The interval resamples runs."""
    return stats.bootstrap(
        lambda rows: auroc(scores[rows, :2], scores[rows, 2:]), len(scores), seed=seed, draws=draws
    ).within(0, 1)


def chosen_nodes(ckpt: Subject, most: int, *, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of at most ``most`` nodes, and their ``[node, node]`` edges without loops.

    They stand community by community, so that the drawn matrix shows its structure.
    """
    graph, number = ckpt.graph, ckpt.source.number
    if len(graph) > most:
        largest = max(map(len, nx.connected_components(graph.to_undirected(as_view=True))))
        graph = sample_connected(graph, min(most, largest), seed=seed)
    plain = nx.Graph()
    plain.add_nodes_from(sorted(number[node] for node in graph))
    plain.add_edges_from((number[u], number[v]) for u, v in graph.edges)
    communities = sorted(nx.community.louvain_communities(plain, seed=seed), key=len, reverse=True)
    numbers = np.array([node for part in communities for node in sorted(part)])
    edges = ckpt.topology.forward.matrix[numbers][:, numbers].toarray() > 0
    return numbers, edges & ~np.eye(len(numbers), dtype=bool)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Every pair of some nodes, dealt into folds."""

    numbers: np.ndarray
    edges: np.ndarray
    runs: np.ndarray
    """``[run, 4, 2]``: two edges, then the two non-edges with their ends swapped."""
    fold: np.ndarray
    """``[node, node]``. A pair shares its fold with its reverse, and with the rest of its run."""

    @classmethod
    def of(cls, ckpt: Subject, most: int, *, seed: int) -> "Pairs":
        rng = np.random.default_rng(seed)
        numbers, edges = chosen_nodes(ckpt, most, seed=seed)
        graph = nx.DiGraph() if ckpt.graph.is_directed() else nx.Graph()
        graph.add_edges_from(np.argwhere(edges).tolist())
        matched = matched_pairs(graph.has_edge, sampled_edges(graph, _MOST_EDGES, rng), rng)
        require_enough(ckpt, len(matched), "its edges and their matching non-edges")
        runs = np.array(matched).reshape(-1, 4, 2)
        fold = rng.integers(FOLDS, size=edges.shape, dtype=np.int8)
        fold[runs.min(axis=2), runs.max(axis=2)] = np.arange(len(runs))[:, None] % FOLDS
        return cls(numbers, edges, runs, np.triu(fold) + np.triu(fold, 1).T)

    def matched_auroc(self, scores: np.ndarray, *, seed: int, draws: int = 1) -> stats.Estimate:
        """Edges against non-edges with the same ends."""
        found = scores[self.runs[..., 0], self.runs[..., 1]]
        return runs_auroc(found, seed=seed, draws=draws)

    @cached_property
    def _near(self) -> np.ndarray:
        steps = self.edges.astype(np.float32)
        return (steps @ steps > 0) & ~self.edges & ~np.eye(len(steps), dtype=bool)

    def near_auroc(self, scores: np.ndarray) -> float:
        """Edges against non-edges two steps apart: is it adjacency, or only nearness?"""
        return auroc(scores[self.edges], scores[self._near])

    def predicted(self, scores: np.ndarray) -> np.ndarray:
        """The pairs called edges. Each fold's threshold has the best F1 on the other folds."""
        flat = np.where(np.eye(len(scores), dtype=bool), -np.inf, scores).ravel()
        count = min(len(flat) - 1, _MOST_PREDICTED * int(self.edges.sum()))
        top = np.flatnonzero(flat > -np.partition(-flat, count)[count])
        top = top[np.argsort(-flat[top], kind="stable")]
        called, edges, fold = np.zeros(len(flat), dtype=bool), self.edges.ravel(), self.fold.ravel()
        for held_out in range(FOLDS):
            others = top[fold[top] != held_out]
            if len(others):
                total = np.count_nonzero(fold[edges] != held_out)
                f1 = edges[others].cumsum() / (np.arange(1, len(others) + 1) + total)
                # A threshold cannot part equal scores.
                f1[:-1][np.diff(flat[others]) == 0] = 0
                least = flat[others[f1.argmax()]]
                called[top[(fold[top] == held_out) & (flat[top] >= least)]] = True
        return called.reshape(scores.shape)

    def precision_recall(self, called: np.ndarray) -> tuple[float, float]:
        hits = np.count_nonzero(called & self.edges)
        return hits / called.sum() if called.any() else nan, hits / self.edges.sum()
