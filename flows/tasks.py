"""The Prefect flow: one task for each job, with the same retries wherever it runs."""

from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from dynacam.flows.environment import configure_prefect

configure_prefect()

from prefect import Task, flow, task  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402

from dynacam.flows.attempt import BadInput, Stopped  # noqa: E402
from dynacam.pipeline.building.job import Job  # noqa: E402
from dynacam.pipeline.errors import DiskFull  # noqa: E402

RETRIES = 2
_WORK: ContextVar[Callable[[], None]] = ContextVar("work")
"""The flow's body. It is kept out of the flow itself, because Prefect sends the flow along with every task."""


def _build_dataset(out: str) -> None:
    _WORK.get()()


def run_flow(out: Path, runner: Any, work: Callable[[], None]) -> None:
    """Run `work` as a flow. It submits the tasks, and waits for them."""
    _WORK.set(work)
    flow(name="dynacam", task_runner=runner, persist_result=False)(_build_dataset)(str(out))


def job_task(job: Job, run: Callable[[Job], None]) -> Task[[], None]:
    """Make the task that runs a job. Prefect's cache ignores what files hold, so the dataset decides what is stale."""

    @task(
        task_run_name=lambda: job.id,
        retries=RETRIES,
        retry_delay_seconds=1,
        retry_condition_fn=lambda task, run, state: not isinstance(state.data, BadInput | DiskFull | Stopped),
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    def build_video() -> None:
        run(job)

    return build_video


def settle(job: Job, outcome: Any) -> None:
    """Record the failure of a task that could not record its own. A full disk ends the whole flow."""
    if isinstance(outcome, DiskFull):
        raise outcome
    if isinstance(outcome, BaseException) and not isinstance(outcome, BadInput):
        job.record_failure(str(outcome))
