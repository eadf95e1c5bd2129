"""Recover a model's graph from its outputs. For a model of paths, it is that of its steps."""

from itertools import pairwise
from os import PathLike

import networkx as nx
import numpy as np
import pandas as pd
import torch

from wmprobe import stats
from wmprobe.errors import NotApplicableError, UserError, require_positive
from wmprobe.families import by_task
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.recovery.result import (
    MAX_STATES,
    SECONDS,
    Recovery,
    compared,
    edge_table,
    nothing_recovered,
)
from wmprobe.paths.recovery.threshold import emptiest_threshold
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.verdicts import Query

_QUERIES, _FEWEST_TARGETS, _TESTS_A_STEP, _TESTED, _SHOWN = 20_000, 8, 2, 300, 20
_FAITHFUL = 0.5


@by_task("max_states", "seconds")
def recover(
    ckpt: Subject | str | PathLike[str],
    *,
    threshold: float | None = None,
    max_states: int = MAX_STATES,
    seconds: float = SECONDS,
    seed: int = 0,
) -> Recovery:
    """From a model's outputs alone, find the smallest automaton that it behaves as.

    A state is a class of prefixes after which the model allows the same moves, as in Angluin's L*.
    Merges are tested on fresh walks, and mended from the departures that the model repeats. For a
    model of paths with no context, this finds the graph of the steps that it takes.

    Args:
        ckpt: A model of moves or of paths, or its folder.
        threshold: The least probability of an allowed move, as a share of the top one's under a
            softmax. By default it is chosen from the model.
        max_states: For moves: a model that needs more states has no small automaton.
        seconds: For moves: how long to search.
        seed: Of the sequences that are tried.

    Returns:
        ``summary`` has a row a band of ``length``, with the ``states`` and ``transitions``.
        ``fidelity`` is the share of the steps of fresh sequences at which the model allows just the
        legal moves, and ``ngram`` that share for the best table of the last few symbols.
        ``counterexample`` is the band's shortest departure that was found, and ``departures`` has
        more. With a true graph, ``missing`` and ``invented`` count the edges that ``edges`` lists.
        ``graph`` is a networkx graph with its ``start``, or None if there is no small one.
        ``sentence`` says all this in words.
    """
    subject, rng = as_subject(ckpt), np.random.default_rng([seed, 8])
    require_search(threshold, max_states, seconds)
    if not subject.data.asks_paths or subject.in_context or len(subject.graphs) > 1:
        raise NotApplicableError(
            "This needs a model of moves, or one of paths on one graph that is given no context."
        )
    nodes = subject.source.nodes
    level = None if threshold is None else float(np.log(threshold))
    steps, level = _steps(subject, level, rng)
    graph = nx.DiGraph(name="the recovered graph")
    graph.add_edges_from((nodes[u], nodes[v]) for u, v in sorted(steps))
    bands, departures = _fidelity(subject, graph, steps, rng)
    if bands.empty or not bands["fidelity"].max() >= _FAITHFUL:
        return nothing_recovered("It behaves as no graph: its answers leave its own steps.")
    true = set(map(tuple, subject.source.arcs(0).tolist()))
    judged = (
        (u, None, v, ("recovered" if (u, v) in steps else "missing"))
        if (u, v) in true
        else (u, None, v, "invented")
        for u, v in sorted(true | steps)
    )
    return compared(bands, graph, departures, edge_table(nodes, judged), threshold=np.exp(level))


def require_search(threshold: float | None, max_states: int, seconds: float) -> None:
    require_positive(max_states=max_states)
    if not seconds > 0:
        raise UserError(f"seconds must be above 0, not {seconds}.")
    if threshold is not None and not 0 < threshold < 1:
        raise UserError(f"threshold must be between 0 and 1, not {threshold}.")


