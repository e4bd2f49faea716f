"""A unit of work that a flow can hand to any worker."""

import gc
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from dynacam.pipeline.dataset.store import Record, Store
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.progress import Progress, silent


def available_cores() -> int:
    return os.process_cpu_count() or 1


@dataclass(frozen=True)
class Workshop:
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

    def run(self, workshop: Workshop) -> Record: ...


def run_job(job: Job, workshop: Workshop) -> None:
    """Do a job and record it. Bad input is recorded too; any other error is raised, and worth another try."""
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(workshop.threads)
    try:
        with threadpool_limits(workshop.threads):
            workshop.store.commit(job.run(workshop))
    except InputError as error:
        workshop.store.commit_failure(job.id, job.origin, str(error))
    finally:
        # Decoders hold hundreds of megabytes in a few objects, too few to set off a collection.
        gc.collect()
