"""Three ways to choose an edit. None sees a validation or test query."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wmprobe.models.subject import Subject
from wmprobe.paths.editing.change import Change
from wmprobe.paths.editing.edits import ROLES, Edit, Layout
from wmprobe.paths.node_states import name_tokens, node_states, ridge_map, unembeddings
from wmprobe.tasks.random_streams import RowStreams
from wmprobe.tasks.topology import Topology

_ANSWER = ROLES.index("answer")
_UNSCORED = -100
_BATCH = 16
_KEPT_QUERIES = 160
_RATE = 0.02
"""Adam's step, in units of the node states' spread."""
_REFUSAL_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Editor:
    """Makes edits of one model after one layer."""

    ckpt: Subject
    layer: int
    strength: float
    steps: int
    refusals: bool
    seed: int

    def make(self, change: Change, method: str) -> Edit:
        made = {"fitted": self.fit, "steer": self.steer, "erase": self.erase}[method](change)
        return replace(made, layout=self._layout)

    @cached_property
    def _layout(self) -> Layout:
        return Layout.of(self.ckpt)

    @cached_property
    def _states(self) -> np.ndarray:
        nodes = np.arange(len(self.ckpt.source.nodes))
        return node_states(self.ckpt, nodes, seed=self.seed)[self.layer].numpy()

    @cached_property
    def _ridge(self) -> np.ndarray:
        return ridge_map(self._states)[1]

    @cached_property
    def _spread(self) -> float:
        """The mean distance of a node's state from the mean of all."""
        return float(np.linalg.norm(self._states - self._states.mean(axis=0), axis=1).mean())

    def steer(self, change: Change) -> Edit:
        """At the edge's source, move along the probe for "the edge's target is a successor"."""
        sign = 1 if change.adds else -1
        vectors = sign * self.strength * self._spread * self._directions(change)
        return Edit(self.layer, name_tokens(self.ckpt, change.arcs[:, 0]), vectors)

    def erase(self, change: Change) -> Edit:
        """At the edge's source, set that probe's reading to its mean over all nodes."""
        directions = self._directions(change)
        mean = directions @ torch.as_tensor(self._states.mean(axis=0), device=directions.device)
        tokens = name_tokens(self.ckpt, change.arcs[:, 0])
        return Edit(self.layer, tokens, mean[..., None] * directions, erased=directions)

    def _directions(self, change: Change) -> Tensor:
        """``[arc, role, d_model]``. A node that nothing leads to has no probe: its unembedding
        stands in."""
        table = torch.zeros(len(change.arcs), len(ROLES), self._states.shape[1])
        for row, target in enumerate(change.arcs[:, 1]):
            sources = change.before.backward.of(target)
            direction = self._ridge[:, sources].sum(axis=1)
            if not 0 < len(sources) < len(self._states):
                direction = unembeddings(self.ckpt, np.array([target]))[0]
            table[row, _ANSWER] = F.normalize(torch.as_tensor(direction), dim=0)
        return table.to(self.ckpt.device)

    def fit(self, change: Change) -> Edit:
        """Vectors for the edge's ends and the nodes that lead to its source, by gradient descent.

        A walk that needs another way often has to turn off before it reaches the source, which no
        edit at the source alone can bring about. The loss asks for the changed graph's answers to
        training queries over the edge, and for the model's own predictions on those nearby.
        """
        rng = np.random.default_rng([self.seed, change.source, change.target])
        before = [change.before.backward.of(source) for source in change.arcs[:, 0]]
        nodes = np.unique(np.concatenate([change.arcs.ravel(), *before]))
        shape = (len(nodes), len(ROLES), self._states.shape[1])
        vectors = torch.zeros(shape, device=self.ckpt.device, requires_grad=True)
        edit = Edit(self.layer, name_tokens(self.ckpt, nodes), vectors, layout=self._layout)
        with torch.enable_grad():
            loss = _Loss(self, change, edit, nodes, rng)
            # Adam by hand: importing torch.optim's takes longer than several whole fits.
            speed, size = torch.zeros_like(vectors), torch.zeros_like(vectors)
            for step in range(1, self.steps + 1 if loss.lessons else 0):
                (gradient,) = torch.autograd.grad(loss(), vectors)
                speed, size = speed.lerp(gradient, 0.2), size.lerp(gradient.square(), 0.05)
                move = speed / (1 - 0.8**step) / ((size / (1 - 0.95**step)).sqrt() + 1e-8)
                vectors.data -= _RATE * self._spread * (1 - (step - 1) / self.steps) * move
        return Edit(self.layer, edit.tokens, vectors.detach())


