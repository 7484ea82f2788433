"""Unix domain sockets, which only their owner can connect to."""

import socket
from pathlib import Path

import zmq

SCHEME = "ipc://"


def bind(listener: "zmq.Socket[bytes]", address: str) -> None:
    """Bind to a path, replacing any file there. The mode is set before anybody can connect."""
    path = Path(address.removeprefix(SCHEME))
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as plain:
        plain.bind(str(path))
        path.chmod(0o600)
        plain.listen()
        plain.setblocking(False)
        listener.set(zmq.USE_FD, plain.detach())
    listener.bind(address)


def is_live(path: Path) -> bool:
    """Whether a program listens on a socket file. The file remains after its program exits."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except (ConnectionRefusedError, FileNotFoundError):
            return False
    return True
