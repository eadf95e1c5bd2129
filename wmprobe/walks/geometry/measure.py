"""The nodes' mean states along a walk, and how far they are laid out like the graph."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import GraphSource
from wmprobe.models.loading import as_subject
from wmprobe.models.runners import Runner
from wmprobe.models.sites import At, Edits
from wmprobe.models.subject import Subject
from wmprobe.paths.projection.geometry import Spectrum, mixed
from wmprobe.paths.projection.measure import NodeStates, with_twin
from wmprobe.results import Result
from wmprobe.tasks.rollouts import Legal
from wmprobe.walks.next_steps.measure import (
    StepScores,
    Trials,
    as_trials,
    draw_rollouts,
    judged,
    row_batches,
    step_logits,
    walks_and_length,
)

POOLS, _OTHER_WALKS = 8, 2**32
_MOST_RENAMED_WALKS, _MOST_NODES = 32, 2000


@dataclass(frozen=True)
class Pool:
    """Walks on one graph under one naming, whose states are averaged together."""

    trials: Trials
    adjacency: np.ndarray

    def weights(self, length: int) -> np.ndarray:
        """``[row, node, pos]``: each visit's share in its node's mean state after that many steps.

        The later half of the walk counts, or the whole for a node that it does not visit.
        """
        nodes = self.trials.rollouts.nodes[:, :length]
        visits = nodes[:, None] == np.arange(len(self.adjacency))[:, None]
        visits[:, visits[..., length // 2 :].any(axis=(0, 2)), : length // 2] = False
        transcripts = self.trials.transcripts
        weights = np.zeros((*visits.shape[:2], transcripts.tokens.shape[1]), dtype=np.float32)
        row, node, step = np.nonzero(visits)
        weights[row, node, transcripts.stands[row, step]] = 1 / visits.sum(axis=(0, 2))[node]
        return weights

    def spectrum(self, length: int) -> Spectrum:
        """Of the graph on the nodes visited so far."""
        seen = np.isin(np.arange(len(self.adjacency)), self.trials.rollouts.nodes[:, :length])
        return Spectrum.of(self.adjacency & seen & seen[:, None])

    def walked(self, length: int) -> np.ndarray:
        """The adjacency matrix of the steps so far."""
        walks, matrix = self.trials.rollouts, np.zeros_like(self.adjacency)
        row, step = np.nonzero(walks.on_edge[:, : length - 1])
        matrix[walks.nodes[row, step], walks.nodes[row, step + 1]] = True
        return matrix


def draw_pools(subject: Subject, *, walks: int | None, length: int | None, seed: int) -> list[Pool]:
    """On the subject's first graph. Where names are dealt anew, each walk is a pool."""
    if subject.task.name != "walk" or subject.format.lists_edges:
        raise NotApplicableError("This needs a model that takes its graph from a walk alone.")
    if (size := len(subject.source.nodes)) > _MOST_NODES:
        raise NotApplicableError(
            f"A layout is of at most {_MOST_NODES:,} nodes, and the graph has {size:,}."
        )
    usual, length = walks_and_length(subject, walks, length)
    walks = walks or min(usual, _MOST_RENAMED_WALKS if subject.renamed else usual)
    graph = subject.graph
    ordered = type(graph)()
    ordered.add_nodes_from(subject.source.nodes)
    ordered.add_edges_from(graph.edges)
    split = replace(subject.split, by_graph=0)
    task_data = replace(subject.task_data, source=GraphSource((ordered,)), split=split)
    adjacency = np.zeros((size, size), dtype=bool)
    adjacency[*task_data.source.arcs(0).T] = True
    rng = np.random.default_rng([seed, 7])
    parts = np.array_split(np.arange(walks), walks if subject.renamed else min(walks, POOLS))
    drawn = (draw_rollouts(subject, len(rows), length, rng, task_data=task_data) for rows in parts)
    pools = [Pool(as_trials(subject, *rollouts, rng), adjacency) for rollouts in drawn]
    if not (pools := [pool for pool in pools if pool.spectrum(length).vectors.size]):
        raise NotApplicableError("The walks join fewer than four nodes, which have no layout.")
    return pools


