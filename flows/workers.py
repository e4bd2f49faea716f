"""The local worker processes, which the standard library's ProcessPoolExecutor runs.

An executor fails all of its work when one of its processes dies. So each worker has an executor to itself, and a death
costs only that worker's job.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor, wait
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Self

from dynacam.flows.attempt import Stopped, WorkerError, attempt
from dynacam.flows.display import Display
from dynacam.pipeline.building.job import Job, WorkerContext
from dynacam.pipeline.cores import available_cores

_REPORT_EVERY_S = 0.1
_reports: Connection
"""In a worker process: its end of the pipe for progress."""


def share_cores(workers: int | None, jobs: int) -> tuple[int, int]:
    """Decide how many workers to start, and how many threads each gets."""
    cores = available_cores()
    workers = min(workers or min(cores, max(cores // 4, 2)), jobs)
    return workers, max(cores // workers, 1)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _prepare_process(threads: int, reports: Connection) -> None:
    """Set a new worker up. It inherits its pipe, because sending one with a job fails noisily if the worker ends."""
    global _reports
    _reports = reports
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Libraries that are imported later size their thread pools by this.
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS="1")
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _work(job: Job, threads: int, out: Path) -> None:
    last = 0.0

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() > last + _REPORT_EVERY_S:
            last = time.monotonic()
            _reports.send((stage, done, total))

    attempt(job, WorkerContext(threads, progress), out)


class _Worker:
    """One process, and the pipe on which it reports its progress."""

    def __init__(self, threads: int, out: Path) -> None:
        self._threads, self._out = threads, out
        self.reports, their_end = multiprocessing.Pipe(duplex=False)
        spawning = multiprocessing.get_context("spawn")
        self.executor = ProcessPoolExecutor(1, spawning, _prepare_process, (threads, their_end))

    def begin(self, job: Job) -> Future[None]:
        return self.executor.submit(_work, job, self._threads, self._out)


class Workers:
    """Processes that live as long as the build, so that each loads its models once."""

    def __init__(self, out: Path, jobs: Sequence[Job], count: int, threads: int, display: Display) -> None:
        self._out, self._threads, self._display = out, threads, display
        self.count, self._closed = count, False
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        self._all: list[_Worker] = []
        # The first jobs begin at once, while Prefect is still starting.
        first = [(job, self._new_worker()) for job in jobs[:count]]
        self._begun = {job.id: (worker, worker.begin(job)) for job, worker in first}

    def _new_worker(self) -> _Worker:
        self._all.append(worker := _Worker(self._threads, self._out))
        return worker

    def run(self, job: Job) -> None:
        """Run a job on the next free worker, and wait for it."""
        worker, future = self._begun.pop(job.id, None) or (self._idle.get(), None)
        try:
            if self._closed:
                raise Stopped
            future = future or worker.begin(job)
            while not wait([future], _REPORT_EVERY_S).done and not self._closed:
                while worker.reports.poll():
                    self._display.advance(job.id, *worker.reports.recv())
            future.result(timeout=0)
        except BrokenExecutor, CancelledError, TimeoutError:
            if self._closed:
                raise Stopped from None
            worker = self._new_worker()
            raise WorkerError("its worker died; out of memory?") from None
        finally:
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed, processes = True, multiprocessing.active_children()
        for worker in self._all:
            worker.executor.terminate_workers()
        # No worker may still write once the dataset's lock is released.
        for process in processes:
            process.join(timeout=5)