def _steps(
    subject: Subject, level: float | None, rng: np.random.Generator
) -> tuple[set[tuple[int, int]], float]:
    """Made to set out for random destinations, a model allows many first steps that are no edges.
    So one counts only if it then takes it unforced, when asked for a short path that needs it."""
    count, data = len(subject.source.nodes), subject.data
    sources = np.repeat(np.arange(count), max(_FEWEST_TARGETS, _QUERIES // count))
    lengths = rng.integers(data.min_length, data.max_length + 1, len(sources))
    asked = np.column_stack([sources, rng.integers(count, size=len(sources)), lengths])
    asked = np.unique(asked[asked[:, 0] != asked[:, 1]], axis=0)
    scores, chosen = _first_steps(subject, asked)
    level = emptiest_threshold(scores) if level is None else level
    rows, places = np.nonzero((scores > level) & (chosen != asked[:, 1:2]))
    allowed = np.unique(np.column_stack([asked[rows, 0], chosen[rows, places]]), axis=0)
    allowed = allowed[rng.permutation(len(allowed))[:_QUERIES]]
    # A model that cannot refuse would copy any query of one step.
    direct = data.min_length == 1 and subject.format.no_path is not None
    tests = [np.column_stack([allowed, np.ones(len(allowed), int)])] * direct
    onward = np.full(len(allowed), min(max(data.min_length - 1, 1), data.max_length - 1))
    for _ in range(_TESTS_A_STEP):
        ends = _walked(set(map(tuple, allowed.tolist())), allowed[:, 1], onward, rng)
        tests.append(np.column_stack([allowed[:, 0], ends, onward + 1])[ends != allowed[:, 1]])
    asked = np.unique(np.concatenate(tests), axis=0)
    number, steps = subject.source.number, set[tuple[int, int]]()
    for (u, v, length), reply in zip(asked, subject.replies(_prompts(subject, asked)), strict=True):
        path = [number.get(node, -1) for node in reply.path or ()]
        if len(path) > 1 and (path[0], path[-1]) == (u, v) and (len(path) > 2 or length == 1):
            steps |= {(path[0], path[1])} - {(u, -1)}
    return steps, level


@torch.no_grad()
def _first_steps(subject: Subject, asked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``[query, some]``: the likeliest first steps' logits less the top token's, and the nodes."""
    nodes, prompts = subject.source.nodes, _prompts(subject, asked)
    tokens = [subject.names[node] for node in nodes]
    shape = len(prompts), min(len(nodes), _SHOWN)
    scores, chosen = np.zeros(shape), np.zeros(shape, dtype=np.int64)
    for rows, batch in equal_lengths([p.after([p.query.source]) for p in prompts], 1024):
        logits = subject.runner(batch, start=-1)[:, 0].float()
        top = (logits[:, tokens] - logits.amax(dim=-1, keepdim=True)).topk(shape[1])
        scores[rows], chosen[rows] = top.values.cpu().numpy(), top.indices.cpu().numpy()
    return scores, chosen


def _prompts(subject: Subject, asked: np.ndarray) -> list[PathPrompt]:
    nodes, stated = subject.source.nodes, subject.paths.states_length
    return subject.prompts([Query(nodes[u], nodes[v], n * stated) for u, v, n in asked.tolist()])


def _walked(
    steps: set[tuple[int, int]], sources: np.ndarray, lengths: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Where random walks by those steps end. One that meets a dead end stays there."""
    arcs, here = np.array(sorted(steps) or [(-1, -1)]), sources
    for step in range(lengths.max(initial=0)):
        first, after = (np.searchsorted(arcs[:, 0], here, side) for side in ("left", "right"))
        taken = (
            (first + rng.random(len(here)) * (after - first)).astype(int).clip(max=len(arcs) - 1)
        )
        here = np.where((after > first) & (step < lengths), arcs[taken, 1], here)
    return here


def _fidelity(
    subject: Subject, graph: nx.DiGraph, steps: set[tuple[int, int]], rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For fresh queries that the graph can answer: the share of answers that keep to it."""
    rows, departures = [], []
    for length in range(subject.data.min_length, subject.data.max_length + 1):
        sources = rng.integers(len(subject.source.nodes), size=_TESTED)
        lengths = np.full(_TESTED, length)
        asked = np.column_stack([sources, _walked(steps, sources, lengths, rng), lengths])
        prompts = _prompts(subject, np.unique(asked[asked[:, 0] != asked[:, 1]], axis=0))
        paths = [reply.path for reply in subject.replies(prompts) if reply.path]
        keeps = [len(p) > 1 and all(graph.has_edge(*edge) for edge in pairwise(p)) for p in paths]
        left = [path for path, kept in zip(paths, keeps, strict=True) if not kept]
        departures += [(length, " ".join(map(str, path))) for path in left[:_SHOWN]]
        if paths:
            rows.append((length, length, len(paths), *stats.proportion(keeps), np.nan))
    names = ["length", "length_to", "steps", "fidelity", "ci_low", "ci_high", "ngram"]
    return pd.DataFrame(rows, columns=names), pd.DataFrame(
        departures, columns=["length", "sequence"]
    )
