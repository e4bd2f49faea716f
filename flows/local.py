"""The flow on one machine. Its tasks are threads that wait for the worker processes."""

from collections.abc import Sequence
from pathlib import Path

from dynacam.flows.display import Display
from dynacam.flows.server import prefect_server
from dynacam.flows.tasks import job_task, run_flow, settle
from dynacam.flows.workers import Workers
from dynacam.pipeline.building.job import Job


def run_locally(jobs: Sequence[Job], out: Path, pool: Workers, display: Display) -> None:
    from prefect.futures import as_completed
    from prefect.task_runners import ThreadPoolTaskRunner

    def work() -> None:
        # Closed inside the flow, so that an interrupt does not wait for the running jobs.
        with pool:
            submitted = {job_task(job, pool.run).submit(): job for job in jobs}
            for future in as_completed(list(submitted)):
                settle(submitted[future], future.result(raise_on_failure=False))
                display.finish(submitted[future].id)

    with prefect_server():
        run_flow(out, ThreadPoolTaskRunner(max_workers=pool.count), work)
