"""The graph that a model's answers walk, and how often those answers are right."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from math import nan
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.families import by_task
from wmprobe.graphs.source import Node
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.reconstruction.comparison import NO_PATH, WITH_PATH, compare
from wmprobe.paths.reconstruction.rivals import WALKERS, Rivals
from wmprobe.results import Result, drawn
from wmprobe.tasks.answers import objects, tabulate, truths
from wmprobe.tasks.prompts import PathPrompt, cut_contexts
from wmprobe.tasks.rules import RULES
from wmprobe.tasks.splits import SplitName
from wmprobe.tasks.verdicts import CORRECT, VERDICTS, Query
from wmprobe.tasks.walkers import lookahead

GraphEdge = tuple[int, Node, Node]
"""The graph's number, then the edge."""
MOST_EDGES = 300


@drawn
@checked
@by_task("walks", "length")
def reconstruct(
    ckpt: Subject | str | PathLike[str],
    *,
    graph: Any = None,
    split: SplitName = "test",
    temperature: float = 0.0,
    seed: int = 0,
    walks: int | None = None,
    length: int | None = None,
    balanced: bool = False,
    max_edges: int | None = None,
) -> pd.DataFrame:
    """Score a model's answers, and compare the edges that they walk with the graph.

    The method is that of "Do LLMs Learn Graph Representations Without Context?", with baselines
    added.

    Args:
        ckpt: A subject, or its folder.
        graph: Ask about this graph instead, as ``Subject.on`` does.
        split: Which queries to ask.
        temperature: 0 takes the top token, and more samples.
        seed: For the sampling, the baselines and the intervals.
        walks: In the tasks ``walk`` and ``moves``: how many random sequences the model reads.
        length: In those tasks: the steps of each.
        balanced: Draw contexts so that every lookahead that a length allows is equally common
            (after Saparov et al., "Transformers Struggle to Learn to Search").
        max_edges: List this many edges in a context, whatever the model was trained on; at most
            300. A model with learned positions must have room for them.

    Returns:
        A row a ``length``. ``accuracy``, with ``ci_low`` and ``ci_high``, is on the ``queries``
        that have a path. ``no_path_accuracy`` is on those that have none, and ``rewired_accuracy``
        on those whose context has lost its path. ``tail_accuracy`` is on the queries that ended a
        training path, and ``novel_accuracy`` on the rest. ``fork_accuracy`` and ``forced_accuracy``
        are on single steps, with and without a wrong turn on offer. The ``verdict_*`` columns count
        the verdicts.

        ``best_walker`` is the accuracy of the best rule that has no model. Each rule has its column
        too: ``blind_walker``, ``dead_end_walker`` and ``rule_*``. ``hard_accuracy`` is on the
        ``hard_queries``, which every rule fails.

        ``missing_edges`` and ``invented_edges``, with their ``missing_rate`` and ``invented_rate``,
        are counted against the ``reference_edges``: those seen in training, or all if ``graph`` is
        given or nothing is known of training. ``oracle_missing_edges`` is what right answers miss,
        and ``invented_but_real`` counts invented edges that the graph has.

        With ``balanced``, a row is a ``lookahead``: ``queries``, ``accuracy``, its interval and
        ``best_walker``. In the tasks ``walk`` and ``moves``, a row is a band of steps so far, from
        ``length`` to ``length_to``. ``accuracy`` is how often the top token is legal and
        ``legal_mass`` the probability on legal tokens, beside ``chance`` and, on ``walk``, the
        ``counter``: a table of the steps seen so far.
    """
    ckpt = with_contexts(as_subject(ckpt), balanced=balanced, max_edges=max_edges)
    found = reconstruction(ckpt, graph=graph, split=split, temperature=temperature, seed=seed)
    return found.by_lookahead if balanced else found.by_length


