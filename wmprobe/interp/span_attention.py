"""Attention of any model, summed over named spans or cut off from them."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.interp.activations import Layers, parse_layers
from wmprobe.interp.linear_probe import prompt_groups
from wmprobe.interp.metrics import logit_difference, precision_warning
from wmprobe.interp.spans import Answers, Spans, as_answers, span_masks
from wmprobe.interp.tracing import Padded, batch_rows, run_edited, trace
from wmprobe.models.runners import AnyModel, Runner, as_runner
from wmprobe.models.tokens import Mask, Tokens, as_sequences, one_prompt
from wmprobe.results import drawn
from wmprobe.stats import means


@torch.no_grad()
@checked
def attention_patterns(
    model: AnyModel,
    tokens: Sequence[int] | Tokens,
    *,
    layers: Layers = "all",
    attention_mask: Mask = None,
) -> Float[Tensor, "layer head_index dest_pos src_pos"]:
    """Every head's attention over one prompt.

    Args:
        model: A TransformerLens model, a subject or a runner.
        tokens: Its tokens, a string or an encoding.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        attention_mask: 1 at tokens and 0 at padding, which is left out.

    Returns:
        The patterns, on the CPU. ``dest_pos`` is the token that looks, and ``src_pos`` the one
        looked at.
    """
    runner = as_runner(model)
    sequences = [one_prompt(tokens, model, attention_mask)]
    keys = [("pattern", layer) for layer in parse_layers(layers, runner.shape.n_layers)]
    found = trace(runner, Padded.of(sequences, [0]), keys)[1]
    return torch.stack([found[key][0].transpose(0, 1).float().cpu() for key in keys])


@drawn
@checked
def attention_by_span(
    model: AnyModel,
    tokens: Tokens,
    spans: Spans,
    *,
    readers: object = -1,
    layers: Layers = "all",
    attention_mask: Mask = None,
    batch_size: int | None = None,
) -> pd.DataFrame:
    """Sum attention over named spans. No pattern is kept, so long prompts fit in memory.

    Args:
        model: A TransformerLens model, a subject or a runner.
        tokens: The prompts: tokens, strings or a tokenizer's encoding.
        spans: Named positions, as in ``patch_model``.
        readers: The positions that look, written like a span. By default the last.
        layers: ``"all"``, ``"0,2"``, ``"1-3"``, a number, or several.
        attention_mask: 1 at tokens and 0 at padding. Positions do not count padding.
        batch_size: The most prompts in one forward pass.

    Returns:
        A row a ``prompt``, ``layer``, ``head`` and span (``role``). ``attention`` is summed over
        the span's tokens and averaged over the readers. ``uniform`` is what a head that spreads its
        attention evenly would give.
    """
    runner = as_runner(model)
    sequences = as_sequences(tokens, model, attention_mask)
    chosen = parse_layers(layers, runner.shape.n_layers)
    masks = span_masks(spans, sequences)
    reading = span_masks({"readers": readers}, sequences)["readers"]
    if not reading.any(dim=1).all():
        raise UserError("Every prompt needs at least one position in readers.")
    sources = torch.stack(list(masks.values()), dim=-1).float()
    weights = reading / reading.sum(dim=1, keepdim=True)
    sums = _summed(runner, sequences, chosen, weights, sources, batch_size)
    lengths = torch.tensor([len(sequence) for sequence in sequences])[:, None]
    seen = (torch.arange(reading.shape[1]) + 1 - (reading.shape[1] - lengths)).clamp(min=1)
    uniform = torch.einsum("bd,bds->bs", weights / seen, sources.cumsum(dim=1))
    index = pd.MultiIndex.from_product(
        [range(len(sequences)), chosen, range(sums.shape[2]), list(masks)],
        names=["prompt", "layer", "head", "role"],
    )
    columns = {"attention": sums, "uniform": uniform[:, None, None].expand_as(sums)}
    flat = {name: values.flatten().double().numpy() for name, values in columns.items()}
    return pd.DataFrame(flat, index=index).reset_index()


@torch.no_grad()
def _summed(
    runner: Runner,
    sequences: list[list[int]],
    layers: list[int],
    weights: Tensor,
    sources: Tensor,
    batch_size: int | None,
) -> Tensor:
    """``[prompt, layer, head, span]``. Each pattern is summed as it passes, and not kept."""
    heads = runner.shape.n_heads
    sums = torch.full((len(sequences), len(layers), heads, sources.shape[-1]), torch.nan)

    def add(rows: list[int], place: int, pattern: Tensor) -> Tensor:
        width = pattern.shape[1]
        read = torch.einsum("bd,bdhs->bhs", weights[rows, -width:], pattern.float().cpu())
        sums[rows, place] = read @ sources[rows, -width:]
        return pattern

    for rows in batch_rows(runner, sequences, batch_size):
        edits = {("pattern", layer): partial(add, rows, i) for i, layer in enumerate(layers)}
        run_edited(runner, Padded.of(sequences, rows), edits)
    return sums


@drawn
@checked
def knock_out_model(
    model: AnyModel,
    tokens: Tokens,
    answers: Answers,
    *,
    spans: Spans,
    layers: Layers = "all",
    groups: Sequence[Hashable] | ArrayLike | None = None,
    attention_mask: Mask = None,
    batch_size: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Hide each span from the tokens outside it: attention knockout (Geva et al., 2023).

    The attention that the span had is shared among the rest, in proportion.

    Args:
        model: A TransformerLens model, a subject or a runner.
        tokens: The prompts: tokens, strings or a tokenizer's encoding.
        answers: The right next token and its rival; once for all prompts, or for each.
        spans: Named positions, as in ``patch_model``.
        layers: A span is hidden in each of these, then in all of them at once (a null ``layer``).
        groups: Intervals resample these. By default equal prompts are one group.
        attention_mask: 1 at tokens and 0 at padding. Positions do not count padding.
        batch_size: The most prompts in one forward pass.
        seed: For the intervals.

    Returns:
        A row a ``layer`` and span (``role``). ``logits`` is how much of the logit difference
        ``intact_logits`` is lost, with ``ci_low`` and ``ci_high``. ``accuracy`` is the share of the
        ``prompts`` in which the right answer is still the likeliest token, beside
        ``intact_accuracy``.
    """
    runner = as_runner(model)
    sequences = as_sequences(tokens, model, attention_mask)
    chosen = parse_layers(layers, runner.shape.n_layers)
    rivals = as_answers(answers, len(sequences), runner)
    masks = span_masks(spans, sequences)
    units = prompt_groups(groups, sequences)
    precision_warning(runner)
    cells = [(layer, role) for layer in [*chosen, None] for role in masks]
    read = partial(_knocked_out, runner, sequences, rivals, batch_size)
    intact, intact_hits = read({})
    results = [
        read(dict.fromkeys(chosen if layer is None else [layer], masks[role]))
        for layer, role in cells
    ]
    lost, low, high = means(np.stack([intact - left for left, _ in results]), units, seed)
    table = pd.DataFrame(cells, columns=["layer", "role"]).astype({"layer": "Int64"})
    return table.assign(
        logits=lost,
        ci_low=low,
        ci_high=high,
        intact_logits=float(intact.mean()),
        accuracy=[hits.mean() for _, hits in results],
        intact_accuracy=intact_hits.mean(),
        prompts=len(sequences),
    )


