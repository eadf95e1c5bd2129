"""Train the pretrained reader: ``python analyses/pretrain_reader.py``.

It is what the renamed model's recipe has learnt from scratch by the end of its curriculum, on
contexts of up to 48 edges. That stage shows no real graph, so any graph will do to plan it. The
file holds the initial numbers too, which are its untrained control, and says how it was made.
"""

from pathlib import Path

import safetensors.torch
import torch
import typer

from wmprobe.activity import progress_bars
from wmprobe.graphs.source import as_source
from wmprobe.storage import write_atomic
from wmprobe.tasks.curriculum import MOST_EDGES, OUTCOMES, RESTARTED, Curriculum
from wmprobe.training.learner import Learner
from wmprobe.training.pretrained_reader import FILE
from wmprobe.training.recipes import plan


def main(out: Path = FILE, seed: int = 0, steps: int = 8000, edges: int = MOST_EDGES) -> None:
    """``steps`` are those of a whole run from scratch, of which the curriculum has nine tenths."""
    chosen = {"data": {"max_edges": edges}, "training": {"from_scratch": True, "steps": steps}}
    config, task_data = plan(as_source("karate"), "in-context", chosen | {"seed": seed})
    total = config.training.curriculum_steps
    learner, untrained = (Learner(config, task_data.vocabulary, torch.device("cpu")) for _ in "ab")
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
    if restarts := curriculum.gates[:, 2].tolist().count(RESTARTED):
        untrained.restart(restarts)
    numbers = {
        f"{stage}/{name}": own.detach()
        for stage, source in (("initial", untrained), ("trained", learner))
        for name, own in source.free.items()
    }
    gates = [f"Length {n}: {OUTCOMES[end]} at step {step}." for n, step, end in curriculum.gates]
    made = {"config": config.model_dump_json(), "gates": " ".join(gates)}
    write_atomic(out, safetensors.torch.save(numbers, metadata=made))
    print(made["gates"])


if __name__ == "__main__":
    typer.run(main)
