"""Steps of random games as examples of a world's state, and what tells it with no model."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import WorldSource
from wmprobe.graphs.worlds.game import Game
from wmprobe.interp.activations import Activations, Layers, cache_activations
from wmprobe.models.sites import Sites
from wmprobe.models.subject import Subject
from wmprobe.walks.next_steps.measure import Trials, draw_trials

_USUAL, _FEWEST, _NUMBERS_KEPT = 12_000, 2_000, 20_000_000
_FEWEST_GAMES, _MOST_MOVES_COUNTED = 8, 200


def game_of(subject: Subject) -> Game:
    if not isinstance(subject.source, WorldSource):
        raise NotApplicableError("This needs a model of a World, whose states have features.")
    return subject.source.game


def on_listed_states(subject: Subject) -> Subject:
    """A model of a small world as a model of its graph, for analyses that need every state."""
    graph = game_of(subject).graph()
    return subject.with_graph(graph, start=next(iter(graph)))


def usual_examples(subject: Subject) -> int:
    """Fewer for a large model, whose activations must fit in memory."""
    shape = subject.runner.shape
    return int(np.clip(_NUMBERS_KEPT // (shape.d_model * shape.n_layers), _FEWEST, _USUAL))


@dataclass(frozen=True)
class Positions:
    """An example is a ``row`` and a ``step`` of the trials: the place where the model picks its
    next move, after at least one."""

    game: Game
    trials: Trials
    row: np.ndarray
    step: np.ndarray
    states: list[Hashable]

    @classmethod
    def draw(cls, subject: Subject, *, games: int, split: str, seed: int) -> "Positions":
        game, trials = game_of(subject), draw_trials(subject, walks=games, split=split, seed=seed)
        row, step = np.nonzero(trials.rollouts.on_edge)
        states = game.states(trials.rollouts.symbols)
        if not (later := np.flatnonzero(step)).size:
            raise NotApplicableError(f"No game of {game.world.name} has a second move.")
        return cls(game, trials, row[later], step[later], [states[i] for i in later])

    @classmethod
    def about(cls, subject: Subject, examples: int, *, split: str, seed: int) -> "Positions":
        """About so many examples, at most."""
        survey, steps = game_of(subject).survey, subject.data.max_length
        each = max(1, (min(steps, survey.length - 1) if survey.ends else steps) - 1)
        return cls.draw(subject, games=max(_FEWEST_GAMES, examples // each), split=split, seed=seed)

    @cached_property
    def legal(self) -> np.ndarray:
        return self.game.legal(self.states)

    def activations(self, subject: Subject, sites: Sites, layers: Layers) -> Activations:
        """``[example, width]``."""
        written = self.trials.transcripts
        found = cache_activations(
            subject.runner,
            written.tokens.tolist(),
            sites=sites,
            layers=layers,
            positions=written.picks,
        )
        return {key: own[self.row, self.step].flatten(1) for key, own in found.items()}

    def counts(self) -> np.ndarray:
        """``[example, any]``: the last move, the step, and how often each move was made at odd and
        at even steps, counted from the start and back from now. In a game of two players, that
        says who played where."""
        played = self.trials.rollouts.symbols
        made = played[..., None] == np.arange(min(len(self.game.labels), _MOST_MOVES_COUNTED))
        is_odd = (np.arange(played.shape[1]) % 2 == 1)[:, None]
        odd, even = (
            (made & own).cumsum(axis=1)[self.row, self.step - 1] for own in (is_odd, ~is_odd)
        )
        sign = np.where(self.step % 2, 1, -1)[:, None]
        steps = self.step[:, None] == np.arange(played.shape[1])
        return np.hstack([made[self.row, self.step - 1], steps, odd, even, sign * odd, sign * even])