class _Loss:
    """Cross-entropy under an edit, on a fresh batch at each call."""

    def __init__(
        self,
        editor: Editor,
        change: Change,
        edit: Edit,
        nodes: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        ckpt = editor.ckpt
        self.ckpt, self.change, self.rng = ckpt, change, rng
        self.plain, self.edited = ckpt.runner, edit.forward(ckpt)
        # Where the source has no place of its own, the answer's first node is given, not said.
        roles = editor._layout.roles
        self.start = len(roles) - (2 if 0 in roles else 1)
        touched = change.through_edge("train", rng)
        answered = change.answerable(touched, change.after)
        refuses = editor.refusals and ckpt.format.no_path is not None
        parts = [(touched[answered], 1.0), (touched[~answered], _REFUSAL_WEIGHT * refuses)]
        self.lessons = [
            (self._answered(np.resize(rows, (_KEPT_QUERIES, 3)), change.after), weight)
            for rows, weight in parts
            if len(rows) and weight
        ]
        self.kept = self._answered(self._nearby(nodes, touched), change.after)
        self.wanted = torch.zeros(0)
        if len(self.kept):
            with torch.no_grad():
                self.wanted = self.plain(self.kept[:, :-1].clamp(min=0), start=self.start).softmax(
                    dim=-1
                )

    def _nearby(self, nodes: np.ndarray, touched: np.ndarray) -> np.ndarray:
        """Queries that meet an edited token and must not change. The neighbouring edges' own
        length-1 queries are left out: they measure the damage."""
        change, rng = self.change, self.rng
        arcs = change.after.arcs[np.isin(change.after.arcs, nodes).any(axis=1)]
        walks = [change.through(a, "train", rng, change.after) for a in (change.neighbours, arcs)]
        parts = [
            *(rows[rows[:, 2] > 1] for rows in walks),
            change.without_path(nodes, "train", rng),
        ]
        rows = np.concatenate([part[:_KEPT_QUERIES] for part in parts])
        if self.ckpt.format.no_path is None:
            rows = rows[change.answerable(rows, change.after)]
        changing = set(map(tuple, touched.tolist()))
        return rows[np.array([tuple(row) not in changing for row in rows.tolist()], dtype=bool)]

    def _answered(self, queries: np.ndarray, topology: Topology) -> Tensor:
        """Each query with a right answer, padded."""
        ckpt, lengths = self.ckpt, np.maximum(self.change.lengths(queries, topology), 0)
        if ckpt.paths.states_length:
            lengths = queries[:, 2]
        streams = RowStreams.fresh(len(queries), self.rng)
        within = lengths <= topology.horizon
        source, target = queries.T[:2]
        walks = topology.solve(source, target, np.where(within, lengths, 0), streams).tolist()
        nodes, prompts = ckpt.source.nodes, ckpt.prompts(self.change.named(queries))
        size = min(
            ckpt.format.answer_size(topology.horizon + 1), ckpt.runner.shape.n_ctx - self.start
        )
        tokens = np.full((len(queries), self.start + 1 + size), _UNSCORED)
        for row, prompt, walk, near in zip(tokens, prompts, walks, within, strict=True):
            # A detour that is longer than any training answer teaches nothing: it has no targets.
            path = [nodes[number] for number in walk if number >= 0] or None
            whole = (prompt.tokens + (prompt.answer_tokens(path) if near else []))[: len(row)]
            row[: len(whole)] = whole
        return torch.as_tensor(tokens, device=ckpt.device)

    def __call__(self) -> Tensor:
        drawn = [rows[self.rng.integers(len(rows), size=_BATCH)] for rows, _ in self.lessons]
        kept = self.rng.integers(max(1, len(self.kept)), size=2 * _BATCH * bool(len(self.kept)))
        tokens = torch.cat([*drawn, self.kept[kept]])
        logs = self.edited(tokens[:, :-1].clamp(min=0), start=self.start).log_softmax(dim=-1)
        total, answer = logs.new_zeros(()), slice(self.start + 1, None)
        for part, rows, (_, weight) in zip(logs.split(_BATCH), drawn, self.lessons, strict=False):
            total = (
                total
                + weight * F.nll_loss(part.mT, rows[:, answer], ignore_index=_UNSCORED).nan_to_num()
            )
        if len(kept):
            agreement = (self.wanted[kept] * logs[-len(kept) :]).sum(dim=-1)
            total = total - 2 * agreement[self.kept[kept, answer] != _UNSCORED].mean()
        return total
