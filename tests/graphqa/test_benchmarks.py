from collections import Counter, defaultdict
from itertools import combinations

import pytest

from wmprobe.errors import UserError
from wmprobe.graphqa import BENCHMARKS, TASKS, equivalent, generate_benchmark, parse_question


def grouped(questions, key):
    groups = defaultdict(list)
    for question in questions:
        groups[key(question)].append(question)
    return groups


def yes_shares(questions):
    by_task = grouped((q for q in questions if TASKS[q.task].kind == "yes_no"), lambda q: q.task)
    return [sum(q.truth for q in group) / len(group) for group in by_task.values()]


@pytest.mark.slow
def test_graphinstruct_at_full_size():
    questions = generate_benchmark("graphinstruct")
    assert len({q.id for q in questions}) == len({q.text for q in questions}) == 18_125
    assert set(Counter(q.task for q in questions).values()) == {2013, 2014}
    assert yes_shares(questions) == pytest.approx([0.5] * 5, abs=0.001)
    assert all(q.truth is not None and len(q.graph.edges) <= 500 for q in questions)


@pytest.mark.slow
def test_scb_at_full_size():
    questions = generate_benchmark("scb")
    assert len(questions) == 10_891
    graphs = grouped(questions, lambda q: q.graph_id).values()
    assert Counter(map(len, graphs)) == {16: 680, 11: 1}
    assert set(Counter((g[0].task, g[0].band) for g in graphs).values()) == {75, 76}
    assert yes_shares(questions) == [0.5]


@pytest.mark.slow
def test_trb_at_full_size():
    questions = generate_benchmark("trb")
    assert len(questions) == 6_264
    assert all(0.39 < share < 0.61 for share in yes_shares(questions))
    for group in grouped(questions, lambda q: q.graph_id).values():
        assert sorted(Counter(q.task for q in group).values()) == [5] * 6 + [6]
        assert len({q.graph.edges for q in group}) == 1
        assert 10 <= group[0].graph.nodes <= 30
        assert all(q.truth for q in group if q.task == "topology")


def test_every_easy_graph_has_three_of_each_answer_to_each_task():
    questions = generate_benchmark("easy", scale=0.2)
    assert set(Counter((q.id.rpartition("/")[0], q.truth) for q in questions).values()) == {3}
    assert len(questions) == 1200
    assert all(len(set(sum(q.graph.edges, ()))) == q.graph.nodes for q in questions)
    assert all(parse_question(q.text).parts == q.parts for q in questions)


@pytest.mark.parametrize("name", ["scb", "trb", "easy"])
def test_no_two_questions_on_a_graph_are_equivalent(name):
    questions = generate_benchmark(name, scale=0.05, max_nodes=10)
    for group in grouped(questions, lambda q: q.graph_id).values():
        assert not any(equivalent(a, b) for a, b in combinations(group, 2))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_seed_decides_and_smaller_requests_are_subsets(name):
    task = "edge" if name == "easy" else "flow"
    small = generate_benchmark(name, scale=0.005, tasks=[task], bands=["small"], seed=1)
    assert {(q.task, q.band) for q in small} == {(task, "small")}
    assert set(small) < set(generate_benchmark(name, scale=0.02, seed=1))
    assert set(small).isdisjoint(generate_benchmark(name, scale=0.02, tasks=[task], seed=2))


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_smallest_request_still_has_demonstrations(name):
    questions = generate_benchmark(name, scale=1e-9, max_nodes=10)
    assert max(q.graph.nodes for q in questions) <= 10
    assert min(Counter(q.task for q in questions).values()) > 8


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sbc", {}, "Unknown benchmark"),
        ("scb", {"tasks": ["cycle"]}, "Unknown scb task"),
        ("scb", {"bands": ["huge"]}, "Unknown size band"),
        ("scb", {"scale": 0}, "scale"),
        ("scb", {"scale": float("nan")}, "scale"),
        ("scb", {"max_nodes": 4}, "at least 10"),
        ("trb", {"bands": ["large"]}, "no graphs"),
        ("graphinstruct", {"bands": ["large"], "tasks": ["triangle"]}, "no graphs"),
    ],
)
def test_a_bad_request_is_refused(name, options, message):
    with pytest.raises(UserError, match=message):
        generate_benchmark(name, **options)
