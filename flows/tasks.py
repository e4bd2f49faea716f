"""The Prefect flow: one task for each job, with the same retries wherever it runs."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from dynacam.flows.environment import configure_prefect

configure_prefect()

from prefect import Task, flow, task  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402

from dynacam.flows.workers import Stopped  # noqa: E402
from dynacam.pipeline.building.job import Job  # noqa: E402
from dynacam.pipeline.dataset.store import Store  # noqa: E402
from dynacam.pipeline.errors import DiskFull  # noqa: E402

RETRIES = 2
_WORK: ContextVar[Callable[[], None]] = ContextVar("work")
"""Kept out of the flow itself, because Prefect sends the flow along with every task."""


class SourceFailed(Exception):
    """Marks a task as failed in Prefect's own pages. Trying again would not help."""


def _build_dataset(out: str) -> None:
    _WORK.get()()


def run_flow(store: Store, runner: Any, work: Callable[[], None]) -> None:
    """`work` submits the tasks, and waits for them."""
    _WORK.set(work)
    flow(name="dynacam", task_runner=runner, persist_result=False)(_build_dataset)(str(store.root))


def job_task(job: Job, store: Store, run: Callable[[Job], None]) -> Task[[], None]:
    # Prefect's cache ignores file contents, so the store decides what is stale.
    @task(
        task_run_name=lambda: job.id,
        retries=RETRIES,
        retry_delay_seconds=1,
        retry_condition_fn=lambda task, run, state: not isinstance(state.data, SourceFailed | DiskFull | Stopped),
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    def build_video() -> None:
        run(job)
        record = store.record(job.id)
        if record is not None and not record.key:
            raise SourceFailed(record.rows[0].reason)

    return build_video


def settle(job: Job, store: Store, outcome: Any) -> None:
    """Record a task that could not record itself."""
    if isinstance(outcome, DiskFull):
        raise outcome
    if isinstance(outcome, BaseException) and not isinstance(outcome, SourceFailed):
        store.commit_failure(job.id, job.origin, str(outcome))
