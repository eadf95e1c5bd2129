"""A graph in the context: do an edge's tokens hold the edge, and do answers follow them?"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import Ridge
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Edge, Node
from wmprobe.interp.activations import cache_activations
from wmprobe.models.sites import At, Edits
from wmprobe.models.subject import Subject
from wmprobe.paths.holding.evidence import TIE, Evidence, Trials, wins
from wmprobe.paths.holding.steps import Step, inner_steps, next_logits, stream_after
from wmprobe.paths.node_states import EMBEDDING
from wmprobe.tasks.answers import truths
from wmprobe.tasks.prompts import PathPrompt

_FEWEST_TRIALS = 12
_TRIES = 8
_NAMES = 24
"""The read-out's contexts share about this many nodes, so that it meets each often enough."""
_KEPT_ON = 3
"""Tokens on which an edge is looked for: its second node's last, and those that follow."""
_EDGES_A_PROMPT = 16
_ABOVE_CONTROLS = 0.1


def in_context(subject: Subject, *, seed: int) -> pd.DataFrame:
    """A row a layer."""
    subject.require_any_prompt("trade the ends of listed edges")
    rng = np.random.default_rng(seed)
    steps = inner_steps(subject, rng)
    swaps = [swap for step in steps for swap in islice(_swaps(subject, step, rng), 1)]
    listed = _Listed(subject, steps, rng)
    if min(len(swaps), len(listed.asked)) < _FEWEST_TRIALS:
        raise NotApplicableError(
            "The contexts are too small: each needs room for two edges beside a path of two."
        )
    read = listed.read(subject)
    surface = read.pop(EMBEDDING).mean()
    reads = Trials(read, subject.units(steps[row].prompt.query for row in listed.prompts))
    before = listed.read(twin) if (twin := subject.untrained) else {}
    controls = {
        "untrained": {layer: found.mean() for layer, found in before.items()},
        "surface": dict.fromkeys(read, surface),
        "lens": dict.fromkeys(read, listed.answered(subject).mean()),
    }
    moved, unmoved, swapped = _patched(subject, swaps)
    evidence = Evidence(
        reads=reads,
        controls=controls,
        readable=reads.reaching(max(0.5, surface) + _ABOVE_CONTROLS),
        moves=Trials(moved, subject.units(swap.clean.query for swap in swaps)),
        unmoved=dict.fromkeys(moved, unmoved),
        follows=(swapped, unmoved),
    )
    return evidence.table(seed)


def _source_first(prompt: PathPrompt) -> bool:
    source, target = prompt.edge_positions(0)
    return source < target


class _Swap(NamedTuple):
    """Two contexts with the same tokens, in which two edges have traded their first nodes."""

    clean: PathPrompt
    swapped: PathPrompt
    walked: list[Node]
    rival: Node
    """The one right next node in the swapped context."""


def _swaps(subject: Subject, step: Step, rng: np.random.Generator) -> Iterator[_Swap]:
    """The walk goes ``here, right, after``. The context gains ``other rival`` and ``rival after``,
    so that ``here rival`` and ``other right`` in their places leave a way to the destination."""
    prompt, walked, (right, after, *_) = step
    here, walk, nodes = walked[-1], [*walked, *step.ahead], subject.source.nodes
    needed = [edge for edge in dict.fromkeys(pairwise(walk)) if edge != (here, right)]
    room = min(subject.data.max_edges, max(len(prompt.context or ()), len(needed) + 3))
    for other, rival in rng.integers(len(nodes), size=(_TRIES, 2)):
        other, rival = nodes[other], nodes[rival]
        if other == rival or {other, rival} & {*walk} or room < len(needed) + 3:
            continue
        # With no other edge at the current node, following edges is enough to answer.
        spare = [
            (other if u == here else u, other if v == here else v)
            for u, v in prompt.context or ()
            if (u, v) != (here, right) and (u, v) not in needed and {u, v} != {here, other}
        ]
        spare = [edge for edge in spare if {*edge} not in ({other, rival}, {other, right})]
        rest = list(dict.fromkeys([*needed, (rival, after), *spare]))[: room - 2]
        rest = [rest[index] for index in rng.permutation(len(rest))]
        traded = [(other, right), (here, rival)]
        versions = [(here, right), (other, rival)], traded[:: 1 if _source_first(prompt) else -1]
        # Neither stands last, where the tokens that follow it would be the query's.
        places = rng.integers(len(rest), size=2)
        clean, changed = (_inserted(rest, edges, places) for edges in versions)
        (first,) = subject.prompts([prompt.query], contexts=[clean])
        pair = first, replace(first, context=changed)
        legal = [prompt.task.legal(p.query, walked, *truths([p], subject.graphs)) for p in pair]
        if legal == [{right}, {rival}] and first.written.edges == pair[1].written.edges:
            yield _Swap(*pair, walked, rival)


