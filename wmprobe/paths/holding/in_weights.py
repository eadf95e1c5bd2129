"""A graph in the weights: does a node's state hold its successors, and do answers follow it?"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe import stats
from wmprobe.graphs.source import Node
from wmprobe.models.sites import At, Edits
from wmprobe.models.subject import Subject
from wmprobe.paths.holding.evidence import TIE, Evidence, Trials, wins
from wmprobe.paths.holding.steps import Step, inner_steps, next_logits, stream_after
from wmprobe.paths.node_states import EMBEDDING, name_tokens, node_states, require_node_states
from wmprobe.paths.readouts.pairs import chosen_nodes

_NODES, _TRADES = 1000, 4000
_NEAR_OUTPUT = (0.75, 0.5)
"""A layer can be chosen if its read-out gets this far from chance to that of the output: by the
first of these that any layer reaches."""
_FAINT = 0.05
"""Of the usual lead of the top node's logit. A smaller lead decides nothing."""


def in_weights(subject: Subject, *, seed: int) -> pd.DataFrame:
    """A row a layer, from the embeddings on, and a last one for the unembedding.

    That is chosen where no layer can be read: the states then only say which node it is.
    """
    require_node_states(subject)
    rng = np.random.default_rng(seed)
    steps = inner_steps(subject, rng)
    current = [subject.source.number[step.walked[-1]] for step in steps]
    numbers = np.union1d(chosen_nodes(subject, _NODES, seed=seed)[0], current)
    edges = subject.topology.forward.matrix[numbers][:, numbers].toarray() > 0
    sources, joined, unjoined = _comparisons(edges, rng)
    states = node_states(subject, numbers, seed=seed)

    def compared(scores: np.ndarray, tie: float) -> np.ndarray:
        return wins(scores[sources, joined] - scores[sources, unjoined], tie)

    def read(vectors: np.ndarray | Tensor) -> np.ndarray:
        return compared(held_out_fit(np.asarray(vectors), edges), TIE)

    @torch.no_grad()
    def unembedded(layer: int) -> np.ndarray:
        logits = subject.runner.unembed(states[layer])[:, name_tokens(subject, numbers)]
        return _centred(logits.float().cpu().numpy())

    output, end = unembedded(max(states)), max(states) + 1
    lens, groups = read(output), pd.factorize(sources)[0]
    inner = Trials({layer: read(vectors) for layer, vectors in states.items()}, groups)
    bars = (0.5 + near * (inner.choosing(lens) - 0.5) for near in _NEAR_OUTPUT)
    before = node_states(twin, numbers, seed=seed) if (twin := subject.untrained) else {}
    editor = _Editor(subject, steps, numbers, edges, rng)
    edited = {layer: editor.written(layer, vectors.numpy()) for layer, vectors in states.items()}
    edited[end] = edited[end - 1]
    evidence = Evidence(
        reads=Trials({**inner.by_layer, end: lens}, groups),
        controls={
            "untrained": {layer: read(vectors).mean() for layer, vectors in before.items()},
            "lens": dict.fromkeys(edited, lens.mean()),
        },
        readable=next(filter(None, map(inner.reaching, bars)), [end]),
        moves=Trials(
            {layer: hits for layer, (hits, _) in edited.items()},
            subject.units(step.prompt.query for step in steps),
        ),
        unmoved={layer: control for layer, (_, control) in edited.items()},
        follows=editor.swapped(),
    )
    known = stats.share(compared(output, editor.faint), groups=groups, seed=seed)
    share = dict(zip(("share", "share_low", "share_high"), map(share_held, known), strict=True))
    # With no margin, this finds a table however faint. No word rests on it.
    direct = compared(unembedded(EMBEDDING), 0).mean()
    return evidence.table(seed).assign(
        **share, real_steps=_real_steps(subject, steps), direct=direct
    )


def share_held(accuracy: float) -> float:
    """An edge that is held wins against its non-edge, and any other wins half of the time."""
    return max(0.0, 2 * accuracy - 1)


