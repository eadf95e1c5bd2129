"""``qa-claims``: GraphICL's four claims on pretrained language models, by their log-odds."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wmprobe.errors import UserError
from wmprobe.graphqa.backends import Model, open_backend
from wmprobe.graphqa.episodes import EASY, Episode, Reader, ask_episodes, draw_episode
from wmprobe.graphqa.mechanism.account import examine_account
from wmprobe.graphqa.prompts import build_prompt
from wmprobe.studies.cell import Cell, Job, Tables, digest
from wmprobe.studies.qa.cells import located, seconds_a_token
from wmprobe.studies.qa.claims.measures import Episodes
from wmprobe.studies.qa.claims.report import report
from wmprobe.studies.qa.settings import SMALL_MODEL, ModelSettings, one_worker
from wmprobe.studies.study import Findings, Study

_EPISODES_A_CELL = 4
_TOKENS_AN_EPISODE = {"ask": 1700, "examine": 3300}


class ClaimsSettings(ModelSettings):
    """``episodes`` test the assumptions, and the first ``account_episodes`` test the account."""

    score: Literal["logits"] = "logits"
    other_models: tuple[Model, ...] = ()
    episodes: Episodes = 1000
    account_episodes: Annotated[Episodes, Field(le=1000)] = 200

    @model_validator(mode="after")
    def _local_and_distinct(self) -> Self:
        models = (self.model, *self.other_models)
        if any(model.server is not None for model in models):
            raise ValueError(
                "These tests need the weights, and a server hides them. Drop --server."
            )
        if len({model.name for model in models}) < len(models):
            raise ValueError("Two models have one name, and the tables would mix their replies.")
        return self


def ask(job: Job) -> Tables:
    """The assumptions, on a few episodes."""
    return {"answers": ask_episodes(*_reader_and_episodes(job))}


def examine(job: Job) -> Tables:
    """The account, whose updates are fitted across all its episodes."""
    return examine_account(*_reader_and_episodes(job))


def _reader_and_episodes(job: Job) -> tuple[Reader, list[Episode]]:
    from wmprobe.graphqa.mechanism.language_reader import LanguageReader

    model = Model(**job.options["model"])
    if (job.config["model"], job.inputs) != (open_backend(model).identity, _inputs(job.seed)):
        raise UserError("The worker has other weights or questions than the study planned with.")
    episodes = [draw_episode(EASY, n, seed=job.seed) for n in range(*job.config["episodes"])]
    return LanguageReader(model), episodes


def _inputs(seed: int) -> dict[str, str]:
    episodes = (draw_episode(EASY, number, seed=seed) for number in range(len(EASY.tasks)))
    prompts = [
        build_prompt(episode.queries[0], shown, worked=False).text
        for episode in episodes
        for shown in episode.demonstrations.values()
    ]
    return {"wording": digest(prompts)}


def _plan(config: ClaimsSettings) -> Iterator[Cell]:
    starts, inputs = range(0, config.episodes, _EPISODES_A_CELL), _inputs(config.seed)
    parts = [(examine, 0, config.account_episodes)]
    parts += [(ask, n, min(n + _EPISODES_A_CELL, config.episodes)) for n in starts]
    for model in (config.model, *config.other_models):
        identity, a_token = dict(open_backend(model).identity), seconds_a_token(model)[0]
        for run, start, stop in parts:
            yield Cell(
                run,
                config={"model": identity, "episodes": [start, stop]},
                seed=config.seed,
                inputs=inputs,
                options={"model": model.model_dump() | {"name": located(model.name)}},
                labels={"model": model.name, "reader": "model", "seed": config.seed},
                seconds=(stop - start) * _TOKENS_AN_EPISODE[run.__name__] * a_token,
            )


def _summarise(config: ClaimsSettings, tables: Tables) -> Findings:
    return report(tables, "auroc")


STUDY = Study(
    name="qa-claims",
    title="GraphICL's four claims, on language models",
    settings=ClaimsSettings,
    scales={"quick": {"model": SMALL_MODEL, "episodes": 8, "account_episodes": 8}, "paper": {}},
    plan=_plan,
    summarise=_summarise,
    workers=one_worker,
)
