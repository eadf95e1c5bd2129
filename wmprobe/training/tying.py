"""Weights that treat every name alike.

Renaming the nodes of a prompt renames its answer, so whatever a renamed model learns about one
name holds for all. Each axis is cut into plain dimensions, and slots with one dimension a name; a
matrix then has one free number for each pair of slots, and joins equal names only. No circuit is
built in. The result is an ordinary set of weights, which learns lookup in far fewer steps.

The names that a batch does not use all hold the same values. Under an RMS norm one name can stand
for all of them, so a step runs on a narrower model that computes exactly the same function.

With ``any_number_of_names``, each slot of the MLP has a blank neuron, which no name feeds, and
whose output is taken from every name's. A name that a prompt does not use then stays zero
throughout, so one set of numbers computes one function, however many names the model has.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wmprobe.models.config import ModelConfig, TrainingConfig
from wmprobe.models.weights import Weights, shapes
from wmprobe.tasks.formats.vocabulary import Vocabulary

_BLANK = 2**31
_USUAL_HEAD_WIDTH = 48


@dataclass(frozen=True)
class _Axis:
    kinds: np.ndarray
    """Dimensions of one kind share their numbers: a plain one is alone, a slot's are together."""
    names: np.ndarray
    """The name that a dimension stands for; -1 for a plain one."""
    counts: np.ndarray
    """How many dimensions of the whole model each stands for. A blank counts against them all."""
    sizes: np.ndarray
    """What its value is multiplied by, so that sums of squares and dot products are kept."""

    @classmethod
    def of(cls, width: int, plain: int, names: int, kept: int, blanks: int = 0) -> "_Axis":
        """At least ``plain`` plain dimensions, then the slots that fit. Each slot is narrowed to
        ``kept`` names, the last of which stands for the rest, and ends in its blanks."""
        slots = max(0, width - plain) // (names + blanks)
        plain = width - slots * (names + blanks)
        kinds = np.r_[np.arange(plain), plain + np.repeat(np.arange(slots), kept + blanks)]
        slot = np.r_[np.arange(kept), np.full(blanks, _BLANK)]
        named = np.r_[np.full(plain, -1), np.tile(slot, slots)]
        counts = np.where(named == kept - 1, names - kept + 1, 1)
        return cls(kinds, named, np.where(named == _BLANK, -names, counts), np.sqrt(counts))

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def n_kinds(self) -> int:
        return int(self.kinds.max(initial=-1)) + 1

    def repeated(self, times: int) -> "_Axis":
        kinds = (self.kinds + self.n_kinds * np.arange(times)[:, None]).ravel()
        return _Axis(kinds, *(np.tile(a, times) for a in (self.names, self.counts, self.sizes)))

    def unscaled(self) -> "_Axis":
        """For values that are read one by one, as by an activation function."""
        return replace(self, sizes=np.ones(len(self)))


@dataclass(frozen=True)
class _Rule:
    rows: _Axis
    columns: _Axis
    gain: float
    """Multiplies the free numbers, so that one learning rate suits them all."""
    spread: float = 0.0
    broadcasts: bool = False
    """Whether a plain row may add to every name of a slot at once, as a threshold does."""


