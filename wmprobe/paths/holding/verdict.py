"""The words for "Holds the graph?" and "Where?". Each positive one rests on an intervention: a
model can hold what it never uses. What is held and not used shows in the sentence alone."""

import pandas as pd

from wmprobe.paths.holding.in_weights import share_held
from wmprobe.paths.node_states import EMBEDDING
from wmprobe.verdicts import HOLDS, WHERE, Answer, answer_from
from wmprobe.views.findings import Findings

USED_AT = 0.1
"""The share of the answers that a change must move, beyond its control."""
WHOLE_AT = 0.75
"""The share of the edges below which a model holds a part."""
_REAL_STEPS = 0.8
"""A few steps of training leave frequent steps in a model whose answers walk no graph."""
_PLAIN_TABLE = 0.75
"""The accuracy above which a table is worth a mention, though it is not used."""


def verdicts(own: Findings) -> dict[str, Answer]:
    return dict(zip((HOLDS, WHERE), _holds(own), strict=True))


def _holds(own: Findings) -> tuple[Answer, Answer]:
    """The context comes first: a model that reads it is bound to no one graph."""
    if (table := own.tables.get("holding")) is None:
        return Answer("not measured", sentence="Its layers could not be tested."), Answer("")
    # Each source's chosen layer, or its first where none is chosen.
    rows = {
        source: part.loc[part["chosen"].astype(bool).idxmax()]
        for source, part in table.groupby("source", sort=False)
    }
    context, weights = rows.get("context"), rows.get("weights")
    if context is not None and _confirmed(context):
        return _in_context(own, context, weights), _place(context, f"from layer {context.layer}")
    if weights is not None and _confirmed(weights):
        # The embeddings and the unembedding are one product, whichever holds the table.
        outer = weights.layer in (EMBEDDING, table["layer"].max())
        where = "embeddings" if outer else f"by layer {weights.layer}"
        return _in_weights(own, weights), _place(weights, where)
    for row in rows.values():
        if _moves(row, "follows") and _walks(row):
            sentence = "Its answers follow the edges, but no layer was found to keep them."
            return _moved("only as its answer", row, "follows", sentence), Answer("")
    return _not_shown(list(rows.values())), Answer("")


def _control(row: pd.Series) -> tuple[str, float]:
    """The output shows a table of next nodes as well as any layer does, so a table is not held to
    ``lens``, and never gets a plain yes."""
    if row.source == "context":
        return "best control", max(0.5, row[["untrained", "surface", "lens"]].max())
    return ("untrained model", row.untrained) if row.untrained > 0.5 else ("chance", 0.5)


def _reads(row: pd.Series) -> bool:
    return row.chosen and row.ci_low > _control(row)[1]


def _moves(row: pd.Series, column: str) -> bool:
    return row[f"{column}_low"] > row[f"{column}_control"] + USED_AT


def _walks(row: pd.Series) -> bool:
    return row.source == "context" or row.real_steps >= _REAL_STEPS


def _confirmed(row: pd.Series) -> bool:
    return _reads(row) and _moves(row, "moved") and _walks(row)


def _is_unused_table(row: pd.Series) -> bool:
    held = row.direct > _PLAIN_TABLE or (_reads(row) and row.accuracy > _PLAIN_TABLE)
    return held and not (_moves(row, "moved") or _moves(row, "follows"))


def _read(word: str, row: pd.Series, sentence: str) -> Answer:
    answer = answer_from(word, "edges read right", row, "accuracy", _control(row))
    return answer._replace(sentence=sentence)


def _moved(word: str, row: pd.Series, column: str, sentence: str) -> Answer:
    value, low, high, control = (row[column + part] for part in ("", "_low", "_high", "_control"))
    return Answer(word, "answers moved", value, low, high, "by chance", control, sentence)


def _place(row: pd.Series, word: str) -> Answer:
    return _moved(
        word, row, "moved", "Editing the edges there changes answers as the graph predicts."
    )


def _in_context(own: Findings, row: pd.Series, weights: pd.Series | None) -> Answer:
    if "edge" in own.subject.taught:
        return _read(
            "taught to", row, "It keeps and uses the prompt's edges, as training told it to."
        )
    if share_held(row.ci_high) < WHOLE_AT:
        return _read("a part", row, "Its layers keep and use only some of the prompt's edges.")
    sentence = "Its layers keep the prompt's edges, and its answers use them."
    if weights is not None and _confirmed(weights):
        sentence = "It keeps and uses the prompt's edges, and also a table in its weights."
    elif weights is not None and _is_unused_table(weights):
        sentence = "It keeps and uses the prompt's edges; a table in its weights is not used."
    return _read("yes", row, sentence)


def _in_weights(own: Findings, row: pd.Series) -> Answer:
    if row.share < WHOLE_AT:
        sentence = "Its weights store only some of the edges, and its answers use those."
        figures = row.share, row.share_low, row.share_high
        return Answer("a part", "share of edges held", *figures, "chance", 0.0, sentence)
    if len(beyond := own.tables.get("beyond_table", pd.DataFrame())):
        better = beyond.query("score == 'answer' and ci_low > control and ci_low > 0.5")
        for _, found in better.iterrows():
            control = ("link prediction", found.control)
            answer = answer_from("beyond a table", "unseen edges", found, "value", control)
            return answer._replace(
                sentence="It uses its stored edges, and predicts unseen ones too."
            )
    return _read(
        "as a table", row, "Its weights store which node can follow which, and it uses that."
    )


def _not_shown(rows: list[pd.Series]) -> Answer:
    row = rows[-1]
    if row.source == "weights" and _is_unused_table(row):
        return _read("not shown", row, "Its weights hold a table of the edges that is not used.")
    if row.source == "weights" and _moves(row, "follows"):
        return _read(
            "not shown", row, "It knows some common steps, but its answers often leave the graph."
        )
    if (row := rows[0]).source == "context" and _reads(row) and row.ci_low > _PLAIN_TABLE:
        return _read("not shown", row, "Its layers keep the prompt's edges, but they are not used.")
    return _read(
        "not shown", row, "No layer was found that keeps the edges and steers the answers."
    )