@dataclass(frozen=True)
class Reading:
    """One pass over a pool."""

    states: np.ndarray
    """``[layer + 1, length, node, d_model]``, from the embedding on."""
    scores: dict[str, StepScores]
    """Of the steps from the first one scored, against each account of what is legal."""


@torch.no_grad()
def read_pool(
    runner: Runner,
    pool: Pool,
    lengths: Sequence[int],
    *,
    truths: Mapping[str, Legal] = {},
    first: int = 0,
    edits: Callable[[np.ndarray], Edits] = lambda rows: {},
) -> Reading:
    """Read each walk once. ``edits`` is given the rows of each batch. With no ``truths``, nothing
    is unembedded."""
    shape, transcripts = runner.shape, pool.trials.transcripts
    weights = torch.from_numpy(np.stack([pool.weights(length) for length in lengths]))
    states = torch.zeros(shape.n_layers + 1, len(lengths), len(pool.adjacency), shape.d_model)
    keys = [("resid_pre", 0), *(("resid_post", layer) for layer in range(shape.n_layers))]

    def add(place: int, rows: np.ndarray, stream: Tensor, at: At) -> Tensor:
        states[place] += torch.einsum(
            "lbnp,bpd->lnd", weights[:, rows], stream[:, :, 0].float().cpu()
        )
        return stream

    found: dict[str, list[StepScores]] = {name: [] for name in truths}
    for rows in row_batches(runner, transcripts):
        watchers = {key: partial(add, place, rows) for place, key in enumerate(keys)}
        part, edited = transcripts[rows], runner.edited(edits(rows))
        if not truths:
            edited.watch(torch.from_numpy(part.tokens), watchers)
            continue
        logits = step_logits(edited.edited(watchers), part, first=first)
        for name, legal in truths.items():
            found[name].append(judged(logits, legal[rows, first:], part.names))
    return Reading(
        states.numpy(), {name: StepScores.joined(parts) for name, parts in found.items()}
    )


def mixing(subject: Subject, pool: Pool, length: int) -> float:
    """The overlap of the embeddings, each with the mean of its walked neighbours' added."""
    tokens = torch.tensor(pool.trials.transcripts.names[0])
    with torch.no_grad():
        embeddings = subject.runner.embed(tokens, torch.tensor(0)).float().cpu().numpy()
    return pool.spectrum(length).overlap(mixed(embeddings, pool.walked(length)))


