"""The flow on a Ray cluster whose nodes share the dataset's folder and the footage."""

import logging
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dynacam.flows.attempt import attempt
from dynacam.flows.display import Display
from dynacam.flows.environment import NO_TELEMETRY
from dynacam.flows.server import prefect_server
from dynacam.flows.tasks import RETRIES, job_task, run_flow, settle
from dynacam.pipeline.building.job import Job, WorkerContext
from dynacam.pipeline.errors import InputError

_WORKERS_PER_GPU = 4
"""Decoding, fitting and encoding leave a card idle most of the time."""


def share_nodes(nodes: list[dict[str, float]], workers: int | None, jobs: int) -> tuple[int, dict[str, float]]:
    """Decide, from each node's resources, how many jobs to run at once and what each asks for."""
    nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
    nodes = [node for node in nodes if node.get("GPU")] or nodes
    if not nodes:
        raise InputError("the cluster has no node with a CPU to spare")
    cores, gpus = (sum(node.get(name, 0) for node in nodes) for name in ("CPU", "GPU"))
    count = int(min(workers or gpus * _WORKERS_PER_GPU or cores, cores, jobs))
    each = {"num_cpus": min(cores // count, *(node["CPU"] for node in nodes))}
    return count, each | ({"num_gpus": int(1e4 / -(-count // gpus)) / 1e4} if gpus else {})


@contextmanager
def _connected(address: str) -> Iterator[list[dict[str, Any]]]:
    """Join a cluster, and yield its living nodes."""
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="0")
    import ray

    theirs = ray.is_initialized()
    try:
        if address != "auto":
            # Ray itself would keep trying for many minutes.
            place = urlsplit(address if "//" in address else f"//{address}")
            socket.create_connection((place.hostname, place.port or 0), timeout=10).close()
        if not theirs:
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"no Ray cluster could be joined at {address} (HOST:PORT, or auto): {cause}") from error
    try:
        yield [node for node in ray.nodes() if node["Alive"]]
    finally:
        if not theirs:
            ray.shutdown()


def _run_on_node(out: Path, threads: int, job: Job) -> None:
    """Run a job in one of Ray's worker processes, which keeps its models from one job to the next."""
    if not (out / ".cache").is_dir():
        raise OSError(f"the node {socket.gethostname()} does not see {out}; every node needs it at that path")
    attempt(job, WorkerContext(threads), out)


def run_on_cluster(jobs: Sequence[Job], out: Path, address: str, workers: int | None, display: Display) -> None:
    import ray
    from prefect.settings import PREFECT_API_URL
    from prefect_ray import RayTaskRunner
    from prefect_ray.context import remote_options

    def work() -> None:
        waiting, running = list(reversed(jobs)), dict[Any, tuple[Job, Any]]()
        while waiting or running:
            # Counted anew each time, because nodes come and go.
            count, each = share_nodes([n["Resources"] for n in ray.nodes() if n["Alive"]], workers, len(jobs))
            # Ray would otherwise end a worker after each task that had a GPU, and its models with it.
            with remote_options(**each, max_calls=0, max_retries=RETRIES, runtime_env={"env_vars": NO_TELEMETRY}):
                while waiting and len(running) < count:
                    job = waiting.pop()
                    future: Any = job_task(job, partial(_run_on_node, out, int(each["num_cpus"]))).submit()
                    running[future.wrapped_future] = job, future
            for finished in ray.wait(list(running), timeout=30)[0]:
                job, future = running.pop(finished)
                future.wait()
                settle(job, future.result(raise_on_failure=False))
                display.finish(job.id)

    with _connected(address) as nodes, prefect_server():
        machines = {socket.gethostname(), *(node["NodeManagerHostname"] for node in nodes)}
        if len(machines) > 1 and urlsplit(PREFECT_API_URL.value() or "//localhost").hostname in (
            "127.0.0.1",
            "localhost",
        ):
            raise InputError("a cluster of several machines needs a Prefect server that all reach; set PREFECT_API_URL")
        run_flow(out, RayTaskRunner(), work)
