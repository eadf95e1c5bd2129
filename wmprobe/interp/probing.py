"""Probe any model for the caller's labels."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice
from wmprobe.interp.activations import Layers, Positions, cache_activations, tokens_at
from wmprobe.interp.classifiers import BilinearProbe, linear_probe
from wmprobe.interp.linear_probe import Labels, as_codes, group_folds, prompt_groups, score_probes
from wmprobe.interp.regression import score_regressions
from wmprobe.models.runners import AnyModel
from wmprobe.models.sites import Site, Sites
from wmprobe.models.tokens import Mask, Tokens, as_sequences
from wmprobe.results import drawn

PROBED_SITES: tuple[Site, ...] = ("resid_post", "attn_out")
Kind = Literal["linear", "bilinear", "regression"]


@drawn
@checked
def probe_model(
    model: AnyModel,
    tokens: Tokens,
    labels: Sequence[Any] | ArrayLike,
    *,
    kind: Kind = "linear",
    groups: Sequence[Hashable] | ArrayLike | None = None,
    positions: Positions = -1,
    layers: Layers = "all",
    sites: Sites = PROBED_SITES,
    untrained: AnyModel | None = None,
    surface: ArrayLike | None = None,
    directions: bool = False,
    attention_mask: Mask = None,
    batch_size: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Fit probes on some prompts' activations and score them on the others (Alain and Bengio,
    2016), beside controls (Hewitt and Liang, 2019) and description lengths (Voita and Titov, 2020).

    Args:
        model: A TransformerLens model, a checkpoint or a runner.
        tokens: The prompts: tokens, strings or a tokenizer's encoding; see ``attention_mask``.
        labels: One for each prompt. A class, such as a word, a whole number or a pair; a set of
            classes, all to be named given their count; or, for a regression, one or more numbers.
        kind: ``linear`` names classes. ``bilinear`` says yes or no of the activations at two
            positions, taken together. ``regression`` estimates numbers, by ridge regression.
        groups: Prompts of one group never stand on both sides of a split. By default equal prompts
            are one group.
        positions, layers, sites: Where to read, as for :func:`cache_activations`. The activations
            at several positions are put side by side.
        untrained: The same architecture with random weights, for the control of that name.
        surface: Features that need no model, a row a prompt. By default, which tokens it holds.
        directions: Also fit each probe on all prompts, and return what was fitted.
        attention_mask: 1 at tokens and 0 at padding. Positions do not count padding.
        batch_size: The most prompts in one forward pass.
        seed: For the folds, the shuffled labels and the intervals.

    Returns:
        A row a ``layer`` and ``site``: ``accuracy`` (for a regression ``r2``) with ``ci_low`` and
        ``ci_high``; the same score for the controls ``untrained``, ``shuffled``, ``surface`` and
        ``current_token``; and ``examples``. Classifiers add ``majority``, ``bits``,
        ``untrained_bits`` and ``prior_bits``. With ``directions``, the scores of ``classes`` are
        ``activation @ directions.T + intercepts``; two classes have one score, for the second.
    """
    require_choice("kind", kind, get_args(Kind))
    sequences = as_sequences(tokens, model, attention_mask)
    units, listed = prompt_groups(groups, sequences), _one_each(labels, len(sequences))
    targets = _numbers(listed) if kind == "regression" else _classes(listed, units)
    if surface is not None and np.shape(surface)[:1] != units.shape:
        raise UserError(f"The surface features need a row for each of the {len(units)} prompts.")
    read = tokens_at(sequences, positions)
    if kind == "bilinear" and (read.shape[1] != 2 or len(set(listed)) != 2):
        raise UserError("A bilinear probe needs two positions a prompt, and labels of two classes.")
    where: dict[str, Any] = {"sites": sites, "layers": layers, "positions": positions}
    now, before = (
        None if one is None else cache_activations(one, sequences, batch_size=batch_size, **where)
        for one in (model, untrained)
    )
    options: dict[str, Any] = {
        "untrained": before,
        "surface": _token_presence(sequences) if surface is None else surface,
        "tokens": read,
        "directions": directions,
        "seed": seed,
    }
    folds = group_folds(units, seed=seed)
    if isinstance(targets, Labels):
        probe = BilinearProbe if kind == "bilinear" else linear_probe
        return score_probes(now or {}, targets, units, folds, probe=probe, **options)
    return score_regressions(now or {}, targets, units, folds, **options)


