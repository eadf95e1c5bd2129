"""Text to someone else's tokens, each with the characters that it covers."""

import json
import re
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Any
from unicodedata import normalize

from wmprobe.errors import UserError

Span = tuple[int, int]
"""A start and a stop, in characters."""

_MARKER = re.compile(r"<.+>|\[.+\]|PAD|BOS|SOS|EOS|UNK|END")
_END_MARKER = re.compile(r"[<\[|]*(eos|/s|end|endoftext)[|\]>]*", re.IGNORECASE)
_START_MARKER = re.compile(r"[<\[|]+(bos|sos|s|start)[|\]>]+|BOS|SOS", re.IGNORECASE)
_FEWEST_WORDS_OF_A_LANGUAGE = 10_000


class UnknownWordError(UserError):
    """Some text has no token."""

    def __init__(self, word: str) -> None:
        super().__init__(f"The vocabulary has no token for {word!r}.")
        self.word = word


class Tokenizer(ABC):
    """What a template needs of a vocabulary or a tokenizer."""

    words: Mapping[str, int]
    bos: int | None = None
    eos: int | None = None
    prefix: Sequence[int] = ()
    """The tokens that the tokenizer itself puts before every text."""

    @abstractmethod
    def encode(self, text: str, names: Sequence[Span] = ()) -> tuple[list[int], list[Span]]:
        """The tokens of exactly this text, and where each stands in it. ``names`` says where its
        nodes stand, in order: a table of words joins none to a neighbouring word."""

    @abstractmethod
    def word(self, token: int) -> str:
        """The text of one token."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What :func:`tokenizer_from_json` reads."""

    @cached_property
    def size(self) -> int:
        """The least ``d_vocab`` of a model that has every token."""
        return max(self.words.values()) + 1

    @property
    def plain_size(self) -> int:
        """The same without markers: a tokenizer often has a ``<pad>`` that its model lacks."""
        return (
            max((t for word, t in self.words.items() if not _MARKER.fullmatch(word)), default=0) + 1
        )

    @property
    def is_language(self) -> bool:
        """Whether this looks made for a natural language, and not for one task."""
        return len(self.words) >= _FEWEST_WORDS_OF_A_LANGUAGE

    def accented(self, text: str) -> str:
        """The text with its accents composed or decomposed, whichever takes fewer tokens."""

        def spelt(word: str) -> str:
            sizes = {}
            for form in dict.fromkeys([normalize("NFC", word), normalize("NFD", word), word]):
                with suppress(UnknownWordError):
                    sizes[form] = len(self.encode(form)[0])
            return min(sizes, key=sizes.__getitem__, default=word)

        return text if text.isascii() else re.sub(r"[^{}]+", lambda part: spelt(part[0]), text)

    def plain_words(self) -> list[str]:
        """The text of each token that is no marker such as ``<pad>``, in their order."""
        tokens = sorted(token for word, token in self.words.items() if not _MARKER.fullmatch(word))
        return [self.word(token).strip() for token in tokens]


class WordVocabulary(Tokenizer):
    """A table from word to token. Text is cut at spaces, and round punctuation where it must be.

    A space is a token only if the table has it. A table of single characters spells everything.
    """

    def __init__(self, words: Mapping[Any, Any]) -> None:
        for word, token in words.items():
            if not isinstance(token, Integral) or isinstance(token, bool) or int(token) < 0:
                raise UserError(
                    f"A vocabulary gives each word a token number, but {word!r} has {token!r:.60}."
                )
        if not words:
            raise UserError("The vocabulary is empty.")
        self.words = {str(word): int(token) for word, token in words.items()}
        self._texts = {token: word for word, token in reversed(self.words.items())}
        self._longest = max(map(len, self.words))
        self.spells = not any(
            len(word) > 1 and word.isalnum() and not _MARKER.fullmatch(word) for word in self.words
        )
        self.bos, self.eos = (
            next((token for word, token in self.words.items() if marker.fullmatch(word)), None)
            for marker in (_START_MARKER, _END_MARKER)
        )
        if self.eos is not None and not _MARKER.fullmatch(self._texts[self.eos]):
            self.eos = None

    def encode(self, text: str, names: Sequence[Span] = ()) -> tuple[list[int], list[Span]]:
        tokens, spans, start = [], [], 0
        while start < len(text):
            if text[start] == " " and " " not in self.words:
                start += 1
                continue
            stop = self._longest_word(text, start, _reach(text, start, names))
            tokens.append(self.words[text[start:stop]])
            spans.append((start, stop))
            start = stop
        return tokens, spans

    def _longest_word(self, text: str, start: int, reach: int) -> int:
        for stop in range(min(reach, start + self._longest), start, -1):
            if text[start:stop] in self.words:
                inside_a_word = stop < len(text) and text[stop - 1 : stop + 1].isalnum()
                if self.spells or not inside_a_word:
                    return stop
        raise UnknownWordError(re.split(r"(?<=.)\s", text[start:], maxsplit=1, flags=re.DOTALL)[0])

    def word(self, token: int) -> str:
        return self._texts.get(token, f"[token {token}]")

    def to_json(self) -> dict[str, Any]:
        return {"words": self.words}


