"""The cell of the ``qa`` studies: one model, one task, one way to choose demonstrations."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from statistics import mean
from typing import Any

from wmprobe.errors import UserError
from wmprobe.graphqa.ask import Trial, ask_trials, build_trials, sample_queries
from wmprobe.graphqa.ask_run import JOURNAL, questions_digest, with_own_ids
from wmprobe.graphqa.ask_scores import edge_count_hits
from wmprobe.graphqa.backends import Model, Sampling, hub, open_backend
from wmprobe.graphqa.backends.base import guess_tokens
from wmprobe.graphqa.benchmarks import generate_benchmark
from wmprobe.graphqa.demonstrations import Pool, Selection
from wmprobe.graphqa.files import read_questions
from wmprobe.graphqa.mechanism.encoders import TextEncoder
from wmprobe.graphqa.question import Question
from wmprobe.graphqa.tasks import TASK_GROUPS, YES_NO_TASKS
from wmprobe.settings import Settings
from wmprobe.storage import file_digest
from wmprobe.studies.cell import Cell, Job, Tables, digest
from wmprobe.studies.qa.settings import Count, QaSettings

_TYPICAL_REPLY_TOKENS = 400


@dataclass(frozen=True)
class Condition:
    """The queries of ``task`` (in ``band``) under one choice of demonstrations."""

    task: str
    selection: Selection
    band: str | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)


class Source(Settings):
    """Where questions come from: a seeded benchmark, or the file with this hash."""

    name: str | None = None
    scale: float = 1.0
    max_nodes: int | None = None
    seed: int = 0
    file_hash: str | None = None


class Prompts(Settings):
    """All that decides a cell's prompts, with its seed."""

    source: Source
    task: str
    band: str | None
    questions: Count | None
    selection: Selection
    worked: bool
    encoder: tuple[str, int] | None

    def pool(self, file: str | None) -> list[Question]:
        """The questions of the query's task and of the demonstrations' tasks."""
        return [q for task in self._tasks() for q in _questions(self.source, file, task)[0]]

    def pool_digest(self, file: str | None) -> str:
        """A hash of :meth:`pool`."""
        return digest([_questions(self.source, file, task)[1] for task in self._tasks()])

    def queries(self, file: str | None, seed: int) -> list[Question]:
        """The same under every selection, so that conditions compare in pairs."""
        asked = [
            q for q in _questions(self.source, file, self.task)[0] if self.band in (None, q.band)
        ]
        if not asked:
            raise UserError(
                f"{file or self.source.name} has no {self.band or ''} {self.task} questions. "
                "Narrow the tasks or bands, or raise benchmark.max_nodes.".replace("  ", " ")
            )
        return sample_queries(asked, self.questions, seed=seed)

    def trials(self, file: str | None, seed: int) -> list[Trial]:
        """The prompts."""
        pool = Pool(
            self.pool(file), encoder=shared_encoder(*self.encoder) if self.encoder else None
        )
        queries = self.queries(file, seed)
        return build_trials(queries, pool, self.selection, worked=self.worked, seed=seed)

    def _tasks(self) -> list[str]:
        rule = self.selection.task
        return sorted({self.task, *(() if rule == "same" else TASK_GROUPS.get(rule, (rule,)))})


def ask(job: Job) -> Tables:
    """Ask, resuming from the replies in the cell's folder."""
    prompts, file = Prompts(**job.config["prompts"]), job.options["file"]
    backend = open_backend(Model(**job.options["model"]))
    planned = job.config["model"], job.inputs["questions"]
    if planned != (backend.identity, prompts.pool_digest(file)):
        raise UserError(
            "The worker has other weights or questions than the study planned with. Leave them "
            "unchanged while it runs, and install one version of wmprobe on every machine."
        )
    trials = prompts.trials(file, job.seed)
    sampling = Sampling(**job.config["sampling"])
    replies = ask_trials(
        trials,
        backend,
        sampling=sampling,
        journal=job.folder / JOURNAL,
        seed=job.seed,
    )
    if len(errors := replies.error.dropna()):
        raise UserError(
            f"{len(errors)} of {len(replies)} requests failed ({errors.iloc[-1]}). "
            "The other replies are saved."
        )
    guessed = edge_count_hits(q for q in prompts.pool(file) if q.task == prompts.task)
    replies = replies.assign(edge_count=replies.id.map(guessed), cell=job.folder.parent.name)
    return {"replies": replies.drop(columns="error")}


def scorable(config: QaSettings, tasks: Sequence[str]) -> list[str]:
    """Those of the tasks that the study's score suits."""
    kept = [task for task in tasks if config.score == "text" or task in YES_NO_TASKS]
    if not kept:
        raise UserError(
            f"Logits score only yes-or-no tasks. Add one of: {', '.join(YES_NO_TASKS)}."
        )
    return kept


