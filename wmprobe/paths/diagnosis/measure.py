"""Context or weights: the same queries with the context true, emptied, renamed and rewired."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import nan
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.errors import require_positive
from wmprobe.families import by_task
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.diagnosis.altered_contexts import conflicting, on_other_nodes
from wmprobe.results import drawn
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.splits import SplitName
from wmprobe.tasks.verdicts import CORRECT, PathReply, Query, Successors, successors
from wmprobe.tasks.walkers import walker_scores

TESTS = (
    "true_context",
    "true_context_forks",
    "true_context_forced",
    "emptied_recalls",
    "emptied_says_no_path",
    "unrelated_recalls",
    "renamed",
    "renamed_forks",
    "renamed_forced",
    "follows_context",
    "follows_context_forks",
    "follows_context_forced",
    "follows_weights",
    "follows_neither",
)
_RECALL = ("emptied_recalls", "unrelated_recalls", "follows_weights")
Row = dict[str, Any]


@drawn
@by_task("known")
def diagnose(
    ckpt: Subject | str | PathLike[str],
    *,
    queries: int = 400,
    split: SplitName = "test",
    seed: int = 0,
    known: Any = None,
) -> pd.DataFrame:
    """Does a model take the graph from its context or from its weights?

    The same queries are asked with the context true, emptied, renamed, and rewired until it and the
    training graph have no right answer in common. The tests are wmprobe's own.

    Args:
        ckpt: A subject, or its folder.
        queries: The most to ask. They are reachable ones of two or more edges; in the task
            ``walk``, they are walks.
        split: Which queries to ask.
        seed: For the random draws and the intervals.
        known: In the task ``walk``: a graph that a language model is taken to know, such as
            ``"months"``.

    Returns:
        A row a ``test``: a share (``value``) of ``trials``, with ``ci_low`` and ``ci_high``, and as
        ``baseline`` what following listed edges blindly gets. Whole answers in a context also have
        ``best_walker``, the best score with no model. Where a test cannot apply, ``note`` says
        why. ``follows_context`` and ``follows_weights`` decide the question.

        In the task ``walk`` the tests are ``reads``, ``recalls``, and the two ``follows`` tests by
        ``exposures``: how often the walk has left the current node.
    """
    ckpt = as_subject(ckpt)
    require_positive(queries=queries)
    rng = np.random.default_rng(seed)
    table = ckpt.queries(split).query("reachable and length > 1")
    prompts = ckpt.prompts(table.iloc[rng.permutation(len(table))[:queries]])
    asked = [prompt.query for prompt in prompts]
    notes = dict.fromkeys(TESTS, "No query gave a trial of this kind.")
    if not prompts:
        rows, notes = {}, dict.fromkeys(TESTS, f"No {split} query has two or more edges.")
    elif not ckpt.in_context:
        answers = _Answers(ckpt, asked, ckpt.replies(prompts), seed)
        rows = {"emptied_recalls": answers.share(answers.right_on_graph())}
        notes = dict.fromkeys(TESTS, "A zero-shot model takes no context.")
    else:
        rows = _in_context(ckpt, asked, [prompt.context or [] for prompt in prompts], rng, seed)
        if reason := _why_no_recall(ckpt):
            notes |= dict.fromkeys(_RECALL, reason)
            rows = {test: row for test, row in rows.items() if test not in _RECALL}
    blank = {"value": nan, "ci_low": nan, "ci_high": nan, "baseline": nan, "trials": 0}
    records = [{"test": test, **blank, **rows.get(test, {})} for test in TESTS]
    table = pd.DataFrame([r | {"note": None if r["trials"] else notes[r["test"]]} for r in records])
    return table.reindex(columns=["test", *blank, "note", "best_walker"])


def _why_no_recall(ckpt: Subject) -> str | None:
    if ckpt.renamed:
        return "A renamed model never sees the nodes' own names, so it cannot recall the graph."
    if ckpt.source.generator is not None:
        return "A model trained on fresh graphs has no one graph to recall."
    return None


def _in_context(
    ckpt: Subject, asked: list[Query], own: list[Context], rng: np.random.Generator, seed: int
) -> dict[str, Row]:
    def ask(queries: Sequence[Query], contexts: Sequence[Context]) -> _Answers:
        replies = ckpt.replies(ckpt.prompts(queries, contexts=contexts))
        return _Answers(ckpt, queries, replies, seed)

    rows = ask(asked, own).against("true_context", own)
    emptied = ask(asked, [[]] * len(asked))
    rows["emptied_recalls"] = emptied.share(emptied.right_on_graph())
    if ckpt.format.no_path is not None:
        refusals = [reply == PathReply.of(None) for reply in emptied.replies]
        rows["emptied_says_no_path"] = emptied.share(refusals)
    nodes, task = ckpt.source.nodes, ckpt.paths
    moved, renamed = zip(
        *map(partial(on_other_nodes, nodes=nodes, rng=rng), asked, own), strict=True
    )
    if _why_no_recall(ckpt) is None:
        # No model is trained on an empty context. One about other nodes has the usual shape.
        kept = [i for i, q in enumerate(asked) if not task.solvable(q, successors(renamed[i]))]
        unrelated = ask([asked[i] for i in kept], [renamed[i] for i in kept])
        rows["unrelated_recalls"] = unrelated.share(unrelated.right_on_graph())
    rows |= replace(ask(moved, renamed), originals=asked).against("renamed", renamed)
    rewired = [
        conflicting(q, c, ckpt.graphs[q.graph], rng, task) for q, c in zip(asked, own, strict=True)
    ]
    contexts = list(filter(None, rewired))
    torn = ask([query for query, edges in zip(asked, rewired, strict=True) if edges], contexts)
    reads = torn.right(list(map(successors, contexts)))
    recalls = torn.right_on_graph() & (_why_no_recall(ckpt) is None)
    rows |= torn.against("follows_context", contexts)
    return rows | {
        "follows_weights": torn.share(recalls),
        "follows_neither": torn.share(~(reads | recalls)),
    }


@dataclass(frozen=True)
class _Answers:
    ckpt: Subject
    queries: Sequence[Query]
    replies: Sequence[PathReply]
    seed: int
    originals: Sequence[Query] = ()
    """The queries before renaming, which say what belongs together."""

    def right(self, truths: Sequence[Successors]) -> np.ndarray:
        """Every query has a path where it was drawn, so a refusal is never right."""
        verdicts = map(self.ckpt.paths.judge, self.queries, self.replies, truths)
        rows = zip(self.replies, verdicts, strict=True)
        return np.array([r.path is not None and v == CORRECT for r, v in rows], dtype=bool)

    def right_on_graph(self) -> np.ndarray:
        return self.right([self.ckpt.graphs[query.graph].adj for query in self.queries])

    def share(
        self, hits: Any, owners: Sequence[int] | None = None, baselines: Sequence[float] = ()
    ) -> Row:
        """``owners`` gives each trial's query, where a query has several or none."""
        groups = self.ckpt.units(self.originals or self.queries)
        groups = groups if owners is None else groups[list(owners)]
        estimate = stats.share(hits, groups=groups, seed=self.seed)
        baseline = float(np.mean(baselines)) if baselines else nan
        return estimate._asdict() | {"baseline": baseline, "trials": len(hits)}

    def against(self, test: str, contexts: Sequence[Context]) -> dict[str, Row]:
        """Whole answers, steps at forks and forced steps, with the contexts as the truth."""
        truths, task = list(map(successors, contexts)), self.ckpt.paths
        steps: dict[str, list[tuple[bool, int, float]]] = {"forks": [], "forced": []}
        for owner, (query, reply) in enumerate(zip(self.queries, self.replies, strict=True)):
            for fork, right, chance in task.choices(query, reply, truths[owner]):
                steps["forks" if fork else "forced"].append((right, owner, chance))
        rows = {f"{test}_{k}": self.share(*zip(*v, strict=True)) for k, v in steps.items() if v}
        walkers = list(map(partial(walker_scores, task=task), self.queries, truths))
        whole = self.share(self.right(truths), baselines=[blind for blind, *_ in walkers])
        whole["best_walker"] = pd.DataFrame(walkers, dtype=float).mean().max()
        return rows | {test: whole}


