"""Trials of a read-out and of an edit at each layer, and the layer that they point to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.errors import NotApplicableError

TIE = 0.01
"""A read-out estimates 1 for an edge and 0 for a non-edge. Estimates this close are a tie, so that
a trace in the stream, too faint to matter, is not counted as a table."""
_CHOOSING = 3
"""One group of trials in this many chooses the layer. The others score it."""
_FEWEST_GROUPS = 9
_NEAR_BEST = 0.5


def wins(margins: np.ndarray, tie: float) -> np.ndarray:
    """1 where an edge outscores its non-edge, 0 where it is outscored, and a half for a tie."""
    return 0.5 + 0.5 * np.sign(margins) * (np.abs(margins) > tie)


@dataclass(frozen=True)
class Trials:
    """Outcomes between 0 and 1 for each layer, and the group of each trial."""

    by_layer: Mapping[int, np.ndarray]
    groups: np.ndarray

    def __post_init__(self) -> None:
        if (count := len(np.unique(self.groups))) < _FEWEST_GROUPS:
            raise NotApplicableError(
                f"The graph is too small or too dense to test the layers: it gives {count} "
                f"independent trials, and {_FEWEST_GROUPS} are needed."
            )

    def choosing(self, outcomes: np.ndarray) -> float:
        return float(outcomes[self.groups % _CHOOSING == 0].mean())

    def reaching(self, least: float) -> list[int]:
        """The layers that do so well on the choosing trials."""
        return [layer for layer, found in self.by_layer.items() if self.choosing(found) >= least]

    def scored(self, outcomes: np.ndarray, seed: int) -> stats.Estimate:
        kept = self.groups % _CHOOSING != 0
        return stats.share(outcomes[kept], groups=self.groups[kept], seed=seed)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """For one place that a graph could come from: the context, or the weights."""

    reads: Trials
    """Whether the read-out tells a held-out edge from a non-edge."""
    controls: Mapping[str, Mapping[int, float]]
    """That accuracy without what the model learnt, by the control's name and the layer."""
    readable: Sequence[int]
    """The layers whose read-out is good enough to be chosen, in order."""
    moves: Trials
    """Whether the answer is the one that the graph predicts, after an edit of the stream."""
    unmoved: Mapping[int, np.ndarray]
    """The same, where the edit gives no reason for that answer."""
    follows: tuple[np.ndarray, np.ndarray]
    """Those two, where the change is made in the prompt itself."""

    def chosen(self) -> int | None:
        """Of the layers that can be read, the first whose edit does half as much as the best's.

        The last layer is no special case, so a block that only recodes the stream changes nothing.
        """
        effects = {
            layer: self.moves.choosing(self.moves.by_layer[layer] - self.unmoved[layer])
            for layer in self.readable
        }
        best = max(effects.values(), default=0)
        enough = min(best, _NEAR_BEST * best)
        return next((layer for layer, effect in effects.items() if effect >= enough), None)

    def table(self, seed: int) -> pd.DataFrame:
        def moved(name: str, hits: np.ndarray, control: np.ndarray) -> dict[str, float]:
            columns = (name, f"{name}_low", f"{name}_high", f"{name}_control")
            return dict(zip(columns, (*self.moves.scored(hits, seed), control.mean()), strict=True))

        chosen, follows, rows = self.chosen(), moved("follows", *self.follows), []
        for layer, reads in self.reads.by_layer.items():
            accuracy, low, high = self.reads.scored(reads, seed)
            rows.append(
                {"layer": layer, "accuracy": accuracy, "ci_low": low, "ci_high": high}
                | {name: control.get(layer, nan) for name, control in self.controls.items()}
                | moved("moved", self.moves.by_layer[layer], self.unmoved[layer])
                | follows
                | {"chosen": layer == chosen}
            )
        return pd.DataFrame(rows)
