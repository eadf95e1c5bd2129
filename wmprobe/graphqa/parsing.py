"""From the text of a question to its problem: our wording, GraphInstruct's, NLGraph's, and the
variants in between."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.graphqa.question import Graph, Problem, Question, Span
from wmprobe.graphqa.tasks import SECONDS, TASKS, solve
from wmprobe.graphqa.tasks.base import Task

MAX_NODES = 100_000

# From the most specific cue to the least: many tasks mention a path.
_CUE_ORDER = (
    "subgraph",
    "topology",
    "hamilton",
    "triangle",
    "flow",
    "shortest",
    "bipartite",
    "cycle",
    "connectivity",
)
_ARROW = r"(?:-+>|→|\\rightarrow|\\to)"
_NODE = r"(?:node|vertex)"
_ID = r"(\d{1,18})"
_EDGE = re.compile(
    rf"\(\s*{_ID}\s*(,|{_ARROW}|--?)\s*{_ID}\s*(?:,\s*{_ID}\s*)?\)"
    rf"|(?<!is there )an edge (?:from|between) {_NODE} {_ID} (to|and) {_NODE} {_ID}"
    rf"(?: with (?:weight|capacity) {_ID}(?!\.?\d))?"
    rf"|{_NODE} {_ID} should be visited (before) {_NODE} {_ID}",
    re.I,
)
_EDGE_LIKE = re.compile(rf"\(\s*-?\d+\s*(?:[,;]|{_ARROW}|--?)[^()]*\)?|\d+\s*{_ARROW}\s*\d+")
_OTHER_NOTATION = re.compile(r"\d+ ?- ?\d+|[\[{]\s*\d+\s*,\s*\d+[^\]}]*[\]}]|^\d+:? \[?\d.*", re.M)
_OTHER_TASK = re.compile(
    r"hamilton\w* (?:cycle|circuit)|euler\w*|how many|longest|min\w*[ -]cost", re.I
)
_NODE_WEIGHT = re.compile(rf"\[\s*{_ID}\s*,\s*{_ID}\s*\]")
_RANGE = re.compile(rf"(?:numbered(?: from)?|has nodes) {_ID} (?:to|through) {_ID}", re.I)
_LETTERS = re.compile(r"(?:numbered from|has nodes) a to ([a-z])\b", re.I)
_LETTER_EDGE = re.compile(rf"\(\s*([a-z])\s*{_ARROW}\s*([a-z])\s*\)")
_PAIR = re.compile(
    rf"(?:from|between|are|is|do) (?:{_NODE}s? )?{_ID} (?:to|and|connected (?:to|with)) "
    rf"(?:{_NODE} )?{_ID}",
    re.I,
)
_LEFT_OUT = re.compile(rf"leave out node {_ID}", re.I)
_WANTS_PATH = re.compile(r"(?:give|find|output) the (?:shortest )?path", re.I)
_ANSWER_SLOT = re.compile(r"\s*(?:\bA:|### Response:)\s*(?:<Answer ?>|Let's think .*)?\s*$")


class _Listed(NamedTuple):
    edge: tuple[int, int]
    weight: int | None
    arrow: bool
    span: Span


@checked
def parse_question(text: str, *, id: str = "", seconds: float = SECONDS) -> Question:
    """Read a question and compute its truth. In a prompt with demonstrations, read the last.

    Args:
        text: In our wording, GraphInstruct's (Chen et al. 2024) or NLGraph's (Wang et al. 2023).
        id: What to call the question.
        seconds: Processor time for the solver on one question; after it the truth is undecided.
    """
    instruction, body = split_instruction(text)
    problem, spans = parse_problem(instruction, body)
    return Question(
        *problem.parts,
        id=id,
        instruction=instruction,
        text=body,
        edge_spans=spans,
        truth=solve(problem, seconds=seconds),
        wants_path=asks_for_path(body),
    )


def asks_for_path(body: str) -> bool:
    """Whether the wording wants the path itself, as NLGraph's does."""
    return bool(_WANTS_PATH.search(body))


def split_instruction(text: str) -> tuple[str, str]:
    """The last question of a text, and the instruction that stands just before it."""
    text = _ANSWER_SLOT.sub("", text.replace("\r\n", "\n").replace("\xa0", " ").strip())
    *earlier, last = text.split("Q:")
    if not earlier:
        return "", text
    before = earlier[-1]
    if len(earlier) > 1:  # it also holds the previous demonstration, with its answer
        after_answer = before.partition("\nA:")[2].partition("\n")[2]
        before = after_answer.rstrip().rpartition("\n\n")[2]
        if _has_graph(last) and "\n\n" not in "\n" + after_answer.rstrip():
            before = ""
        before += "\n"
    if _has_graph(last):
        return before.strip(), last.strip()
    return "", f"{before}Q:{last}".strip()  # NLGraph lists the graph before its "Q:"


def _has_graph(text: str) -> bool:
    return bool(_RANGE.search(text) or _EDGE.search(text))


