"""Planted models for "Holds the graph?" and "Where?"."""

import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Literal

import networkx as nx
import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from wmprobe.graphs.source import GraphSource
from wmprobe.models.runners import FusedRunner
from wmprobe.models.subject import Subject
from wmprobe.paths.holding.report import ANALYSIS
from wmprobe.paths.node_states import name_tokens
from wmprobe.paths.readouts.beyond_table import COLUMNS, held_out_edges
from wmprobe.studies.known_answers import transformations as changed
from wmprobe.studies.known_answers.case import Case
from wmprobe.studies.known_answers.set_weights import edge_follower, table_walker
from wmprobe.tasks.answers import truths
from wmprobe.training.loop import train
from wmprobe.training.recipes import RecipeWarning
from wmprobe.verdicts import HOLDS, SOLVES, SOURCE, WHERE
from wmprobe.views.findings import Findings

Build = Callable[[GraphSource, int], Subject]
_SMALL = {"d_model": 64, "d_mlp": 128, "n_heads": 2, "max_length": 4, "evaluations": 1}
_STEPS, _SHUFFLED_PATHS, _BATCH = 250, 2000, 64


def words(subject: Subject, seed: int) -> dict[str, str]:
    """The two verdicts, as a report gives them."""
    tables = ANALYSIS.analyse(subject, seed=seed)
    if subject.knows_training and not subject.in_context:
        tables["beyond_table"] = pd.DataFrame(
            held_out_edges(subject, subject.graph, 1000, seed)
        ).reindex(columns=COLUMNS)
    answers = ANALYSIS.verdicts(Findings("", subject, tables))
    return {question: answer.word for question, answer in answers.items()}


def _trained(source: GraphSource, seed: int, steps: int, mode: Any, **config: Any) -> Subject:
    with warnings.catch_warnings(action="ignore", category=RecipeWarning):
        return train(
            source, mode=mode, steps=steps, seed=seed, config=config, device="cpu", progress=False
        )


@lru_cache(maxsize=1)
def _zero_shot(source: GraphSource, seed: int) -> Subject:
    return _trained(source, seed, _STEPS, "zero-shot", **_SMALL)


def _untrained(source: GraphSource, seed: int, **config: int) -> Subject:
    return _trained(source, seed, 0, "zero-shot", **_SMALL | config)


def _renamed(source: GraphSource, seed: int) -> Subject:
    """The first step loads the pretrained reader, and at this rate leaves it as it is."""
    still = {"learning_rate": 1e-9, "muon_learning_rate": 1e-9, "evaluations": 1}
    return _trained(source, seed, 1, "in-context", from_scratch=False, **still)


def _names_permuted(source: GraphSource, seed: int) -> Subject:
    weights, config = changed.parts(subject := _zero_shot(source, seed))
    names, order = (
        name_tokens(subject, np.arange(len(source.nodes))),
        torch.arange(len(weights["unembed.b_U"])),
    )
    order[names] = names[np.random.default_rng([seed, 1]).permutation(len(names))]
    weights["embed.W_E"] = weights["embed.W_E"][order]
    weights |= {name: weights[name][..., order] for name in ("unembed.W_U", "unembed.b_U")}
    return changed.rebuilt(subject, weights, config)


def _inner_nodes_shuffled(source: GraphSource, seed: int) -> Subject:
    subject, rng = _zero_shot(source, seed), np.random.default_rng(seed)
    prompts = subject.prompts(
        subject.queries("train").sample(_SHUFFLED_PATHS, replace=True, random_state=rng)
    )
    paths = [
        p.task.walk(p.query, t, rng)
        for p, t in zip(prompts, truths(prompts, subject.graphs), strict=True)
    ]
    inner = [node for path in paths for node in (path or [])[1:-1]]
    dealt = (inner[index] for index in rng.permutation(len(inner)))
    weights, config = changed.parts(_untrained(source, seed))
    tokens = torch.zeros(len(prompts), config.n_ctx or 0, dtype=torch.long)
    for row, prompt, path in zip(tokens, prompts, paths, strict=True):
        path = path and [path[0], *(next(dealt) for _ in path[1:-1]), path[-1]]
        whole = prompt.tokens + prompt.answer_tokens(path)
        row[: len(whole)] = torch.tensor(whole)
    weights = {name: weight.clone().requires_grad_() for name, weight in weights.items()}
    optimiser, start = torch.optim.Adam(weights.values(), lr=0.005), len(prompts[0].tokens)
    with torch.enable_grad():
        for rows in rng.integers(len(tokens), size=(_STEPS, _BATCH)):
            logits = FusedRunner(weights, config)(tokens[rows, :-1], start=start - 1)
            F.cross_entropy(logits.mT, tokens[rows, start:], ignore_index=0).backward()
            optimiser.step()
            optimiser.zero_grad()
    return changed.rebuilt(subject, {name: w.detach() for name, w in weights.items()}, config)


def _rewired(source: GraphSource, seed: int) -> Subject:
    graph = source.graphs[0].copy()
    swap = nx.directed_edge_swap if graph.is_directed() else nx.double_edge_swap
    swap(graph, nswap=10 * len(graph.edges), max_tries=1000 * len(graph.edges), seed=seed)
    return _zero_shot(source, seed).on(graph, align="names")


