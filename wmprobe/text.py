"""The text in a user's file, and the JSON in that text."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from bs4 import UnicodeDammit

from wmprobe.errors import UserError

MAX_NESTING = 100
_STRING = re.compile(rb'"(?>(?:[^"\\]++|\\.)*)"?')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class Decoded(NamedTuple):
    text: str
    encoding: str


def decode(
    data: bytes,
    *,
    where: str,
    encoding: str | None = None,
    legacy: str = "windows-1252",
    advice: str = "Save it as UTF-8.",
) -> Decoded:
    """Text with line feeds and no byte-order mark.

    Args:
        data: The file's bytes.
        where: The file's name, for the error.
        encoding: By default that of the byte-order mark, or else UTF-8, or else ``legacy``.
        legacy: The one other encoding to consider.
        advice: The way out that the error offers.
    """
    if encoding is None:
        found = UnicodeDammit(data or b" ", user_encodings=["utf-8", legacy])
        # When both fail the library goes on to guess, and its guesses are often wrong.
        is_legacy = found.original_encoding == legacy.lower()
        encoding = found.detector.sniffed_encoding or (legacy if is_legacy else "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        before = data[: getattr(error, "start", 0)].decode(encoding, "replace")
        raise UserError(
            f"{where}, line {before.count(chr(10)) + 1}: not {encoding} text. "
            f"The file is binary or damaged, or in another encoding. {advice}"
        ) from error
    return Decoded(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), encoding)


def composed(name: str) -> str:
    """The one spelling (Unicode's NFC) of a name whose accents may be separate characters."""
    return unicodedata.normalize("NFC", name)


def check_nesting(depth: int, where: str) -> None:
    """Refuse a document that nests so deep that code which follows it could exhaust the stack."""
    if depth > MAX_NESTING:
        raise UserError(
            f"{where}: nested deeper than the limit of {MAX_NESTING} levels. "
            "Is this the right file?"
        )


def bracket_depths(data: bytes) -> np.ndarray:
    """How many brackets and braces are open after each one that stands outside double quotes."""
    brackets = np.frombuffer(_STRING.sub(b"", data).translate(None, _NOT_BRACKETS), np.uint8)
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    return (opens.astype(np.int8) * 2 - 1).cumsum(dtype=np.int32)


def json_values(text: str, *, where: str, **options: Any) -> Iterator[tuple[int, Any]]:
    """Successive JSON values, each with its first line's number.

    Commas may stand between them, and so may the marks and padding of files that were joined.
    ``options`` are those of ``json.JSONDecoder``.
    """
    check_nesting(bracket_depths(text.encode(errors="replace")).max(initial=0), where)
    decoder, space = json.JSONDecoder(**options), re.compile(r"[\s,\ufeff\x1a\x00]*")
    position, counted, line = 0, 0, 1
    while (gap := space.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", counted, gap.end())
        counted = gap.end()
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except ValueError as error:
            raise UserError(
                f"{where}, line {getattr(error, 'lineno', line)}: not valid JSON "
                f"({getattr(error, 'msg', error)}). Is the file damaged or cut short?"
            ) from error
        yield line, value


def parse_json(content: str | bytes, *, where: str, **options: Any) -> Any:
    """The one JSON value in a text or a file's bytes; see :func:`json_values`."""
    text = content if isinstance(content, str) else decode(content, where=where).text
    values = json_values(text, where=where, **options)
    if (first := next(values, None)) is None:
        raise UserError(f"{where}: not valid JSON (it is empty). Is the file cut short?")
    if second := next(values, None):
        raise UserError(f"{where}, line {second[0]}: not valid JSON (a second value). Keep one.")
    return first[1]


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An ``object_pairs_hook``: JSON and YAML parsers keep the last of two equal keys, silently."""
    body: dict[str, Any] = {}
    for key, value in pairs:
        if key in body:
            raise ValueError(f"the key {key!r:.80} appears twice")
        body[key] = value
    return body
