"""TCP sockets that are encrypted with CURVE, and accept only the clients whose keys are listed."""

import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.protocol import keys, ports

SCHEME = "tcp://"
_RELOAD_EVERY_S = 1.0
_HANDSHAKE_TIMEOUT_MS = 10_000
_WARN_EVERY_S = 60  # a refused client may retry at once, and would fill the log

log = logging.getLogger(__name__)


def parse_address(address: str, port_count: int = 1) -> tuple[str, int]:
    """The host and port of `[tcp://]HOST:PORT`, which is the first of `port_count` ports."""
    match = re.fullmatch(r"(?:tcp://)?(\*|\w[\w.-]*|\[[\w:.%]+\]):(\d{1,5})", address, re.ASCII)
    if not match or not 1 <= int(match[2]) <= 2**16 - port_count:
        shown = re.sub(r".*@", "…@", address, flags=re.DOTALL)[:100]  # hides any password
        cause = f"{shown!r} is not HOST:PORT with a port from 1 to {2**16 - port_count}"
        raise OwclError(cause, "write it like 192.168.1.5:6926")
    return match[1], int(match[2])


def free_address(host: str, port: int) -> str:
    """Check that a port is free, and return its numeric address, as ZeroMQ binds no host name."""
    with ports.listen(host, port, "choose another address") as probe:
        return f"{SCHEME}{host if ':' in host else probe.getsockname()[0]}:{port}"


class CurveAuthenticator(ThreadAuthenticator):
    """Opens listening sockets, and checks their clients' keys. `poll` reloads the list of keys."""

    def __init__(self, paths: keys.KeyPaths) -> None:
        super().__init__(zmq.Context())  # a context can have only one authenticator
        self._secret = keys.read_secret(Path(paths.secret))
        self._keys_path = Path(paths.allowed)
        self._keys = keys.read_allowed(self._keys_path)
        self._reload_at = self._warn_at = 0.0
        self._addresses: dict[zmq.Socket[bytes], str] = {}
        self.configure_curve_callback("owcl", self)
        self.start()

    def listen(self, kind: int, address: str, options: Mapping[int, int]) -> "zmq.Socket[bytes]":
        listener: zmq.Socket[bytes] = self.context.socket(kind)
        listener.curve_secretkey, listener.curve_server = self._secret, True
        listener.zap_domain, listener.handshake_ivl = b"owcl", _HANDSHAKE_TIMEOUT_MS
        listener.linger, listener.tcp_keepalive, listener.ipv6 = 0, 1, "[" in address
        for option, value in options.items():
            listener.set(option, value)
        self._addresses[listener] = address
        _bind(listener, address)
        return listener

    def poll(
        self, wanted: Mapping["zmq.Socket[bytes]", int], timeout_ms: int
    ) -> dict["zmq.Socket[bytes]", int]:
        """Wait for any of the wanted events, and return those that have occurred."""
        if time.monotonic() >= self._reload_at:
            self._reload()
        return dict(zmq.zmq_poll(list(wanted.items()), timeout_ms))  # type: ignore[arg-type]

    def close(self) -> None:
        self.stop()
        self.context.destroy(linger=0)

    async def handle_zap_message(self, msg: list[bytes]) -> None:
        self._client_address = msg[3].decode()  # pyzmq does not pass it to `callback`
        await super().handle_zap_message(msg)

    def callback(self, domain: str, key: bytes) -> bool:
        """Whether a client may connect. pyzmq calls this in its own thread."""
        if not (is_listed := key in self._keys):
            self._warn(f"{self._client_address} was refused: its key is not in {self._keys_path}")
        return is_listed

    def curve_user_id(self, client_public_key: bytes) -> str:
        return ""  # ZeroMQ would queue a user id as a message, and the queue holds only one

    def _reload(self) -> None:
        self._reload_at, before = time.monotonic() + _RELOAD_EVERY_S, self._keys
        try:
            self._keys = keys.read_allowed(self._keys_path)
        except (OwclError, OSError) as error:
            self._keys = set()
            self._warn(f"{error}; until then, no client can connect")
        if before - self._keys:  # ZeroMQ cannot disconnect a single client
            log.info("a key was removed from %s; every client must reconnect", self._keys_path)
            for listener, address in self._addresses.items():
                listener.unbind(listener.getsockopt_string(zmq.LAST_ENDPOINT))
                _bind(listener, address)

    def _warn(self, message: str) -> None:
        if time.monotonic() >= self._warn_at:
            self._warn_at = time.monotonic() + _WARN_EVERY_S
            log.warning("%s", message)


def _bind(listener: "zmq.Socket[bytes]", address: str) -> None:
    """Bind with retries, because ZeroMQ releases a port some time after `unbind` returns."""
    deadline = time.monotonic() + 5
    while True:
        try:
            listener.bind(address)
            return
        except zmq.ZMQError as error:
            if time.monotonic() > deadline:
                cause = f"cannot listen on {address}: {reason(error)}"
                raise OwclError(cause, "choose another address", "in_use") from None
            time.sleep(0.01)
