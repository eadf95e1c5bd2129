"""Named recipes, and how a user's choices are laid over them."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from wmprobe.errors import UserError, require_choice
from wmprobe.graphs.source import GraphSource
from wmprobe.models import adapter
from wmprobe.models.config import Config, ModelConfig, sectioned, seeds_in
from wmprobe.settings import Settings, merged, read_settings
from wmprobe.tasks.config import DataConfig
from wmprobe.tasks.task_data import TaskData, build_task_data, topology_of
from wmprobe.training.reader_recipes import ROTARY, UNTIED, require_room_for_names, sized_reader

MODES = ("zero-shot", "in-context")
PRESETS = ("default", "paper-toy", "paper-real")

_ZERO_SHOT: dict[str, Any] = {
    "model": {"n_layers": 2, "d_model": 128, "n_heads": 4, "d_mlp": 256},
    "data": {"queries_per_sequence": 4, "training_no_path_share": 0.14},
    "training": {
        "steps": 3000,
        "batch_size": 32,
        "learning_rate": 0.008,
        "muon_learning_rate": 0.02,
        "weight_decay": 0.25,
    },
}
_NARROWED = 96
_FASTER: dict[str, dict[str, Any]] = {
    "zero-shot": {
        "model": {"d_model": _NARROWED},
        "data": {"training_no_path_share": 0.12},
        "training": {"learning_rate": 0.005, "muon_learning_rate": 0.008, "muon_iterations": 3},
    },
    "in-context": {"training": {"muon_iterations": 3}},
}
"""For the models that keep their names: as accurate on Cora, in less time."""
_ON_A_TOY_GRAPH = {"training": {"steps": 500}}
_TOY_ARCS, _TOY_LENGTH = 20, 5
_ON_FEW_QUERIES = {"training": {"weight_decay": 0.6}}
_FEW_QUERIES = 1500
_NAMED: dict[str, Any] = {
    "model": {"n_layers": 2, "d_model": 128, "n_heads": 4, "d_mlp": 128, **ROTARY},
    "data": {"queries_per_sequence": 2, "training_no_path_share": 0.25},
    "training": {"steps": 2400, "batch_size": 24, "weight_decay": 0.2, "context_growth": 0.8},
}
_PAPER: dict[str, Any] = {
    "model": {"act_fn": "gelu"},
    "data": {
        "no_path_sampling": "paper",
        "validation": "subpaths",
        "sequences": 60_000,
        "loss_on": "everything",
    },
    "training": {
        "optimizer": "adam",
        "learning_rate": 1e-4,
        "batch_size": 4,
        "steps": 150_000,
        "schedule": "constant",
        "gradient_clip": None,
        "save_every": 2000,
    },
}
_PAPER_MODELS = {
    "paper-toy": {"n_layers": 2, "n_heads": 8, "d_model": 128},
    "paper-real": {"n_layers": 10, "n_heads": 10, "d_model": 500},
}
_UNSET = {
    "d_head": "d_model / n_heads",
    "d_mlp": "4 * d_model",
    "rotary_dim": "d_head",
    "training_no_path_share": "no_path_share",
}


class RecipeWarning(UserWarning):
    """One choice changed other keys of a recipe."""


def chosen_settings(config: Any) -> dict[str, Any]:
    """What the user set, by section: from a preset's name, a file, a mapping, one of our configs
    or a TransformerLens config object."""
    if config is None:
        return {}
    if isinstance(config, str) and config in PRESETS:
        return {"preset": config}
    if isinstance(config, str | PathLike):
        return sectioned(read_settings(Path(config)))
    if isinstance(config, Mapping):
        model = config.get("model")
        if hasattr(model, "d_model") and not isinstance(model, Settings):
            config = {**config, "model": adapter.config_fields(model)}
        return sectioned(config)
    if isinstance(config, Settings):
        return sectioned(_every_field(config))
    if hasattr(config, "d_model"):
        return {"model": adapter.config_fields(config)}
    raise UserError(f"A config is a preset, a file, a mapping or a config object, not {config!r}.")


def _every_field(settings: Settings) -> dict[str, Any]:
    """Also those that a dump leaves out at their defaults, where a recipe may have other values."""
    return {k: _every_field(v) if isinstance(v, Settings) else v for k, v in settings}


def data_choices(chosen: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in ("model", "data", "training"):
        if not isinstance(chosen.get(name, {}), Mapping):
            raise UserError(f"The config's {name} section must hold keys and values.")
    return chosen.get("data", {})


def plan(source: GraphSource, mode: str, chosen: Mapping[str, Any]) -> tuple[Config, TaskData]:
    """The whole recipe for a source, with everything checked that can be before training."""
    require_choice("mode", mode, MODES)
    chosen = dict(chosen)
    preset = chosen.pop("preset", "default")
    require_choice("preset", preset, PRESETS)
    data = data_choices(chosen)
    recipe = _recipe(preset, mode, source, data)
    usual_share = DataConfig().no_path_share
    own_share = data.get("no_path_share", usual_share) != usual_share
    adapted = merged(recipe, {"data": {"training_no_path_share": None} if own_share else {}})
    asked = Config(data=merged(adapted["data"], data)).data
    if asked.in_context != (mode == "in-context"):
        raise UserError(f"The mode {mode} cannot have the context {asked.context!r}.")
    task_data = build_task_data(source, asked, seed=seeds_in(chosen).seed_of("split"))
    reads = preset == "default" and asked.in_context and _must_read(source, asked.names)
    sized = partial(_sized, task_data=task_data, reads=reads)
    adapted = sized(adapted, _without_restated(sized, adapted, chosen))
    config = Config(**merged(adapted, chosen))
    config = config.updated({"max_edges": task_data.config.max_edges})
    require_room_for_names(config, task_data.vocabulary.names)
    config = config.updated({"model": _fitted(config.model, task_data)})
    require_no_hints(config)
    _warn_of_changes(sized(recipe, {}), adapted, chosen, mode)
    return config, dataclasses.replace(task_data, config=config.data)


def require_no_hints(config: Config) -> None:
    """The key is there for the stored models that had them."""
    if config.training.hint_weight:
        raise UserError(
            "wmprobe does not train with hints. Leave hint_weight out; a run that was begun with "
            "it can be opened, or begun anew with --overwrite."
        )


def _without_restated(
    sized: Callable[..., dict[str, Any]], recipe: dict[str, Any], chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """The choices, less the widths that the recipe would have had anyway."""
    widths = sized(recipe, {**chosen, "model": {}})["model"]
    usual = ModelConfig(**widths)
    same = usual.model_dump() | {"d_head": usual.head_width}
    own = {
        key: value
        for key, value in chosen.get("model", {}).items()
        if value not in (same.get(key), widths.get(key))
    }
    return {**chosen, "model": own}


def _warn_of_changes(
    usual: Mapping[str, Any], adapted: Mapping[str, Any], chosen: Mapping[str, Any], mode: str
) -> None:
    """Name each key that the user left alone, and that their other choices moved."""
    changes = []
    for name in ("model", "data", "training"):
        defaults = _every_field(getattr(Config(), name))
        for key in sorted({*usual[name], *adapted[name]} - chosen.get(name, {}).keys()):
            before, now = (r[name].get(key, defaults[key]) for r in (usual, adapted))
            if before != now:
                changes.append(f"{key} from {before} to {_UNSET[key] if now is None else now}")
    if changes:
        warnings.warn(
            f"To suit your choices, the {mode} recipe also changes {', '.join(changes)}. "
            "Set a key to decide it yourself.",
            RecipeWarning,
            stacklevel=3,
        )


def _recipe(preset: str, mode: str, source: GraphSource, data: Mapping[str, Any]) -> dict[str, Any]:
    several, names = len(source.graphs) > 1, data.get("names")
    plain = DataConfig(**{key: value for key, value in data.items() if key == "max_length"})
    if preset == "default":
        names = names or ("renamed" if mode == "in-context" else "kept")
        if mode == "zero-shot":
            recipe = _zero_shot(source, plain)
        else:
            recipe = UNTIED if _must_read(source, names) else merged(_NAMED, _FASTER[mode])
        context = "full" if several else "decoy"
    else:
        recipe = merged(_PAPER, {"model": _PAPER_MODELS[preset]})
        context = "full" if several or preset == "paper-toy" else "paper"
    fields = {
        "context": context if mode == "in-context" else "none",
        "names": names or "kept",
        "max_edges": max(plain.max_edges, 2 * plain.max_length),
    }
    if source.generator:
        fields["validation"] = "walks"
    return merged(recipe, {"data": fields})


def _must_read(source: GraphSource, names: str) -> bool:
    """Whether an in-context model has no graph that it could recall."""
    return names == "renamed" or source.generator is not None


def _zero_shot(source: GraphSource, data: DataConfig) -> dict[str, Any]:
    """A toy graph is learnt long before the usual steps are over. On a graph with few queries the
    model would learn those of training by heart, and say that all others have no path."""
    arcs = sum(g.number_of_edges() * (1 if g.is_directed() else 2) for g in source.graphs)
    if arcs <= _TOY_ARCS and data.max_length <= _TOY_LENGTH:
        return merged(_ZERO_SHOT, _ON_A_TOY_GRAPH)
    recipe = merged(_ZERO_SHOT, _FASTER["zero-shot"])
    if 0 < arcs <= _FEW_QUERIES and _queries(source, data.max_length) <= _FEW_QUERIES:
        return merged(recipe, _ON_FEW_QUERIES)
    return recipe


def _queries(source: GraphSource, longest: int) -> int:
    """How many triples of source, target and length have a walk."""
    forward = topology_of(source, longest).forward
    fronts = forward.spread(np.unique(forward.owners), longest)
    return sum(front.nnz for front in fronts[1:])


def _sized(
    recipe: dict[str, Any], chosen: Mapping[str, Any], *, task_data: TaskData, reads: bool
) -> dict[str, Any]:
    """A user's own widths replace the recipe's."""
    model = chosen.get("model", {})
    own_widths = {"d_model", "d_head"} & model.keys()
    unsuited = {"d_mlp", "rotary_dim"} if own_widths else set()
    if "n_heads" in model:
        unsuited.add("rotary_dim")
    kept = {key: value for key, value in recipe["model"].items() if key not in unsuited}
    if kept.get("d_model") == _NARROWED and {"n_heads", "rotary_dim"} & model.keys():
        # Such a choice may not fit the narrower width.
        kept["d_model"] = _ZERO_SHOT["model"]["d_model"]
    recipe = {**recipe, "model": kept}
    return sized_reader(recipe, chosen, task_data) if reads else recipe


def _fitted(model: ModelConfig, task_data: TaskData) -> dict[str, int]:
    needed = task_data.longest_sequence
    if model.n_ctx is not None and model.n_ctx < needed:
        raise UserError(
            f"The context does not fit: the longest sequence has {needed} tokens, and n_ctx is "
            f"{model.n_ctx}. Raise n_ctx, or leave it out."
        )
    return {"n_ctx": model.n_ctx or needed, "d_vocab": len(task_data.vocabulary)}
