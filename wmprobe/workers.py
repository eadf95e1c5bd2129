"""Worker processes that share the cores out, and end when their parent does."""

import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def usable_cores() -> int:
    """The cores that this process may use, within any container's limit."""
    return int(cpu_count())


@contextmanager
def process_pool(workers: int) -> Iterator[Callable[..., "Future[Any]"]]:
    """Yields ``submit(function, *arguments)``. An error in the block kills the workers.

    A process outlives its tasks, so that a model is loaded once. Each has an executor to itself:
    when one dies, as it does when memory runs out, only its own task fails, with
    ``BrokenProcessPool``.
    """
    idle: SimpleQueue[ProcessPoolExecutor] = SimpleQueue()
    started: list[ProcessPoolExecutor] = []

    def add_process() -> None:
        started.append(_process(of=workers))
        idle.put(started[-1])

    def compute(*call: Any) -> Any:
        process = idle.get()
        broken = False
        try:
            return process.submit(*call).result()
        except BrokenProcessPool:
            broken = True
            raise
        finally:
            add_process() if broken else idle.put(process)

    for _ in range(workers):
        add_process()
    feeders = ThreadPoolExecutor(workers)
    interrupted = True
    try:
        yield lambda *call: feeders.submit(compute, *call)
        interrupted = False
    finally:
        feeders.shutdown(wait=False, cancel_futures=True)
        for process in started:
            process.shutdown(kill_workers=interrupted)


def _process(*, of: int) -> ProcessPoolExecutor:
    """One process, with its share of the cores among ``of`` workers."""
    # Between two tasks loky replaces a worker that has grown by 300 MB, and warns of a leak. No
    # task is lost, and a larger model than the last is enough to cause it.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
    threads = os.environ.get("OMP_NUM_THREADS", str(max(1, usable_cores() // of)))
    environment = {name: os.environ.get(name, threads) for name in _THREAD_VARIABLES}
    return ProcessPoolExecutor(1, initializer=_start, initargs=(os.getpid(),), env=environment)


def _start(parent: int) -> None:
    """Keep a worker off stdout, which holds the result, and end it when its parent is killed."""

    def watch() -> None:
        # On Windows a process keeps its parent's id for good, so os.getppid() would not tell.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        os._exit(1)

    os.dup2(2, 1)
    sys.stdout = sys.stderr
    threading.Thread(target=watch, daemon=True).start()
