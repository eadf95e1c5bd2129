"""A single file that the user names, as in ``--out FILE``, ``--plot`` and ``--save-graph``."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from wmprobe.errors import UserError
from wmprobe.storage.files import as_path, require_regular
from wmprobe.storage.kinds import KINDS
from wmprobe.storage.ledger import LEDGER_NAME, LOCK_NAME, OwnFiles, require_no_input

_WEIGHTS = (".safetensors", ".pt", ".pth", ".bin", ".ckpt", ".gguf")
_BESIDE_WEIGHTS = re.compile(
    r"(\w+_)?config\.json|(tokenizer|vocab|chat_template|spiece)\.\w+|merges\.txt|meta\.pkl"
    r"|(special_tokens_map|added_tokens|.*\.index)\.json"
)
"""What Hugging Face, peft and nanoGPT need to open the weights in the same folder."""
_STORED = (b'{\n "format": "wmprobe.', b'{"format": "wmprobe.qa-reply"')


def output_file(
    path: str | os.PathLike[str], *, overwrite: bool, inputs: Iterable[object] = ()
) -> Path:
    """Check, before the work is done, a file that the user named. Returns where to write.

    ``overwrite`` replaces no input, and no part of a model, a job, a study or saved replies.
    A link stays a link.
    """
    path = as_path(path, "The output file")
    try:
        require_regular(path)
        target = Path(os.path.realpath(path))
        require_no_input(path, inputs)
        if _is_reserved(target) or (path.exists() and _is_stored_work(target)):
            raise UserError(f"{path} holds a model or stored results. Choose another file.")
        if path.exists() and not overwrite:
            raise UserError(f"{path} already exists. Choose another file, or pass --overwrite.")
    except OSError as error:
        raise UserError(f"{path}: cannot write ({error.strerror}).") from error
    return target


def _is_reserved(path: Path) -> bool:
    """In a folder of ours, such a name would change how it is read, even if the file is new."""
    own = OwnFiles(path.parent)
    records = [kind.record for kind in KINDS.values()]
    if own.kinds and path.name in (LEDGER_NAME, LOCK_NAME, "replies.jsonl", *records):
        return True
    return path.name in own.listed() and bool({"checkpoint", "imported", "export"} & {*own.kinds})


def _is_stored_work(path: Path) -> bool:
    if path.suffix in _WEIGHTS or path.name == "graph-source.json":
        return True
    if _BESIDE_WEIGHTS.fullmatch(path.name) and any(
        other.suffix in _WEIGHTS for other in path.parent.iterdir()
    ):
        return True
    with path.open("rb") as file:
        return file.read(32).startswith(_STORED)
