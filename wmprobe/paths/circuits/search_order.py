"""In which layer does a model read each hop of a path? That shows which way it searches."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import nan
from os import PathLike
from typing import NamedTuple

import numpy as np
import pandas as pd

from wmprobe import stats
from wmprobe.activity import counted
from wmprobe.arguments import checked
from wmprobe.errors import UserError, require_positive
from wmprobe.interp.effects import Gap
from wmprobe.models.loading import as_subject
from wmprobe.models.subject import Subject
from wmprobe.paths.circuits.forks import Fork
from wmprobe.paths.patching.context_reads import read_through
from wmprobe.paths.patching.counterfactuals import later_tokens
from wmprobe.paths.patching.edge_places import context_tokens, seeing_tokens
from wmprobe.results import Result
from wmprobe.tasks.prompts import PathPrompt

_DECIDES = 0.5
"""A hop's layer counts only if crossing the branches there flips this share of the choices."""
_LEAST_SLOPE = 0.25
_READ_FROM = {"previous_edge": -1, "own_edge": 0, "next_edge": 1}


class Crossing(NamedTuple):
    """Two branches from the source, and the same with their edges crossed at one hop."""

    clean: PathPrompt
    corrupted: PathPrompt
    answers: tuple[int, int]
    edges: Mapping[int, list[int]]
    """Where each hop's two edges are listed."""

    def tokens(self, prompt: PathPrompt) -> list[int]:
        """Up to the choice of a branch."""
        return prompt.after([prompt.query.source])


@dataclass(frozen=True, eq=False)
class SearchOrder(Result):
    """When each hop is read, and what follows from it."""

    hops: pd.DataFrame
    """A row a ``hop``, counted from the source: the mean ``layer`` in which it is read, with
    ``ci_low`` and ``ci_high``; the share read in each (``layer_0``, ...); the share read from the
    crossed edges' tokens (``own_edge``), or second-hand from those of the ``previous_edge`` or
    ``next_edge`` on the branches; and ``gap``, ``flipped`` and ``pairs``."""
    slope: stats.Estimate
    """Layers a hop, over the hops that decide the model's choice. Negative is backward."""

    @property
    def direction(self) -> str:
        """``forward`` or ``backward`` if each hop is read later than the last, counting from that
        end, and the slope's interval is clear of a quarter of a layer. Otherwise ``unsettled``."""
        steps = np.diff(self.hops.loc[self.hops["flipped"] >= _DECIDES, "layer"].dropna())
        if self.slope.ci_low > _LEAST_SLOPE and (steps > 0).all():
            return "forward"
        if self.slope.ci_high < -_LEAST_SLOPE and (steps < 0).all():
            return "backward"
        return "unsettled"

    @property
    def hops_a_layer(self) -> float:
        return nan if self.direction == "unsettled" else 1 / abs(self.slope.value)

    @property
    def sentence(self) -> str:
        value, low, high = self.slope
        if np.isnan(value):
            return "Fewer than two hops decide the model's choice, so they show no order of search."
        slope = f"{value:+.2f} layers a hop from the source ({low:+.2f} to {high:+.2f})"
        if self.direction == "unsettled":
            return f"The hops are read in no steady order: {slope}."
        end = "source" if self.direction == "forward" else "destination"
        return (
            f"The model searches {self.direction} from the {end}, at {self.hops_a_layer:.1f} hops "
            f"a layer: {slope}."
        )


@checked
def crossings(subject: Subject, length: int, hop: int, pairs: int, seed: int) -> list[Crossing]:
    """Make pairs of prompts with two branches from the source, which the second prompt crosses.

    Crossing them at a hop sends each to the other's end, and so flips the right first step.

    Args:
        subject: A subject that is shown edges.
        length: The edges of a branch.
        hop: The edge at which they cross, from 2 to ``length``.
        pairs: How many to make.
        seed: For the nodes and the order of the edges.

    Returns:
        For each pair, the ``clean`` and the ``corrupted`` prompt, the right first token after each
        (``answers``), and where each hop's two ``edges`` are listed.
    """
    require_positive(pairs=pairs)
    if not 2 <= hop <= length:
        raise UserError(f"hop must be from 2 to the length, {length}, not {hop}.")
    rng, made = np.random.default_rng([seed, hop]), []
    for _ in range(pairs):
        fork = Fork(subject, 2 * length + 1, rng)
        start = fork.take(1)
        right, wrong = start + fork.take(length), start + fork.take(length)
        context = fork.listed(right, wrong)
        crossed = {
            (right[hop - 1], right[hop]): (right[hop - 1], wrong[hop]),
            (wrong[hop - 1], wrong[hop]): (wrong[hop - 1], right[hop]),
        }
        clean = fork.prompt(right, context)
        corrupted = fork.prompt(right, [crossed.get(edge, edge) for edge in context])
        answers = clean.names[right[1]], clean.names[wrong[1]]
        hops = enumerate(zip(pairwise(right), pairwise(wrong), strict=True), start=1)
        edges = {number: list(map(context.index, both)) for number, both in hops}
        made.append(Crossing(clean, corrupted, answers, edges))
    return made


