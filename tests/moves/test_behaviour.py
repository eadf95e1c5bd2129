from itertools import product

import networkx as nx
import numpy as np
import pytest
import torch

from tests.planted_movers import moves_world, planted
from wmprobe import coherence, reconstruct, wrap
from wmprobe.errors import UserError
from wmprobe.graphs.attributes import add_labelled_edges
from wmprobe.graphs.equivalence import refinements
from wmprobe.moves.coherence.measure import Automaton, MoveJudge, MovePrefix
from wmprobe.moves.implied_map.measure import implied_map
from wmprobe.paths.coherence.states import exact_solver
from wmprobe.tasks.rollouts.moves import automaton_of

GRAPHS = ["maze:4x4", "automaton:nodes=12", "permutation:nodes=10", "dag:nodes=14,edges=30"]


def labelled(*triples):
    graph = nx.DiGraph()
    add_labelled_edges(graph, [tuple(triple) for triple in triples])
    return graph


def scores(subject, **options):
    return coherence(subject, trials=24, **options).set_index("test")["value"]


def ends(table, node, word):
    for label in word:
        node = table[node, label] if node >= 0 else -1
    return node


@pytest.mark.parametrize("graph", GRAPHS)
def test_an_exact_automaton_scores_one_on_every_test(graph):
    subject = planted(graph)
    assert scores(subject).tolist() == [1] * 5
    table = reconstruct(subject, walks=40)
    assert (table["accuracy"] == 1).all()
    assert table["legal_mass"].min() == pytest.approx(1)
    own, _, babble = implied_map(subject, walks=200).summary.itertuples()
    assert (own.valid, own.invented) == (1, 0)
    assert own.missing < own.recovered / 10
    assert babble.invented > 0


def test_remembering_three_moves_fails_compression_or_distinction():
    maze, permutation = (
        scores(planted(graph, memory=3))
        for graph in ("maze:5x5", "permutation:nodes=16,labels=4,degree=3")
    )
    assert maze["compression"] < 0.9
    assert max(maze["distinction_recall"], permutation["distinction_recall"]) < 0.95


def test_accepting_everything_passes_compression_only_and_the_solver_passes_all():
    subject = planted("maze:4x4", believes=np.zeros((16, 4), int))
    found = scores(subject)
    assert found[["compression", "distinction_precision", "distinction_recall"]].tolist() == [
        1,
        0,
        0,
    ]
    assert (scores(subject, predictor=exact_solver) == 1).all()


def test_accepting_nothing_passes_nothing():
    assert (scores(planted("maze:4x4", believes=np.full((16, 4), -1))) == 0).all()


def test_nodes_that_no_sequence_tells_apart_are_one_state():
    ring = labelled("01a", "12b", "23a", "30b")
    assert refinements(automaton_of(moves_world(ring).source).table)[-1].tolist() == [1, 0, 1, 0]
    # It does not know which half of the ring it is in, and has no need to.
    found = scores(planted(ring, memory=1)).dropna()
    assert found.tolist() == [1] * 4
    table = coherence(planted("permutation:nodes=6,labels=2,degree=2"), trials=10)
    apart = table[table["test"].str.startswith("distinction")]
    assert (apart["trials"] == 0).all()
    assert apart["note"].str.contains("tells apart").all()


@pytest.mark.parametrize("seed", range(5))
def test_states_and_boundaries_are_those_found_by_trying_every_word(seed):
    rng = np.random.default_rng(seed)
    moves = [(u, rng.integers(7), x) for u in range(7) for x in "ab" if rng.random() < 0.85]
    goal = Automaton(planted(labelled(*((u, int(v), x) for u, v, x in moves))))
    table, judge = goal.table, MoveJudge(exact_solver, 0.01, True, 64, rng)
    words = [word for size in range(1, 6) for word in product(range(2), repeat=size)]
    for u, v in product(range(len(table)), repeat=2):
        alike = all((ends(table, u, w) < 0) == (ends(table, v, w) < 0) for w in words)
        assert (goal.states(5)[u] == goal.states(5)[v]) == alike
        boundary = {
            tuple(goal.tokens[list(w)])
            for w in words
            if ends(table, u, w) >= 0 > ends(table, v, w) and ends(table, v, w[:-1]) >= 0
        }
        assert set(judge._true_boundary(*(MovePrefix(goal, n, (), n) for n in (u, v)))) == boundary


def test_the_map_shows_the_wall_that_a_model_walks_through():
    table = automaton_of(moves_world("maze:4x4").source).table.copy()
    node = next(n for n in range(16) if n % 4 < 3 and table[n, 0] < 0)
    table[node, 0] = node + 1
    edges = implied_map(planted("maze:4x4", believes=table), walks=200).edges
    invented = edges[edges["status"] == "invented"]
    assert invented[["source", "label", "target"]].to_numpy().tolist() == [
        [str(node), "E", str(node + 1)]
    ]


def test_stepping_back_is_not_scored_and_the_last_three_moves_stand_beside_the_model():
    assert reconstruct(planted("grid:1x2"), walks=9)["length"].tolist() == [0]
    short, long = (
        reconstruct(planted(g), walks=99) for g in (labelled("01a", "12b", "20c"), "maze:5x5")
    )
    assert (short["last_three"] == 1).all()
    assert long["chance"].iloc[-1] < long["last_three"].iloc[-1] < 0.95


@pytest.mark.parametrize(("parallel", "loops"), [(1, False), (2, False), (3, False), (1, True)])
def test_repeating_the_last_move_on_two_way_edges_scores_chance(parallel, loops):
    rng, graph, labels = np.random.default_rng(0), nx.MultiGraph(), [f"L{i}" for i in range(24)]
    edges = [*nx.random_regular_graph(3, 60, seed=0).edges, *((n, n) for n in range(60 * loops))]
    for u, v in edges:
        ends = f"n{u}", f"n{v}"
        used = {label for n in ends if n in graph for *_, label in graph.edges(n, data="label")}
        for label in rng.choice(sorted(set(labels) - used), parallel, replace=False):
            graph.add_edge(*ends, label=str(label))
    words = [*graph, *labels]
    is_label = torch.tensor([word in labels for word in words]).float()

    def repeat_last(tokens):
        return (1 + 9 * torch.nn.functional.one_hot(tokens, len(words))) * is_label

    keys = {"template": "{source} {answer}", "max_length": 16, "config": {"n_ctx": 32}}
    subject = wrap(repeat_last, graph=graph, vocabulary=words, check=False, **keys)
    table = reconstruct(subject, walks=60)
    assert np.allclose(table["accuracy"], table["chance"], atol=0.01)
    found = coherence(subject, trials=60, width=1).set_index("test")["value"]
    assert found["next_token"] < table["chance"].max() + 0.15
    assert found["detour"] < 0.1


def test_another_graph_must_have_the_same_moves():
    subject = planted("maze:4x4")
    assert reconstruct(subject.on("maze:4x4", seed=1), walks=40)["accuracy"].iloc[-1] < 0.9
    with pytest.raises(UserError, match="knows the moves E, N, S, W"):
        subject.on("automaton:nodes=16")
