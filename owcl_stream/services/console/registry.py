"""The addresses of the consoles that are serving a state.

Each console holds a lock on its own private file in the state. The system releases the lock when
the process ends, so the file of a killed console is recognised as stale.
"""

import fcntl
import ipaddress
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import ifaddr
import msgspec

from owcl_stream.storage.state import State

_PREFIX, _SUFFIX = "console-", ".address"


class ConsoleAddress(msgspec.Struct, frozen=True):
    host: str  # the IP address that the socket is bound to
    port: int
    token: str

    def urls(self, with_token: bool = True) -> list[str]:
        # A browser does not send the fragment, so no server or proxy logs the token.
        fragment = f"#token={self.token}" if with_token else ""
        return [f"http://{name}:{self.port}/{fragment}" for name in _host_names(self.host)]


@contextmanager
def registered(state: State, console: ConsoleAddress) -> Iterator[None]:
    with ExitStack() as stack:
        with state.console_lock():  # or another console could remove the still unlocked file
            for path in _files(state):
                if not _read(path):
                    path.unlink(missing_ok=True)
            descriptor, name = tempfile.mkstemp(_SUFFIX, _PREFIX, state.folder)
            stack.callback(os.close, descriptor)
            stack.callback(Path(name).unlink, missing_ok=True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, msgspec.json.encode(console))
        yield


def urls(state: State) -> list[str]:
    """The addresses of every running console, with their tokens, in the order of their ports."""
    consoles = sorted(filter(None, map(_read, _files(state))), key=lambda console: console.port)
    return [url for console in consoles for url in console.urls()]


def _files(state: State) -> list[Path]:
    return list(state.folder.glob(f"{_PREFIX}*{_SUFFIX}"))


def _read(path: Path) -> ConsoleAddress | None:
    """Read an address file. Return None if its console has ended, or has not written it yet."""
    with suppress(FileNotFoundError, PermissionError, msgspec.DecodeError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return msgspec.json.decode(file.read(), type=ConsoleAddress)
    return None


def _host_names(address: str) -> list[str]:
    """The host names for a URL. For 0.0.0.0, these are the machine's non-loopback addresses."""
    if not ipaddress.ip_address(address).is_unspecified:
        return [f"[{address}]" if ":" in address else address]
    if ":" in address:
        return [socket.gethostname()]
    own = (str(ip.ip) for adapter in ifaddr.get_adapters() for ip in adapter.ips if ip.is_IPv4)
    return [ip for ip in own if not ipaddress.ip_address(ip).is_loopback] or ["127.0.0.1"]
