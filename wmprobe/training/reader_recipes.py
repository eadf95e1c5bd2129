"""The recipes of the model that must read its context, whose widths follow from its names."""

from collections.abc import Mapping
from typing import Any

from wmprobe.errors import UserError
from wmprobe.models.config import Config, PlainDimensions
from wmprobe.settings import merged
from wmprobe.tasks.curriculum import has_room
from wmprobe.tasks.task_data import TaskData

ROTARY = {"positional_embedding_type": "rotary", "rotary_dim": 8, "rotary_base": 100}
UNTIED: dict[str, Any] = {
    "model": {
        "n_layers": 4,
        "n_heads": 4,
        "act_fn": "gelu_new",
        "normalization_type": "LNPre",
        **ROTARY,
    },
    "data": {"queries_per_sequence": 4, "training_no_path_share": 0.4},
    "training": {"steps": 2800, "batch_size": 8, "context_growth": 0.1},
}
"""Where names cannot be tied. Such a model learns to follow edges, and seldom to search them."""
_MOST_TIED_NAMES = 128

_TIED: dict[str, Any] = {
    "model": {"n_layers": 6, "act_fn": "silu", "normalization_type": "RMSPre", **ROTARY},
    "data": {"no_path_after_source": True},
    "training": {
        "steps": 300,
        "from_scratch": False,
        "context_growth": 0.0,
        "tie_names": True,
        "any_number_of_names": True,
        # Four dimensions of a head are not rotated, so that it can tell kinds of token from afar.
        "plain_dimensions": {"d_model": 16, "d_head": 12, "d_mlp": 24},
        "share_layers": True,
        "soft_targets": True,
        "learning_rate": 0.02,
        "muon_learning_rate": 0.03,
        "evaluations": 10,
    },
}
_STREAM_SLOTS, _MLP_SLOTS = 6, 4
_STEPS_FROM_SCRATCH = {"exact": 6000, "path": 3000, "shortest": 3000}
_CURRICULUM = 0.9
_PRETRAINED_LENGTH = 5


def sized_reader(
    recipe: dict[str, Any], chosen: Mapping[str, Any], task_data: TaskData
) -> dict[str, Any]:
    """From :data:`UNTIED`, the recipe that suits the choices. It ties the names where it can."""
    model, training = chosen.get("model", {}), chosen.get("training", {})
    own_widths, names = {"d_model", "d_head"} & model.keys(), task_data.vocabulary.names
    if not training.get("tie_names", not own_widths and names <= _MOST_TIED_NAMES):
        return recipe
    recipe = merged(recipe, _TIED)
    recipe = recipe if own_widths else merged(recipe, {"model": _widths(names)})
    if not training.get("from_scratch", not _can_start_pretrained(model, training, task_data)):
        return recipe
    scratch = {
        "from_scratch": True,
        "steps": _STEPS_FROM_SCRATCH[task_data.config.task],
        "curriculum": _CURRICULUM * has_room(task_data.config, names),
    }
    return merged(recipe, {"training": scratch})


def _can_start_pretrained(
    model: Mapping[str, Any], training: Mapping[str, Any], task_data: TaskData
) -> bool:
    """Not for another model; nor for a short run or snapshots, which ask what training does."""
    usual, plain = _TIED["training"], _TIED["training"]["plain_dimensions"]
    return (
        not model.keys() - {"n_ctx", "d_vocab"}
        and training.get("share_layers", True)
        and training.get("any_number_of_names", True)
        and training.get("plain_dimensions", plain) in (plain, PlainDimensions(**plain))
        and not (training.get("snapshots") or training.get("curriculum"))
        and not (isinstance(steps := training.get("steps"), int) and steps < usual["steps"])
        and task_data.config.task == "exact"
        and task_data.config.max_length <= _PRETRAINED_LENGTH
    )


def _widths(names: int) -> dict[str, int]:
    plain = PlainDimensions(**_TIED["training"]["plain_dimensions"])
    return {
        "d_model": plain.d_model + _STREAM_SLOTS * names,
        "d_head": plain.d_head + names + names % 2,
        "d_mlp": plain.d_mlp + _MLP_SLOTS * (names + 1),
    }


def require_room_for_names(config: Config, names: int) -> None:
    """Refuse tied names or a curriculum that the model or its contexts cannot hold."""
    model, plan, plain = config.model, config.training, config.training.plain_dimensions
    blank = plan.any_number_of_names * (names % 2)
    least_head = max(plain.d_head, model.rotary_width) + names + blank
    least_stream = plain.d_model + 2 * names
    if plan.tie_names and (model.head_width < least_head or model.d_model < least_stream):
        raise UserError(
            f"tie_names needs a dimension for each of the {names} names: d_head of at least "
            f"{least_head} and d_model of at least {least_stream}. Widen them, or untie the names."
        )
    if plan.curriculum and not has_room(config.data, names):
        raise UserError(
            f"A curriculum needs contexts with room for a walk of {config.data.max_length} edges "
            "that meets no node twice. Lower max_length, or set curriculum to 0."
        )
