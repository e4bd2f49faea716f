"""The Prefect flow: one task for each job, with retries."""

from collections.abc import Sequence

from dynacam.flows.environment import configure_prefect, quieten_prefect

configure_prefect()

from prefect import flow, task  # noqa: E402
from prefect.cache_policies import NO_CACHE  # noqa: E402
from prefect.task_runners import ThreadPoolTaskRunner  # noqa: E402

from dynacam.flows.display import Display  # noqa: E402
from dynacam.flows.workers import Workers  # noqa: E402
from dynacam.pipeline.build.job import Job  # noqa: E402
from dynacam.pipeline.dataset.store import Store  # noqa: E402

RETRIES = 2


class SourceFailed(Exception):
    """Marks a task as failed in Prefect's own pages. Trying again would not help."""


def run_jobs(jobs: Sequence[Job], store: Store, workers: int, threads: int) -> None:
    """Every job ends with a record: of its results, or of why it failed."""
    by_id, display = {job.id: job for job in jobs}, Display(len(jobs))
    pool = Workers(store, workers, threads, display)

    # Prefect's cache ignores file contents, so the store decides what is stale.
    @task(
        task_run_name="{video}",
        retries=RETRIES,
        retry_delay_seconds=1,
        retry_condition_fn=lambda task, run, state: not (pool.closed or isinstance(state.data, SourceFailed)),
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    def build_video(video: str) -> None:
        pool.run(by_id[video])
        record = store.record(video)
        if record is not None and not record.key:
            raise SourceFailed(record.rows[0].reason)

    @flow(name="dynacam", task_runner=ThreadPoolTaskRunner(max_workers=workers), persist_result=False)
    def build_dataset(out: str) -> None:
        # Closed inside the flow, so that an interrupt does not wait for the running jobs.
        with pool:
            for job, future in [(job, build_video.submit(job.id)) for job in jobs]:
                error = future.result(raise_on_failure=False)
                if isinstance(error, BaseException) and not isinstance(error, SourceFailed):
                    store.commit_failure(job.id, job.origin, str(error))

    quieten_prefect()
    with display, pool:
        build_dataset(str(store.root))
