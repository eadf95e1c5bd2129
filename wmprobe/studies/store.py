"""The folder of finished cells, which any number of studies and machines may share."""

import json
import platform
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from wmprobe import __version__
from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.storage import LOCK_NAME, as_path, read_versioned, write_atomic, write_versioned
from wmprobe.stored_tables import from_columns, to_columns
from wmprobe.studies.cell import Cell, CellResult, Job

RESULT_VERSION = 1
_LIBRARIES = (
    "networkx",
    "numpy",
    "pandas",
    "scikit-learn",
    "scipy",
    "torch",
    "transformer-lens",
    "transformers",
)


@dataclass(frozen=True)
class Store:
    """``root/KEY/`` holds a cell's ``files/`` and, once it has finished, its ``result.json``."""

    root: Path

    def has(self, cell: Cell) -> bool:
        """Whether the cell has finished."""
        return self._result(cell).is_file()

    def load(self, cell: Cell) -> CellResult:
        """A finished cell."""
        result = read_result(self._result(cell))
        if result.key != cell.key:
            raise UserError(f"{self._result(cell)} belongs to another cell. Delete its folder.")
        return result

    def reopen(self, cell: Cell) -> None:
        """Make a finished cell unfinished. Its files stay, and so does a copy of its result."""
        with self._held(cell):
            if self.has(cell):
                self._result(cell).replace(self._result(cell).with_name("outdated.json"))

    def compute(self, cell: Cell) -> str | None:
        """Finish a cell unless it is finished, and return why it failed, if it did.

        A failure comes back as text because not every exception survives the trip from a worker.
        """
        if not self.root.is_dir():
            return (
                f"The worker on {platform.node()} cannot see {self.root}. "
                "Put the store on a file system that all workers share."
            )
        log = self.root / cell.key / "failure.txt"
        try:
            with self._held(cell):
                if not self.has(cell):
                    self._run(cell)
                    log.unlink(missing_ok=True)
        except UserError as error:
            return str(error)
        except (Exception, SystemExit) as error:
            write_atomic(log, traceback.format_exc())
            return f"{type(error).__name__}: {error} (traceback in {log})"
        return None

    def _result(self, cell: Cell) -> Path:
        return self.root / cell.key / "result.json"

    @contextmanager
    def _held(self, cell: Cell) -> Iterator[None]:
        """Wait for any other study that is computing the same cell."""
        (self.root / cell.key / "files").mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / cell.key / LOCK_NAME):
            yield

    def _run(self, cell: Cell) -> None:
        # The function sees its config as the key saw it: tuples are lists, keys are strings.
        config = json.loads(json.dumps(dict(cell.config)))
        needs = {name: self.load(need) for name, need in cell.needs.items()}
        job = Job(
            config, cell.seed, cell.inputs, cell.options, needs, self.root / cell.key / "files"
        )
        start = time.perf_counter()
        tables = cell.run(job)
        body = {
            "key": cell.key,
            **cell.identity,
            "versions": _versions(),
            "seconds": time.perf_counter() - start,
            "tables": {name: to_columns(table) for name, table in tables.items()},
        }
        write_versioned(self._result(cell), "study-cell", RESULT_VERSION, body)


@checked
def read_result(path: str | Path) -> CellResult:
    """Open a finished cell of a study.

    Args:
        path: Its ``result.json``.

    Returns:
        Its ``tables`` by name, the ``folder`` of its files, and what made it: ``key``,
        ``function``, ``config``, ``seed``, ``inputs``, ``versions`` and ``seconds``.
    """
    path = as_path(path, "path")
    try:
        body = read_versioned(path, "study-cell", RESULT_VERSION)
        kinds = {"key": str, "function": str, "seed": int, "seconds": float}
        kinds |= dict.fromkeys(("config", "inputs", "versions"), dict)
        tables = {name: from_columns(columns) for name, columns in body["tables"].items()}
        return CellResult(
            **{name: kind(body[name]) for name, kind in kinds.items()},
            tables=tables,
            folder=path.parent / "files",
        )
    except UserError as error:
        raise UserError(f"{error} Deleting that file has the cell computed again.") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged ({error!r}). Deleting it has the cell computed again."
        ) from error


def _versions() -> dict[str, str]:
    versions = {"wmprobe": __version__, "python": platform.python_version()}
    return versions | {name: metadata.version(name) for name in _LIBRARIES}
