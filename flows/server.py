"""The Prefect server that a flow reports to: the user's, or else a temporary one."""

import asyncio
import atexit
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from dynacam.flows.environment import configure_prefect, quieten_prefect

configure_prefect()

from prefect import settings  # noqa: E402
from prefect.context import FlowRunContext  # noqa: E402


@cache
def _temporary_server() -> dict[Any, Any]:
    """Gives a client's settings. Prefect's own temporary server outlives a killed build; a thread cannot."""
    import uvicorn
    from prefect.events.worker import EventsWorker
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    listener, password = socket.create_server(("127.0.0.1", 0)), f"dynacam:{secrets.token_hex()}"
    own: dict[Any, Any] = {
        settings.PREFECT_SERVER_API_AUTH_STRING: password,
        settings.PREFECT_API_DATABASE_CONNECTION_URL: "sqlite+aiosqlite:///:memory:",
        settings.PREFECT_API_DATABASE_MIGRATE_ON_START: False,
        settings.PREFECT_API_BLOCKS_REGISTER_ON_START: False,
    }

    app = partial(create_app, ephemeral=True)
    server = uvicorn.Server(uvicorn.Config(app, factory=True, log_config=None, timeout_graceful_shutdown=1))

    async def serve() -> None:
        # An empty database needs only its tables, which take a small part of the time of its migrations.
        database = provide_database_interface()
        async with (await database.engine()).begin() as connection:
            for table in database.Base.metadata.tables.values():
                await connection.execute(CreateTable(table))
                for index in (index for index in table.indexes if index.unique):
                    await connection.execute(CreateIndex(index))
        await server.serve([listener])

    def run() -> None:
        with listener, settings.temporary_settings(own):
            asyncio.run(serve())

    def stop() -> None:
        """A thread that is still in native code when Python ends would crash it."""
        EventsWorker.drain_all(timeout=5)
        server.should_exit = True
        thread.join(20)

    thread = threading.Thread(target=run, name="prefect-server", daemon=True)
    thread.start()
    atexit.register(stop)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    return {settings.PREFECT_API_URL: url, settings.PREFECT_API_AUTH_STRING: password}


@contextmanager
def prefect_server() -> Iterator[None]:
    known = settings.PREFECT_API_URL.value() or FlowRunContext.get()
    with settings.temporary_settings({} if known else _temporary_server()):
        quieten_prefect()
        yield
