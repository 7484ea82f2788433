"""The consoles that are serving a state now, and their addresses.

Each holds a lock on a private file of its own in the state. The system releases that lock when the
process ends, so the file of a killed console is recognised as stale.
"""

import fcntl
import ipaddress
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import ifaddr
import msgspec

from owcl_stream.storage.state import State

_PREFIX, _SUFFIX = "console-", ".address"


class Listening(msgspec.Struct, frozen=True):
    host: str  # the IP address that the socket is bound to
    port: int
    token: str

    def urls(self, with_token: bool = True) -> list[str]:
        # A browser sends no fragment, so no server or proxy logs the token.
        fragment = f"#token={self.token}" if with_token else ""
        return [f"http://{name}:{self.port}/{fragment}" for name in _host_names(self.host)]


@contextmanager
def registered(state: State, console: Listening) -> Iterator[None]:
    with state.console_lock():  # or another console could remove the file before it is locked
        for stale in _files(state):
            if not _read(stale):
                stale.unlink(missing_ok=True)
        descriptor, name = tempfile.mkstemp(_SUFFIX, _PREFIX, state.folder)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, msgspec.json.encode(console))
        except OSError:
            os.close(descriptor)
            Path(name).unlink()
            raise
    try:
        yield
    finally:
        Path(name).unlink(missing_ok=True)
        os.close(descriptor)


def urls(state: State) -> list[str]:
    """The addresses of every running console, with their tokens, in the order of their ports."""
    consoles = sorted(filter(None, map(_read, _files(state))), key=lambda console: console.port)
    return [url for console in consoles for url in console.urls()]


def _files(state: State) -> list[Path]:
    return list(state.folder.glob(f"{_PREFIX}*{_SUFFIX}"))


def _read(path: Path) -> Listening | None:
    """None if the file's console has ended, or has not written it yet."""
    with suppress(FileNotFoundError, PermissionError, msgspec.DecodeError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return msgspec.json.decode(file.read(), type=Listening)
    return None


def _host_names(address: str) -> list[str]:
    """How others reach this address. All interfaces are named by those that are not loopback."""
    if not ipaddress.ip_address(address).is_unspecified:
        return [f"[{address}]" if ":" in address else address]
    if ":" in address:
        return [socket.gethostname()]
    own = (str(ip.ip) for adapter in ifaddr.get_adapters() for ip in adapter.ips if ip.is_IPv4)
    return [ip for ip in own if not ipaddress.ip_address(ip).is_loopback] or ["127.0.0.1"]