def _inserted(context: list[Edge], edges: list[Edge], places: np.ndarray) -> list[Edge]:
    context = list(context)
    for edge, place in zip(edges, places, strict=True):
        context.insert(place, edge)
    return context


def _patched(
    subject: Subject, swaps: list[_Swap]
) -> tuple[dict[int, np.ndarray], np.ndarray, np.ndarray]:
    """Whether the model picks the rival: with each layer of the swapped run copied into the clean
    one; in the clean run; and in the swapped run.

    Only the context's unchanged tokens are copied. The prompt then still lists the clean edges, so
    the rival can win only by what the layers have written about an edge.
    """
    runner, layers = subject.runner, range(subject.runner.shape.n_layers)
    clean = [swap.clean.after(swap.walked) for swap in swaps]
    swapped = [swap.swapped.after(swap.walked) for swap in swaps]
    rivals = np.array([_said(swap.swapped, [*swap.walked, swap.rival])[-1] for swap in swaps])
    masks = []
    for swap, ours, theirs in zip(swaps, clean, swapped, strict=True):
        listed = [place for ends in swap.clean.written.edges for end in ends for place in end]
        places = np.arange(len(ours))
        masks.append(np.equal(ours, theirs) & (min(listed) <= places) & (places <= max(listed)))

    def picks(sequences: list[list[int]], layer: int | None = None) -> np.ndarray:
        def edits(rows: list[int]) -> Edits:
            if layer is None:
                return {}
            found = cache_activations(
                runner, [swapped[row] for row in rows], layers=layer, positions="all"
            )[stream_after(layer)]
            mask = torch.from_numpy(np.array([masks[row] for row in rows]))[..., None, None]

            def copy(stream: Tensor, at: At) -> Tensor:
                return torch.where(mask.to(stream.device), found[:, :, None].to(stream), stream)

            return {stream_after(layer): copy}

        return (next_logits(runner, sequences, edits).argmax(dim=1).numpy() == rivals).astype(float)

    return {layer: picks(clean, layer) for layer in layers}, picks(clean), picks(swapped)


def _said(prompt: PathPrompt, nodes: list[Node]) -> list[int]:
    """The token with which an answer would begin each of these nodes."""
    written = prompt.writing(nodes)
    return [written.tokens[span[0]] for span in written.answer]


