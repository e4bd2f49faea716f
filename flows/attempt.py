"""One try at a job, in whichever process runs it, and the ways in which a try can end."""

import traceback
from contextlib import suppress
from pathlib import Path

from dynacam.pipeline.building.job import Job, WorkerContext, run_job
from dynacam.pipeline.errors import DiskFull, is_out_of_space


class WorkerError(Exception):
    """A job raised an unexpected error, or its process died. It is worth another try."""


class BadInput(Exception):
    """A job has recorded that its input cannot be used. This marks its task as failed in Prefect's own pages."""


class Stopped(Exception):
    """The run ended before this job did."""


def attempt(job: Job, context: WorkerContext, out: Path) -> None:
    """Run a job. An error comes out as one line that can travel between processes; its traceback goes to a log."""
    try:
        reason = run_job(job, context)
    except Exception as error:
        if is_out_of_space(error):
            raise DiskFull(f"no space is left for {out}; free some, and run the same again") from None
        with suppress(OSError), (out / ".cache" / "errors.log").open("a", encoding="utf-8") as log:
            traceback.print_exception(error, file=log)
        raise WorkerError(f"{type(error).__name__}: {error}".splitlines()[0]) from None
    if reason is not None:
        raise BadInput(reason)
