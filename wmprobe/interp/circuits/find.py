"""Score, choose and check connections in any TransformerLens model, on the caller's prompts."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import TypeAlias, get_args

import numpy as np
import pandas as pd
import torch

from wmprobe.arguments import checked
from wmprobe.errors import NotApplicableError, UserError, require_choice, require_positive
from wmprobe.interp.circuits.attribution import attribute
from wmprobe.interp.circuits.choosing import choose, growing
from wmprobe.interp.circuits.contrast import Contrast
from wmprobe.interp.circuits.exact import Bench, Direction, Patch
from wmprobe.interp.circuits.naming import Look
from wmprobe.interp.circuits.result import ConnectionCircuit, describe
from wmprobe.interp.effects import Gap
from wmprobe.interp.holding_out import Groups, HeldOut, hold_out, units_of
from wmprobe.interp.metrics import Metric, MetricName
from wmprobe.interp.spans import Answers, Spans
from wmprobe.models.runners import AnyModel
from wmprobe.models.tokens import Mask, Tokens, as_sequences
from wmprobe.results import drawn
from wmprobe.stats import ratios

Connections: TypeAlias = Iterable[Sequence[str]] | pd.DataFrame


@drawn
@torch.inference_mode(False)
@checked
def score_connections(
    model: AnyModel,
    clean: Tokens,
    corrupted: Tokens,
    answers: Answers,
    *,
    spans: Spans | None = None,
    metric: MetricName | Metric = "logit_difference",
    steps: int = 5,
    attention_mask: Mask = None,
    batch_size: int | None = None,
) -> pd.DataFrame:
    """Estimate what each connection carries, by edge attribution patching with integrated gradients
    (Hanna et al., "Have Faith in Faithfulness").

    Scores rank; :func:`patch_paths` and :func:`circuit_model` measure.

    Args:
        model: A TransformerLens model, a subject or a runner.
        clean: Prompts, as in ``patch_model``.
        corrupted: Their counterparts, of the same lengths.
        answers: The right token after a clean prompt, and after a corrupted one.
        spans: Named positions, which may not overlap. Tokens in none form the span ``rest``. By
            default each position is a span.
        metric: What is read after the last token, as in ``patch_model``.
        steps: Of the integration. 1 is plain attribution, with the gradient taken on the corrupted
            prompt.
        attention_mask: 1 at tokens and 0 at padding. Positions do not count padding.
        batch_size: The most prompts in one forward pass.

    Returns:
        A row for each connection that can carry a difference between the prompts: ``writer``,
        ``reader``, ``span``, and ``score`` in the metric's units, the largest in size first.
    """
    contrast = Contrast(model, clean, corrupted, answers, spans, metric, attention_mask, batch_size)
    scores = attribute(contrast, np.arange(len(contrast.clean)), steps=steps)[0].astype(float)
    return contrast.wiring.table(contrast.wiring.live, scores)


@drawn
@checked
def patch_paths(
    model: AnyModel,
    clean: Tokens,
    corrupted: Tokens,
    answers: Answers,
    connections: Connections | Mapping[str, Connections],
    *,
    spans: Spans | None = None,
    metric: MetricName | Metric = "logit_difference",
    direction: Direction = "noise",
    groups: Groups = None,
    attention_mask: Mask = None,
    batch_size: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Patch chosen connections, and no other use of their writers: path patching (Wang et al.,
    "Interpretability in the Wild").

    Args:
        model: A TransformerLens model, a subject or a runner.
        clean: Prompts, as in ``patch_model``.
        corrupted: Their counterparts, of the same lengths.
        answers: The right token after a clean prompt, and after a corrupted one.
        connections: Each is ``(writer, reader, span)``, or ``(writer, reader)`` for every span.
            They are patched together. A mapping from names to such sets patches each set in turn.
        spans: As in :func:`score_connections`.
        metric: What is read after the last token, as in ``patch_model``.
        direction: Corrupt the connections (``noise``), make them clean (``denoise``), or corrupt
            all others (``isolate``).
        groups: A label for each pair. Intervals resample these.
        attention_mask: 1 at tokens and 0 at padding. Positions do not count padding.
        batch_size: The most prompts in one forward pass.
        seed: For the intervals.

    Returns:
        A row a set (``path``), with its number of ``connections``. ``effect`` is the share of the
        ``gap`` that the set destroys, restores or keeps, by ``direction``, and ``logits`` is the
        same before division. They have intervals, ``pairs`` and a ``note`` as in ``patch_model``.
    """
    require_choice("direction", direction, get_args(Direction))
    contrast = Contrast(model, clean, corrupted, answers, spans, metric, attention_mask, batch_size)
    named = connections if isinstance(connections, Mapping) else {"chosen": connections}
    if not named:
        raise UserError("Name at least one set of connections.")
    sets = [contrast.wiring.select(each) for each in named.values()]
    bench = Bench(contrast, np.arange(len(contrast.clean)))
    found = np.stack([bench(Patch(chosen, direction)) for chosen in sets])
    moved = bench.clean - found if direction == "noise" else found - bench.corrupted
    table = _gap(bench, _units(contrast, groups), seed).table(moved)
    table = table.drop(columns=["noise_floor", "flipped"])
    names = pd.DataFrame({"path": list(named), "connections": [each.sum() for each in sets]})
    return pd.concat([names, table], axis=1).assign(direction=direction)


