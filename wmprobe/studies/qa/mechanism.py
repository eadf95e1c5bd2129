"""Section 3.2: does the linear update describe the replies, and does relevance predict accuracy?"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import pandas as pd

from wmprobe import stats
from wmprobe.graphqa.backends import Model, hub
from wmprobe.graphqa.benchmarks import BENCHMARK_TASKS
from wmprobe.graphqa.demonstrations import Selection
from wmprobe.graphqa.figures import plot_mechanism
from wmprobe.graphqa.mechanism.association import mean_over_graphs, relate_to_accuracy
from wmprobe.graphqa.mechanism.encoders import DEFAULT_ENCODER
from wmprobe.graphqa.mechanism.update import PREDICTORS
from wmprobe.studies.cell import Cell, Tables
from wmprobe.studies.qa.cells import Condition, ask_cell, located, scorable
from wmprobe.studies.qa.findings import Contrast, Layout, in_words, report
from wmprobe.studies.qa.mechanism_cells import explain, prior
from wmprobe.studies.qa.outdated import is_outdated
from wmprobe.studies.qa.settings import Count, QaSettings, Tasks, one_worker, scales
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Picture, Section, Table

_CHOICES = {
    "dissimilar": {"order": "dissimilar"},
    "random": {},
    "similar": {"order": "similar"},
    "same_graph": {"graph": "same"},
}
_CAPTION = (
    "Left: how much closer (in cosine) the replies lie to the paper's update than to W0 alone, to "
    "the update with equal weights, and to the update from another query's demonstrations. Right: "
    "the correlation of relevance with accuracy. The account needs all of them above zero."
)


class MechanismSettings(QaSettings):
    """``encoder`` may be the model itself. W0 is fitted on ``prior_questions`` of each task."""

    tasks: Tasks = BENCHMARK_TASKS["scb"]
    shots: Count = 4
    encoder: str = DEFAULT_ENCODER
    encoder_layer: int = -1
    prior_questions: Count | None = None


def _plan(config: MechanismSettings) -> Iterator[Cell]:
    name = located(config.encoder)
    encoder, inputs = (name, config.encoder_layer), {"encoder": hub.fingerprint(name)}
    tasks = scorable(config, config.tasks)
    for model in config.models:
        zero_shot = {task: _zero_shot(config, model, task) for task in tasks}
        fitted = Cell(
            prior,
            config={"encoder": encoder},
            inputs=inputs,
            needs=zero_shot,
            labels={"model": model.name},
        )
        for task, (choice, how) in product(tasks, _CHOICES.items()):
            selection = Selection(count=config.shots, band="same").updated(how)
            condition = Condition(task, selection, labels={"choice": choice})
            yield (asked := ask_cell(config, model, "scb", condition, encoder=encoder))
            yield Cell(
                explain,
                config={"encoder": encoder},
                inputs=inputs,
                needs={"asked": asked, "prior": fitted},
                labels=asked.labels,
                options={"file": asked.options["file"]},
                seconds=asked.seconds / 10,
            )


def _zero_shot(config: MechanismSettings, model: Model, task: str) -> Cell:
    """Questions of another seed, so that W0 never sees the graphs that test it."""
    changes = {"seed": config.seed + 1, "questions": config.prior_questions}
    separate = config.updated({**changes, "benchmark": {"file": None}})
    return ask_cell(separate, model, "scb", Condition(task, Selection()))


def _summarise(config: MechanismSettings, tables: Tables) -> Findings:
    layout = Layout(
        caption="By how the demonstrations were chosen",
        queries=["task"],
        conditions=["choice"],
        draw=lambda scores: {},
        contrast=Contrast(
            "after the most similar demonstrations, less that after the least similar",
            lambda rows: rows.choice == "similar",
            lambda rows: rows.choice == "dissimilar",
        ),
    )
    findings = report(config, tables["replies"], layout)
    if "prompts" not in tables or tables["prompts"].empty:
        return findings
    summary, sections, pictures = list(findings.summary), [], dict(findings.pictures)
    fits, tests = [], []
    for number, (model, rows) in enumerate(tables["prompts"].groupby("model", sort=False), 1):
        fit, test = _fit(rows), _association(rows)
        fits.append(fit.assign(model=model)[["model", *fit]])
        tests.append(test.assign(model=model)[["model", *test]])
        summary += _sentences(str(model), fit, test)
        picture = Picture(plot_mechanism(fit, test), _CAPTION)
        pictures["mechanism" + (f"-{number}" if number > 1 else "")] = picture
        means = rows.groupby("choice", sort=False)[["relevance", "accuracy"]].mean().reset_index()
        listed = {"The update and its controls": fit, "Relevance against accuracy": test}
        listed["Mean relevance, by how the demonstrations were chosen"] = means
        blocks = [Table(table, caption, folded=False) for caption, table in listed.items()]
        sections.append(Section(f"The linear account of {model}", [picture, *blocks]))
    found = {"association": pd.concat(tests), "update": pd.concat(fits), **findings.tables}
    return replace(
        findings,
        summary=summary,
        tables=found,
        columns=None,
        pictures=pictures,
        sections=[*sections, *findings.sections],
    )


def _fit(prompts: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name in PREDICTORS:
        known = prompts.dropna(subset=[name])
        lead = mean_over_graphs(known["update"] - known[name], known.graph)
        cosine = mean_over_graphs(known[name], known.graph)
        rows.append((name, *cosine, *(stats.UNMEASURED if name == "update" else lead)))
    names = ["predictor", "cosine", "ci_low", "ci_high", "lead", "lead_low", "lead_high"]
    return pd.DataFrame(rows, columns=names)


def _association(prompts: pd.DataFrame) -> pd.DataFrame:
    """Same-graph demonstrations are the most relevant and may also leak, so they stand apart."""
    scopes = {"other graphs": prompts[prompts.choice != "same_graph"], "all": prompts}
    tests = {name: relate_to_accuracy(rows) for name, rows in scopes.items() if len(rows)}
    return pd.concat(tests, names=["demonstrations"]).reset_index(level=0)


def _sentences(model: str, fit: pd.DataFrame, test: pd.DataFrame) -> list[str]:
    lead = fit.set_index("predictor")[["lead", "lead_low", "lead_high"]]
    held = test[test.within == "task_and_size"][["correlation", "ci_low", "ci_high"]].iloc[0]
    return [
        f"{model}: within a task and size, the correlation of relevance with accuracy is "
        f"{in_words(held.tolist(), '+.2f')}.",
        "The update's lead in cosine with the replies is "
        f"{in_words(lead.loc['prior'].tolist(), '+.3f')} over W0 alone, and "
        f"{in_words(lead.loc['other_demonstrations'].tolist(), '+.3f')} over the update from "
        "another query's demonstrations.",
    ]


STUDY = Study(
    name="qa-mechanism",
    title="Does relevance explain in-context learning? (GraphICL, section 3.2)",
    settings=MechanismSettings,
    scales=scales(
        tasks=["connectivity"], shots=2, questions=12, prior_questions=12, benchmark={"scale": 0.1}
    ),
    plan=_plan,
    summarise=_summarise,
    workers=one_worker,
    outdated=is_outdated,
)
