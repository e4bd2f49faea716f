"""Run jobs as a Prefect flow, on this machine or on a cluster. Prefect is imported only once they have started."""

from collections.abc import Sequence
from pathlib import Path

from dynacam.flows.display import Display
from dynacam.flows.workers import Workers, share_cores
from dynacam.pipeline.building.job import Job
from dynacam.pipeline.errors import require_extra


def _size(job: Job) -> int:
    files = [] if job.footage is None else list(job.footage.iterdir()) if job.footage.is_dir() else [job.footage]
    return sum(file.stat().st_size for file in files if file.is_file())


def run_jobs(jobs: Sequence[Job], out: Path, workers: int | None = None, cluster: str | None = None) -> None:
    """Run jobs that write into the folder `out`. Each records its results or its failure. A full disk ends them all."""
    # The largest go first, so that no worker is left with one at the end.
    jobs = sorted(jobs, key=_size, reverse=True)
    with Display(len(jobs)) as display:
        if cluster is None:
            with Workers(out, jobs, *share_cores(workers, len(jobs)), display) as pool:
                from dynacam.flows.local import run_locally

                run_locally(jobs, out, pool, display)
        else:
            require_extra("ray", "prefect_ray", "--cluster")
            from dynacam.flows.cluster import run_on_cluster

            run_on_cluster(jobs, out, cluster, workers, display)