@torch.inference_mode(False)
@checked
def circuit_model(
    model: AnyModel,
    clean: Tokens,
    corrupted: Tokens,
    answers: Answers,
    *,
    spans: Spans | None = None,
    metric: MetricName | Metric = "logit_difference",
    steps: int = 5,
    keep: float = 0.9,
    sizes: Sequence[int] | None = None,
    controls: int = 3,
    held_out: HeldOut = 0.5,
    looks: Mapping[str, Look] | None = None,
    reshuffled: Tokens | None = None,
    groups: Groups = None,
    attention_mask: Mask = None,
    batch_size: int | None = None,
    seed: int = 0,
) -> ConnectionCircuit:
    """Find a small set of connections that keeps most of the gap between two runs.

    Connections are scored as in :func:`score_connections`, taken by the size of their scores, and
    pruned to those that join the input to the logits. Exact patching finds how many are needed. The
    circuit is then checked on pairs that did not choose it.

    Args:
        model: A TransformerLens model, a subject or a runner.
        clean: Prompts, as in ``patch_model``.
        corrupted: Their counterparts, of the same lengths.
        answers: The right token after a clean prompt, and after a corrupted one.
        spans: As in :func:`score_connections`.
        metric: What is read after the last token, as in ``patch_model``.
        steps: Of the integration, as in :func:`score_connections`.
        keep: The share of the gap that the circuit must keep.
        sizes: Also check the circuits of up to so many connections. By default from none to all.
        controls: How many random circuits stand beside each.
        held_out: The pairs that check: a share of the ``groups``, or a flag for each pair.
        looks: More kinds of head to name, each by a function that says where such a head looks.
        reshuffled: Each clean prompt, changed in a way that should not matter. A gap within the
            ``noise_floor`` that they give is refused, as is one whose interval includes zero.
        groups: A label for each pair. Pairs with one label are held out and resampled together.
        attention_mask: 1 at tokens and 0 at padding. Positions do not count padding.
        batch_size: The most prompts in one forward pass.
        seed: For the held-out pairs, the random circuits and the intervals.

    Returns:
        ``sizes`` has a row a circuit: its ``connections``, and their ``share`` of those that can
        carry a difference; ``faithfulness``, the share of the ``gap`` kept when all others are
        corrupted, with ``ci_low`` and ``ci_high``; ``without``, kept when only it is corrupted; and
        ``random``, the mean faithfulness of the random circuits, of which ``random_best`` is the
        highest. A ``note`` says where faithfulness exceeds 1.

        ``chosen`` marks the row whose circuit ``connections``, ``nodes``, ``links``, ``heads`` and
        ``to_networkx()`` describe. ``scores`` is the table of :func:`score_connections`.

        Other pairs would choose another circuit. That row says how far, over 20 resamples of the
        pairs that chose: nine in ten of their circuits have from ``fewest`` to ``most``
        connections, and two have a median ``jaccard`` overlap. A connection's ``stability`` is the
        share of them that hold it. The ``stable`` connections, with 0.9 or more, keep
        ``stable_faithfulness`` by themselves.
    """
    require_positive(controls=controls, steps=steps)
    if not 0 < keep <= 1:
        raise UserError(f"keep is a share of the gap, above 0 and at most 1, not {keep!r}.")
    if sizes is not None and not all(isinstance(n, Integral) and n >= 0 for n in sizes):
        raise UserError(f"sizes are counts of connections, 0 or more, not {list(sizes)}.")
    contrast = Contrast(model, clean, corrupted, answers, spans, metric, attention_mask, batch_size)
    wiring, units = contrast.wiring, _units(contrast, groups)
    choosing, checking = (Bench(contrast, rows) for rows in hold_out(held_out, units, seed))
    noise = None
    if reshuffled is not None:
        noise = contrast.plain(as_sequences(reshuffled, model, attention_mask))
    for bench in (choosing, checking):
        if objection := _gap(bench, units, seed, noise).objection:
            raise NotApplicableError(f"{objection.rpartition(':')[0]}: no circuit explains that.")
    choice = choose(choosing, units, steps=steps, keep=keep, seed=seed)
    scores, chosen, places = choice.scores, choice.chosen, wiring.ranked(choice.scores)
    if sizes is None:
        sizes = [0, *growing(int(wiring.live.sum()))]
    circuits = {int(each.sum()): each for each in (wiring.top(places, size) for size in sizes)}
    circuits[int(chosen.sum())] = chosen
    gap, rng = _gap(checking, units, seed, noise), np.random.default_rng(seed)
    rows = [_checked(checking, gap, circuits[size], controls, rng) for size in sorted(circuits)]
    table = pd.DataFrame(rows)
    table.insert(len(table.columns) - 1, "chosen", table["connections"] == chosen.sum())
    kept = checking(Patch(choice.stable, "isolate")) - checking.corrupted
    stable = {"stable": choice.stable.sum(), "stable_faithfulness": kept.sum() / gap.values.sum()}
    table = table.join(pd.DataFrame(choice.spread | stable, table.index[table["chosen"]]))
    nodes, links = describe(contrast, checking.rows, choice, looks or {})
    connections = wiring.table(chosen, scores, stability=choice.stability)
    return ConnectionCircuit(table, connections, nodes, links, wiring, scores)


