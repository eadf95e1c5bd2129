"""Train the tied numbers that ship with wmprobe: ``python analyses/remake_shipped.py``.

They are what the renamed model's default recipe has learnt from scratch by the end of its
curriculum. That stage shows no real graph, so any graph will do to plan it. The file that ships
is from ``--steps 3000``.
"""

from pathlib import Path

import safetensors.torch
import torch
import typer

from wmprobe.activity import progress_bars
from wmprobe.graphs.source import as_source
from wmprobe.storage import write_atomic
from wmprobe.tasks.curriculum import OUTCOMES, Curriculum
from wmprobe.training.learner import Learner
from wmprobe.training.recipes import plan
from wmprobe.training.shipped import FILE


def main(out: Path = FILE, seed: int = 0, steps: int | None = None) -> None:
    """``steps`` are those of a whole run from scratch, in place of the recipe's."""
    training = {"from_scratch": True} | ({} if steps is None else {"steps": steps})
    config, task_data = plan(
        as_source("karate"), "in-context", {"training": training, "seed": seed}
    )
    total = config.training.curriculum_steps
    learner = Learner(config, task_data.vocabulary, torch.device("cpu"))
    curriculum = Curriculum(
        config.data,
        task_data.vocabulary,
        steps=total,
        batch_size=config.training.batch_size,
        seed=seed,
    )
    with progress_bars({"curriculum": total}, shown=True) as bars:
        for step in range(total):
            loss = learner.step(curriculum.batch(step, learner), step)
            bars["curriculum"](step + 1, loss.item())
    write_atomic(out, safetensors.torch.save({k: v.detach() for k, v in learner.free.items()}))
    for length, step, outcome in curriculum.gates:
        print(f"Length {length}: {OUTCOMES[outcome]} at step {step}.")


if __name__ == "__main__":
    typer.run(main)
