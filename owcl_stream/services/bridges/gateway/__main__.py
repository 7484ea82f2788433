"""The gateway's loop. Inference and the learner see the gateway as an ordinary local client."""

import logging
import threading
from contextlib import ExitStack, closing, suppress

import zmq

from owcl_stream.protocol import curve, process, sockets
from owcl_stream.protocol.publishing import PUBLISHER_LIMITS
from owcl_stream.protocol.remote import SOCKETS
from owcl_stream.services.settings import GatewaySettings
from owcl_stream.storage.state import State

_REQUESTS = (zmq.ROUTER, zmq.DEALER, sockets.SERVER_LIMITS)
_EVENTS = (zmq.PUB, zmq.SUB, PUBLISHER_LIMITS)

log = logging.getLogger(__name__)


def forward(settings: GatewaySettings, stopping: threading.Event) -> None:
    state, (host, first_port) = State(settings.state), curve.parse_address(settings.listen)
    with ExitStack() as stack:
        authenticator = stack.enter_context(closing(curve.CurveAuthenticator(settings.keys)))
        inbound, outbound = {}, {}  # the destination of each socket's messages
        for port, name in enumerate(SOCKETS, first_port):
            external_kind, local_kind, limits = _EVENTS if name == "predictions" else _REQUESTS
            external = authenticator.listen(external_kind, curve.free_address(host, port), limits)
            local = stack.enter_context(sockets.open_socket(local_kind, limits={zmq.SNDHWM: 2}))
            if local_kind == zmq.SUB:
                local.subscribe(b"")
            else:
                inbound[external] = local
            local.connect(state.address(name))
            outbound[local] = external
        log.info("listening on %s, and the next two ports", settings.listen)

        routes = inbound | outbound
        while not stopping.is_set():
            wanted = dict.fromkeys(outbound, zmq.POLLIN)
            for external, local in inbound.items():  # read a request only when it can be forwarded
                if local.poll(0, zmq.POLLOUT):
                    wanted[external] = zmq.POLLIN
                else:
                    wanted[local] |= zmq.POLLOUT
            for socket, events in authenticator.poll(wanted, 100).items():
                if events & zmq.POLLIN:
                    with suppress(zmq.Again):
                        routes[socket].send_multipart(sockets.parts(socket), zmq.DONTWAIT)


if __name__ == "__main__":
    process.run_child(forward, GatewaySettings)
