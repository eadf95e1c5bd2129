"""How far the nodes' vectors are laid out like their graph.

The measure is after Park et al. 2025, "In-Context Learning of Representations": vectors that are
smooth over a graph have its lowest Laplacian eigenvectors as their principal components.
"""

from dataclasses import dataclass
from math import nan

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components, laplacian

from wmprobe.arguments import checked
from wmprobe.errors import UserError

_FEWEST_NODES = 4
_TIE = 1e-8


@dataclass(frozen=True)
class Spectrum:
    """The smoothest ways to lay out a graph's largest component, with directions ignored."""

    nodes: np.ndarray
    """The component's places in the adjacency matrix."""
    vectors: np.ndarray
    """``[node, k]``: the two lowest non-constant eigenvectors, and all that tie with them. There
    are none for a component of fewer than four nodes, in which every layout is the graph's."""

    @classmethod
    def of(cls, adjacency: np.ndarray) -> "Spectrum":
        joined = (adjacency != 0) | (adjacency != 0).T
        parts = connected_components(joined, directed=False)[1]
        nodes = np.flatnonzero(parts == np.bincount(parts).argmax())
        if len(nodes) < _FEWEST_NODES:
            return cls(nodes, np.zeros((len(nodes), 0)))
        values, vectors = np.linalg.eigh(laplacian(joined[np.ix_(nodes, nodes)].astype(float)))
        return cls(nodes, vectors[:, 1 : np.searchsorted(values, values[2] + _TIE * values[-1])])

    @property
    def chance(self) -> float:
        """The mean overlap over all ways of dealing the vectors out to the nodes."""
        return self.vectors.shape[1] / (len(self.nodes) - 1) if self.vectors.size else nan

    def overlap(self, states: np.ndarray) -> float:
        """For ``[node, d]`` states. NaN where they do not span a plane."""
        own = np.asarray(states, dtype=float)[self.nodes]
        components, sizes, _ = np.linalg.svd(own - own.mean(axis=0), full_matrices=False)
        if not self.vectors.size or len(sizes) < 2 or sizes[1] <= 1e-6 * np.abs(own).max():
            return nan
        return float(np.square(self.vectors.T @ components[:, :2]).sum() / 2)

    def plane(self, states: np.ndarray) -> np.ndarray:
        """``[d, 2]``, orthonormal: the directions in which the states follow the eigenvectors."""
        return np.linalg.svd(states[self.nodes].T @ self.vectors, full_matrices=False)[0][:, :2]


@checked
def overlap(states: ArrayLike, adjacency: ArrayLike) -> tuple[float, float]:
    """How far are some vectors laid out like a graph?

    The overlap is the mean squared cosine between the plane of the states' first two principal
    components and that of the two lowest non-constant eigenvectors of the graph's Laplacian, with
    whole eigenspaces where eigenvalues tie. It puts a number on the comparison in Park et al. 2025,
    "In-Context Learning of Representations".

    Args:
        states: A vector for each node, ``[node, d_model]``.
        adjacency: The graph, ``[node, node]``. Directions are ignored, and only the largest
            connected component counts.

    Returns:
        The overlap, and its chance level: the mean overlap of the same states dealt out at random.
    """
    vectors, matrix = np.asarray(states, dtype=float), np.asarray(adjacency)
    if vectors.ndim != 2 or matrix.shape != (len(vectors), len(vectors)):
        raise UserError(
            f"States of shape [node, d] need a [node, node] adjacency matrix; these have the "
            f"shapes {list(vectors.shape)} and {list(matrix.shape)}."
        )
    if not np.isfinite(vectors).all():
        raise UserError("The states hold NaN or infinity. Leave those nodes out.")
    spectrum = Spectrum.of(matrix)
    return spectrum.overlap(vectors), spectrum.chance


def mixed(embeddings: np.ndarray, walked: np.ndarray) -> np.ndarray:
    """Each node's embedding plus the mean of its neighbours' in the matrix ``walked``.

    One previous-token head computes this, so it explains an overlap without any model of the graph.
    """
    near = ((walked != 0) | (walked != 0).T).astype(float)
    centred = embeddings - embeddings.mean(axis=0)
    return centred + near @ centred / np.maximum(near.sum(axis=1, keepdims=True), 1)
