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
    """Serve the operator's web page without starting a pipeline."""
    from owcl_stream.services.console.server import serve

    robot_state = State(state)
    if state and not robot_state.folder.exists():
        robot_state.check_exists()
    client = LocalClient(robot_state)
    if robot_state.store.exists() and not robot_state.is_running():
        client.status()  # scores the inbox now, so that the first page loads quickly

    def ask(request: requests.ToLearner, reply: type[Reply], timeout_s: float) -> Reply:
        if robot_state.store.exists():
            return client.send(request, reply, timeout_s)
        # With no store here, the socket may be forwarded from another machine.
        return sockets.ask(robot_state.address("learner"), request, reply, timeout_s)

    listening = console_listener.opened(robot_state, host, port, token)
    with listening as listener, suppress(KeyboardInterrupt):
        listener.announce()
        serve(listener.settings, threading.Event(), ask)
