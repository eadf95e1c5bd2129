"""Where the switch lies: train on walks of N graphs, and ask whether the model reads or recalls."""

from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource, as_source
from wmprobe.models.config import Config, sectioned
from wmprobe.settings import Settings, merged
from wmprobe.studies.cell import Cell, Job, Tables
from wmprobe.studies.paths.settings import Axis
from wmprobe.studies.read_or_recall_figures import TESTS, draw_by_graphs, draw_by_steps
from wmprobe.studies.study import Findings, Study
from wmprobe.tasks.rollouts.stream import rollout_world
from wmprobe.training.loop import fit
from wmprobe.training.rollout_recipes import plan_rollouts
from wmprobe.views.page import Picture, Section, Table
from wmprobe.walks.diagnosis.measure import diagnose_walks

_SECONDS_A_TOKEN_AND_PARAMETER = 4e-10
_SECONDS_A_DIAGNOSIS = 1.0


class ReadOrRecallSettings(Settings):
    """For each of ``counts``, that many graphs of ``nodes`` nodes, of out-degree ``degree``.

    A seed draws the graphs, the walks and the weights. ``recipe`` has the keys of ``wmprobe train
    --config``. Each model is diagnosed at ``snapshots`` earlier steps, and at the end.
    """

    counts: Axis[Annotated[int, Field(ge=1, le=10_000)]] = (4, 16, 64, 128, 2048)
    nodes: int = Field(default=16, ge=4)
    degree: int = Field(default=2, ge=1)
    seeds: Axis[Annotated[int, Field(ge=0, lt=2**32)]] = (0, 1, 2)
    snapshots: int = Field(default=7, ge=0, le=100)
    recipe: dict[str, Any] = Field(default_factory=dict)
    device: str = "auto"

    def graphs(self, count: int) -> str:
        return f"regular:nodes={self.nodes},degree={self.degree},count={count}"


def train_and_diagnose(job: Job) -> Tables:
    """One model, from its last saved state if there is one."""
    config = Config(**job.config["recipe"])
    source = as_source(job.config["graphs"], seed=job.seed)
    task_data = rollout_world(source, config.data, seed=job.seed)
    ckpt = fit(
        config, task_data, job.folder / "checkpoint", resume=True, device=job.options["device"]
    )
    found = {step: diagnose_walks(ckpt.at(step), seed=job.seed) for step in ckpt.snapshots}
    diagnoses = pd.concat(found, names=["step"]).reset_index(level=0).reset_index(drop=True)
    return {"diagnoses": diagnoses.drop(columns="graph"), "losses": ckpt.losses}


def _plan(settings: ReadOrRecallSettings) -> Iterator[Cell]:
    own = sectioned(settings.recipe)
    if "seed" in own or "task" in own.get("data", {}):
        raise UserError("The study sets the recipe's seed and task. Leave them out, and set seeds.")
    # The recipe depends on the graphs only through their size.
    example: GraphSource = as_source(settings.graphs(1))
    for seed, count in product(settings.seeds, settings.counts):
        fixed = {"data": {"task": "walk"}, "training": {"snapshots": settings.snapshots}}
        config = plan_rollouts(example, merged(own, fixed | {"seed": seed}))[0]
        tokens = config.training.steps * config.training.batch_size * config.data.max_length
        yield Cell(
            train_and_diagnose,
            config={
                "graphs": settings.graphs(count),
                "recipe": config.model_dump(mode="json", exclude_defaults=True),
            },
            seed=seed,
            labels={"graphs": count, "seed": seed},
            options={"device": settings.device},
            seconds=_SECONDS_A_TOKEN_AND_PARAMETER * tokens * config.model.parameters
            + _SECONDS_A_DIAGNOSIS * (settings.snapshots + 2),
        )


def _summarise(settings: ReadOrRecallSettings, tables: Tables) -> Findings:
    if "diagnoses" not in tables:
        return Findings()
    rows = tables["diagnoses"][tables["diagnoses"]["test"].isin(TESTS)].dropna(subset="value")
    curves = rows.groupby(["graphs", "step", "test"], as_index=False).agg(
        value=("value", "mean"),
        lowest=("value", "min"),
        highest=("value", "max"),
        chance=("baseline", "mean"),
        seeds=("value", "size"),
    )
    final = curves[curves["step"] == curves["step"].max()].drop(columns="step")
    pictures = {
        "by-graphs": Picture(
            draw_by_graphs(final),
            "At the end of training. Reads: on a new graph, at nodes that the walk has left "
            "before, which an induction head can do. Recalls: on a training graph, at nodes that "
            "it has not left. A line is the mean of the seeds, and a band their range. With many "
            "graphs even a perfect memory misses the first steps, which do not yet say which "
            "graph is walked.",
        ),
        "by-steps": Picture(draw_by_steps(curves), "The same during training."),
    }
    shown = Table(final, "At the end of training", folded=False)
    return Findings(
        summary=_sentences(curves, final),
        tables={"switch": final, "curves": curves},
        pictures=pictures,
        sections=[Section("Reading against recalling", [*pictures.values(), shown])],
    )


def _sentences(curves: pd.DataFrame, final: pd.DataFrame) -> list[str]:
    """An ability is claimed where every seed is right at over half of the steps."""
    found = []
    for test, rows in final.groupby("test"):
        counts = rows.loc[rows["lowest"] > rows["chance"].clip(lower=0.5), "graphs"]
        found.append(
            f"In every seed the model {test}, at over half of the steps, after training on "
            f"{', '.join(f'{count:,}' for count in counts)} graphs."
            if len(counts)
            else f"At no count of graphs does every seed's model get over half on {test}."
        )
    for count, rows in curves[curves["test"] == "reads"].groupby("graphs"):
        peak, last = rows.loc[rows["value"].idxmax()], rows.iloc[-1]
        if peak["lowest"] > last["highest"] and peak["value"] > last["value"] + 0.05:
            found.append(
                f"On {count:,} graphs reading fades: from {peak['value']:.0%} at step "
                f"{peak['step']:,} to {last['value']:.0%} at the end."
            )
    return found


STUDY = Study(
    name="read-or-recall",
    title="Does a model read its graph from the walk, or recall it?",
    settings=ReadOrRecallSettings,
    scales={
        "quick": {},
        "paper": {
            "counts": [2**power for power in range(1, 13)],
            "seeds": list(range(5)),
            "snapshots": 15,
            "recipe": {"steps": 8000},
        },
    },
    plan=_plan,
    summarise=_summarise,
)
