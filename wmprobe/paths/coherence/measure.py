"""The coherence tests as one table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice, require_positive
from wmprobe.families import by_task, on_a_graph
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.coherence.judge import Judge
from wmprobe.paths.coherence.states import Predictor, Prefix, openings, predictor_of
from wmprobe.paths.coherence.trials import TrialMaker
from wmprobe.results import drawn
from wmprobe.tasks.splits import SplitName

_WHY_NONE = {
    "next_token": "No query has a path of two or more edges.",
    "compression": "No two prefixes reach one state with two or more steps left.",
    "distinction_precision": "No two states share a destination and two or more steps left.",
    "distinction_recall": "No two states share a destination and two or more steps left.",
    "detour": "No query has a choice of legal moves.",
}
TESTS = tuple(_WHY_NONE)
MOST_WIDTH = 1000


@dataclass(frozen=True)
class Trials:
    made: list[Any]
    groups: list[int]
    unbuilt: int


@dataclass(frozen=True)
class Bench:
    """A task's form of the tests: their trials, how a model is asked, and how it is judged."""

    trials: dict[str, Trials]
    predictor: Callable[[Subject], Any]
    judge: type[Judge]
    why_none: dict[str, str]
    alphabet: frozenset[int] | None = None


@drawn
@checked
def coherence(
    ckpt: Subject | str | PathLike[str],
    *,
    graph: Any = None,
    split: SplitName = "test",
    trials: int = 500,
    acceptance: Literal["relative", "fixed"] = "relative",
    threshold: float = 0.01,
    width: int = 8,
    predictor: Predictor | None = None,
    untrained: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """Does a model act on one consistent graph?

    The tests are those of Vafa et al. 2024, "Evaluating the World Model Implicit in a Generative
    Model". On ``moves`` they have that paper's form: prefixes are cut from random walks, nodes that
    no sequence tells apart are one state, and the boundary between two states is followed for up to
    five moves.

    Args:
        ckpt: A subject, or its folder.
        graph: Ask about this graph instead, as ``Subject.on`` does.
        split: Which queries to ask.
        trials: Each test takes the split's queries in random order until it has this many.
        acceptance: A token is accepted at ``threshold`` times the top token's probability
            (``relative``), or at ``threshold`` itself (``fixed``, which rejects legal moves
            wherever more than ``1 / threshold`` share the probability).
        threshold: Above 0, and at most 1.
        width: The most suffixes that are followed at each step; on ``moves``, those sampled a pair.
            At most 1,000.
        predictor: Stands in for the model: a function from prefixes to next-token probabilities.
        untrained: Also test the model at its initial weights.
        seed: For the random draws and the intervals.

    Returns:
        A row a ``test``: ``next_token``, ``compression``, ``distinction_precision``,
        ``distinction_recall`` and ``detour``. ``value`` is the mean score of the ``trials``, with
        ``ci_low`` and ``ci_high``, beside the ``untrained`` model's. ``unbuilt`` counts the queries
        that gave no trial, and ``note`` says why a test has none.
    """
    ckpt = as_subject(ckpt)
    require_choice("acceptance", acceptance, ("relative", "fixed"))
    require_positive(trials=trials, width=width)
    if width > MOST_WIDTH:
        raise UserError(f"width may be at most {MOST_WIDTH:,}, not {width:,}. Lower it.")
    if not 0 < threshold <= 1:
        raise UserError(f"threshold must be above 0 and at most 1, not {threshold}.")
    ckpt = on_a_graph(ckpt if graph is None else ckpt.on(graph, seed=seed), seed=seed)
    bench = coherence_trials(ckpt, split, trials, np.random.default_rng([seed, 0]))
    found = bench.trials

    def outcomes(model: Subject, stand_in: Predictor | None = None) -> dict[str, Sequence[float]]:
        rng = np.random.default_rng([seed, 1])
        predict = stand_in or bench.predictor(model)
        judge = bench.judge(
            predict, threshold, acceptance == "relative", width, rng, bench.alphabet
        )
        precision, recall = judge.distinction(found["distinction_recall"].made)
        return {
            "next_token": judge.next_token(found["next_token"].made),
            "compression": judge.compression(found["compression"].made),
            "distinction_precision": precision,
            "distinction_recall": recall,
            "detour": judge.detour(found["detour"].made),
        }

    now = outcomes(ckpt, predictor)
    twin = ckpt.untrained if untrained else None
    before = outcomes(twin) if twin else {}
    return pd.DataFrame(
        {
            "test": test,
            **stats.share(now[test], groups=found[test].groups, seed=seed)._asdict(),
            "untrained": stats.proportion(before.get(test, [])).value,
            "trials": len(found[test].made),
            "unbuilt": found[test].unbuilt,
            "note": "" if found[test].made else why_none,
        }
        for test, why_none in bench.why_none.items()
    )


@by_task()
def coherence_trials(ckpt: Subject, split: SplitName, most: int, rng: np.random.Generator) -> Bench:
    queries, data = ckpt.queries(split), ckpt.data
    queries = queries[queries["reachable"] & (queries["length"] >= 2)]
    queries = queries.iloc[rng.permutation(len(queries))[: 20 * most]]
    starts = list(openings(ckpt, ckpt.prompts(queries)))
    groups = _groups(ckpt, starts)
    maker = TrialMaker(rng, range(data.min_length, data.max_length + 1))
    makers = (maker.inner_steps, maker.one_state, maker.two_states, maker.fork)
    return Bench(trials_of(makers, starts, groups, most), predictor_of, Judge, _WHY_NONE)


def trials_of(
    makers: Sequence[Callable[[Any], Any]], starts: Sequence[Any], groups: Sequence[int], most: int
) -> dict[str, Trials]:
    def draw(make: Callable[[Any], Any]) -> Trials:
        made: list[Any] = []
        kept, unbuilt = [], 0
        for start, group in zip(starts, groups, strict=True):
            if len(made) == most:
                break
            if (trial := make(start)) is None:
                unbuilt += 1
            else:
                made.append(trial)
                kept.append(group)
        return Trials(made, kept, unbuilt)

    steps, same, apart, forks = map(draw, makers)
    return dict(zip(TESTS, (steps, same, apart, apart, forks), strict=True))


def _groups(ckpt: Subject, starts: Sequence[Prefix]) -> list[int]:
    """Trials with one destination share states, and those of a fresh graph share more."""
    fresh, numbers = ckpt.source.generator is not None, dict[Any, int]()
    queries = [start.goal.prompt.query for start in starts]
    keys = [q.graph if fresh else (q.graph, q.target) for q in queries]
    return [numbers.setdefault(key, len(numbers)) for key in keys]
