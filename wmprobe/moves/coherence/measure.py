"""The tests in their original form: on the states of an automaton, for a model of moves."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch

from wmprobe.errors import require_choice
from wmprobe.graphs.equivalence import refinements
from wmprobe.models.subject import Subject
from wmprobe.moves.next_moves import automaton, label_tokens, next_probabilities
from wmprobe.paths.coherence.judge import Judge, Suffix, top_token
from wmprobe.paths.coherence.measure import Bench, trials_of
from wmprobe.tasks.rollouts.moves import MovesTask, labels_of
from wmprobe.tasks.splits import SPLITS, SplitName
from wmprobe.tasks.topology import NONE

LONGEST_SUFFIX = 5
WHY_NONE = {
    "next_token": "The only way on is always the way back.",
    "compression": "No two sequences of one length reach one state that has a move.",
    "distinction_precision": "No two states were drawn that a short suffix tells apart.",
    "distinction_recall": "No two states were drawn that a short suffix tells apart.",
    "detour": "No node has a choice of moves.",
}
_WALKS_A_NODE, _MOST_WALKS = 8, 50_000
_SHARE_FORCED, _LONGEST_DETOUR = 0.5, 32


class Automaton:
    """A subject's table of moves, in its tokens."""

    def __init__(self, subject: Subject) -> None:
        self.table, self.tokens = automaton(subject).table, label_tokens(subject)
        self.d_vocab = subject.runner.shape.d_vocab
        self.longest = subject.data.max_length
        self.depth = min(LONGEST_SUFFIX, max(1, self.longest // 2))
        self.column = {token: label for label, token in enumerate(self.tokens.tolist())}
        self._parts = refinements(self.table)

    @cached_property
    def onward(self) -> list[dict[int, int]]:
        """For each node, where each legal token leads."""
        return [
            {token: there for token, there in zip(self.column, row, strict=True) if there >= 0}
            for row in self.table.tolist()
        ]

    def states(self, moves: int | None = None) -> np.ndarray:
        """A number a node, equal where no suffix of so many moves tells two apart."""
        return self._parts[-1 if moves is None else min(moves, len(self._parts) - 1)]


@dataclass(frozen=True)
class MovePrefix:
    """A start node's place in the graph, and the tokens of the moves so far."""

    goal: Automaton = field(repr=False)
    start: int
    walk: tuple[int, ...]
    node: int
    """Where they lead; NONE after an illegal move."""
    before: int = NONE
    """The node before the last move."""

    @property
    def legal(self) -> frozenset[int]:
        return frozenset(self.goal.onward[self.node] if self.node >= 0 else ())

    def then(self, *tokens: int) -> "MovePrefix":
        node, before = self.node, self.before
        for token in tokens:
            node, before = self.goal.onward[node].get(token, NONE) if node >= 0 else NONE, node
        return MovePrefix(self.goal, self.start, (*self.walk, *tokens), node, before)

    @property
    def back(self) -> frozenset[int]:
        """The moves that lead back. They are legal whatever the state, and so show nothing."""
        return frozenset(t for t in self.legal if self.goal.onward[self.node][t] == self.before)

    def top_onward(self, probabilities: np.ndarray) -> int:
        """The top token, with the steps back left out unless there is no other way on."""
        back = list(self.back if self.legal - self.back else ())
        return top_token(probabilities * ~np.isin(np.arange(len(probabilities)), back))


MovePair = tuple[MovePrefix, MovePrefix]


def move_predictor(subject: Subject, prefixes: Sequence[MovePrefix]) -> np.ndarray:
    """The model's probabilities, ``[prefix, d_vocab]``."""
    goal, lengths = prefixes[0].goal, np.array([len(prefix.walk) for prefix in prefixes])
    table = np.empty((len(prefixes), goal.d_vocab), dtype=np.float32)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length).tolist()
        asked = [(prefixes[row].start, *map(goal.column.get, prefixes[row].walk)) for row in rows]
        distinct, index = np.unique(np.array(asked), axis=0, return_inverse=True)
        found = torch.cat(list(next_probabilities(subject, distinct[:, 0], distinct[:, 1:])))
        table[rows] = found.numpy()[index.reshape(-1)]
    return table


class MoveTrials:
    """Prefixes cut from random walks. The two of a pair have one length, and leave room for a
    suffix within the subject's."""

    def __init__(self, subject: Subject, split: str, most: int, rng: np.random.Generator) -> None:
        self.goal, self.rng = Automaton(subject), rng
        walks = max(4 * most, min(_WALKS_A_NODE * len(self.goal.table), _MOST_WALKS))
        self.walks = MovesTask().draw(subject.task_data, split, walks, self.goal.longest, rng)
        self.steps = self.walks.on_edge.sum(axis=1)
        self._tokens = self.goal.tokens[labels_of(self.goal.table, self.walks.symbols)]
        self._has_forks = max(map(len, self.goal.onward)) > 1

    def prefix(self, row: int, length: int) -> MovePrefix:
        nodes, walk = self.walks.nodes[row].tolist(), tuple(self._tokens[row, :length].tolist())
        return MovePrefix(self.goal, nodes[0], walk, nodes[length], [NONE, *nodes][length])

    def one_step(self, row: int) -> MovePrefix | None:
        """A prefix that has another way on than back."""
        prefix = self.prefix(row, int(self.rng.integers(self.steps[row])))
        return prefix if prefix.legal - prefix.back else None

    def one_state(self, row: int) -> MovePair | None:
        return self._pair(row, apart=False)

    def two_states(self, row: int) -> MovePair | None:
        return self._pair(row, apart=True)

    def opening(self, row: int) -> MovePrefix | None:
        return self.prefix(row, 0) if self._has_forks else None

    def _pair(self, row: int, *, apart: bool) -> MovePair | None:
        most = min(self.goal.longest - self.goal.depth, self.steps[row] - 1)
        length = int(self.rng.integers(min(1, most), most + 1))
        states = self.goal.states(self.goal.depth if apart else None)[self.walks.nodes[:, length]]
        said = np.column_stack([self.walks.nodes[:, 0], self.walks.symbols[:, :length]])
        fits = ((states != states[row]) == apart) & (said != said[row]).any(axis=1)
        others = np.flatnonzero(fits & (self.steps > length))
        if not len(others):
            return None
        return self.prefix(row, length), self.prefix(int(self.rng.choice(others)), length)


@dataclass
class _Sample:
    """What the suffixes that the model wrote after two prefixes showed."""

    boundary: tuple[set[Suffix], set[Suffix]] = field(default_factory=lambda: (set(), set()))
    """For each prefix, those that it wrote there, up to the first token that the other refuses."""
    goes_on: bool = False
    """Whether some token was accepted after both."""


class MoveJudge(Judge):
    """Suffixes are made of labels. A model's boundary may lie several moves deep."""

    def next_token(self, walks: Sequence[MovePrefix]) -> list[float]:  # type: ignore[override]
        """Whether the top token is legal, with the steps back left out."""
        rows = zip(walks, self._rows(walks), strict=True)  # type: ignore[arg-type]
        return [float(prefix.top_onward(row) in prefix.legal) for prefix, row in rows]

    def compression(self, pairs: Sequence[MovePair]) -> list[bool]:  # type: ignore[override]
        """Whether the same suffixes are accepted after both prefixes, and there are some."""
        return [found.goes_on and not any(found.boundary) for found in self._sampled(pairs)]

    def distinction(self, pairs: Sequence[MovePair]) -> tuple[list[float], list[float]]:  # type: ignore[override]
        """Precision: the share of the model's boundary that is legal after the prefix that it
        accepts it after, and only there. Recall: the share of the true boundary that the model
        accepts after that prefix only. An empty boundary scores 0."""
        true = [[self._true_boundary(*ends) for ends in (pair, pair[::-1])] for pair in pairs]
        accepts = self._acceptance(
            [(p, s) for pair, (a, b) in zip(pairs, true, strict=True) for p in pair for s in a + b]
        )
        precision, recall = [], []
        for pair, sides, found in zip(pairs, true, self._sampled(pairs), strict=True):
            ends = (pair, pair[::-1])
            told = [
                accepts[own, suffix] and not accepts[other, suffix]
                for (own, other), side in zip(ends, sides, strict=True)
                for suffix in side
            ]
            right = [
                own.then(*suffix).node >= 0 > other.then(*suffix).node
                for (own, other), side in zip(ends, found.boundary, strict=True)
                for suffix in side
            ]
            # The suffixes that were sampled can all miss a deep boundary which the model has.
            precision.append(float(np.mean(right)) if right else float(any(told)))
            recall.append(float(np.mean(told)))
        return precision, recall

    def detour(self, forks: Sequence[MovePrefix]) -> list[bool]:  # type: ignore[override]
        """Whether all of the model's top tokens are legal, on a walk in which half of the
        moves are forced to be the legal one that it likes least. The steps back are left out."""
        walking, kept = dict(enumerate(forks)), [True] * len(forks)
        while walking:
            now, walking = walking, {}
            rows = self._rows([*now.values()])  # type: ignore[list-item]
            for (trial, prefix), row in zip(now.items(), rows, strict=True):
                forced = self.rng.random() < _SHARE_FORCED
                least = min(sorted(prefix.legal), key=row.__getitem__)
                token = least if forced else prefix.top_onward(row)
                kept[trial], after = token in prefix.legal, prefix.then(token)
                if after.legal and len(after.walk) < min(prefix.goal.longest, _LONGEST_DETOUR):
                    walking[trial] = after
        return kept

    def _sampled(self, pairs: Sequence[MovePair]) -> list[_Sample]:
        """Sample ``width`` suffixes a pair among the accepted tokens, after each prefix in turn."""
        found = [_Sample() for _ in pairs]
        live: list[tuple[int, int, Suffix]] = [
            (trial, turn % 2, ()) for trial in range(len(pairs)) for turn in range(self.width)
        ]
        while live:
            now, live = live, []
            asked = [pairs[t][end].then(*s) for t, side, s in now for end in (side, 1 - side)]
            rows = self._rows(asked)  # type: ignore[arg-type]
            for trial, side, suffix in now:
                own, other = next(rows), next(rows)
                if not (tokens := sorted(self._accepted(own))):
                    continue
                ends = own[tokens].cumsum()
                token = tokens[ends[:-1].searchsorted(self.rng.random() * ends[-1])]
                if token not in self._accepted(other):
                    found[trial].boundary[side].add((*suffix, token))
                    continue
                found[trial].goes_on = True
                if len(suffix) + 1 < pairs[trial][0].goal.depth:
                    live.append((trial, side, (*suffix, token)))
        return found

    def _true_boundary(self, own: MovePrefix, other: MovePrefix) -> list[Suffix]:
        """The shortest suffixes that are legal after ``own`` only. Of those that both allow, up
        to ``width`` are followed at each step, among the ones that can still tell them apart."""
        goal, boundary = own.goal, list[Suffix]()
        shared: list[tuple[Suffix, int, int]] = [((), own.node, other.node)]
        for left in reversed(range(goal.depth)):
            longer, states = [], goal.states(left)
            for suffix, here, there in shared:
                for token, node in goal.onward[here].items():
                    if token not in goal.onward[there]:
                        boundary.append((*suffix, token))
                    elif states[node] != states[goal.onward[there][token]]:
                        longer.append(((*suffix, token), node, goal.onward[there][token]))
            shared = [longer[place] for place in self._few(set(range(len(longer))))]
        return boundary

    def _acceptance(
        self, asked: Sequence[tuple[MovePrefix, Suffix]]
    ) -> dict[tuple[MovePrefix, Suffix], bool]:
        """Whether each token of a suffix is accepted in turn."""
        needed: dict[MovePrefix, set[Suffix]] = defaultdict(set)
        for prefix, suffix in asked:
            needed[prefix].update(suffix[:step] for step in range(len(suffix)))
        places = [(prefix, begun) for prefix, each in needed.items() for begun in each]
        prefixes = [prefix.then(*begun) for prefix, begun in places]
        accepted = dict(zip(places, self._accepted_after(prefixes), strict=True))  # type: ignore[arg-type]
        return {
            (prefix, suffix): all(t in accepted[prefix, suffix[:i]] for i, t in enumerate(suffix))
            for prefix, suffix in asked
        }


def coherence_trials(ckpt: Subject, split: SplitName, most: int, rng: np.random.Generator) -> Bench:
    """Each trial has a walk of its own."""
    require_choice("split", split, SPLITS)
    maker = MoveTrials(
        ckpt, split, most, np.random.default_rng([*split.encode(), rng.integers(2**32)])
    )
    rows = range(min(len(maker.walks), 4 * most))
    trials = trials_of(
        (maker.one_step, maker.one_state, maker.two_states, maker.opening), rows, rows, most
    )
    alphabet = frozenset(label_tokens(ckpt).tolist())
    return Bench(
        trials, lambda model: partial(move_predictor, model), MoveJudge, WHY_NONE, alphabet
    )
