"""Tasks that are learned and scored on whole sequences, with a prediction at every step."""

from wmprobe.tasks.rollouts.base import Legal, Rollouts, RolloutTask
from wmprobe.tasks.rollouts.walk import WalkTask
from wmprobe.tasks.rollouts.world import WorldTask

ROLLOUT_TASKS: dict[str, RolloutTask] = {task.name: task for task in (WalkTask(), WorldTask())}

__all__ = ["ROLLOUT_TASKS", "Legal", "RolloutTask", "Rollouts"]