def diagnosis_verdict(table: pd.DataFrame) -> str:
    """Names one source only for over half of the answers, by the lower end of the interval."""
    low = table.set_index("test")["ci_low"].astype(float)
    if low["follows_context"] > 0.5:
        return "reads the graph from its context"
    if low["follows_weights"] > 0.5:
        return "recalls the graph from its weights"
    if low["follows_context"] > 0.1 and low["follows_weights"] > 0.1:
        return "draws on both its context and its weights"
    return "shows no reliable source of answers"


def path_sentence(table: pd.DataFrame, *, name: str) -> str:
    """The verdict, and the figures behind it."""
    rows = table.set_index("test")
    value, tried = rows["value"].astype(float), rows["trials"] > 0
    if tried["emptied_recalls"] and not tried["true_context"]:
        return (
            f"The {name} takes no context, so the {value['emptied_recalls']:.0%} of paths that it "
            "finds come from its weights."
        )
    if not tried["follows_context"]:
        return f"The {name} cannot be diagnosed: no query could be given conflicting answers."
    rest = (
        f", {value['follows_weights']:.0%} the graph and {value['follows_neither']:.0%} neither"
        if tried["follows_weights"]
        else " (it has no way to recall the graph)"
    )
    return (
        f"The {name} {diagnosis_verdict(table)}: it finds {value['true_context']:.0%} of paths in "
        f"a true context, and where context and training graph disagree, "
        f"{value['follows_context']:.0%} of its answers follow the context{rest}."
    )