class Tying:
    """Expands free numbers into the weights of a model.

    With ``kept``, it is the narrower model of that many names, the last of which no token may use.
    """

    def __init__(
        self,
        config: ModelConfig,
        vocabulary: Vocabulary,
        plan: TrainingConfig,
        device: torch.device,
        *,
        kept: int | None = None,
    ) -> None:
        names, kept = vocabulary.names, kept or vocabulary.names
        plain, blanks = plan.plain_dimensions, int(plan.any_number_of_names)
        # A head's blank does nothing but make its width even.
        self._stream, self._head, self._hidden, self._tokens = (
            _Axis.of(width, least, names, kept, spare)
            for width, least, spare in (
                (config.d_model, plain.d_model, 0),
                (config.head_width, max(plain.d_head, config.rotary_width), blanks * (names % 2)),
                (config.mlp_width, plain.d_mlp, blanks),
                (len(vocabulary), vocabulary.first_name, 0),
            )
        )
        self._scored_as = _USUAL_HEAD_WIDTH if blanks else config.head_width
        widths: dict[str, int | None] = {"d_model": len(self._stream), "d_head": len(self._head)}
        widths |= {"d_mlp": len(self._hidden) or None, "d_vocab": len(self._tokens)}
        eps = config.eps * config.d_model / len(self._stream)
        self.config = config if kept == names else config.updated(widths | {"eps": eps})
        """Of the model that :meth:`expand` gives."""
        self._shapes = shapes(self.config)
        self._rules = {name: self._rule(name, shape) for name, shape in self._shapes.items()}
        self._entries = {
            name: [torch.from_numpy(p).to(device) for p in _entries(name, rule, self._shapes[name])]
            for name, rule in self._rules.items()
        }
        self._log_counts = torch.tensor(np.log(self._tokens.counts), dtype=torch.float32).to(device)

    def initial(self, seed: int) -> Weights:
        """Each weight's free numbers, as a matrix of its rows' kinds by its columns' kinds."""
        generator = torch.Generator().manual_seed(seed)
        free = {}
        for name, rule in self._rules.items():
            shape = (rule.rows.n_kinds, rule.columns.n_kinds)
            noise = torch.randn(math.prod(shape), generator=generator).view(shape)
            free[name] = noise * rule.spread + name.endswith(".w")
        return free

    def expand(self, free: Weights) -> Weights:
        weights = {name: self._expanded(name, numbers) for name, numbers in free.items()}
        return weights | {"unembed.b_U": weights["unembed.b_U"] + self._log_counts}

    def _expanded(self, name: str, numbers: Tensor) -> Tensor:
        places, sources, scales = self._entries[name]
        flat = scales.new_zeros(math.prod(self._shapes[name]))
        values = numbers.to(scales.device).flatten().index_select(0, sources) * scales
        return flat.index_copy_(0, places, values).view(self._shapes[name])

    def _rule(self, name: str, shape: tuple[int, ...]) -> _Rule:
        """The gains undo what a norm and the attention scores divide by in a narrowed model."""
        unit = self.config.d_model**-0.5
        sharpness = (self.config.head_width / self._scored_as) ** 0.5
        one, stream, heads = _plain(1), self._stream, self._head.repeated(self.config.n_heads)
        hidden, tokens = self._hidden.unscaled(), self._tokens.unscaled()
        match name.rpartition(".")[2]:
            case "W_E":
                return _Rule(tokens, stream, 1, 0.4)
            case "W_pos":
                return _Rule(_plain(shape[0]), stream, 1, 0.4)
            case "W_Q":
                return _Rule(stream, heads, 6 * unit * sharpness, 0.4)
            case "W_K":
                return _Rule(stream, heads, 6 * unit, 0.4)
            case "W_V":
                return _Rule(stream, heads, 2 * unit, 0.5)
            case "W_O":
                return _Rule(heads, stream, 0.7, 0.2)
            case "W_in":
                return _Rule(stream, hidden, 3 * unit, 0.5, broadcasts=True)
            case "W_out":
                return _Rule(hidden, stream, 0.5, 0.1)
            case "W_U":
                return _Rule(stream, tokens, 6 * unit, 0.2, broadcasts=True)
            case "b_Q":
                return _Rule(one, heads, 2 * sharpness)
            case "b_K" | "b_V":
                return _Rule(one, heads, 2)
            case "b_in":
                return _Rule(one, hidden, 1, broadcasts=True)
            case "b_U":
                return _Rule(one, tokens, 1, broadcasts=True)
            case "w":
                return _Rule(one, stream.unscaled(), 1, broadcasts=True)
            case _:
                return _Rule(one, stream, 0.3)


def _plain(width: int) -> _Axis:
    return _Axis.of(width, width, 1, 1)


def _entries(name: str, rule: _Rule, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """Where a weight is not zero, which free number stands there, and what multiplies it."""
    row, column = rule.rows.names[:, None], rule.columns.names[None]
    sources = rule.rows.kinds[:, None] * rule.columns.n_kinds + rule.columns.kinds
    between_names = 1.0 * (row == column) - (row == _BLANK)
    scales = rule.gain * np.select(
        [(row >= 0) & (column >= 0), column >= 0, row >= 0],
        [
            between_names,
            float(rule.broadcasts),
            0.3 * rule.rows.counts[:, None],
        ],
        default=1.0 if name.endswith(".w") else 0.5,
    )
    scales *= rule.columns.sizes / rule.rows.sizes[:, None]
    if name.endswith(("W_Q", "W_K", "W_V")):
        sources, scales = (
            part.reshape(shape[1], shape[0], -1).swapaxes(0, 1) for part in (sources, scales)
        )
    places = np.flatnonzero(scales)
    return places, sources.ravel()[places], scales.ravel()[places].astype(np.float32)
