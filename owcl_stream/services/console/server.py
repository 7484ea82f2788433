"""The web server. It has no state: it serves the page's files, and forwards API requests."""

import os
import socket
import threading
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from owcl_stream.domain.errors import OwclError, Unanswered, as_owcl_error, reason
from owcl_stream.domain.events import Message
from owcl_stream.protocol import codec, requests, sockets
from owcl_stream.services.console import openapi
from owcl_stream.services.console.calls import CALLS, MAX_BYTES, Call
from owcl_stream.services.console.guard import AccessGuard, error_response
from owcl_stream.services.settings import ConsoleSettings
from owcl_stream.storage.state import State

Ask = Callable[[Any, Any, float], Message]  # a request, the type of its reply, and a timeout

_PAGE = Path(__file__).with_name("page")


def serve(settings: ConsoleSettings, stopping: threading.Event, learner: Ask | None = None) -> None:
    """Serve until `stopping` is set. `learner`, if given, is called in place of its socket."""
    state = State(settings.state)
    learner = learner or partial(sockets.ask, state.address("learner"))
    inference = partial(sockets.ask, state.address("control"))
    routes = [
        Route(f"/api/{call.name}", partial(_forward, call, ask), methods=["POST"])
        for call in CALLS
        for ask in [inference if issubclass(call.request, requests.ToInference) else learner]
    ]
    app = Starlette(
        routes=[
            *routes,
            Route("/openapi.json", lambda _: JSONResponse(openapi.description())),
            Mount("/", StaticFiles(directory=_PAGE, html=True)),
        ]
    )
    guard = AccessGuard(app, settings.token)
    config = uvicorn.Config(guard, ws="none", lifespan="off", log_config=None, access_log=False)
    listener = socket.socket(fileno=os.dup(settings.listener))
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    while not stopping.wait(1):
        if not thread.is_alive():
            raise RuntimeError("the web server has stopped")
    server.should_exit = True


async def _forward(call: Call, ask: Ask, http: Request) -> Response:
    if http.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        return error_response(415, OwclError("the request is not JSON", "send application/json"))
    try:
        if (body := await _read_body(http)) is None:
            cause = f"the request is over the limit of {MAX_BYTES >> 20} MiB"
            hint = "send fewer or smaller images at a time"
            return error_response(413, OwclError(cause, hint, "over_limit"))
        request = _decode(body, call)
        reply = await run_in_threadpool(ask, request, call.reply, call.timeout_s)
    except ClientDisconnect:
        return error_response(503, OwclError("the client disconnected", code="unavailable"))
    except (OwclError, OSError) as error:
        return error_response(503 if isinstance(error, Unanswered) else 422, as_owcl_error(error))
    return Response(msgspec.json.encode(reply), media_type="application/json")


async def _read_body(http: Request) -> bytearray | None:
    """Return the body, or None if its declared or actual length is over the limit."""
    if int(http.headers.get("content-length", 0)) > MAX_BYTES:
        return None
    body = bytearray()
    async for chunk in http.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            return None
    return body


def _decode(body: bytearray, call: Call) -> requests.Request:
    values = body.count(b"[") + body.count(b"{") + body.count(b'"') // 2  # an upper bound
    codec.check_weight(codec.VALUE_WEIGHT * values + codec.NUMBER_WEIGHT * body.count(b","))
    try:
        return msgspec.json.decode(body.removeprefix(BOM_UTF8) or b"{}", type=call.request)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = f"the request is malformed ({reason(error)[:200]})"
        raise OwclError(cause, "send JSON in UTF-8, as /openapi.json describes") from None
