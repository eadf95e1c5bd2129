"""Steps of right answers, and what the model says there under an edit of its stream."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Node
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.runners import Runner
from wmprobe.models.sites import Edits, Key
from wmprobe.models.subject import Subject
from wmprobe.paths.node_states import EMBEDDING
from wmprobe.tasks.answers import truths
from wmprobe.tasks.prompts import PathPrompt

_MOST_STEPS, _FEWEST_STEPS = 300, 60
_TOKENS = 6000
"""Steps times the length of a sequence, which is what they cost."""


class Step(NamedTuple):
    """A right answer, cut where the next node is not yet the destination."""

    prompt: PathPrompt
    walked: list[Node]
    ahead: list[Node]


def inner_steps(subject: Subject, rng: np.random.Generator) -> list[Step]:
    """Of held-out queries. Where there are few, a query serves several times."""
    queries = pd.concat([subject.queries(split) for split in ("validation", "test")])
    queries = queries.query("reachable and length > 1")
    count = np.clip(_TOKENS // subject.task_data.longest_sequence, _FEWEST_STEPS, _MOST_STEPS)
    rows = np.resize(rng.permutation(len(queries)), count if len(queries) else 0)
    prompts, steps = subject.prompts(queries.iloc[rows]), []
    for prompt, truth in zip(prompts, truths(prompts, subject.graphs), strict=True):
        if len(walk := prompt.task.walk(prompt.query, truth, rng) or []) > 2:
            cut = rng.integers(1, len(walk) - 1)
            steps.append(Step(prompt, walk[:cut], walk[cut:]))
    if not steps:
        raise NotApplicableError("No held-out query has a path of two or more edges.")
    return steps


def as_written(prompt: PathPrompt) -> slice:
    """Puts an edge's ends in the order in which the prompt writes them, or back."""
    source, target = prompt.edge_positions(0)
    return slice(None, None, 1 if source < target else -1)


def said(prompt: PathPrompt, nodes: list[Node]) -> list[int]:
    """The token with which an answer would begin each of these nodes."""
    written = prompt.writing(nodes)
    return [written.tokens[span[0]] for span in written.answer]


def stream_after(layer: int) -> Key:
    return ("resid_pre", 0) if layer == EMBEDDING else ("resid_post", layer)


@torch.no_grad()
def next_logits(
    runner: Runner,
    sequences: Sequence[Sequence[int]],
    edits: Callable[[list[int]], Edits] = lambda rows: {},
) -> Tensor:
    """``[sequence, d_vocab]``. ``edits`` gets the numbers of a batch's sequences."""
    logits = torch.empty(len(sequences), runner.shape.d_vocab)
    for rows, tokens in equal_lengths(sequences):
        logits[rows] = runner.edited(edits(rows))(tokens, start=-1)[:, 0].float().cpu()
    return logits
