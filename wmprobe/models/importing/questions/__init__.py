"""The task of an imported model: its prompt format, its graphs, and which queries it is asked."""

from wmprobe.errors import UserError
from wmprobe.models.importing.description import Description
from wmprobe.models.importing.questions.base import Questions
from wmprobe.models.importing.questions.one_graph import GraphQuestions
from wmprobe.models.importing.questions.own_graphs import ExampleQuestions
from wmprobe.models.importing.questions.sequences import SequenceQuestions

__all__ = ["Questions", "questions_of"]


def questions_of(given: Description) -> Questions:
    """The graph and the template are read now, so that their faults show before a model loads."""
    if given.task_name == "moves" and "source" not in given.fields:
        return SequenceQuestions(given)
    given.refuse(("moves", "start"), "a template of moves with no {source}")
    if given.task_name not in ("walk", "moves") and given.outputs == "sigmoid":
        raise UserError("outputs: sigmoid is for the tasks walk and moves.")
    if given.graph is not None:
        return GraphQuestions(given)
    if "edges" in given.fields and "target" in given.fields:
        return ExampleQuestions(given)
    raise UserError(
        "graph is required. A model can do without one if each of its prompts lists its own "
        "{edges} and asks for a path, or if it writes moves: give task: moves, and a template "
        'such as "<bos> {answer}".'
    )
