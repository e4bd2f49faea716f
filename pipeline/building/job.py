"""A unit of work that a flow can hand to any worker."""

import gc
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from dynacam.pipeline.dataset.store import Record, Store
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.progress import Progress, silent


@dataclass(frozen=True)
class WorkerContext:
    """Where a job runs."""

    store: Store
    threads: int = 1
    progress: Progress = silent
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start


class Job(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def origin(self) -> str: ...

    @property
    def key(self) -> str:
        """Of everything that the result depends on."""

    def run(self, context: WorkerContext) -> Record: ...


def run_job(job: Job, context: WorkerContext) -> None:
    """Do a job and record it. Bad input is recorded too; any other error is raised, and worth another try."""
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(context.threads)
    try:
        with threadpool_limits(context.threads):
            context.store.commit(job.run(context))
    except InputError as error:
        context.store.commit_failure(job.id, job.origin, str(error))
    finally:
        # Decoders hold hundreds of megabytes in a few objects, too few to set off a collection.
        gc.collect()
