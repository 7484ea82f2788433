"""The HTTP server of `/metrics` and `/health`."""

import asyncio

import prometheus_client
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from owcl_stream.services.supervisor.supervisor import Supervisor

_CONNECTION_TIMEOUT_S = 10


class _TimeLimitedProtocol(H11Protocol):
    """uvicorn would keep a connection that sends nothing open for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        asyncio.get_running_loop().call_later(_CONNECTION_TIMEOUT_S, transport.abort)


def create(pipeline: Supervisor, registry: prometheus_client.CollectorRegistry) -> uvicorn.Server:
    def get_metrics(_: Request) -> Response:
        text = prometheus_client.generate_latest(registry)
        return Response(text, media_type="text/plain; version=0.0.4")

    def get_health(_: Request) -> Response:
        problems = pipeline.problems()
        report = {"healthy": not problems, "problems": problems}
        return JSONResponse(report, 503 if problems else 200)

    config = uvicorn.Config(
        Starlette(routes=[Route("/metrics", get_metrics), Route("/health", get_health)]),
        http=_TimeLimitedProtocol,
        headers=[("connection", "close")],
        ws="none",
        log_config=None,
        log_level="error",
    )
    return uvicorn.Server(config)
