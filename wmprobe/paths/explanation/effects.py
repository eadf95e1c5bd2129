"""What one answer rests on: its margins, its lens, and the effect of each listed edge and head."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from wmprobe.interp.activations import cache_activations
from wmprobe.models.sites import At
from wmprobe.models.subject import Subject
from wmprobe.paths.explanation.said import Said
from wmprobe.tasks.answers import objects


def margin(logits: Tensor, right: set[int]) -> np.ndarray:
    """From ``[..., d_vocab]``: the best right token's lead over the best wrong one."""
    is_right = torch.zeros(logits.shape[-1], dtype=torch.bool)
    is_right[list(right)] = True
    logits = logits.float().cpu()
    best = [logits.masked_fill(mask, -torch.inf).amax(dim=-1) for mask in (~is_right, is_right)]
    return np.where(bool(right), (best[0] - best[1]).numpy(), np.nan)


@torch.no_grad()
def steps(subject: Subject, said: Said) -> pd.DataFrame:
    prompt, right = said.prompt, said.right_tokens
    tokens = torch.tensor([prompt.tokens + said.tokens[:-1]])
    logits = subject.runner(tokens, start=len(prompt.tokens) - 1)[0].float().cpu()
    places = np.arange(len(said.tokens))
    judged = {
        "right": [" or ".join(prompt.words(sorted(own))) for own in right],
        "margin": [float(margin(*pair)) for pair in zip(logits, right, strict=False)],
    }
    table = {
        "step": places,
        "token": said.tokens,
        "said": prompt.words(said.tokens),
        "probability": logits.softmax(dim=-1)[places, said.tokens].numpy(),
    }
    return pd.DataFrame(table).join(pd.DataFrame(judged)).assign(wrong=places == said.first_wrong)


@torch.no_grad()
def lens(subject: Subject, said: Said) -> pd.DataFrame:
    tokens, size = said.prompt.tokens + said.tokens[:-1], len(said.prompt.tokens)
    places, rows = [list(range(size - 1, len(tokens)))], []
    found = cache_activations(subject, [tokens], sites="resid_post", positions=places)
    for (_, layer), stream in found.items():
        for step, own in enumerate(subject.runner.unembed(stream[0]).float().softmax(dim=-1).cpu()):
            right = said.right_tokens[step : step + 1]
            on_right = float(own[list(right[0])].sum()) if right else np.nan
            top = said.prompt.words([int(own.argmax())])[0]
            rows.append((step, layer, top, float(own[said.tokens[step]]), on_right))
    return pd.DataFrame(rows, columns=["step", "layer", "top", "said", "right"])


@torch.no_grad()
def edges(subject: Subject, said: Said, step: int) -> pd.DataFrame:
    """Each listed edge is left out in turn. A model that knows only its own examples keeps its
    prompt, and the edge is hidden from attention."""
    prompt, so_far = said.prompt, said.tokens[:step]
    listed = list(prompt.context or ())
    if subject.own_examples:
        logits = [_unattended(subject, said, step, [*u, *v]) for u, v in prompt.written.edges]
    else:
        shown = (prompt.without([edge]).tokens + so_far for edge in listed)
        logits = [subject.runner(torch.tensor([tokens]), start=-1)[0, 0] for tokens in shown]
    without = [float(margin(own, said.right_tokens[step])) for own in logits]
    ends = {"source": objects(u for u, _ in listed), "target": objects(v for _, v in listed)}
    return pd.DataFrame(ends).join(pd.Series(without, name="without", dtype=float))


def _unattended(subject: Subject, said: Said, step: int, columns: Sequence[int]) -> Tensor:
    def hide(pattern: Tensor, at: At) -> Tensor:
        hidden = pattern.clone()
        hidden[..., list(columns)] = 0
        hidden /= hidden.sum(dim=-1, keepdim=True).clamp(min=1e-20)
        return torch.where((at.positions > max(columns))[..., None, None], hidden, pattern)

    layers = range(subject.runner.shape.n_layers)
    runner = subject.runner.edited({("pattern", layer): hide for layer in layers})
    return runner(torch.tensor([said.prompt.tokens + said.tokens[:step]]), start=-1)[0, 0]


@torch.no_grad()
def heads(subject: Subject, said: Said, step: int) -> pd.DataFrame:
    """Each head in turn gives its mean over this sequence, at every position."""
    shape, rows = subject.runner.shape, []
    tokens = torch.tensor([said.prompt.tokens + said.tokens[:step]] * shape.n_heads)

    def hold(own: Tensor, z: Tensor, at: At) -> Tensor:
        return torch.where(own.to(z.device)[:, None, :, None], z.mean(dim=1, keepdim=True), z)

    for layer in range(shape.n_layers):
        held = subject.runner.edited({("z", layer): partial(hold, torch.eye(shape.n_heads) > 0)})
        without = margin(held(tokens, start=-1)[:, 0], said.right_tokens[step])
        rows += [(layer, head, float(value)) for head, value in enumerate(without)]
    return pd.DataFrame(rows, columns=["layer", "head", "without"])
