"""The tasks. Each module holds all of one task; this one words and solves any of them."""

from string import ascii_lowercase

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.graphqa.question import Answer, Graph, Problem, Question, answer_text
from wmprobe.graphqa.tasks.base import Deadline, OutOfTime, Solution, Task
from wmprobe.graphqa.tasks.bipartite import Bipartite
from wmprobe.graphqa.tasks.connectivity import Connectivity
from wmprobe.graphqa.tasks.cycle import Cycle
from wmprobe.graphqa.tasks.flow import Flow
from wmprobe.graphqa.tasks.hamilton import Hamilton
from wmprobe.graphqa.tasks.near import Adjacent, CommonNeighbour, NearTask, TwoHops
from wmprobe.graphqa.tasks.shortest import Shortest
from wmprobe.graphqa.tasks.subgraph import Subgraph
from wmprobe.graphqa.tasks.topology import TopologicalOrder
from wmprobe.graphqa.tasks.triangle import Triangle
from wmprobe.graphqa.tasks.wording import word_instruction, word_problem

SECONDS = 10.0
"""The processor time that a solver may spend on one question, by default."""

TASKS: dict[str, Task] = {
    task.name: task
    for task in (
        Cycle(),
        Connectivity(),
        Bipartite(),
        TopologicalOrder(),
        Shortest(),
        Triangle(),
        Flow(),
        Hamilton(),
        Subgraph(),
        Adjacent(),
        CommonNeighbour(),
        TwoHops(),
    )
}
"""The graph tasks, by name: GraphInstruct's nine, and three easier ones."""

EASIER_TASKS = tuple(name for name, task in TASKS.items() if isinstance(task, NearTask))
YES_NO_TASKS = tuple(name for name, task in TASKS.items() if task.kind == "yes_no")

TASK_GROUPS = {
    "structure": ("cycle", "bipartite", "hamilton"),
    "paths": ("shortest", "flow", "connectivity"),
}
"""Groups 1 and 2 of Table 6 in "Formulating and Unveiling In-Context Learning over Graphs"."""


@checked
def pose(problem: Problem, *, id: str = "", seconds: float = SECONDS) -> Question:
    """Put a problem in our words and compute its truth.

    Args:
        problem: A task, a graph and the nodes asked about.
        id: What to call the question.
        seconds: Processor time for the solver on one question; after it the truth is undecided.
    """
    truth = solve(problem, seconds=seconds)
    task = TASKS[problem.task]
    text, spans = word_problem(task, problem)
    return Question(
        *problem.parts,
        id=id,
        instruction=word_instruction(task, problem.graph),
        text=text,
        edge_spans=spans,
        truth=truth,
    )


@checked
def solve(problem: Problem, *, seconds: float = SECONDS) -> Answer | None:
    """The exact answer, or None (undecided) if the solver runs out of time.

    Args:
        problem: A task, a graph and the nodes asked about.
        seconds: Processor time for the solver. Only ``hamilton`` and ``subgraph`` can need much.
    """
    solution = find_solution(problem, seconds=seconds)
    return solution.answer if solution else None


def find_solution(problem: Problem, *, seconds: float = SECONDS) -> Solution | None:
    """The exact answer with the nodes that prove it, or None if the solver runs out of time."""
    _check(problem)
    if not seconds > 0:
        raise UserError(f"The solver's time limit must be above 0 seconds, not {seconds}.")
    task = TASKS[problem.task]
    try:
        return task.solve(task.view(problem), problem, Deadline(seconds))
    except OutOfTime:
        return None


@checked
def worked_solution(problem: Problem, *, seconds: float = SECONDS) -> str:
    """A demonstration's answer: the reasoning, then ``###`` and the answer on the last line.

    Args:
        problem: A task, a graph and the nodes asked about.
        seconds: Processor time for the solver. An undecided problem is refused.
    """
    solution = find_solution(problem, seconds=seconds)
    if solution is None:
        raise UserError(
            f"This {problem.task} question is undecided after {seconds:g} s, so it has no "
            "worked solution. Allow more seconds, or choose another demonstration."
        )
    task = TASKS[problem.task]
    reasoning = task.explain(task.view(problem), problem, solution)
    return f"{reasoning}\n### {answer_text(solution.answer)}"


def _check(problem: Problem) -> None:
    require_choice("task", problem.task, TASKS)
    task, graph, arguments = TASKS[problem.task], problem.graph, problem.arguments
    _check_graph(graph)
    needs = {
        "two nodes to ask about": task.takes_pair and len(arguments) != 2,
        "at most one node to leave out": not task.takes_pair and len(arguments) > 1,
        f"nodes from 0 to {graph.nodes - 1}": any(not 0 <= n < graph.nodes for n in arguments),
        "two different nodes": task.name in ("flow", *EASIER_TASKS) and len(set(arguments)) != 2,
        "a weight on every edge": task.weighted and graph.weights is None,
        "a weight on every node": task.name == "triangle" and graph.node_weights is None,
        "a directed graph": task.directed and not task.weighted and not graph.directed,
        "an undirected graph": task.arrows != "followed" and graph.directed,
        "a directed pattern of 1 to 26 nodes": task.name == "subgraph"
        and not (
            problem.pattern
            and problem.pattern.directed
            and problem.pattern.nodes <= len(ascii_lowercase)
        ),
    }
    for need, unmet in needs.items():
        if unmet:
            raise UserError(f"A {task.name} question needs {need}.")
    if problem.pattern:
        _check_graph(problem.pattern)


def _check_graph(graph: Graph) -> None:
    if graph.nodes < 1:
        raise UserError("A graph needs at least one node.")
    for u, v in graph.edges:
        if not (0 <= u < graph.nodes and 0 <= v < graph.nodes):
            raise UserError(f"The edge ({u}, {v}) lies outside the nodes 0 to {graph.nodes - 1}.")
    if graph.node_weights is not None and len(graph.node_weights) != graph.nodes:
        raise UserError("Give one weight for each node.")
    if graph.weights is None:
        return
    if len(graph.weights) != len(graph.edges) or min(graph.weights, default=0) < 0:
        raise UserError("Give one weight, not below 0, for each edge.")
    pairs = graph.edges if graph.directed else [(min(edge), max(edge)) for edge in graph.edges]
    if len(set(pairs)) < len(pairs):
        u, v = next(pair for pair in pairs if pairs.count(pair) > 1)
        raise UserError(f"The weighted edge ({u}, {v}) is listed twice. Merge the two.")
