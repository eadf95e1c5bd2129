"""A world in numbers: random games, and the legal moves and features of their states."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np

from wmprobe.errors import NotApplicableError, UserError
from wmprobe.graphs.attributes import add_labelled_edges
from wmprobe.graphs.worlds.rules import Rules
from wmprobe.graphs.worlds.survey import MOST_LISTED_STATES, Listed, Survey, list_states, survey
from wmprobe.graphs.worlds.world import World

OVER = -1
"""In place of a move, after the end of a game."""
MOST_CLASSES = 200
_EDITS_TRIED = 30


class Features(NamedTuple):
    names: list[Hashable]
    classes: list[list[Hashable]]
    """For each feature, the classes that occur."""
    table: np.ndarray
    """``[state, feature]``: places in ``classes``."""


class Game:
    """A move's number is its place in :attr:`labels`."""

    def __init__(self, world: World) -> None:
        self.world, self.rules = world, Rules(world)

    @cached_property
    def listed(self) -> Listed | None:
        return list_states(self.world)

    @cached_property
    def survey(self) -> Survey:
        return survey(self.world, self.listed if self.world.moves is None else None)

    @cached_property
    def labels(self) -> list[str]:
        return list(map(str, self.survey.moves))

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {move: number for number, move in enumerate(self.survey.moves)}

    def options(self, state: Hashable) -> list[int]:
        """The numbers of a state's legal moves, in order."""
        try:
            return sorted(map(self._numbers.__getitem__, self.rules.legal(state)))
        except KeyError as error:
            raise self.rules.fault(
                "legal",
                (state,),
                f"gave the move {error.args[0]!r:.80}, which is not among the {len(self.labels):,} "
                "that have a token. List every move in World(..., moves=[...]).",
            ) from None

    def play(self, rows: int, steps: int, rng: np.random.Generator, split: str) -> np.ndarray:
        """``[row, step]`` moves, each equally likely among the legal ones. Every split is fresh."""
        played, moves = np.full((rows, steps), OVER), self.survey.moves
        with self.rules.watched():
            for row, draws in enumerate(rng.random((rows, steps)).tolist()):
                state, chosen = self.world.start, []
                for draw in draws:
                    if not (options := self.options(state)):
                        break
                    chosen.append(options[int(draw * len(options))])
                    state = self.rules.step(state, moves[chosen[-1]])
                played[row, : len(chosen)] = chosen
        return played

    def states(self, played: np.ndarray) -> list[Hashable]:
        """The state before each move, in the order of ``played[played != OVER]``."""
        states, moves = [], self.survey.moves
        with self.rules.watched():
            for row in played.tolist():
                state = self.world.start
                for move in row:
                    if move != OVER:
                        states.append(state)
                        state = self.rules.step(state, moves[move])
        return states

    def legal(self, states: Sequence[Hashable]) -> np.ndarray:
        """``[state, move]``: whether it is legal."""
        legal = np.zeros((len(states), len(self.labels)), bool)
        with self.rules.watched():
            for row, state in enumerate(states):
                legal[row, self.options(state)] = True
        return legal

    def features(self, states: Iterable[Hashable]) -> Features:
        if self.world.features is None:
            raise NotApplicableError(
                f"{self.world.name} has no features. Give World a function for them."
            )
        with self.rules.watched():
            names = self.rules.features(self.world.start).keys()
            classes: dict[Hashable, dict[Hashable, int]] = {name: {} for name in names}
            rows = []
            for state in states:
                if (own := self.rules.features(state)).keys() != names:
                    odd = min(own.keys() ^ names, key=str)
                    what = f"differs from the start in {odd!r:.80}. Give all the same names."
                    raise self.rules.fault("features", (state,), what)
                rows.append(
                    [seen.setdefault(own[name], len(seen)) for name, seen in classes.items()]
                )
        for name, seen in classes.items():
            if len(seen) > MOST_CLASSES:
                raise UserError(
                    f"In {self.world.name}, the feature {name!r:.80} has more than the limit of "
                    f"{MOST_CLASSES} classes. Split it into several, or round it."
                )
        return Features(list(names), [list(seen) for seen in classes.values()], np.array(rows))

    def edited(
        self, state: Hashable, features: Features, rng: np.random.Generator
    ) -> Hashable | None:
        """By the world's ``edit``: the state with one feature changed, so that some moves are
        legal and not the same ones; or None if no such change is found."""
        legal = self.options(state)
        for number in rng.integers(len(features.names), size=_EDITS_TRIED):
            classes = features.classes[number]
            value = classes[rng.integers(len(classes))]
            other = self.rules.edit(state, features.names[number], value)
            if other is not None and self.options(other) not in ([], legal):
                return other
        return None

    def graph(self) -> nx.DiGraph:
        """The states as a labelled graph whose first node is the start. A node is named as its
        state prints, or by number if those names would be long or alike."""
        if self.listed is None:
            raise NotApplicableError(
                f"This needs a list of all states, and {self.world.name} has more than the limit "
                f"of {MOST_LISTED_STATES:,}. The task moves needs no such list."
            )
        names = [str(state) for state in self.listed.states]
        if len(set(names)) < len(names) or max(map(len, names)) > 40:
            names = list(map(str, range(len(names))))
        graph = nx.DiGraph(name=self.world.name)
        graph.add_nodes_from(names)
        for name, onward in zip(names, self.listed.onward, strict=True):
            add_labelled_edges(graph, ((name, names[to], str(move)) for move, to in onward.items()))
        return graph
