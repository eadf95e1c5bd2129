"""The edits that tell a layout of the graph from copying: of heads, and of a plane."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from wmprobe.models.sites import At, Edits
from wmprobe.paths.projection.geometry import Spectrum
from wmprobe.tasks.rollouts import Legal
from wmprobe.tasks.topology import NONE
from wmprobe.walks.geometry.measure import Pool

Subspace = Literal["plane", "shuffled plane", "whole state"]
_STEPS_A_SWAP = 8


def head_means(sums: dict[int, list[Tensor]], layers: int) -> Edits:
    """Watchers that append each batch's mean ``z``, ``[head, d_head]``, to ``sums``."""

    def keep(layer: int, z: Tensor, at: At) -> Tensor:
        sums.setdefault(layer, []).append(z[:, 1:].float().mean(dim=(0, 1)))
        return z

    return {("z", layer): partial(keep, layer) for layer in range(layers)}


def ablated(heads: np.ndarray, means: dict[int, Tensor]) -> Edits:
    """Set the outputs of ``[head, 2]`` layers and heads to their means. The first position, where
    heads park their attention, is left alone."""

    def edit(layer: int, z: Tensor, at: At) -> Tensor:
        chosen, z = heads[heads[:, 0] == layer, 1].tolist(), z.clone()
        z[:, 1:, chosen] = means[layer][chosen].to(z)
        return z

    return {("z", layer): partial(edit, layer) for layer in set(heads[:, 0].tolist())}


def bases(
    states: np.ndarray, spectrum: Spectrum, kind: Subspace, rng: np.random.Generator
) -> list[np.ndarray]:
    """An orthonormal ``[d_model, k]`` for each layer of ``[layer, node, d_model]`` states.

    The shuffled plane is found in the same way as the graph's, with the nodes dealt out at random:
    it too holds two of the dimensions that tell nodes apart.
    """
    if kind == "whole state":
        own = states[:, spectrum.nodes]
        return [np.linalg.qr((layer[1:] - layer[0]).T)[0] for layer in own]
    if kind == "shuffled plane":
        spectrum = replace(spectrum, vectors=rng.permutation(spectrum.vectors))
    return [spectrum.plane(layer) for layer in states]


def clamped(
    states: np.ndarray, basis: list[np.ndarray], targets: np.ndarray, rows: np.ndarray
) -> Edits:
    """After each layer that has a basis, give the stream the coordinates of one of that layer's
    ``[any, d_model]`` states: the one that ``targets``, ``[row, pos]``, names, unless NONE."""
    chosen = torch.from_numpy(targets[rows])

    def edit(layer: int, stream: Tensor, at: At) -> Tensor:
        axes, goals = (
            torch.from_numpy(x[layer]).float().to(stream.device) for x in (basis, states)
        )
        here = chosen.to(stream.device)
        change = ((goals @ axes)[here] - stream[:, :, 0].float() @ axes) * (here >= 0)[..., None]
        return stream + (change @ axes.T)[:, :, None].to(stream.dtype)

    return {("resid_post", layer): partial(edit, layer) for layer in range(len(basis))}


def at_positions(pool: Pool, by_step: np.ndarray) -> np.ndarray:
    """``[row, step]`` numbers, put where each step's node stands; NONE elsewhere."""
    transcripts = pool.trials.transcripts
    found = np.full(transcripts.tokens.shape, NONE)
    np.put_along_axis(found, transcripts.stands, by_step, axis=1)
    return found


def draw_donors(pool: Pool, first: int, rng: np.random.Generator) -> tuple[np.ndarray, Legal]:
    """``[row, step]``: for a few late steps, a node to stand in for the current one, with which it
    shares no neighbour; and what would be legal there.

    Few, because a swap at every step would only rename the nodes.
    """
    walks, legal, adjacency = pool.trials.rollouts, pool.trials.legal, pool.adjacency
    candidates = pool.spectrum(walks.steps).nodes
    near = (adjacency | np.eye(len(adjacency), dtype=bool)).astype(np.float32)
    apart = near @ near[candidates].T == 0
    donors = np.full(legal.options.shape, NONE)
    onward = np.full((*donors.shape, max(1, adjacency.sum(axis=1).max())), NONE)
    for row, step in np.argwhere(legal.scored & (np.arange(walks.steps) >= first)):
        options = candidates[apart[walks.nodes[row, step]] & adjacency[candidates].any(axis=1)]
        if (step + row) % _STEPS_A_SWAP == 0 and len(options):
            donors[row, step] = rng.choice(options)
            ends = np.flatnonzero(adjacency[donors[row, step]])
            onward[row, step, : len(ends)] = ends
    return donors, replace(legal, symbols=onward)
