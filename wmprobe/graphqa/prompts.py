"""A prompt of demonstrations and a query, with the place of each part in its text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from wmprobe.arguments import checked
from wmprobe.graphqa.question import Question, Span, answer_text
from wmprobe.graphqa.tasks import worked_solution

_WITH_EXAMPLES = "Here are some solved problems about graphs. Solve the one after them.\n\n"
_ALONE = "Solve this problem about a graph.\n\n"
_TURN = "Now solve this one.\n"

_worked = lru_cache(maxsize=4096)(worked_solution)


@dataclass(frozen=True)
class Part:
    """One question in a prompt. Every span indexes the prompt's text.

    Attributes:
        question: The question.
        span: All of it, with its answer.
        question_span: Its text.
        answer_span: Its answer, which is empty for the query.
        edge_spans: Each of its edges.
    """

    question: Question
    span: Span
    question_span: Span
    answer_span: Span
    edge_spans: tuple[Span, ...]


@dataclass(frozen=True)
class Prompt:
    """One user message.

    Attributes:
        text: The message.
        demonstrations: The solved questions in it.
        query: The question asked.
        prefix: ``text[:prefix]`` does not depend on the query, so it can be cached.
    """

    text: str
    demonstrations: tuple[Part, ...]
    query: Part
    prefix: int


@checked
def build_prompt(
    query: Question, demonstrations: Sequence[Question] = (), *, worked: bool = True
) -> Prompt:
    """Lay out GraphICL's prompt: solved questions, then the query.

    An instruction stands before a demonstration when it changes, and always before the query.
    Without ``worked``, a demonstration gives its answer and no reasoning.

    Args:
        query: The question asked.
        demonstrations: The solved questions shown before it.
        worked: Whether they show their reasoning.

    Returns:
        The ``text``, and the character span of every demonstration, answer and edge in it.
    """
    text = _WITH_EXAMPLES if demonstrations else _ALONE
    parts: list[Part] = []
    for shown in demonstrations:
        if shown.instruction and not (
            parts and parts[-1].question.instruction == shown.instruction
        ):
            text += shown.instruction + "\n\n"
        answer = _worked(shown) if worked else f"### {answer_text(shown.truth)}"
        text, part = _append(text, shown, " " + answer)
        text += "\n\n"
        parts.append(part)
    prefix = len(text)
    text += _TURN if demonstrations else ""
    text += query.instruction + "\n\n" if query.instruction else ""
    text, part = _append(text, query, "")
    return Prompt(text, tuple(parts), part, prefix)


def _append(text: str, question: Question, answer: str) -> tuple[str, Part]:
    start = len(text)
    text += "" if "Q:" in question.text else "Q: "  # NLGraph marks its own last sentence
    offset = len(text)
    text += f"{question.text}\nA:{answer}"
    return text, Part(
        question,
        span=(start, len(text)),
        question_span=(offset, offset + len(question.text)),
        answer_span=(len(text) - len(answer.lstrip()), len(text)),
        edge_spans=tuple((offset + a, offset + b) for a, b in question.edge_spans),
    )
