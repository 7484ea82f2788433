"""The address of `--metrics`. The supervisor serves it, so it answers while a child is down."""

import logging
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Prediction
from owcl_stream.protocol import ports
from owcl_stream.services.supervisor.supervisor import Supervisor
from owcl_stream.storage.state import State

log = logging.getLogger(__name__)


def listen(where: str) -> socket.socket:
    """Open a listening socket on `[HOST:]PORT`."""
    host, _, port = where.rpartition(":")
    if not (port.isdecimal() and int(port) < 2**16):
        raise OwclError(f"--metrics takes a port or HOST:PORT, not {where!r}", "try 9925")
    return ports.listen(host or ports.LOOPBACK, int(port), "choose another --metrics")


@contextmanager
def serving(
    listener: socket.socket, pipeline: Supervisor, state: State
) -> Iterator[Callable[[Prediction], None]]:
    """Serve in a thread, and yield the function to call with each prediction."""
    # These imports are slow, and most commands do not need them.
    from owcl_stream.services.supervisor import metrics_server
    from owcl_stream.services.supervisor.metrics import Metrics

    metrics = Metrics(pipeline, state)
    server = metrics_server.create(pipeline, metrics.registry)
    threading.Thread(target=server.run, args=([listener.dup()],), daemon=True).start()
    host, port = listener.getsockname()[:2]
    log.info("metrics are at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, port)
    try:
        yield metrics.observe
    finally:
        server.should_exit = True
