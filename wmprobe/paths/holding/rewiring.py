"""The edit of a listed edge: it is rewired, and one layer is copied between the two prompts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmprobe.graphs.source import Node
from wmprobe.interp.activations import cache_activations
from wmprobe.models.sites import At, Edits
from wmprobe.models.subject import Subject
from wmprobe.paths.holding.steps import Step, as_written, next_logits, said, stream_after
from wmprobe.tasks.prompts import PathPrompt

_TRIES, _TRIES_AMONG_LISTED = 8, 200


class Rewiring(NamedTuple):
    """Two prompts that differ only in the node that is written first in an edge, or in two."""

    clean: PathPrompt
    rewired: PathPrompt
    walked: list[Node]
    rival: Node
    """The one right next node in the rewired prompt. In the clean one, another is."""


_Candidate = tuple[PathPrompt, Mapping[int, Node], list[list[Node]]]
"""A prompt, the new first nodes of its edges by their places, and answers so far to try."""


def rewiring_for(subject: Subject, step: Step, rng: np.random.Generator) -> Rewiring | None:
    """None if no rewiring that is tried changes the one right next node."""
    candidates = _among_listed if subject.own_examples else _with_detour
    for clean, firsts, beginnings in candidates(subject, step, rng):
        context, order = list(clean.context or ()), as_written(clean)
        for place, first in firsts.items():
            u, v = [first, [*context[place]][order][1]][order]
            context[place] = u, v
        rewired = replace(clean, context=context)
        for walked in beginnings if subject.is_example(clean.query, context) else ():
            before, after = (clean.task.legal(p.query, walked, p.truth) for p in (clean, rewired))
            unique = len(before) == len(after) == 1 and before != after
            if unique and clean.written.edges == rewired.written.edges:
                return Rewiring(clean, rewired, walked, *after)
    return None


def _with_detour(subject: Subject, step: Step, rng: np.random.Generator) -> Iterator[_Candidate]:
    """The walk goes ``here, right, after``. The context gains ``other rival`` and ``rival after``,
    and ``other rival`` trades ends with ``here right``. Both prompts have the same tokens."""
    prompt, walked, (right, after, *_) = step
    here, walk, nodes = walked[-1], [*walked, *step.ahead], subject.source.nodes
    needed = [edge for edge in dict.fromkeys(pairwise(walk)) if edge != (here, right)]
    room = min(subject.data.max_edges, max(len(prompt.context or ()), len(needed) + 3))
    off_walk = prompt.without(list(pairwise(walk))).context or ()
    for drawn in rng.integers(len(nodes), size=(_TRIES, 2)):
        other, rival = (nodes[number] for number in drawn)
        if other == rival or {other, rival} & {*walk} or room < len(needed) + 3:
            continue
        # With no other edge at the current node, following edges is enough to answer.
        spare = [(other if u == here else u, other if v == here else v) for u, v in off_walk]
        spare = [
            (u, v) for u, v in spare if u != v and {u, v} not in ({other, rival}, {other, right})
        ]
        rest = list(dict.fromkeys([*needed, (rival, after), *spare]))[: room - 2]
        context, traded = (
            [rest[index] for index in rng.permutation(len(rest))],
            [(here, right), (other, rival)],
        )
        for edge in traded:
            # Neither stands last, where the tokens that follow it would be the query's.
            context.insert(rng.integers(len(context)), edge)
        (clean,) = subject.prompts([prompt.query], contexts=[context])
        firsts = [edge[as_written(clean)][0] for edge in reversed(traded)]
        yield clean, dict(zip(map(context.index, traded), firsts, strict=True)), [walked]


def _among_listed(subject: Subject, step: Step, rng: np.random.Generator) -> Iterator[_Candidate]:
    """A user's own graph gains no edge. An edge of the walk is hung from another of its nodes."""
    prompt, walk = step.prompt, [*step.walked, *step.ahead]
    context, steps = list(prompt.context or ()), [{*edge} for edge in pairwise(walk)]
    nodes = dict.fromkeys(node for edge in context for node in edge)
    places = [place for place, edge in enumerate(context[:-1]) if {*edge} in steps]
    options = list(product(places, nodes))
    for index in rng.permutation(len(options))[:_TRIES_AMONG_LISTED]:
        yield prompt, dict([options[index]]), [walk[:cut] for cut in range(1, len(walk))]


def picks_rival(
    subject: Subject, rewirings: list[Rewiring], *, rewired: bool = False, layer: int | None = None
) -> np.ndarray:
    """Whether the model picks the rival: in the clean prompts, with a ``layer`` copied in from the
    rewired ones if that is given; or in the ``rewired`` prompts.

    Only the context's unchanged tokens are copied. The prompt then still lists the clean edges, so
    the rival can win only by what the layers have written about an edge.
    """
    sequences = [(t.rewired if rewired else t.clean).after(t.walked) for t in rewirings]

    def edits(rows: list[int]) -> Edits:
        if layer is None:
            return {}
        others = [rewirings[row].rewired.after(rewirings[row].walked) for row in rows]
        (found,) = cache_activations(subject, others, layers=layer, positions="all").values()
        mask = torch.tensor([sequences[row] for row in rows]) == torch.tensor(others)
        for copied, row in zip(mask, rows, strict=True):
            listed = [
                place
                for ends in rewirings[row].clean.written.edges
                for end in ends
                for place in end
            ]
            copied[: min(listed)] = copied[max(listed) + 1 :] = False

        def copy(stream: Tensor, at: At) -> Tensor:
            return torch.where(
                mask[..., None, None].to(stream.device), found[:, :, None].to(stream), stream
            )

        return {stream_after(layer): copy}

    rivals = [said(each.rewired, [*each.walked, each.rival])[-1] for each in rewirings]
    top = next_logits(subject.runner, sequences, edits).argmax(dim=1).numpy()
    return (top == rivals).astype(float)
