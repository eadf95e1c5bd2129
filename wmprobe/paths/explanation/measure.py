"""Explain one answer, or sort all wrong answers by cause and test each cause by its repair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from math import nan
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_positive
from wmprobe.graphs.source import Node
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.explanation import effects, repairs
from wmprobe.paths.explanation.causes import CAUSES, Sorter
from wmprobe.paths.explanation.said import Said, ask
from wmprobe.results import Result, self_drawing
from wmprobe.tasks.answers import objects, tabulate
from wmprobe.tasks.formats.base import Context
from wmprobe.tasks.splits import SplitName
from wmprobe.tasks.verdicts import Query

_SURVEYED = 300
"""The queries from which a model's habits are taken, where one answer is explained."""


@dataclass(frozen=True, eq=False)
class Explanation(Result):
    """One answer, explained at its first wrong token, or else at its least sure one.

    A *margin* is the logit of the best right token, less that of the best wrong one. An *effect* is
    how much of the margin at ``step`` is lost ``without`` a part: a negative one misleads.

    Attributes:
        query: What was asked.
        path: The model's walk, or None if it gave none.
        verdict: As from ``Subject.answer``.
        cause: One of the causes of :func:`explain`, or None for a right answer.
        step: The row of ``steps`` that is explained.
        sentence: The finding, in words.
        steps: A row a token: its number (``token``), the word ``said``, its ``probability``, the
            ``right`` words, the ``margin``, and whether it is the first ``wrong`` one.
        lens: A row a ``step`` and ``layer``: its ``top`` word, and its probability for the token
            ``said`` and for the ``right`` ones.
        edges: A row an edge that is listed, ``walked``, or on a ``right`` answer: ``source``,
            ``target`` and, if it is listed, ``without`` and ``effect``.
        heads: A row a ``layer`` and ``head``, with ``without`` and ``effect``. This and ``lens``
            are empty for a model whose layers cannot be read.
    """

    query: Query
    path: list[Node] | None
    verdict: str
    cause: str | None
    step: int
    sentence: str
    steps: pd.DataFrame
    lens: pd.DataFrame
    edges: pd.DataFrame
    heads: pd.DataFrame


@checked
def explain(
    ckpt: Subject | str | PathLike[str],
    query: Any = None,
    *,
    context: Context | None = None,
    queries: int = 2000,
    split: SplitName = "test",
    seed: int = 0,
) -> Any:
    """Why are a model's answers wrong? Or, given a query, why is this answer what it is?

    A cause is guessed from the answer and from short questions about its edges. It is then tested:
    a repair that fits it should put the answer right, and a control of the same size should not.

    Args:
        ckpt: A subject that is asked for paths, or its folder.
        query: One query to explain, right or wrong.
        context: With it, the edges to list. By default the subject's own for the query.
        queries: With no query, the most to ask.
        split: Which queries to ask.
        seed: For the random draws and the intervals.

    Returns:
        With a query, an :class:`Explanation`. Otherwise a row a ``cause``: its ``count`` of wrong
        answers and their ``share``; its usual ``repair``; the share of the ``tested`` answers that
        are ``repaired``, with ``ci_low`` and ``ci_high``; the share that the ``control`` puts
        right; and whether the paired interval ``confirmed`` the cause.
    """
    subject = as_subject(ckpt)
    if query is not None:
        return _explained(subject, query, context, split, seed)
    if context is not None:
        raise UserError("A context belongs to one query. Give that too.")
    table = mistakes(subject, queries=queries, split=split, seed=seed)
    return self_drawing(by_cause(subject, table, seed))


@checked
def mistakes(
    ckpt: Subject | str | PathLike[str],
    *,
    queries: int = 2000,
    split: SplitName = "test",
    seed: int = 0,
) -> pd.DataFrame:
    """List the wrong answers that :func:`explain` counts.

    Args:
        ckpt: A subject that is asked for paths, or its folder.
        queries: The most to ask.
        split: Which queries to ask.
        seed: For the random draws.

    Returns:
        A row a wrong answer, as from ``Subject.answer``, with its ``cause``, the ``edges`` that are
        to blame, the ``repair`` that was tried, and whether that (``repaired``) and its ``control``
        put it right. The table, or a row of it, serves as queries.
    """
    subject = as_subject(ckpt)
    require_positive(queries=queries)
    answers = _survey(subject, queries, split, seed)
    return _mistakes(subject, [said for said in answers if not said.right], lambda: answers, seed)


def _survey(subject: Subject, most: int, split: SplitName, seed: int) -> list[Said]:
    table = subject.queries(split)
    rows = np.sort(np.random.default_rng(seed).permutation(len(table))[:most])
    return ask(subject, subject.prompts(table.iloc[rows]))


