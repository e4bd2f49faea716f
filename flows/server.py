"""The Prefect server that a flow reports to: the user's, or else a temporary one."""

import atexit
import os
import secrets
import socket
import sqlite3
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from dynacam.flows.environment import configure_prefect, quieten_prefect
from dynacam.pipeline.files import atomic
from dynacam.pipeline.models.downloads import cache_dir

configure_prefect()

from prefect import settings  # noqa: E402
from prefect.context import FlowRunContext  # noqa: E402

_IN_MEMORY = "file::memory:?cache=shared"
"""SQLite's name for a database that all connections of one process share, until the last is closed."""


def _empty_database() -> Path:
    """Give a database with Prefect's tables. Its migrations take seconds, so they run once for each version."""
    file = cache_dir() / "prefect" / f"empty-{version('prefect')}.db"
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            with atomic(file) as scratch:
                command = [sys.executable, "-m", "prefect", "server", "database", "upgrade", "--yes"]
                where = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{scratch}"}
                done = subprocess.run(command, env=os.environ | where, capture_output=True, text=True, check=False)
                if done.returncode:
                    cause = (done.stderr or done.stdout).strip().rpartition("\n")[2]
                    raise OSError(f"Prefect could not make its database in {file.parent}: {cause}")
    return file


@cache
def _temporary_server() -> dict[Any, Any]:
    """Start a server in a thread, and give a client's settings for it.

    Prefect's own temporary server is a process, which outlives a killed build. A thread cannot. `create_app` is the
    server's documented factory, in Prefect's API reference.
    """
    import uvicorn
    from prefect.server.api.server import create_app

    database = sqlite3.connect(_IN_MEMORY, uri=True, check_same_thread=False)
    with closing(sqlite3.connect(f"{_empty_database().absolute().as_uri()}?immutable=1", uri=True)) as empty:
        empty.backup(database)

    listener, password = socket.create_server(("127.0.0.1", 0)), f"dynacam:{secrets.token_hex()}"
    own: dict[Any, Any] = {
        settings.PREFECT_SERVER_API_AUTH_STRING: password,
        settings.PREFECT_API_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{_IN_MEMORY}&uri=true",
        settings.PREFECT_API_DATABASE_MIGRATE_ON_START: False,
        settings.PREFECT_API_BLOCKS_REGISTER_ON_START: False,
    }
    app = partial(create_app, ephemeral=True)
    server = uvicorn.Server(uvicorn.Config(app, factory=True, log_config=None, timeout_graceful_shutdown=1))

    def run() -> None:
        with listener, closing(database), settings.temporary_settings(own):
            server.run([listener])

    def stop() -> None:
        """Stop the server, because a thread that is in native code when Python ends would crash it.

        Prefect has sent its last events by now: it does so while Python waits for threads, before any `atexit` handler.
        """
        server.should_exit = True
        thread.join(20)

    thread = threading.Thread(target=run, name="prefect-server", daemon=True)
    thread.start()
    atexit.register(stop)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    return {settings.PREFECT_API_URL: url, settings.PREFECT_API_AUTH_STRING: password}


@contextmanager
def prefect_server() -> Iterator[None]:
    """Make sure that flows in this block have a server to report to."""
    known = settings.PREFECT_API_URL.value() or FlowRunContext.get()
    with settings.temporary_settings({} if known else _temporary_server()):
        quieten_prefect()
        yield
