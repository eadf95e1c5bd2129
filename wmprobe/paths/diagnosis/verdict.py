"""Does the model take the graph from its context or from its weights?"""

import pandas as pd

from wmprobe.paths.reconstruction.verdict import FAILED_AT
from wmprobe.verdicts import Answer, Share
from wmprobe.views.findings import Findings

_LEAST_SHARE = 0.1
_AT_CEILING = 0.95
"""Where edges do not fork, a blind walker is right too, and no share can stand above its null."""
_LABELS = {
    "follows_context": "follows the prompt",
    "follows_weights": "follows training",
    "follows_neither": "follows neither",
    "emptied_recalls": "right with no edges",
}
_SENTENCES = {
    "context": "When the listed edges contradict its training, it follows the list.",
    "weights": "When the listed edges contradict its training, it answers from memory.",
    "both": "When the listed edges contradict its training, it follows now one, now the other.",
    "neither": "Its answers follow no graph reliably better than blind guesses do.",
}


def source(own: Findings) -> Answer:
    table = own.tables.get("diagnosis")
    return Answer("not measured") if table is None else sourcing(table)


def sourcing(table: pd.DataFrame) -> Answer:
    """From the table of ``diagnose``: which of the two the answers follow where they disagree."""
    rows = {row.test: row for _, row in table[table["trials"] > 0].iterrows()}
    tests = {"context": "follows_context", "weights": "follows_weights"}
    if "true_context" not in rows:
        tests = {"weights": "emptied_recalls"}
    if not (found := {word: rows[test] for word, test in tests.items() if test in rows}):
        return Answer("not measured", sentence="No query could be given conflicting answers.")
    rest = 1 - sum(row.value for row in found.values())
    named = [word for word, row in found.items() if _counts(row, rest)]
    if sum(found[word].ci_low for word in named) <= FAILED_AT:
        named = []
    word = "both" if len(named) == 2 else named[0] if named else "neither"
    sentence = _SENTENCES[word]
    if named and "follows_weights" not in rows:
        reads = "It follows the listed edges, and has no fixed graph to remember."
        sentence = reads if word == "context" else "It is shown no edges, so it must remember them."
    shown = sorted(found.values(), key=lambda row: -row.value)
    shown += [rows["follows_neither"]] if "follows_weights" in rows else []
    first, *others = (
        Share(_LABELS[row.test], row.value, row.ci_low, row.ci_high, row.null) for row in shown
    )
    return Answer(word, *first[:4], "blind guesses", first.null, sentence, others)


def _counts(row: pd.Series, rest: float) -> bool:
    """Whether a source gives a tenth of the answers, and more than chance would."""
    beyond_chance = row.gain_ci_low > 0 or row.value >= _AT_CEILING * (row.value + rest)
    return bool(row.ci_low > _LEAST_SHARE and beyond_chance)