def _mistakes(
    subject: Subject, wrong: Sequence[Said], survey: Callable[[], Sequence[Said]], seed: int
) -> pd.DataFrame:
    found = Sorter(subject, survey).sort(wrong)
    table = tabulate([s.prompt for s in wrong], [s.reply for s in wrong], [s.truth for s in wrong])
    tried = pd.DataFrame(
        repairs.tried(subject, found, seed), columns=["repair", "repaired", "control"]
    )
    table = table.assign(
        cause=[mistake.cause for mistake in found],
        edges=objects(list(mistake.edges) for mistake in found),
    )
    return table.join(tried.astype({"repaired": float, "control": float}))


def by_cause(subject: Subject, table: pd.DataFrame, seed: int) -> pd.DataFrame:
    rows = []
    for cause in CAUSES:
        own = table[table["cause"] == cause]
        tested = own.dropna(subset="repaired")
        groups = subject.units(zip(*(tested[field] for field in Query._fields), strict=True))
        repaired = stats.share(tested["repaired"], groups=groups, seed=seed)
        gain = stats.difference(tested["repaired"], tested["control"], groups=groups, seed=seed)
        rows.append(
            {
                "cause": cause,
                "count": len(own),
                "share": len(own) / len(table) if len(table) else nan,
                "repair": next(iter(tested["repair"].mode()), ""),
                "tested": len(tested),
                **dict(zip(("repaired", "ci_low", "ci_high"), repaired, strict=True)),
                "control": tested["control"].mean(),
                "confirmed": bool(gain.ci_low > 0),
            }
        )
    return pd.DataFrame(rows)


def _explained(
    subject: Subject, query: Any, context: Context | None, split: SplitName, seed: int
) -> Explanation:
    (said,) = ask(subject, subject.prompts([query], contexts=[context]))
    steps = effects.steps(subject, said)
    step = said.first_wrong
    if step is None:
        step = int(steps["margin"].fillna(np.inf).argmin())
    margin, cause = steps["margin"][step], None
    edges = _if_readable(partial(effects.edges, subject, said, step), "source", "target")
    heads = _if_readable(partial(effects.heads, subject, said, step), "layer", "head")
    lens = _if_readable(partial(effects.lens, subject, said), "step", "layer")
    edges, heads = (
        part.assign(effect=margin - part.get("without", nan)) for part in (edges, heads)
    )
    sentence = _at_step(said, steps.iloc[step])
    if not said.right:
        survey = cache(partial(_survey, subject, _SURVEYED, split, seed))
        mistake = _mistakes(subject, [said], survey, seed).iloc[0]
        cause, sentence = mistake.cause, f"{sentence} {_of_cause(mistake)}"
    tables = steps, lens, _with_walks(said, edges), heads
    return Explanation(said.query, said.reply.path, said.verdict, cause, step, sentence, *tables)


def _if_readable(measure: Callable[[], pd.DataFrame], *columns: str) -> pd.DataFrame:
    try:
        return measure()
    except NotApplicableError:
        return pd.DataFrame(columns=list(columns))


def _with_walks(said: Said, listed: pd.DataFrame) -> pd.DataFrame:
    walked, right = list(pairwise(said.nodes)), list(pairwise(said.solution or ()))
    known = list(zip(listed["source"], listed["target"], strict=True))
    edges = [*known, *(edge for edge in dict.fromkeys([*walked, *right]) if edge not in known)]
    return listed.reindex(range(len(edges))).assign(
        source=objects(u for u, _ in edges),
        target=objects(v for _, v in edges),
        walked=[edge in walked for edge in edges],
        right=[edge in right for edge in edges],
    )


def _at_step(said: Said, row: pd.Series) -> str:
    if said.right:
        return (
            f"The answer is right. It is least sure of {row.said}, at step {row.step}, with a "
            f"margin of {row.margin:.1f}."
        )
    opening = f"The answer is wrong ({said.verdict})."
    if not row.wrong or not row.right:
        return opening
    return (
        f"{opening} At step {row.step} it says {row.said} in place of {row.right}, with a margin "
        f"of {row.margin:.1f}."
    )


def _of_cause(mistake: pd.Series) -> str:
    edges = ", ".join(f"{u} -> {v}" for u, v in mistake.edges)
    text = f"Likely cause: {mistake.cause}{f' ({edges})' if edges else ''}."
    if not mistake.repair:
        return text
    repaired = "puts it right" if mistake.repaired else "does not put it right"
    control = "does" if mistake.control else "does not"
    return f"{text} The repair ({mistake.repair}) {repaired}; the control {control}."
