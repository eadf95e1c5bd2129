"""The two verdicts on behaviour, on models whose answer is known."""

import networkx as nx
import pandas as pd
import pytest

import wmprobe
from wmprobe.graphs.source import as_source
from wmprobe.paths.diagnosis.verdict import sourcing
from wmprobe.paths.reconstruction import rivals
from wmprobe.paths.reconstruction.verdict import solving
from wmprobe.studies.known_answers import behaving
from wmprobe.studies.known_answers.behaving import CASES
from wmprobe.studies.known_answers.policies import acting
from wmprobe.verdicts import SOLVES, SOURCE

GRAPH = as_source(nx.gnm_random_graph(40, 100, seed=0, directed=True))


def built(name):
    case = CASES[name]
    return case.build(as_source(case.graph, fresh=False) if case.graph else GRAPH, 0)


def solves(subject):
    return solving(wmprobe.reconstruction(subject).against_rules)


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("reader", "yes"),
        ("never says no path", "partly"),
        ("backward walker", "no better than a rule"),
        ("checking walker", "no better than a rule"),
        ("table of tails", "no better than a rule"),
    ],
)
def test_only_a_search_solves_the_task(name, word):
    answer = solves(built(name))
    assert answer.word == word and word in CASES[name].expected[SOLVES]
    assert 0 < len(answer.sentence.split()) <= 15


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if SOURCE in case.expected])
def test_the_source_is_the_planted_one(name):
    answer = sourcing(wmprobe.diagnose(built(name), queries=200))
    assert answer.word in CASES[name].expected[SOURCE]
    assert 0 < len(answer.sentence.split()) <= 15


def test_a_mixture_gets_its_shares():
    answer = sourcing(wmprobe.diagnose(built("mixture 65/35")))
    weights, neither = answer.others
    assert answer.ci_low < 0.65 < answer.ci_high and weights.ci_low < 0.35 < weights.ci_high
    assert neither.value == 0 < neither.null


def test_where_every_guess_is_a_path_the_task_is_too_easy():
    dense = as_source(nx.gnm_random_graph(30, 200, seed=0))
    assert behaving.words(acting(behaving.solver, dense), 0) == {
        SOLVES: "yes, too easy to tell more",
        SOURCE: "weights",
    }


@pytest.mark.parametrize("task", ["path", "shortest"])
def test_with_no_length_stated_a_solver_is_told_from_a_guesser(task):
    solver, guesser = (
        behaving.words(acting(policy, GRAPH, task=task, context="decoy", held_out_queries=25), 0)
        for policy in (behaving.solver, behaving.guesser)
    )
    assert solver[SOLVES].startswith("yes") and solver[SOURCE] == "context"
    assert guesser[SOLVES].startswith("no") and guesser[SOURCE] == "neither"


def test_further_hard_queries_are_new_and_about_test_pairs():
    subject = built("reader")
    asked = subject.prompts(subject.queries())
    found = rivals.Rivals(subject).more_hard(asked, 5)
    shown = [{(p.query, frozenset(p.context)) for p in prompts} for prompts in (asked, found)]
    assert len(shown[1] - shown[0]) == 5
    pairs = pd.DataFrame([[GRAPH.number[node] for node in p.query[:2]] for p in found])
    assert subject.split.admits("test")(pairs[0].to_numpy(), pairs[1].to_numpy()).all()
    assert all(nx.has_path(nx.DiGraph(p.context), *p.query[:2]) for p in found)
