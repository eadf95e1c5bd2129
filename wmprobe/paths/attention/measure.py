"""Attention in the graph's terms: by edge along a path, and what kind of head each one is."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wmprobe.arguments import checked
from wmprobe.errors import require_positive
from wmprobe.graphs.source import Node
from wmprobe.interp.activations import Layers, parse_layers
from wmprobe.interp.span_attention import attention_patterns
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.head_circuit.ablation import path_prompts, right_walks
from wmprobe.paths.patching.counterfactuals import later_tokens, require_context
from wmprobe.paths.patching.edge_places import Later, edge_tokens, seeing_tokens, tokens_by_edge
from wmprobe.results import drawn
from wmprobe.stats import ratios
from wmprobe.tasks.answers import objects
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.splits import SplitName

KINDS = ("previous_token", "two_back", "successor_lookup", "predecessor_lookup")
FOUND_AT = 0.5
"""A head is of a kind if its interval lies above this share of its attention, and above uniform."""


def generated_tokens(ckpt: Subject, prompt: PathPrompt) -> list[int]:
    """The model's greedy answer, as far as the model reads it back."""
    (answer,) = ckpt.continuations([prompt])
    return answer[: ckpt.runner.shape.n_ctx - len(prompt.tokens)]


def _standing(prompt: PathPrompt, answer: list[int]) -> list[tuple[Node, Node | None, int]]:
    """Each node of an answer, the node that follows it, and where the model picks that."""
    size, path = len(prompt.tokens), prompt.read(answer).path
    if path and prompt.after(path[:-1]) == (prompt.tokens + answer)[: len(prompt.after(path[:-1]))]:
        places = [min(place, size + len(answer) - 1) for place in prompt.deciding(path)]
        return list(zip(path, [*path[1:], None], places, strict=True))
    nodes = [*map(prompt.node, answer), None]
    return [(n, nodes[at + 1], size + at) for at, n in enumerate(nodes) if n is not None]


@drawn
@checked
def attention_by_edge(
    ckpt: Subject | str | PathLike[str],
    query: Sequence[Any],
    *,
    context: Context | None = None,
    layers: Layers = "all",
) -> pd.DataFrame:
    """Sum attention by listed edge, at each node of the model's own answer.

    An edge's tokens include those on which the model keeps it (``edge_place``).

    Args:
        ckpt: A subject that is shown edges, or its folder.
        query: The query to answer.
        context: The edges to list, as ``(u, v)``. By default the subject's own for the query.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.

    Returns:
        A row a ``step`` (from 1), ``layer``, ``head`` and edge (``source``, ``target``): the
        ``attention`` that the edge gets, beside what ``uniform`` attention gives. The model stands
        on ``node`` and says ``next_node``, which is null where it ends. An answer with no node in
        it gives no rows.
    """
    ckpt = as_subject(ckpt)
    require_context(ckpt, "sum attention over")
    chosen = parse_layers(layers, ckpt.runner.shape.n_layers)
    (prompt,) = ckpt.prompts([query], contexts=[context])
    answer = generated_tokens(ckpt, prompt)
    patterns = attention_patterns(ckpt, prompt.tokens + answer, layers=chosen).numpy()
    edges, standing = list(prompt.context or ()), _standing(prompt, answer)
    readers = np.array([place for _, _, place in standing], dtype=int)
    owned = np.zeros((patterns.shape[-1], len(edges)))
    for index, places in enumerate(tokens_by_edge(prompt, later_tokens(ckpt))):
        owned[places, index] = 1
    sums = (patterns[:, :, readers] @ owned).transpose(2, 0, 1, 3)
    step, layer, head, edge = np.indices(sums.shape).reshape(4, -1)
    return pd.DataFrame(
        {
            "step": step + 1,
            "node": objects(standing[at][0] for at in step),
            "next_node": objects(standing[at][1] for at in step),
            "layer": np.array(chosen)[layer],
            "head": head,
            "source": objects(edges[index][0] for index in edge),
            "target": objects(edges[index][1] for index in edge),
            "attention": sums.ravel(),
            "uniform": owned.sum(axis=0)[edge] / (readers[step] + 1),
        }
    )


class _Look(NamedTuple):
    """Where a head of some kind would look, from one position."""

    kind: str
    read_at: str
    position: int
    wanted: list[int]


