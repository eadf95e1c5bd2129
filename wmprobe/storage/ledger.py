"""Which files in a folder wmprobe wrote. No other is ever replaced or removed."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from wmprobe.errors import UserError
from wmprobe.storage.files import (
    PARTIAL_FILES,
    as_damage,
    encoded,
    file_digest,
    read_versioned,
    write_together,
    write_versioned,
)
from wmprobe.storage.kinds import KINDS, KindName

LOCK_NAME = ".lock"
DRAFT_NAME = ".replacement"
LEDGER_NAME, _LEDGER_VERSION = ".wmprobe-files", 1
_HEADER = re.compile(rb'"format":\s*"wmprobe\.')


def is_occupied(folder: Path) -> bool:
    """Whether a folder holds anything but wmprobe's own bookkeeping."""
    return folder.is_dir() and any(
        entry.name not in (LOCK_NAME, LEDGER_NAME, DRAFT_NAME) and not entry.match(PARTIAL_FILES)
        for entry in folder.iterdir()
    )


def require_no_input(path: Path, inputs: Iterable[object]) -> None:
    """Inputs may be anything that a caller was given: only those that name a file count."""
    for source in inputs:
        if isinstance(source, str | os.PathLike):
            with suppress(OSError):
                if path.samefile(os.path.expanduser(source)):  # noqa: PTH111
                    raise UserError(f"{path} is an input, and would be replaced. Write elsewhere.")


def _states_a_format(path: Path) -> bool:
    return path.suffix == ".json" and path.is_file() and bool(_HEADER.search(path.read_bytes()))


class OwnFiles:
    """The files that wmprobe wrote in a folder, and the ``kinds`` of output that they make up.

    A ledger gets each file's SHA-256 before the file is written, so a kill leaves none unrecorded
    and one that the user has changed since is the user's. JSON that states a wmprobe format is its
    own record. Whoever writes holds the folder, through ``OutputFolder``.
    """

    def __init__(self, folder: Path, *, inputs: Iterable[object] = ()) -> None:
        self.folder, self._inputs, ledger = folder, list(inputs), folder / LEDGER_NAME
        self.kinds = [
            name for name, kind in KINDS.items() if _states_a_format(folder / kind.record)
        ]
        self._marked: str | None = None
        if ledger.exists():
            with as_damage(str(ledger), "Delete it, and run again."):
                body = read_versioned(ledger, "files", _LEDGER_VERSION)
                self._digests = {Path(n).name: list(sums) for n, sums in body["files"].items()}
                self._marked = body.get("kind")
            there = [name for name in self._digests if (folder / name).exists()]
            self.kinds = self.kinds or [
                name
                for name, kind in KINDS.items()
                if kind.record in there or (there and name == self._marked)
            ]
        else:
            kinds = [KINDS[name] for name in self.kinds]
            found = [folder / n for kind in kinds for n in kind.named_in(folder, kind.unlisted)]
            self._digests = {path.name: [file_digest(path)] for path in found if path.is_file()}
        if not self.kinds and KINDS["seeds"].named_in(folder, KINDS["seeds"].parts):
            self.kinds = ["seeds"]

    def owns(self, name: str) -> bool:
        """Whether the file is there, and is ours."""
        path = self.folder / name
        if name in self._digests:
            return path.is_file() and file_digest(path) in self._digests[name]
        return _states_a_format(path)

    def require_room(self, names: Iterable[str]) -> None:
        """Refuse if writing these would replace an input, or a file that is not ours."""
        for name in names:
            path = self.folder / name
            require_no_input(path, self._inputs)
            if os.path.lexists(path) and not self.owns(name):
                edited = "has changed since wmprobe wrote it"
                cause = edited if name in self._digests else "is not a file that wmprobe wrote"
                raise UserError(
                    f"{path} {cause}, and would be replaced. Move it, or choose another folder."
                )

    def mark(self, kind: KindName) -> None:
        """Put on record what is being written here, so that even a part of it is known."""
        self.kinds, self._marked = [kind], kind
        self.write({})

    def write(self, files: Mapping[str, bytes | str]) -> dict[str, str]:
        """Write files by name, all or none, and return the SHA-256 of each."""
        contents = {name: encoded(content) for name, content in files.items()}
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items()}
        there = {n: file_digest(self.folder / n) for n in files if (self.folder / n).is_file()}
        changed = [name for name in files if there.get(name) != digests[name]]
        self.require_room(changed)
        self._digests = {n: sums for n, sums in self._digests.items() if (self.folder / n).exists()}
        self._digests |= {n: sorted({digests[n], there.get(n, digests[n])}) for n in files}
        body = {"kind": self._marked, "files": self._digests}
        write_versioned(self.folder / LEDGER_NAME, "files", _LEDGER_VERSION, body)
        write_together({self.folder / name: contents[name] for name in changed})
        return digests

    def remove(self, names: Iterable[str]) -> None:
        """Remove those of the files that are ours."""
        for name in filter(self.owns, list(names)):
            require_no_input(self.folder / name, self._inputs)
            (self.folder / name).unlink()

    def listed(self, *, but: Collection[str] = ()) -> list[str]:
        """The names in the ledger."""
        return [name for name in self._digests if name not in but]

    def parts(self) -> list[Path]:
        """The subfolders that belong to what this folder holds."""
        kinds = [KINDS[name] for name in self.kinds]
        found = [self.folder / n for kind in kinds for n in kind.named_in(self.folder, kind.parts)]
        return [path for path in found if path.is_dir() and not path.is_symlink()]

    def everything(self) -> Iterator[Path]:
        """All our files here and in the parts. Those that say which are ours come last."""
        for part in self.parts():
            yield from OwnFiles(part).everything()
        if {"job", "pretrained"} & set(self.kinds):
            results = sorted(self.folder.glob("results/*.json"))
            yield from (p for p in results if p.name.count(".") == 2 and _states_a_format(p))
        records = [KINDS[name].record for name in self.kinds]
        yield from (self.folder / n for n in (*self.listed(but=records), *records) if self.owns(n))
        yield from self.folder.glob(LEDGER_NAME)