def _units(contrast: Contrast, groups: Groups) -> np.ndarray:
    return units_of(groups, contrast.clean, contrast.corrupted)


def _gap(bench: Bench, units: np.ndarray, seed: int, noise: np.ndarray | None = None) -> Gap:
    own = None if noise is None else noise[bench.rows]
    return Gap(bench.clean, bench.corrupted, own, units[bench.rows], seed, bench.contrast.unit)


def _checked(
    bench: Bench, gap: Gap, chosen: np.ndarray, controls: int, rng: np.random.Generator
) -> dict[str, object]:
    wiring = bench.contrast.wiring
    size, total = int(chosen.sum()), int(wiring.live.sum())
    values = [bench(Patch(chosen, direction)) for direction in ("isolate", "noise")]
    if 0 < size < total:
        values += [bench(Patch(wiring.random(size, rng), "isolate")) for _ in range(controls)]
    else:
        values.append(values[0])
    kept = np.stack(values) - bench.corrupted
    kept = np.vstack([kept[:2], kept[2:].mean(axis=0), kept[2:]])
    shares = ratios(kept, gap.values, gap.groups, gap.seed).T + 0.0
    row: dict[str, object] = {"connections": size, "share": size / total}
    for name, prefix, estimate in zip(
        ("faithfulness", "without", "random"), ("", "without_", "random_"), shares, strict=False
    ):
        row |= dict(zip((name, f"{prefix}ci_low", f"{prefix}ci_high"), estimate, strict=True))
    over = "Above 1: the circuit leaves out connections that work against the answer."
    return row | {
        "random_best": shares[3:, 0].max(),
        "gap": gap.estimate[0],
        "noise_floor": gap.floor,
        "pairs": len(bench.rows),
        "note": over if round(shares[0, 0], 2) > 1 else None,
    }