def _one_each(labels: Any, count: int) -> list[Any]:
    """A row of one label is that label, and a longer row a tuple."""
    labels = labels.to_numpy() if isinstance(labels, pd.DataFrame) else labels
    if len(shape := getattr(labels, "shape", ())) > 2:
        raise UserError(f"The labels have shape {tuple(shape)}. Give one, or one row, a prompt.")
    if not isinstance(labels, Iterable) or isinstance(labels, str | Mapping | Set):
        raise UserError(f"The labels are a list or an array, not a {type(labels).__name__}.")
    listed = [_plain(label) for label in getattr(labels, "tolist", lambda: labels)()]
    if len(listed) != count:
        raise UserError(f"There are {count} prompts but {len(listed)} labels.")
    return listed


def _plain(label: Any) -> Any:
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, Set):
        return frozenset(map(_plain, label))
    if isinstance(label, list | tuple):
        return _plain(label[0]) if len(label) == 1 else tuple(map(_plain, label))
    return label


def _numbers(labels: list[Any]) -> np.ndarray:
    try:
        values = np.array(labels, dtype=float).reshape(len(labels), -1)
    except (TypeError, ValueError) as error:
        raise UserError("A regression needs numbers as labels, as many for each prompt.") from error
    if not np.isfinite(values).all():
        raise UserError("The labels have a missing or infinite value.")
    if (values == values[0]).all():
        raise UserError("All labels are the same: there is nothing to tell apart.")
    return values


def _classes(labels: list[Any], groups: np.ndarray) -> Labels:
    if widths := {len(label) for label in labels if isinstance(label, tuple)} - {2}:
        raise UserError(
            f"The labels have shape ({len(labels)}, {max(widths)}), and a probe names one class a "
            "prompt. Probe each column in turn, as labels[:, 0]; or pass kind='regression' for "
            "numbers on a scale."
        )
    if len(set(labels)) == 1:
        raise UserError("All labels are the same: there is nothing to tell apart.")
    if any(isinstance(label, frozenset) for label in labels):
        if not all(isinstance(label, frozenset) and label for label in labels):
            raise UserError("If one label is a set, all must be, and none may be empty.")
        # A set's own order changes from one process to the next.
        names = sorted({member for label in labels for member in label}, key=repr)
        code = {name: number for number, name in enumerate(names)}
        found = Labels.sets([[code[member] for member in label] for label in labels], whole=True)
    else:
        found = Labels.single(as_codes(labels, len(labels), "labels"))
        names = list(dict.fromkeys(labels))
    rows, classes = np.nonzero(found.right)
    spread = np.bincount(np.unique(np.column_stack([classes, groups[rows]]), axis=0)[:, 0])
    lonely = (spread[classes] == 1).mean()
    fractions = any(isinstance(name, float) and not name.is_integer() for name in names)
    if lonely == 1 or (fractions and lonely > 0.5):
        raise UserError(
            f"{lonely:.0%} of the labels occur in one prompt or group only, so a probe fitted on "
            "the others cannot name them. For numbers on a scale, pass kind='regression'."
        )
    return Labels(found.right, found.guesses, tuple(names))


def _token_presence(sequences: list[list[int]], most: int = 2000) -> np.ndarray:
    """Counts of the commonest tokens, and the prompt's length."""
    tokens, index, counts = np.unique(
        np.concatenate(sequences), return_inverse=True, return_counts=True
    )
    column = np.minimum(np.argsort(np.argsort(-counts)), most)[index]
    lengths = [len(sequence) for sequence in sequences]
    table = np.zeros((len(sequences), min(len(tokens), most) + 1), dtype=np.float32)
    np.add.at(table, (np.repeat(np.arange(len(sequences)), lengths), column), 1)
    table[:, -1] = lengths
    return table
