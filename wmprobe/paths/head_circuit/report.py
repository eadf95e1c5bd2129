"""The heads that carry an edge, as a figure and in a report."""

from collections.abc import Iterator, Sequence

import pandas as pd
from matplotlib.figure import Figure

from wmprobe.analysis import Analysis
from wmprobe.errors import NotApplicableError
from wmprobe.families import PATH_TASKS
from wmprobe.models.subject import Subject
from wmprobe.paths.head_circuit.measure import find_circuit
from wmprobe.paths.reconstruction.verdict import uses_graph
from wmprobe.views.circuit_figures import draw_patching
from wmprobe.views.findings import Findings, having, readers
from wmprobe.views.page import Block, Picture, Section, Table
from wmprobe.views.results import interval_bars
from wmprobe.views.style import BLUE, GREY, ORANGE, Tables, drawing, draws, panels
from wmprobe.views.wording import percent


@draws("Circuit", "restored", "ablations")
@drawing
def draw_circuit(restored: pd.DataFrame, ablations: pd.DataFrame) -> Figure:
    """From ``find_circuit``: what each set of heads restores, and the accuracy without it."""
    places = dict(list(ablations.groupby("where", sort=False)))
    figure, axes = panels(1 + len(places), size=(3.5, 2.6))
    colours = {"none": ORANGE, "chosen": BLUE, "others": GREY}
    interval_bars(axes[0], restored["heads"], restored, "effect", restored["patched"].map(colours))
    axes[0].set_title("Patched: share of the gap restored", fontsize="small")
    for axis, (where, part) in zip(axes[1:], places.items(), strict=True):
        names = part["heads"].where(part["ablated"] != "none", "intact")
        interval_bars(axis, names, part, "accuracy", part["ablated"].map(colours))
        axis.set_title(f"Ablated on {str(where).replace('_', ' ')}:\naccuracy", fontsize="small")
    return figure


def circuit_sentence(found: Findings) -> str | None:
    """None where the test pairs allow no normalised effect."""
    own = found.tables
    row = own["circuit"].query("patched == 'chosen'").iloc[-1]
    if pd.isna(row["effect"]):
        return None
    accuracy = own["ablation"].query("where == 'inner_steps'").groupby("ablated")["accuracy"]
    mean, names = accuracy.mean(), str(row["heads"]).split(",")
    heads = f"head {names[0]} restores" if len(names) == 1 else f"heads {', '.join(names)} restore"
    restored = percent(row["effect"], row["ci_low"], row["ci_high"])
    sentence = (
        f"In the {found.words}, {heads} {restored} "
        f"of a rewired edge's effect; ablating {'it' if len(names) == 1 else 'them'} on the inner "
        f"steps takes accuracy from {percent(mean['none'])} to {percent(mean['chosen'])}"
    )
    if "others" not in mean:
        return f"{sentence}."
    return (
        f"{sentence}, against {percent(mean['others'])} for as many other heads "
        f"({percent(accuracy.min()['others'])} for the worst of {accuracy.size()['others']} sets)."
    )


def _cautions(found: Findings) -> Iterator[str]:
    own = found.tables
    row = own["circuit"].iloc[0]
    if row["flipped"] < 0.5:
        yield (
            f"The effect that they carry is small: {row['gap']:.2f} logits, which flips the "
            f"model's choice in {percent(row['flipped'])} of the pairs. It is no sign of reading."
        )
    if "others" not in set(own["circuit"]["patched"]):
        yield "The model has too few other heads to compare them with."
    if found.subject.taught:
        yield (
            "This model was trained with auxiliary lookup targets, which shape its circuit. One "
            "trained on answers alone may work otherwise."
        )


def circuit_section(with_context: Sequence[Findings]) -> Section:
    blocks: list[Block] = [
        "Up to four heads are chosen on validation pairs, by patching their output at the current "
        "node, and then scored on test pairs. Ablation holds a head at its mean output while the "
        "model generates. Heads are named layer.head."
    ]
    for found in with_context:
        own = found.tables
        blocks.append(found.heading)
        if "circuit" not in own:
            blocks.append(found.why_not("circuit"))
            continue
        blocks += [
            circuit_sentence(found) or own["circuit"]["note"].iloc[0],
            *_cautions(found),
            Picture(
                draw_circuit(own["circuit"], own["ablation"]),
                "The chosen heads in blue, and random sets of as many others in grey, with 95% "
                "intervals. Ablating on the whole answer also hits the heads that end it.",
            ),
        ]
        if "patching_heads" in own:
            heads = draw_patching(own["patching_heads"])
            blocks.append(Picture(heads, "Each head's output, patched alone."))
        blocks += [
            Table(own["circuit"].loc[:, :"ci_high"], "Sets of heads, patched"),
            Table(own["ablation"], "Sets of heads, ablated"),
        ]
    return Section("The heads that carry an edge", blocks)


PAIRS = 64
QUERIES = 200


def _circuit(subject: Subject, *, seed: int) -> Tables:
    found = find_circuit(subject, pairs=PAIRS, queries=QUERIES, seed=seed)
    if found.note:
        raise NotApplicableError(found.note)
    return {"circuit": found.restored, "ablation": found.ablations}


def sentences(found: Sequence[Findings]) -> list[str]:
    """Only a renamed model's circuit must be one of reading, and only if it finds paths."""
    renamed = [own for own in having(found, "circuit") if own.subject.renamed]
    return list(filter(None, (circuit_sentence(own) for own in renamed if uses_graph(own))))


ANALYSIS = Analysis(
    name="head-circuit",
    tasks=PATH_TASKS,
    place=70,
    measures={"circuit": _circuit},
    sentences=sentences,
    sections=lambda found: [circuit_section(readers(found))] if readers(found) else [],
)
