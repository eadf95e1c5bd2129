"""Does the model hold the graph, and where? No answer rests on the last layer of a deeper model,
or on a taught quantity."""

from math import nan

import pandas as pd

from wmprobe.analysis import Analysis
from wmprobe.families import PATH_TASKS
from wmprobe.paths.reconstruction.verdict import uses_graph
from wmprobe.verdicts import HOLDS, WHERE, Answer, answer_from
from wmprobe.views.findings import Findings


def _in_weights(own: Findings) -> tuple[Answer, Answer] | None:
    table = own.tables.get("readouts")
    if table is None or not len(inside := table.query("internal and readout != 'probe'")):
        return None
    best = inside.loc[inside["auroc"].idxmax()]
    if not best.ci_low > max(0.5, best.best_control):
        shown = answer_from(
            "not shown", "edge AUROC", best, "auroc", ("best control", best.best_control)
        )
        return shown, Answer("")
    direct, bigram = best.get("direct", nan), best.get("bigram", nan)
    holds = answer_from("as a table", "edge AUROC", best, "auroc", ("counts of steps", bigram))
    if len(beyond := own.tables.get("beyond_table", pd.DataFrame())):
        held_out = beyond.query("score == 'weights' and ci_low > control and ci_low > 0.5")
        for _, row in held_out.iterrows():
            control = ("link prediction", row.control)
            holds = answer_from("beyond a table", "held-out edges", row, "value", control)
    if direct >= best.ci_low or best.layer < 0:
        return holds, Answer(
            "embeddings", "with no block", direct, nan, nan, "with them", best.auroc
        )
    enough = inside[inside["ci_high"] >= best.auroc].sort_values("layer").iloc[0]
    where = f"by layer {enough.layer:.0f}"
    return holds, answer_from(where, "edge AUROC", enough, "auroc", ("with no block", direct))


def _in_activations(own: Findings) -> tuple[Answer, Answer] | None:
    if (table := own.tables.get("probes")) is None:
        return None
    inner = table[table["layer"] < own.subject.runner.shape.n_layers - 1]
    if inner.empty:
        return Answer("not shown"), Answer("")
    # The probe gets its best layer, so the controls get theirs.
    floor = max(0.5, inner[["untrained", "shuffled", "surface"]].max(axis=None))
    inner = inner.assign(lens=inner.get("lens", nan))
    above = inner[inner["ci_low"] > floor]
    more = above[above["ci_low"] > above["lens"]]
    row = (candidates := next(t for t in (more, above, inner) if len(t))).loc[
        candidates["accuracy"].idxmax()
    ]
    if above.empty:
        return answer_from(
            "not shown", "edge probe", row, "accuracy", ("best control", floor)
        ), Answer("")
    if "edge" in own.subject.taught:
        return answer_from(
            "taught to", "edge probe", row, "accuracy", ("best control", floor)
        ), Answer("")
    first = candidates.loc[candidates["layer"].idxmin()]
    word = "yes" if len(more) else "only as its answer"
    return (
        answer_from(word, "edge probe", row, "accuracy", ("its own answer there", row.lens)),
        answer_from(
            f"from layer {first.layer:.0f}",
            "edge probe",
            first,
            "accuracy",
            ("best control", floor),
        ),
    )


def holds(own: Findings) -> tuple[Answer, Answer]:
    """Whether, and where: in the weights if they show it, and else in the activations."""
    found = list(filter(None, (_in_weights(own), _in_activations(own))))
    if not found:
        return Answer("not measured"), Answer("")
    whether, where = next((pair for pair in found if pair[0].word != "not shown"), found[0])
    return (whether, where) if uses_graph(own) else (whether._replace(word="not shown"), Answer(""))


ANALYSIS = Analysis(
    name="holding",
    tasks=PATH_TASKS,
    place=35,
    verdicts=lambda own: dict(zip((HOLDS, WHERE), holds(own), strict=True)),
)
