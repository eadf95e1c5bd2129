"""Someone else's prompt format, described by a template over their vocabulary or tokenizer."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

from wmprobe.errors import NotApplicableError, UserError
from wmprobe.graphs.source import Edge
from wmprobe.tasks.formats.base import PromptFormat, Symbol, UnusedName, Written
from wmprobe.tasks.formats.name_words import NOUNS
from wmprobe.tasks.formats.spelling import Speller, Spelling, read_words
from wmprobe.tasks.formats.template_text import Filled, TemplateText
from wmprobe.tasks.formats.tokenizers import UnknownWordError, as_tokenizer
from wmprobe.tasks.rollouts.moves import Move
from wmprobe.tasks.verdicts import PathReply, Query
from wmprobe.text import composed

Naming = Literal["kept", "renamed"] | Mapping[Any, Any] | Sequence[str]


class KeptNames(Mapping[Symbol, int]):
    """Each symbol's token as a later step of an answer, for those that have just one."""

    def __init__(self, spellings: dict[Symbol, Spelling]) -> None:
        self.spellings = spellings

    def __getitem__(self, symbol: Symbol) -> int:
        spelling = self.spellings[symbol]
        # A space that other names include is this one's first token.
        size = len(spelling.later) + len(spelling.gap) - len(self.spellings[self.plainest].gap)
        if size > 1:
            raise NotApplicableError(
                f"This needs one token for each node, and the name {spelling.word!r} is "
                f"{size} tokens."
            )
        return spelling.later[0]

    def __contains__(self, symbol: object) -> bool:
        return symbol in self.spellings

    def __iter__(self) -> Iterator[Symbol]:
        return iter(self.spellings)

    def __len__(self) -> int:
        return len(self.spellings)

    @cached_property
    def plainest(self) -> Symbol:
        """A symbol with as few tokens as any between it and the one before."""
        return min(self.spellings, key=lambda symbol: len(self.spellings[symbol].gap))

    @cached_property
    def forms(self) -> dict[tuple[int, ...], Symbol]:
        return {form: symbol for symbol, own in self.spellings.items() for form in own.forms}


