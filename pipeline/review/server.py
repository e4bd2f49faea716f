"""Serve the review page on the loopback address. Every URL holds a secret, so no other site can read or write."""

import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Literal

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route

from dynacam.pipeline.decisions.apply import UnappliedDecision
from dynacam.pipeline.errors import InputError
from dynacam.pipeline.files import ASSETS
from dynacam.pipeline.review.session import Session

HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
Handler = Callable[[Request], Awaitable[Response]]


class _Request(BaseModel):
    action: Literal["accept", "reject", "trim-before", "trim-after", "drop", "merge", "split", "undo"]
    clip: str
    frame: int = 0
    people: list[int] = []


def application(session: Session, secret: str) -> Starlette:
    """Make the web application. Handlers run one at a time on the event loop, so decisions cannot cross."""

    def guarded(handle: Handler) -> Handler:
        async def respond(request: Request) -> Response:
            try:
                response = await handle(request)
            except (UnappliedDecision, InputError, ValidationError, OSError) as error:
                response = JSONResponse({"message": str(error)}, 400)
            except KeyError:
                response = JSONResponse({"message": "there is no such clip"}, 404)
            response.headers.update(_HEADERS)
            return response

        return respond

    def reading(path: str, give: Callable[[str], Response]) -> Route:
        async def handle(request: Request) -> Response:
            return give(request.query_params.get("clip", ""))

        return Route(path, guarded(handle))

    async def decide(request: Request) -> Response:
        if request.headers.get("origin") != f"http://{request.headers['host']}":
            return JSONResponse({"message": "only the review page itself may decide"}, 403)
        asked = _Request.model_validate_json(await request.body())
        done = (
            session.undo()
            if asked.action == "undo"
            else session.decide(asked.clip, asked.action, asked.frame, asked.people)
        )
        return JSONResponse({"message": done})

    routes = [
        reading("/", lambda _: FileResponse(ASSETS / "review.html")),
        reading("/review.js", lambda _: FileResponse(ASSETS / "review.js", media_type="text/javascript")),
        reading("/three.min.js", lambda _: FileResponse(ASSETS / "three.min.js", media_type="text/javascript")),
        reading("/clips", lambda _: JSONResponse(session.clips())),
        reading("/details", lambda clip: JSONResponse(session.details(clip))),
        reading("/scene", lambda clip: Response(session.scene(clip), media_type="model/gltf-binary")),
        reading("/video", lambda clip: FileResponse(session.video(clip))),
        Route("/decide", guarded(decide), methods=["POST"]),
    ]
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    return Starlette(routes=[Mount(f"/{secret}", routes=routes)], middleware=[hosts])


def serve(session: Session, port: int, ready: Callable[[str], None]) -> None:
    """Serve the page until interrupted. Port 0 takes any free one."""
    try:
        listener, secret = socket.create_server((HOST, port)), secrets.token_urlsafe(16)
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used: {error}") from error
    with listener:
        ready(f"http://{HOST}:{listener.getsockname()[1]}/{secret}/")
        settings = uvicorn.Config(application(session, secret), log_level="error", timeout_graceful_shutdown=1)
        uvicorn.Server(settings).run([listener])
