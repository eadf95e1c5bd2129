"""Choosing the solved questions that precede a query."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from random import Random
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.graphqa.question import BANDS, Graph, Problem, Question
from wmprobe.graphqa.tasks import TASK_GROUPS, TASKS
from wmprobe.settings import Settings

Encoder = Callable[[Sequence[str]], ArrayLike]
"""Turns n texts into an array of shape ``[n, d]``."""


class TooFewDemonstrations(UserError):
    """The pool cannot supply as many demonstrations as the selection asks for."""


class Selection(Settings):
    """Which demonstrations a query gets.

    Attributes:
        count: How many.
        graph: Whether they are about the query's own graph.
        band: ``same``, or a size band. By default any.
        task: ``same``, ``other``, ``any``, a task or a group of tasks.
        order: Take the most or the least similar texts instead of random ones.
        shared: All queries draw from one shuffle, so most get the same prefix.
    """

    count: int = Field(default=0, ge=0)
    graph: Literal["same", "different", "any"] = "different"
    band: str | None = None
    task: str = "same"
    order: Literal["random", "similar", "dissimilar"] = "random"
    shared: bool = False

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        require_choice("task", self.task, ["same", "other", "any", *TASKS, *TASK_GROUPS])
        if self.band is not None:
            require_choice("size band", self.band, ["same", *BANDS])
        if self.shared and self.order != "random":
            raise UserError("Similarity depends on the query, so it cannot be shared. Drop one.")
        return self


@checked
def equivalent(a: Problem, b: Problem) -> bool:
    """Whether two questions ask the same, whatever their wording and their order of edges.

    In an undirected graph, a pair of nodes and its reverse are one question.

    Args:
        a, b: Questions, or problems without wording.
    """
    return a.graph.fingerprint == b.graph.fingerprint and _meaning(a) == _meaning(b)


def _meaning(problem: Problem) -> Hashable:
    graph = problem.graph
    arguments = problem.arguments if graph.directed else tuple(sorted(problem.arguments))
    pattern = _content(problem.pattern) if problem.pattern else None
    return problem.task, arguments, _content(graph), pattern


def _content(graph: Graph) -> Hashable:
    edges = graph.edges if graph.directed else [(min(edge), max(edge)) for edge in graph.edges]
    weights = graph.weights or [None] * len(edges)
    return graph.nodes, frozenset(zip(edges, weights, strict=True)), graph.node_weights


class Pool:
    """Questions to choose demonstrations from. Those with an undecided truth are left out.

    Args:
        questions: The candidates.
        encoder: From texts to an array ``[text, dimension]``; needed to choose by similarity.
    """

    @checked
    def __init__(self, questions: Iterable[Question], *, encoder: Encoder | None = None) -> None:
        self._questions = [question for question in questions if question.truth is not None]
        self._encoder = encoder
        self._vectors: dict[str, np.ndarray] = {}
        self._by_graph: dict[str, list[Question]] = defaultdict(list)
        self._by_kind: dict[Hashable, list[Question]] = {}
        for question in self._questions:
            self._by_graph[question.graph_id].append(question)

    @checked
    def choose(
        self, query: Question, selection: Selection, *, seed: int = 0
    ) -> tuple[Question, ...]:
        """The query's demonstrations. None is equivalent to the query or to another.

        A random draw of two is the start of the draw of four, so that counts compare in
        pairs. Chosen by similarity, the best match stands last, next to the query.

        Args:
            query: The question to be asked.
            selection: How many demonstrations, and which.
            seed: Of a random draw.

        Raises:
            TooFewDemonstrations: The pool cannot fill the selection.
        """
        if selection.count == 0:
            return ()
        chosen: list[Question] = []
        for candidate in self._ranked(query, selection, seed):
            if selection.graph == "different" and candidate.graph_id == query.graph_id:
                continue
            if not any(equivalent(candidate, other) for other in [query, *chosen]):
                chosen.append(candidate)
            if len(chosen) == selection.count:
                return tuple(chosen if selection.order == "random" else reversed(chosen))
        raise TooFewDemonstrations(
            f"{query.id or 'The query'} needs {selection.count} demonstrations (graph: "
            f"{selection.graph}, task: {selection.task}, band: {selection.band or 'any'}), and "
            f"only {len(chosen)} differ from it. Ask for fewer, or use a larger set of "
            "questions; scb and trb have several on each graph."
        )

    def _ranked(self, query: Question, selection: Selection, seed: int) -> Iterable[Question]:
        candidates = self._candidates(query, selection)
        if selection.order == "random" or not candidates:
            return _shuffled(candidates, Random(f"{seed} {'' if selection.shared else query.text}"))
        vectors = self._encode([query, *candidates])
        similarity = vectors[1:] @ vectors[0]
        ranks = np.argsort(
            -similarity if selection.order == "similar" else similarity, kind="stable"
        )
        return (candidates[rank] for rank in ranks)

    def _candidates(self, query: Question, selection: Selection) -> list[Question]:
        tasks = _tasks(selection.task, query.task)
        band = query.band if selection.band == "same" else selection.band

        def fitting(questions: Iterable[Question]) -> list[Question]:
            return [q for q in questions if q.task in tasks and band in (None, q.band)]

        if selection.graph == "same":
            return fitting(self._by_graph.get(query.graph_id, ()))
        if (tasks, band) not in self._by_kind:
            self._by_kind[tasks, band] = fitting(self._questions)
        return self._by_kind[tasks, band]

    def _encode(self, questions: Sequence[Question]) -> np.ndarray:
        """Unit vectors, so that a product is a cosine. Each text is encoded once."""
        if self._encoder is None:
            raise UserError(
                "Choosing by similarity needs an encoder: Pool(questions, encoder=...)."
            )
        if new := list(dict.fromkeys(q.text for q in questions if q.text not in self._vectors)):
            vectors = np.asarray(self._encoder(new), dtype=np.float32)
            if vectors.ndim != 2 or len(vectors) != len(new) or not np.isfinite(vectors).all():
                raise UserError(
                    f"The encoder must return one finite vector for each of {len(new)} texts; "
                    f"it returned shape {vectors.shape}."
                )
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
            self._vectors.update(zip(new, vectors / np.maximum(lengths, 1e-12), strict=True))
        return np.stack([self._vectors[question.text] for question in questions])


def _tasks(rule: str, own: str) -> tuple[str, ...]:
    named = {"same": (own,), "other": tuple(t for t in TASKS if t != own), "any": tuple(TASKS)}
    return (named | TASK_GROUPS).get(rule, (rule,))


def _shuffled(questions: Sequence[Question], rng: Random) -> Iterator[Question]:
    """A Fisher-Yates shuffle that costs only as much as is taken from it."""
    moved: dict[int, int] = {}
    for place in range(len(questions)):
        other = rng.randrange(place, len(questions))
        yield questions[moved.get(other, other)]
        moved[other] = moved.get(place, place)
