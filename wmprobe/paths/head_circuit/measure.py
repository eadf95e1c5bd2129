"""The few heads that bring a context edge to the current node."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd
import torch

from wmprobe.arguments import checked
from wmprobe.errors import require_positive
from wmprobe.interp.effects import Gap
from wmprobe.interp.spans import span_masks
from wmprobe.interp.sweeps import PatchSite, Runs, sweep
from wmprobe.interp.tracing import logit_differences
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.head_circuit.ablation import (
    Head,
    ablate_heads,
    all_heads,
    head_names,
    other_heads,
)
from wmprobe.paths.patching.counterfactuals import End, counterfactual_pairs
from wmprobe.paths.patching.pairs import Pair
from wmprobe.results import Result

LEAST_GAIN = 0.02
"""A head joins the circuit only if it restores this much more of the gap."""
_CONTROLS = 5


@dataclass(frozen=True, eq=False)
class Circuit(Result):
    """Heads chosen on validation pairs, and what they do on test pairs and test queries."""

    heads: list[Head]
    restored: pd.DataFrame
    """A row for the first head, the first two, and so on; then one for each set of as many
    ``others``. ``effect`` is on test pairs, and ``validation_effect`` is what chose them."""
    ablations: pd.DataFrame
    """As from ``ablate_heads``, with the same sets of others."""
    note: str | None = None
    """Why there are no heads, if there are none."""

    @property
    def table(self) -> pd.DataFrame:
        """``restored``, with the accuracy once each set is ablated in each place."""
        if not self.heads:
            return self.restored
        table = self.restored
        for where, part in self.ablations.groupby("where", sort=False):
            scores = part.set_index("heads")[["accuracy", "ci_low", "ci_high"]]
            table = table.join(scores.add_prefix(f"{where}_"), on="heads")
        return table.assign(intact_accuracy=self.ablations["accuracy"].iloc[0])


@checked
def find_circuit(
    ckpt: Subject | str | PathLike[str],
    *,
    max_heads: int = 4,
    pairs: int = 128,
    queries: int = 200,
    rewire: End = "target",
    seed: int = 0,
) -> Circuit:
    """Find the few heads that bring a listed edge to the current node.

    Heads are added one by one: each time the one whose clean output at the current node, patched in
    together with the others', restores most on validation pairs. They are then scored and ablated
    on test queries, beside random sets of other heads. For connections between heads, see
    ``circuit``.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        max_heads: The most heads to choose. Each must restore 0.02 more of the gap.
        pairs: The most pairs that choose the heads, and again that score them.
        queries: The most test queries on which they are ablated.
        rewire: Which end of an edge is changed; see ``counterfactual_pairs``.
        seed: For the random draws and the intervals.

    Returns:
        ``heads``, each as ``(layer, head)``, or a ``note`` that says why there are none.
        ``restored`` has a row for each set of ``heads`` that is ``patched``, the ``chosen`` or
        ``others``: its ``validation_effect``, and its ``effect`` on test pairs with the other
        columns of ``patch_model``. ``ablations`` is as from ``ablate_heads``, and ``table`` joins
        the two.
    """
    ckpt = as_subject(ckpt)
    require_positive(max_heads=max_heads, queries=queries)
    choosing, scoring = (
        _Bench(
            ckpt, counterfactual_pairs(ckpt, pairs=pairs, split=s, rewire=rewire, seed=seed), seed
        )
        for s in ("validation", "test")
    )
    heads = [] if choosing.gap.objection else _choose(choosing, all_heads(ckpt), max_heads)
    if not heads:
        note = choosing.gap.objection or f"No head restores {LEAST_GAIN} of the gap by itself."
        return Circuit([], pd.DataFrame(), pd.DataFrame(), note)
    others = other_heads(ckpt, heads, _CONTROLS, seed)
    sets = [heads[:size] for size in range(1, len(heads) + 1)] + others
    named = pd.DataFrame(
        {
            "patched": ["chosen"] * len(heads) + ["others"] * len(others),
            "heads": list(map(head_names, sets)),
            "validation_effect": choosing.shares(sets),
        }
    )
    ablations = ablate_heads(ckpt, heads, controls=_CONTROLS, queries=queries, seed=seed)
    restored = pd.concat([named, scoring.gap.table(scoring.moved(sets))], axis=1)
    return Circuit(heads, restored, ablations)


class _Bench:
    """A set of pairs on which sets of heads are tried."""

    def __init__(self, ckpt: Subject, pairs: Sequence[Pair], seed: int) -> None:
        self.subject, answers = ckpt.runner, torch.tensor([p.answers for p in pairs])
        clean = [p.tokens(p.clean) for p in pairs]
        corrupted = [p.tokens(p.corrupted) for p in pairs]
        self.runs = Runs(corrupted, clean, answers, span_masks({"current_node": -1}, clean))
        intact, broken, reshuffled = (
            logit_differences(self.subject, tokens, answers).numpy()
            for tokens in (clean, corrupted, [p.tokens(p.reshuffled) for p in pairs])
        )
        groups = ckpt.units([p.clean.query for p in pairs])
        self.gap = Gap(intact, broken, reshuffled, groups, seed)

    def moved(self, sets: Sequence[Sequence[Head]]) -> np.ndarray:
        patches = [[PatchSite("z", layer, "current_node", head) for layer, head in s] for s in sets]
        return sweep(self.subject, self.runs, patches).moved.numpy()

    def shares(self, sets: Sequence[Sequence[Head]]) -> np.ndarray:
        return self.moved(sets).sum(axis=1, dtype=float) / self.gap.values.sum(dtype=float)


def _choose(bench: _Bench, candidates: list[Head], most: int) -> list[Head]:
    """Restoring more than the whole gap is no gain."""
    chosen: list[Head] = []
    reached = 0.0
    while candidates and len(chosen) < most:
        shares = np.minimum(bench.shares([[*chosen, head] for head in candidates]), 1)
        if shares.max() < reached + LEAST_GAIN:
            break
        reached = shares.max()
        chosen.append(candidates.pop(int(shares.argmax())))
    return chosen
