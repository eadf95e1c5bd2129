"""Read or recall: does a model take a walk's next step from the walk, or from its weights?"""

from dataclasses import replace
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from wmprobe.errors import NotApplicableError, UserError, require_positive
from wmprobe.graphs.source import as_source
from wmprobe.models.subject import Subject
from wmprobe.tasks.rollouts.base import Legal, Rollouts
from wmprobe.tasks.rollouts.stream import rollout_world
from wmprobe.tasks.rollouts.walk import allowed, exposures, permuted, successors
from wmprobe.tasks.task_data import TaskData
from wmprobe.walks.next_steps.measure import (
    as_trials,
    draw_rollouts,
    score_against,
    score_steps,
    share_of_steps,
    walks_and_length,
)

KNOWN_GRAPHS = ("months", "weekdays", "alphabet")
MOST_EXPOSURES = 3
"""The last row of a ``follows`` test counts this many or more."""
COLUMNS = ["test", "exposures", "value", "ci_low", "ci_high", "baseline", "trials", "graph", "note"]
_FOLLOWS = ("follows_context", "follows_weights")
_WALKS, _LAPS, _FEWEST_STEPS, _TRIES = 400, 4, 48, 200

Row = dict[str, Any]


def diagnose_walks(
    subject: Subject,
    *,
    known: Any = None,
    walks: int = _WALKS,
    split: str = "test",
    seed: int = 0,
) -> pd.DataFrame:
    """A row a ``test`` and count of ``exposures``: how often the walk has left the current node.

    ``value`` is the share of ``trials`` (steps) whose top token is right, with an interval that
    resamples walks; ``baseline`` is a blind guess at another node. A step back is left out.

    - ``reads``: on a graph never trained on, at nodes that the walk has left before. An induction
      head can do this.
    - ``recalls``: on the model's own graph, at nodes that the walk has not left.
    - ``follows_context`` and ``follows_weights``: on a graph that shares no edge with the model's
      own, the top token is legal in the walked graph, or in the model's own.

    A language model's own graph is one that it is taken to have ``known`` beforehand, by default
    ``months``. A large model gets fewer than ``walks``. ``note`` says why a test cannot apply.
    """
    require_positive(walks=walks)
    rng = np.random.default_rng([seed, 6])
    rows = [_reads(subject, walks, split, rng, seed)]
    try:
        task_data = own_world(subject, known)
    except NotApplicableError as reason:
        if known is not None:
            raise
        rows += [{"test": test, "note": str(reason)} for test in ("recalls", *_FOLLOWS)]
    else:
        rows += recall_rows(subject, task_data, walks, rng, seed)
    return as_table(rows)


def diagnose_known_graphs(subject: Subject, *, seed: int = 0) -> pd.DataFrame:
    """:func:`diagnose_walks`, and for a language model the same on each of :data:`KNOWN_GRAPHS`."""
    table, rows = diagnose_walks(subject, seed=seed), list[Row]()
    for name in KNOWN_GRAPHS if _speaks(subject) else ():
        if name in set(table.loc[table["test"] == "recalls", "graph"]):
            continue
        try:
            task_data = own_world(subject, name)
        except NotApplicableError as reason:
            rows.append({"test": "recalls", "graph": name, "note": str(reason)})
        else:
            rows += recall_rows(subject, task_data, _WALKS, np.random.default_rng([seed, 6]), seed)
    return as_table([*table.to_dict("records"), *rows])


def _speaks(subject: Subject) -> bool:
    """Whether it is a language model, which takes other names than its task's."""
    return getattr(getattr(subject.format, "tokenizer", None), "is_language", False)


def as_table(rows: list[Row]) -> pd.DataFrame:
    blank = dict.fromkeys(COLUMNS, nan) | {"trials": 0, "graph": None, "note": None}
    return pd.DataFrame([blank | row for row in rows]).astype({"exposures": "Int64"})


