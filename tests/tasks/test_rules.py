"""The model-free rules, against networkx and on contexts made for one rule."""

from random import Random

import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wmprobe.tasks.definitions import EXACT, TASKS
from wmprobe.tasks.rules import RULES, Known, Rules
from wmprobe.tasks.verdicts import Query

QUERY = Query("s", "t", 4)
PATH = [("s", "a"), ("a", "b"), ("b", "c"), ("c", "t")]
FORK = [("s", "x"), ("x", "y"), ("x", "z"), ("y", "z")]
"""A wrong turn that is listed more often than the right one."""
BACK_FORK = [("p", "t"), ("q", "p"), ("r", "p"), ("r", "q")]


def scores(edges, rules=None, **known):
    known = Known(edges, **known)
    found = (rules or Rules(EXACT)).scores(QUERY, known, known.onward)
    return dict(zip(RULES, found, strict=True))


def test_a_fork_that_misleads_one_end_does_not_mislead_the_other():
    ahead, behind = scores(FORK + PATH), scores(BACK_FORK + PATH)
    assert (ahead["forward"], ahead["backward"], ahead["either"]) == (False, True, True)
    assert (behind["forward"], behind["backward"], behind["either"]) == (True, False, True)


def test_a_fork_at_each_end_is_hard_and_luck_gets_three_in_four():
    known, rules, rng = Known(FORK + BACK_FORK + PATH), Rules(EXACT), Random(0)
    assert rules.is_hard(QUERY, known, known.onward)
    lucky, contrary = np.mean([rules.others(QUERY, known, known.onward, rng) for _ in range(99)], 0)
    assert 0.7 < lucky < 0.8 and contrary == 1


def test_the_end_of_a_training_answer_shows_the_way():
    assert not scores(FORK + BACK_FORK + PATH, tails={("a", "t", 2)})["tails"]
    assert scores(FORK + BACK_FORK + PATH, tails={("a", "t", 3)})["tails"]


def test_a_fitted_policy_learns_that_the_busy_node_is_the_wrong_one():
    edges = FORK + BACK_FORK + PATH
    fitted = scores(edges, Rules(EXACT).fitted([(QUERY, Known(edges))] * 5))
    assert fitted["fitted_forward"] and fitted["fitted_backward"] and not fitted["forward"]


@given(st.integers(0, 9999), st.sampled_from(["exact", "path", "shortest"]))
def test_a_rule_is_right_only_with_a_walk_that_networkx_accepts(seed, name):
    graph, task = nx.gnm_random_graph(9, 18, seed=seed, directed=True), TASKS[name]
    known, far = Known(list(graph.edges)), nx.shortest_path_length(graph, 0)
    queries = [Query(0, target, length) for target, length in far.items() if length]
    rules = Rules(task).fitted((query, known) for query in queries)
    for query in queries:
        right = [
            nx.is_path(graph, walk) and (name == "path" or len(walk) == query.length + 1)
            for walk in rules.walks(query, known)
        ]
        assert rules.scores(query, known, graph.adj) == [*right, any(right)]
        assert rules.is_hard(query, known, graph.adj) != any(right)
        assert all(right[:3]) or query.length > 2
