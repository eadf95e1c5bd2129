"""Planted models for the verdicts on the tasks ``walk`` and ``moves``."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from torch import Tensor

from wmprobe.graphs.source import GraphSource
from wmprobe.models.sites import LOGITS, Key
from wmprobe.models.subject import Subject
from wmprobe.moves.editing import report as editing
from wmprobe.moves.probing.measure import probe_state
from wmprobe.studies.known_answers import walking_models as models
from wmprobe.studies.known_answers.case import Case
from wmprobe.studies.known_answers.walking_models import EMBEDDING, HEAD, Policy
from wmprobe.tasks.task_data import TaskData
from wmprobe.training.loop import train
from wmprobe.verdicts import HOLDS, QUESTIONS, SOLVES, SOURCE, WHERE
from wmprobe.views.findings import Findings
from wmprobe.walks import holding, unshown_edges
from wmprobe.walks.diagnosis import report as diagnosis
from wmprobe.walks.next_steps import report as next_steps

_ANALYSES = [each.ANALYSIS for each in (next_steps, diagnosis, holding, unshown_edges, editing)]
_AUTOMATON = "permutation:nodes=12,labels=5,degree=3"
_RULE = "no better than a rule"
_NOTHING = {SOLVES: ("no", _RULE), HOLDS: ("not shown",), WHERE: ("",), SOURCE: ("neither",)}


def words(subject: Subject, seed: int) -> dict[str, str]:
    """The four verdicts, as a report gives them."""
    own = [analysis for analysis in _ANALYSES if analysis.takes(subject)]
    tables = {k: t for analysis in own for k, t in analysis.analyse(subject, seed=seed).items()}
    if "state_edits" in tables:
        layer = tables["state_edits"].query("chosen_layer")["layer"].iloc[0]
        tables["node_probes"] = probe_state(subject, layers=int(layer), seed=seed)
    found = Findings("", subject, tables)
    return {q: answer.word for analysis in own for q, answer in analysis.verdicts(found).items()}


def _faint(main: Policy, other: Policy, tokens: Tensor, task_data: TaskData) -> Tensor:
    return main(tokens, task_data) + 0.001 * other(tokens, task_data)


def _case(
    name: str,
    about: str,
    writes: Mapping[Key, Policy],
    expected: tuple[str | None, ...] = (),
    **hosting: Any,
) -> Case:
    """``expected`` has a word or None for each question. Without it, nothing should be found."""
    moves = name.startswith("moves")
    world = models.moves_world if moves else models.walk_world
    kind: Literal["null", "planted"] = "planted" if expected else "null"
    return Case(
        name=name,
        kind=kind,
        about=about,
        build=lambda source, seed, **more: models.host(world(source), writes, **hosting, **more),
        expected={q: (w,) for q, w in zip(QUESTIONS, expected, strict=False) if w is not None}
        or _NOTHING,
        graph=_AUTOMATON if moves else None,
    )


def _untrained(task: Any, source: GraphSource, seed: int) -> Subject:
    return train(source, task=task, steps=0, seed=seed, device="cpu", progress=False)


def _rotated(case: Case) -> Case:
    return replace(
        case,
        name=f"{case.name}, rotated",
        kind="transformed",
        about="With a last layer that only rotates the stream.",
        build=lambda source, seed: case.build(source, seed, turn=seed),  # type: ignore[call-arg]
        original=case.name,
    )


_COPYING = (_RULE, "as a copy", "attention, by layer 1", "context")
_COUNTER = _case("walk: counter", "Repeats seen steps.", {HEAD: models.counts_steps}, _COPYING)
_TABLE = _case(
    "walk: table",
    "Each node's embedding lists its neighbours.",
    {EMBEDDING: models.looks_up_table},
    ("yes", "as a table", "embeddings and MLPs", "weights"),
)
_TRACKER = _case(
    "moves: tracker",
    "Holds its node from the start, and reads its moves off that.",
    {EMBEDDING: models.true_node},
    ("yes", "yes", "from layer 0", "weights"),
    reads_node=True,
)
_CASES = (
    *(
        Case(
            name=f"{task}: untrained",
            kind="null",
            about="The default model at its initial weights.",
            build=partial(_untrained, task),
            expected=_NOTHING,
            graph=graph,
        )
        for task, graph in (("walk", None), ("moves", _AUTOMATON))
    ),
    _case("walk: steps back", "Only goes back.", {HEAD: models.steps_back}),
    _case("walk: recent nodes", "Says any of the last few nodes.", {HEAD: models.says_recent}),
    _case("walk: hubs", "Says the nodes with most edges.", {EMBEDDING: models.says_hubs}),
    _case(
        "walk: another graph",
        "A table of the graph with its names permuted.",
        {EMBEDDING: partial(models.looks_up_table, shift=1)},
    ),
    _case(
        "moves: last two",
        "Answers from its last two moves, and holds its node without using it.",
        {EMBEDDING: partial(_faint, partial(models.tracks, memory=2), models.true_node)},
    ),
    _COUNTER,
    _TABLE,
    _case(
        "walk: half a table",
        "Knows every other edge.",
        {EMBEDDING: partial(models.looks_up_table, every=2)},
        (None, "a part", "embeddings and MLPs", "weights"),
    ),
    *(
        _case(
            f"walk: {share:.0%} reading",
            "A counter at that share of the steps, and a table at the rest.",
            {HEAD: partial(models.mixed, reading=share)},
            (None, None, None, "both"),
        )
        for share in (0.5, 0.65)
    ),
    _TRACKER,
    _case(
        "moves: late tracker",
        "Works its node out again in layer 1, and ignores what layer 0 holds.",
        dict.fromkeys((EMBEDDING, ("resid_pre", 1)), models.true_node),
        ("yes", "yes", "from layer 1", "weights"),
        reads_node=True,
    ),
    _case(
        "moves: unused node",
        "Holds its node, and takes its moves from elsewhere.",
        {EMBEDDING: models.true_node, LOGITS: models.tracks},
        ("yes", "not shown", "", "weights"),
    ),
    _case(
        "moves: legal moves only",
        "Its stream holds the legal moves, and no more of its node.",
        {EMBEDDING: models.tracks},
        ("yes", "only as its answer", "from layer 0", "weights"),
    ),
    *map(_rotated, (_COUNTER, _TABLE, _TRACKER)),
)
CASES = {case.name: case for case in _CASES}
