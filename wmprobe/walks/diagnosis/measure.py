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
from wmprobe.tasks.rollouts.rules import Rules, all_fail, among_visited, best_rule, walk_guesses
from wmprobe.tasks.rollouts.stream import rollout_world
from wmprobe.tasks.rollouts.walk import allowed, exposures, permuted, successors
from wmprobe.tasks.task_data import TaskData
from wmprobe.walks.next_steps.measure import (
    StepScores,
    Trials,
    as_trials,
    columns,
    draw_rollouts,
    mean_at,
    score_against,
    score_steps,
    share_of_steps,
    walks_and_length,
)
from wmprobe.walks.next_steps.verdict import FEWEST_HARD, MARGIN, takes_format

KNOWN_GRAPHS = ("months", "weekdays", "alphabet")
MOST_EXPOSURES = 3
"""The last row of a ``follows`` test counts this many or more."""
COLUMNS = ["test", "exposures", "value", "ci_low", "ci_high", "baseline", "trials", "graph", "note"]
COLUMNS += ["best_rule", "hard_value", "hard_ci_low", "hard_ci_high", "hard_baseline"]
COLUMNS += ["hard_trials", "covered"]
_FOLLOWS = ("follows_context", "follows_weights")
_WALKS, _FEWEST_WALKS, _LAPS, _FEWEST_STEPS, _TRIES = 400, 16, 4, 48, 200
_FINDINGS = {
    ("reads", "recalls"): "both reads and recalls",
    ("reads",): "reads the graph from the walk",
    ("recalls",): "recalls the graph from its weights",
    (): "neither reads nor recalls reliably",
}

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

    ``reads`` and ``recalls`` stand beside the ``best_rule`` that looks up no edge, such as saying a
    recent or a common node. ``hard_value`` is the share of the ``hard_trials``, where all such
    rules fail. ``covered`` is the share of the neighbours that it ranks above every other node.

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


def draw_laps(
    subject: Subject,
    task_data: TaskData,
    most: int,
    split: str,
    rng: np.random.Generator,
    fewest: int = _FEWEST_WALKS,
) -> tuple[Rollouts, Legal]:
    """A few laps say all that there is to say, however long a walk the model could read."""
    length = min(subject.data.max_length, max(_FEWEST_STEPS, _LAPS * len(task_data.source.nodes)))
    walks = min(most, max(fewest, walks_and_length(subject, None, length)[0] // 3))
    return draw_rollouts(subject, walks, length, rng, split=split, task_data=task_data)


def _row(subject: Subject, scores: StepScores, legal: Legal, where: np.ndarray, seed: int) -> Row:
    if not (where := where & legal.scored).any():
        return {"note": "No step gave a trial of this kind."}
    if not takes_format(subject, named := scores.named[where].mean()):
        return {"note": f"It does not take this format: {named:.0%} of its top tokens are nodes."}
    measured = {"baseline": legal.chance[where].mean(), "trials": int(where.sum())}
    return share_of_steps(scores.accuracy, where, seed)._asdict() | measured


def _against_rules(
    subject: Subject, trials: Trials, rules: Rules, where: np.ndarray, seed: int
) -> Row:
    """Where the rules fail, a guess among the nodes visited so far may still beat a blind one."""
    scores, legal = score_steps(subject.runner, trials), trials.legal
    if "note" in (row := _row(subject, scores, legal, where, seed)):
        return row
    where = where & legal.scored
    hard, guesses = (
        where & all_fail(rules, legal),
        (legal.chance, among_visited(trials.rollouts, legal)),
    )
    row |= {"best_rule": best_rule(rules, legal, where)[where].mean()}
    row |= columns("hard_value", share_of_steps(scores.accuracy, hard, seed), "hard_")
    row |= {"hard_baseline": max(mean_at(own, hard) for own in guesses), "hard_trials": hard.sum()}
    return row | {"covered": scores.covered[where].mean()}


def _reads(subject: Subject, most: int, split: str, rng: np.random.Generator, seed: int) -> Row:
    walks, legal = draw_laps(subject, subject.task_data, most, split, rng)
    novel = np.ones(len(walks), dtype=bool)
    if not subject.renamed and subject.source.generator is None:
        orders = rng.random((len(walks), len(subject.source.nodes))).argsort(axis=1)
        novel = _never_trained_on(subject.task_data, walks.graph, orders)
        walks, legal = permuted(walks, legal, orders)
    if not novel.any():
        return {"test": "reads", "note": "However its nodes are renamed, it is a training graph."}
    shown = novel[:, None] & (exposures(walks, but=legal.left_out) > 0)
    rules = walk_guesses(walks, legal, by_name=False)
    row = _against_rules(subject, as_trials(subject, walks, legal, rng), rules, shown, seed)
    return {"test": "reads", "graph": subject.source.name} | row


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
    walks, legal = draw_laps(subject, task_data, most, "test", rng)
    bare = walks if walks.listed is None else replace(walks, listed=walks.listed[:, :0])
    truth = _in_graph(task_data, walks, legal)
    trials = as_trials(subject, bare, truth, rng, known=task_data)
    rules = walk_guesses(bare, truth, by_name=True)
    recalled = _against_rules(subject, trials, rules, exposures(bare) == 0, seed)
    rows = [{"test": "recalls", "exposures": 0} | recalled]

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
            {"test": test, "exposures": n}
            | _row(subject, scores[test], truth, torn & (counts == n), seed)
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


def tested(table: pd.DataFrame) -> pd.DataFrame:
    """The rows ``reads`` and ``recalls`` that have trials, by their test. Of several known graphs
    it is the one that is recalled most clearly: a model need not know them all."""
    rows = table[table["test"].isin(["reads", "recalls"]) & (table["trials"] > 0)]
    clearest = (rows["best_rule"] - rows["ci_low"]).to_numpy(dtype=float).argsort(kind="stable")
    return rows.iloc[clearest].drop_duplicates("test").set_index("test").sort_index()


def sources(table: pd.DataFrame) -> tuple[str, ...]:
    """The tests at which it beats the best rule, or a guess at the steps where all rules fail."""
    return tuple(
        str(row.Index)
        for row in tested(table).itertuples()
        if row.ci_low > row.best_rule + MARGIN
        or (row.hard_trials >= FEWEST_HARD and row.hard_ci_low > row.hard_baseline + MARGIN)
    )


def walk_sentence(table: pd.DataFrame, *, name: str = "model") -> str:
    """What a table from ``diagnose`` on walks shows."""
    places = {
        "reads": "on a new graph, at nodes that the walk has left before, which an induction head "
        "can do",
        "recalls": "on {graph}, at nodes that the walk has not left",
    }
    found = [
        f"{row.value:.0%} of steps (a rule with no model, {row.best_rule:.0%}) "
        + places[row.Index].format(graph=row.graph)
        for row in tested(table).itertuples()
    ]
    if not found:
        return f"The {name} was not tested. {table['note'].iloc[0]}"
    verdict = _FINDINGS[sources(table)]
    return f"The {name} {verdict}: its top token is legal at {'; and at '.join(found)}."


def diagnose_walk_model(
    subject: Subject, *, queries: int, split: str, seed: int, known: Any
) -> pd.DataFrame:
    """``wmprobe.diagnose``, in the task ``walk``."""
    require_positive(queries=queries)
    return diagnose_walks(subject, known=known, walks=queries, split=split, seed=seed)
