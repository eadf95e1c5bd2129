"""Table 5: the size of the demonstrations' graphs, against the size of the query's."""

from collections.abc import Iterator
from itertools import product

import pandas as pd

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


class SizesSettings(QaSettings):
    """``bands`` holds for both queries and demonstrations, which are on other graphs."""

    tasks: Tasks = ("connectivity",)
    bands: Bands = tuple(BANDS)
    shots: Shots = (0, 2, 4, 8)


def _plan(config: SizesSettings) -> Iterator[Cell]:
    conditions = (
        Condition(task, Selection(count=n, band=shown), band, {"demo_band": shown or "none"})
        for task, band, n in product(config.tasks, config.bands, config.shots)
        for shown in (config.bands if n else (None,))
    )
    return ask_cells(config, "scb", conditions)


def _draw(scores: pd.DataFrame) -> dict[str, Picture]:
    figure = plot_accuracy(scores, by=["task", "band"], series="demo_band")
    caption = "A panel for each size of query, a line for each size of demonstration."
    return {"accuracy": Picture(figure, caption)}


def _summarise(config: SizesSettings, tables: Tables) -> Findings:
    smallest = next(band for band in BANDS if band in config.bands)
    layout = Layout(
        caption="GraphICL's Table 5, by demonstrations and their size",
        queries=["task", "band"],
        conditions=["shots", "demo_band"],
        draw=_draw,
        contrast=Contrast(
            f"after {smallest} demonstrations, less that after larger ones",
            lambda rows: rows.demo_band == smallest,
            lambda rows: ~rows.demo_band.isin([smallest, "none"]),
        ),
    )
    return report(config, tables["replies"], layout)


STUDY = Study(
    name="qa-sizes",
    title="Do small demonstrations help more than large ones? (GraphICL, Table 5)",
    settings=SizesSettings,
    scales=scales(
        bands=["small", "medium"], shots=[0, 2], benchmark={"scale": 0.05, "max_nodes": 36}
    ),
    plan=_plan,
    summarise=_summarise,
    workers=one_worker,
    outdated=is_outdated,
)
