"""Does the model take the graph from its context or from its weights?"""

from math import nan

from wmprobe.paths.reconstruction.verdict import uses_graph
from wmprobe.verdicts import Answer, answer_from
from wmprobe.views.findings import Findings


def source(own: Findings) -> Answer:
    """Which of the two its answers follow where they disagree."""
    if (table := own.tables.get("diagnosis")) is None:
        return Answer("not measured")
    rows = table.set_index("test").astype({"value": float, "ci_low": float, "baseline": float})
    if not own.subject.in_context:
        word = "weights" if uses_graph(own) else "neither"
        return answer_from(word, "with no context", rows.loc["emptied_recalls"], "value", ("", nan))
    context, weights = rows.loc["follows_context"], rows.loc["follows_weights"]
    if not context.trials:
        return Answer("not measured")
    if weights.ci_low > 0.5:
        return answer_from(
            "weights", "follows them", weights, "value", ("the context", context.value)
        )
    word = "both" if min(context.ci_low, weights.ci_low) > 0.1 and weights.trials else "neither"
    if weights.trials:
        control = ("its weights", weights.value)
    elif "best_walker" in context:
        control = ("best walker", context.best_walker)
    else:
        control = ("blind walker", context.baseline)
    return answer_from(
        "context" if context.ci_low > 0.5 else word, "follows it", context, "value", control
    )
