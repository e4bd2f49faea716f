"""Builds on a real Ray cluster of two nodes, both on this machine."""

import os
import secrets
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import BIN, contents, dynacam, eventually, finished, free_port, session_of, started

from dynacam.flows.cluster import share_nodes


@pytest.fixture
def cluster(monkeypatch):
    """Its address, and the process that each node's processes descend from."""
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # Without this file, the head node asks cloud providers' metadata services where it runs.
        (Path(folder) / "ray_bootstrap_config.yaml").write_text("{}")
        caches = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))}
        port, nodes = free_port(), []
        common = "--block --num-cpus=1 --num-gpus=0 --object-store-memory=100000000 --disable-usage-stats"
        head = f"--head --port={port} --include-dashboard=false --temp-dir={folder}"
        try:
            for role in (head, f"--address=127.0.0.1:{port}"):
                log = Path(folder) / f"node-{len(nodes)}.log"
                command = [BIN / "ray", "start", *f"{role} {common}".split()]
                with log.open("w") as file:
                    env = os.environ | caches | {"HOME": folder, "PYTHONUNBUFFERED": "1"}
                    nodes.append(subprocess.Popen(command, env=env, stdout=file, stderr=file, start_new_session=True))
                eventually(lambda log=log: "Ray runtime started" in log.read_text() or nodes[-1].poll() is not None)
                assert nodes[-1].poll() is None, log.read_text()
            yield f"127.0.0.1:{port}", nodes
        finally:
            for node in nodes:
                kill(node)


def kill(node):
    for process in session_of(node):
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
    node.wait()


def working(node):
    return [process.pid for process in session_of(node) if process.name().startswith("ray::build")]


def test_two_nodes_give_one_processs_results_and_a_dead_node_loses_only_its_running_work(
    cluster, undisturbed, tmp_path
):
    (address, nodes), (arguments, expected) = cluster, undisturbed
    build = started(*arguments, "--out", tmp_path, "--cluster", address)
    eventually(lambda: all(map(working, nodes)) or build.poll() is not None)
    survivor = working(nodes[0])
    eventually(lambda: list(tmp_path.glob(".cache/observe/[!.]*")) or build.poll() is not None)
    assert working(nodes[1]), build.communicate()[1]
    kill(nodes[1])
    done, later = finished(tmp_path), set()
    eventually(lambda: later.update(working(nodes[0])) or build.poll() is not None)
    said = build.communicate()[1]
    assert build.returncode == 0 and "Traceback" not in said, said
    assert contents(tmp_path) == contents(expected) and done.items() <= finished(tmp_path).items()
    assert later == set(survivor), "one process, with its models, did all the rest"


def test_a_cluster_that_is_not_there_is_named_at_once(undisturbed, tmp_path):
    run = dynacam(*undisturbed[0], "--out", tmp_path, "--cluster", f"127.0.0.1:{free_port()}")
    assert run.returncode == 2 and run.stderr.startswith("dynacam: no Ray cluster could be joined")


@pytest.mark.parametrize(
    ("nodes", "workers", "jobs", "expected"),
    [
        ([{"CPU": 0}, {"CPU": 8}, {"CPU": 8}], None, 100, (16, {"num_cpus": 1})),
        ([{"CPU": 8}, {"CPU": 8}], None, 1, (1, {"num_cpus": 8})),
        ([{"CPU": 64}, {"CPU": 16, "GPU": 2}], None, 100, (8, {"num_cpus": 2, "num_gpus": 0.25})),
        ([{"CPU": 16, "GPU": 2}], 5, 100, (5, {"num_cpus": 3, "num_gpus": 0.3333})),
    ],
)
def test_jobs_share_cores_and_ask_for_gpus_where_there_are_any(nodes, workers, jobs, expected):
    assert share_nodes(nodes, workers, jobs) == expected
