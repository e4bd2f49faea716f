"""Worker processes, each on its own pipe, so that one that dies takes only its own job with it."""

import multiprocessing
import os
import signal
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Self

from dynacam.flows.display import Display
from dynacam.pipeline.build.job import Job, Workshop, available_cores, run_job
from dynacam.pipeline.dataset.store import Store

_REPORT_EVERY_S = 0.1


class WorkerError(Exception):
    """A job raised an unexpected error, or its process died."""


def share_cores(workers: int | None, jobs: int) -> tuple[int, int]:
    """How many workers to start, and the threads of each."""
    cores = available_cores()
    workers = min(workers or min(cores, max(cores // 4, 2)), jobs)
    return workers, max(cores // workers, 1)


def _serve(pipe: Connection, store: Store, threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Libraries that are imported later size their thread pools by this.
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS="1")
    last = 0.0

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() > last + _REPORT_EVERY_S:
            last = time.monotonic()
            pipe.send((stage, done, total))

    try:
        while True:
            job, problem = pipe.recv(), ""
            try:
                run_job(job, Workshop(store, threads, progress))
            except Exception as error:
                problem = _logged(error, store)
            pipe.send(problem)
    except (EOFError, BrokenPipeError):
        return


def _logged(error: Exception, store: Store) -> str:
    """One line for the index; the traceback goes to a log in the dataset's cache."""
    with suppress(OSError), (store.cache / "errors.log").open("a", encoding="utf-8") as log:
        traceback.print_exception(error, file=log)
    return f"{type(error).__name__}: {error}".splitlines()[0]


class _Worker:
    def __init__(self, store: Store, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, store, threads), daemon=True)
        self.process.start()
        theirs.close()


class Workers:
    """Processes live as long as the build, so each loads its models once."""

    def __init__(self, store: Store, count: int, threads: int, display: Display) -> None:
        self._store, self._threads, self._display = store, threads, display
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        self._all: list[_Worker] = []
        self.closed = False
        for _ in range(count):
            self._idle.put(self._start())

    def _start(self) -> _Worker:
        self._all.append(worker := _Worker(self._store, self._threads))
        return worker

    def run(self, job: Job) -> None:
        worker = self._idle.get()
        try:
            worker.pipe.send(job)
            while not isinstance(message := worker.pipe.recv(), str):
                self._display.advance(job.id, *message)
        except (EOFError, OSError):
            worker.process.join()
            message = f"its worker died with exit code {worker.process.exitcode}; it may have run out of memory"
            worker = worker if self.closed else self._start()
        finally:
            self._idle.put(worker)
        if message:
            raise WorkerError(message)
        self._display.finish(job.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.closed = True
        for worker in self._all:
            worker.process.terminate()
        for worker in self._all:
            worker.process.join()