@checked
def search_order(
    ckpt: Subject | str | PathLike[str],
    *,
    length: int | None = None,
    pairs: int = 64,
    seed: int = 0,
) -> SearchOrder:
    """Find in which layer the query and the answer read each hop of a path, from the second on.

    The source has two branches, and one ends at the destination. Crossing them at a hop flips the
    right first step. The tokens after the context are shown the clean context up to some layer, and
    the crossed one from there on; the layers in which the clean answer comes back are those that
    read the hop. A forward search reads later hops in later layers, and a backward search in
    earlier ones.

    Args:
        ckpt: A subject that is shown edges, or its folder.
        length: The edges of each branch. By default up to 4.
        pairs: How many pairs for each hop. Intervals resample them.
        seed: For the random draws and the intervals.

    Returns:
        ``hops`` has a row a ``hop``: the mean ``layer`` that reads it, with ``ci_low`` and
        ``ci_high``; each layer's share, as ``layer_0`` and so on; and ``gap``, ``flipped``,
        ``pairs`` and ``note`` as in ``patch_model``. ``own_edge`` is the share read from the
        crossed edges' own tokens, and ``previous_edge`` and ``next_edge`` from their neighbours'.
        ``slope`` is in layers a hop, ``direction`` is ``forward``, ``backward`` or ``unsettled``,
        and ``sentence`` says that in words.
    """
    subject = as_subject(ckpt)
    require_positive(pairs=pairs)
    length = min(4, subject.data.max_length) if length is None else length
    if not 2 <= length <= subject.data.max_length:
        raise UserError(
            f"length runs from 2 to this model's {subject.data.max_length}, not {length}."
        )
    layers, rows, timed = np.arange(subject.runner.shape.n_layers), [], {}
    for hop in counted(range(2, length + 1), "hop"):
        made = crossings(subject, length, hop, pairs, seed)
        gap, by_layer, by_edge = _read(subject, made, hop, seed)
        table = gap.table(np.vstack([layers @ by_layer, by_layer, by_edge]))
        when, names = table.iloc[0], [*(f"layer_{layer}" for layer in layers), *_READ_FROM]
        row = {"hop": hop, "layer": when["effect"], **when[["ci_low", "ci_high"]]}
        row |= dict(zip(names, table["effect"].iloc[1:], strict=True))
        rows.append(row | dict(when[["gap", "flipped", "pairs", "note"]]))
        if not gap.objection and when["flipped"] >= _DECIDES:
            timed[hop] = layers @ by_layer, gap.values

    def slope(drawn: np.ndarray) -> float:
        means = [top[drawn].sum() / bottom[drawn].sum() for top, bottom in timed.values()]
        return np.polyfit(list(timed), means, 1)[0]

    fitted = stats.bootstrap(slope, pairs, seed=seed) if len(timed) > 1 else stats.UNMEASURED
    return SearchOrder(pd.DataFrame(rows), fitted)


def _read(
    subject: Subject, made: list[Crossing], hop: int, seed: int
) -> tuple[Gap, np.ndarray, np.ndarray]:
    """The gap, the logits that each layer brings back, and those that some edges' tokens do."""
    every, later = range(subject.runner.shape.n_layers), later_tokens(subject)
    context = [context_tokens(each.clean) for each in made]

    def tokens(each: Crossing, step: int) -> list[int]:
        edges = each.edges.get(hop + step, ())
        return [place for edge in edges for place in seeing_tokens(each.clean, edge, later)]

    nearby = [([tokens(each, step) for each in made], every) for step in _READ_FROM.values()]
    clean, corrupted, opened = read_through(
        subject.runner,
        [each.tokens(each.clean) for each in made],
        [each.tokens(each.corrupted) for each in made],
        [each.answers for each in made],
        context,
        [*nearby, *((context, range(stop)) for stop in every[1:])],
    )
    by_layer = np.diff(np.vstack([corrupted, opened[len(nearby) :], clean]), axis=0)
    gap = Gap(clean, corrupted, None, np.arange(len(made)), seed)
    return gap, by_layer, opened[: len(nearby)] - corrupted
