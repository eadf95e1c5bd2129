"""``qa-trained``: GraphICL's four claims on small models that have the skill, beside the ideal."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Annotated, Literal

import pandas as pd
from pydantic import Field

from wmprobe import stats
from wmprobe.graphqa.episodes import Episode, Reader, ask_episodes
from wmprobe.graphqa.mechanism.account import examine_account
from wmprobe.graphqa.trained.recipe import Recipe
from wmprobe.settings import Settings
from wmprobe.studies.cell import Cell, Job, Tables
from wmprobe.studies.paths.settings import Axis
from wmprobe.studies.qa.claims.measures import Episodes, edge_count, scored
from wmprobe.studies.qa.claims.report import report
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Section, Table

_SECONDS_A_STEP, _SECONDS_AN_EPISODE = 0.05, 0.15
_TRAININGS = {
    "named": Recipe(unnamed=0),
    "unnamed": Recipe(),
    "unnamed, same graph": Recipe(same_graph=0.5),
}


class TrainedSettings(Settings):
    """A model is trained for each of ``trainings`` and ``seeds``, and tested on ``episodes`` about
    graphs that training never shows. One that has learnt from unnamed episodes is asked such ones.
    """

    score: Literal["logits"] = "logits"
    trainings: Annotated[dict[str, Recipe], Field(min_length=1)] = _TRAININGS
    seeds: Axis[Annotated[int, Field(ge=0, lt=2**32)]] = (0, 1, 2)
    episodes: Episodes = 500


def train(job: Job) -> Tables:
    """One model, saved in the cell's folder."""
    from wmprobe.graphqa.trained.training import train_on_episodes

    model = train_on_episodes(Recipe(**job.config), seed=job.seed)
    model._save(job.folder)
    folder = "/".join(job.folder.parts[-2:])
    return {"models": pd.DataFrame([{"parameters": model.config.parameters, "folder": folder}])}


def examine(job: Job) -> Tables:
    """Its skill at each named task, and every test of the claims on it and on the ideal learner."""
    from wmprobe.graphqa.trained.model import QuestionModel
    from wmprobe.graphqa.trained.readers import IdealReader, TrainedReader

    trained = job.needs["model"]
    named = trained.config["unnamed"] == 0
    own = TrainedReader(QuestionModel.load(trained.folder), named)
    episodes = [QuestionModel.episode(n, seed=job.seed) for n in range(job.config["episodes"])]
    parts: dict[str, list[pd.DataFrame]] = {"named": [_skill(replace(own, named=True), episodes)]}
    readers: dict[str, Reader] = {"model": own, "ideal": IdealReader(own, named)}
    for kind, reader in readers.items():
        tables = examine_account(reader, episodes) | {"answers": ask_episodes(reader, episodes)}
        for name, table in tables.items():
            parts.setdefault(name, []).append(table.assign(reader=kind))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _skill(reader: Reader, episodes: list[Episode]) -> pd.DataFrame:
    queries = [query for episode in episodes for query in episode.queries]
    asked = pd.concat([episode.rows() for episode in episodes]).assign(
        log_odds=reader.read([(query, ()) for query in queries]).log_odds,
        edges=[len(query.graph.edges) for query in queries],
    )
    rows = []
    for task, own in asked.reset_index().groupby("task", sort=False):
        right = stats.share(scored(own, "log_odds", "accuracy"), groups=own.episode)
        rows.append((task, *right, edge_count(own)))
    return pd.DataFrame(rows, columns=["task", "accuracy", "ci_low", "ci_high", "edge_count"])


def _plan(config: TrainedSettings) -> Iterator[Cell]:
    for seed, (name, recipe) in product(config.seeds, config.trainings.items()):
        labels = {"model": name, "seed": seed}
        seconds = recipe.steps * _SECONDS_A_STEP
        model = Cell(train, config=recipe.model_dump(), seed=seed, labels=labels, seconds=seconds)
        yield model
        yield Cell(
            examine,
            config={"episodes": config.episodes},
            seed=seed,
            needs={"model": model},
            labels=labels,
            seconds=config.episodes * _SECONDS_AN_EPISODE,
        )


def _summarise(config: TrainedSettings, tables: Tables) -> Findings:
    findings = report(tables, "accuracy")
    if "named" not in tables:
        return findings
    named = tables["named"]
    worst = named.loc[named.accuracy.idxmin()]
    sentences = [
        f"With the task named, the lowest accuracy of any model on unseen graphs is "
        f"{worst.accuracy:.2f} ({worst.task}), where counting edges gives {worst.edge_count:.2f}."
    ]
    return replace(
        findings,
        summary=[*sentences, *findings.summary],
        sections=[Section("Skill", [Table(named, "Each named task")]), *findings.sections],
    )


STUDY = Study(
    name="qa-trained",
    title="GraphICL's four claims, on small models trained on graph questions",
    settings=TrainedSettings,
    scales={"quick": {}, "paper": {"seeds": list(range(10)), "episodes": 2000}},
    plan=_plan,
    summarise=_summarise,
)