def _twice_the_edges(source: GraphSource, seed: int) -> Subject:
    graph = source.graphs[0].copy()
    absent = sorted(nx.non_edges(graph), key=lambda edge: sorted(source.number[n] for n in edge))
    chosen = np.random.default_rng(seed).permutation(len(absent))[: len(graph.edges)]
    graph.add_edges_from(absent[index] for index in chosen)
    return _zero_shot(source, seed).on(graph, align="names")


def _case(
    name: str,
    kind: Literal["null", "planted"],
    about: str,
    build: Build,
    holds: tuple[str, ...] = ("not shown",),
    where: tuple[str, ...] = ("",),
    *,
    fails: bool = False,
) -> Case:
    expected = {HOLDS: holds, WHERE: where} | (
        {SOLVES: ("no",), SOURCE: ("neither",)} if fails else {}
    )
    return Case(name=name, kind=kind, about=about, build=build, expected=expected)


_TABLE, _ANYWHERE = ("as a table",), ("embeddings", "by layer 0", "by layer 1")
_ORIGINALS = (
    _case("untrained", "null", "A zero-shot model at its initial weights.", _untrained, fails=True),
    _case(
        "untrained, 12 layers",
        "null",
        "The same, with more layers to choose from.",
        partial(_untrained, n_layers=12),
    ),
    _case(
        "names permuted",
        "null",
        "The zero-shot model, with its names permuted in both embeddings.",
        _names_permuted,
        fails=True,
    ),
    _case(
        "inner nodes shuffled",
        "null",
        "Trained on paths whose inner nodes were dealt out at random.",
        _inner_nodes_shuffled,
        fails=True,
    ),
    _case(
        "rewired graph",
        "null",
        "The zero-shot model, paired with another graph of the same degrees.",
        _rewired,
        fails=True,
    ),
    _case(
        "unused table",
        "null",
        "Its embeddings hold the adjacency matrix, and nothing reads it.",
        partial(table_walker, used=None, unused=True),
    ),
    _case(
        "unused edges",
        "null",
        "Notes each listed edge, and never looks one up.",
        partial(edge_follower, uses=False),
    ),
    _case(
        "zero-shot",
        "planted",
        f"A small zero-shot model, trained for {_STEPS} steps.",
        _zero_shot,
        _TABLE,
        _ANYWHERE,
    ),
    _case(
        "twice the edges",
        "planted",
        "The same, paired with a graph that has as many edges again.",
        _twice_the_edges,
        ("a part",),
        _ANYWHERE,
    ),
    _case(
        "table in the embedding",
        "planted",
        "Each node's embedding lists its successors.",
        partial(table_walker, used="embedding"),
        _TABLE,
        ("embeddings",),
    ),
    _case(
        "table in the unembedding",
        "planted",
        "The unembedding is the adjacency matrix.",
        partial(table_walker, used="unembedding"),
        _TABLE,
        ("embeddings",),
    ),
    _case(
        "table in layer 1",
        "planted",
        "The MLP of layer 1 looks up a node's successors.",
        partial(table_walker, used="layer 1"),
        _TABLE,
        ("by layer 1",),
    ),
    _case(
        "table in layer 1, and a decoy",
        "planted",
        "The same, with an unused copy of the table in its embeddings.",
        partial(table_walker, used="layer 1", unused=True),
        _TABLE,
        ("by layer 1",),
    ),
    _case(
        "renamed",
        "planted",
        "The pretrained reader, which searches.",
        _renamed,
        ("yes",),
        ("from layer 0",),
    ),
    _case(
        "edge follower",
        "planted",
        "Notes each listed edge in layer 0, and looks it up in layer 2.",
        edge_follower,
        ("yes",),
        ("from layer 0",),
    ),
    _case(
        "late edge follower",
        "planted",
        "The same, but it notes the edges in layer 1.",
        partial(edge_follower, layer=1),
        ("yes",),
        ("from layer 1",),
    ),
    _case(
        "forgetful edge follower",
        "planted",
        "Notes only the first 6 of up to 12 listed edges.",
        partial(edge_follower, edges=6),
        ("a part",),
        ("from layer 0",),
    ),
)
_CHANGES: dict[str, tuple[changed.Transformation, tuple[str, ...]]] = {
    "rotating block": (
        changed.rotating_block,
        ("zero-shot", "renamed", "table in layer 1", "untrained"),
    ),
    "other basis": (changed.other_basis, ("zero-shot", "edge follower", "table in layer 1")),
    "other scale": (changed.other_scale, ("zero-shot", "twice the edges", "table in layer 1")),
    "other heads": (changed.other_heads, ("zero-shot", "late edge follower")),
    "faint table": (
        changed.faint_table,
        ("edge follower", "twice the edges", "table in layer 1", "unused edges"),
    ),
}


def _transformed(original: Case, name: str, change: changed.Transformation) -> Case:
    return Case(
        name=f"{original.name} + {name}",
        kind="transformed",
        about=change.__doc__ or "",
        build=lambda source, seed: change(original.build(source, seed), seed),
        expected={HOLDS: (), WHERE: ()},
        original=original.name,
    )


CASES = {case.name: case for case in _ORIGINALS}
CASES |= {
    case.name: case
    for name, (change, originals) in _CHANGES.items()
    for case in (_transformed(CASES[original], name, change) for original in originals)
}