def held_out_fit(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's targets, less their mean, as a ridge regression on all other rows predicts them.

    Only the inputs' inner products count, and the penalty is their mean square. So the result is
    the same in any orthonormal basis and at any scale.
    """
    centred, count = inputs - inputs.mean(axis=0, dtype=float), len(inputs)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    hat = (vectors * (values / (values + max(values.mean(), 1e-30)))) @ vectors.T + 1 / count
    np.fill_diagonal(hat, 0)
    weights = hat / hat.sum(axis=1, keepdims=True) - (1 - np.eye(count)) / (count - 1)
    return weights @ targets


def _centred(scores: np.ndarray) -> np.ndarray:
    return scores - scores.mean(axis=0)


def _comparisons(edges: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``[3, comparison]``: a source, a successor, and a node that is none. Two edges give two
    comparisons by trading their targets, so that no node is more often right than wrong."""
    arcs = np.argwhere(edges & ~np.eye(len(edges), dtype=bool))
    (a, b), (c, d) = arcs[rng.integers(len(arcs), size=(2, _TRADES))].transpose(0, 2, 1)
    apart = ~edges[a, d] & ~edges[c, b] & (a != d) & (c != b)
    return np.c_[np.stack([a, b, d])[:, apart], np.stack([c, d, b])[:, apart]]


class _Editor:
    """Makes the current node of each step pass for another, its donor. The graph then predicts a
    successor of the donor that is none of the current node."""

    def __init__(
        self,
        subject: Subject,
        steps: list[Step],
        numbers: np.ndarray,
        edges: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.runner, self.edges = subject.runner, edges
        nodes = [subject.source.nodes[number] for number in numbers]
        self.names, row = name_tokens(subject, numbers).cpu(), {n: i for i, n in enumerate(nodes)}
        self.current = np.array([row[step.walked[-1]] for step in steps])
        logits = next_logits(self.runner, [s.prompt.after(s.walked) for s in steps])
        self.faint = _FAINT * float(self._leads(logits).median())
        self.donors = np.array([self._donor(node, rng) for node in self.current])
        self.own, self.replaced = [], []
        for step, donor in zip(steps, self.donors, strict=True):
            others = np.delete(np.arange(len(nodes)), [donor, row[step.walked[-1]]])
            prompt = _unlisted(step, nodes[donor], nodes[rng.choice(others)]).prompt
            self.own.append(prompt.after(step.walked))
            self.replaced.append(prompt.after([*step.walked[:-1], nodes[donor]]))

    def _donor(self, node: int, rng: np.random.Generator) -> int:
        """Where it can be, one whose successors a fit on the other nodes has met."""
        new = ~self.edges[node]
        for wanted in (new & (self.edges.sum(axis=0) > 1), new):
            if len(donors := np.flatnonzero(self.edges[:, wanted].any(axis=1))):
                return rng.choice(donors)
        return node

    def _leads(self, logits: Tensor) -> Tensor:
        named = logits[:, self.names]
        return named.max(dim=1).values - named.median(dim=1).values

    def _judged(self, logits: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Whether the node said fits the step's donor, and how often it fits any step's donor."""
        top = logits[:, self.names].argmax(dim=1).numpy()
        said = (self._leads(logits) > self.faint) & (logits.argmax(dim=1) == self.names[top])
        counts = said.numpy() & ~self.edges[self.current, top]
        fits = self.edges[self.donors][:, top] * counts.astype(float)
        return fits.diagonal(), fits.mean(axis=0)

    def swapped(self) -> tuple[np.ndarray, np.ndarray]:
        """With the donor's own token in the prompt."""
        return self._judged(next_logits(self.runner, self.replaced))

    def written(self, layer: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the state that the donor's successors predict, by a fit on the other nodes. Nothing
        of the donor enters it but its edges."""
        centred, predicted = _centred(states), held_out_fit(self.edges, states)
        sizes = np.linalg.norm(predicted, axis=1, keepdims=True)
        predicted *= np.linalg.norm(centred, axis=1).mean() / np.maximum(sizes, 1e-30)
        changes = torch.from_numpy(predicted[self.donors] - centred[self.current]).float()

        def edits(rows: list[int]) -> Edits:
            def add(stream: Tensor, at: At) -> Tensor:
                last = stream[:, -1:] + changes[rows, None, None].to(stream)
                return torch.cat([stream[:, :-1], last], dim=1)

            return {stream_after(layer): add}

        return self._judged(next_logits(self.runner, self.own, edits))


def _unlisted(step: Step, donor: Node, other: Node) -> Step:
    """With another node wherever the context lists the donor, whose edges a reader could follow."""
    if step.prompt.context is None:
        return step
    context = [
        (other if u == donor else u, other if v == donor else v) for u, v in step.prompt.context
    ]
    return step._replace(prompt=replace(step.prompt, context=context))


def _real_steps(subject: Subject, steps: list[Step]) -> float:
    """The share of the steps in the model's own answers that are edges."""
    replies = subject.replies([step.prompt for step in steps])
    real = [subject.graph.has_edge(*edge) for reply in replies for edge in reply.steps]
    return float(np.mean(real)) if real else 0.0
