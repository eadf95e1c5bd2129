"""What the examples share is learned from them alone; networkx says what is right."""

import random
from itertools import product

import networkx as nx

from wmprobe.tasks.likeness import Likeness
from wmprobe.tasks.verdicts import Query

GRID = nx.grid_2d_graph(3, 3)


def rewirings(edges, nodes):
    for index, end, node in product(range(len(edges)), (0, 1), nodes):
        edge = (edges[index][0], node) if end else (node, edges[index][1])
        yield [*edges[:index], edge, *edges[index + 1 :]]


def test_a_maze_stays_a_spanning_tree_of_its_grid():
    rng = random.Random(0)
    mazes = [list(nx.random_spanning_tree(GRID, seed=seed).edges) for seed in range(150)]
    queries = [Query(*rng.sample(list(GRID), 2), 0) for _ in mazes]
    like = Likeness(queries, mazes, two_way=True)
    assert all(map(like, queries, mazes))
    valid = accepted = 0
    for query, maze in zip(queries[:10], mazes, strict=False):
        for edges in rewirings(maze, GRID):
            graph = nx.Graph(edges)
            is_maze = nx.is_tree(graph) and len(graph) == 9
            is_maze &= all(GRID.has_edge(*edge) for edge in edges)
            assert is_maze or not like(query, edges)
            valid, accepted = valid + is_maze, accepted + like(query, edges)
    assert accepted > 0.9 * valid


def test_a_path_star_keeps_its_arms_and_many_names_are_free():
    def star(names):
        arms = [[names[0], *names[at : at + 3]] for at in (1, 4)]
        return Query(names[0], names[3], 0), [e for arm in arms for e in nx.utils.pairwise(arm)]

    rng = random.Random(0)
    stars = [star(rng.sample(range(999), 7)) for _ in range(40)]
    like = Likeness(*zip(*stars, strict=True), two_way=False)
    query, edges = star(list("abcdefg"))
    assert like(query, edges)
    assert {frozenset(own) for own in rewirings(edges, "abcdefg") if like(query, own)} == {
        frozenset(edges)
    }
    assert not like(query._replace(target="c"), edges)
