"""Activation patching of any model, on the caller's tokens and named spans."""

from collections.abc import Hashable, Iterable, Sequence
from math import nan
from typing import Literal, get_args

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.interp.activations import Layers, parse_layers, parse_sites
from wmprobe.interp.effects import Gap
from wmprobe.interp.linear_probe import prompt_groups
from wmprobe.interp.metrics import Metric, MetricName, as_metric, precision_warning
from wmprobe.interp.spans import Answers, Spans, as_answers, require_aligned, span_masks
from wmprobe.interp.sweeps import PatchSite, Runs, attribute, sweep
from wmprobe.interp.tracing import logit_differences
from wmprobe.models.runners import AnyModel, Runner, as_runner
from wmprobe.models.sites import HEAD_SITES, Sites
from wmprobe.models.tokens import Mask, Tokens, as_sequences
from wmprobe.results import drawn

Direction = Literal["denoise", "noise"]
Method = Literal["exact", "attribution"]
DIRECTIONS, METHODS = get_args(Direction), get_args(Method)


@drawn
@torch.inference_mode(False)
@checked
def patch_model(
    model: AnyModel,
    clean: Tokens,
    corrupted: Tokens,
    answers: Answers,
    *,
    spans: Spans | None = None,
    sites: Sites = "resid_pre",
    layers: Layers = "all",
    direction: Direction = "denoise",
    method: Method = "exact",
    metric: MetricName | Metric = "logit_difference",
    checked_pairs: int = 8,
    reshuffled: Tokens | None = None,
    control: Tokens | None = None,
    groups: Sequence[Hashable] | ArrayLike | None = None,
    attention_mask: Mask = None,
    batch_size: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Copy activations between aligned prompts: activation patching (Meng et al., 2022).

    Args:
        model: A TransformerLens model, a checkpoint or a runner.
        clean, corrupted: Prompts of equal lengths, pair by pair: tokens, strings or encodings.
        answers: The token that should follow the clean prompt, then the one that should follow
            the corrupted; once for all pairs, or for each.
        spans: Named positions. By default each position is a span.
        sites, layers: Where to patch. The sites inside attention are patched head by head.
        direction: ``denoise`` copies clean into corrupted, and ``noise`` the reverse.
        method: ``attribution`` estimates every cell from one backward pass (Nanda, 2023).
        metric: Read after the last token: the answers' ``logit_difference``; the right answer's
            ``probability`` or ``log_probability``; minus the ``kl_divergence`` from the clean run;
            or ``fn(logits[batch, d_vocab], answers[batch, 2]) -> [batch]``.
        checked_pairs: How many pairs are also patched exactly, to check attribution.
        reshuffled: Each clean prompt, changed in a way that should not matter.
        control: Each clean prompt, corrupted in a place that should not matter.
        groups: Intervals resample these. By default equal clean prompts are one group.
        attention_mask: 1 at tokens and 0 at padding, in all the prompts alike. Spans do not count
            padding.
        batch_size: The most prompts in one forward pass.
        seed: For the intervals.

    Returns:
        A row a ``site``, ``layer``, ``head`` and span (``role``). ``effect`` is the share of the
        ``gap`` between the two runs that the patch restores or destroys, and ``logits`` is the
        same before division, in the metric's units; each has an interval. ``flipped`` is the share
        of ``pairs`` in which each run prefers its own answer. ``noise_floor`` is the mean distance
        that reshuffling moves the metric. A gap within it, or one whose interval includes zero,
        leaves ``effect`` null, and ``note`` says so. Attribution adds ``agreement``, its
        correlation with exact patching over the cells, and ``worst_error_logits``. A metric other
        than the default is named in ``metric``. ``control_gap`` is the mean distance that
        ``control`` moves the metric.
    """
    require_choice("direction", direction, DIRECTIONS)
    require_choice("method", method, METHODS)
    if checked_pairs < 0:
        raise UserError(f"checked_pairs must be 0 or more, not {checked_pairs}.")
    if (metric, method, direction) == ("kl_divergence", "attribution", "noise"):
        raise UserError(
            "The KL divergence has no gradient at the clean run, so attribution would give zero "
            "everywhere. Use direction='denoise' or method='exact'."
        )
    runner, measure = as_runner(model), as_metric(metric)
    right, wrong = (as_sequences(tokens, model, attention_mask) for tokens in (clean, corrupted))
    require_aligned(right, wrong)
    targets = rivals = as_answers(answers, len(right), runner)
    masks, units = span_masks(spans, right), prompt_groups(groups, right)
    cells = grid(runner, sites, layers, masks)
    others = {
        name: as_sequences(tokens, model, attention_mask)
        for name, tokens in (("reshuffled", reshuffled), ("control", control))
        if tokens is not None
    }
    for name, prompts in others.items():
        if len(prompts) != len(right):
            raise UserError(f"There are {len(right)} clean prompts but {len(prompts)} {name}.")
    warning = precision_warning(runner)
    if metric == "kl_divergence":
        targets = logit_differences(runner, right, rivals, batch_size, metric=lambda all_, _: all_)

    def read(sequences: list[list[int]]) -> np.ndarray:
        return logit_differences(runner, sequences, targets, batch_size, metric=measure).numpy()

    def damage(logits: Tensor, targets: Tensor) -> Tensor:
        """Counts upwards, as repair does."""
        return -measure(logits, targets)

    noise = read(others["reshuffled"]) if "reshuffled" in others else None
    unit = "logits" if metric == "logit_difference" else "in the metric"
    runs = (
        Runs(wrong, right, targets, masks, measure)
        if direction == "denoise"
        else Runs(right, wrong, targets, masks, damage)
    )
    if method == "exact":
        swept = sweep(runner, runs, [[cell] for cell in cells], batch_size=batch_size)
        moved, base, donor = (part.numpy() for part in swept)
        ends = (donor, base) if direction == "denoise" else (-base, -donor)
        gap = Gap(*ends, noise, units, seed, unit)
        table = gap.table(moved)
    else:
        gap = Gap(read(right), read(wrong), noise, units, seed, unit)
        table = _screened(runner, runs, cells, gap, checked_pairs, batch_size)
    table = pd.concat([cell_table(cells), table], axis=1).assign(direction=direction, method=method)
    if "control" in others:
        distance = float(np.abs(gap.clean - read(others["control"])).mean())
        table.insert(list(table).index("pairs"), "control_gap", distance)
    if metric != "logit_difference":
        own, other = (logit_differences(runner, run, rivals, batch_size) for run in (right, wrong))
        table["flipped"] = float(((own > 0) & (other < 0)).float().mean())
        table["metric"] = metric if isinstance(metric, str) else getattr(metric, "__name__", "own")
    if warning:
        table["note"] = " ".join(filter(None, [table["note"][0], warning]))
    return table


def grid(
    runner: Runner, sites: str | Sequence[str], layers: Layers, roles: Iterable[str]
) -> list[PatchSite]:
    """Every cell; the sites inside attention head by head."""
    return [
        PatchSite(site, layer, role, head if site in HEAD_SITES else None)
        for site in parse_sites(sites, runner.shape)
        for layer in parse_layers(layers, runner.shape.n_layers)
        for head in range(runner.shape.heads_at(site))
        for role in roles
    ]


def cell_table(cells: Sequence[PatchSite]) -> pd.DataFrame:
    table = pd.DataFrame(cells, columns=list(PatchSite._fields)).astype({"head": "Int64"})
    return table[["layer", "site", "head", "role"]]


def _screened(
    runner: Runner,
    runs: Runs,
    cells: list[PatchSite],
    gap: Gap,
    checked: int,
    batch_size: int | None,
) -> pd.DataFrame:
    moved = attribute(runner, runs, cells, batch_size=batch_size).numpy()
    agreement = worst = nan
    if checked:
        patches = [[cell] for cell in cells]
        swept = sweep(runner, runs.first(checked), patches, batch_size=batch_size)
        exact, estimate = swept.moved.numpy().mean(axis=1), moved[:, :checked].mean(axis=1)
        worst = float(np.abs(exact - estimate).max())
        if exact.std() and estimate.std():
            agreement = float(np.corrcoef(exact, estimate)[0, 1])
    return gap.table(moved).assign(agreement=agreement, worst_error_logits=worst)
