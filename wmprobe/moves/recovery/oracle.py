"""What a model of moves allows after any sequence. Nothing here reads the edges of a graph."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from wmprobe.errors import NotApplicableError
from wmprobe.graphs.source import Node
from wmprobe.models.subject import Subject
from wmprobe.paths.recovery.threshold import USUAL, emptiest_threshold
from wmprobe.tasks.rollouts import ROLLOUT_TASKS
from wmprobe.tasks.rollouts.moves import Move, start_nodes
from wmprobe.tasks.topology import NONE
from wmprobe.tasks.verdicts import Query

Prefix = tuple[int, ...]
"""The number of a start, and then those of some moves."""

CLEAR = 0.5
"""A margin, in logits, within which the model neither clearly allows a move nor refuses it."""
_TOKENS_A_BATCH, _LOGITS_A_BATCH = 8192, 2**24
_LONGEST, _CALIBRATED, EARLY = 256, 16, 6


class NoAutomatonError(Exception):
    """The search has its answer, which is none. The message says why, as a sentence."""


class Oracle:
    """Gives *margins*, ``[..., move + 1]``: above 0 for each move that the model allows, and in the
    last column if it allows the sequence to end. NaN stands where nothing was asked."""

    def __init__(self, subject: Subject, *, seconds: float) -> None:
        self._runner, self._sigmoid = subject.runner, subject.outputs == "sigmoid"
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self.threshold = 0.0 if self._sigmoid else USUAL
        self.unclear = np.zeros(1)
        """By the moves so far: the share of its steps at which some move is near the threshold. A
        model that is losing its place grows unclear about as often as it is clearly wrong."""
        self.labels = subject.moves
        self.names_starts = subject.has_graph and subject.start is None
        self.starts: list[Node] = [subject.start]
        if self.names_starts:
            self.starts = [subject.source.nodes[n] for n in start_nodes(subject.task_data)]
        moves, format = list(map(Move, self.labels)), subject.format
        symbols = ROLLOUT_TASKS["moves"].symbols(subject.source) if subject.has_graph else moves
        names = format.names(symbols)
        written = [format.write(Query(s, None, 0), None, moves[:1] * 2, names) for s in self.starts]
        self._openings = [own.tokens[: own.answer[0][0]] for own in written]
        first, second = (span[0] for span in written[0].answer)
        between = written[0].tokens[first + 1 : second]
        self._spelt = np.array([[names[move], *between] for move in moves])
        self._endings = list(format.stop)
        room = self._runner.shape.n_ctx - max(map(len, self._openings))
        self.horizon = min(subject.data.max_length - 1, room // self._spelt.shape[1], _LONGEST)
        """The most moves after which the model can be asked for another."""
        if self.horizon < 1:
            raise NotApplicableError("This model takes one move at most, so no move has a sequel.")

    def stop_the_clock(self) -> None:
        self._deadline = np.inf

    def calibrate(self, threshold: float | None, rng: np.random.Generator) -> None:
        """Set the threshold, and measure :attr:`unclear` on the model's own walks. Sigmoids have a
        threshold. A softmax's goes where few of its first moves lie near."""
        rows = int(np.clip(self._rows_a_batch(_CALIBRATED), 32, 512))
        starts = [(int(start),) for start in rng.integers(len(self.starts), size=rows)]
        liking = rng.random((rows, min(self.horizon, _CALIBRATED), len(self.labels)))
        if threshold is not None:
            self.threshold = np.log(threshold / (1 - threshold) if self._sigmoid else threshold)
        elif not self._sigmoid:
            first = self.walk(starts[:128], liking[:128, :EARLY])[1][..., :-1]
            self.threshold = emptiest_threshold(first[np.isfinite(first)] + self.threshold)
        margins = self.walk(starts, liking)[1][..., :-1]
        asked = np.isfinite(margins[..., 0]).sum(axis=0)
        self.unclear = (np.abs(margins) < CLEAR).any(axis=-1).sum(axis=0) / np.maximum(asked, 1)

    @torch.no_grad()
    def other_tokens(self, rng: np.random.Generator) -> tuple[float, float]:
        """Over the first steps of its own walks: how often its top token is neither a move nor an
        ending, and how often it allows such a token."""
        starts = [(int(start),) for start in rng.integers(len(self.starts), size=8)]
        moves = self.walk(starts, rng.random((len(starts), EARLY, len(self.labels))))[0].tolist()
        walks = [(*s, *(m for m in own if m >= 0)) for s, own in zip(starts, moves, strict=True)]
        found = []
        for logits in (self._at_picks(t, n).float() for _, t, n in self._batches(walks, 0)):
            top = logits.amax(dim=-1)
            logits[..., [*self._spelt[:, 0].tolist(), *self._endings]] = -torch.inf
            other = logits.amax(dim=-1)
            allowed = other - (0 if self._sigmoid else top) > self.threshold
            found.append(torch.stack([allowed & (other == top), allowed]).flatten(1).cpu())
        best, allowed = torch.cat(found, dim=1).float().mean(dim=1)
        return float(best), float(allowed)

    def _at_picks(self, tokens: Tensor, moves: int) -> Tensor:
        each = self._spelt.shape[1]
        return self._runner(tokens, start=tokens.shape[1] - 1 - moves * each)[:, ::each]

    @torch.no_grad()
    def read(self, prefixes: Sequence[Prefix]) -> np.ndarray:
        """``[prefix, step, move + 1]``: before the first move, and after each."""
        steps = max(map(len, prefixes))
        found = np.full((len(prefixes), steps, len(self.labels) + 1), np.nan, dtype=np.float32)
        for rows, tokens, moves in self._batches(prefixes, 0):
            found[rows, : moves + 1] = self._margins(self._at_picks(tokens, moves))
        return found

    def last(self, prefixes: Sequence[Prefix]) -> np.ndarray:
        """``[prefix, move + 1]``: after the whole of each."""
        if not prefixes:
            return np.zeros((0, len(self.labels) + 1))
        return self.read(prefixes)[range(len(prefixes)), [len(own) - 1 for own in prefixes]]

    @torch.no_grad()
    def walk(self, prefixes: Sequence[Prefix], liking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Go on from each prefix by the allowed move that ``liking``, ``[prefix, step, move]``,
        puts first. Gives the moves, with NONE after a dead end, and the margins around them."""
        count, depth, labels = liking.shape
        moves = np.full((count, depth), NONE)
        found = np.full((count, depth + 1, labels + 1), np.nan, dtype=np.float32)
        for rows, tokens, taken in self._batches(prefixes, depth):
            steps = min(depth, self.horizon - taken)
            decoder = self._runner.decoder(tokens.shape[1] + steps * self._spelt.shape[1])
            going = np.ones(len(rows), dtype=bool)
            for step in range(steps + 1):
                margins = self._margins(decoder(tokens))
                found[rows[going], step] = margins[going]
                going &= (allowed := margins[:, :-1] > 0).any(axis=1)
                if step == steps or not going.any():
                    break
                chosen = np.where(allowed, liking[rows, step], -1).argmax(axis=1)
                moves[rows[going], step] = chosen[going]
                tokens = torch.cat([tokens, torch.from_numpy(self._spelt[chosen])], dim=1)
        return moves, found

    def _rows_a_batch(self, width: int) -> int:
        shape = self._runner.shape
        tokens = min(_TOKENS_A_BATCH, _LOGITS_A_BATCH // shape.d_vocab)
        return max(1, int(tokens // width))

    def _batches(
        self, prefixes: Sequence[Prefix], further: int
    ) -> Iterator[tuple[np.ndarray, Tensor, int]]:
        """The places, tokens and number of moves of prefixes that are equally long."""
        alike: dict[tuple[int, int], list[int]] = {}
        for place, prefix in enumerate(prefixes):
            alike.setdefault((len(self._openings[prefix[0]]), len(prefix)), []).append(place)
        for (opening, length), places in alike.items():
            size = self._rows_a_batch(opening + (length + further) * self._spelt.shape[1])
            for first in range(0, len(places), size):
                if time.monotonic() > self._deadline:
                    raise NoAutomatonError(f"None was found in {self._seconds:g} seconds.")
                rows = places[first : first + size]
                numbers = np.array([prefixes[row] for row in rows])
                openings = [self._openings[start] for start in numbers[:, 0]]
                said = self._spelt[numbers[:, 1:]].reshape(len(rows), -1)
                yield np.array(rows), torch.from_numpy(np.hstack([openings, said])), length - 1

    def _margins(self, logits: Tensor) -> np.ndarray:
        moves = logits[..., self._spelt[:, 0].tolist()].float().cpu().numpy()
        endings = logits[..., self._endings].float().cpu().numpy()
        scores = np.concatenate([moves, endings.max(-1, keepdims=True, initial=-np.inf)], axis=-1)
        if np.isnan(scores).any():
            raise NotApplicableError("The model's logits hold NaN, so it allows no move.")
        scores = scores.clip(-1e30, 1e30)
        return scores - (0 if self._sigmoid else scores.max(-1, keepdims=True)) - self.threshold
