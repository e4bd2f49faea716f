"""A unit of work that a flow can hand to any worker."""

import gc
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from dynacam.pipeline.errors import InputError
from dynacam.pipeline.progress import Progress, silent


@dataclass(frozen=True)
class WorkerContext:
    """What the worker that runs a job offers it."""

    threads: int = 1
    progress: Progress = silent


class Job(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def footage(self) -> Path | None:
        """The file or folder that the job reads, whose size tells how long the job will take."""

    def run(self, context: WorkerContext) -> None:
        """Do the work and store its results."""

    def record_failure(self, reason: str) -> None:
        """Store why the work could not be done."""


def run_job(job: Job, context: WorkerContext) -> str | None:
    """Do a job within its share of the cores.

    Bad input is recorded, and its reason returned. Any other error is raised, because another try may succeed.
    """
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(context.threads)
    try:
        with threadpool_limits(context.threads):
            job.run(context)
    except InputError as error:
        job.record_failure(str(error))
        return str(error)
    finally:
        # Decoders hold hundreds of megabytes in a few objects, too few to set off a collection.
        gc.collect()
    return None
