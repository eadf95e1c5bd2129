"""What all the ``qa`` studies let a user set."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from wmprobe.errors import require_choice
from wmprobe.graphqa import benchmarks
from wmprobe.graphqa.backends import Model, Sampling
from wmprobe.graphqa.backends.base import Score, with_own_keys
from wmprobe.graphqa.question import BANDS
from wmprobe.graphqa.tasks import TASKS
from wmprobe.settings import Settings, merged

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _axis(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values or len(set(values)) < len(values):
        raise ValueError("expected a list of one or more values, each once.")
    return values


def _task(name: str) -> str:
    require_choice("task", name, TASKS)
    return name


def _band(name: str) -> str:
    require_choice("size band", name, BANDS)
    return name


Count = Annotated[int, Field(ge=1)]
Shots = Annotated[tuple[Annotated[int, Field(ge=0)], ...], AfterValidator(_axis)]
Tasks = Annotated[tuple[Annotated[str, AfterValidator(_task)], ...], AfterValidator(_axis)]
Bands = Annotated[tuple[Annotated[str, AfterValidator(_band)], ...], AfterValidator(_axis)]


class Benchmark(Settings):
    """The share of the study's benchmark to generate and its largest graph. ``name`` takes another
    benchmark instead, and ``file`` a file of questions."""

    later_fields = frozenset({"name"})

    name: benchmarks.Benchmark | None = None
    scale: Annotated[float, Field(gt=0, le=100)] = 1.0
    max_nodes: Annotated[int, Field(ge=10)] | None = None
    file: str | None = None


class ModelSettings(Settings):
    """A study of a language model, which may be given by its name alone."""

    model: Model
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="before")
    @classmethod
    def _require_model(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "model" not in fields:
            raise ValueError("This scale has no default model. Name one with --model.")
        return fields

    @field_validator("model", mode="before")
    @classmethod
    def _name_alone(cls, model: Any) -> Any:
        return {"name": model} if isinstance(model, str) else model


class QaSettings(ModelSettings):
    """``questions`` caps the queries of each task (and band); every condition gets the same ones.

    ``other_models`` run through the same grid. ``worked`` shows the demonstrations' reasoning.
    With the ``score`` ``logits``, only the yes-or-no tasks are asked, after bare demonstrations,
    and conditions compare by AUROC.
    """

    later_fields = frozenset({"score"})

    score: Score = "text"
    other_models: tuple[Model, ...] = ()
    sampling: Sampling = Sampling()
    benchmark: Benchmark = Benchmark()
    questions: Count | None = None
    worked: bool = True

    @model_validator(mode="before")
    @classmethod
    def _follow_score_and_benchmark(cls, fields: Any) -> Any:
        """Unless tasks are given, they are those of a benchmark that is named."""
        if not isinstance(fields, dict):
            return fields
        sampling, source = (fields.get(section) for section in ("sampling", "benchmark"))
        if "logits" in (fields.get("score"), isinstance(sampling, dict) and sampling.get("score")):
            fields = fields | {"score": "logits", "sampling": {"score": "logits"}, "worked": False}
        name = source.get("name") if isinstance(source, dict) else None
        if name in benchmarks.BENCHMARKS and "tasks" in cls.model_fields:
            fields = {"tasks": benchmarks.BENCHMARK_TASKS[str(name)]} | fields
        return fields

    @property
    def models(self) -> tuple[Model, ...]:
        """Every model of the study, each with the key that it may be sent."""
        return with_own_keys(self.model, *self.other_models)

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        if len({model.name for model in self.models}) < len(self.models):
            raise ValueError("Two models have one name, and the tables would mix their replies.")
        return self


def scales(**quick: Any) -> dict[str, dict[str, Any]]:
    """``paper`` is the defaults. ``quick`` tests the plumbing on two cores, and no more.

    Its model is a bare name, so that a server given without one does not inherit it.
    """
    small = {
        "model": SMALL_MODEL,
        "sampling": {"runs": 2, "max_tokens": 32},
        "benchmark": {"scale": 0.02, "max_nodes": 10},
        "questions": 4,
        "worked": False,
    }
    return {"quick": merged(small, quick), "paper": {}}


def one_worker(config: ModelSettings) -> int:
    """A second process would hold a second copy of a model, or double a server's concurrency."""
    return 1