def overlaps_elsewhere(subject: Subject, pools: Sequence[Pool], seed: int) -> np.ndarray:
    """``[layer + 1]``: the overlap on a third as many other walks, by which to choose a layer."""
    walks, length = sum(len(pool.trials) for pool in pools), pools[0].trials.rollouts.steps
    others = draw_pools(subject, walks=-(-walks // 3), length=length, seed=seed + _OTHER_WALKS)
    found = [
        list(
            map(
                pool.spectrum(length).overlap,
                read_pool(subject.runner, pool, [length]).states[:, 0],
            )
        )
        for pool in others
    ]
    return np.nan_to_num(found).mean(axis=0)


def over_pools(values: Sequence[float], seed: int) -> stats.Estimate:
    """The mean of the pools that have a value."""
    return stats.mean([value for value in values if value == value], seed=seed).within(0, 1)


@dataclass(frozen=True)
class WalkGeometry(Result):
    """What :func:`walk_geometry` finds."""

    table: pd.DataFrame
    states: np.ndarray
    """``[layer + 1, node, d_model]`` at the end of the first pool of walks."""
    nodes: np.ndarray
    """The places, among the graph's nodes, of those that it visited and that are connected."""
    adjacency: np.ndarray

    @property
    def final(self) -> pd.DataFrame:
        """The table's rows for the end of the walks."""
        return self.table[self.table["length"] == self.table["length"].max()]

    @property
    def best(self) -> pd.Series:
        """The row of :attr:`final` whose layer has the highest overlap on other walks."""
        return self.final[self.final["best"]].iloc[0]


@checked
def walk_geometry(
    subject: Subject | str | PathLike[str],
    *,
    walks: int | None = None,
    length: int | None = None,
    seed: int = 0,
) -> WalkGeometry:
    """Do the nodes' states come to be laid out like the graph, as a model reads a walk on it?

    A node's state is its mean over the later half of the walk so far. After Park et al. 2025,
    "In-Context Learning of Representations".

    Args:
        subject: A subject of the task ``walk``, or its folder.
        walks: How many walks the model reads. By default chosen for the model.
        length: The steps of each walk. By default chosen for the model.
        seed: For the random draws and the intervals.

    Returns:
        A ``table`` with a row a ``layer`` (-1 is the embedding) and walk ``length``. ``overlap``
        says how far the states are laid out like the visited part of the graph (see
        :func:`wmprobe.overlap`), with ``ci_low`` and ``ci_high`` over walks. ``chance`` deals the
        states out at random, and ``mixing`` is what one previous-token head would make of the
        embeddings. ``best`` marks the layer with the highest overlap on other walks.
    """
    subject = as_subject(subject)
    pools = draw_pools(subject, walks=walks, length=length, seed=seed)
    lengths = sorted(_halvings(pools[0].trials.rollouts.steps, len(subject.graph)))
    rows, shown = [], np.zeros(0)
    for pool in pools:
        states = read_pool(subject.runner, pool, lengths).states
        shown = shown if shown.size else states[:, -1]
        for place, steps in enumerate(lengths):
            spectrum, rival = pool.spectrum(steps), mixing(subject, pool, steps)
            rows += [
                (layer, steps, spectrum.overlap(own), spectrum.chance, rival)
                for layer, own in enumerate(states[:, place], -1)
            ]
    each = pd.DataFrame(rows, columns=["layer", "length", "overlap", "chance", "mixing"])
    table = pd.DataFrame(
        [
            (*key, *over_pools(part["overlap"], seed), part["chance"].mean(), part["mixing"].mean())
            for key, part in each.groupby(["layer", "length"])
        ],
        columns=["layer", "length", "overlap", "ci_low", "ci_high", "chance", "mixing"],
    )
    table["best"] = table["layer"] == overlaps_elsewhere(subject, pools, seed).argmax() - 1
    return WalkGeometry(table, shown, pools[0].spectrum(lengths[-1]).nodes, pools[0].adjacency)


def _halvings(length: int, nodes: int) -> Iterator[int]:
    """Down to twice the nodes: a shorter walk visits few of them."""
    yield length
    while (length := length // 2) >= 2 * nodes:
        yield length


def projected_states(
    ckpt: Subject, layer: int | None, length: int | None, nodes: int, seed: int
) -> NodeStates:
    """What ``wmprobe.project`` lays out in the task ``walk``: the states at the end of walks."""
    own, *twin = (walk_geometry(each, length=length, seed=seed) for each in with_twin(ckpt))
    best = own.best if layer is None else own.final.set_index("layer", drop=False).loc[layer]
    layer, numbers = int(best["layer"]), own.nodes[:nodes]
    scores = best.rename({"ci_low": "overlap_ci_low", "ci_high": "overlap_ci_high"}).drop(
        ["layer", "best"]
    )
    states = [each.states[layer + 1, numbers] for each in (own, *twin)]
    edges = own.adjacency[np.ix_(numbers, numbers)]
    return NodeStates(
        numbers, edges, layer, states, scores.to_dict() | {"length": int(best["length"])}
    )