def own_world(subject: Subject, known: Any = None) -> TaskData:
    """The graphs that the model could recall. A name of several tokens is refused."""
    speaks = _speaks(subject)
    if known is None and subject.source.generator is not None:
        raise NotApplicableError("A model trained on fresh graphs has no one graph to recall.")
    if subject.renamed and not speaks:
        raise NotApplicableError(
            "A renamed model never sees the nodes' own names, so it cannot recall the graph."
        )
    task_data = subject.task_data
    if known is not None or subject.renamed:
        if not speaks:
            raise UserError("Only a language model knows other graphs than its own. Drop known.")
        source = as_source(KNOWN_GRAPHS[0] if known is None else known, fresh=False)
        task_data = rollout_world(source, subject.data, seed=subject.seed)
    try:
        dict(subject.format.names(task_data.source.nodes))
    except UserError as error:
        raise NotApplicableError(
            f"The model cannot say {task_data.source.name}. {error}"
        ) from error
    return task_data


def _drawn(
    subject: Subject, task_data: TaskData, most: int, split: str, rng: np.random.Generator
) -> tuple[Rollouts, Legal]:
    """A few laps say all that there is to say, however long a walk the model could read."""
    length = min(subject.data.max_length, max(_FEWEST_STEPS, _LAPS * len(task_data.source.nodes)))
    walks = min(most, max(8, walks_and_length(subject, None, length)[0] // 3))
    return draw_rollouts(subject, walks, length, rng, split=split, task_data=task_data)


def _row(test: str, hits: np.ndarray, legal: Legal, where: np.ndarray, seed: int) -> Row:
    if not (where := where & legal.scored).any():
        return {"test": test, "note": "No step gave a trial of this kind."}
    measured = {"baseline": legal.chance[where].mean(), "trials": int(where.sum())}
    return {"test": test, **share_of_steps(hits, where, seed)._asdict(), **measured}


def _reads(subject: Subject, most: int, split: str, rng: np.random.Generator, seed: int) -> Row:
    walks, legal = _drawn(subject, subject.task_data, most, split, rng)
    novel = np.ones(len(walks), dtype=bool)
    if not subject.renamed and subject.source.generator is None:
        orders = rng.random((len(walks), len(subject.source.nodes))).argsort(axis=1)
        novel = _never_trained_on(subject.task_data, walks.graph, orders)
        walks, legal = permuted(walks, legal, orders)
    if not novel.any():
        return {"test": "reads", "note": "However its nodes are renamed, it is a training graph."}
    scores = score_steps(subject.runner, as_trials(subject, walks, legal, rng))
    shown = novel[:, None] & (exposures(walks, but=legal.left_out) > 0)
    return _row("reads", scores.accuracy, legal, shown, seed) | {"graph": subject.source.name}


def _never_trained_on(task_data: TaskData, graph: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """Whether each renamed graph differs from all of the task's."""
    arcs = list(map(task_data.source.arcs, range(len(task_data.source.graphs))))

    def content(pairs: np.ndarray) -> bytes:
        return np.sort(pairs[:, 0] * task_data.topology.width + pairs[:, 1]).tobytes()

    own = set(map(content, arcs))
    return np.array([content(o[arcs[g]]) not in own for g, o in zip(graph, orders, strict=True)])


def recall_rows(
    subject: Subject, task_data: TaskData, most: int, rng: np.random.Generator, seed: int
) -> list[Row]:
    """``recalls`` and the ``follows`` tests, on graphs whose names the model knows."""
    walks, legal = _drawn(subject, task_data, most, "test", rng)
    bare = walks if walks.listed is None else replace(walks, listed=walks.listed[:, :0])
    truth = _in_graph(task_data, walks, legal)
    recalled = score_steps(subject.runner, as_trials(subject, bare, truth, rng, known=task_data))
    rows = [_row("recalls", recalled.accuracy, truth, exposures(bare) == 0, seed)]
    rows[0]["exposures"] = 0

    walks, legal = permuted(walks, legal, _contradicting(task_data, walks.graph, rng))
    truths = dict(zip(_FOLLOWS, (legal, _in_graph(task_data, walks, legal)), strict=True))
    trials = as_trials(subject, walks, legal, rng, known=task_data)
    scores = score_against(subject.runner, trials, truths)
    torn = legal.scored & truths["follows_weights"].scored
    for onward in np.moveaxis(legal.symbols, 2, 0):
        torn &= (onward < 0) | (truths["follows_weights"].symbols != onward[..., None]).all(axis=2)
    counts = np.minimum(exposures(walks), MOST_EXPOSURES)
    for test, truth in truths.items():
        rows += [
            _row(test, scores[test].accuracy, truth, torn & (counts == n), seed) | {"exposures": n}
            for n in np.unique(counts[torn]).tolist()
        ] or [{"test": test, "note": "No renaming of this graph contradicts it at any step."}]
    return [row | {"graph": task_data.source.name} for row in rows]


def _in_graph(task_data: TaskData, walks: Rollouts, legal: Legal) -> Legal:
    """What the task's own graphs allow at the walks' nodes, whatever was walked or listed."""
    onward = successors(task_data.topology, walks.graph, walks.nodes[:, :-1])
    return allowed(walks, onward, legal.left_out, task_data.topology.width)


def _contradicting(task_data: TaskData, graph: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """``[row, node]``: renamings under which a graph shares no edge with itself, or few where that
    cannot be, as in a star. Steps at which the two graphs agree are not scored."""
    width, orders = task_data.topology.width, []
    for index in graph:
        arcs, order = task_data.source.arcs(index), rng.permutation(width)
        codes = arcs @ [width, 1]
        shared = arcs[np.isin(order[arcs] @ [width, 1], codes)]
        for _ in range(_TRIES * (len(arcs) < 10 * _TRIES)):
            if not len(shared):
                break
            one, other = rng.choice(shared.ravel()), rng.integers(width)
            swapped = order.copy()
            swapped[[one, other]] = order[[other, one]]
            if len(left := arcs[np.isin(swapped[arcs] @ [width, 1], codes)]) <= len(shared):
                order, shared = swapped, left
        orders.append(order)
    return np.stack(orders)


def walk_verdict(table: pd.DataFrame) -> str:
    """Names a source only for over half of the steps, by the lower end of the interval, and only
    where that is above a blind guess."""
    first = table.drop_duplicates("test").set_index("test")
    reads, recalls = (
        first.at[test, "ci_low"] > max(0.5, first.at[test, "baseline"])
        for test in ("reads", "recalls")
    )
    if reads and recalls:
        return "both reads and recalls"
    if reads or recalls:
        return "reads the graph from the walk" if reads else "recalls the graph from its weights"
    return "neither reads nor recalls reliably"


def walk_sentence(table: pd.DataFrame, *, name: str = "model") -> str:
    """What a table from :func:`diagnose_walks` shows."""
    places = {
        "reads": "on a new graph, at nodes that the walk has left before, which an induction head "
        "can do",
        "recalls": "on {graph}, at nodes that the walk has not left",
    }
    found = [
        f"{row.value:.0%} of steps (chance {row.baseline:.0%}) "
        + places[row.test].format(graph=row.graph)
        for row in table.drop_duplicates("test").itertuples()
        if row.test in places and row.trials
    ]
    if not found:
        return f"The {name} cannot be diagnosed: no step gave a trial."
    return f"The {name} {walk_verdict(table)}: its top token is legal at {'; and at '.join(found)}."


def diagnose_walk_model(
    subject: Subject, *, queries: int, split: str, seed: int, known: Any
) -> pd.DataFrame:
    """``wmprobe.diagnose``, in the task ``walk``."""
    require_positive(queries=queries)
    return diagnose_walks(subject, known=known, walks=queries, split=split, seed=seed)
