"""Worlds given by rules, against known counts and plain implementations."""

import dataclasses
import itertools
import json
import math
import random

import numpy as np
import pytest

from wmprobe.errors import NotApplicableError, UserError
from wmprobe.graphs.attributes import labelled_edges
from wmprobe.graphs.read import read_graph
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.graphs.worlds import rules, survey
from wmprobe.graphs.worlds.game import OVER, Game
from wmprobe.graphs.worlds.named import named_world
from wmprobe.graphs.worlds.world import World


def counter(**changes):
    world = World(
        0,
        lambda n: ["up"] * (n < 5) + ["down"] * (n > 0),
        lambda n, move: n + (1 if move == "up" else -1),
        lambda n: {"n": n},
    )
    return dataclasses.replace(world, **changes)


def sequences(world, state, depth):
    if not depth:
        return 1
    return sum(sequences(world, world.step(state, move), depth - 1) for move in world.legal(state))


@pytest.mark.parametrize(
    ("name", "states"),
    [
        ("tic-tac-toe", 5478),
        ("brackets:depth=3,kinds=3", 1 + 3 + 9 + 27),
        ("word-problem:S5", math.factorial(5)),
        ("word-problem:A5", 60),
        ("word-problem:group=C7", 7),
    ],
)
def test_shipped_worlds_have_their_known_numbers_of_states(name, states):
    assert len(read_graph(name)) == states


def test_othello_has_its_known_numbers_of_openings():
    world = named_world("othello:8x8")
    assert sorted(world.legal(world.start)) == ["c4", "d3", "e6", "f5"]
    assert [sequences(world, world.start, depth) for depth in range(1, 7)] == [
        4,
        12,
        56,
        244,
        1396,
        8200,
    ]


def turned(board, square, colour):
    found = []
    for dx, dy in itertools.product((-1, 0, 1), repeat=2):
        ray = [f"{chr(ord(square[0]) + k * dx)}{int(square[1:]) + k * dy}" for k in range(1, 12)]
        line = list(
            itertools.takewhile(lambda s: board.get(s, "empty") not in ("empty", colour), ray)
        )
        found += line if board[square] == "empty" and board.get(ray[len(line)]) == colour else []
    return found


@pytest.mark.parametrize("size", [4, 6, 10])
def test_othello_agrees_with_a_plain_board_through_passes_to_the_end(size):
    world, relative = named_world(f"othello:{size},view=colour"), named_world(f"othello:{size}")
    rng, other = random.Random(0), {"black": "white", "white": "black"}
    for _ in range(100 // size**2):
        state, board, colour = world.start, world.features(world.start), "black"
        while True:
            colour = colour if any(turned(board, s, colour) for s in board) else other[colour]
            legal = [square for square in board if turned(board, square, colour)]
            assert (sorted(world.legal(state)), world.features(state)) == (sorted(legal), board)
            if not legal:
                break
            words = {colour: "mine", other[colour]: "theirs", "empty": "empty"}
            assert relative.features(state) == {s: words[disc] for s, disc in board.items()}
            move = rng.choice(legal)
            board |= dict.fromkeys([move, *turned(board, move, colour)], colour)
            state, colour = world.step(state, move), other[colour]


def test_an_edit_of_othello_turns_one_disc():
    world = named_world("othello:4,view=colour")
    board = world.features(world.start) | {"b2": "black"}
    edited = world.edit(world.start, "b2", "black")
    assert world.features(edited) == board
    assert set(world.legal(edited)) == {s for s in board if turned(board, s, "black")}
    assert world.edit(world.start, "a1", "black") is world.edit(world.start, "b2", "white") is None


@pytest.mark.parametrize(
    "name", ["othello:5", "othello:2", "brackets:width=2", "word-problem:Q8", "tic-tac-toe:4"]
)
def test_wrong_options_are_refused(name):
    with pytest.raises(UserError, match=name):
        as_source(name)


def spin(state, move):
    while state == 3:
        pass
    return state + 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"step": lambda n, move: n + 1 + 0 // (3 - n)},
            r"step\(3, '\w+'\) raised ZeroDivisionError",
        ),
        ({"step": lambda n, move: [n]}, r"step\(0, 'up'\) gave \[0\], which is not hashable"),
        ({"step": lambda n, move: None}, "gave None"),
        ({"step": lambda n, move: random.randrange(5)}, r"step\(.*not deterministic"),
        ({"step": lambda n, move: (n + 1 + (random.random() < 0.01)) % 5}, "not deterministic"),
        ({"step": spin}, r"step\(3, '\w+'\) did not end"),
        ({"legal": lambda n: random.sample(["up", "down"], 1)}, r"legal\(.*not deterministic"),
        ({"legal": lambda n: itertools.count()}, r"legal\(0\) gave more than the limit"),
        ({"legal": lambda n: "up"}, "gave the text"),
        ({"legal": lambda n: []}, "no game can begin"),
        ({"legal": lambda n: [1, "1"], "step": lambda n, move: 0}, "same name"),
        ({"legal": None}, "must be a function"),
        ({"start": []}, "not hashable"),
        ({"moves": ["up"]}, r"legal\(1\) gave the move 'down'"),
        ({"features": lambda n: n}, "Give a mapping"),
        ({"features": lambda n: {n: 0}}, "same names"),
        ({"features": lambda n: {"n": random.random()}}, "not deterministic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_rule_is_refused_with_its_state_and_move(monkeypatch, changes, message):
    if changes.get("step") is spin:
        monkeypatch.setattr(rules, "SECONDS_A_CALL", 0.5)
    with pytest.raises(UserError, match=message):
        as_source(counter(**changes)).to_json()


def stored(world):
    source = as_source(world)
    back = GraphSource.from_json(json.loads(json.dumps(source.to_json())))
    assert back.fingerprint == source.fingerprint == as_source(world).fingerprint
    return source, back


def test_a_shipped_world_is_stored_by_name_and_a_changed_copy_is_not():
    assert stored("brackets")[0].to_json()["world"] == "brackets:depth=4,kinds=2"
    changed = dataclasses.replace(named_world("brackets"), features=lambda s: {"odd": len(s) % 2})
    assert stored(changed)[1].game.features([0]).names == ["odd"]


def test_a_small_world_is_stored_whole():
    source, back = stored(counter())
    games = [each.game.play(20, 30, np.random.default_rng(0), "test") for each in (source, back)]
    assert (games[0] == games[1]).all()
    assert len(set(labelled_edges(back.game.graph()))) == 10


def test_of_a_large_world_games_are_stored_with_their_features_and_edits(monkeypatch):
    monkeypatch.setattr(survey, "MOST_LISTED_STATES", 100)
    monkeypatch.setattr("wmprobe.graphs.worlds.record._STEPS", 1000)
    world = dataclasses.replace(named_world("othello:4"), name="mine")
    live, kept, rng = Game(world), stored(world)[1].game, np.random.default_rng(0)
    test, train = (kept.play(1000, 20, rng, split) for split in ("test", "train"))
    assert (len(test), len(train)) == (19, 57) and (test[:, 12:] == OVER).all()
    states, numbers = live.states(test), kept.states(test)
    assert (live.legal(states) == kept.legal(numbers)).all()
    assert (live.features(states).table == kept.features(numbers).table).all()
    pairs = [(n, other) for n in numbers if (other := kept.edited(n, None, rng)) is not None]
    assert len(pairs) > 50
    for pair in pairs:
        assert np.count_nonzero(np.diff(kept.features(pair).table, axis=0)) == 1
    with pytest.raises(NotApplicableError, match="limit"):
        kept.graph()
