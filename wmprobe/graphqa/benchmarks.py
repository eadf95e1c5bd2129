"""Seeded generators for GraphICL's three benchmarks, and an easier one.

Every graph has a random stream of its own, so a smaller scale or a choice of tasks or bands
gives a subset of the full benchmark, with the same ids.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from random import Random
from typing import Literal

import pandas as pd

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.graphqa.question import BANDS, Problem, Question, answer_text
from wmprobe.graphqa.shared_graph import draw_problems, draw_shared_graph
from wmprobe.graphqa.tasks import EASIER_TASKS, TASKS, pose, sampling
from wmprobe.graphqa.tasks.base import PairTask

Benchmark = Literal["graphinstruct", "scb", "trb", "easy"]
SIZES = {"graphinstruct": 18_125, "scb": 10_891, "trb": 6_264, "easy": 6_000}
BENCHMARKS = tuple(SIZES)
"""The names that ``generate_benchmark`` takes."""
BENCHMARK_TASKS = {
    "graphinstruct": tuple(name for name in TASKS if name not in EASIER_TASKS),
    "scb": ("connectivity", "flow", "shortest"),
    "trb": ("cycle", "connectivity", "bipartite", "topology", "shortest", "flow", "hamilton"),
    "easy": (*EASIER_TASKS, "connectivity"),
}
_SCB_PER_GRAPH = 16
_TRB_PER_GRAPH = 36
_EASY_PER_TASK, EASY_NODES = 6, (7, 8)
_FEWEST_NODES = 10

_Named = Iterator[tuple[str, Problem]]


@dataclass(frozen=True)
class _Request:
    seed: int
    scale: float
    tasks: Sequence[str]
    bands: Sequence[str]
    max_nodes: int

    def rng(self, *place: object) -> Random:
        return Random(repr((self.seed, *place)))

    def graphs(self, full: int, *, least: int) -> range:
        return range(max(least, ceil(full * self.scale - 1e-9)))

    def sizes(self, low: int, high: int) -> range:
        return range(low, min(high, self.max_nodes) + 1)

    def wants(self, nodes: int) -> bool:
        return any(BANDS[band][0] <= nodes <= BANDS[band][1] for band in self.bands)


@checked
def generate_benchmark(
    name: Benchmark,
    *,
    seed: int = 0,
    scale: float = 1.0,
    tasks: Sequence[str] | None = None,
    bands: Sequence[str] | None = None,
    max_nodes: int | None = None,
) -> list[Question]:
    """The questions of ``graphinstruct``, ``scb``, ``trb`` or ``easy``, with computed truths.

    They are drawn anew, at the sizes of GraphInstruct (Chen et al. 2024) and of GraphSCB and
    GraphTRB ("Formulating and Unveiling In-Context Learning over Graphs"). ``easy`` is a first rung
    for small models: four yes-or-no tasks on graphs of seven or eight nodes.

    Args:
        name: The benchmark.
        seed: Of the graphs and queries. With one seed, a smaller ``scale`` and a choice of
            ``tasks`` or ``bands`` give a subset of the whole.
        scale: The share of GraphICL's number of graphs. However small, enough remain to supply
            demonstrations.
        tasks: Keep only these tasks.
        bands: Keep only ``small``, ``medium`` or ``large`` graphs.
        max_nodes: Draw no larger graphs, for a short context window.
    """
    require_choice("benchmark", name, BENCHMARKS)
    tasks, bands = ([given] if isinstance(given, str) else given for given in (tasks, bands))
    for task in tasks or ():
        require_choice(f"{name} task", task, BENCHMARK_TASKS[name])
    for band in bands or ():
        require_choice("size band", band, BANDS)
    if not 0 < scale <= 100:
        raise UserError(
            f"scale is a share of the paper's size, above 0 and up to 100: not {scale}."
        )
    if max_nodes is not None and max_nodes < _FEWEST_NODES:
        raise UserError(f"max_nodes must be at least {_FEWEST_NODES}, not {max_nodes}.")
    request = _Request(
        seed, scale, tasks or BENCHMARK_TASKS[name], bands or tuple(BANDS), max_nodes or 100
    )
    generate = {"graphinstruct": _graphinstruct, "scb": _scb, "trb": _trb, "easy": _easy}[name]
    questions = [
        pose(problem, id=f"{name}/{place}", seconds=float("inf"))
        for place, problem in generate(request)
    ]
    if not questions:
        raise UserError(
            f"{name} has no graphs in the bands {', '.join(request.bands)} for these tasks and "
            "this size limit. Choose another band or allow more nodes."
        )
    return questions


def describe(questions: Iterable[Question]) -> pd.DataFrame:
    """A row a task: its sizes, and the share of its commonest answer (the majority baseline)."""
    table = pd.DataFrame(
        [(q.task, q.graph_id, q.graph.nodes, answer_text(q.truth)) for q in questions],
        columns=["task", "graph", "nodes", "answer"],
    )
    rows = table.groupby("task", sort=False).agg(
        questions=("answer", "size"),
        graphs=("graph", "nunique"),
        min_nodes=("nodes", "min"),
        max_nodes=("nodes", "max"),
        majority=("answer", lambda answers: answers.value_counts(normalize=True).max()),
    )
    return rows.reset_index()


def _share(total: int, parts: int, index: int) -> int:
    return total // parts + (index < total % parts)


def _graphinstruct(request: _Request) -> _Named:
    """One question a graph. Each Yes is followed by a No on as many nodes."""
    names = BENCHMARK_TASKS["graphinstruct"]
    for position, name in enumerate(names):
        task = TASKS[name]
        sizes = request.sizes(5, task.max_nodes)
        if name not in request.tasks or not any(map(request.wants, sizes)):
            continue
        seen: set[str] = set()
        quota = len(request.graphs(_share(SIZES["graphinstruct"], len(names), position), least=1))
        index = 0
        while index < quota or len(seen) < 10:
            nodes = request.rng(name, "nodes", index // 2).choice(sizes)
            if request.wants(nodes):
                rng = request.rng(name, index)
                problem = task.draw(rng, nodes, yes=index % 2 == 0)
                for _ in range(20):
                    if problem.graph.fingerprint not in seen:
                        break
                    problem = task.draw(rng, nodes, yes=index % 2 == 0)
                seen.add(problem.graph.fingerprint)
                yield f"{name}/{index}", problem
            index += 1


def _scb(request: _Request) -> _Named:
    """Sixteen questions a graph. The paper's total leaves eleven for the last graph."""
    cells = [(name, band) for name in BENCHMARK_TASKS["scb"] for band in BANDS]
    graphs = ceil(SIZES["scb"] / _SCB_PER_GRAPH)
    for position, (name, band) in enumerate(cells):
        task, (low, high) = TASKS[name], BANDS[band]
        sizes = request.sizes(max(low, _FEWEST_NODES), high)
        if not (isinstance(task, PairTask) and sizes):
            continue
        if name not in request.tasks or band not in request.bands:
            continue
        full = _share(graphs, len(cells), position)
        for index in request.graphs(full, least=2):
            rng = request.rng("scb", name, band, index)
            graph = task.draw_graph(rng, rng.choice(sizes))
            last = (position, index) == (len(cells) - 1, full - 1)
            count = SIZES["scb"] % _SCB_PER_GRAPH if last else _SCB_PER_GRAPH
            for i, pair in enumerate(task.draw_pairs(rng, graph)[:count]):
                yield f"{name}/{band}/{index}/{i}", Problem(name, graph, pair)


