"""The nodes' states laid out in the plane."""

from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.families import by_task
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.node_states import EMBEDDING, node_states, require_node_states
from wmprobe.paths.projection.geometry import Spectrum, mixed
from wmprobe.paths.readouts.pairs import chosen_nodes
from wmprobe.results import Result
from wmprobe.tasks.answers import objects

_MOST_NODES = 5000


@dataclass(frozen=True)
class Projection(Result):
    """What :func:`project` finds."""

    nodes: pd.DataFrame
    """``node``, ``degree``, ``x``, ``y``, and ``untrained_x``, ``untrained_y``."""
    edges: pd.DataFrame
    """``source``, ``target``, and their places in ``nodes``: ``row``, ``column``."""
    summary: pd.DataFrame
    """``edge_length``: the mean edge over the mean distance of any two nodes, in the plane and in
    the full stream. It is near 1 where the layout knows nothing of the graph. ``overlap``,
    ``chance`` and ``mixing`` are as in :func:`wmprobe.overlap` and :func:`wmprobe.walk_geometry`:
    they are of the principal components, whatever the method, and the same in both rows."""


@checked
def project(
    ckpt: Subject | str | PathLike[str],
    *,
    layer: int | None = None,
    method: Literal["pca", "tsne"] = "pca",
    nodes: int = 1000,
    length: int | None = None,
    seed: int = 0,
) -> Projection:
    """Lay the nodes' states out in the plane. The projection is never shown the edges.

    The comparison with the graph's own layout follows Park et al. 2025, "In-Context Learning of
    Representations".

    Args:
        ckpt: A subject that keeps its names, or one of the task ``walk``; or its folder.
        layer: The states are those after this layer; -1 is the embedding. By default the last but
            one, and in the task ``walk`` the one with the highest overlap.
        method: Principal components, or t-SNE.
        nodes: The most nodes to lay out.
        length: In the task ``walk``, the states are those at the end of walks of this many steps.
        seed: For the random draws and the intervals.

    Returns:
        ``nodes``, with each ``node``'s ``degree``, ``x``, ``y``, ``untrained_x`` and
        ``untrained_y``; ``edges``, with ``source`` and ``target``; and a ``summary`` with a row a
        ``space``, the plane and the full stream. ``edge_length`` is the mean edge over the mean
        distance of any two nodes, with ``ci_low`` and ``ci_high``, beside the ``untrained``
        model's. It is near 1 where the layout knows nothing of the graph. ``overlap``, ``chance``
        and ``mixing`` are as in ``walk_geometry``: they are of the principal components, whatever
        the method.
    """
    ckpt = as_subject(ckpt)
    require_choice("method", method, ("pca", "tsne"))
    last = ckpt.runner.shape.n_layers - 1
    if layer is not None and not (isinstance(layer, Integral) and EMBEDDING <= layer <= last):
        raise UserError(f"Unknown layer {layer!r}: choose from -1 (the embedding) to {last}.")
    if not 4 <= nodes <= _MOST_NODES:
        raise UserError(f"nodes must be from 4 to {_MOST_NODES:,}, not {nodes}.")
    numbers, edges, layer, full, scores = projected_states(ckpt, layer, nodes, seed, length)
    row, column = _ends(ckpt, edges)
    flat = [flatten(states, method, seed) for states in full]
    if len(full) == 1:
        full.append(np.full_like(full[0], np.nan))
        flat.append(np.full_like(flat[0], np.nan))

    def edge_length(points: np.ndarray) -> stats.Estimate:
        lengths = np.linalg.norm(points[row] - points[column], axis=1)
        return stats.mean(lengths / max(pdist(points).mean(), 1e-12), groups=row, seed=seed)

    summary = pd.DataFrame(
        [
            (space, layer, *edge_length(a), edge_length(b).value)
            for space, (a, b) in {method: flat, "full": full}.items()
        ],
        columns=["space", "layer", "edge_length", "ci_low", "ci_high", "untrained"],
    ).assign(**scores)
    points, ends = laid_out(ckpt, numbers, edges, flat[0])
    return Projection(
        points.assign(untrained_x=flat[1][:, 0], untrained_y=flat[1][:, 1]), ends, summary
    )


def laid_out(
    ckpt: Subject, numbers: np.ndarray, edges: np.ndarray, places: np.ndarray
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A :class:`Projection`'s tables of nodes, at ``[node, 2]`` places, and of edges."""
    row, column = _ends(ckpt, edges)
    names = [ckpt.source.nodes[number] for number in numbers]
    points = pd.DataFrame(places, columns=["x", "y"])
    points.insert(0, "node", objects(names))
    points.insert(1, "degree", (edges | edges.T).sum(axis=1))
    ends = {"source": objects(names[i] for i in row), "target": objects(names[i] for i in column)}
    return points, pd.DataFrame(ends | {"row": row, "column": column})


def _ends(ckpt: Subject, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.nonzero(edges if ckpt.graph.is_directed() else np.triu(edges))


class NodeStates(NamedTuple):
    numbers: np.ndarray
    edges: np.ndarray
    layer: int
    states: list[np.ndarray]
    """Of the model, then of its untrained twin if it has one."""
    scores: dict[str, float]


def with_twin(ckpt: Subject) -> list[Subject]:
    return [ckpt] if (twin := ckpt.untrained) is None else [ckpt, twin]


@by_task("length")
def projected_states(
    ckpt: Subject, layer: int | None, nodes: int, seed: int, length: int | None = None
) -> NodeStates:
    """The states that :func:`project` lays out."""
    layer = ckpt.runner.shape.n_layers - 2 if layer is None else layer
    require_node_states(ckpt)
    numbers, edges = chosen_nodes(ckpt, nodes, seed=seed)
    own, *twin = (node_states(each, numbers, seed=seed) for each in with_twin(ckpt))
    walked = edges
    if ckpt.knows_training:
        arcs, size = ckpt.table("arcs"), len(ckpt.source.nodes)
        seen = sparse.csr_array((np.ones(len(arcs)), tuple(arcs[:, :2].T)), shape=(size, size))
        walked = seen[numbers][:, numbers].toarray()
    spectrum = Spectrum.of(edges)
    scores = {
        "overlap": spectrum.overlap(own[layer].numpy()),
        "chance": spectrum.chance,
        "mixing": spectrum.overlap(mixed(own[EMBEDDING].numpy(), walked)),
    }
    return NodeStates(numbers, edges, layer, [each[layer].numpy() for each in (own, *twin)], scores)


def flatten(states: np.ndarray, method: str, seed: int) -> np.ndarray:
    """``[node, 2]`` places in the plane."""
    states = np.pad(states, ((0, 0), (0, max(0, 2 - states.shape[1]))))
    if method == "pca":
        return PCA(2, svd_solver="full").fit_transform(states)
    perplexity = min(30, (len(states) - 1) / 3)
    return TSNE(2, perplexity=perplexity, random_state=seed % 2**32).fit_transform(states)
