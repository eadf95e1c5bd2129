"""The causal counterpart of section 3.2, on a model that TransformerLens can load."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from wmprobe.errors import UserError, require_choice
from wmprobe.graphqa.ask import build_trials, sample_queries
from wmprobe.graphqa.ask_run import questions_digest
from wmprobe.graphqa.backends import hub
from wmprobe.graphqa.benchmarks import generate_benchmark
from wmprobe.graphqa.demonstrations import Pool, Selection
from wmprobe.graphqa.mechanism.association import mean_over_graphs, relate_within_query
from wmprobe.graphqa.mechanism.encoders import DEFAULT_ENCODER
from wmprobe.graphqa.mechanism.figures import TRACES_CAPTION, plot_traces
from wmprobe.graphqa.question import Question
from wmprobe.graphqa.tasks import EASIER_TASKS, YES_NO_TASKS
from wmprobe.studies.cell import Cell, Job, Tables
from wmprobe.studies.qa.cells import located, seconds_a_token, shared_encoder
from wmprobe.studies.qa.findings import in_words
from wmprobe.studies.qa.settings import SMALL_MODEL, Count, ModelSettings, Tasks, one_worker
from wmprobe.studies.study import Findings, Study
from wmprobe.views.page import Block, Picture, Section, Table

_TOKENS_A_NODE = 20


class CausalSettings(ModelSettings):
    """``questions`` of each task are traced. ``layers`` are those to patch: all, 0,2 or 1-3.

    The ``score`` is always the logits of Yes and No.
    """

    later_fields = frozenset({"score"})

    score: Literal["logits"] = "logits"
    tasks: Tasks = ("connectivity", "cycle")
    questions: Count = 100
    shots: Annotated[int, Field(ge=0)] = 4
    max_nodes: Annotated[int, Field(ge=10)] = 20
    layers: str | int | tuple[int, ...] = "all"
    method: Literal["exact", "attribution"] = "exact"
    encoder: str = DEFAULT_ENCODER

    @model_validator(mode="after")
    def _traceable(self) -> Self:
        if self.model.server is not None:
            raise ValueError("Tracing needs the weights, and a server hides them. Drop --server.")
        for task in self.tasks:
            require_choice("yes-or-no task", task, YES_NO_TASKS)
        return self


def trace(job: Job) -> Tables:
    """Attention and patching on one task."""
    from wmprobe.graphqa.mechanism.causal import trace_questions

    config, name = job.config, job.options["model"]
    questions = _questions(config, job.seed)
    if job.inputs != _inputs(questions, name, job.options["encoder"]):
        raise UserError("The worker has other weights or questions than the study planned with.")
    queries = sample_queries(questions, len(questions), seed=job.seed)
    trials = build_trials(
        queries, Pool(questions), Selection(count=config["shots"]), worked=False, seed=job.seed
    )
    traces = trace_questions(
        _loaded(name, job.inputs["model"], job.options["device"]),
        trials,
        encoder=shared_encoder(job.options["encoder"], -1),
        limit=config["questions"],
        layers=config["layers"],
        method=config["method"],
        tokenizer=hub.load_tokenizer(name),
        seed=job.seed,
    )
    return vars(traces)


@lru_cache(maxsize=1)
def _loaded(name: str, weights: str, device: str) -> Any:
    """``weights`` is the fingerprint, so that a folder that has changed is loaded again."""
    from wmprobe.models.devices import choose_device
    from wmprobe.models.lens import load_pretrained

    hub.unload(_loaded)
    return load_pretrained(name, device=str(choose_device(device)))


def _questions(config: Any, seed: int) -> list[Question]:
    """Several times as many as are wanted, since not every answer turns on one edge."""
    scale = min(100.0, max(config["questions"], config["shots"]) / 250)
    return generate_benchmark(
        "easy" if config["task"] in EASIER_TASKS else "graphinstruct",
        seed=seed,
        scale=scale,
        tasks=[config["task"]],
        max_nodes=config["max_nodes"],
    )


def _inputs(questions: list[Question], model: str, encoder: str) -> dict[str, str]:
    weights = {"model": hub.fingerprint(model), "encoder": hub.fingerprint(encoder)}
    return {"questions": questions_digest(questions), **weights}


def _plan(config: CausalSettings) -> Iterator[Cell]:
    from wmprobe.interp.activations import parse_layers

    name, encoder = located(config.model.name), located(config.encoder)
    layers = parse_layers(config.layers, hub.load_config(name).get_text_config().num_hidden_layers)
    tokens = (config.shots + 1) * config.max_nodes * _TOKENS_A_NODE
    passes = config.questions * (12 + config.shots + 7 * len(layers))
    for task in config.tasks:
        own = config.model_dump(include={"questions", "shots", "max_nodes", "method"})
        own |= {"task": task, "layers": layers}
        yield Cell(
            trace,
            config=own,
            seed=config.seed,
            inputs=_inputs(_questions(own, config.seed), name, encoder),
            options={"model": name, "encoder": encoder, "device": config.model.device},
            labels={"task": task},
            seconds=passes * tokens * seconds_a_token(config.model)[0],
        )


def _summarise(config: CausalSettings, tables: Tables) -> Findings:
    summary, warnings, sections, pictures, tests = [], [], [], {}, []
    for task, patching in tables["patching"].groupby("task", sort=False):
        attention, shown = (
            tables[n][tables[n].task == task] for n in ("attention", "demonstrations")
        )
        edge = patching.iloc[0]
        gap = in_words(edge[["gap", "gap_ci_low", "gap_ci_high"]].tolist(), "+.3f")
        summary.append(
            f"{task}: over {edge.pairs} questions, the edge that decides the answer moves "
            f"{config.model.name} by {gap} logits towards it. "
            f"Reordering the edges moves it by {edge.noise_floor:.3f}."
        )
        notes = patching.dropna(subset=["note"]).drop_duplicates("change")
        warnings += [f"{task}, changed {row.change}: {row.note}" for row in notes.itertuples()]
        if edge.pairs < config.questions:
            warnings.append(f"{task}: only {edge.pairs} questions' answers turn on one edge.")
        pictures[f"traces-{task}"] = Picture(plot_traces(patching, attention), TRACES_CAPTION)
        blocks: list[Block] = [pictures[f"traces-{task}"], Table(patching, "Patching")]
        if len(shown):
            test = relate_within_query(shown, ["pull", "attention"], seed=config.seed)
            tests.append(test.assign(task=task)[["task", *test]])
            summary.append(_on_demonstrations(shown, test))
            blocks.append(Table(test, "Relevance, within a query and a place", folded=False))
        sections.append(Section(str(task), blocks))
    return Findings(
        summary=summary,
        warnings=warnings,
        tables={"patching": tables["patching"]}
        | ({"association": pd.concat(tests)} if tests else {}),
        columns=["task", "change", "layer", "role", "effect", "ci_low", "ci_high", "logits", "gap"],
        pictures=pictures,
        sections=sections,
    )


def _on_demonstrations(shown: pd.DataFrame, test: pd.DataFrame) -> str:
    pull = mean_over_graphs(shown["pull"], shown.graph)
    related = test[["correlation", "ci_low", "ci_high"]].iloc[0].tolist()
    return (
        f"A demonstration pulls the reply towards its own answer by {in_words(pull, '+.3f')} "
        f"logits. The correlation of that pull with its relevance is {in_words(related, '+.2f')}."
    )


STUDY = Study(
    name="qa-causal",
    title="Which edges and demonstrations does the answer depend on?",
    settings=CausalSettings,
    scales={
        "quick": {
            "model": SMALL_MODEL,
            "tasks": ["connectivity"],
            "questions": 8,
            "shots": 2,
            "max_nodes": 10,
            "layers": [0, 10, 20],
        },
        "paper": {},
    },
    plan=_plan,
    summarise=_summarise,
    workers=one_worker,
)
