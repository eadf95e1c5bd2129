"""Table 2: accuracy by the number of demonstrations, on the nine tasks."""

from collections.abc import Iterator

import pandas as pd

from wmprobe.graphqa.benchmarks import BENCHMARK_TASKS
from wmprobe.graphqa.demonstrations import Selection
from wmprobe.graphqa.figures import plot_accuracy
from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.qa.cells import Condition, ask_cells
from wmprobe.studies.qa.findings import Contrast, Layout, report
from wmprobe.studies.qa.outdated import is_outdated
from wmprobe.studies.qa.settings import QaSettings, Shots, Tasks, one_worker, scales
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Picture


class ShotsSettings(QaSettings):
    """Demonstrations are of the query's task, on other graphs."""

    tasks: Tasks = BENCHMARK_TASKS["graphinstruct"]
    shots: Shots = (0, 2, 4, 8)


def _plan(config: ShotsSettings) -> Iterator[Cell]:
    conditions = (Condition(t, Selection(count=n)) for t in config.tasks for n in config.shots)
    return ask_cells(config, "graphinstruct", conditions)


def _draw(scores: pd.DataFrame) -> dict[str, Picture]:
    caption = "The score by the number of demonstrations. Skill lies above the grey baselines."
    return {"accuracy": Picture(plot_accuracy(scores, by=["task"]), caption)}


def _summarise(config: ShotsSettings, tables: Tables) -> Findings:
    layout = Layout(
        caption="GraphICL's Table 2, by the number of demonstrations",
        queries=["task"],
        conditions=["shots"],
        pooled=True,
        draw=_draw,
        contrast=Contrast(
            "with demonstrations, less that without",
            lambda rows: rows.shots > 0,
            lambda rows: rows.shots == 0,
        ),
    )
    return report(config, tables["replies"], layout)


STUDY = Study(
    name="qa-shots",
    title="Do more demonstrations help? (GraphICL, Table 2)",
    settings=ShotsSettings,
    scales=scales(),
    plan=_plan,
    summarise=_summarise,
    workers=one_worker,
    outdated=is_outdated,
)
