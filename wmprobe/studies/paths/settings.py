"""What the studies of path models let a user set, and what each protocol fixes."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field

from wmprobe.models.config import sectioned
from wmprobe.settings import Settings, merged
from wmprobe.training.recipes import data_choices

ZERO_SHOT, IN_CONTEXT = MODES = ("zero-shot", "in-context")
OWN, UNSEEN, ALL = "own", "unseen", "all"
SYNTHETIC = "synthetic"

_PROTOCOLS = {
    "paper": {
        "no_path_sampling": "paper",
        "validation": "subpaths",
        "names": "kept",
        "context": "paper",
    },
    "controlled": {
        "no_path_sampling": "hard",
        "validation": "walks",
        "names": "renamed",
        "context": "decoy",
    },
}


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice.")
    return values


def _recipe(recipe: dict[str, Any]) -> dict[str, Any]:
    if "seed" in recipe:
        raise ValueError("a recipe has no seed here. Set seeds.")
    if fixed := _PROTOCOLS["paper"].keys() & data_choices(sectioned(recipe)).keys():
        raise ValueError(f"the protocol decides {min(fixed)}. Leave it out, and set protocols.")
    return recipe


def _graph(name: str) -> str:
    if name in (OWN, UNSEEN, ALL):
        raise ValueError(f"{name!r} has a meaning in the tables. Write ./{name} for the file.")
    return name


Value = TypeVar("Value")
Axis = Annotated[tuple[Value, ...], Field(min_length=1), AfterValidator(_distinct)]
Recipe = Annotated[dict[str, Any], AfterValidator(_recipe)]
Nodes = Annotated[int, Field(ge=6, le=100_000)]
Arm = Literal[
    "paper-zero-shot", "paper-in-context", "controlled-zero-shot", "controlled-in-context"
]


class PathSettings(Settings):
    """A seed draws the split and the weights; and the graphs, unless ``graph_seed`` fixes them.

    ``recipe`` is laid over every model's, with the keys of ``wmprobe train --config``;
    ``model_recipes`` then changes one kind of model.
    """

    seeds: Axis[Annotated[int, Field(ge=0, lt=2**32)]] = (0, 1, 2)
    graph_seed: Annotated[int, Field(ge=0, lt=2**32)] | None = None
    protocols: Axis[Literal["paper", "controlled"]] = ("paper", "controlled")
    recipe: Recipe = Field(default_factory=dict)
    model_recipes: dict[Arm, Recipe] = Field(default_factory=dict)
    device: str = "auto"

    def graphs_from(self, seed: int) -> int:
        """The seed of a seed's graphs."""
        return seed if self.graph_seed is None else self.graph_seed

    def first_seed(self) -> Self:
        """Enough of the study to show its recipes."""
        return self.model_copy(update={"seeds": self.seeds[:1]})

    def choices(self, protocol: str, mode: str, seed: int, *, full: bool) -> dict[str, Any]:
        """One model's settings, as ``recipes.plan`` takes them."""
        data = dict(_PROTOCOLS[protocol])
        if mode == ZERO_SHOT:
            data |= {"names": "kept", "context": "none"}
        elif full:
            data["context"] = "full"
        own = {str(arm): recipe for arm, recipe in self.model_recipes.items()}
        chosen = merged(sectioned(self.recipe), sectioned(own.get(f"{protocol}-{mode}", {})))
        return merged(chosen, {"data": data, "seed": seed})


class RealGraphs(PathSettings):
    """``graphs`` are data sets or files, of which ``nodes`` nodes are sampled."""

    graphs: Axis[Annotated[str, AfterValidator(_graph)]] = ("cora", "dublin", "facebook", "amazon")
    nodes: Nodes = 200


ProbeExamples = Annotated[int, Field(ge=40)]
GraphCount = Annotated[int, Field(ge=1, le=100)]
Sizes = Annotated[tuple[Nodes, ...], Field(min_length=2), AfterValidator(_distinct)]
REAL_SCALES: dict[str, dict[str, Any]] = {
    "quick": {},
    "paper": {"nodes": 500, "recipe": {"preset": "paper-real"}},
}


def synthetic_scales(**paper: Any) -> dict[str, dict[str, Any]]:
    """``quick`` is the defaults; ``paper`` trains the paper's small model as the paper does."""
    return {"quick": {}, "paper": {"recipe": {"preset": "paper-toy"}, **paper}}
