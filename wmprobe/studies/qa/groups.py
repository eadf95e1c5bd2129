"""Table 6: demonstrations from the query's group of tasks, against the other group."""

from collections.abc import Iterator
from typing import Literal

import pandas as pd

from wmprobe.graphqa.demonstrations import Selection
from wmprobe.graphqa.figures import GAIN_CAPTION, plot_gain
from wmprobe.graphqa.tasks import TASK_GROUPS
from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.qa.cells import Condition, ask_cells
from wmprobe.studies.qa.findings import Contrast, Layout, report
from wmprobe.studies.qa.outdated import is_outdated
from wmprobe.studies.qa.settings import Count, QaSettings, one_worker, scales
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Picture


class GroupsSettings(QaSettings):
    """The paper draws these demonstrations at random, so by default they are on other graphs."""

    shots: Count = 4
    demo_graph: Literal["same", "different"] = "different"


def _plan(config: GroupsSettings) -> Iterator[Cell]:
    selections = {"none": Selection()} | {
        group: Selection(count=config.shots, graph=config.demo_graph, task=group)
        for group in TASK_GROUPS
    }
    conditions = (
        Condition(task, selection, labels={"group": group, "demo_group": name})
        for group, tasks in TASK_GROUPS.items()
        for task in tasks
        for name, selection in selections.items()
    )
    return ask_cells(config, "trb", conditions)


def _draw(scores: pd.DataFrame) -> dict[str, Picture]:
    members = "; ".join(f"{name}: {', '.join(tasks)}" for name, tasks in TASK_GROUPS.items())
    figure = plot_gain(scores, rows="group", columns="demo_group")
    return {"gain": Picture(figure, f"{GAIN_CAPTION} The groups are {members}.")}


def _summarise(config: GroupsSettings, tables: Tables) -> Findings:
    layout = Layout(
        caption="GraphICL's Table 6, by the demonstrations' group",
        queries=["group"],
        conditions=["demo_group"],
        draw=_draw,
        contrast=Contrast(
            "after demonstrations of the query's group, less that after the other",
            lambda rows: rows.demo_group == rows.group,
            lambda rows: (rows.demo_group != rows.group) & (rows.shots > 0),
        ),
    )
    return report(config, tables["replies"], layout)


STUDY = Study(
    name="qa-groups",
    title="Do demonstrations help within a group of tasks? (GraphICL, Table 6)",
    settings=GroupsSettings,
    scales=scales(),
    plan=_plan,
    summarise=_summarise,
    workers=one_worker,
    outdated=is_outdated,
)
