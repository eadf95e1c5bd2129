"""A user's world as plain data, so that a stored folder needs none of their code.

A small world is kept whole. Of a large one, some games are kept, with what is legal along them.
"""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from wmprobe.graphs.worlds.game import OVER, Features, Game
from wmprobe.graphs.worlds.survey import Survey
from wmprobe.graphs.worlds.world import World

_STEPS, _CELLS, _FEWEST_GAMES = 30_000, 1_500_000, 16
_STEPS_OF_AN_ENDLESS_GAME = 48
_EDITED_STATES = 4_000
_GAMES_A_TEST_GAME = 4
_NOT_KEPT = -1


def record(game: Game) -> dict[str, Any]:
    """States are numbered from 0, the start. ``onward`` has each state's legal moves, each with
    the state that it leads to, or -1 where that is not kept."""
    world, survey, rng = game.world, game.survey, np.random.default_rng(0)
    steps = survey.length if survey.ends else _STEPS_OF_AN_ENDLESS_GAME
    if game.listed:
        played, states = None, list(game.listed.states)
    else:
        room = min(_STEPS, _CELLS // max(1, len(game.rules.features(world.start))))
        played = game.play(max(_FEWEST_GAMES, room // steps), steps, rng, "test")
        states = list(dict.fromkeys(game.states(played)))
    place = {state: number for number, state in enumerate(states)}
    edits, reached = [], len(states)
    with game.rules.watched():
        onward = _onward(game, states, place, played)
        if world.edit:
            features = game.features(states)
            for number in rng.permutation(reached)[:_EDITED_STATES].tolist():
                if (other := game.edited(states[number], features, rng)) is not None:
                    edits.append([number, len(states)])
                    states.append(other)
                    onward.append([[move, _NOT_KEPT] for move in game.options(other)])
    return {
        "name": world.name,
        "moves": game.labels,
        "always_legal": sorted(map(str, survey.always_legal)),
        "length": survey.length,
        "ends": survey.ends,
        "onward": onward,
        "edits": edits,
        "features": _in_words(game.features(states)) if world.features else None,
        "games": None if played is None else played.tolist(),
    }


def _onward(
    game: Game, states: list[Hashable], place: dict[Hashable, int], played: np.ndarray | None
) -> list[list[list[int]]]:
    moves = game.survey.moves
    taken = None
    if played is not None:
        taken = set(zip(game.states(played), played[played != OVER].tolist(), strict=True))

    def after(state: Hashable, move: int) -> int:
        is_kept = taken is None or (state, move) in taken
        return place.get(game.rules.step(state, moves[move]), _NOT_KEPT) if is_kept else _NOT_KEPT

    return [[[move, after(state, move)] for move in game.options(state)] for state in states]


def _in_words(features: Features) -> dict[str, Any]:
    return {
        "names": list(map(str, features.names)),
        "classes": [list(map(str, classes)) for classes in features.classes],
        "table": features.table.tolist(),
    }


class RecordedGame(Game):
    """What :func:`record` kept, in place of the rules."""

    def __init__(self, body: dict[str, Any]) -> None:
        moves, described = body["moves"], body["features"]
        onward = [{moves[move]: to for move, to in own} for own in body["onward"]]
        self._edits, self._described = dict(body["edits"]), described
        self._games = None if body["games"] is None else np.array(body["games"])

        def features(state: int) -> dict[str, int]:
            # Two classes may print alike, so their numbers stand for them.
            return dict(zip(described["names"], described["table"][state], strict=True))

        super().__init__(
            World(
                0,
                onward.__getitem__,
                lambda state, move: onward[state][move],
                features if described else None,
                edit=(lambda *_: None) if self._edits else None,
                name=body["name"],
            )
        )
        self.survey = Survey(moves, frozenset(body["always_legal"]), body["length"], body["ends"])
        if self._games is not None:
            self.listed = None

    def play(self, rows: int, steps: int, rng: np.random.Generator, split: str) -> np.ndarray:
        """Of a large world, at most the games that were kept. The test split has its own."""
        if self._games is None:
            return super().play(rows, steps, rng, split)
        is_test = np.arange(len(self._games)) % _GAMES_A_TEST_GAME == 0
        games = rng.permutation(self._games[is_test == (split == "test")])[:rows, :steps]
        return np.pad(games, ((0, 0), (0, steps - games.shape[1])), constant_values=OVER)

    def features(self, states: Iterable[Hashable]) -> Features:
        found = super().features(states)
        words = zip(self._described["classes"], found.classes, strict=True)
        return found._replace(classes=[[own[number] for number in seen] for own, seen in words])

    def edited(
        self, state: Hashable, features: Features, rng: np.random.Generator
    ) -> Hashable | None:
        return self._edits.get(state)
