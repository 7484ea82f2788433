"""`owcl console`."""

import threading
from contextlib import suppress

from owcl_stream.api.local_client import LocalClient
from owcl_stream.cli.options import HostOption, PortOption, StateOption, TokenOption
from owcl_stream.protocol import requests, sockets
from owcl_stream.protocol.ports import LOOPBACK
from owcl_stream.protocol.sockets import Reply
from owcl_stream.services.console import console_listener
from owcl_stream.storage.state import State


def console(
    host: HostOption = LOOPBACK,
    port: PortOption = None,
    token: TokenOption = None,
    state: StateOption = None,
) -> None:
    """Serve the operator's page for a pipeline that was started elsewhere, or for none."""
    from owcl_stream.services.console.server import serve

    place = State(state)
    if state and not place.folder.exists():
        place.check_exists()
    link = LocalClient(place)
    if place.store.exists() and not place.is_running():
        link.status()  # scores the inbox, which the first page would have to wait for

    def ask(request: requests.ToLearner, reply: type[Reply], timeout_s: float) -> Reply:
        if place.store.exists():
            return link.send(request, reply, timeout_s)
        return sockets.ask(place.address("learner"), request, reply, timeout_s)  # a forwarded one

    with (
        console_listener.opened(place, host, port, token) as console_socket,
        suppress(KeyboardInterrupt),
    ):
        console_socket.announce()
        serve(console_socket.settings, threading.Event(), ask)