class Template(PromptFormat):
    """A prompt format such as ``"{source} {target} {answer} \\n"``.

    Args:
        template: Text with the fields ``{source}``, ``{target}``, ``{length}``, ``{edges}`` and
            ``{answer}``. What follows ``{answer}`` ends it; if nothing does, the end-of-text token.
            With a target and no ``{source}``, a prompt ends on the answer's first node.
        vocabulary: A mapping from word to token, a list of words, or a Hugging Face tokenizer.
        edge: One edge of ``{edges}``, with the fields ``{u}`` and ``{v}``.
        between: What stands between two edges: by default nothing, or a space if they would touch.
        step: What stands between the nodes of an answer.
        no_path: The answer where there is no path, if the model has one.
        names: ``kept`` writes each node as it prints. A mapping gives other words. ``renamed``
            draws one-token words for each example, and a list says which words those are.
        bos: Whether a prompt begins with the beginning-of-text token. By default, as the
            tokenizer does by itself.
        two_way: Whether a listed edge may be walked both ways.
    """

    def __init__(
        self,
        template: str,
        vocabulary: Any,
        *,
        edge: str = "{u} {v}",
        between: str | None = None,
        step: str = " ",
        no_path: str | None = None,
        names: Naming = "kept",
        bos: bool | None = None,
        two_way: bool = False,
    ) -> None:
        self.tokenizer = as_tokenizer(vocabulary)
        accented = self.tokenizer.accented
        self.text = TemplateText(
            template=accented(template),
            edge=accented(edge),
            between=between and accented(between),
            step=accented(step),
            no_path=no_path and accented(no_path),
        )
        if isinstance(names, str) and names not in ("kept", "renamed"):
            raise UserError(f"names is kept, renamed, a mapping or a list of words, not {names!r}.")
        if bos and self.tokenizer.bos is None and not self.tokenizer.prefix:
            raise UserError(
                "bos: the vocabulary has no beginning-of-text token that wmprobe knows. Write "
                "yours at the start of the template."
            )
        self.bos, self.lists_edges, self.two_way = bos, "edges" in self.text.fields, two_way
        self._given = (
            {composed(str(k)): str(v) for k, v in names.items()}
            if hasattr(names, "items")
            else None
        )
        self._speller = Speller(self.text, self.tokenizer)
        self._free: dict[int, Spelling] = {}
        if names != "kept" and self._given is None:
            self._free = self._default_names() if names == "renamed" else self._listed_names(names)
        self.free_names = tuple(self._free)
        self._free_forms = {form: token for token, own in self._free.items() for form in own.forms}

    def __repr__(self) -> str:
        return f"Template({self.text.template!r})"

    @property
    def end(self) -> int:  # type: ignore[override]
        return self._speller.end

    @property
    def stop(self) -> Collection[int]:
        return self._speller.stop

    @cached_property
    def no_path(self) -> int | None:  # type: ignore[override]
        return self._speller.no_path[0] if self._speller.no_path else None

    def word(self, token: int) -> str:
        return self.tokenizer.word(token)

    @cached_property
    def opening(self) -> list[int]:
        """For moves with no ``{source}``: the tokens before the first."""
        text, spaced = self.text.opening, " " in self.tokenizer.words
        return self._encode(Filled([text if spaced else text.rstrip(" ")]))[0]

    def says(self, word: str, token: int) -> bool:
        """Whether a word is exactly this token as a later step of an answer.

        Args:
            word: The text.
            token: Its number in the vocabulary.
        """
        try:
            return self._speller.spell(word).later == (token,)
        except UserError:
            return False

    def word_of(self, symbol: Symbol) -> str:
        """How a node with a kept name is written.

        Args:
            symbol: The node, or the label of a move.
        """
        if self._given is None:
            return self.tokenizer.accented(str(symbol))
        if composed(str(symbol)) not in self._given:
            raise UserError(f"names gives no word for the node {symbol!r}.")
        return self.tokenizer.accented(self._given[composed(str(symbol))])

    def names(self, symbols: Iterable[Symbol]) -> KeptNames:
        spellings: dict[Symbol, Spelling] = {}
        owners: dict[tuple[bool, tuple[int, ...]], Symbol] = {}
        for symbol in symbols:
            word = self.word_of(symbol)
            try:
                spellings[symbol] = own = self._speller.spell(word)
            except UnknownWordError as error:
                what = f"label {word!r}" if isinstance(symbol, Move) else f"node {symbol!r}"
                raise UserError(
                    f"The {what} has no token: the vocabulary lacks {error.word!r}. Is it "
                    "this model's vocabulary, and this graph's? If the model writes its nodes in "
                    "another way, give names a mapping."
                ) from error
            # A label never stands where a node does, so the two may be spelt alike.
            if (
                other := owners.setdefault((isinstance(symbol, Move), own.later), symbol)
            ) != symbol:
                raise UserError(
                    f"The nodes {other!a} and {symbol!a} have the same tokens. Give names a "
                    "mapping that tells them apart."
                )
        self._speller.check_apart(list(spellings.values()))
        return KeptNames(spellings)

    def write(
        self,
        query: Query | None,
        context: Sequence[Edge] | None,
        answer: Sequence[Symbol],
        names: Mapping[Symbol, int],
    ) -> Written:
        if self.text.begins_answer and query is not None and not len(answer):
            answer = [query.source]
        # How a separator is tokenised depends on what follows it, so a node is written there
        # and cut off again.
        following = names.plainest if isinstance(names, KeptNames) else next(iter(names))
        tokens, places = self._encode(self._fill(query, context, [*answer, following], names))
        *said, (cut, *_) = places["answer"]
        if not len(answer) and self.text.no_path is not None:
            refusal = self.whole(query, context, None, names)
            cut = next((place for place in range(cut) if tokens[place] != refusal[place]), cut)
        if self.text.begins_answer:
            places["source"] = said[:1]
        return Written(
            tokens=tokens[:cut],
            source=[place for own in places.get("source", ()) for place in own],
            target=[place for own in places.get("target", ()) for place in own],
            length=[place for own in places.get("length", ()) for place in own],
            edges=list(zip(places.get("u", ()), places.get("v", ()), strict=True)),
            answer=said,
        )

    def whole(
        self,
        query: Query | None,
        context: Sequence[Edge] | None,
        answer: Sequence[Symbol] | None,
        names: Mapping[Symbol, int],
    ) -> list[int]:
        filled = self._fill(query, context, answer or (), names)
        if answer is None:
            if self.text.no_path is None:
                raise NotApplicableError("This model has no answer that says there is no path.")
            filled.add(self.text.no_path)
        filled.add(self.text.ending)
        return [*self._encode(filled)[0], *self._speller.added_ending]

    def read(self, tokens: Sequence[int], names: Mapping[Symbol, int]) -> PathReply:
        if not self._renames(names):
            kept = names if isinstance(names, KeptNames) else self.names(names)
            return read_words(tokens, kept.forms, self._speller)
        owners = {token: symbol for symbol, token in names.items()}
        reply = read_words(tokens, self._free_forms, self._speller)

        def node(token: Any) -> Symbol:
            return owners[token] if token in owners else UnusedName(self.free_names.index(token))

        path = None if reply.path is None else list(map(node, reply.path))
        return PathReply(path, reply.well_formed, [(node(u), node(v)) for u, v in reply.steps])

    def answer_size(self, nodes: int) -> int:
        return self._speller.answer_size(nodes)

    def settings(self) -> dict[str, Any]:
        """The arguments, but for the vocabulary, that make this template again."""
        names = self._given or [own.word for own in self._free.values()] or "kept"
        keys = ("template", "edge", "between", "step", "no_path")
        own = {"names": names, "bos": self.bos, "two_way": self.two_way}
        return {key: getattr(self.text, key) for key in keys} | own

    def _renames(self, names: Mapping[Symbol, int]) -> bool:
        """A language model that is given new names can still be asked in real ones."""
        return bool(self._free) and not isinstance(names, KeptNames)

    def _fill(
        self,
        query: Query | None,
        context: Sequence[Edge] | None,
        answer: Sequence[Symbol],
        names: Mapping[Symbol, int],
    ) -> Filled:
        renames = self._renames(names)

        def word(symbol: Symbol) -> str:
            return self._free[names[symbol]].word if renames else self.word_of(symbol)

        values = {}
        for name in self.text.fields:
            if name in ("source", "target", "length"):
                if (value := getattr(query, name, None)) is None:
                    raise UserError(f"The template has {{{name}}}, which this task's queries lack.")
                values[name] = str(value) if name == "length" else word(value)
        edges = [(word(u), word(v)) for u, v in context or ()]
        return self.text.fill(values, edges, list(map(word, answer)))

    def _encode(self, filled: Filled) -> tuple[list[int], dict[str, list[list[int]]]]:
        """The tokens, and the positions of those that overlap each value."""
        tokens, spans = self.tokenizer.encode(filled.text, filled.values)
        prefix = list(self.tokenizer.prefix) if self.bos is not False else []
        if self.bos and not prefix and self.tokenizer.bos is not None:
            prefix = [self.tokenizer.bos]
        if tokens[: len(prefix)] == prefix:
            prefix = []
        starts, stops = [start for start, _ in spans], [stop for _, stop in spans]
        places = {
            role: [
                [len(prefix) + i for i in range(bisect_right(stops, a), bisect_left(starts, b))]
                for a, b in own
            ]
            for role, own in filled.spans.items()
        }
        for (a, b), (c, d) in pairwise(filled.values):
            if bisect_left(starts, b) > bisect_right(stops, c):
                raise UserError(
                    f"The tokenizer joins two nodes in one token in {filled.text[a:d]!r}. Is this "
                    "the model's tokenizer, and is the template spaced as its training text was?"
                )
        return [*prefix, *tokens], places

    def _listed_names(self, words: Iterable[Any]) -> dict[int, Spelling]:
        spellings = [self._speller.spell(self.tokenizer.accented(str(word))) for word in words]
        for own in spellings:
            if len(own.later) > 1:
                raise UserError(f"names: {own.word!r} is {len(own.later)} tokens, and must be one.")
        return {own.later[0]: own for own in spellings}

    def _default_names(self) -> dict[int, Spelling]:
        """Nouns for a language model. For another, every word that the template does not use."""
        taken = set(re.findall(r"\w+|\S", " ".join(self.text.fixed)))
        taken |= set(" ".join(self.text.fixed).split())
        words = NOUNS if self.tokenizer.is_language else self.tokenizer.plain_words()
        found = {}
        for word in words:
            if word not in taken and re.search(r"\w", word):
                try:
                    own = self._speller.spell(word)
                except UserError:
                    continue
                if len(own.later) == 1:
                    found[own.later[0]] = own
        if len(found) < 2:
            raise UserError("The vocabulary has no one-token words to rename nodes with.")
        return found
