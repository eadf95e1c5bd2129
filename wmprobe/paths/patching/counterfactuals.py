"""Pairs of prompts that differ in one token of one edge, and so in the one right next node."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Literal, get_args
from weakref import WeakKeyDictionary

import pandas as pd

from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, require_choice, require_positive
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.patching.edge_keeping import keeping_table, later_offsets
from wmprobe.paths.patching.edge_places import Later
from wmprobe.paths.patching.example_pairs import example_pairs
from wmprobe.paths.patching.pairs import Pair
from wmprobe.paths.patching.rewiring import rewired_pairs
from wmprobe.results import drawn
from wmprobe.tasks.prompts import Queries
from wmprobe.tasks.splits import SplitName

End = Literal["source", "target"]
ENDS: tuple[End, ...] = get_args(End)
_LOCATING_PAIRS = 16
_located: WeakKeyDictionary[Subject, pd.DataFrame] = WeakKeyDictionary()


def require_context(ckpt: Subject, doing: str) -> None:
    if not ckpt.in_context:
        raise NotApplicableError(
            f"A zero-shot model has no context, so no edges to {doing}. Use an in-context model."
        )


@checked
def counterfactual_pairs(
    ckpt: Subject | str | PathLike[str],
    *,
    pairs: int = 128,
    split: SplitName = "test",
    rewire: End = "target",
    queries: Queries | None = None,
    seed: int = 0,
) -> list[Pair]:
    """Draw pairs of prompts that differ in one end of one edge, and so in the right next node.

    Each pair has a query of its own, and stands at one of its inner steps. The clean context holds
    real edges only, unless the graph offers no such pair for any query.

    Where the prompts are the user's own lines, the clean prompt is such a line, and the other keeps
    what all lines share: a tree stays a tree. If no one end of an edge can be changed so, two nodes
    are exchanged; failing that, another line serves. Only pairs are kept in which the model takes
    the right step on both sides.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        pairs: The most to draw.
        split: Which queries to ask.
        rewire: Say that the walk goes ``c, a, n``. With ``target``, the context also lists ``b n``,
            and ``c a`` becomes ``c b``: following the edge is enough. With ``source``, it also
            lists ``c b``, and ``a n`` becomes ``b n``: the model must look ahead at a fork.
        queries: Draw the pairs from these queries, a list or a table, in place of the split's. Each
            may give several, whatever the model answers.
        seed: For the queries and the rewiring.

    Returns:
        The pairs, which ``patch`` takes. Each has the prompts ``clean``, ``corrupted``, ``control``
        (another edge rewired) and ``reshuffled``; the nodes ``walked`` so far; the ``right`` next
        node and its ``rival``; and the positions of the ``roles``.
    """
    ckpt = as_subject(ckpt)
    require_choice("end to rewire", rewire, ENDS)
    require_positive(pairs=pairs)
    drawn, later = _drawn(ckpt, pairs, split, rewire, seed, queries), later_tokens(ckpt)
    return [replace(pair, later=later) for pair in drawn]


@drawn
@checked
def edge_place(ckpt: Subject | str | PathLike[str]) -> pd.DataFrame:
    """Find the tokens on which a model keeps a listed edge: those from which its answer reads it.

    Each end of an edge in turn is changed on validation pairs. The whole context then shows the
    rewired run's keys and values, except for one token that shows the clean run's. Roles, head
    scores and attention by edge count the kept tokens with their edge. It is measured once for a
    loaded model.

    Args:
        ckpt: A subject that is shown edges, or its folder.

    Returns:
        For each end (``rewire``), a row a ``token``, by its ``offset`` from the edge's last node,
        and one for all those ``elsewhere``. ``effect`` is the share of the ``gap`` that it
        restores, with ``ci_low`` and ``ci_high``. ``kept`` marks an interval above 0.1 of a gap
        above half a logit. ``note`` says why an ``effect`` is null.
    """
    ckpt = as_subject(ckpt)
    if ckpt not in _located:
        found = pairs_by_end(partial(_locating_pairs, ckpt), ENDS[::-1])
        tables = {end: keeping_table(ckpt, pairs, 0) for end, pairs in found.items()}
        _located[ckpt] = pd.concat(tables, names=["rewire"]).reset_index(0).reset_index(drop=True)
    return _located[ckpt].copy()


def _locating_pairs(ckpt: Subject, end: str) -> list[Pair]:
    try:
        return _drawn(ckpt, _LOCATING_PAIRS, "validation", end, 0)
    except NotApplicableError:
        return _drawn(ckpt, _LOCATING_PAIRS, "test", end, 0)


def pairs_by_end(draw: Callable[[End], list[Pair]], ends: Sequence[End]) -> dict[str, list[Pair]]:
    """The pairs of each end that has any. If none has, the reason is raised."""
    found: dict[str, list[Pair]] = {}
    for end in ends:
        try:
            found[end] = draw(end)
        except NotApplicableError:
            if not found and end == ends[-1]:
                raise
    return found


def later_tokens(ckpt: Subject) -> Later:
    """Where the model keeps an edge beyond its closer. Nowhere, if that cannot be measured."""
    try:
        return later_offsets(edge_place(ckpt))
    except NotApplicableError:
        return ()


def _drawn(
    ckpt: Subject,
    pairs: int,
    split: SplitName,
    rewire: str,
    seed: int,
    given: Queries | None = None,
) -> list[Pair]:
    require_context(ckpt, "rewire")
    end, aimed = ENDS.index(rewire), given is not None
    if given is None:
        queries = ckpt.queries(split).query("reachable and length > 1")
    else:
        queries = pd.DataFrame([prompt.query for prompt in ckpt.prompts(given)], dtype=object)
    if ckpt.own_examples:
        return example_pairs(ckpt, ckpt.prompts(queries), pairs, end, seed, aimed=aimed)
    if found := rewired_pairs(ckpt, queries, pairs, end, seed, aimed=aimed):
        return found
    raise NotApplicableError(
        f"No {'given' if aimed else split} query has an inner step whose one right next node can "
        "be changed by rewiring an edge. That takes paths of two or more edges, and room in the "
        "context for one more."
    )
