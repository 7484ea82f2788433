"""The gateway's loop. To inference and the learner it is one more local client."""

import logging
import threading
from contextlib import ExitStack, closing, suppress

import zmq

from owcl_stream.protocol import curve, process, sockets
from owcl_stream.protocol.remote import SOCKETS
from owcl_stream.services.settings import GatewaySettings
from owcl_stream.storage.state import State

_REQUESTS = (zmq.ROUTER, zmq.DEALER, sockets.SERVER_LIMITS)
_EVENTS = (zmq.PUB, zmq.SUB, sockets.PUBLISHER_LIMITS)

log = logging.getLogger(__name__)


def forward(settings: GatewaySettings, stopping: threading.Event) -> None:
    state, (host, first) = State(settings.state), curve.split(settings.listen)
    with ExitStack() as stack:
        console_socket = stack.enter_context(closing(curve.CurveAuthenticator(settings.keys)))
        upward, downward = {}, {}  # from a client to the pipeline, and back
        for port, name in enumerate(SOCKETS, first):
            outer_kind, inner_kind, limits = _EVENTS if name == "predictions" else _REQUESTS
            outer = console_socket.listen(outer_kind, curve.vacant(host, port), limits)
            inner: zmq.Socket[bytes] = zmq.Context.instance().socket(inner_kind)
            stack.callback(inner.close)
            inner.linger, inner.sndhwm = 0, 2
            if inner_kind == zmq.SUB:
                inner.subscribe(b"")
            else:
                upward[outer] = inner
            inner.connect(state.address(name))
            downward[inner] = outer
        log.info("listening on %s, and the next two ports", settings.listen)

        routes = upward | downward
        while not stopping.is_set():
            wanted = dict.fromkeys(downward, zmq.POLLIN)
            for outer, inner in upward.items():  # a request waits outside until there is room
                if inner.poll(0, zmq.POLLOUT):
                    wanted[outer] = zmq.POLLIN
                else:
                    wanted[inner] |= zmq.POLLOUT
            for socket, events in console_socket.poll(wanted, 100).items():
                if events & zmq.POLLIN:
                    with suppress(zmq.Again):
                        routes[socket].send_multipart(sockets.parts(socket), zmq.DONTWAIT)


if __name__ == "__main__":
    process.run_child(forward, GatewaySettings)