def _trb(request: _Request) -> _Named:
    """Five questions of each task a graph, and a sixth of each task in turn."""
    names = BENCHMARK_TASKS["trb"]
    if "small" not in request.bands:
        return
    for index in request.graphs(SIZES["trb"] // _TRB_PER_GRAPH, least=4):
        rng = request.rng("trb", index)
        graph = draw_shared_graph(rng, rng.choice(request.sizes(_FEWEST_NODES, 30)), index)
        for position, name in enumerate(names):
            if name in request.tasks:
                count = _share(_TRB_PER_GRAPH, len(names), (position - index) % len(names))
                problems = draw_problems(request.rng("trb", index, name), graph, name, count)
                yield from ((f"{name}/{index}/{i}", p) for i, p in enumerate(problems))


def _easy(request: _Request) -> _Named:
    """Three Yes and three No of each task a graph, so that its size says nothing."""
    names = BENCHMARK_TASKS["easy"]
    if "small" not in request.bands:
        return
    for index in request.graphs(SIZES["easy"] // (_EASY_PER_TASK * len(names)), least=4):
        rng = request.rng("easy", index)
        graph = sampling.two_trees(rng, rng.choice(EASY_NODES))
        for name in names:
            if name in request.tasks and isinstance(task := TASKS[name], PairTask):
                pairs = task.draw_pairs(request.rng("easy", index, name), graph)
                for i, pair in enumerate(pairs[:_EASY_PER_TASK]):
                    yield f"{name}/{index}/{i}", Problem(name, graph, pair)