def parse_problem(instruction: str, body: str) -> tuple[Problem, tuple[Span, ...]]:
    """The problem that a question states, and where each edge stands in ``body``."""
    listed = list(_edges(body))
    declared = list(_RANGE.finditer(body))
    if len(declared) > 1:
        raise UserError("The question describes several graphs. Put 'Q:' before each question.")
    if not listed and not declared:
        raise UserError(
            f"No graph in the question {body[:80]!r}. Give the whole question, with edges such "
            "as (0, 1), (0->1) or (0,1,5)."
        )
    places = [edge.span for edge in listed] + [match.span() for match in declared]
    query = body[max(stop for _, stop in places) :]
    if not re.search(r"[a-z]{2}", query):  # the query stands before the graph
        query = body[: min(start for start, _ in places)]
    task = _task(query, f"{instruction} {body}")
    arguments = _arguments(task, query)
    if declared:
        first, last = map(int, declared[0].groups())
    else:
        named = [node for edge in listed for node in edge.edge]
        first, last = 0 if task.takes_pair else min(1, *named), max(*named, *arguments)
    if last >= MAX_NODES:
        raise UserError(f"The question has {last + 1:,} nodes; at most {MAX_NODES:,} are read.")
    if first > 1 or (first == 1 and arguments and not task.takes_pair):
        raise UserError(f"The nodes are numbered from {first}. Number them from 0.")
    if first == 1 and not task.takes_pair:
        arguments = (0,)
    graph = Graph(
        last + 1,
        tuple(edge.edge for edge in listed),
        _is_directed(task, listed, f"{instruction} {body}".lower()),
        _weights(task, listed),
        _node_weights(body, first, last) if task.name == "triangle" else None,
    )
    pattern = _pattern(query) if task.name == "subgraph" else None
    return Problem(task.name, graph, arguments, pattern), tuple(edge.span for edge in listed)


def _edges(body: str) -> Iterator[_Listed]:
    """Anything else that looks like an edge is refused: skipping it would change the truth."""
    rest, found = _EDGE.subn("", body)
    if stray := _EDGE_LIKE.search(rest) or (not found and _OTHER_NOTATION.search(rest)):
        raise UserError(
            f"Cannot read the edge {stray[0][:40]!r}. Write edges as (0, 1), (0->1), (0,1,5) or "
            "(0->1,5), in whole numbers from 0."
        )
    for match in _EDGE.finditer(body):
        u, link, v, *weight = filter(None, match.groups())
        arrow = link.lower() not in (",", "-", "--", "and")
        yield _Listed((int(u), int(v)), int(weight[0]) if weight else None, arrow, match.span())


def _task(query: str, everything: str) -> Task:
    if other := _OTHER_TASK.search(query):
        raise UserError(
            f"A question about {other[0]!r} is not one of the tasks: {', '.join(TASKS)}."
        )
    for text in (query, everything):
        for name in sorted(TASKS, key=lambda n: _CUE_ORDER.index(n) if n in _CUE_ORDER else -1):
            if re.search(TASKS[name].cue, text.lower()):
                return TASKS[name]
    raise UserError(
        f"Cannot tell the task of the question that ends {query.strip()[-80:]!r}. "
        f"The tasks are {', '.join(TASKS)}."
    )


def _arguments(task: Task, query: str) -> tuple[int, ...]:
    """Every node that the query names must be used, or another question would be answered."""
    found = (_PAIR if task.takes_pair else _LEFT_OUT).search(query)
    if task.takes_pair and not found:
        raise UserError(
            f"The {task.name} question does not name two nodes, as in 'from node 0 to node 3'."
        )
    arguments = tuple(map(int, found.groups())) if found else ()
    for node in re.findall(rf"{_NODE} {_ID}", query, re.I):
        if int(node) not in arguments:
            raise UserError(
                f"The {task.name} question sets a condition on node {node} that is not part of "
                f"the task: {query.strip()[-80:]!r}."
            )
    return arguments


def _is_directed(task: Task, listed: list[_Listed], text: str) -> bool:
    if task.arrows == "ignored":
        return False
    if any(edge.arrow for edge in listed) or (task.directed and not task.weighted):
        return True
    stated = re.findall(r"\b(?:un)?directed", text)
    return stated[-1] == "directed" if stated else task.directed


def _weights(task: Task, listed: list[_Listed]) -> tuple[int, ...] | None:
    """A shortest path over edges that have no weights at all counts its steps."""
    if not task.weighted:
        return None
    weights = tuple(edge.weight for edge in listed if edge.weight is not None)
    if task.name == "shortest" and not weights:
        return (1,) * len(listed)
    if bare := [edge.edge for edge in listed if edge.weight is None]:
        raise UserError(f"The edge {bare[0]} of a {task.name} question has no whole weight.")
    return weights


def _node_weights(body: str, first: int, last: int) -> tuple[int, ...]:
    given = {0: 0} if first else {}
    given |= {int(node): int(weight) for node, weight in _NODE_WEIGHT.findall(body)}
    for node in range(last + 1):
        if node not in given:
            raise UserError(f"Node {node} of a triangle question has no weight, as in [{node}, 5].")
    return tuple(given[node] for node in range(last + 1))


def _pattern(query: str) -> Graph:
    edges = [(ord(u) - ord("a"), ord(v) - ord("a")) for u, v in _LETTER_EDGE.findall(query)]
    last = [ord(letter.lower()) - ord("a") for letter in _LETTERS.findall(query)]
    if not edges and not last:
        raise UserError("The subgraph question has no pattern, with edges such as (a->b).")
    return Graph(1 + max(last or map(max, edges)), tuple(edges), directed=True)
