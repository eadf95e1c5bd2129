"""Training steps: ours, a plain TransformerLens loop, and a minimal GPT."""

import itertools
import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from speed_minimal_gpt import MinimalGPT
from speed_race import Race, UnavailableError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.flop_counter import FlopCounterMode

from wmprobe.graphs.source import as_source
from wmprobe.models import adapter
from wmprobe.models.devices import gains_from_bfloat16
from wmprobe.tasks.batches import IGNORED, Batch
from wmprobe.tasks.stream import Stream
from wmprobe.training.learner import Learner
from wmprobe.training.recipes import chosen_settings, plan

_WEIGHT_PRODUCTS = (torch.ops.aten.mm, torch.ops.aten.addmm)


def one_query_a_sequence(batch: Batch) -> tuple[Tensor, Tensor]:
    """The same queries as padded tokens and targets."""
    tokens, targets = [], []
    for row, segments in enumerate(batch.segments):
        for segment in np.unique(segments[segments > 0]):
            own = (segments == 0) | (segments == segment)
            tokens.append(torch.from_numpy(batch.tokens[row, own]))
            targets.append(torch.from_numpy(batch.targets[row, own]))
    return pad_sequence(tokens, True), pad_sequence(targets, True, IGNORED)


def training_race(
    scale: float,
    *,
    graph: str,
    mode: str,
    rows: int,
    peer: Literal["lens", "minimal", "compiled", "autocast"] = "lens",
    **fields: Any,
) -> Race:
    """The paper's model and optimiser. The presets put the loss on every token; here it is on the
    answers alone, unless ``fields`` say otherwise.

    The ``peer`` is a TransformerLens model or the minimal GPT: plain, compiled in our precision,
    or under bfloat16 autocast.
    """
    minimal, cpu = peer != "lens", torch.device("cpu")
    if peer == "autocast" and not gains_from_bfloat16(cpu, width=sys.maxsize):
        raise UnavailableError("this processor has no native bfloat16")
    if peer == "compiled" and not shutil.which(os.environ.get("CXX", "g++")):
        raise UnavailableError("torch.compile needs a C++ compiler")
    fields = {"preset": "paper-toy", "loss_on": "answer", "sequences": None} | fields
    chosen = chosen_settings(fields | {"batch_size": max(1, round(rows * scale))})
    config, task_data = plan(as_source(graph), mode, chosen)
    stream = Stream(task_data, batch_size=config.training.batch_size)
    stream.batch(0)
    steps, start = 2 * stream.steps_a_chunk, time.process_time()
    batches = [stream.batch(step)[0] for step in range(stream.steps_a_chunk, steps)]
    data_seconds = (time.process_time() - start) / len(batches)
    counted = Learner(config, task_data.vocabulary, cpu)
    counted.onednn = False  # The counter does not know its operator.
    with FlopCounterMode(display=False) as counter:
        counted.step(batches[0], 0)

    learner = Learner(config, task_data.vocabulary, cpu)
    model = (MinimalGPT if minimal else adapter.build_model)(
        learner.weights(), config.model
    ).train()
    optimiser = torch.optim.Adam(
        model.parameters(), config.training.learning_rate, fused=minimal or None
    )
    our_turns = zip(itertools.cycle(batches[:8]), itertools.count())
    peer_turns = itertools.cycle([one_query_a_sequence(batch) for batch in batches[:8]])

    bfloat16 = peer == "autocast" or (peer == "compiled" and learner.bfloat16)

    def loss_of(tokens: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            return F.cross_entropy(model(tokens).flatten(0, 1), targets.flatten())

    forward = torch.compile(loss_of) if peer == "compiled" else loss_of

    def peers_step() -> float:
        loss = forward(*next(peer_turns))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    data, size = config.data, config.training.batch_size
    return Race(
        work=f"One {fields['preset']} step, {mode}, on {size} sequences and "
        f"{size * data.queries_per_sequence} queries, with loss_on={data.loss_on}",
        ours=lambda: learner.step(*next(our_turns)).item(),
        peer=peers_step,
        check=partial(
            np.testing.assert_allclose, rtol=2e-2 if learner.bfloat16 or bfloat16 else 1e-3
        ),
        checked_turns=3,
        warming_turns=2 * (peer == "compiled"),
        flops=sum(counter.get_flop_counts()["Global"].get(op, 0) for op in _WEIGHT_PRODUCTS),
        data_seconds=data_seconds,
    )


_TOY = partial(training_race, graph="toy:count=5", mode="in-context")
SAME_STEP = {
    "train_full_loss": "minimal",
    "train_compiled": "compiled",
    "train_autocast": "autocast",
}
"""The rows that time one step of ours against three forms of the minimal GPT."""
RACES: dict[str, Callable[[float], Race]] = {
    "train_in_context": partial(_TOY, rows=64),
    "train_zero_shot": partial(
        training_race, graph="toy:count=1", mode="zero-shot", rows=32, queries_per_sequence=4
    ),
    "train_paper_real": partial(
        training_race,
        graph="random:nodes=500,edges=1000,count=1",
        mode="in-context",
        rows=4,
        preset="paper-real",
    ),
    "train_shared_context": partial(_TOY, rows=16, queries_per_sequence=8),
    "train_minimal_gpt": partial(_TOY, rows=64, peer="minimal"),
    **{
        name: partial(_TOY, rows=64, peer=peer, loss_on="everything")
        for name, peer in SAME_STEP.items()
    },
}