def _reach(text: str, start: int, names: Sequence[Span]) -> int:
    """How far a word that begins at ``start`` may go. It may hold a name and fixed text that
    touches it, as ``>6`` does, but no second name, and no word beyond a space."""
    own = bisect_right(names, start, key=lambda span: span[1])
    if own == len(names):
        return len(text)
    begins, ends = names[own]
    if start < begins - 1 and text[begins - 1].isspace():
        return begins
    if text[ends : ends + 1].isspace():
        return ends
    return names[own + 1][0] if own + 1 < len(names) else len(text)


class SubwordTokenizer(Tokenizer):
    """A Hugging Face tokenizer, held as the JSON that the ``tokenizers`` library defines it by."""

    def __init__(self, definition: str, *, bos: int | None = None, eos: int | None = None) -> None:
        import tokenizers

        try:
            self._backend = tokenizers.Tokenizer.from_str(definition)
        except Exception as error:  # The library raises nothing narrower.
            raise UserError(f"This is not a Hugging Face tokenizer ({error}).") from error
        self._backend.no_truncation()
        self._backend.no_padding()
        self.words, self.bos, self.eos = self._backend.get_vocab(), bos, eos
        self._unknown = getattr(self._backend.model, "unk_token", None)

    @cached_property
    def prefix(self) -> Sequence[int]:  # type: ignore[override]
        word = next(filter(None, self.plain_words() if not self.is_language else "a"), "")
        encoded = self._backend.encode(word)
        own = [place for place, part in enumerate(encoded.sequence_ids) if part is not None]
        return encoded.ids[: own[0]] if own else ()

    def encode(self, text: str, names: Sequence[Span] = ()) -> tuple[list[int], list[Span]]:
        try:
            encoded = self._backend.encode(text, add_special_tokens=False)
        except Exception as error:  # A word-level tokenizer with no token for unknown words.
            unknown = (word for word in text.split() if word not in self.words)
            raise UnknownWordError(next(unknown, text)) from error
        spans = list(encoded.offsets)
        for place, token in enumerate(encoded.ids):
            piece, (start, stop) = self._backend.id_to_token(token), spans[place]
            if piece == self._unknown and text[start:stop] != piece:
                raise UnknownWordError(text[start:stop])
            # SentencePiece adds a space before a text, and gives it the first character's place.
            if piece in ("▁", "Ġ") and text[start:stop].strip():
                spans[place] = (start, start)
        return encoded.ids, spans

    def word(self, token: int) -> str:
        piece = self._backend.id_to_token(token)
        if piece is None:
            return f"[token {token}]"
        text = self._backend.decode([token], skip_special_tokens=False)
        return f" {text}" if piece.startswith("▁") and not text.startswith((" ", "▁")) else text

    def to_json(self) -> dict[str, Any]:
        return {"tokenizer": json.loads(self._backend.to_str()), "bos": self.bos, "eos": self.eos}


def tokenizer_from_json(body: Mapping[str, Any]) -> Tokenizer:
    if "words" in body:
        return WordVocabulary(body["words"])
    return SubwordTokenizer(json.dumps(body["tokenizer"]), bos=body["bos"], eos=body["eos"])


def as_tokenizer(given: Any) -> Tokenizer:
    """From a mapping of word to token, a list of words, or a Hugging Face tokenizer."""
    if isinstance(given, Tokenizer):
        return given
    if isinstance(given, Mapping):
        return WordVocabulary(given)
    if isinstance(given, list | tuple):
        for word, times in Counter(map(str, given)).items():
            if times > 1 and not _MARKER.fullmatch(word) and word:
                raise UserError(
                    f"The vocabulary lists {word!r} {times} times, so its token is unclear. Give "
                    "a mapping from word to token."
                )
        return WordVocabulary({str(word): token for token, word in enumerate(given)})
    backend = getattr(given, "backend_tokenizer", given)
    if hasattr(backend, "to_str"):
        bos, eos = (getattr(given, f"{name}_token_id", None) for name in ("bos", "eos"))
        return SubwordTokenizer(backend.to_str(), bos=bos, eos=eos)
    if hasattr(given, "get_vocab"):
        raise UserError(
            f"The tokenizer {type(given).__name__} gives no character offsets. Load its fast "
            "version or, if each token is a word or a character, pass tokenizer.get_vocab()."
        )
    raise UserError(
        "A vocabulary is a mapping from word to token, a list of words or a Hugging Face "
        f"tokenizer, not a {type(given).__name__}."
    )
