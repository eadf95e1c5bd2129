"""Every connection of a model, span by span, and which of them join the input to the logits.

A set of connections is a boolean array ``[span, reader, writer]``.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from wmprobe.errors import UserError, require_choice

EMBED, LOGITS = "embed", "logits"
_TRIES = 1000


class Connection(NamedTuple):
    """What ``writer`` adds to the stream at a span's tokens, as ``reader`` reads it there.

    Writers are ``embed``, heads (``L9H6``) and MLPs (``L3MLP``). Readers are a head's query, key
    or value (``L9H6.q``), MLPs and ``logits``. Keys and values that several heads share are named
    by their group (``L9G1.k``).
    """

    writer: str
    reader: str
    span: str


class Block(NamedTuple):
    """One layer's rows among the readers, and its columns among the writers."""

    attention: slice
    """Queries, then keys, then values."""
    mlp_in: slice
    heads: slice
    mlp_out: slice


@dataclass(frozen=True, eq=False)
class Wiring:
    n_layers: int
    n_heads: int
    n_groups: int
    """Of keys and values."""
    mlps: bool
    parallel: bool
    """An MLP reads its layer's input, and so not that layer's heads."""
    spans: Sequence[str]
    differs: np.ndarray
    """``[span]``: the clean and the corrupted tokens differ there."""
    ends: np.ndarray
    """``[span]``: it holds a prompt's last token."""
    sees: np.ndarray
    """``[span, span]``: a token of the first can attend to a changed token of the second."""

    @cached_property
    def blocks(self) -> list[Block]:
        blocks, reader, writer = [], 0, 1
        for _ in range(self.n_layers):
            mlp_in, mlp_out = reader + self.n_heads + 2 * self.n_groups, writer + self.n_heads
            blocks.append(
                Block(
                    slice(reader, mlp_in),
                    slice(mlp_in, mlp_in + self.mlps),
                    slice(writer, mlp_out),
                    slice(mlp_out, mlp_out + self.mlps),
                )
            )
            reader, writer = mlp_in + self.mlps, mlp_out + self.mlps
        return blocks

    @cached_property
    def writers(self) -> list[str]:
        parts = [f"H{head}" for head in range(self.n_heads)] + self._mlp
        return [EMBED, *(f"L{layer}{part}" for layer in range(self.n_layers) for part in parts)]

    @cached_property
    def readers(self) -> list[str]:
        shared = "H" if self.n_groups == self.n_heads else "G"
        parts = [f"H{head}.q" for head in range(self.n_heads)]
        parts += [f"{shared}{group}.{site}" for site in "kv" for group in range(self.n_groups)]
        parts += self._mlp
        return [*(f"L{layer}{part}" for layer in range(self.n_layers) for part in parts), LOGITS]

    @property
    def _mlp(self) -> list[str]:
        return ["MLP"] if self.mlps else []

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.spans), len(self.readers), len(self.writers)

    def before_mlp(self, block: Block) -> int:
        """How many writers the block's MLP reads."""
        return block.heads.start if self.parallel else block.heads.stop

    @cached_property
    def possible(self) -> np.ndarray:
        """Each writer to each later reader."""
        possible = np.zeros(self.shape, dtype=bool)
        for block in self.blocks:
            possible[:, block.attention, : block.heads.start] = True
            possible[:, block.mlp_in, : self.before_mlp(block)] = True
        possible[:, -1] = True
        return possible

    @cached_property
    def live(self) -> np.ndarray:
        """The connections that can carry a difference between the prompts to the last logits.
        Shares are of these: counting the rest would make any circuit look small."""
        return self.pruned(self.possible)

    @cached_property
    def inside(self) -> np.ndarray:
        """``[span, head, span, reader]`` within a block: the head's output at the first span
        depends on that query, key or value at the second."""
        group = np.arange(self.n_heads)[:, None] * self.n_groups // self.n_heads
        own, shared = np.eye(self.n_heads, dtype=bool), group == np.arange(self.n_groups)
        here = np.eye(len(self.spans), dtype=bool)
        parts = [(here, own), (self.sees, shared), (self.sees, shared)]
        joined = [spans[:, None, :, None] & heads[None, :, None, :] for spans, heads in parts]
        return np.concatenate(joined, axis=-1)

    def fed(self, chosen: np.ndarray) -> np.ndarray:
        """``[span, writer]``: the chosen connections bring it a difference from the input."""
        fed = np.zeros(self.shape[::2], dtype=bool)
        fed[:, 0] = self.differs
        for block in self.blocks:
            reached = (chosen[:, block.attention] & fed[:, None]).any(axis=-1)
            fed[:, block.heads] = (self.inside & reached).any(axis=(2, 3))
            fed[:, block.mlp_out] = (chosen[:, block.mlp_in] & fed[:, None]).any(axis=-1)
        return fed

    def heard(self, chosen: np.ndarray) -> np.ndarray:
        """``[span, reader]``: the chosen connections take what it reads to the last logits."""
        heard = np.zeros(self.shape[:2], dtype=bool)
        heard[:, -1] = self.ends
        for block in self.blocks[::-1]:
            heard[:, block.mlp_in] = (chosen[..., block.mlp_out] & heard[..., None]).any(axis=1)
            used = (chosen[..., block.heads] & heard[..., None]).any(axis=1)
            heard[:, block.attention] = (self.inside & used[..., None, None]).any(axis=(0, 1))
        return heard

    def pruned(self, chosen: np.ndarray) -> np.ndarray:
        """Only those that lie on a path from the input to the logits."""
        return chosen & self.fed(chosen)[:, None] & self.heard(chosen)[..., None]

    def ranked(self, scores: np.ndarray) -> np.ndarray:
        """Each live connection's place by the size of its score, from 0."""
        places = np.full(self.shape, np.inf)
        places[self.live] = np.argsort(np.argsort(-np.abs(scores[self.live]), kind="stable"))
        return places

    def top(self, places: np.ndarray, size: int) -> np.ndarray:
        """The most of the first connections that leave no more than ``size`` once pruned."""
        high = int(self.live.sum())
        low = min(size, high)
        while low < high:
            # Pruning seldom drops most, so the answer is near the size.
            middle = min((low + high + 1) // 2, low + 1 + low // 2)
            fits = self.pruned(places < middle).sum() <= size
            low, high = (middle, high) if fits else (low, middle - 1)
        return self.pruned(places < low)

    def random(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """As many connections at random, each on a path from the input to the logits."""
        chosen = self.top(self.ranked(rng.random(self.shape)), size)
        # One more connection can complete many paths, so the count may have stopped short.
        for _ in range(_TRIES):
            if chosen.sum() == size:
                break
            grown = chosen | self._random_path(chosen, rng)
            chosen = grown if grown.sum() <= size else chosen
        return chosen

    def _random_path(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Backwards from a reader that the logits hear, to a writer that the input feeds."""
        path, fed, readers = np.zeros_like(chosen), self.fed(chosen), self.heard(chosen)
        while len(options := np.argwhere(self.live & ~chosen & readers[..., None])):
            span, reader, writer = rng.choice(options)
            path[span, reader, writer] = True
            if fed[span, writer]:
                return path
            readers = self.inputs(span, writer)
        return path & False

    def inputs(self, span: int, writer: int) -> np.ndarray:
        """``[span, reader]``: what a writer's output at a span is computed from."""
        readers = np.zeros(self.shape[:2], dtype=bool)
        for block in self.blocks:
            if block.heads.start <= writer < block.heads.stop:
                readers[:, block.attention] = self.inside[span, writer - block.heads.start]
            elif block.mlp_out.start <= writer < block.mlp_out.stop:
                readers[span, block.mlp_in] = True
        return readers

    def table(self, chosen: np.ndarray, scores: np.ndarray, **more: np.ndarray) -> pd.DataFrame:
        """A row a chosen connection, the largest ``score`` first, with ``more`` columns."""
        order = np.argsort(-np.abs(scores[chosen]), kind="stable")
        span, reader, writer = np.argwhere(chosen)[order].T
        names = {
            "writer": np.array(self.writers, dtype=object)[writer],
            "reader": np.array(self.readers, dtype=object)[reader],
            "span": np.array(self.spans, dtype=object)[span],
        }
        figures = {name: grid[chosen][order] for name, grid in ({"score": scores} | more).items()}
        return pd.DataFrame(names | figures)

    def select(self, connections: Iterable[Sequence[str]] | pd.DataFrame) -> np.ndarray:
        """The set that holds the named connections. One without a span runs at every span."""
        if isinstance(connections, pd.DataFrame):
            named = [column for column in Connection._fields if column in connections]
            connections = connections[named].to_numpy().tolist()
        places = [
            (what, {name: place for place, name in enumerate(names)})
            for what, names in zip(
                Connection._fields, (self.writers, self.readers, self.spans), strict=True
            )
        ]
        chosen = np.zeros(self.shape, dtype=bool)
        for given in connections:
            if isinstance(given, str) or len(given) not in (2, 3):
                raise UserError(
                    f"A connection is a writer, a reader and perhaps a span, as in "
                    f"('L0H1', 'L1H2.k', 'edge'), not {given!r}."
                )
            found = []
            for name, (what, known) in zip(given, places, strict=False):
                if name not in known:
                    require_choice(what, name, known)
                found.append(known[name])
            writer, reader, *span = found
            if not self.possible[0, reader, writer]:
                raise UserError(f"{given[1]} cannot read {given[0]}, which does not run before it.")
            chosen[span or slice(None), reader, writer] = True
        return chosen
