"""`owcl console`."""

import threading
from contextlib import suppress
from pathlib import Path

from owcl_stream.api.local_client import LocalClient
from owcl_stream.cli.options import (
    HostOption,
    ModelOption,
    PortOption,
    StateOption,
    TokenOption,
    WholeFrameOption,
)
from owcl_stream.protocol import requests, sockets
from owcl_stream.protocol.ports import LOOPBACK
from owcl_stream.protocol.sockets import Reply
from owcl_stream.services.console import console_listener
from owcl_stream.services.learner import binding
from owcl_stream.storage.state import State
from owcl_stream.storage.store import read_setup


def console(
    host: HostOption = LOOPBACK,
    port: PortOption = None,
    token: TokenOption = None,
    state: StateOption = None,
    model: ModelOption = None,
    whole_frame: WholeFrameOption = None,
) -> None:
    """Serve the operator's web page without starting a pipeline."""
    from owcl_stream.services.console.server import serve

    robot_state = State(state)
    if state and not robot_state.folder.exists():
        robot_state.check_exists()
    client = LocalClient(robot_state)
    # A folder with no store may hold the sockets of another machine's pipeline.
    learner = robot_state.address("learner")
    has_socket = Path(learner.removeprefix("ipc://")).exists
    is_new = not (robot_state.store.exists() or has_socket())
    bundle = binding.bundle_for(robot_state, model) if is_new else None
    if robot_state.store.exists() and not robot_state.is_running():
        client.status()  # scores the inbox now, so that the first page loads quickly

    def ask(request: requests.ToLearner, reply: type[Reply], timeout_s: float) -> Reply:
        if bundle and not has_socket() and not read_setup(robot_state.store):
            binding.bind(robot_state, bundle, whole_frame=whole_frame)
        if robot_state.store.exists():
            return client.send(request, reply, timeout_s)
        return sockets.ask(learner, request, reply, timeout_s)

    listening = console_listener.opened(robot_state, host, port, token)
    with listening as listener, suppress(KeyboardInterrupt):
        listener.announce()
        serve(listener.settings, threading.Event(), ask)
