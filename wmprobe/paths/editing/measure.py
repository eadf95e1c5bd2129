"""Edit many edges, one at a time, each way, beside a random direction and logit masking."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.families import by_task
from wmprobe.graphs.source import Edge
from wmprobe.models.loading import as_subject
from wmprobe.models.runners import Runner
from wmprobe.models.subject import Subject
from wmprobe.paths.editing.cases import GROUPS, Case, NothingToJudgeError, candidate_changes
from wmprobe.paths.editing.change import Change
from wmprobe.paths.editing.directions import Editor
from wmprobe.paths.editing.edits import Edit, masked
from wmprobe.paths.node_states import EMBEDDING
from wmprobe.results import Result
from wmprobe.tasks.answers import objects
from wmprobe.tasks.prompts import require_nodes
from wmprobe.tasks.splits import SplitName

EditMethod = Literal["fitted", "steer", "erase", "mask", "means", "probe"]
METHODS: tuple[EditMethod, ...] = ("fitted", "steer", "erase", "mask")
"""Those for an edge. The others move the hidden node of a model of moves."""

_FORBIDDEN, _FAVOURED = -1e9, 10.0
"""What masking adds to a logit."""
_TRIES_AN_EDGE = 40
_EDGES, _STEPS = 50, 40
Outcomes = dict[str, np.ndarray]


@dataclass(frozen=True)
class Editing(Result):
    """``summary`` has a row a method and direction; ``edges`` has the same for each edge."""

    summary: pd.DataFrame
    edges: pd.DataFrame


@by_task("walks")
def edit(
    ckpt: Subject | str | PathLike[str],
    edges: int | Sequence[Edge] = _EDGES,
    *,
    add: bool = False,
    methods: EditMethod | Sequence[EditMethod] | None = None,
    layer: int | None = None,
    strength: float = 1.0,
    steps: int = _STEPS,
    refusals: bool = False,
    split: Literal["test", "validation"] = "test",
    seed: int = 0,
    walks: int | None = None,
) -> Editing:
    """Drop or add edges inside a zero-shot model, one at a time, and judge held-out queries.

    Each edit stands beside one in a random direction, and beside masking the logits. The subject is
    never changed. In a model of ``moves`` the hidden node is edited instead.

    Args:
        ckpt: A subject, or its folder.
        edges: The edges, or how many to draw from those that have a query to judge.
        add: Add each edge, where the default is to drop it.
        methods: ``fitted`` learns vectors, ``steer`` moves against a probe, ``erase`` removes its
            reading, and ``mask`` forbids the step at the output. A model of ``moves`` has
            ``means`` and ``probe`` instead. By default all that apply.
        layer: The edit comes after this layer; -1 is the embedding. By default the last but one.
        strength: Scales ``steer``.
        steps: Of gradient descent, for ``fitted``.
        refusals: Have ``fitted`` learn to say ``[NP]`` too, which does more damage.
        split: Which queries judge. Tune on ``validation``, which also draws other edges.
        seed: For the random draws and the intervals.
        walks: In a model of ``moves``: how many walks are edited.

    Returns:
        ``summary`` has a row a ``method`` and ``direction``, and ``edges`` the same for each edge.
        ``success``, with ``ci_low`` and ``ci_high``, is the share of the ``queries`` that get a
        right answer in the changed graph: for a dropped edge they used it and have another way.
        ``refused`` is the share of those with none that get ``[NP]``. ``passed_over`` counts drawn
        edges with no query to judge.

        Each ``*_change`` is a change of accuracy: on walks over the other edges out of the source
        and into the target (``neighbours``), on those edges' length-1 queries (``direct``), on both
        for the edges ``out_of_source`` alone, on ``no_path`` queries about either end, and on the
        split's ``unrelated`` queries.

        In a model of ``moves``, ``edges`` is empty, and the manual's page on moves describes the
        ``summary``.
    """
    ckpt = as_subject(ckpt)
    editor = _editor(ckpt, layer, strength, steps, refusals, seed)
    require_choice("split", split, ("test", "validation"))
    if methods is None:
        methods = [method for method in METHODS if not (add and method == "erase")]
    methods = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    for name in list[str](methods) or [""]:
        _check_method(name, add, METHODS)
    cases, passed_over = _cases(ckpt, edges, add, split, seed)
    found: dict[tuple[str, str], list[Outcomes]] = {}
    for number, case in enumerate(counted(cases, "edge")):
        for method in methods:
            for direction, forward in _forwards(editor, case.change, method, number):
                found.setdefault((method, direction), []).append(case.outcomes(forward))
    nodes, shared = ckpt.source.nodes, {"edges": len(cases), "passed_over": passed_over}
    summary, each = [], []
    for (name, direction), outcomes in found.items():
        where = {"method": name, "direction": direction}
        after = {"layer": math.nan if name == "mask" else editor.layer}
        summary.append(where | after | shared | _summary(outcomes, seed))
        each += [where | _figures(outcome) for outcome in outcomes]
    table = pd.DataFrame(each)
    for place, end in enumerate(("source", "target")):
        table.insert(
            place, end, objects([nodes[getattr(c.change, end)] for c in cases] * len(found))
        )
    return Editing(pd.DataFrame(summary).astype({"layer": "Int64"}), table)


@checked
def make_edit(
    ckpt: Subject | str | PathLike[str],
    edge: Edge,
    *,
    add: bool = False,
    method: Literal["fitted", "steer", "erase"] = "fitted",
    layer: int | None = None,
    strength: float = 1.0,
    steps: int = _STEPS,
    refusals: bool = False,
    seed: int = 0,
) -> Edit:
    """Make the edit that :func:`edit` makes for one edge.

    Args:
        ckpt: A zero-shot subject, or its folder.
        edge: As ``(source, target)``.
        add: Add the edge, where the default is to drop it.
        method: As in :func:`edit`. ``erase`` cannot add an edge.
        layer: The edit comes after this layer; -1 is the embedding. By default the last but one.
        strength: Scales ``steer``.
        steps: Of gradient descent, for ``fitted``.
        refusals: Have ``fitted`` learn to say ``[NP]`` too.
        seed: For the queries that it is fitted on.

    Returns:
        The edit. ``forward(ckpt)`` is the edited model, which ``generate`` takes, and
        ``hooks(tokens)`` gives the same as hooks.
    """
    ckpt = as_subject(ckpt)
    editor = _editor(ckpt, layer, strength, steps, refusals, seed)
    _check_method(method, add, METHODS[:-1])
    return editor.make(_named_change(ckpt, edge, add), method)


def _editor(
    ckpt: Subject, layer: int | None, strength: float, steps: int, refusals: bool, seed: int
) -> Editor:
    if not ckpt.data.asks_paths:
        raise NotApplicableError(
            "Editing an edge needs path queries. For a model of walks, use wmprobe.intervene or "
            "wmprobe report."
        )
    if ckpt.in_context:
        raise NotApplicableError(
            "An in-context model is judged by its context: change the edge there, as patching "
            "does. Editing needs a zero-shot model."
        )
    last = ckpt.runner.shape.n_layers - 2
    if layer is not None and (not isinstance(layer, Integral) or not EMBEDDING <= layer <= last):
        raise UserError(
            f"Unknown layer {layer!r}: an edit comes before the last layer, so after one of "
            f"{EMBEDDING} (the embedding) to {last}."
        )
    if not 0 <= strength < math.inf:
        raise UserError(f"strength must be 0 or more, not {strength}.")
    require_positive(steps=steps)
    return Editor(ckpt, last if layer is None else layer, strength, steps, refusals, seed)


def _check_method(method: str, add: bool, known: Sequence[str]) -> None:
    require_choice("method", method, known)
    if add and method == "erase":
        raise UserError("Erasing cannot add an edge. Use the method fitted or steer.")


def _named_change(ckpt: Subject, edge: Edge, add: bool) -> Change:
    if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
        raise UserError(f"Edges are a list of (source, target) pairs; it holds {edge!r}.")
    source = ckpt.source
    require_nodes(source, edge)
    if ckpt.graph.has_edge(*edge) == add:
        state = "already has" if add else "does not have"
        raise UserError(f"{source.name} {state} the edge {edge[0]!r} -> {edge[1]!r}.")
    return Change(ckpt.task_data, source.number[edge[0]], source.number[edge[1]], add)


def _cases(
    ckpt: Subject, edges: int | Sequence[Edge], add: bool, split: SplitName, seed: int
) -> tuple[list[Case], int]:
    def case(change: Change) -> Case:
        rng = np.random.default_rng([seed, change.source, change.target, 1])
        return Case(ckpt, change, split, rng)

    if not isinstance(edges, int | np.integer):
        require_positive(edges=len(edges))
        return [case(_named_change(ckpt, edge, add)) for edge in edges], 0
    require_positive(edges=int(edges))
    cases, passed_over = list[Case](), 0
    for change in candidate_changes(ckpt, split, adds=add, rng=np.random.default_rng(seed)):
        if len(cases) == edges or passed_over >= _TRIES_AN_EDGE * (len(cases) + 5):
            break
        if (drawn := case(change)).is_measurable:
            cases.append(drawn)
        else:
            passed_over += 1
    if not cases:
        wanted = "only it answers" if add else "the model answers over it, and that has another way"
        raise NothingToJudgeError(
            f"None of the {passed_over} edges tried has a {split} query that {wanted}. "
            "Name an edge, or use a larger graph or a better trained model."
        )
    return cases, passed_over


def _forwards(
    editor: Editor, change: Change, method: str, number: int
) -> Iterator[tuple[str, Runner]]:
    ckpt = editor.ckpt
    if method == "mask":
        yield "logit", masked(ckpt, change.arcs, _FAVOURED if change.adds else _FORBIDDEN)
        return
    made = editor.make(change, method)
    yield "chosen", made.forward(ckpt)
    yield "random", made.at_random(editor.seed + number).forward(ckpt)


def _figures(outcome: Outcomes) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for group, trials in outcome.items():
        before, after = trials.mean(axis=1) if trials.size else (math.nan, math.nan)
        figures["queries" if group == "success" else f"{group}_queries"] = trials.shape[1]
        if group in GROUPS[:2]:
            figures[group] = after
        else:
            figures |= {f"{group}_before": before, f"{group}_change": after - before}
    return figures


def _summary(outcomes: list[Outcomes], seed: int) -> dict[str, Any]:
    """Over all queries, with intervals that resample edges."""
    pooled = {group: np.hstack([each[group] for each in outcomes]) for group in GROUPS}

    def edge_of(group: str) -> np.ndarray:
        return np.repeat(np.arange(len(outcomes)), [each[group].shape[1] for each in outcomes])

    success = stats.share(pooled["success"][1], groups=edge_of("success"), seed=seed)
    change = np.diff(pooled["neighbours"].astype(float), axis=0)[0]
    damage = stats.mean(change, groups=edge_of("neighbours"), seed=seed)
    return _figures(pooled) | {
        "ci_low": success.ci_low,
        "ci_high": success.ci_high,
        "success_by_edge": pd.Series([_figures(each)["success"] for each in outcomes]).mean(),
        "neighbours_ci_low": damage.ci_low,
        "neighbours_ci_high": damage.ci_high,
    }
