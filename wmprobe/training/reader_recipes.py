"""The recipes of the model that reads renamed nodes, whose widths follow from its names."""

from collections.abc import Mapping
from typing import Any

from wmprobe.errors import UserError
from wmprobe.models.config import MAX_HINTED_VOCABULARY, Config, PlainDimensions
from wmprobe.settings import merged
from wmprobe.tasks.task_data import TaskData

ROTARY = {"positional_embedding_type": "rotary", "rotary_dim": 8, "rotary_base": 100}
HINTED: dict[str, Any] = {
    "model": {
        "n_layers": 4,
        "n_heads": 4,
        "act_fn": "gelu_new",
        "normalization_type": "LNPre",
        **ROTARY,
    },
    "data": {"queries_per_sequence": 4, "training_no_path_share": 0.4},
    "training": {"steps": 2800, "batch_size": 8, "hint_weight": 1.0, "context_growth": 0.1},
}
_TIED = {"tie_names": True, "optimizer": "adamw", "learning_rate": 0.04}
_SLOTS = {"d_model": 8, "d_head": 1, "d_mlp": 5}
_MOST_TIED_NAMES = 64

_UNHINTED: dict[str, Any] = {
    "model": {"n_layers": 5, "act_fn": "silu", "normalization_type": "RMSPre"},
    "data": {"no_path_after_source": True},
    "training": {
        "steps": 300,
        "from_scratch": False,
        "hint_weight": 0.0,
        "context_growth": 0.0,
        "tie_names": True,
        "plain_dimensions": {"d_model": 16, "d_head": 8, "d_mlp": 24},
        "share_layers": True,
        "soft_targets": True,
        "learning_rate": 0.02,
        "muon_learning_rate": 0.03,
        "evaluations": 10,
    },
}
_UNHINTED_SLOTS = {"d_model": 6, "d_head": 1, "d_mlp": 4}
_FROM_SCRATCH = {"from_scratch": True, "curriculum": 0.9}
_STEPS_FROM_SCRATCH = {"exact": 7500, "path": 3000, "shortest": 3000}
_SHIPPED_LENGTH, _FEWEST_SHIPPED_NAMES = 5, 6


def sized_reader(
    recipe: dict[str, Any], chosen: Mapping[str, Any], task_data: TaskData
) -> dict[str, Any]:
    """From :data:`HINTED`, the recipe that suits the choices. It drops its hints
    where it can learn without: with tied names, on subgraph contexts."""
    model, training = chosen.get("model", {}), chosen.get("training", {})
    own_widths, names = {"d_model", "d_head"} & model.keys(), task_data.vocabulary.names
    suits = not own_widths and names <= _MOST_TIED_NAMES
    searches = task_data.config.asks_paths and task_data.config.context != "full"
    unhinted = searches and task_data.config.renamed and not training.get("hint_weight")
    if unhinted and suits and training.get("tie_names", True):
        recipe = merged(recipe, _UNHINTED)
        plain = PlainDimensions(**recipe["training"]["plain_dimensions"])
        scratch = training.get("from_scratch", not _can_start_shipped(model, training, task_data))
        steps = _STEPS_FROM_SCRATCH[task_data.config.task]
        return merged(
            recipe,
            {
                "model": _widths(plain, _UNHINTED_SLOTS, names),
                "training": _FROM_SCRATCH | {"steps": steps} if scratch else {},
            },
        )
    if len(task_data.vocabulary) > MAX_HINTED_VOCABULARY or task_data.config.task != "exact":
        recipe = merged(recipe, {"training": {"hint_weight": 0}})
    if not training.get("tie_names", suits and training.get("optimizer") != "muon"):
        return recipe
    widths = {} if own_widths else _widths(PlainDimensions(), _SLOTS, names)
    return merged(
        recipe, {"model": widths or {"rotary_dim": ROTARY["rotary_dim"]}, "training": _TIED}
    )


def _can_start_shipped(
    model: Mapping[str, Any], training: Mapping[str, Any], task_data: TaskData
) -> bool:
    """Not for another model; nor for a short run or snapshots, which ask what training does."""
    usual, plain = _UNHINTED["training"], _UNHINTED["training"]["plain_dimensions"]
    return (
        not model.keys() - {"n_ctx", "d_vocab"}
        and training.get("share_layers", True)
        and training.get("plain_dimensions", plain) in (plain, PlainDimensions(**plain))
        and not (training.get("snapshots") or training.get("curriculum"))
        and not (isinstance(steps := training.get("steps"), int) and steps < usual["steps"])
        and task_data.config.task == "exact"
        and task_data.config.max_length <= _SHIPPED_LENGTH
        and task_data.vocabulary.names >= _FEWEST_SHIPPED_NAMES
    )


def _widths(plain: PlainDimensions, slots: Mapping[str, int], names: int) -> dict[str, Any]:
    widths = {key: getattr(plain, key) + count * names for key, count in slots.items()}
    widths["d_head"] += widths["d_head"] % 2
    return widths | {"rotary_dim": ROTARY["rotary_dim"]}


def require_room_for_names(config: Config, names: int) -> None:
    model, plain = config.model, config.training.plain_dimensions
    least_head = max(plain.d_head, model.rotary_width) + names
    least_stream = plain.d_model + 2 * names
    if model.head_width < least_head or model.d_model < least_stream:
        raise UserError(
            f"tie_names needs a dimension for each of the {names} names: d_head of at least "
            f"{least_head} and d_model of at least {least_stream}. Widen them, or untie the names."
        )