class _Listed:
    """Listed edges that lie on no right answer. From the tokens at an edge's second node, a ridge
    regression must tell its first node from that of an earlier edge.

    The nodes are dealt out at random, so the weights cannot know an edge. The regression is fitted
    on half of the pairs of names, and is scored on the other half.
    """

    def __init__(self, subject: Subject, steps: list[Step], rng: np.random.Generator) -> None:
        self.steps = _dealt(subject, steps, rng)
        self.order = slice(None, None, 1 if _source_first(self.steps[0].prompt) else -1)
        self.classes: dict[tuple[int, ...], int] = {}
        self.held_out: dict[frozenset[int], bool] = {}
        places = np.zeros((len(steps), _EDGES_A_PROMPT), dtype=int)
        self.fitted: list[tuple[int, int, int]] = []
        """The prompt, the edge's column in ``places``, and the class of its first node."""
        self.asked: list[tuple[int, int, int, int]] = []
        """Those, and the class of the false first node."""
        self.rivals: list[tuple[Node, Node]] = []
        for row, step in enumerate(self.steps):
            self._add(subject, row, step.prompt, places[row], rng)
        ends = np.array([len(step.prompt.tokens) - 1 for step in self.steps])[:, None, None]
        self.places = np.minimum(places[..., None] + np.arange(_KEPT_ON), ends)
        self.prompts = [row for row, *_ in self.asked]

    def _add(
        self,
        subject: Subject,
        row: int,
        prompt: PathPrompt,
        places: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        (truth,) = truths([prompt], subject.graphs)
        right = prompt.task.right_nodes(prompt.query, truth)
        answering = [(u, v) for us, vs in pairwise(right) for u in us for v in vs]
        context, spans = list(prompt.context or ()), [s[self.order] for s in prompt.written.edges]
        spelt = [[tuple(prompt.tokens[place] for place in end) for end in ends] for ends in spans]
        classes = [[self.classes.setdefault(s, len(self.classes)) for s in both] for both in spelt]

        def held_out(first: int, second: int) -> bool:
            return self.held_out.setdefault(frozenset((first, second)), rng.random() < 0.5)

        for column, index in enumerate(rng.permutation(len(context))[:_EDGES_A_PROMPT]):
            (first, second), (node, end) = classes[index], context[index][self.order]
            places[column] = spans[index][1][-1]
            if not held_out(first, second):
                self.fitted.append((row, column, first))
            elif context[index] not in answering:
                for earlier in rng.permutation(index):
                    rival = context[earlier][self.order][0]
                    joined = end in truth.get(rival, ()) or rival in truth.get(end, ())
                    if rival != end and not joined and held_out(classes[earlier][0], second):
                        self.asked.append((row, column, first, classes[earlier][0]))
                        self.rivals.append((node, rival))
                        break

    def read(self, subject: Subject) -> dict[int, np.ndarray]:
        """For the embeddings and each layer: whether each edge wins."""
        tokens, layers = [step.prompt.tokens for step in self.steps], subject.runner.shape.n_layers
        found = cache_activations(
            subject,
            tokens,
            sites=("resid_pre", "resid_post"),
            positions=self.places.reshape(len(tokens), -1),
        )
        return {
            layer: self._wins(
                found[stream_after(layer)].reshape(*self.places.shape[:2], -1).numpy()
            )
            for layer in range(EMBEDDING, layers)
        }

    def _wins(self, features: np.ndarray) -> np.ndarray:
        rows, columns, firsts = np.transpose(self.fitted)
        inputs = features[rows, columns].astype(float)
        ridge = Ridge(alpha=max(inputs.var(axis=0).sum(), 1e-30))
        ridge.fit(inputs, np.eye(len(self.classes))[firsts])
        rows, columns, true, false = np.transpose(self.asked)
        scores, each = ridge.predict(features[rows, columns]), np.arange(len(rows))
        return wins(scores[each, true] - scores[each, false], TIE)

    def answered(self, subject: Subject) -> np.ndarray:
        """Whether the model's answer to the prompt rates the true first node above the false."""
        sequences = [step.prompt.after(step.walked) for step in self.steps]
        logits = next_logits(subject.runner, sequences).numpy()
        margins = []
        for row, rivals in zip(self.prompts, self.rivals, strict=True):
            prompt = self.steps[row].prompt
            true, false = logits[row, _said(prompt, [prompt.query.source, *rivals])[1:]]
            margins.append(true - false)
        return wins(np.array(margins), 0)


def _dealt(subject: Subject, steps: list[Step], rng: np.random.Generator) -> list[Step]:
    """The same steps, with each prompt's nodes replaced by some of one small set."""
    used = [list(dict.fromkeys(n for edge in s.prompt.context or () for n in edge)) for s in steps]
    nodes = subject.source.nodes
    pool = rng.permutation(len(nodes))[: max(_NAMES, *map(len, used))]
    dealt = [
        dict(zip(own, (nodes[n] for n in rng.permutation(pool)), strict=False)) for own in used
    ]
    prompts = subject.prompts(
        [
            query._replace(source=new[query.source], target=new[query.target])
            for new, query in zip(dealt, (step.prompt.query for step in steps), strict=True)
        ],
        contexts=[
            [(new[u], new[v]) for u, v in step.prompt.context or ()]
            for new, step in zip(dealt, steps, strict=True)
        ],
    )
    return [
        Step(prompt, [new[node] for node in step.walked], [new[node] for node in step.ahead])
        for prompt, new, step in zip(prompts, dealt, steps, strict=True)
    ]
