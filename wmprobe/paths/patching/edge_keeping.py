"""Where does a model keep an edge? On the tokens from which its answer reads that edge."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from wmprobe.arguments import checked
from wmprobe.interp.effects import Gap
from wmprobe.interp.tracing import logit_differences
from wmprobe.models.subject import Subject
from wmprobe.paths.patching.context_reads import read_through
from wmprobe.paths.patching.edge_places import context_tokens
from wmprobe.paths.patching.pairs import Pair

KEPT_AT = 0.1
LEAST_GAP = 0.5
"""In logits. Even random weights pass a listed name on a little, and keep no edge anywhere."""
ELSEWHERE = "elsewhere"
_USES = {"target": "To take a step", "source": "To look ahead"}


def keeping_table(subject: Subject, pairs: Sequence[Pair], seed: int) -> pd.DataFrame:
    """For ``edge_place``, from pairs in which one end of an edge is rewired."""
    ends = [max(pair.clean.edge_positions(pair.changed_edge)) for pair in pairs]
    nexts = [max(pair.clean.edge_positions(pair.changed_edge + 1)) for pair in pairs]
    offsets = range(min(np.subtract(nexts, ends)) + 1)
    context = [context_tokens(pair.clean) for pair in pairs]
    places = [[[end + offset] for end in ends] for offset in offsets]
    places.append(
        [[p for p in own if p - end not in offsets] for own, end in zip(context, ends, strict=True)]
    )
    every = range(subject.runner.shape.n_layers)
    clean, corrupted, opened = read_through(
        subject.runner,
        [pair.tokens(pair.clean) for pair in pairs],
        [pair.tokens(pair.corrupted) for pair in pairs],
        [pair.answers for pair in pairs],
        context,
        [(each, every) for each in places],
    )
    shuffled = [pair.tokens(pair.reshuffled) for pair in pairs]
    noise = logit_differences(subject, shuffled, torch.tensor([pair.answers for pair in pairs]))
    units = subject.units([pair.clean.query for pair in pairs])
    gap = Gap(clean, corrupted, noise.numpy(), units, seed)
    table = gap.table(opened - corrupted)[["effect", "ci_low", "ci_high", "gap", "pairs", "note"]]
    table.insert(0, "offset", pd.array([*offsets, None], dtype="Int64"))
    table.insert(1, "token", [*(_name(pairs[0], ends[0], n) for n in offsets), ELSEWHERE])
    table.insert(5, "kept", (table["ci_low"] > KEPT_AT) & (table["gap"] > LEAST_GAP))
    return table


def _name(pair: Pair, end: int, offset: int) -> str:
    if offset == 1:
        return "its closer"
    for whose, index in (("its", pair.changed_edge), ("the next edge's", pair.changed_edge + 1)):
        for part, span in zip(("source", "target"), pair.clean.written.edges[index], strict=True):
            if end + offset in span:
                return f"{whose} {part}"
    return f"the token {offset} after its last node"


def later_offsets(table: pd.DataFrame) -> tuple[int, ...]:
    """Those at which the edge is kept, beyond its closer."""
    return tuple(sorted({int(n) for n in table.loc[table["kept"], "offset"].dropna() if n > 1}))


@checked
def keeping_sentence(table: pd.DataFrame) -> str:
    """Say in words on which tokens a model keeps a listed edge.

    Args:
        table: What ``edge_place`` returned.

    Returns:
        A sentence for each use of an edge, with the share of the gap that each token restores.
    """
    kept, sentences = table[table["kept"]], []
    if kept.empty:
        return (
            "Where the model keeps an edge could not be found, so an edge's tokens are taken to be "
            "its source, its target and its closer."
        )
    for end, rows in kept.groupby("rewire", sort=False):
        places = " and ".join(
            f"{'other tokens' if row.token == ELSEWHERE else row.token} ({row.effect:.0%} of the "
            f"gap, {row.ci_low:.0%} to {row.ci_high:.0%})"
            for row in rows.itertuples()
        )
        sentences.append(f"{_USES[str(end)]}, the model reads an edge from {places}.")
    if later_offsets(table):
        sentences.append("A token past the closer is counted with the edge that it keeps.")
    if ELSEWHERE in set(kept["token"]):
        sentences.append("Figures by edge may miss what is read from the other tokens.")
    return " ".join(sentences)
