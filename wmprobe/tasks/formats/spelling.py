"""The tokens of each name in a template's answer, and answers read back from tokens.

A name's tokens depend on what stands beside it. They are found by writing it in each place and
tokenising the whole, so no rule about spaces or merges is assumed.
"""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from wmprobe.errors import UserError
from wmprobe.tasks.formats.template_text import TemplateText
from wmprobe.tasks.formats.tokenizers import Tokenizer, UnknownWordError, WordVocabulary
from wmprobe.tasks.verdicts import PathReply

Tokens = tuple[int, ...]


class Spelling(NamedTuple):
    """A word's tokens as an answer's first node, a later one and its last; then the tokens that
    separate it from the node before, and those that end the answer after it."""

    word: str
    first: Tokens
    later: Tokens
    last: Tokens
    gap: Tokens
    ending: Tokens

    @property
    def forms(self) -> tuple[Tokens, ...]:
        return self.first, self.last, self.later


class Speller:
    """Spells words for one template and tokenizer, and keeps what reading an answer needs."""

    def __init__(self, text: TemplateText, tokenizer: Tokenizer) -> None:
        self._text, self._tokenizer = text, tokenizer
        self._spelt: dict[str, Spelling] = {}
        try:
            step, ending = (tuple(tokenizer.encode(t)[0]) for t in (text.step, text.ending))
        except UnknownWordError as error:
            # Fixed text may be the first part of a word, as "n" is of "n12".
            if error.word.strip() in text.ending:
                raise _unknown_in_template(error) from error
            step, ending = (), tuple(tokenizer.encode(text.ending)[0])
        self.added_ending = () if ending or tokenizer.eos is None else (tokenizer.eos,)
        self._ending = ending + self.added_ending
        self.gaps: set[Tokens] = set()
        self.endings = {self._ending} if self._ending else set()
        self.longest = 1
        self._spaced = not isinstance(tokenizer, WordVocabulary)
        own = [token for token in self._ending if token not in step] or self._ending[-1:]
        self.end = own[0] if own else -1
        """-1, which no model says, where nothing ends an answer."""
        self.stop = {*own[-1:], *([] if tokenizer.eos is None else [tokenizer.eos])}

    @cached_property
    def no_path(self) -> Tokens:
        """The whole answer that says there is none, without its ending."""
        if self._text.no_path is None:
            return ()
        try:
            return self._spell(self._text.no_path, times=1).first
        except UnknownWordError as error:
            raise _unknown_in_template(error) from error

    def spell(self, word: str) -> Spelling:
        if word not in self._spelt:
            self._spelt[word] = own = self._spell(word, times=3)
            self.gaps.add(own.gap)
            self.endings.add(own.ending)
            self.longest = max(self.longest, *map(len, own.forms))
        return self._spelt[word]

    def _spell(self, word: str, *, times: int) -> Spelling:
        text = self._text
        before = text.opening
        # A space at the very start of a text may be tokenised unlike one after a word.
        if len(text.fields) > 1 and before[:1].isspace():
            before = word + before
        width = len(word) + len(text.step)
        names = [(at, at + len(word)) for at in (len(before) + n * width for n in range(times))]
        try:
            tokens, spans = self._tokenizer.encode(
                before + text.step.join([word] * times) + text.ending,
                [(0, len(word)), *names] if before != text.opening else names,
            )
        except UnknownWordError as error:
            if word not in error.word and error.word not in word:
                raise _unknown_in_template(error) from error
            raise
        places = [
            [i for i, (a, b) in enumerate(spans) if a < stop and b > start] for start, stop in names
        ]
        covered = {at for i in places[0] for at in range(*spans[i])}
        if not word or any(
            c != " " and at not in covered for at, c in enumerate(word, len(before))
        ):
            raise UnknownWordError(word)
        if any(earlier[-1] >= later[0] for earlier, later in pairwise(places)):
            raise UserError(
                f"The tokenizer joins two nodes in one token in {text.step.join([word] * 2)!r}. "
                "Is step right?"
            )
        first, later, last = (tuple(tokens[i] for i in places[n]) for n in (0, times // 2, -1))
        gap = tuple(tokens[places[0][-1] + 1 : places[times // 2][0]])
        ending = (*tokens[places[-1][-1] + 1 :], *self.added_ending)
        if not ending and self._ending:
            self.stop.add(last[-1])
        return Spelling(word, first, later, last, gap, ending)

    def check_apart(self, spellings: Sequence[Spelling]) -> None:
        """Refuse names that could not be told from two nodes in a row, from the ending, or from
        the answer that there is no path."""
        single = {own.later[0]: own for own in spellings if len(own.later) == 1}
        for word, (first, second) in self._text.compounds({own.word for own in spellings}).items():
            names = [(0, len(first)), (len(word) - len(second), len(word))]
            if len(self._tokenizer.encode(word, names)[0]) == 1:
                raise UserError(
                    f"The tokenizer reads the nodes {first!r} and {second!r}, side by side, as the "
                    f"one node {word!r}. Is this the model's tokenizer, and is step right?"
                )
        for own in spellings:
            if own.first == self.no_path:
                raise UserError(f"{own.word!r} is both a node and no_path. Check no_path.")
            if not own.gap and len(own.later) > 1 and single.keys() >= set(own.later):
                parts = " and ".join(repr(single[token].word) for token in own.later)
                raise UserError(
                    f"The node {own.word!r} has no token of its own: it reads as the nodes "
                    f"{parts}. Is this the model's vocabulary, and is step right?"
                )
            if self.stop.intersection(own.later):
                raise UserError(
                    f"The name {own.word!r} holds the token that ends an answer. Give names a "
                    "mapping, or check what follows {answer} in the template."
                )

    def is_space(self, token: int) -> bool:
        return self._tokenizer.word(token) in (" ", "", "▁")

    def answer_size(self, nodes: int) -> int:
        widest_gap = max(map(len, self.gaps), default=0)
        ending = max(map(len, self.endings), default=0)
        return max(nodes * (self.longest + widest_gap), len(self.no_path)) + ending + self._spaced


def read_words(
    tokens: Sequence[int], forms: Mapping[Tokens, Hashable], speller: Speller
) -> PathReply:
    """The names in what a model generated. After a fault, their steps are still collected."""
    said = tuple(tokens)
    # A prompt leaves its last space to the model where some answers begin with one of their own.
    said = said[1:] if said and speller.is_space(said[0]) else said

    def ends_at(place: int) -> bool:
        if len(said) == place + 1 and said[place] in speller.stop:
            return True
        if place == len(said):
            return place > 0 and said[-1] in speller.stop
        # Generation may stop before the last token of an ending such as two line breaks.
        rest = said[place:]
        return any(
            ending
            and rest[: len(ending)] == ending[: len(rest)]
            and (len(rest) >= len(ending) or rest[-1] in speller.stop)
            for ending in speller.endings
        )

    none = speller.no_path
    if none and said[: len(none)] == none and ends_at(len(none)):
        return PathReply.of(None)
    runs: list[list[Hashable]] = [[]]
    gaps = sorted(speller.gaps, key=len, reverse=True)
    place = 0
    while place < len(said):
        sizes = range(min(speller.longest, len(said) - place), 0, -1)
        size = next((n for n in sizes if said[place : place + n] in forms), 0)
        if size:
            runs[-1].append(forms[said[place : place + size]])
            place += size
            if ends_at(place) and len(runs) == 1:
                return PathReply.of(runs[0])
            gap = next((gap for gap in gaps if said[place : place + len(gap)] == gap), None)
            if gap is not None:
                place += len(gap)
                continue
        else:
            place += 1
        runs.append([])
    return PathReply(None, False, [step for run in runs for step in pairwise(run)])


def _unknown_in_template(error: UnknownWordError) -> UserError:
    return UserError(
        f"The template has the word {error.word!r}, which the vocabulary lacks. Is it this "
        "model's vocabulary, and is the template spaced as its training text was?"
    )
