"""Single files: written whole or not at all, and stating their format and its version."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wmprobe import __version__
from wmprobe.errors import UserError
from wmprobe.text import parse_json

if TYPE_CHECKING:
    import pandas as pd

PARTIAL_FILES = f".{'?' * 32}.partial"
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def as_path(value: object, what: str) -> Path:
    """A file or folder that the user named as the argument ``what``."""
    if not isinstance(value, str | os.PathLike):
        raise UserError(f"{what} must be a path, not {value!r:.80} ({type(value).__name__}).")
    if not (name := os.fsdecode(value)) or "\0" in name:
        raise UserError(f"{what} must be a path, not {name!r}.")
    return Path(name)


def write_atomic(path: Path, content: bytes | str) -> None:
    """Replace ``path`` whole or not at all, whatever stops the process or fills the disk."""
    write_together({path: content})


def write_together(files: Mapping[Path, bytes | str]) -> None:
    """Replace each file whole, and none of them until all are on the disk."""
    partials = {path: path.parent / f".{uuid.uuid4().hex}.partial" for path in files}
    try:
        for path, content in files.items():
            require_regular(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            with partials[path].open("wb") as file:
                file.write(encoded(content))
                file.flush()
                os.fsync(file.fileno())
        for path, partial in partials.items():
            partial.replace(path)
    except OSError as error:
        raise UserError(
            f"{path}: cannot write ({error.strerror}). What was saved before is intact."
        ) from error
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()


def encoded(content: bytes | str) -> bytes:
    """A file's name that is not UTF-8 reaches a page or a table with lone surrogates in it."""
    return content.encode(errors="replace") if isinstance(content, str) else content


def require_regular(path: Path) -> None:
    """Refuse a folder, a pipe or a device where a file is to be written."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a pipe or a device. Name an ordinary file.")


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"{path}: cannot read ({error.strerror}).") from error


def write_versioned(path: Path, kind: str, version: int, body: Mapping[str, Any]) -> None:
    """Write JSON that states its kind and format version."""
    write_atomic(path, versioned(kind, version, body))


def versioned(kind: str, version: int, body: Mapping[str, Any]) -> str:
    """The text that :func:`write_versioned` writes."""
    header = {"format": f"wmprobe.{kind}", "version": version, "wmprobe": __version__}
    return json.dumps({**header, **body}, indent=1) + "\n"


def read_versioned(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Read what :func:`write_versioned` wrote, in any version up to ``newest``."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot read ({error.strerror}).") from error
    body = parse_json(content, where=f"{path} is damaged")
    check_version(body, kind, newest, where=str(path))
    return body


@contextmanager
def as_damage(what: str, way_out: str) -> Iterator[None]:
    """Report a missing or ill-typed entry, met while stored data is read, as damage."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError) as error:
        cause = error if isinstance(error, UserError | OSError) else f"bad entry ({error!r})."
        raise UserError(f"{what} is damaged: {cause} {way_out}") from error


def check_version(header: Any, kind: str, newest: int, *, where: str) -> None:
    """Refuse another kind of file, or one from a release newer than this."""
    if not isinstance(header, dict) or header.get("format") != f"wmprobe.{kind}":
        raise UserError(f"{where} is damaged, or is not a wmprobe {kind} file.")
    version = header.get("version")
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{where} is damaged: it states no format version.")
    if version > newest:
        raise UserError(
            f"{where} has {kind} format {version}, newer than the {newest} that wmprobe "
            f"{__version__} reads. Upgrade wmprobe."
        )


def csv_text(table: "pd.DataFrame") -> str:
    """A table in which no cell or heading can run as a spreadsheet formula."""
    safe = table.astype(object).map(_inert).rename(columns=_inert)
    return safe.to_csv(index=False, lineterminator="\r\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write :func:`csv_text`."""
    write_atomic(path, csv_text(table))


def _inert(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def to_records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    """Rows as plain JSON values; NaN becomes null."""
    return json.loads(table.to_json(orient="records", double_precision=15, default_handler=str))
