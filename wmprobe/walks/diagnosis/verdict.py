"""Does a model take a walk's next step from its context, or from its weights?"""

from wmprobe.verdicts import Answer, Share
from wmprobe.views.findings import Findings
from wmprobe.walks.diagnosis.measure import sources, tested
from wmprobe.walks.next_steps.verdict import NOT_TESTED, untested

_WORDS = {
    ("reads", "recalls"): "both",
    ("reads",): "context",
    ("recalls",): "weights",
    (): "neither",
}
_SENTENCES = {
    "both": "It follows a new graph from the walk, and recalls one that it knows.",
    "context": "It follows a new graph from the walk, and shows no memory of one.",
    "weights": "It knows edges that the walk has not shown, and ignores a new graph.",
    "neither": "It follows neither a new graph nor its own better than a blind rule.",
}


def source(own: Findings) -> Answer:
    if untested(own):
        return Answer(NOT_TESTED)
    if (table := own.tables.get("walk_diagnosis")) is None or (rows := tested(table)).empty:
        return Answer("not measured")
    shown = sources(table)
    word = _WORDS[shown]
    first, *others = (
        Share(
            "reads a new graph" if row.Index == "reads" else "recalls a known graph",
            *(row.value, row.ci_low, row.ci_high, row.best_rule),
        )
        for row in sorted(rows.itertuples(), key=lambda row: row.Index not in shown)
    )
    return Answer(word, *first[:4], "best rule", first.null, _SENTENCES[word], others)
