"""The task ``moves`` in a world that is given by rules: moves alone, from the one start."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wmprobe.graphs.source import GraphSource, WorldSource
from wmprobe.graphs.worlds.game import OVER
from wmprobe.settings import merged
from wmprobe.tasks.formats.base import Context, Names, Symbol, Written
from wmprobe.tasks.formats.vocabulary import GEN, Vocabulary
from wmprobe.tasks.rollouts.base import Legal, Rollouts
from wmprobe.tasks.rollouts.format import RolloutFormat
from wmprobe.tasks.rollouts.moves import Move, MovesTask
from wmprobe.tasks.rollouts.rules import move_tables
from wmprobe.tasks.task_data import TaskData
from wmprobe.tasks.topology import NONE
from wmprobe.tasks.verdicts import Query

_STEPS_TABULATED = 100_000


class WorldTask(MovesTask):
    """The task ``moves``, which also takes a world. Its symbols are then the moves alone."""

    def recipe_for(self, source: GraphSource) -> Mapping[str, Any]:
        if not isinstance(source, WorldSource):
            return super().recipe_for(source)
        return merged(self.recipe, {"data": {"max_length": source.game.survey.length}})

    def symbols(self, source: GraphSource) -> list[Hashable]:
        if not isinstance(source, WorldSource):
            return super().symbols(source)
        return list(map(Move, source.labels))

    def draw(
        self, task_data: TaskData, split: str, rows: int, steps: int, rng: np.random.Generator
    ) -> Rollouts:
        if not isinstance(source := task_data.source, WorldSource):
            return super().draw(task_data, split, rows, steps, rng)
        return as_rollouts(source.game.play(rows, steps, rng, split), len(source.labels))

    def legal(self, task_data: TaskData, rollouts: Rollouts) -> Legal:
        """A move that is legal in every state needs no state, so it is left out."""
        if not isinstance(source := task_data.source, WorldSource):
            return super().legal(task_data, rollouts)
        game, symbols = source.game, np.arange(len(source.labels))
        legal = np.zeros((*rollouts.symbols.shape, len(symbols)), bool)
        legal[rollouts.on_edge] = game.legal(game.states(rollouts.symbols))
        always = np.array([move in game.survey.always_legal for move in game.survey.moves])
        left_out = legal & always & ~always.all()
        return Legal(
            np.where(legal & ~left_out, symbols, NONE),
            np.where(left_out, symbols, NONE),
            len(symbols) - left_out.sum(axis=2),
        )

    def question(
        self, symbols: list[Hashable], rollouts: Rollouts, row: int
    ) -> tuple[Query, list[Hashable]]:
        if not isinstance(symbols[0], Move):
            return super().question(symbols, rollouts, row)
        return Query(None, None, 0), [symbols[move] for move in rollouts.symbols[row] if move >= 0]

    def rules(self, task_data: TaskData, rollouts: Rollouts, legal: Legal) -> dict[str, np.ndarray]:
        """In a world, ``unplayed`` is the table of the last moves that never repeats a move: on a
        board, that alone goes a long way."""
        if not isinstance(task_data.source, WorldSource):
            return super().rules(task_data, rollouts, legal)
        rng = np.random.default_rng([task_data.seed, 6])
        rows = max(1, _STEPS_TABULATED // rollouts.steps)
        others = self.draw(task_data, "train", rows, rollouts.steps, rng)
        allowed = self.legal(task_data, others).symbols >= 0
        made = rollouts.symbols[..., None] == np.arange(allowed.shape[2])
        fresh = replace(legal, left_out=np.where(made.cumsum(axis=1) > made, 0, legal.left_out))
        *_, unplayed = move_tables(rollouts, fresh, others, allowed).values()
        return move_tables(rollouts, legal, others, allowed) | {"unplayed": unplayed}


def as_rollouts(played: np.ndarray, moves: int) -> Rollouts:
    """No state has a number: one that is no move's stands for them all."""
    goes_on = played != OVER
    nodes = np.where(np.pad(goes_on, ((0, 0), (1, 0)), constant_values=True), moves, NONE)
    return Rollouts(np.full(len(played), NONE), nodes, np.where(goes_on, played, NONE), goes_on)


class WorldFormat(RolloutFormat):
    """``[GEN]``, then one token a move."""

    def __init__(self, vocabulary: Vocabulary, labels: Sequence[str]) -> None:
        super().__init__(vocabulary, renamed=False)
        self._moves = {
            Move(label): token for token, label in enumerate(labels, vocabulary.first_name)
        }
        self._words = {token: move.label for move, token in self._moves.items()}

    def names(self, symbols: Sequence[Symbol]) -> Names:
        return {symbol: self._moves[symbol] for symbol in symbols if isinstance(symbol, Move)}

    def word(self, token: int) -> str:
        return self._words.get(token, super().word(token))

    def write(
        self, query: Query | None, context: Context | None, answer: Sequence[Symbol], names: Names
    ) -> Written:
        places = [(step,) for step in range(1, len(answer) + 1)]
        return Written([GEN, *(names[move] for move in answer)], source=(0,), answer=places)
