"""Context or weights: the same queries with the context true, emptied, renamed and rewired."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import nan
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import require_positive
from wmprobe.families import by_task
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.diagnosis import nulls
from wmprobe.paths.diagnosis.altered_contexts import conflicting, on_other_nodes
from wmprobe.paths.diagnosis.verdict import sourcing
from wmprobe.paths.reconstruction.rivals import Rivals
from wmprobe.results import drawn
from wmprobe.tasks.answers import truths
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.splits import SplitName
from wmprobe.tasks.verdicts import CORRECT, PathReply, Query, Successors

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
_NULL = ("null", "gain_ci_low", "gain_ci_high")
_PHRASES = {
    "context": "reads the graph from its context",
    "weights": "recalls the graph from its weights",
    "both": "draws on both its context and its weights",
    "neither": "shows no reliable source of answers",
}
Row = dict[str, Any]


@drawn
@checked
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
        why. The three ``follows`` tests decide the question. Each has a ``null``: its share if the
        answers that do not follow the other source were guesses. ``gain_ci_low`` and
        ``gain_ci_high`` bound the paired lead over that.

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
        answers = _Answers(ckpt, prompts, ckpt.replies(prompts), seed)
        right = answers.right_on_graph()
        null = nulls.blind_on_graph(ckpt.paths, asked, answers.graphs, seed)
        rows = {"emptied_recalls": answers.beside(right, null)}
        notes = dict.fromkeys(TESTS, "A zero-shot model takes no context.")
    elif ckpt.own_examples:
        # Each prompt brings another graph, so a right answer can only follow the context.
        answers = _Answers(ckpt, prompts, ckpt.replies(prompts), seed)
        rows = answers.against("true_context", Rivals(ckpt, seed=seed))
        rows["follows_context"] = answers.shares(can_recall=False)["follows_context"]
        notes = dict.fromkeys(TESTS, "The model is asked its own examples only.")
    else:
        rows = _in_context(ckpt, asked, [prompt.context or [] for prompt in prompts], rng, seed)
        if reason := _why_no_recall(ckpt):
            notes |= dict.fromkeys(_RECALL, reason)
            rows = {test: row for test, row in rows.items() if test not in _RECALL}
    blank = {"value": nan, "ci_low": nan, "ci_high": nan, "baseline": nan, "trials": 0}
    records = [{"test": test, **blank, **rows.get(test, {})} for test in TESTS]
    table = pd.DataFrame([r | {"note": None if r["trials"] else notes[r["test"]]} for r in records])
    return table.reindex(columns=["test", *blank, "note", "best_walker", *_NULL])


def _why_no_recall(ckpt: Subject) -> str | None:
    if ckpt.renamed:
        return "A renamed model never sees the nodes' own names, so it cannot recall the graph."
    if ckpt.fresh_graphs:
        return "A model trained on fresh graphs has no one graph to recall."
    return None


def _in_context(
    ckpt: Subject, asked: list[Query], own: list[Context], rng: np.random.Generator, seed: int
) -> dict[str, Row]:
    def ask(queries: Sequence[Query], contexts: Sequence[Context]) -> _Answers:
        prompts = ckpt.prompts(queries, contexts=contexts)
        return _Answers(ckpt, prompts, ckpt.replies(prompts), seed)

    rivals = Rivals(ckpt, seed=seed)
    rows = ask(asked, own).against("true_context", rivals)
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
        kept = [i for i, q in enumerate(asked) if not task.solvable(q, ckpt.truth(renamed[i]))]
        unrelated = ask([asked[i] for i in kept], [renamed[i] for i in kept])
        rows["unrelated_recalls"] = unrelated.share(unrelated.right_on_graph())
    rows |= replace(ask(moved, renamed), originals=asked).against("renamed", rivals)
    rewired = [
        conflicting(q, c, ckpt.graphs[q.graph], rng, task, ckpt.truth)
        for q, c in zip(asked, own, strict=True)
    ]
    contexts = list(filter(None, rewired))
    torn = ask([query for query, edges in zip(asked, rewired, strict=True) if edges], contexts)
    rows |= torn.against("follows_context", rivals)
    for test, row in torn.shares(can_recall=_why_no_recall(ckpt) is None).items():
        rows[test] = row | rows.get(test, {})
    return rows


@dataclass(frozen=True)
class _Answers:
    ckpt: Subject
    prompts: Sequence[PathPrompt]
    replies: Sequence[PathReply]
    seed: int
    originals: Sequence[Query] = ()
    """The queries before renaming, which say what belongs together."""

    @cached_property
    def queries(self) -> list[Query]:
        return [prompt.query for prompt in self.prompts]

    @cached_property
    def contexts(self) -> list[Successors]:
        return truths(self.prompts, self.ckpt.graphs)

    @cached_property
    def graphs(self) -> list[Successors]:
        return truths([replace(p, context=None) for p in self.prompts], self.ckpt.graphs)

    def right(self, edges: Sequence[Successors]) -> np.ndarray:
        """Every query has a path where it was drawn, so a refusal is never right."""
        verdicts = map(self.ckpt.paths.judge, self.queries, self.replies, edges)
        rows = zip(self.replies, verdicts, strict=True)
        return np.array([r.path is not None and v == CORRECT for r, v in rows], dtype=bool)

    def right_on_graph(self) -> np.ndarray:
        return self.right(self.graphs)

    def share(
        self, hits: Any, owners: Sequence[int] | None = None, baselines: Sequence[float] = ()
    ) -> Row:
        """``owners`` gives each trial's query, where a query has several or none."""
        groups = self.ckpt.units(self.originals or self.queries)
        groups = groups if owners is None else groups[list(owners)]
        estimate = stats.share(hits, groups=groups, seed=self.seed)
        baseline = float(np.mean(baselines)) if baselines else nan
        return estimate._asdict() | {"baseline": baseline, "trials": len(hits)}

    def beside(self, hits: np.ndarray, null: np.ndarray) -> Row:
        """A share, and its paired lead over each answer's chance."""
        groups = self.ckpt.units(self.queries)
        _, *lead = stats.difference(hits, null, groups=groups, seed=self.seed)
        chance = float(null.mean()) if len(null) else nan
        return self.share(hits) | dict(zip(_NULL, (chance, *lead), strict=True))

    def shares(self, *, can_recall: bool) -> dict[str, Row]:
        """Where the context and the graph have no right answer in common."""
        reads, recalls = self.right(self.contexts), self.right_on_graph() & can_recall
        guessed = nulls.guessed(
            self.ckpt.paths, self.queries, self.contexts, self.graphs, self.seed
        )
        guessed[:, nulls.GRAPH] *= can_recall
        blind = np.full(len(reads), 1 - guessed[0].sum())
        return {
            "follows_context": self.beside(reads, nulls.by_chance(guessed, nulls.CONTEXT, recalls)),
            "follows_weights": self.beside(recalls, nulls.by_chance(guessed, nulls.GRAPH, reads)),
            "follows_neither": self.beside(~(reads | recalls), blind),
        }

    def against(self, test: str, rivals: Rivals) -> dict[str, Row]:
        """Whole answers, steps at forks and forced steps, with the contexts as the truth."""
        task = self.ckpt.paths
        steps: dict[str, list[tuple[bool, int, float]]] = {"forks": [], "forced": []}
        for owner, (query, reply) in enumerate(zip(self.queries, self.replies, strict=True)):
            for fork, right, chance in task.choices(query, reply, self.contexts[owner]):
                steps["forks" if fork else "forced"].append((right, owner, chance))
        rows = {f"{test}_{k}": self.share(*zip(*v, strict=True)) for k, v in steps.items() if v}
        walkers = rivals.scores(self.prompts)
        whole = self.share(self.right(self.contexts), baselines=list(walkers["blind_walker"]))
        whole["best_walker"] = walkers.mean().max()
        return rows | {test: whole}


def path_sentence(table: pd.DataFrame, *, name: str) -> str:
    """The verdict, and the figures behind it."""
    if "null" not in table:
        return f"The {name} was diagnosed with no null. Diagnose it again, or resume its job."
    rows, word = table.set_index("test"), sourcing(table).word
    value, null, tried = rows["value"], rows["null"], rows["trials"] > 0
    if word not in _PHRASES:
        return f"The {name} cannot be diagnosed: no query could be given conflicting answers."

    def share(test: str) -> str:
        return f"{value[test]:.0%} ({null[test]:.0%} by chance)"

    if not tried["true_context"]:
        found = f"it takes no context, and finds {share('emptied_recalls')} of paths"
        return f"The {name} {_PHRASES[word]}: {found}."
    if not tried["follows_weights"]:
        found = f"{share('follows_context')} of its answers follow the context"
        return f"The {name} {_PHRASES[word]}: {found}, and it has no way to recall the graph."
    rest = f", {share('follows_weights')} the graph and {share('follows_neither')} neither"
    return (
        f"The {name} {_PHRASES[word]}. Where context and training graph disagree, "
        f"{share('follows_context')} of its answers follow the context{rest}."
    )
