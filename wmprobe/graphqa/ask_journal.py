"""Replies on disk, a JSON line each, written as they arrive."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wmprobe.errors import UserError
from wmprobe.graphqa.backends import Reply
from wmprobe.graphqa.backends.base import ANSWERED
from wmprobe.storage import check_version
from wmprobe.text import parse_json

JOURNAL_VERSION = 2
_OPTIONAL = {"reasoning": str, "sent": dict, "system_fingerprint": str, "log_odds": float}


def read_replies(path: Path) -> dict[str, Reply]:
    """The saved replies by key. A last line that a crash left unfinished is not one."""
    replies: dict[str, Reply] = {}
    if not path.exists():
        return replies
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.endswith(b"\n") and line.strip():
                    key, reply = _parse(line, f"{path}, line {number}")
                    replies[key] = reply
    except OSError as error:
        raise UserError(f"{path}: cannot read ({error.strerror}).") from error
    return replies


def _parse(line: bytes, where: str) -> tuple[str, Reply]:
    damaged = UserError(f"{where} is damaged. Delete that line to have it asked again.")
    try:
        record = parse_json(line, where=where)
    except UserError:
        raise damaged from None
    check_version(record, "qa-reply", JOURNAL_VERSION, where=where)
    texts = all(isinstance(record.get(name), str) for name in ("key", "response"))
    if not texts or record.get("status") not in (*ANSWERED, "too_long", "filtered"):
        raise damaged
    counts = record.get("prompt_tokens"), record.get("reply_tokens")
    more: dict[str, Any] = {name: record.get(name) for name in _OPTIONAL}
    if not all(isinstance(more[name], kind | None) for name, kind in _OPTIONAL.items()):
        raise damaged
    return record["key"], Reply(record["response"], record["status"], *counts, **more)


def drop_unfinished_line(path: Path) -> None:
    """Make a journal safe to append to."""
    if path.exists() and not (content := path.read_bytes()).endswith(b"\n"):
        os.truncate(path, content.rfind(b"\n") + 1)


def append_reply(path: Path, key: str, reply: Reply, about: Mapping[str, Any]) -> None:
    """Add a reply, and return only once it is on the disk."""
    record = {
        "format": "wmprobe.qa-reply",
        "version": JOURNAL_VERSION,
        "key": key,
        **about,
        "response": reply.text,
        "status": reply.status,
        "prompt_tokens": reply.prompt_tokens,
        "reply_tokens": reply.reply_tokens,
        **{name: getattr(reply, name) for name in _OPTIONAL},
    }
    try:
        with path.open("ab") as file:
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise UserError(
            f"{path}: cannot write ({error.strerror}). The replies saved before are intact."
        ) from error
