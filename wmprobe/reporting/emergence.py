"""When does each ability appear? Any measure, taken at each snapshot of some training runs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import pandas as pd

from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.reporting import curves
from wmprobe.reporting.curves import MEASURES as MEASURES
from wmprobe.reporting.curves import MeasureName as MeasureName
from wmprobe.results import drawn

Runs = Subject | str | PathLike[str] | Sequence[Subject | str | PathLike[str]]
Own = Callable[[Subject], Any]
Measures = MeasureName | str | Own | Sequence[MeasureName | str | Own] | Mapping[str, str | Own]
"""Some by name, or your own functions."""
Run = dict[int, Subject]
"""For each step, the subject that holds it."""


@drawn
@checked
def emergence(
    ckpt: Runs | Mapping[str, Runs], *, measures: Measures | None = None, seed: int = 0
) -> pd.DataFrame:
    """Take measures at each snapshot of training, to see when an ability appears.

    Args:
        ckpt: A subject with snapshots, or its folder; a list of checkpoints of one run; a list of
            runs, such as seeds; or several of those by name, to compare them.
        measures: Of ``accuracy``, ``diagnosis``, ``readout``, ``coherence``, ``edit``,
            ``probe:TARGET``, and the names of a report's tables; or functions from a subject to a
            number or to a table with ``ci_low`` and ``ci_high``, such as ``wmprobe.head_scores``.
            A mapping gives them titles. By default, two or three that suit the task.
        seed: For every named measure.

    Returns:
        A row a ``step``, ``measure`` and ``series`` of each ``model`` and ``run``: ``value``,
        ``ci_low``, ``ci_high``, and the best ``control`` with its ``control_name``. Step 0 is the
        untrained model, and ``seed`` is the run's own. Its ``plot()`` draws the mean and the range
        of a model's runs.
    """
    models = {model: _runs(subjects) for model, subjects in _models(ckpt).items()}
    tables = [
        table.assign(model=model, run=number, seed=_last(run).seed)
        for model, runs in models.items()
        for number, run in enumerate(runs)
        for table in _measured(run, measures, seed)
    ]
    columns = ["step", "measure", *curves.COLUMNS, "model", "run", "seed"]
    return pd.concat(tables, ignore_index=True)[columns]


def _models(given: Any) -> dict[str, list[Subject]]:
    """Subjects of different kinds are never averaged together."""
    models = defaultdict(list)
    for title, some in given.items() if isinstance(given, Mapping) else [(None, given)]:
        some = some if isinstance(some, list | tuple) else [some]
        require_positive(checkpoints=len(some))
        for subject in map(as_subject, some):
            models[subject.kind if title is None else str(title)].append(subject)
    require_positive(checkpoints=len(models))
    return models


def _runs(subjects: list[Subject]) -> list[Run]:
    """Checkpoints that keep no course of their own, and differ in their steps, are one run. Others
    are if they have one config or one ``run``."""

    def apart(some: list[Subject]) -> bool:
        return len({subject.step for subject in some}) == len(some)

    if len(subjects) > 1 and any(subject.step is None for subject in subjects):
        raise UserError(
            "Each checkpoint of a run must know its step. Import it with training_step."
        )
    one = apart(subjects) and all(len(subject.snapshots) <= 2 for subject in subjects)
    groups = defaultdict(list)
    for subject in subjects:
        origin = getattr(subject, "run", None), repr(getattr(subject, "config", None))
        groups[one or (*origin, subject.source.fingerprint)].append(subject)
    parts = [[some] if apart(some) else [[each] for each in some] for some in groups.values()]
    return [_steps(some) for part in parts for some in part]


def _steps(subjects: list[Subject]) -> Run:
    holders = {step: subject for subject in subjects for step in subject.snapshots}
    holders |= {subject.step: subject for subject in subjects if subject.step is not None}
    if len(subjects) == 1 and len(holders) < 3:
        raise NotApplicableError(
            "This checkpoint keeps no weights from the course of its training. Train it with "
            "snapshots, such as --snapshots 8, or import several checkpoints of its run."
        )
    return dict(sorted(holders.items()))


def _last(run: Run) -> Subject:
    return run[max(run)]


def _measured(run: Run, measures: Measures | None, seed: int) -> Iterator[pd.DataFrame]:
    """A measure may not apply to early weights. One that was asked for must apply to some."""
    chosen, reasons, taken = _chosen(_last(run), measures), {}, set()
    for step, holder in counted(list(run.items()), "snapshot"):
        then = holder.at(step)
        for name, measure in chosen.items():
            try:
                table = curves.lines(measure(then, seed=seed))
            except NotApplicableError as reason:
                reasons[name] = reason
                continue
            taken.add(name)
            series, repeat = table["series"].replace("", name), table.groupby("series").cumcount()
            series = series.mask(repeat > 0, series + " " + (repeat + 1).astype(str))
            yield table.assign(step=step, measure=name, series=series)
    if (lacking := [name for name in chosen if name not in taken]) and (measures or not taken):
        raise NotApplicableError(f"The measure {lacking[0]} does not apply. {reasons[lacking[0]]}")


def _chosen(subject: Subject, measures: Any) -> dict[str, curves.Measure]:
    if measures is None:
        measures = curves.USUAL.get(subject.task.name, curves.USUAL_FOR_PATHS)
    if not isinstance(measures, Mapping):
        listed = [measures] if isinstance(measures, str) or callable(measures) else list(measures)
        names = [m if isinstance(m, str) else getattr(m, "__name__", "measure") for m in listed]
        if len(set(names)) < len(set(map(id, listed))) and any(map(callable, listed)):
            raise UserError("Two measures have one name. Give them as a mapping, by their titles.")
        measures = dict(zip(names, listed, strict=True))
    require_positive(measures=len(measures))
    known, chosen = curves.measures_of(subject), dict[str, curves.Measure]()
    for title, measure in measures.items():
        if callable(measure):
            chosen[str(title)] = lambda subject, *, seed, own=measure: own(subject)
        else:
            require_choice("measure", measure, known)
            chosen[str(title)] = known[measure]
    return chosen
