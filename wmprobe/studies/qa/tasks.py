"""Table 4 and Figure 3: demonstrations of one task before a query of another."""

from collections.abc import Iterator
from typing import Literal

import pandas as pd

from wmprobe.graphqa.benchmarks import BENCHMARK_TASKS
from wmprobe.graphqa.demonstrations import Selection
from wmprobe.graphqa.figures import GAIN_CAPTION, plot_gain
from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.qa.cells import Condition, ask_cells
from wmprobe.studies.qa.findings import Contrast, Layout, report
from wmprobe.studies.qa.outdated import is_outdated
from wmprobe.studies.qa.settings import Count, QaSettings, Tasks, one_worker, scales
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Picture


class TasksSettings(QaSettings):
    """By default the demonstrations are on the query's graph, as in the paper's prompts."""

    tasks: Tasks = BENCHMARK_TASKS["trb"]
    shots: Count = 4
    demo_graph: Literal["same", "different"] = "same"


def _plan(config: TasksSettings) -> Iterator[Cell]:
    selections = {"none": Selection()} | {
        task: Selection(count=config.shots, graph=config.demo_graph, task=task)
        for task in config.tasks
    }
    conditions = (
        Condition(task, selection, labels={"demo_task": name})
        for task in config.tasks
        for name, selection in selections.items()
    )
    return ask_cells(config, "trb", conditions)


def _draw(scores: pd.DataFrame) -> dict[str, Picture]:
    figure = plot_gain(scores, rows="task", columns="demo_task")
    return {"gain": Picture(figure, f"GraphICL's Figure 3. {GAIN_CAPTION}")}


def _summarise(config: TasksSettings, tables: Tables) -> Findings:
    layout = Layout(
        caption="GraphICL's Table 4, by the demonstrations' task",
        queries=["task"],
        conditions=["demo_task"],
        draw=_draw,
        contrast=Contrast(
            "after demonstrations of the query's task, less that after other tasks",
            lambda rows: rows.demo_task == rows.task,
            lambda rows: (rows.demo_task != rows.task) & (rows.shots > 0),
        ),
    )
    return report(config, tables["replies"], layout)


STUDY = Study(
    name="qa-tasks",
    title="Do demonstrations of one task help another? (GraphICL, Table 4 and Figure 3)",
    settings=TasksSettings,
    scales=scales(shots=2),
    plan=_plan,
    summarise=_summarise,
    workers=one_worker,
    outdated=is_outdated,
)
