"""Patching and knockout of a context edge, in a report."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import pandas as pd

from wmprobe.analysis import Analysis, in_words
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.context_drawing import draw_edge_effects
from wmprobe.paths.patching.counterfactuals import counterfactual_pairs
from wmprobe.paths.patching.measure import knock_out, patch, patch_edges
from wmprobe.paths.patching.pairs import Pair, Role
from wmprobe.views.circuit_figures import draw_patching
from wmprobe.views.findings import Findings, readers
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.wording import percent

PAIRS = 64


_DRAWN: WeakKeyDictionary[Subject, dict[int, list[Pair]]] = WeakKeyDictionary()


def _pairs(subject: Subject, seed: int) -> list[Pair]:
    """Four analyses share them."""
    drawn = _DRAWN.setdefault(subject, {})
    if seed not in drawn:
        drawn[seed] = counterfactual_pairs(subject, pairs=PAIRS, seed=seed)
    return drawn[seed]


def _patching(subject: Subject, *, seed: int) -> pd.DataFrame:
    return patch(subject, pairs=_pairs(subject, seed), seed=seed)


def _heads(subject: Subject, *, seed: int) -> pd.DataFrame:
    roles: list[Role] = ["changed_edge", "current_node"]
    return patch(subject, sites="z", roles=roles, pairs=_pairs(subject, seed), seed=seed)


def _edges(subject: Subject, *, seed: int) -> pd.DataFrame:
    return in_words(patch_edges(subject, _pairs(subject, seed)[0]), "source", "target")


def _knockout(subject: Subject, *, seed: int) -> pd.DataFrame:
    return knock_out(subject, pairs=_pairs(subject, seed), seed=seed)


Own = Mapping[str, pd.DataFrame]


def patching_section(found: Sequence[Findings]) -> Section:
    blocks: list[Block] = [
        "One context edge is rewired so that the right next node changes. Activations from the "
        "clean run are then copied into the rewired one, to see which bring the clean answer back. "
        "An edge's tokens are its source, its target, the separator that closes it, and any later "
        "token on which the model keeps it: the section on the whole circuit says where that is."
    ]
    for own in found:
        needed = ("patching", "patching_heads", "patching_edges", "knockout")
        lacking = [own.why_not(name) for name in needed if name not in own.tables]
        blocks += [own.heading, *(lacking[:1] or _blocks(own.tables))]
    return Section("Patching an edge", blocks)


_CHANGES = {
    "rewired": "One end of one edge is changed, so that the prompt stays like your lines.",
    "exchanged": "No one edge can be rewired so that the prompt stays like your lines. Two nodes "
    "are exchanged instead, which also changes other edges.",
    "other line": "No small change is known to keep a prompt like your lines, so each is paired "
    "with another line whose answer begins alike. All its edges differ.",
}


def _among_examples(row: pd.Series) -> str:
    return (
        f"{_CHANGES[row['change']]} The model takes the right step on both sides of "
        f"{percent(row['answered'])} of such pairs, and only those are used."
    )


def _blocks(own: Own) -> list[Block]:
    first = own["patching"].iloc[0]
    hidden = own["knockout"][own["knockout"]["layer"].isna()].set_index("role")
    needed, other = (percent(hidden.loc[r, "accuracy"]) for r in ("changed_edge", "other_edge"))
    knockout = (
        f"The right next node is the likeliest token in {percent(hidden['intact_accuracy'].max())} "
        f"of these steps: in {needed} with the edge hidden from attention, and in {other} with "
        "another edge hidden."
    )
    tables = [
        Table(own["patching"].loc[:, :"logits_ci_high"].drop(columns="head"), "Patching by role"),
        Table(own["patching_heads"].loc[:, :"logits_ci_high"], "Patching by head"),
        Table(own["knockout"], "Attention knockout, in each layer and (n/a) in all at once"),
    ]
    if pd.notna(first["note"]):
        return [first["note"], knockout, *tables]
    return [
        *([_among_examples(first)] if "change" in first else []),
        f"Over {first['pairs']} pairs, rewiring the edge moves the logit difference by "
        f"{first['gap']:.2f}, and flips the model's choice in {percent(first['flipped'])}. "
        f"Reshuffling the edges moves it by {first['noise_floor']:.2f}, and "
        f"rewiring another edge by {first['control_gap']:.2f}. {knockout}",
        Picture(
            draw_patching(own["patching"]),
            "The share of the gap that each patch restores; a number marks 0.05 or more with an "
            "interval clear of zero. One rewired edge at the input of layer 0 restores 1 in any "
            "model.",
        ),
        Picture(
            draw_edge_effects(own["patching_edges"]),
            "One pair, with each edge patched alone at the input of each layer. The changed edge "
            "is dashed, and the current node is orange.",
        ),
        *tables,
    ]


ANALYSIS = Analysis(
    name="patching",
    tasks=PATH_TASKS,
    place=60,
    measures={
        "patching": _patching,
        "patching_heads": _heads,
        "patching_edges": _edges,
        "knockout": _knockout,
    },
    sections=lambda found: [patching_section(readers(found))] if readers(found) else [],
)
