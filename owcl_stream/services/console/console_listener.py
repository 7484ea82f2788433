"""Opening the console's port, choosing its token, and printing its address."""

import errno
import ipaddress
import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import segno

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import ports
from owcl_stream.services.console import registry, tokens
from owcl_stream.services.settings import ConsoleSettings
from owcl_stream.storage.state import State

DEFAULT_PORT = 6925

log = logging.getLogger(__name__)


class ConsoleListener(ExitStack):
    """The console's socket and token. Nothing is written to the state before `announce`."""

    def __init__(self, state: State, listener: socket.socket, token: str | None) -> None:
        super().__init__()
        self._state, self._listener, self._has_own_token = state, listener, token is not None
        token = token or tokens.read(state) or secrets.token_urlsafe(16)
        self.settings = ConsoleSettings(str(state.folder), listener.fileno(), token)

    def announce(self) -> None:
        """Store the token and the address, and print them. Call it before the server starts."""
        try:
            self._state.create_folder()
            if not self._has_own_token:  # another console may have stored one in the meantime
                self.settings.token = tokens.store_if_missing(self._state, self.settings.token)
            self.enter_context(registry.registered(self._state, self._address()))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            log.warning(
                "the disk of %s is full, so `owcl status` cannot show the console's address; free "
                "some space, and start again",
                self._state.folder,
            )
        _print_address(self._address())

    def _address(self) -> registry.ConsoleAddress:
        host, port = self._listener.getsockname()[:2]
        return registry.ConsoleAddress(host, port, self.settings.token)


@contextmanager
def opened(
    state: State, host: str, port: int | None, token: str | None
) -> Iterator[ConsoleListener]:
    """Listen on `port`. With None, use the default port, or any free port if that is taken."""
    if token is not None and not tokens.PATTERN.fullmatch(token):
        raise OwclError(
            f"--token needs {tokens.RULE}", "choose another token, or leave out --token"
        )
    with _listen(host, port) as listener, ConsoleListener(state, listener, token) as console:
        yield console


def _listen(host: str, port: int | None) -> socket.socket:
    try:
        return ports.listen(
            host, DEFAULT_PORT if port is None else port, "choose another --host or --port"
        )
    except OwclError as error:
        if error.code == "in_use" and port is None:
            return _listen(host, 0)
        raise


def _print_address(console: registry.ConsoleAddress) -> None:
    is_journal = _stderr_is_journal()  # other users may read systemd's journal, so it gets no token
    for url in (urls := console.urls(with_token=not is_journal)):
        log.info("the console is at %s", url)
    if is_journal:
        log.info("`owcl status` prints that address with its token")
    if sys.stderr.isatty() and not ipaddress.ip_address(console.host).is_loopback:
        segno.make_qr(urls[0]).terminal(sys.stderr, compact=True)


def _stderr_is_journal() -> bool:
    """Compare stderr with $JOURNAL_STREAM. A terminal may inherit that variable from systemd."""
    with suppress(OSError):
        stream = os.fstat(sys.stderr.fileno())
        return os.getenv("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    return False
