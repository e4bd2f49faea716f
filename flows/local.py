"""The flow on one machine: its tasks are threads that drive the worker processes."""

from collections.abc import Sequence

from dynacam.flows.server import prefect_server
from dynacam.flows.tasks import job_task, run_flow, settle
from dynacam.flows.workers import Workers
from dynacam.pipeline.building.job import Job
from dynacam.pipeline.dataset.store import Store


def run_locally(jobs: Sequence[Job], store: Store, pool: Workers) -> None:
    from prefect.task_runners import ThreadPoolTaskRunner

    def work() -> None:
        # Closed inside the flow, so that an interrupt does not wait for the running jobs.
        with pool:
            for job, future in [(job, job_task(job, store, pool.run).submit()) for job in jobs]:
                settle(job, store, future.result(raise_on_failure=False))

    with prefect_server():
        run_flow(store, ThreadPoolTaskRunner(max_workers=pool.count), work)
