"""When does each ability appear? Any measure, taken at each snapshot of a training run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from math import nan
from os import PathLike
from typing import Any, Literal

import pandas as pd

from wmprobe.activity import counted
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.coherence.measure import coherence
from wmprobe.paths.editing.cases import NothingToJudgeError
from wmprobe.paths.editing.measure import edit
from wmprobe.paths.node_states import why_no_node_states
from wmprobe.paths.probing.measure import TARGETS, TargetName, probe
from wmprobe.paths.readouts.measure import readout
from wmprobe.paths.reconstruction.measure import reconstruction
from wmprobe.results import drawn

Line = tuple[str, float, float, float, float]
"""A series' name, its value and interval, and its control."""
Measure = Callable[[Subject, int], Iterator[Line]]


def _accuracy(ckpt: Subject, seed: int) -> Iterator[Line]:
    row = reconstruction(ckpt, seed=seed).overall.iloc[0]
    yield "paths", row.accuracy, row.ci_low, row.ci_high, row.best_walker
    yield "no path", row.no_path_accuracy, row.no_path_ci_low, row.no_path_ci_high, nan


def _readout(ckpt: Subject, seed: int) -> Iterator[Line]:
    for row in readout(ckpt, seed=seed).table.itertuples():
        name = f"{row.readout}, layer {row.layer}" if row.internal else row.readout
        yield name, row.auroc, row.ci_low, row.ci_high, row.best_control


def _coherence(ckpt: Subject, seed: int) -> Iterator[Line]:
    for row in coherence(ckpt, trials=200, width=4, untrained=False, seed=seed).itertuples():
        yield row.test, row.value, row.ci_low, row.ci_high, nan


def _probe(target: TargetName, ckpt: Subject, seed: int) -> Iterator[Line]:
    for row in probe(ckpt, target=target, sites="resid_post", seed=seed).itertuples():
        control = max(row.untrained, row.shuffled, row.surface)
        yield f"layer {row.layer}", row.accuracy, row.ci_low, row.ci_high, control


def _edit(ckpt: Subject, seed: int) -> Iterator[Line]:
    try:
        table = edit(ckpt, 10, seed=seed).summary
    except NothingToJudgeError:
        return
    at_random = table[table["direction"] == "random"].set_index("method")["success"]
    for row in table[table["direction"] != "random"].itertuples():
        yield row.method, row.success, row.ci_low, row.ci_high, at_random.get(row.method, nan)


def _own(name: str, measure: Callable[[Subject], float], ckpt: Subject, _: int) -> Iterator[Line]:
    yield name, float(measure(ckpt)), nan, nan, nan


MEASURES: Mapping[str, Measure] = {
    "accuracy": _accuracy,
    "readout": _readout,
    "coherence": _coherence,
    "edit": _edit,
    **{f"probe:{target}": partial(_probe, target) for target in TARGETS},
}
MeasureName = Literal[
    "accuracy", "readout", "coherence", "edit", "probe:edge", "probe:reachability",
    "probe:successors", "probe:next_node", "probe:distance", "probe:steps_left",
]  # fmt: skip
Measures = MeasureName | Sequence[MeasureName] | Mapping[str, Callable[[Subject], float]]
"""Some by name, or your own functions."""


@drawn
def emergence(
    ckpt: Subject | str | PathLike[str] | Sequence[Subject | str | PathLike[str]],
    *,
    measures: Measures | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Take measures at each snapshot of a training run, to see when an ability appears.

    Args:
        ckpt: A subject with snapshots or its folder, or a list of checkpoints of one run.
        measures: Of ``accuracy``, ``readout``, ``coherence``, ``edit`` and ``probe:TARGET``; or
            your own functions from a subject to a number, by name. By default the first three,
            where they apply.
        seed: For every measure.

    Returns:
        A row a ``step``, ``measure`` and ``series``: ``value``, ``ci_low``, ``ci_high`` and the
        best ``control``. Step 0 is the untrained model.
    """
    given: Any = ckpt if isinstance(ckpt, list | tuple) else [ckpt]
    run = list(map(as_subject, given))
    require_positive(checkpoints=len(run))
    chosen = _chosen(run[0], measures)
    if len(run) > 1 and any(subject.step is None for subject in run):
        raise UserError(
            "Each checkpoint of a run must know its step. Import it with training_step."
        )
    holders = {step: subject for subject in run for step in subject.snapshots}
    holders |= {subject.step: subject for subject in run if subject.step is not None}
    if len(run) == 1 and len(holders) < 3:
        raise NotApplicableError(
            "This checkpoint keeps no weights from the course of its training. Train it with "
            "snapshots, such as --snapshots 8, or import several checkpoints of its run."
        )
    rows = []
    for step, holder in counted(sorted(holders.items()), "snapshot"):
        then = holder.at(step)
        rows += [(step, name, *line) for name, take in chosen.items() for line in take(then, seed)]
    columns = ["step", "measure", "series", "value", "ci_low", "ci_high", "control"]
    return pd.DataFrame(rows, columns=columns)


def _chosen(
    ckpt: Subject,
    measures: Measures | None,
) -> dict[str, Measure]:
    if measures is None:
        usual: list[MeasureName] = ["accuracy", "readout", "coherence"]
        measures = [name for name in usual if name != "readout" or not why_no_node_states(ckpt)]
    measures = [measures] if isinstance(measures, str) else measures
    require_positive(measures=len(measures))
    if isinstance(measures, Mapping):
        return {name: partial(_own, name, measure) for name, measure in measures.items()}
    for name in measures:
        require_choice("measure", name, MEASURES)
    return {name: MEASURES[name] for name in measures}
