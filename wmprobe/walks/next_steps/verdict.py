"""Does a model of walks or of moves solve its task?"""

from wmprobe.models.subject import Subject
from wmprobe.tasks.rollouts.format import RolloutFormat
from wmprobe.verdicts import QUESTIONS, SOLVES, Answer, Share
from wmprobe.views.findings import Findings

NOT_TESTED = "not tested"
MARGIN = 0.05
"""By which an interval must clear a blind guess."""
SOLVED_AT, _PERFECT, FEWEST_HARD = 0.8, 0.97, 20


def takes_format(subject: Subject, named: float) -> bool:
    """``named`` is the share of its top tokens that are any step at all. A model that was trained
    here knows its format, however little it has learned."""
    return isinstance(subject.format, RolloutFormat) or not named < 0.5


def untested(own: Findings) -> dict[str, Answer]:
    """Four blank verdicts for a model that does not take the prompt's format, and else none."""
    table = own.tables.get("against_rules")
    if table is None or takes_format(own.subject, named := table.at[0, "named"]):
        return {}
    why = "It mostly writes something other than a step, so the prompt's format is not its own."
    return dict.fromkeys(QUESTIONS, Answer(NOT_TESTED)) | {
        SOLVES: Answer(NOT_TESTED, "writes a step", named, sentence=why)
    }


def solves(own: Findings) -> Answer:
    """Paired with the best rule, and above all at the steps where every rule fails."""
    if "against_rules" not in own.tables:
        return Answer("not measured")
    if blank := untested(own):
        return blank[SOLVES]
    row = own.tables["against_rules"].iloc[0]
    few = row.hard_steps < FEWEST_HARD
    masters = row.hard_accuracy >= SOLVED_AT and row.hard_ci_low > row.hard_chance
    good = row.accuracy >= SOLVED_AT and (few or masters)
    if row.chance >= _PERFECT:
        word, sentence = "not measured", "Almost any step is legal on this graph."
    elif good and not few and row.accuracy >= row.best_rule:
        word, sentence = "yes", "Its next step is legal, even where every simple rule fails."
    elif good and row.lead_ci_low > 0:
        word, sentence = "yes", "Its next step is legal more often than any simple rule's."
    elif row.lead_ci_low > 0:
        word, sentence = "partly", "It beats every simple rule, but often takes an illegal step."
    elif good and min(row.accuracy, row.best_rule) >= _PERFECT:
        word, sentence = "yes", "The task is too easy to tell more: a simple rule solves it too."
    elif row.ci_low > row.chance + MARGIN:
        rule = "Reusing the walk so far" if own.subject.task.name == "walk" else "A table of moves"
        word, sentence = "no better than a rule", f"{rule}, with no model, does as well."
    else:
        word, sentence = "no", "Its next step is legal about as often as a blind guess."
    hard = (row.hard_accuracy, row.hard_ci_low, row.hard_ci_high, row.hard_chance)
    figures = ("legal steps", row.accuracy, row.ci_low, row.ci_high, "best rule", row.best_rule)
    return Answer(word, *figures, sentence, [] if few else [Share("where rules fail", *hard)])
