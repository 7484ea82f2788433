"""The server of `/metrics` and `/health`. It lives in the supervisor, which outlasts the rest."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import msgspec

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol import ports
from owcl_stream.services.supervisor import health
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.storage.state import State

log = logging.getLogger(__name__)


def listen(where: str) -> socket.socket:
    """`where` is `[HOST:]PORT`."""
    host, _, port = where.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise OwclError(f"--metrics takes a port or HOST:PORT, such as 9925; not {where!r}")
    return ports.listen(host or ports.LOOPBACK, int(port), "choose another --metrics")


@contextmanager
def serving(
    listener: socket.socket, pipeline: Supervisor, state: State
) -> Iterator[Callable[[Prediction], None]]:
    """Gives the function to tell of each prediction."""
    import prometheus_client  # here, as it would slow the start of every verb

    from owcl_stream.services.supervisor.metrics import Metrics

    metrics = Metrics(pipeline, state)

    def answer(path: str) -> tuple[int, str, bytes]:
        if path == "/metrics":
            text = prometheus_client.generate_latest(metrics.registry)
            return 200, "text/plain; version=0.0.4; charset=utf-8", text
        if path == "/health":
            problems = health.problems(pipeline)
            report = msgspec.json.encode({"healthy": not problems, "problems": problems})
            return 503 if problems else 200, "application/json", report
        return 404, "text/plain", b"there is /metrics and /health\n"

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, kind, body = answer(urlsplit(self.path).path)
            with suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    host, port = listener.getsockname()[:2]
    server = ThreadingHTTPServer((host, port), Handler, bind_and_activate=False)
    with closing(server.socket):
        server.socket = listener
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    log.info("metrics are at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, port)
    try:
        yield metrics.note
    finally:
        server.shutdown()
