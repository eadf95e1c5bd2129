"""On a user's own lines, both sides of a pair are valid examples that the model answers."""

import random

import networkx as nx
import pytest
import torch

import wmprobe
from tests.own_graphs import exact, mazes, right_by_itself, trained, trees
from tests.small import tiny
from wmprobe.errors import NotApplicableError

MAZES, TREES = mazes(4), trees(10)


def wrapped(format, model=None, lines=None):
    keys = {"vocabulary": format.words, "test": lines or format.lines(120), "check": False}
    return wmprobe.wrap(model or exact(format), config={"n_ctx": 99}, **format.keys, **keys)


def sides(format, pair):
    """Each prompt's graph, source, target and next node, by networkx alone."""
    for prompt in (pair.clean, pair.corrupted, pair.control, pair.reshuffled):
        graph, source, target, walked = format.parse(format.text(pair.tokens(prompt)))
        path = nx.shortest_path(graph, source, target)
        assert path[: len(walked)] == walked
        yield graph, source, target, path[len(walked)]


def differing(pair):
    both = zip(pair.clean.tokens, pair.corrupted.tokens, strict=True)
    return [place for place, (one, other) in enumerate(both) if one != other]


@pytest.mark.parametrize("end", ["source", "target"])
def test_a_maze_stays_a_maze(end):
    pairs = wmprobe.counterfactual_pairs(wrapped(MAZES), pairs=12, rewire=end)
    assert len(pairs) >= 8
    prompts = set(map(MAZES.prompt, MAZES.lines(120)))
    for pair in pairs:
        assert MAZES.text(pair.clean.tokens) in prompts
        assert differing(pair) == pair.roles[f"changed_edge_{end}"]
        found = list(sides(MAZES, pair))
        assert [side[3] for side in found] == [pair.right, pair.rival, pair.right, pair.right]
        for maze, *_ in found:
            assert nx.is_tree(maze) and len(maze) == 16
            assert all(sum(abs(int(u[i]) - int(v[i])) for i in (1, 3)) == 1 for u, v in maze.edges)


@pytest.mark.parametrize(("end", "change"), [("source", "rewired"), ("target", "exchanged")])
def test_a_tree_stays_a_tree(end, change):
    pairs = wmprobe.counterfactual_pairs(wrapped(TREES), pairs=24, rewire=end)
    assert len(pairs) == 24
    for pair in pairs:
        assert (pair.change, pair.answered) == (change, 1)
        assert pair.roles[f"changed_edge_{end}"][0] in differing(pair)
        found = list(sides(TREES, pair))
        assert [side[3] for side in found] == [pair.right, pair.rival, pair.right, pair.right]
        for tree, root, goal, _ in found:
            assert nx.is_arborescence(tree) and max(dict(tree.out_degree).values()) <= 2
            assert (len(tree), tree.in_degree(root), tree.out_degree(goal)) == (10, 0, 0)


def test_a_rule_that_cannot_be_seen_leads_to_pairs_of_the_user_s_own_lines():
    lines = TREES.lines(300)
    known = {tuple(TREES.tokens(TREES.prompt(line))) for line in lines}

    def lost_elsewhere(tokens):
        own = torch.tensor([tuple(row[:30]) in known for row in tokens.tolist()])
        return exact(TREES)(tokens) * own[:, None, None]

    pairs = wmprobe.counterfactual_pairs(wrapped(TREES, lost_elsewhere, lines), pairs=8)
    assert len(pairs) >= 6
    for pair in pairs:
        assert pair.change == "other line"
        assert {tuple(own.tokens) for own in (pair.clean, pair.corrupted, pair.control)} <= known
        assert [side[3] for side in sides(TREES, pair)][:3] == [pair.right, pair.rival, pair.right]


def test_a_model_that_answers_neither_side_gets_no_effect():
    subject = wrapped(TREES, lambda tokens: torch.zeros(*tokens.shape, len(TREES.words)))
    with pytest.raises(NotApplicableError, match="on both sides of only 0 of"):
        wmprobe.counterfactual_pairs(subject, pairs=4)
    query = subject.queries().query("length > 2").head(1)
    aimed = wmprobe.counterfactual_pairs(subject, queries=query)
    assert len(aimed) > 1 and {pair.clean.query.graph for pair in aimed} == set(query["graph"])


def test_edges_that_are_listed_in_order_are_not_reshuffled():
    def in_order(line):
        tree, root, *_ = TREES.parse(line)
        listed = " , ".join(f"{u} >{v}" for u, v in nx.bfs_edges(tree, root))
        return listed + line[line.index(" |") :]

    subject = wrapped(TREES, lines=list(map(in_order, TREES.lines(60))))
    pairs = wmprobe.counterfactual_pairs(subject, pairs=4)
    assert all(pair.reshuffled is pair.control for pair in pairs)


def test_pairs_can_be_aimed_at_given_queries():
    subject = tiny("in-context")
    chosen = random.Random(0).choice(wmprobe.counterfactual_pairs(subject, pairs=8)).clean.query
    pairs = wmprobe.counterfactual_pairs(subject, queries=[chosen], pairs=5)
    assert {pair.clean.query for pair in pairs} == {chosen}
    assert wmprobe.knock_out(subject, queries=[chosen], pairs=5).equals(
        wmprobe.knock_out(subject, pairs=pairs)
    )
    with pytest.raises(NotApplicableError, match="No given query"):
        wmprobe.patch(subject, queries=[(*chosen[:2], 1)])


@pytest.mark.slow
def test_a_model_trained_elsewhere_scores_as_by_itself_and_is_patched(tmp_path):
    format = trees(5)
    model, lines = trained(format, steps=700, width=32), format.lines(150)
    keys = format.keys | {"vocabulary": format.words, "test": lines, "check": False}
    wmprobe.wrap(model, **keys).save(tmp_path / "out")
    subject = wmprobe.load(tmp_path / "out")
    right = subject.answer(subject.queries())["verdict"] == "correct"
    assert list(right) == right_by_itself(model, format, lines) and 0.3 < right.mean() < 1
    pairs = wmprobe.counterfactual_pairs(subject, pairs=8, rewire="source")
    for pair in pairs:
        tokens = torch.tensor([pair.tokens(pair.clean), pair.tokens(pair.corrupted)])
        assert tuple(model(tokens).logits[:, -1].argmax(-1).tolist()) == pair.answers
    table = wmprobe.patch(subject, pairs=pairs, sites="resid_pre", layers=0, roles="changed_edge")
    assert table["flipped"][0] == 1 and table["logits"][0] > 0
