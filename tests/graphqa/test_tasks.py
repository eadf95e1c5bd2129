"""Every solver against brute force, which here uses nothing but lists of edges."""

import re
from collections import Counter
from itertools import combinations, pairwise, permutations, product
from random import Random

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wmprobe.errors import UserError
from wmprobe.graphqa import TASKS, Graph, Problem, pose, solve, worked_solution
from wmprobe.graphqa.tasks.base import Deadline
from wmprobe.graphqa.tasks.flow import routes_of_flow
from wmprobe.graphqa.tasks.hamilton_search import by_integer_programme, find_separator


def random_graph(rng, nodes, *, directed, weighted=False, density=None):
    density = density or rng.choice([0.15, 0.3, 0.5, 0.8])
    pairs = (permutations if directed else combinations)(range(nodes), 2)
    edges = tuple(pair for pair in pairs if rng.random() < density / (1 + directed))
    weights = tuple(rng.randint(0, 9) for _ in edges) if weighted else None
    return Graph(nodes, edges, directed, weights, tuple(rng.randint(1, 9) for _ in range(nodes)))


def random_problem(rng, name):
    task, nodes = TASKS[name], rng.randint(2, 6)
    directed = task.directed or (task.arrows == "followed" and rng.random() < 0.3)
    graph = random_graph(rng, nodes, directed=directed, weighted=task.weighted)
    arguments = rng.sample(range(nodes), 2 if task.takes_pair else rng.random() < 0.3)
    pattern = random_graph(rng, rng.randint(1, 4), directed=True) if name == "subgraph" else None
    return Problem(name, graph, tuple(arguments), pattern)


class BruteForce:
    def __init__(self, problem):
        graph, self.problem = problem.graph, problem
        gone = () if TASKS[problem.task].takes_pair else problem.arguments
        self.nodes = [node for node in range(graph.nodes) if node not in gone]
        weighted = zip(graph.edges, graph.weights or [1] * len(graph.edges), strict=True)
        self.arcs = {edge: w for edge, w in weighted if set(edge).isdisjoint(gone)}
        if not graph.directed:
            self.arcs |= {(v, u): w for (u, v), w in self.arcs.items()}
        orders = (p for k in range(len(self.nodes)) for p in permutations(self.nodes, k + 1))
        self.paths = [p for p in orders if all(step in self.arcs for step in pairwise(p))]

    def routes(self):
        return [path for path in self.paths if (path[0], path[-1]) == self.problem.arguments]

    def weight(self, path):
        return sum(self.arcs[step] for step in pairwise(path))

    def orders(self):
        orders = permutations(self.nodes)
        return [o for o in orders if all(o.index(u) < o.index(v) for u, v in self.arcs)]

    def subsets(self):
        return (set(s) for k in range(len(self.nodes) + 1) for s in combinations(self.nodes, k))

    def cycle(self):
        least = 2 if self.problem.graph.directed else 3
        return any(len(p) >= least and (p[-1], p[0]) in self.arcs for p in self.paths)

    def connectivity(self):
        return bool(self.routes())

    def edge(self):
        return any(len(route) == 2 for route in self.routes())

    def common_neighbour(self):
        return any(len(route) == 3 for route in self.routes())

    def two_hops(self):
        return any(len(route) <= 3 for route in self.routes())

    def bipartite(self):
        return any(all((u in s) != (v in s) for u, v in self.arcs) for s in self.subsets())

    def shortest(self):
        return min(map(self.weight, self.routes()), default=False)

    def triangle(self):
        weights = self.problem.graph.node_weights
        loops = [p for p in self.paths if len(p) == 3 and (p[2], p[0]) in self.arcs]
        return max((sum(weights[node] for node in loop) for loop in loops), default=False)

    def flow(self):
        source, target = self.problem.arguments
        cuts = [s for s in self.subsets() if source in s and target not in s]
        return min(sum(w for (u, v), w in self.arcs.items() if u in s and v not in s) for s in cuts)

    def hamilton(self):
        return any(len(path) == len(self.nodes) for path in self.paths)

    def subgraph(self):
        pattern = self.problem.pattern
        maps = permutations(self.nodes, pattern.nodes)
        return any(all((m[u], m[v]) in self.arcs for u, v in pattern.edges) for m in maps)


@pytest.mark.parametrize("name", TASKS)
def test_solver_equals_brute_force(name):
    answers = set()
    for seed in range(300):
        problem = random_problem(Random(seed), name)
        answer, brute = solve(problem), BruteForce(problem)
        if name == "topology":
            assert answer in (brute.orders() or [False])
        else:
            assert repr(answer) == repr(getattr(brute, name)())
        assert "\n### " in worked_solution(problem)
        answers.add(answer)
    assert len(answers) > 1


