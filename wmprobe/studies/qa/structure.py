"""Table 3: demonstrations on the query's own graph, against those on other graphs."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

from wmprobe.graphqa.benchmarks import BENCHMARK_TASKS
from wmprobe.graphqa.demonstrations import Selection
from wmprobe.graphqa.figures import plot_accuracy
from wmprobe.graphqa.question import BANDS
from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.qa.cells import Condition, ask_cells
from wmprobe.studies.qa.findings import Contrast, Layout, report
from wmprobe.studies.qa.outdated import is_outdated
from wmprobe.studies.qa.settings import Bands, QaSettings, Shots, Tasks, one_worker, scales
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Picture


class StructureSettings(QaSettings):
    """Other graphs come from the query's band, so that the prompts are about as long."""

    tasks: Tasks = BENCHMARK_TASKS["scb"]
    bands: Bands = tuple(BANDS)
    shots: Shots = (0, 2, 4)


def _plan(config: StructureSettings) -> Iterator[Cell]:
    conditions = (
        Condition(task, Selection(count=n, graph=graph, band=band), band, {"demo_graph": label})
        for task, band, n in product(config.tasks, config.bands, config.shots)
        for graph in (("same", "different") if n else ("different",))
        for label in [graph if n else "none"]
    )
    return ask_cells(config, "scb", conditions)


def _draw(scores: pd.DataFrame) -> dict[str, Picture]:
    figure = plot_accuracy(scores, by=["task", "band"], series="demo_graph")
    caption = (
        "The score with demonstrations on the same graph and on different ones. A cross marks "
        "what copying a demonstration's answer scores."
    )
    return {"accuracy": Picture(figure, caption)}


def _summarise(config: StructureSettings, tables: Tables) -> Findings:
    layout = Layout(
        caption="GraphICL's Table 3, by demonstrations and their graph",
        queries=["task", "band"],
        conditions=["shots", "demo_graph"],
        pooled=True,
        draw=_draw,
        contrast=Contrast(
            "after demonstrations on the same graph, less that after different ones",
            lambda rows: rows.demo_graph == "same",
            lambda rows: rows.demo_graph == "different",
        ),
    )
    return report(config, tables["replies"], layout)


STUDY = Study(
    name="qa-structure",
    title="Do demonstrations on the same graph help more? (GraphICL, Table 3)",
    settings=StructureSettings,
    scales=scales(bands=["small"], benchmark={"scale": 0.05}),
    plan=_plan,
    summarise=_summarise,
    workers=one_worker,
    outdated=is_outdated,
)
