"""What random play and a breadth-first search tell of a world."""

import random
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from wmprobe.errors import UserError
from wmprobe.graphs.worlds.rules import MOST_MOVES, Rules
from wmprobe.graphs.worlds.world import World

MOST_LISTED_STATES = 20_000
_MOST_LISTED_MOVES = 200_000
_SURVEYED_STEPS, _LONGEST_GAME, _USUAL_LENGTH = 8_000, 256, 16


@dataclass(frozen=True)
class Survey:
    moves: list[Hashable]
    """In the order of their names as text."""
    always_legal: frozenset[Hashable]
    """Those that were legal in every state with any move, so that they need no state."""
    length: int
    """Steps enough for 99 in 100 games and their end; or a usual length, if games go on."""
    ends: bool


@dataclass(frozen=True)
class Listed:
    """Every state, from the start on; and for each, the place to which each legal move leads."""

    states: list[Hashable]
    onward: list[dict[Hashable, int]]


def survey(world: World, listed: Listed | None) -> Survey:
    """Play some games, asking each rule twice, so that a faulty one shows before any training."""
    rules, rng = Rules(world, twice=True), random.Random(0)
    legal_sets = {frozenset(moves) for moves in listed.onward} if listed else set()
    lengths: list[int] = []
    with rules.watched():
        if not rules.legal(world.start):
            raise rules.fault("legal", (world.start,), "gave no move, so no game can begin.")
        while sum(lengths) < _SURVEYED_STEPS:
            state, length = world.start, 0
            while length < _LONGEST_GAME and (legal := rules.legal(state)):
                legal_sets.add(legal)
                state, length = rules.step(state, rng.choice(sorted(legal, key=str))), length + 1
                rules.features(state)
            lengths.append(length)
    found = frozenset().union(*legal_sets)
    moves = sorted(found if world.moves is None else set(world.moves), key=str)
    if len(moves) > MOST_MOVES:
        raise UserError(f"{world.name} has more than the limit of {MOST_MOVES:,} different moves.")
    if len(set(map(str, moves))) < len(moves):
        raise UserError(f"In {world.name}, two moves have the same name as text. Rename one.")
    always = frozenset.intersection(*filter(None, legal_sets))
    longest = int(np.quantile(lengths, 0.99, method="higher"))
    ends = longest < _LONGEST_GAME
    return Survey(moves, always, longest + 1 if ends else _USUAL_LENGTH, ends)


def list_states(world: World) -> Listed | None:
    """All the states, or None if there are too many."""
    rules = Rules(world, twice=True)
    states, place, steps = [world.start], {world.start: 0}, 0
    onward: list[dict[Hashable, int]] = []
    with rules.watched():
        for state in states:
            onward.append({})
            for move in sorted(rules.legal(state), key=str):
                after = rules.step(state, move)
                if place.setdefault(after, len(states)) == len(states):
                    states.append(after)
                onward[-1][move] = place[after]
            steps += len(onward[-1])
            if len(states) > MOST_LISTED_STATES or steps > _MOST_LISTED_MOVES:
                return None
    return Listed(states, onward)
