"""The read-out of a listed edge: from the tokens at its second node, which node came first?"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

from wmprobe.graphs.source import Edge, Node
from wmprobe.interp.activations import cache_activations
from wmprobe.models.subject import Subject
from wmprobe.paths.holding.evidence import TIE, wins
from wmprobe.paths.holding.steps import Step, as_written, next_logits, said, stream_after
from wmprobe.paths.node_states import EMBEDDING

_NAMES = 24
"""The contexts share about this many nodes, so that the regression meets each often enough."""
_KEPT_ON = 3
"""The tokens on which an edge is looked for: its second node's last, and those that follow."""
_EDGES_A_PROMPT = 16
_DEALS = 2
"""Each prompt is read under so many namings, since few of its edges can be asked about."""

_Name = tuple[int, ...]


class _Edge(NamedTuple):
    """One of the edges that are read from a prompt."""

    row: int
    column: int
    first: Node
    rival: Node | None = None
    """An earlier edge's first node, which is not joined to this edge's second."""


class ListedEdges:
    """A ridge regression must tell an edge's first node from that of an earlier edge. It is fitted
    on half of the pairs of names, and ``asked`` about edges of the other half that lie on no right
    answer."""

    def __init__(self, subject: Subject, steps: list[Step], rng: np.random.Generator) -> None:
        self.steps = steps if subject.own_examples else _dealt(subject, steps * _DEALS, rng)
        self.asked: list[_Edge] = []
        self._fitted: list[_Edge] = []
        self._subject, self._rng = subject, rng
        self._names: list[dict[Node, _Name]] = []
        self._held_out: dict[frozenset[_Name], bool] = {}
        self._places = np.zeros((len(self.steps), _EDGES_A_PROMPT, _KEPT_ON), dtype=int)
        for row in range(len(self.steps)):
            self._add(row)

    def _add(self, row: int) -> None:
        prompt, rng = self.steps[row].prompt, self._rng
        context, order, truth = list(prompt.context or ()), as_written(prompt), prompt.truth
        names = {
            node: tuple(prompt.tokens[place] for place in span)
            for edge, spans in zip(context, prompt.written.edges, strict=True)
            for node, span in zip(edge, spans, strict=True)
        }
        self._names.append(names)
        right = pairwise(prompt.task.right_nodes(prompt.query, truth))
        answering = [{u, v} for us, vs in right for u in us for v in vs]

        def held_out(edge: Edge) -> bool:
            return self._held_out.setdefault(
                frozenset(names[node] for node in edge), rng.random() < 0.5
            )

        for column, index in enumerate(rng.permutation(len(context))[:_EDGES_A_PROMPT]):
            (first, second), end = context[index][order], prompt.written.edges[index][order][1][-1]
            self._places[row, column] = np.minimum(
                end + np.arange(_KEPT_ON), len(prompt.tokens) - 1
            )
            if not held_out((first, second)):
                self._fitted.append(_Edge(row, column, first))
            elif {first, second} not in answering:
                earlier = ([*context[place]][order][0] for place in rng.permutation(index))
                for rival in earlier:
                    joined = second in truth.get(rival, ()) or rival in truth.get(second, ())
                    false = (rival, second) if order.step == 1 else (second, rival)
                    if rival != second and not joined and self._may_list(false) and held_out(false):
                        self.asked.append(_Edge(row, column, first, rival))
                        break

    def _may_list(self, edge: Edge) -> bool:
        """In a maze, the names alone would rule out a rival that is no neighbour."""
        examples = self._subject.task_data.examples
        return examples is None or examples.likeness.may_list(edge)

    def read(self, subject: Subject) -> dict[int, np.ndarray]:
        """For the embeddings and each layer: whether each asked edge wins."""
        found = cache_activations(
            subject,
            [step.prompt.tokens for step in self.steps],
            sites=("resid_pre", "resid_post"),
            positions=self._places.reshape(len(self.steps), -1),
        )
        return {
            layer: self._wins(
                found[stream_after(layer)].reshape(*self._places.shape[:2], -1).numpy()
            )
            for layer in range(EMBEDDING, subject.runner.shape.n_layers)
        }

    def _wins(self, streams: np.ndarray) -> np.ndarray:
        known = dict.fromkeys(name for names in self._names for name in names.values())
        number = {name: index for index, name in enumerate(known)}
        inputs, asked = (
            np.array([streams[edge.row, edge.column] for edge in edges], dtype=float)
            for edges in (self._fitted, self.asked)
        )
        firsts = [number[self._names[edge.row][edge.first]] for edge in self._fitted]
        # A penalty that grows with the inputs makes the fit the same at any scale.
        ridge = Ridge(alpha=max(inputs.var(axis=0).sum(), 1e-30))
        scores = ridge.fit(inputs, np.eye(len(number))[firsts]).predict(asked)
        pairs = [[number[self._names[edge.row][node]] for node in edge[2:]] for edge in self.asked]
        true, false = np.take_along_axis(scores, np.array(pairs), axis=1).T
        return wins(true - false, TIE)

    def answered(self, subject: Subject) -> np.ndarray:
        """Whether the model's answer to the prompt rates the true first node above the rival."""
        logits = next_logits(subject.runner, [s.prompt.after(s.walked) for s in self.steps]).numpy()
        true, false = np.transpose(
            [
                logits[
                    edge.row,
                    said(self.steps[edge.row].prompt, [*self.steps[edge.row].walked, *edge[2:]])[
                        -2:
                    ],
                ]
                for edge in self.asked
            ]
        )
        return wins(true - false, 0)


def _dealt(subject: Subject, steps: list[Step], rng: np.random.Generator) -> list[Step]:
    """With each prompt's nodes dealt anew from one small set, so that the weights know no edge."""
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
