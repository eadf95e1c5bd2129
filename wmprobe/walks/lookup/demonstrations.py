"""Do demonstrations help a lookup in a listed graph, and which ones?

These are the three assumptions that the graph questions test, on a task at which a small language
model has some skill: that more demonstrations help, that those on the same graph help most, and
that those of the same task help most.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, require_positive
from wmprobe.graphqa.ask_scores import accuracy, paired_gain
from wmprobe.graphqa.demonstrations import Pool, Selection, TooFewDemonstrations
from wmprobe.graphqa.leaks import copy_score
from wmprobe.graphqa.question import Graph, Question
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.results import drawn
from wmprobe.tasks.formats.template import Template
from wmprobe.tasks.rollouts.writing import dealt_names
from wmprobe.walks.lookup.measure import answer_scores, draw_list

EDGE, STEP = " {u} -> {v}\n", " -> "
_QUESTIONS = {"successor": (" {u} ->", " {v}\n"), "predecessor": (" {v} <-", " {u}\n")}
_OTHER_TASK_COUNT = 4


class _Condition(NamedTuple):
    demonstrations: int
    graph: Literal["same", "different"] | None = None
    task: Literal["same", "other"] | None = None


@drawn
@checked
def lookup_demonstrations(
    subject: Subject | str | PathLike[str],
    *,
    counts: Sequence[int] = (2, 8),
    questions: int = 32,
    seed: int = 0,
    on_progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Do solved lookups help a model to look an edge up?

    Every row asks the same questions, each about a list of its own, and no demonstration shows the
    asked edge. The conditions follow "Formulating and Unveiling In-Context Learning over Graphs".

    Args:
        subject: A subject of the task ``walk`` whose prompt lists edges, or its folder.
        counts: The numbers of demonstrations to try.
        questions: How many to ask.
        seed: For the random draws and the intervals.
        on_progress: Called with the work done and the work in all.

    Returns:
        A row a count of ``demonstrations``, on the same or a different ``graph``, of the same
        ``task`` (``u -> ?``) or, at one count, of the other (``v <- ?``). The first row has none.
        ``gain`` is the change in ``accuracy`` from having none, question by question, and
        ``probability_gain`` that in the right answer's ``probability``. ``copy`` repeats one
        demonstration's answer, and ``chance`` guesses among the listed targets; ``elimination``
        does so among those that no demonstration on the same graph has used. A row whose
        demonstrations cannot be had, or do not fit, has a ``note``.
    """
    subject = as_subject(subject)
    require_positive(questions=questions, counts=min(counts, default=0))
    if subject.task.name != "walk" or not subject.format.lists_edges or not subject.renamed:
        raise NotApplicableError("This needs the task walk, with renamed nodes and listed edges.")
    if not isinstance(format := subject.format, Template) or not format.tokenizer.is_language:
        raise NotApplicableError("Demonstrations are written as text, for a language model.")
    rng = np.random.default_rng([seed, 12])
    graphs = [_listed(subject, rng) for _ in range(max(questions, max(counts) + 1))]
    every = [q for number, graph in enumerate(graphs) for q in _questions(graph, number)]
    pool = Pool(every)
    asked = [
        list(_questions(graph, number))[2 * rng.integers(len(graph.edges))]
        for number, graph in enumerate(graphs[:questions])
    ]
    names = [dealt_names(format, range(graphs[0].nodes), rng) for _ in asked]
    words = [[format.word(token).strip() for token in own.values()] for own in names]
    written = format.write(None, [(0, 1)], [0], names[0])
    opening = written.tokens[: written.edges[0][0][0]]

    def replies(condition: _Condition) -> pd.DataFrame:
        shown = [_chosen(pool, query, condition, seed) for query in asked]
        prompts = [
            opening + format.tokenizer.encode(text)[0] for text in map(_text, asked, shown, words)
        ]
        if (longest := max(map(len, prompts))) > subject.runner.shape.n_ctx:
            raise TooFewDemonstrations(f"A prompt of {longest:,} tokens is past the window.")
        answers = [own[query.truth] for query, own in zip(asked, names, strict=True)]
        right, probability = answer_scores(subject.runner, prompts, answers)
        columns = {"id": [q.id for q in asked], "graph": [q.graph_id for q in asked]}
        return pd.DataFrame(columns).assign(
            status="complete",
            truth=[str(query.truth) for query in asked],
            verdict=np.where(right, "correct", "wrong"),
            correct=right,
            probability=probability,
            copy=list(map(copy_score, asked, shown)),
        )

    conditions, rows = list(_conditions(counts)), []
    row: dict[str, Any]
    bare = replies(conditions[0])
    chance = np.mean([1 / len(query.graph.edges) for query in asked])
    for done, condition in enumerate(counted(conditions, "condition"), 1):
        try:
            row = _scored(replies(condition) if done > 1 else bare, bare, seed) | {"chance": chance}
            struck = condition.demonstrations * (condition.graph == "same")
            row["elimination"] = np.mean([1 / (len(q.graph.edges) - struck) for q in asked])
        except TooFewDemonstrations as reason:
            row = {"questions": 0, "note": str(reason).split(". ")[0].rstrip(".") + "."}
        rows.append(condition._asdict() | {"note": None} | row)
        if on_progress:
            on_progress(done, len(conditions))
    table = pd.DataFrame(rows)
    return table[[*table.columns.drop("note"), "note"]]


