"""Put a finished draft in the place of what a folder held.

The draft's name says how far that has gone, so after a kill the next command that opens the folder
finishes it. Only renames and removals remain by then, which need no room on the disk.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from wmprobe.errors import UserError
from wmprobe.storage.files import PARTIAL_FILES, as_path
from wmprobe.storage.ledger import DRAFT_NAME, LOCK_NAME, OwnFiles

_WHOLE, _MOVING = f"{DRAFT_NAME}-whole", f"{DRAFT_NAME}-moving"
_DEEPEST_PART = 2
"""A checkpoint lies in a job, which may lie in a job over seeds."""


def replace_with_draft(folder: Path, inputs: Iterable[object]) -> None:
    """The caller holds the folder. Nothing is removed if a file of the user's is in the way."""
    for name in _files_in(folder / DRAFT_NAME):
        target = _target(folder, name)
        if os.path.lexists(target) and not name.name.startswith("."):
            OwnFiles(target.parent, inputs=inputs).require_room([name.name])
    _finish(folder, begin=True)


def input_folder(folder: object, what: str = "folder") -> Path:
    """A folder of wmprobe's that is about to be read, with no replacement half done."""
    path = as_path(folder, what)
    absolute = Path(os.path.abspath(path))  # noqa: PTH100
    for place in (absolute, *absolute.parents[:_DEEPEST_PART]):
        if any(os.path.lexists(place / name) for name in (_WHOLE, _MOVING)):
            with FileLock(place / LOCK_NAME):
                _finish(place, begin=False)
    return path


def _finish(folder: Path, *, begin: bool) -> None:
    whole, moving = folder / _WHOLE, folder / _MOVING
    try:
        if begin:
            (folder / DRAFT_NAME).rename(whole)
        if whole.exists():
            _clear(folder)
            whole.rename(moving)
        if moving.exists():
            for name in _files_in(moving):
                target = _target(folder, name)
                target.parent.mkdir(parents=True, exist_ok=True)
                (moving / name).replace(target)
            shutil.rmtree(moving)
    except OSError as error:
        raise UserError(
            f"{folder}: cannot put the new files in place ({error.strerror}). Nothing is lost: "
            "once that is mended, run the command again."
        ) from error


def _clear(folder: Path) -> None:
    old = [_target(folder, path.relative_to(folder)) for path in OwnFiles(folder).everything()]
    for path in old:
        path.unlink()
    for part in sorted({path.parent for path in old} - {folder}, reverse=True):
        (part / LOCK_NAME).unlink(missing_ok=True)
        with suppress(OSError):  # It stays if the user has files in it.
            part.rmdir()


def _files_in(draft: Path) -> list[Path]:
    if draft.is_symlink():
        raise UserError(f"{draft} is a link, which wmprobe did not make. Remove it.")
    files = (path for path in draft.rglob("*") if path.is_file() and not path.match(PARTIAL_FILES))
    return sorted(path.relative_to(draft) for path in files if path.name != LOCK_NAME)


def _target(folder: Path, name: Path) -> Path:
    """A folder may come from anyone, so nothing outside it is touched through a link."""
    for part in (folder / parent for parent in name.parents[:-1]):
        if part.is_symlink() or part.is_file():
            raise UserError(f"{part} is a link or a file, where wmprobe needs a folder. Move it.")
    return folder / name
