"""The records of a JSON file, however it was laid out or saved."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wmprobe.errors import UserError
from wmprobe.text import decode, json_values

QUESTION_KEYS = ("question", "input_prompt", "prompt", "query")


@dataclass(frozen=True)
class Record:
    """One JSON object, with its keys in lower case, and its place for error messages."""

    fields: Mapping[str, Any]
    id: str
    place: str

    @property
    def question(self) -> str:
        """The text of the question, under any of its usual keys."""
        return self.text(QUESTION_KEYS)

    def text(self, keys: Sequence[str]) -> str:
        """The first of these fields. A null is empty, and a number or a list is its JSON."""
        for key in keys:
            if key in self.fields:
                value = self.fields[key]
                if isinstance(value, str):
                    return value
                if isinstance(value, dict) or (
                    isinstance(value, list) and any(isinstance(v, str | dict) for v in value)
                ):
                    raise UserError(f"{key!r} must be one text. Give each its own line.")
                return "" if value is None or value != value else json.dumps(value)
        raise UserError(f"No {keys[0]!r} key; found {', '.join(map(repr, self.fields)) or 'none'}.")

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this record in any user error raised within."""
        try:
            yield
        except UserError as error:
            raise UserError(f"{self.place}: {error}") from error


def read_records(path: Path | str) -> list[Record]:
    """Read JSON lines, a JSON list, or objects that map ids to records (NLGraph)."""
    records: list[Record] = []
    for line, value in json_values(_decode(Path(path)), where=str(path), strict=False):
        for name, entry in _entries(value):
            place = f"{path}, line {line}" + (f", record {name}" if name is not None else "")
            if not isinstance(entry, dict):
                raise UserError(
                    f"{place}: expected an object with a 'question', not {entry!r:.40}."
                )
            fields = {key.strip().lower(): field for key, field in entry.items()}
            if any(field not in (None, "") for field in fields.values()):
                own = fields.get("id", fields.get("index", name))
                records.append(Record(fields, str(len(records) if own is None else own), place))
    if not records:
        raise UserError(f"{path} holds no questions. Expected JSON lines with a 'question' key.")
    return records


def _decode(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot read ({error.strerror}).") from error
    return decode(data, where=str(path)).text


def _entries(value: Any) -> Iterator[tuple[object, Any]]:
    if isinstance(value, list):
        yield from enumerate(value)
    elif isinstance(value, dict) and all(isinstance(entry, dict) for entry in value.values()):
        yield from value.items()
    else:
        yield None, value