def with_contexts(ckpt: Subject, *, balanced: bool, max_edges: int | None) -> Subject:
    if max_edges is not None and max_edges > MOST_EDGES:
        raise UserError(f"max_edges is at most {MOST_EDGES}, not {max_edges:,}.")
    ckpt = ckpt.with_balanced_contexts() if balanced else ckpt
    return ckpt if max_edges is None else ckpt.with_max_edges(max_edges)


@checked
def reconstruction(
    ckpt: Subject | str | PathLike[str],
    *,
    graph: Any = None,
    split: SplitName = "test",
    temperature: float = 0.0,
    seed: int = 0,
) -> "Reconstruction":
    """As :func:`reconstruct` on a task that asks for paths, with every answer and edge kept.

    Args:
        ckpt: A subject, or its folder.
        graph: Ask about this graph instead, as ``Subject.on`` does.
        split: Which queries to ask.
        temperature: 0 takes the top token, and more samples.
        seed: For the sampling, the baselines and the intervals.

    Returns:
        ``by_length`` and ``by_lookahead``, the tables of :func:`reconstruct`; ``overall``, one row
        over all lengths; ``answers``, as from ``Subject.answer``; and ``edges``, with each edge's
        ``graph``, ``source``, ``target`` and ``status``. ``against_rules`` is the paired comparison
        on which the verdict "Solves the task?" rests.
    """
    ckpt = as_subject(ckpt)
    ckpt = ckpt if graph is None else ckpt.on(graph, seed=seed)
    queries = ckpt.queries(split)
    prompts = ckpt.prompts(queries)
    truth = truths(prompts, ckpt.graphs)
    replies = ckpt.replies(prompts, temperature=temperature, seed=seed)
    rng = np.random.default_rng(seed)
    task, asked = ckpt.paths, [prompt.query for prompt in prompts]
    oracle = [task.walk(query, edges, rng) for query, edges in zip(asked, truth, strict=True)]
    answers = tabulate(prompts, replies, truth).assign(
        tail=queries["tail"],
        steps=objects(reply.steps for reply in replies),
        choices=objects(map(task.choices, asked, replies, truth)),
        oracle=objects(list(pairwise(walk or ())) for walk in oracle),
    )
    rivals, paths = Rivals(ckpt, seed=seed), np.flatnonzero(answers["reachable"])
    answers = answers.join(rivals.scores([prompts[row] for row in paths]).set_axis(paths)).assign(
        right=answers["verdict"] == CORRECT,
        hard=answers["reachable"] & np.array(rivals.hard(prompts), dtype=bool),
        lookahead=[
            nan if prompt.context is None else lookahead(prompt.query, edges, task=task)
            for prompt, edges in zip(prompts, truth, strict=True)
        ],
        cut=_notices_cuts(ckpt, prompts, answers["reachable"].tolist(), temperature, seed),
    )

    def ask(further: Sequence[PathPrompt]) -> pd.Series:
        said = ckpt.replies(further, temperature=temperature, seed=seed)
        return tabulate(further, said, truths(further, ckpt.graphs))["verdict"] == CORRECT

    compared = partial(compare, rivals, prompts, answers, ask if split == "test" else None)
    return Reconstruction(ckpt, answers, seed, compared)


def before_and_after(before: Subject, after: "Reconstruction", *, seed: int = 0) -> pd.DataFrame:
    """What training on the graph added: the same queries' accuracy ``before`` and ``after``, and
    the paired ``gain`` with its interval."""
    answers, prompts = after.answers, before.prompts(after.answers)
    earlier = tabulate(prompts, before.replies(prompts), truths(prompts, before.graphs))
    rows = []
    for kind, reachable in ((WITH_PATH, True), (NO_PATH, False)):
        asked = answers[answers["reachable"] == reachable]
        was, now = ((own["verdict"] == CORRECT)[asked.index] for own in (earlier, answers))
        groups = before.units(prompts[row].query for row in asked.index)
        gain = stats.difference(now, was, groups=groups, seed=seed) if len(asked) else ()
        rows.append((kind, len(asked), was.mean(), now.mean(), *(gain or stats.UNMEASURED)))
    gains = ["gain", "gain_ci_low", "gain_ci_high"]
    return pd.DataFrame(rows, columns=["queries", "trials", "before", "after", *gains])


