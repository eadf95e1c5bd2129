"""The recipe of a task that is learned on whole rollouts."""

from collections.abc import Mapping
from typing import Any

from wmprobe.errors import UserError
from wmprobe.graphs.source import GraphSource
from wmprobe.graphs.worlds.named import as_world
from wmprobe.models.config import Config
from wmprobe.settings import merged
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.stream import rollout_world
from wmprobe.tasks.task_data import TaskData
from wmprobe.training.recipes import data_choices, require_no_hints


def with_task_of(graph: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The user's settings, with the task ``moves`` if the graph is a world, which has no other."""
    if not (world := as_world(graph)):
        return dict(chosen)
    if (task := data_choices(chosen).get("task", "moves")) != "moves":
        raise UserError(
            f"{world.name} is given by rules, so its task is moves, not {task}. For the graph of a "
            "small world, use read_graph."
        )
    return merged(chosen, {"data": {"task": "moves"}})


def plan_rollouts(source: GraphSource, chosen: Mapping[str, Any]) -> tuple[Config, TaskData]:
    """The task's recipe under the user's settings, which are by section and name the task."""
    chosen = dict(chosen)
    task = ROLLOUT_TASKS[chosen["data"]["task"]]
    if (preset := chosen.pop("preset", "default")) != "default":
        raise UserError(f"The preset {preset} is for paths, not for the task {task.name}.")
    recipe = dict(task.recipe_for(source))
    if {"d_model", "d_head", "n_heads"} & chosen.get("model", {}).keys():
        recipe["model"] = {
            k: v for k, v in recipe["model"].items() if k not in ("d_mlp", "rotary_dim")
        }
    config = Config(**merged(recipe, chosen))
    require_no_hints(config)
    if config.data.in_context or config.training.tie_names:
        raise UserError(
            f"The task {task.name} is trained with no listed edges and no tied names: the "
            "sequence so far is the context. Leave out context and tie_names."
        )
    task_data = rollout_world(source, config.data, seed=config.seed_of("split"))
    needed, n_ctx = task_data.longest_sequence, config.model.n_ctx
    if n_ctx is not None and n_ctx < needed:
        raise UserError(
            f"A walk of {config.data.max_length} steps takes {needed} tokens, and n_ctx is "
            f"{n_ctx}. Raise n_ctx, or leave it out."
        )
    sizes = {"n_ctx": n_ctx or needed, "d_vocab": len(task_data.vocabulary)}
    return config.updated({"model": sizes}), task_data