def _conditions(counts: Sequence[int]) -> Iterator[_Condition]:
    yield _Condition(0)
    other = min(counts, key=lambda count: abs(count - _OTHER_TASK_COUNT))
    for graph in ("same", "different"):
        yield from (_Condition(count, graph, "same") for count in sorted(set(counts)))
        yield _Condition(other, graph, "other")


def _listed(subject: Subject, rng: np.random.Generator) -> Graph:
    """Edges of the subject's graph, numbered at random. All lists draw on the same few numbers, as
    the graph questions' do, so another graph's demonstrations use the query's names."""
    edges = draw_list(subject, rng)
    nodes = min(len(subject.source.nodes), 2 * subject.data.max_edges)
    numbers = rng.permutation(nodes)[np.unique(edges, return_inverse=True)[1]].reshape(-1, 2)
    return Graph(nodes, tuple((u, v) for u, v in numbers.tolist()), directed=True)


def _questions(graph: Graph, number: int) -> Iterator[Question]:
    """Both questions about an edge name it by its source, so neither is shown for the other."""
    for u, v in graph.edges:
        for task, truth in zip(_QUESTIONS, (v, u), strict=True):
            name = f"{number} {task} {u}"
            yield Question(
                task, graph, (u,), id=name, instruction="", text=name, edge_spans=(), truth=truth
            )


def _chosen(pool: Pool, query: Question, condition: _Condition, seed: int) -> Sequence[Question]:
    like = replace(query, task="predecessor") if condition.task == "other" else query
    selection = Selection(count=condition.demonstrations, graph=condition.graph or "any")
    return pool.choose(like, selection, seed=seed)


def _text(query: Question, shown: Sequence[Question], names: Sequence[str]) -> str:
    """A list is written once before the questions about it, and an empty line parts two lists."""
    text, last = "", None
    for question in (*shown, query):
        if question.graph != last:
            edges = (EDGE.format(u=names[u], v=names[v]) for u, v in question.graph.edges)
            text, last = text + "\n" * bool(text) + "".join(edges), question.graph
        (u,) = question.arguments
        ends = {"u": names[u], "v": names[dict(question.graph.edges)[u]]}
        asking, answer = _QUESTIONS[question.task]
        text += (asking if question is query else asking + answer).format(**ends)
    return text


def _scored(replies: pd.DataFrame, bare: pd.DataFrame, seed: int) -> dict[str, float]:
    change = stats.mean(replies["probability"] - bare["probability"], seed=seed)
    gains = (paired_gain(replies, bare), change) if replies is not bare else (stats.UNMEASURED,) * 2
    row: dict[str, float] = {"questions": len(replies)}
    row |= dict(zip(("accuracy", "ci_low", "ci_high"), accuracy(replies), strict=True))
    row |= {"copy": replies["copy"].mean(), "probability": replies["probability"].mean()}
    for name, gain in zip(("gain", "probability_gain"), gains, strict=True):
        row |= dict(zip((name, f"{name}_ci_low", f"{name}_ci_high"), gain, strict=True))
    return row
