"""What a model of sequences says by itself, before its moves or its graph are known."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wmprobe.models.decoding import generate
from wmprobe.models.runners import Runner
from wmprobe.models.subject import Outputs, choosing_moves
from wmprobe.tasks.formats.template import Template

_ROWS, _STEPS = 32, 24
_SHARE_OF_THE_TOP = 0.05
_FAR_FROM_ZERO = 2.0


class OwnSequences(NamedTuple):
    tokens: list[list[int]]
    """Each ends before the first token that the model did not allow, as at a dead end."""
    allowed: np.ndarray
    """``[d_vocab]``: after how many of those tokens each one was allowed."""


def allows(logits: Tensor, outputs: Outputs) -> Tensor:
    """Which tokens may come next: by their sign, or if a twentieth as likely as the top one."""
    if outputs == "sigmoid":
        return logits > 0
    return logits - logits.amax(dim=-1, keepdim=True) > np.log(_SHARE_OF_THE_TOP)


@torch.no_grad()
def _sampled(runner: Runner, template: Template, outputs: Outputs, seed: int) -> list[list[int]]:
    return generate(
        choosing_moves(runner, outputs, template.stop),
        [template.opening] * (_ROWS // 4 if template.tokenizer.is_language else _ROWS),
        max_new_tokens=_STEPS,
        stop=(),
        temperature=1.0,
        seed=seed,
    )


@torch.no_grad()
def _logits(runner: Runner, template: Template, tokens: list[int]) -> Tensor:
    """``[step, d_vocab]``: from which each token was picked."""
    opening = template.opening
    return runner(torch.tensor([[*opening, *tokens[:-1]]]), start=len(opening) - 1)[0].cpu()


def own_sequences(runner: Runner, template: Template, outputs: Outputs, seed: int) -> OwnSequences:
    """Sample some sequences, without letting them end."""
    found, counts = [], np.zeros(runner.shape.d_vocab, dtype=np.int64)
    for tokens in _sampled(runner, template, outputs, seed):
        allowed = allows(_logits(runner, template, tokens), outputs)
        size = [*allowed[range(len(tokens)), tokens].tolist(), False].index(False)
        found.append(tokens[:size])
        counts += allowed[: size + 1].sum(dim=0).numpy()
    return OwnSequences(found, counts)


def looks_sigmoid(runner: Runner, template: Template, seed: int) -> bool:
    """Sigmoids train every logit away from 0. A softmax leaves their level free, so a logit that
    is well above 0 and yet unlikely comes with others near 0."""
    sampled = _sampled(runner, template, "sigmoid", seed)
    logits = torch.cat([_logits(runner, template, tokens) for tokens in sampled])
    undecided = (logits.abs() < _FAR_FROM_ZERO).any(dim=-1).float().mean()
    differ = (allows(logits, "sigmoid") & ~allows(logits, "softmax")).any(dim=-1).float().mean()
    return bool(undecided < 0.1 and differ > 0.05 and (logits < 0).any(dim=-1).all())
