"""Worker processes, each on its own pipe, so that one that dies takes only its own job with it."""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Self

from dynacam.flows.display import Display
from dynacam.pipeline.building.job import Job, WorkerContext, run_job
from dynacam.pipeline.cores import available_cores
from dynacam.pipeline.dataset.store import Store
from dynacam.pipeline.errors import DiskFull, is_out_of_space

_REPORT_EVERY_S = 0.1


class WorkerError(Exception):
    """A job raised an unexpected error, or its process died."""


class Stopped(Exception):
    """The run ended before this job did."""


def share_cores(workers: int | None, jobs: int) -> tuple[int, int]:
    """How many workers to start, and the threads of each."""
    cores = available_cores()
    workers = min(workers or min(cores, max(cores // 4, 2)), jobs)
    return workers, max(cores // workers, 1)


def attempt(job: Job, context: WorkerContext) -> None:
    """Any error comes out as one line that can travel between processes. Its traceback goes to the dataset's log."""
    try:
        run_job(job, context)
    except Exception as error:
        if is_out_of_space(error):
            raise DiskFull(f"no space is left for {context.store.root}; free some, and run the same again") from None
        with suppress(OSError), (context.store.cache / "errors.log").open("a", encoding="utf-8") as log:
            traceback.print_exception(error, file=log)
        raise WorkerError(f"{type(error).__name__}: {error}".splitlines()[0]) from None


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _serve(pipe: Connection, store: Store, threads: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # Libraries that are imported later size their thread pools by this.
    os.environ.update(OMP_NUM_THREADS=str(threads), OPENBLAS_NUM_THREADS="1")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    last = 0.0

    def progress(stage: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() > last + _REPORT_EVERY_S:
            last = time.monotonic()
            pipe.send((stage, done, total))

    with suppress(EOFError, ConnectionError):
        while True:
            job, problem = pipe.recv(), None
            try:
                attempt(job, WorkerContext(store, threads, progress))
            except (WorkerError, DiskFull) as error:
                problem = error
            pipe.send(problem)


class _Worker:
    def __init__(self, store: Store, threads: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, store, threads), daemon=True)
        self.process.start()
        theirs.close()


class Workers:
    """Processes live as long as the build, so each loads its models once."""

    def __init__(self, store: Store, jobs: Sequence[Job], count: int, threads: int, display: Display) -> None:
        self._store, self._threads, self._display = store, threads, display
        self.count, self._closed = count, False
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        self._all: list[_Worker] = []
        # The first jobs begin at once, while Prefect is still starting.
        self._begun = {job.id: self._start() for job in jobs[:count]}
        for job in jobs[:count]:
            with suppress(OSError):
                self._begun[job.id].pipe.send(job)

    def _start(self) -> _Worker:
        self._all.append(worker := _Worker(self._store, self._threads))
        return worker

    def run(self, job: Job) -> None:
        begun = self._begun.pop(job.id, None)
        worker = begun or self._idle.get()
        try:
            if begun is None:
                worker.pipe.send(job)
            while isinstance(message := worker.pipe.recv(), tuple):
                self._display.advance(job.id, *message)
        except EOFError, OSError:
            worker.process.join()
            if self._closed:
                raise Stopped from None
            code = worker.process.exitcode
            message, worker = WorkerError(f"its worker died with exit code {code}; out of memory?"), self._start()
        finally:
            self._idle.put(worker)
        if message:
            raise message
        self._display.finish(job.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed = True
        for worker in self._all:
            worker.process.terminate()
        for worker in self._all:
            worker.process.join()
