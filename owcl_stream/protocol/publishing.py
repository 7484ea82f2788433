"""Publishing predictions and heartbeats, and subscribing to them."""

import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec
import zmq

from owcl_stream.domain.events import Event, Prediction
from owcl_stream.protocol import codec, ipc
from owcl_stream.protocol.remote import Remote
from owcl_stream.protocol.sockets import LINGER_MS, digest_of, open_socket

PUBLISHER_LIMITS: dict[int, int] = {zmq.MAXMSGSIZE: 2**12, zmq.SNDHWM: 10_000}

# A named subscriber reports to the publisher by subscribing to topics that match no message:
# `reader NAME` while it is connected, and `reader NAME SOURCE_DIGEST COUNT` to acknowledge.
_READER_NOTICE = re.compile(rb"([\0\1])reader (\w+)(?: (\w+) (-?\d+))?")
_ACKNOWLEDGE_EVERY_S = 0.02
_POLL_S = 0.1
_DRAIN_S = 0.3  # for the events that are in transit when a subscriber is asked to stop


class Publisher:
    """Publishes events without blocking. A subscriber that is 10,000 behind loses the next ones.

    To lose none for the named subscribers, the caller pauses while `acknowledged` is far behind.
    """

    def __init__(self, address: str) -> None:
        self._socket = open_socket(zmq.XPUB, LINGER_MS, PUBLISHER_LIMITS)
        ipc.bind(self._socket, address)
        self._readers: dict[str, dict[str, int]] = {}  # counts, by name and source digest

    def await_subscribers(self, names: Iterable[str], timeout_ms: int = 5000) -> None:
        """Wait for the named subscribers, which would miss what is sent before they connect."""
        awaited = set(names)
        while awaited - self._readers.keys() and self._socket.poll(timeout_ms):
            self._read_notices()

    def send(self, event: Event) -> None:
        self._socket.send(codec.encode(event))
        self._read_notices()  # or they would accumulate

    def acknowledged(self, source: str) -> float:
        """How many of a source's predictions every named subscriber has handled."""
        self._read_notices()
        digest = digest_of(source.encode())
        counts = (handled.get(digest, 0) for handled in self._readers.values())
        return min(counts, default=float("inf"))

    def _read_notices(self) -> None:
        while self._socket.poll(0):
            if notice := _READER_NOTICE.fullmatch(self._socket.recv()):
                subscribes, name, source = notice[1] == b"\1", notice[2].decode(), notice[3]
                if subscribes:
                    handled = self._readers.setdefault(name, {})
                    if source:
                        handled[source.decode()] = int(notice[4])
                elif not source:
                    self._readers.pop(name, None)

    def close(self) -> None:
        self._socket.close()


class Subscriber:
    """Receives events. While a subscriber with a name is connected, recordings wait for it."""

    def __init__(self, address: str, name: str | None = None, remote: Remote | None = None) -> None:
        self.missed = Counter[str]()  # predictions that never arrived, by source
        self._name, self._socket = name, open_socket(zmq.SUB)
        self._socket.subscribe(b"")
        if name:
            self._socket.subscribe(f"reader {name}")
        if remote:
            remote.secure(self._socket)
        self._socket.connect(address)
        self._decoder = msgspec.msgpack.Decoder(Event)
        self._counts = Counter[str]()  # predictions so far, by source
        self._acknowledge_at = 0.0

    def receive(
        self, timeout_s: float, unhandled: Callable[[str], int] = lambda source: 0
    ) -> Event | None:
        """Return the next event, and acknowledge all earlier predictions but the `unhandled`."""
        if self._name and time.monotonic() >= self._acknowledge_at:
            self._acknowledge_at = time.monotonic() + _ACKNOWLEDGE_EVERY_S
            for source, count in self._counts.items():
                handled = count - unhandled(source)
                topic = f"reader {self._name} {digest_of(source.encode())} {handled}"
                self._socket.subscribe(topic)
                self._socket.unsubscribe(topic)
        if self._socket.poll(int(max(timeout_s, 0) * 1000)):
            with suppress(msgspec.ValidationError):  # a type that a later release has added
                return self._count(self._decoder.decode(self._socket.recv()))
        return None

    def events(self, stopping: threading.Event) -> Iterator[Event | None]:
        """Yield every event, or None after a short wait for one. At the stop, drain the queue."""
        while not stopping.is_set():
            yield self.receive(_POLL_S)
        end = time.monotonic() + _DRAIN_S
        while event := self.receive(end - time.monotonic()):
            yield event

    def _count(self, event: Event) -> Event:
        if isinstance(event, Prediction):
            self._counts[event.source] += 1
        else:  # a heartbeat; its count restarts when inference does
            self.missed[event.source] += max(0, event.frames - self._counts[event.source])
            self._counts[event.source] = event.frames
        return event

    def close(self) -> None:
        self._socket.close()