def ask_cells(
    config: QaSettings, benchmark: str, conditions: Iterable[Condition]
) -> Iterator[Cell]:
    """A cell for each model, and each condition that the score suits."""
    listed = list(conditions)
    asked = scorable(config, [condition.task for condition in listed])
    listed = [condition for condition in listed if condition.task in asked]
    return (ask_cell(config, model, benchmark, c) for model in config.models for c in listed)


def ask_cell(
    config: QaSettings,
    model: Model,
    benchmark: str,
    condition: Condition,
    *,
    encoder: tuple[str, int] | None = None,
) -> Cell:
    """A few of the cell's prompts are built now, so that a hopeless grid fails before it starts."""
    file = str(Path(config.benchmark.file).resolve()) if config.benchmark.file else None
    sizes = config.benchmark.model_dump(exclude={"file", "name"})
    selection = condition.selection if condition.selection.count else Selection()
    prompts = Prompts(
        source=Source(file_hash=file_digest(Path(file)))
        if file
        else Source(name=config.benchmark.name or benchmark, seed=config.seed, **sizes),
        task=condition.task,
        band=condition.band,
        questions=config.questions,
        selection=selection,
        worked=config.worked and selection.count > 0,
        encoder=None if selection.order == "random" else encoder,
    )
    queries = prompts.queries(file, config.seed)
    unranked = selection.updated({"order": "random"})
    few = queries[:: max(1, len(queries) // 8)]
    sample = build_trials(few, Pool(prompts.pool(file)), unranked, worked=config.worked)
    inputs = {"questions": prompts.pool_digest(file), "wording": digest([t.prompt for t in sample])}
    if prompts.encoder:
        inputs["encoder"] = hub.fingerprint(prompts.encoder[0])
    tokens = mean(guess_tokens(trial.prompt) for trial in sample)
    name = model.name if model.server else located(model.name)
    return Cell(
        ask,
        config={
            "prompts": prompts.model_dump(mode="json"),
            "model": dict(open_backend(model).identity),
            "sampling": config.sampling.model_dump(),
        },
        seed=config.seed,
        inputs=inputs,
        options={"model": {**model.model_dump(), "name": name}, "file": file},
        labels={
            "model": model.name,
            "task": condition.task,
            **({"band": condition.band} if condition.band else {}),
            "shots": selection.count,
            **condition.labels,
        },
        seconds=len(queries) * _seconds_a_query(model, config.sampling, tokens),
    )


def shared_encoder(name: str, layer: int) -> TextEncoder:
    """One encoder a process for a set of weights, so that its cells encode each text once."""
    return _encoder(name, hub.fingerprint(name), layer)


@lru_cache(maxsize=2)
def _encoder(name: str, weights: str, layer: int) -> TextEncoder:
    return TextEncoder(name, layer=layer)


def located(name: str) -> str:
    """A model's name, or its folder as a worker in another directory would find it."""
    return str(Path(name).resolve()) if Path(name).is_dir() else name


@lru_cache(maxsize=32)
def _questions(source: Source, file: str | None, task: str) -> tuple[list[Question], str]:
    if file:
        questions = [q for q in _read(file, source.file_hash) if q.task == task]
    else:
        options = source.model_dump(include={"name", "seed", "scale", "max_nodes"})
        questions = generate_benchmark(tasks=[task], **options)
    return questions, questions_digest(questions)


@lru_cache(maxsize=1)
def _read(file: str, file_hash: str | None) -> list[Question]:
    return with_own_ids(read_questions(file))


def _seconds_a_query(model: Model, sampling: Sampling, prompt_tokens: float) -> float:
    """A server is taken to read 5,000 tokens a second, and to write 30 for each request."""
    reply_tokens = (
        1 if sampling.score == "logits" else min(sampling.max_tokens, _TYPICAL_REPLY_TOKENS)
    )
    if model.server is not None:
        return prompt_tokens / 5000 + sampling.runs * reply_tokens / (30 * model.concurrency)
    reading, writing = seconds_a_token(model)
    return (prompt_tokens + sampling.runs * reply_tokens) * reading + reply_tokens * writing


def seconds_a_token(model: Model) -> tuple[float, float]:
    """To read one and to write one: a first guess, which the finished cells correct.

    A core is taken to compute 40 GFLOP/s and to stream 8 GB of weights a second; a GPU to be 200
    times as fast.
    """
    from wmprobe.models.devices import device_name

    shape = hub.load_config(model.name).get_text_config()
    weights = 12 * shape.num_hidden_layers * shape.hidden_size**2
    speed = 1 if device_name(model.device).startswith("cpu") else 200
    return 2 * weights / (40e9 * speed), 4 * weights / (8e9 * speed)
