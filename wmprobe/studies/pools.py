"""Where cells run: in local processes, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from wmprobe.errors import UserError
from wmprobe.studies.cell import Cell
from wmprobe.studies.store import Store
from wmprobe.workers import process_pool

Submit = Callable[[Cell], "Future[str | None]"]
"""Starts a cell. The future holds why it failed, or None."""

_CONNECT_SECONDS = 15


@contextmanager
def local_pool(store: Store, workers: int) -> Iterator[Submit]:
    """Processes on this machine."""
    with process_pool(workers) as submit:
        yield lambda cell: submit(store.compute, cell)


@contextmanager
def dask_pool(store: Store, address: str, say: Callable[[str], None]) -> Iterator[Submit]:
    """The workers of a running scheduler, which gives a dead worker's cell to another."""
    try:
        from distributed import Client
    except ImportError as error:
        raise UserError("A scheduler needs Dask: pip install 'wmprobe[dask]'.") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with "
            "`dask scheduler`, and pass the address that it prints."
        ) from error
    with client:
        if not client.nthreads():
            say("The scheduler has no workers yet. Cells start when one joins.")
        executor = client.get_executor(pure=False)
        yield lambda cell: executor.submit(store.compute, cell)
