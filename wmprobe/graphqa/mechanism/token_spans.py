"""Where a prompt's edges and demonstrations stand among a model's tokens."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wmprobe.errors import UserError
from wmprobe.graphqa.backends import hub
from wmprobe.graphqa.prompts import Part, Prompt
from wmprobe.graphqa.question import Span

Positions = list[int]


@dataclass(frozen=True)
class PartTokens:
    """One question's tokens: each edge's, the rest of its wording, and its answer's."""

    edges: list[Positions]
    wording: Positions
    answer: Positions

    @property
    def question(self) -> Positions:
        """The edges and the wording."""
        return sorted([*self.wording, *(place for edge in self.edges for place in edge)])


@dataclass(frozen=True)
class PromptTokens:
    """A prompt as the model reads it, up to the ``###`` that begins its reply.

    The next token is the answer: ``yes`` and ``no`` are the first tokens of those words.
    """

    ids: list[int]
    demonstrations: list[PartTokens]
    query: PartTokens
    yes: int
    no: int


def map_tokens(prompt: Prompt, tokenizer: Any) -> PromptTokens:
    """Give each token to the span that has most of its characters.

    Tokens straddle edges, as ``") ("`` does, so no boundary can be exact; this way each token has
    one owner at most, and attention summed over spans counts none twice.

    Args:
        prompt: From ``build_prompt``.
        tokenizer: A fast Hugging Face tokenizer. Its chat template is applied.

    Returns:
        The token ids, ending in ``###``; the positions of each part; and the ids of Yes and No.
    """
    if not getattr(tokenizer, "is_fast", False):
        raise UserError("This tokenizer gives no character offsets. Load its fast version.")
    text, yes, no = hub.begin_answer(tokenizer, prompt.text)
    if (shift := text.find(prompt.text)) < 0:
        raise UserError("This model's chat template rewrites the prompt, so its parts are lost.")
    encoded = hub.encode(tokenizer, text, offsets=True)
    ids = list(encoded.input_ids)
    offsets = [(start - shift, stop - shift) for start, stop in encoded.offset_mapping]
    *shown, query = (_part(part, offsets) for part in (*prompt.demonstrations, prompt.query))
    return PromptTokens(ids, shown, query, yes, no)


def _part(part: Part, offsets: Sequence[Span]) -> PartTokens:
    question, answer = _owned([part.question_span, part.answer_span], offsets)
    edges = _owned(part.edge_spans, offsets)
    listed = {place for edge in edges for place in edge}
    return PartTokens(edges, [place for place in question if place not in listed], answer)


def _owned(spans: Sequence[Span], offsets: Sequence[Span]) -> list[Positions]:
    """The tokens of each of some spans, which are in order and apart. A tie goes to the first."""
    owned: list[Positions] = [[] for _ in spans]
    stops = [stop for _, stop in spans]
    for place, (start, stop) in enumerate(offsets):
        best, most = None, 0
        for index in range(bisect_right(stops, start), len(spans)):
            if spans[index][0] >= stop:
                break
            if (shared := min(stop, spans[index][1]) - max(start, spans[index][0])) > most:
                best, most = index, shared
        if best is not None:
            owned[best].append(place)
    return owned
