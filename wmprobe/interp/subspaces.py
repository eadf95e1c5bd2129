"""Distributed alignment search: does a small subspace of the stream carry a variable?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from wmprobe import stats
from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_choice, require_positive
from wmprobe.interp.holding_out import Groups, HeldOut, hold_out, units_of
from wmprobe.interp.spans import span_masks
from wmprobe.interp.tracing import Padded, batch_rows, trace
from wmprobe.models.decoding import equal_lengths
from wmprobe.models.runners import AnyModel, Runner, as_runner
from wmprobe.models.sites import At, Edits, Key
from wmprobe.models.tokens import Tokens, as_sequences
from wmprobe.results import Result

StreamSite = Literal["resid_pre", "resid_post", "attn_out", "mlp_out"]
_RANDOM_SUBSPACES = 5


@dataclass(frozen=True, eq=False)
class Subspace(Result):
    """What was learned, and how it does on held-out pairs."""

    basis: Float[Tensor, "d_model dimensions"]
    """With orthonormal columns."""
    table: pd.DataFrame
    """A row for each thing ``swapped``, with the ``accuracy`` that follows and its interval."""


@torch.inference_mode(False)
@checked
def align_subspace(
    model: AnyModel,
    base: Tokens,
    source: Tokens,
    expected: Sequence[int] | Int[np.ndarray, " batch"] | Int[Tensor, " batch"],
    *,
    layer: int,
    site: StreamSite = "resid_pre",
    span: object = -1,
    source_span: object = None,
    dimensions: int = 8,
    untrained: AnyModel | None = None,
    steps: int = 100,
    learning_rate: float = 0.02,
    held_out: HeldOut = 0.3,
    groups: Groups = None,
    batch_size: int = 64,
    seed: int = 0,
) -> Subspace:
    """Does a small subspace carry a variable? Distributed alignment search (Geiger et al., "Finding
    Alignments Between Interpretable Causal Variables and Distributed Neural Representations").

    It learns orthogonal directions that, copied from each ``source`` prompt into its ``base``
    prompt, make the model say ``expected`` next. A search can find directions that steer a model
    without being what it uses, so read the first row against the others.

    Args:
        model: A TransformerLens model, a subject or a runner.
        base: The prompts that receive: tokens, strings or an encoding.
        source: For each, the prompt that gives.
        expected: For each, the token that would be right if the base prompt had the source's value
            of your variable.
        layer: The layer of the swap.
        site: Its place in that layer.
        span: Its positions, written as in ``patch_model``.
        source_span: The positions that it is copied from, if they are others.
        dimensions: Of the subspace.
        untrained: The same architecture with random weights, in which the search is repeated.
        steps: Of Adam.
        learning_rate: Adam's at first. It falls to a tenth.
        held_out: The pairs that check: a share of the ``groups``, or a flag for each pair.
        groups: A label for each pair. Pairs with one label are held out and resampled together.
        batch_size: The most pairs in one step.
        seed: For the random draws and the intervals.

    Returns:
        The ``basis``, ``[d_model, dimensions]``, and a ``table`` with a row for each thing
        ``swapped``: ``learned``; ``untrained``, if that model is given; ``random`` subspaces of as
        many ``dimensions``; ``everything``; and ``nothing``. ``accuracy`` is how often the top
        token is the expected one, on the held-out ``pairs``, with ``ci_low`` and ``ci_high``.
    """
    runner = as_runner(model)
    require_choice("site", site, get_args(StreamSite))
    require_positive(dimensions=dimensions, steps=steps, batch_size=batch_size)
    runner.shape.require(site, layer)
    if dimensions > runner.shape.d_model:
        raise UserError(f"The stream has {runner.shape.d_model} dimensions, not {dimensions}.")
    bases, sources = as_sequences(base, model), as_sequences(source, model)
    wanted = torch.as_tensor(expected).cpu()
    if len(sources) != len(bases) or wanted.shape != (len(bases),):
        raise UserError(
            f"Each of {len(bases)} base prompts needs one source and one expected token."
        )
    if wanted.is_floating_point() or wanted.min() < 0 or wanted.max() >= runner.shape.d_vocab:
        raise UserError(f"Expected tokens are whole numbers from 0 to {runner.shape.d_vocab - 1}.")
    into = span_masks({"span": span}, bases)["span"]
    out_of = span_masks({"span": span if source_span is None else source_span}, sources)["span"]
    if not into.any(dim=1).all() or (into.sum(dim=1) != out_of.sum(dim=1)).any():
        raise UserError(
            "The span needs one or more tokens, and as many in each base as its source."
        )
    units = units_of(groups, bases, sources)
    learning, checking = hold_out(held_out, units, seed)
    pairs = _Pairs(bases, sources, into, out_of, wanted.long(), (site, layer), batch_size)

    def search(runner: Runner) -> tuple[Tensor, list[_Swap]]:
        swaps = pairs.swaps(runner, learning)
        return _learn(swaps, dimensions, steps, learning_rate, seed), pairs.swaps(runner, checking)

    basis, swaps = search(runner)
    hits = {"learned": _hits(swaps, basis)}
    if untrained is not None:
        other, its_swaps = search(as_runner(untrained))
        hits["untrained"] = _hits(its_swaps, other)
    generator, every = torch.Generator().manual_seed(seed), torch.eye(len(basis)).to(basis)
    drawn = torch.randn(_RANDOM_SUBSPACES, *basis.shape, generator=generator).to(basis)
    hits["random"] = np.mean([_hits(swaps, each) for each in torch.linalg.qr(drawn).Q], axis=0)
    hits["everything"], hits["nothing"] = _hits(swaps, every), _hits(swaps, every[:, :0])
    sizes = {"everything": len(basis), "nothing": 0}
    rows = [
        (name, sizes.get(name, dimensions), *stats.share(hit, groups=units[checking], seed=seed))
        for name, hit in hits.items()
    ]
    table = pd.DataFrame(rows, columns=["swapped", "dimensions", "accuracy", "ci_low", "ci_high"])
    return Subspace(basis.cpu(), table.assign(pairs=len(checking)))


class _Swap(NamedTuple):
    """A batch of base prompts, ready to be finished under any swap."""

    rows: np.ndarray
    finish: Callable[[Edits], Tensor]
    key: Key
    change: Tensor
    """The source's activation less the base's, ``[batch, pos, d_model]``, from the first swapped
    column on. It is zero outside the span."""
    expected: Tensor

    def logits(self, basis: Tensor) -> Tensor:
        return self.finish({self.key: partial(_add, self.change @ basis @ basis.T)})


def _add(change: Tensor, activation: Tensor, at: At) -> Tensor:
    before = activation.shape[1] - change.shape[1]
    return activation + F.pad(change, (0, 0, before, 0))[:, :, None].to(activation.dtype)


class _Pairs(NamedTuple):
    bases: list[list[int]]
    sources: list[list[int]]
    into: Tensor
    out_of: Tensor
    expected: Tensor
    key: Key
    batch_size: int

    @torch.no_grad()
    def swaps(self, runner: Runner, rows: np.ndarray) -> list[_Swap]:
        own = self._read(runner, self.bases, self.into, rows)
        other = self._read(runner, self.sources, self.out_of, rows)
        swaps = []
        for part, tokens in equal_lengths([self.bases[row] for row in rows], self.batch_size):
            mask = self.into[rows[part], -tokens.shape[1] :]
            start = int(mask.any(dim=0).byte().argmax())
            moved = torch.cat([other[row] - own[row] for row in rows[part]])
            change = moved.new_zeros(len(part), tokens.shape[1] - start, moved.shape[1])
            change[mask[:, start:]] = moved
            expected = self.expected[rows[part]].to(runner.device)
            finish = runner.finisher(tokens, start)
            swaps.append(_Swap(rows[part], finish, self.key, change, expected))
        return swaps

    def _read(
        self, runner: Runner, prompts: list[list[int]], mask: Tensor, rows: np.ndarray
    ) -> dict[int, Tensor]:
        found = {}
        for part in batch_rows(runner, [prompts[row] for row in rows]):
            batch = Padded.of(prompts, rows[part])
            streams = trace(runner, batch, [self.key])[1][self.key][:, :, 0].float()
            for row, stream in zip(rows[part], streams, strict=True):
                found[row] = stream[mask[row, -batch.width :]]
        return found


def _learn(swaps: list[_Swap], dimensions: int, steps: int, rate: float, seed: int) -> Tensor:
    """Only the subspace matters, so the rest of the rotation is never formed. The search starts
    from the directions in which sources and bases differ most."""
    changes = torch.cat([swap.change.flatten(0, 1) for swap in swaps])
    start = torch.linalg.eigh((changes.T @ changes).cpu()).eigenvectors[:, -dimensions:]
    free = start.to(changes).contiguous().requires_grad_()
    optimiser = torch.optim.Adam([free], lr=rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.1, steps)
    sizes = np.array([len(swap.rows) for swap in swaps])
    with torch.enable_grad():
        for index in np.random.default_rng(seed).choice(len(swaps), steps, p=sizes / sizes.sum()):
            logits = swaps[index].logits(torch.linalg.qr(free).Q)
            loss = F.cross_entropy(logits.float(), swaps[index].expected)
            (free.grad,) = torch.autograd.grad(loss, free)
            optimiser.step()
            schedule.step()
    return torch.linalg.qr(free.detach()).Q


@torch.no_grad()
def _hits(swaps: list[_Swap], basis: Tensor) -> np.ndarray:
    """In the order of the pairs."""
    hits = torch.cat([swap.logits(basis).argmax(dim=-1) == swap.expected for swap in swaps])
    return hits.cpu().numpy()[np.argsort(np.concatenate([swap.rows for swap in swaps]))]