_READINGS = (
    ("previous_token", "edge_target"),
    ("previous_token", "edge_closer"),
    ("two_back", "edge_closer"),
    ("copies_source", "edge_later"),
    ("copies_target", "edge_later"),
    ("successor_lookup", "current_node"),
    ("successor_lookup", "query_source"),
    ("predecessor_lookup", "current_node"),
    ("predecessor_lookup", "query_target"),
)


@drawn
@checked
def head_scores(
    ckpt: Subject | str | PathLike[str],
    *,
    layers: Layers = "all",
    queries: int = 128,
    split: SplitName = "test",
    seed: int = 0,
) -> pd.DataFrame:
    """Tell what kind of head each one is, from where it looks along right answers.

    ``previous_token`` and ``two_back`` heads look that far back within an edge. From a node, a
    ``successor_lookup`` head looks at the edges out of it and a ``predecessor_lookup`` head at
    those into it. An edge's source token does not count: it cannot know the other end. Where the
    model keeps an edge past its closer (``edge_place``), those tokens count, and the kinds
    ``copies_source`` and ``copies_target`` look from them to the edge's ends. Looking is not using:
    patching shows that.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        queries: The most to read. They are reachable ones of two or more edges.
        split: Which queries to ask.
        seed: For the random draws and the intervals.

    Returns:
        A row a ``layer``, ``head``, ``kind`` and place (``read_at``). ``attention`` is the share
        that goes where such a head would look, with ``ci_low`` and ``ci_high``, beside what
        ``uniform`` attention gives. ``found`` marks an interval above both that and one half.
    """
    ckpt = as_subject(ckpt)
    require_context(ckpt, "look up")
    require_positive(queries=queries)
    chosen, rng = parse_layers(layers, ckpt.runner.shape.n_layers), np.random.default_rng(seed)
    prompts = path_prompts(ckpt, split, queries, rng)
    shape, later = (len(_READINGS), len(prompts)), later_tokens(ckpt)
    given = np.zeros((*shape, len(chosen), ckpt.runner.shape.n_heads))
    looks, uniform = np.zeros(shape), np.zeros(shape)
    for row, (prompt, walk) in enumerate(
        zip(prompts, right_walks(ckpt, prompts, rng), strict=True)
    ):
        tokens = prompt.after(walk[:-2])
        patterns = attention_patterns(ckpt, tokens, layers=chosen).numpy()
        for look in _looks(prompt, walk[:-2], later):
            if look.wanted:
                at = _READINGS.index(look[:2]), row
                given[at] += patterns[:, :, look.position, look.wanted].sum(axis=-1)
                looks[at] += 1
                uniform[at] += len(look.wanted) / (look.position + 1)
    groups = ckpt.units([prompt.query for prompt in prompts])
    heads = pd.MultiIndex.from_product([chosen, range(given.shape[-1])], names=["layer", "head"])
    tables = []
    for index, (kind, read_at) in enumerate(_READINGS):
        if count := looks[index].sum():
            tops = given[index].reshape(len(prompts), -1).T
            share, low, high = ratios(tops, looks[index], groups, seed)
            even = uniform[index].sum() / count
            columns = {"attention": share, "ci_low": low, "ci_high": high, "uniform": even}
            found = low > max(FOUND_AT, even)
            tables.append(
                heads.to_frame(index=False).assign(
                    kind=kind, read_at=read_at, **columns, found=found
                )
            )
    return pd.concat(tables, ignore_index=True)


def _looks(prompt: PathPrompt, walked: Sequence[Node], later: Later) -> Iterator[_Look]:
    edges = list(enumerate(prompt.context or ()))

    def edges_at(end: int, node: Node) -> list[int]:
        return [
            p for i, edge in edges if edge[end] == node for p in seeing_tokens(prompt, i, later)
        ]

    for index, _ in edges:
        source, target, closer, *beyond = edge_tokens(prompt, index, later)
        yield _Look("previous_token", "edge_target", target, [source])
        yield _Look("previous_token", "edge_closer", closer, [target])
        yield _Look("two_back", "edge_closer", closer, [source])
        for position in beyond:
            yield _Look("copies_source", "edge_later", position, [source])
            yield _Look("copies_target", "edge_later", position, [target])
    for position, node in zip(prompt.deciding(walked), walked, strict=True):
        yield _Look("successor_lookup", "current_node", position, edges_at(0, node))
        yield _Look("predecessor_lookup", "current_node", position, edges_at(1, node))
    source, target = prompt.position("source"), prompt.position("target")
    yield _Look("successor_lookup", "query_source", source, edges_at(0, prompt.query.source))
    yield _Look("predecessor_lookup", "query_target", target, edges_at(1, prompt.query.target))
