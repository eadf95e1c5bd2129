"""The one owner of output folders."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.storage.files import PARTIAL_FILES
from wmprobe.storage.kinds import KINDS, KindName
from wmprobe.storage.ledger import DRAFT_NAME, LOCK_NAME, OwnFiles, is_occupied, require_no_input
from wmprobe.storage.replacing import input_folder, replace_with_draft

Begun = TypeVar("Begun")


class OutputFolder:
    """A folder that a command is about to write.

    Making one only checks: a folder of another kind is refused, and so is one of this kind unless
    a flag says what to do with it. Check all other input next, and write inside :meth:`held`.
    ``inputs`` are what the command was given, of which no file is ever replaced.
    """

    @checked
    def __init__(
        self,
        out: object,
        kind: KindName,
        *,
        resume: bool = False,
        overwrite: bool = False,
        inputs: Iterable[object] = (),
    ) -> None:
        flags = {"resume": resume, "overwrite": overwrite}
        if resume and overwrite:
            raise UserError("Choose either to resume or to overwrite.")
        self.path = input_folder(out, "The output folder")
        self._name, self._kind, self.inputs = kind, KINDS[kind], list(inputs)
        self._flag = next((name for name, value in flags.items() if value), None)
        self._resumes = resume or not self._kind.flags
        self._draft, self._place = self.path / DRAFT_NAME, self.path
        with self._usable():
            self._check()

    def _check(self) -> None:
        path, kind = self.path, self._kind
        if path.exists() and not path.is_dir():
            raise UserError(f"{path} is a file, which wmprobe cannot use as an output folder.")
        own = OwnFiles(path)
        for other in (KINDS[name] for name in own.kinds if name != self._name):
            raise UserError(
                f"{path} already exists, and holds no {kind.noun} but the {other.noun} that "
                f"`{other.command}` wrote. Choose another folder."
            )
        if not is_occupied(path):
            return
        if not own.kinds and self._flag not in kind.among_others:
            if self._flag == "resume":
                raise UserError(
                    f"Cannot resume {path}: it has no {kind.record}, so no {kind.noun} began there."
                )
            raise UserError(
                f"{path} already exists, is not empty and holds no {kind.noun}. "
                "Choose another folder."
            )
        if kind.flags and not self._flag:
            flags = " or ".join(f"--{flag}" for flag in kind.flags)
            raise UserError(
                f"{path} already exists and is not empty. Choose another folder, or pass {flags}."
            )
        if self._flag == "overwrite":
            for file in own.everything():
                require_no_input(file, self.inputs)

    def require_room(self, files: Iterable[str] = (), *, parts: Iterable[str] = ()) -> None:
        """Refuse, before long work, a file or a subfolder that is in the way and is not ours."""
        own = OwnFiles(self.path, inputs=self.inputs)
        own.require_room([self._kind.record, *files])
        for part in (self.path / name for name in parts):
            linked = part.is_symlink() and self._flag == "overwrite"
            another = OwnFiles(part).kinds and part not in own.parts() and not part.is_symlink()
            if linked or another or part.is_file():
                raise UserError(
                    f"{part} is no part of an earlier {self._kind.noun} in that folder, and would "
                    "be replaced. Move it, or choose another folder."
                )

    def begun(self, read: Callable[[Path], Begun]) -> Begun | None:
        """What ``read`` makes of the work that is to be resumed, if there is any.

        ``read`` refuses work that this command contradicts. An overwrite that was cut short is
        tried first, and then what it was to replace. :meth:`held` goes on with the one accepted.
        """
        refusals = []
        for place in (self._draft, self.path) if self._resumes else ():
            if self._name in OwnFiles(place).kinds and (place / self._kind.record).exists():
                try:
                    found = read(place)
                except UserError as refusal:
                    refusals.append(refusal)
                else:
                    self._place = place
                    return found
        if refusals:
            raise refusals[0]
        return None

    @contextmanager
    def held(self, read: Callable[[Path], object] | None = None) -> Iterator[OwnFiles]:
        """Hold the folder against other runs, and give the place to write in.

        That is a draft wherever something is to be replaced or cannot be resumed. It takes the
        place of the old when the block ends without an error. ``read`` is that of :meth:`begun`,
        which runs again here, since another run may have written meanwhile.
        """
        with self._locked():
            self._check()
            if read:
                self.begun(read)
            resumable = "resume" in self._kind.flags
            replaces = self._flag == "overwrite" and any(OwnFiles(self.path).everything())
            if self._kind.flags and not self._resumes:
                shutil.rmtree(self._draft, ignore_errors=True)
                self._place = self._draft if replaces or not resumable else self.path
            for leftover in self._place.glob(PARTIAL_FILES):
                leftover.unlink()
            try:
                own = OwnFiles(self._place, inputs=self.inputs)
                own.mark(self._name)
                yield own
                if self._place == self._draft:
                    replace_with_draft(self.path, self.inputs)
            finally:
                if not (resumable and (self._draft / self._kind.record).exists()):
                    shutil.rmtree(self._draft, ignore_errors=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The lock ends with its process."""
        lock = FileLock(self.path / LOCK_NAME, timeout=0)
        with self._usable():
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _usable(self) -> Iterator[None]:
        try:
            yield
        except Timeout as error:
            raise UserError(
                f"{self.path} is in use by another run. Choose another folder."
            ) from error
        except OSError as error:
            raise UserError(
                f"{self.path}: cannot use as an output folder ({error.strerror})."
            ) from error