@torch.no_grad()
def _knocked_out(
    runner: Runner,
    sequences: list[list[int]],
    answers: Tensor,
    batch_size: int | None,
    hidden: Mapping[int, Tensor],
) -> tuple[np.ndarray, np.ndarray]:
    left, hits = np.empty(len(sequences)), np.empty(len(sequences), dtype=bool)
    for rows in batch_rows(runner, sequences, batch_size):
        batch = Padded.of(sequences, rows)
        edits = {
            ("pattern", layer): partial(_hide, mask[rows, -batch.width :])
            for layer, mask in hidden.items()
        }
        logits = run_edited(runner, batch, edits).cpu()
        left[rows] = logit_difference(logits, answers[rows]).numpy()
        hits[rows] = (logits.argmax(dim=-1) == answers[rows, 0]).numpy()
    return left, hits


def _hide(span: Tensor, pattern: Tensor) -> Tensor:
    """A head that gave the span everything, to the last bit, is left attending to nothing."""
    blocked = (~span[:, :, None, None] & span[:, None, None, :]).to(pattern.device)
    rest = pattern.masked_fill(blocked, 0)
    total = rest.sum(dim=-1, keepdim=True)
    # Some models attend to a sink outside the prompt, so their rows do not sum to one.
    return torch.where(total > 0, rest / total, 0) * pattern.sum(dim=-1, keepdim=True)