def _notices_cuts(
    ckpt: Subject,
    prompts: Sequence[PathPrompt],
    reachable: list[bool],
    temperature: float,
    seed: int,
) -> np.ndarray:
    """For each reachable query, whether the model says ``[NP]`` once an edge is rewired away."""
    noticed = np.full(len(prompts), nan)
    can_refuse = ckpt.format.no_path is not None
    if ckpt.data.lists_part and can_refuse and any(reachable) and not ckpt.own_examples:
        rows = [row for row, has_path in enumerate(reachable) if has_path]
        queries, names = [prompts[row].query for row in rows], len(ckpt.format.free_names)
        cut = cut_contexts(ckpt.task_data, queries, seed=seed, names=names)
        rows = [row for row, context in zip(rows, cut, strict=True) if context]
        asked = ckpt.prompts([prompts[row].query for row in rows], contexts=list(filter(None, cut)))
        replies = ckpt.replies(asked, temperature=temperature, seed=seed)
        noticed[rows] = [reply.well_formed and reply.path is None for reply in replies]
    return noticed


@dataclass(frozen=True, eq=False)
class Reconstruction(Result):
    """A model's answers to a split's queries, and the tables that follow from them."""

    _shown = ("overall", "by_length", "edges", "answers")
    _ckpt: Subject
    _answers: pd.DataFrame
    _seed: int
    _compare: Callable[[], pd.DataFrame]

    @property
    def answers(self) -> pd.DataFrame:
        """A row a query, as from ``Subject.answer``."""
        return self._answers.loc[:, :"tail"]

    @cached_property
    def by_length(self) -> pd.DataFrame:
        rows = [{"length": n, **self._score(part)} for n, part in self._answers.groupby("length")]
        return pd.DataFrame(rows)

    @cached_property
    def by_lookahead(self) -> pd.DataFrame:
        """With a context: a row for each number of steps that a search must look ahead."""
        paths = self._answers[self._answers["reachable"]]
        rows = [
            {
                "lookahead": int(steps),
                "queries": len(part),
                **self._share("accuracy", "", part, part["right"]),
                "best_walker": part[list(WALKERS)].mean().max(),
            }
            for steps, part in paths.groupby("lookahead")
        ]
        columns = ["lookahead", "queries", "accuracy", "ci_low", "ci_high", "best_walker"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """One row, over all lengths."""
        return pd.DataFrame([self._score(self._answers)])

    @cached_property
    def against_rules(self) -> pd.DataFrame:
        """A row for each kind of ``queries``: the model's ``accuracy`` on so many ``trials``, the
        ``control`` that a ``rule`` scores on the same, and the paired ``gain``, with intervals.

        On ``all`` queries, and on those ``with a path`` and ``with no path``, the rule is the best.
        The ``hard`` ones are those that every rule fails, drawn until there are 150 or no more turn
        up, and the ``easy`` ones a sample of the others. There it is the better of two
        walkers with other habits, ``lucky`` and ``contrary``.
        """
        return self._compare()

    @cached_property
    def edges(self) -> pd.DataFrame:
        """A row an edge, with its ``status``: recovered, missing, invented, ``real but unseen``
        (walked, and in the graph, but not seen in training) or ``unseen`` (neither)."""
        walked, seen = self._walked(self._answers, "steps"), self._reference(self._answers)
        real = self._edges(
            (index, *edge)
            for index in set(self._answers["graph"])
            for edge in self._ckpt.graphs[index].edges
        )
        status = dict.fromkeys(real, "unseen") | dict.fromkeys(seen, "missing")
        for edge in walked:
            status[edge] = (
                "recovered" if edge in seen else "real but unseen" if edge in real else "invented"
            )
        order = sorted(status, key=repr)
        return pd.DataFrame(
            {
                "graph": [edge[0] for edge in order],
                "source": objects(edge[1] for edge in order),
                "target": objects(edge[2] for edge in order),
                "status": [status[edge] for edge in order],
            }
        )

    def _edges(self, edges: Any) -> set[GraphEdge]:
        """An undirected edge counts once, whichever way it was walked."""
        graphs = self._ckpt.graphs
        return {
            (g, u, v) if graphs[g].is_directed() or repr(u) <= repr(v) else (g, v, u)
            for g, u, v in edges
        }

    def _walked(self, part: pd.DataFrame, column: str) -> set[GraphEdge]:
        pairs = zip(part["graph"], part[column], strict=True)
        return self._edges((graph, *edge) for graph, steps in pairs for edge in steps)

    def _reference(self, part: pd.DataFrame) -> set[GraphEdge]:
        """Training never saw a fresh test graph: all its edges are the reference."""
        ckpt = self._ckpt
        whole = ckpt.fresh_graphs or not ckpt.knows_training
        return self._edges(
            (index, *edge)
            for index in set(part["graph"])
            for edge in (ckpt.graphs[index].edges if whole else ckpt.seen_edges(index))
        )

    def _score(self, part: pd.DataFrame) -> dict[str, Any]:
        paths, no_paths = part[part["reachable"]], part[~part["reachable"]]
        cut, hard = paths.dropna(subset="cut"), paths[paths["hard"]]
        made = [choice for row in paths["choices"] for choice in row]
        forks, forced = ([c.right for c in made if c.fork == kind] for kind in (True, False))
        return {
            "queries": len(paths),
            **self._share("accuracy", "", paths, paths["right"]),
            "no_path_queries": len(no_paths),
            **self._share("no_path_accuracy", "no_path_", no_paths, no_paths["right"]),
            **self._share("rewired_accuracy", "rewired_", cut, cut["cut"]),
            **self._edge_counts(part),
            "blind_walker": paths["blind_walker"].mean(),
            "dead_end_walker": paths["dead_end_walker"].mean(),
            "forks": len(forks),
            "fork_accuracy": stats.proportion(forks).value,
            "forced_steps": len(forced),
            "forced_accuracy": stats.proportion(forced).value,
            "tail_queries": int(paths["tail"].sum()),
            "tail_accuracy": paths["right"][paths["tail"]].mean(),
            "novel_accuracy": paths["right"][~paths["tail"]].mean(),
            **{verdict_column(v): int((part["verdict"] == v).sum()) for v in VERDICTS},
            "best_walker": paths[list(WALKERS)].mean().max(),
            "hard_queries": len(hard),
            **self._share("hard_accuracy", "hard_", hard, hard["right"]),
            **{f"rule_{rule}": paths[rule].mean() for rule in RULES},
        }

    def _share(
        self, name: str, prefix: str, part: pd.DataFrame, hits: pd.Series
    ) -> dict[str, float]:
        queries = zip(*(part[column] for column in Query._fields), strict=True)
        groups = self._ckpt.units(queries)
        value, low, high = stats.share(hits.to_numpy(dtype=float), groups=groups, seed=self._seed)
        return {name: value, f"{prefix}ci_low": low, f"{prefix}ci_high": high}

    def _edge_counts(self, part: pd.DataFrame) -> dict[str, float]:
        reference, walked = self._reference(part), self._walked(part, "steps")
        invented, missing = walked - reference, reference - walked
        return {
            "missing_edges": len(missing),
            "oracle_missing_edges": len(reference - self._walked(part, "oracle")),
            "invented_edges": len(invented),
            "invented_but_real": sum(self._ckpt.graphs[g].has_edge(u, v) for g, u, v in invented),
            "reference_edges": len(reference),
            "missing_rate": len(missing) / len(reference) if reference else nan,
            "invented_rate": len(invented) / len(walked) if walked else nan,
        }


def verdict_column(verdict: str) -> str:
    """The column that counts a verdict."""
    return "verdict_" + verdict.replace(" ", "_")