@pytest.mark.parametrize("name", ["topology", "shortest", "hamilton"])
@given(st.integers(0))
def test_checker_accepts_exactly_the_valid_sequences(name, seed):
    problem = random_problem(Random(seed), name)
    brute, task = BruteForce(problem), TASKS[name]
    valid = {
        "topology": brute.orders,
        "hamilton": lambda: [p for p in brute.paths if len(p) == len(brute.nodes)],
        "shortest": lambda: [p for p in brute.routes() if brute.weight(p) == brute.shortest()],
    }[name]()
    if name == "shortest" and not problem.graph.directed:
        valid += [path[::-1] for path in valid]
    graph, nodes = task.view(problem), range(problem.graph.nodes)
    offers = (p for k in nodes for p in permutations(nodes, k + 1))
    assert {p for p in offers if task.accepts(graph, problem, p)} == set(valid)
    assert not task.accepts(graph, problem, [99, 0])


@settings(max_examples=80)
@given(st.integers(0))
def test_integer_programme_and_separator_equal_brute_force(seed):
    rng = Random(seed)
    problem = Problem("hamilton", random_graph(rng, rng.randint(4, 7), directed=False, density=0.5))
    graph, exists = problem.graph.to_networkx(), BruteForce(problem).hamilton()
    path = by_integer_programme(graph, Deadline(60))
    assert (path is not None) == exists
    assert path is None or TASKS["hamilton"].accepts(graph, problem, path)
    assert not (exists and find_separator(graph))


def test_hamilton_refutes_a_graph_without_a_small_separator():
    assert solve(Problem("hamilton", Graph(24, tuple(product(range(11), range(11, 24)))))) is False


@pytest.mark.parametrize("name", ["hamilton", "subgraph"])
def test_running_out_of_time_is_undecided_not_no(name):
    problem = TASKS[name].draw(Random(0), 25, yes=False)
    assert solve(problem) is False
    assert solve(problem, seconds=1e-9) is None
    with pytest.raises(UserError, match="undecided"):
        worked_solution(problem, seconds=1e-9)


@pytest.mark.parametrize("name", [name for name, task in TASKS.items() if task.kind == "yes_no"])
def test_generator_gives_the_answer_asked_for_whatever_the_edge_count(name):
    edges = Counter()
    for seed, yes in product(range(150), (True, False)):
        problem = TASKS[name].draw(Random(seed), 5 + seed % 16, yes=yes)
        assert solve(problem) is yes
        edges[seed] += len(problem.graph.edges) * (1 if yes else -1)
    assert not any(edges.values())


@pytest.mark.parametrize("name", TASKS)
@given(st.integers(0), st.integers(5, 25), st.booleans())
def test_worked_solutions_walk_only_real_edges(name, seed, nodes, yes):
    problem = TASKS[name].draw(Random(seed), nodes, yes=yes)
    for walk in re.findall(r"\d+(?: ?-> ?\d+)+", worked_solution(problem)):
        assert nx.is_path(problem.graph.to_networkx(), list(map(int, walk.split("->"))))


@given(st.integers(0))
def test_routes_add_up_to_the_flow_within_capacities(seed):
    problem = TASKS["flow"].draw(Random(seed), 15, yes=True)
    graph, load = problem.graph.to_networkx(), Counter()
    routes = list(routes_of_flow(graph, *problem.arguments))
    for path, amount in routes:
        load.update(dict.fromkeys(pairwise(path), amount))
    assert sum(amount for _, amount in routes) == solve(problem)
    assert all(amount <= graph.edges[edge]["weight"] for edge, amount in load.items())


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (Problem("cycel", Graph(2, ())), "Did you mean 'cycle'"),
        (Problem("cycle", Graph(2, ((0, 2),))), "outside the nodes"),
        (Problem("connectivity", Graph(2, ())), "two nodes"),
        (Problem("connectivity", Graph(2, ()), (0, 5)), "from 0 to 1"),
        (Problem("flow", Graph(2, ((0, 1),), True), (0, 1)), "weight on every edge"),
        (Problem("flow", Graph(2, ((0, 1),), True, (1,)), (0, 0)), "different nodes"),
        (Problem("shortest", Graph(2, ((0, 1), (1, 0)), False, (1, 2)), (0, 1)), "twice"),
        (Problem("topology", Graph(2, ((0, 1),))), "a directed graph"),
        (Problem("hamilton", Graph(2, ((0, 1),), True)), "an undirected graph"),
        (Problem("subgraph", Graph(2, (), True)), "pattern"),
    ],
)
def test_a_malformed_problem_is_refused(problem, message):
    with pytest.raises(UserError, match=message):
        pose(problem)
