"""The model-free rules, given what a subject was given, and the queries that they all fail."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from math import nan
from random import Random

import numpy as np
import pandas as pd

from wmprobe.graphs.source import Node
from wmprobe.models.subject import Subject
from wmprobe.tasks.answers import truths
from wmprobe.tasks.prompts import PathPrompt
from wmprobe.tasks.rules import OTHERS, RULES, Known, Rules
from wmprobe.tasks.verdicts import Successors
from wmprobe.tasks.walkers import walker_score

WALKERS = ("blind_walker", "dead_end_walker", *RULES)
_FITTED_ON = 400
_MOST_DRAWS, _HOPELESS, _MOST_CANDIDATES = 24, 4, 20_000
_Seen = tuple[PathPrompt, Known, Successors]


class Rivals:
    """With a context, the rules follow its edges. With none, they follow those that training
    walked, or all if that is unknown. Where names are kept, they may look up how training answers
    ended. The fitted ones learn from validation queries."""

    def __init__(self, subject: Subject, *, seed: int = 0) -> None:
        self.subject, self.seed = subject, seed
        self._tails, self._table = cache(self._tails_of), cache(self._table_of)
        paths = subject.queries("validation").query("reachable and length > 2")
        rows = np.random.default_rng(seed).permutation(len(paths))[:_FITTED_ON]
        fitting = self._seen(subject.prompts(paths.iloc[rows]))
        examples = [(prompt.query, known) for prompt, known, _ in fitting]
        self._rules = Rules(subject.paths).fitted(examples, seed=seed)

    def scores(self, prompts: Sequence[PathPrompt]) -> pd.DataFrame:
        """A row a prompt that has a path, with the chance that each of :data:`WALKERS` finds it.
        The first two, which walk at random, are scored in contexts only."""
        rows = []
        for prompt, known, truth in self._seen(prompts):
            query, task, listed = prompt.query, prompt.task, prompt.context is not None
            blind = [
                walker_score(query, truth, avoid_dead_ends=avoids, task=task) if listed else nan
                for avoids in (False, True)
            ]
            rows.append([*blind, *self._rules.scores(query, known, truth)])
        return pd.DataFrame(rows, columns=list(WALKERS), dtype=float)

    def others(self, prompts: Sequence[PathPrompt]) -> pd.DataFrame:
        """As :meth:`scores`, of the walkers that had no say in which queries are hard."""
        rng = Random(self.seed)
        rows = [
            self._rules.others(p.query, known, truth, rng)
            for p, known, truth in self._seen(prompts)
        ]
        return pd.DataFrame(rows, columns=list(OTHERS), dtype=float)

    def hard(self, prompts: Sequence[PathPrompt]) -> list[bool]:
        """Whether each takes a search, and no more: no edge that training never showed."""
        seen = self._seen(prompts)
        return [self._rules.is_hard(prompt.query, known, truth) for prompt, known, truth in seen]

    def more_hard(self, asked: Sequence[PathPrompt], wanted: int) -> list[PathPrompt]:
        """Up to ``wanted`` further hard prompts about the test pairs."""
        found: list[PathPrompt] = []
        for draw, prompts in enumerate(self._further(asked) if wanted > 0 else (), start=1):
            found += compress(prompts, self.hard(prompts))
            if len(found) >= wanted or (draw == _HOPELESS and not found):
                break
        return found[:wanted]

    def _further(self, asked: Sequence[PathPrompt]) -> Iterator[list[PathPrompt]]:
        """New prompts about the test pairs. A user's own test queries only get new contexts: any
        other query may have been trained on."""
        if self.subject.own_examples:
            return
        subject, rng = self.subject, np.random.default_rng(self.seed)
        test = subject.table("test")
        tables = {} if np.array_equal(test, subject.task_data.held_out("test")) else {"test": test}
        met = {(prompt.query, frozenset(prompt.context or ())) for prompt in asked}
        task_data = replace(subject.task_data, config=subject.data.updated({"no_path_share": 0}))
        for _ in range(_MOST_DRAWS):
            other = subject.asked(replace(task_data, seed=int(rng.integers(2**31))), tables)
            paths = other.queries("test").query("reachable and length > 2")
            drawn = other.prompts(paths.iloc[rng.permutation(len(paths))])
            new = {(prompt.query, frozenset(prompt.context or ())): prompt for prompt in drawn}
            yield (fresh := [prompt for key, prompt in new.items() if key not in met])
            met |= new.keys()
            if not fresh or len(met) > _MOST_CANDIDATES:
                return

    def _seen(self, prompts: Sequence[PathPrompt]) -> Iterator[_Seen]:
        for prompt, truth in zip(prompts, truths(prompts, self.subject.graphs), strict=True):
            if prompt.context is None:
                yield prompt, self._table(prompt.query.graph), truth
            else:
                # The truth also has the way back of an edge that is listed once and runs both ways.
                edges = [*prompt.context, *((u, v) for u in truth for v in truth[u])]
                yield prompt, Known(edges, self._tails(prompt.query.graph)), truth

    def _table_of(self, graph: int) -> Known:
        subject = self.subject
        whole = subject.graphs[graph].to_directed(as_view=True).edges
        edges = subject.seen_edges(graph) if subject.knows_training else whole
        return Known(sorted(edges, key=repr), self._tails(graph))

    def _tails_of(self, graph: int) -> set[tuple[Node, Node, int]]:
        subject, nodes = self.subject, self.subject.source.nodes
        if subject.renamed or subject.fresh_graphs:
            return set()
        rows = np.concatenate([subject.table(name)[:, :3] for name in ("tails", "queries")])
        rows = rows[(rows[:, 0] // len(nodes) == graph) & (rows[:, 2] > 0)]
        rows = rows[subject.topology.reaches(*rows.T)]
        counted = subject.paths.counts_steps
        return {
            (nodes[u % len(nodes)], nodes[v % len(nodes)], left * counted)
            for u, v, left in rows.tolist()
        }
