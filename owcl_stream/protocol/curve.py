"""Sockets on the network. They are encrypted with CURVE, and admit the listed keys alone."""

import logging
import re
import time
from collections.abc import Mapping
from pathlib import Path

import zmq
from zmq.utils import z85

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.protocol import keys, ports
from owcl_stream.protocol.keys import Keys

SCHEME = "tcp://"
_REREAD_S = 1.0
_HANDSHAKE_MS = 10_000
_COMPLAIN_EVERY_S = 60  # a client that is refused may try again at once

log = logging.getLogger(__name__)


def split(address: str, ports: int = 1) -> tuple[str, int]:
    """The host, and the first of so many ports, of `HOST:PORT` or `tcp://HOST:PORT`."""
    match = re.fullmatch(r"(?:tcp://)?(\*|\w[\w.-]*|\[[\w:.%]+\]):(\d{1,5})", address, re.ASCII)
    if not match or not 1 <= int(match[2]) <= 2**16 - ports:
        shown = re.sub(r".*@", "…@", address, flags=re.DOTALL)[:100]  # without a password
        raise OwclError(
            f"{shown!r} is not HOST:PORT alone, with a port from 1 to {2**16 - ports}; write it "
            "like 192.168.1.5:6926"
        )
    return match[1], int(match[2])


def vacant(host: str, port: int) -> str:
    """The address as ZeroMQ binds it, which is not by name. It was free just now."""
    with ports.listen(host, port, "choose another") as probe:
        return f"{SCHEME}{host if ':' in host else probe.getsockname()[0]}:{port}"


class CurveAuthenticator:
    """Clients are admitted, and the list of keys is followed, for as long as `poll` is called."""

    def __init__(self, paths: Keys) -> None:
        self._secret = keys.read_secret(Path(paths.secret))
        self._list = Path(paths.allowed)
        self._allowed = keys.read_allowed(self._list)
        self._reread_at = self._complain_at = 0.0
        self._bound: dict[zmq.Socket[bytes], str] = {}
        # Without an authenticator CURVE admits any key. A context has one, so this is our own.
        self._context = zmq.Context()
        self._authenticator = self._context.socket(zmq.REP)
        self._authenticator.bind("inproc://zeromq.zap.01")

    def listen(self, kind: int, address: str, options: Mapping[int, int]) -> "zmq.Socket[bytes]":
        listener: zmq.Socket[bytes] = self._context.socket(kind)
        listener.curve_secretkey, listener.curve_server = self._secret, True
        listener.zap_domain, listener.handshake_ivl = b"owcl", _HANDSHAKE_MS
        listener.linger, listener.tcp_keepalive, listener.ipv6 = 0, 1, "[" in address
        for option, value in options.items():
            listener.set(option, value)
        self._bound[listener] = address
        _bind(listener, address)
        return listener

    def poll(
        self, wanted: Mapping["zmq.Socket[bytes]", int], timeout_ms: int
    ) -> dict["zmq.Socket[bytes]", int]:
        """Which of the wanted events have come. It may return early, with none."""
        if time.monotonic() >= self._reread_at:
            self._reread()
        poller = zmq.Poller()
        for one, events in (*wanted.items(), (self._authenticator, zmq.POLLIN)):
            poller.register(one, events)
        ready = dict(poller.poll(timeout_ms))
        if ready.pop(self._authenticator, 0):
            self._judge()
        return ready

    def close(self) -> None:
        self._context.destroy(linger=0)

    def _judge(self) -> None:
        version, request, _, peer, _, mechanism, *given = self._authenticator.recv_multipart()
        is_listed = mechanism == b"CURVE" and z85.encode(given[0]) in self._allowed
        status = b"200" if is_listed else b"400"
        self._authenticator.send_multipart([version, request, status, b"", b"", b""])
        if not is_listed:
            self._complain(f"{peer.decode()} was refused, as its key is not in {self._list}")

    def _reread(self) -> None:
        self._reread_at, before = time.monotonic() + _REREAD_S, self._allowed
        try:
            self._allowed = keys.read_allowed(self._list)
        except (OwclError, OSError) as error:
            self._allowed = set()
            self._complain(f"{error}; until then no client is admitted")
        if before - self._allowed:  # one client cannot be cut off alone; the others come back
            log.info("a key has left %s; every client must connect again", self._list)
            for listener, address in self._bound.items():
                listener.unbind(listener.getsockopt_string(zmq.LAST_ENDPOINT))
                _bind(listener, address)

    def _complain(self, message: str) -> None:
        if time.monotonic() >= self._complain_at:
            self._complain_at = time.monotonic() + _COMPLAIN_EVERY_S
            log.warning("%s", message)


def _bind(listener: "zmq.Socket[bytes]", address: str) -> None:
    """ZeroMQ gives a port back a moment after it is asked to."""
    deadline = time.monotonic() + 5
    while True:
        try:
            listener.bind(address)
            return
        except zmq.ZMQError as error:
            if time.monotonic() > deadline:
                raise OwclError(f"cannot listen on {address}: {reason(error)}") from None
            time.sleep(0.01)
