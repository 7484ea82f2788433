"""ZeroMQ sockets for requests, predictions and sightings, with bounded queues and waits."""

import hashlib
import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import msgspec
import zmq
from zmq.utils.monitor import recv_monitor_message

from owcl_stream.domain.errors import OwclError, Unanswered, as_owcl_error, reason
from owcl_stream.domain.events import Event, Message, Prediction
from owcl_stream.protocol import codec, ipc
from owcl_stream.protocol.remote import Remote
from owcl_stream.protocol.replies import Refusal
from owcl_stream.protocol.requests import Batch, GetLog, Sighting

Reply = TypeVar("Reply", bound=Message)
Pending = Callable[[], Message | None]  # a slow reply: returns None until the reply is ready

# Above this size ZeroMQ disconnects silently. Between our limit and this one, we send an error.
_SIZE_LIMIT: dict[int, int] = {zmq.MAXMSGSIZE: 2 * codec.MAX_BYTES}
# For each client, few requests are read ahead, and the replies that it does not read are dropped.
SERVER_LIMITS = _SIZE_LIMIT | {zmq.RCVHWM: 1, zmq.SNDHWM: 32}
PUBLISHER_LIMITS: dict[int, int] = {zmq.MAXMSGSIZE: 2**12, zmq.SNDHWM: 10_000}

_LINGER_MS = 2000
_MAX_PARTS, _MAX_ROUTE_BYTES = 8, 255
_MAX_PENDING = 256
_SECONDS_PER_IMAGE = 4  # the learner embeds at low priority, beside inference

# A named subscriber reports to the publisher by subscribing to topics that match no message:
# `reader NAME` while it is connected, and `reader NAME SOURCE_DIGEST COUNT` to acknowledge.
_READER_NOTICE = re.compile(rb"([\0\1])reader (\w+)(?: (\w+) (-?\d+))?")
_ACKNOWLEDGE_EVERY_S = 0.02

_MAX_IN_FLIGHT, _MAX_UNSENT = 64, 256  # sightings
MAX_LEARNER_ABSENCE_S = 60.0  # after this, inference stops waiting for the learner

log = logging.getLogger(__name__)


def _socket(
    kind: int, linger_ms: int = 0, limits: Mapping[int, int] = _SIZE_LIMIT
) -> "zmq.Socket[bytes]":
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger = linger_ms
    for option, value in limits.items():
        socket.set(option, value)
    return socket


def _connect(socket: "zmq.Socket[bytes]", address: str, remote: Remote | None) -> None:
    if remote:
        remote.secure(socket)
    socket.connect(address)


def parts(socket: "zmq.Socket[bytes]") -> list[bytes]:
    """Receive a multipart message. Parts beyond the first `_MAX_PARTS + 1` are discarded."""
    kept = [socket.recv(zmq.DONTWAIT)]
    while socket.rcvmore:
        part = socket.recv()
        if len(kept) <= _MAX_PARTS:
            kept.append(part)
    return kept


def flush() -> None:
    """Wait until the closed sockets have sent their last messages. No socket may be open."""
    zmq.Context.instance().term()


def ask(
    address: str,
    request: Message,
    reply: type[Reply],
    timeout_s: float,
    remote: Remote | None = None,
) -> Reply:
    """Send a request and return its reply. It is retried once; a lesson's id makes that safe."""
    data = codec.encode(request)
    codec.check_size(len(data))
    timeout_s += _SECONDS_PER_IMAGE * len(request.images) if isinstance(request, Batch) else 0
    for _ in range(2):
        with _socket(zmq.REQ) as socket:
            _connect(socket, address, remote)
            socket.send(data)
            if socket.poll(int(timeout_s * 500)):
                kinds: Any = reply
                answer = msgspec.msgpack.decode(socket.recv(), type=kinds | Refusal)
                if isinstance(answer, Refusal):
                    raise OwclError(answer.cause or answer.message, answer.hint, answer.code)
                return answer
    hint = remote.timeout_hint() if remote else "check it with `owcl status`"
    raise Unanswered(f"{address} did not answer in {timeout_s:g} s", hint)


@dataclass(frozen=True)
class _PendingRequest:
    envelope: list[bytes]
    poll: Pending
    weight: int  # of the request, which stays in memory
    is_working: bool  # False if it only waits for a lesson


class Server:
    """Answers requests. For a slow one, `answer` returns a `Pending`, so that others go on."""

    def __init__(self, address: str, kind: Any, answer: Callable[[Any], Message | Pending]) -> None:
        self._socket = _socket(zmq.ROUTER, _LINGER_MS, SERVER_LIMITS)
        ipc.bind(self._socket, address)
        self._kind, self._answer = kind, answer
        self._pending: list[_PendingRequest] = []

    def serve(self, timeout_ms: int) -> None:
        """Send the replies that have become ready, and take at most one new request."""
        if any(pending.is_working for pending in self._pending):
            timeout_ms = min(timeout_ms, 10)
        self._pending = [p for p in self._pending if not self._reply(p.envelope, p.poll)]
        weight = sum(pending.weight for pending in self._pending)
        if len(self._pending) >= _MAX_PENDING or weight >= codec.MAX_WEIGHT:
            time.sleep(timeout_ms / 1000)  # meanwhile, new requests stay with their senders
        elif self._socket.poll(timeout_ms):
            envelope, body = _split_envelope(parts(self._socket))
            self._reply(envelope, lambda: self._start(envelope, body))

    def _start(self, envelope: list[bytes], body: list[bytes]) -> Message | None:
        if len(body) > 1:
            raise OwclError("the message has several parts", "send one msgpack map in one frame")
        request = codec.decode_request(body[0], self._kind)
        if isinstance(answer := self._answer(request), Message):
            return answer
        is_working = not isinstance(request, GetLog)
        self._pending.append(_PendingRequest(envelope, answer, codec.weigh(body[0]), is_working))
        return None

    def _reply(self, envelope: list[bytes], poll: Pending) -> bool:
        """Send the reply, or the error that `poll` raises. Return False if it is not ready."""
        try:
            if (answer := poll()) is None:
                return False
            reply = codec.encode(answer)
        except (OwclError, OSError) as error:
            reply = codec.encode(Refusal.of(as_owcl_error(error)))
        except Exception as error:  # one failed request must not end the process for every client
            log.exception("a request failed")
            cause = f"the request failed ({reason(error)[:200]})"
            reply = codec.encode(Refusal.of(OwclError(cause, "see the pipeline's log", "failed")))
        self._socket.send_multipart([*envelope, reply])
        return True

    def close(self) -> None:
        self._socket.close()


def _split_envelope(message: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """Split a message into its envelope, which routes the reply to the client, and its body."""
    last = min(len(message), _MAX_PARTS) - 1
    end = message.index(b"") + 1 if b"" in message[:last] else last
    return [part[:_MAX_ROUTE_BYTES] for part in message[:end]], message[end:]


class Publisher:
    """Publishes events without blocking. A subscriber that is 10,000 behind loses the next ones.

    To lose none for the named subscribers, the caller pauses while `acknowledged` is far behind.
    """

    def __init__(self, address: str) -> None:
        self._socket = _socket(zmq.XPUB, _LINGER_MS, PUBLISHER_LIMITS)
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
        digest = _digest(source.encode())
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
        self._name, self._socket = name, _socket(zmq.SUB)
        self._socket.subscribe(b"")
        if name:
            self._socket.subscribe(f"reader {name}")
        _connect(self._socket, address, remote)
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
                topic = f"reader {self._name} {_digest(source.encode())} {handled}"
                self._socket.subscribe(topic)
                self._socket.unsubscribe(topic)
        if self._socket.poll(int(max(timeout_s, 0) * 1000)):
            with suppress(msgspec.ValidationError):  # a type that a later release has added
                return self._count(self._decoder.decode(self._socket.recv()))
        return None

    def _count(self, event: Event) -> Event:
        if isinstance(event, Prediction):
            self._counts[event.source] += 1
        else:  # a heartbeat; its count restarts when inference does
            self.missed[event.source] += max(0, event.frames - self._counts[event.source])
            self._counts[event.source] = event.frames
        return event

    def close(self) -> None:
        self._socket.close()


@dataclass(frozen=True)
class _SightingUpdate:
    id: str
    source: str
    is_final: bool
    data: bytes
    is_resent: bool = False


class Sender:
    """Sends sightings to the learner without blocking, and keeps each until it is acknowledged."""

    def __init__(self, address: str) -> None:
        self.dropped = Counter[str]()  # by source
        self._socket = _socket(zmq.DEALER)
        self._socket.set(zmq.IMMEDIATE, 1)  # queue nothing while the learner is disconnected
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._socket.connect(address)
        self._unsent: dict[str, _SightingUpdate] = {}  # by id; the latest version
        self._in_flight: dict[str, _SightingUpdate] = {}  # by digest
        self._progress_at, self._has_given_up = time.monotonic(), False

    @property
    def is_behind(self) -> bool:
        return len(self._unsent) >= _MAX_IN_FLIGHT and not self._has_given_up

    @property
    def is_done(self) -> bool:
        """Whether every sighting is stored, or the learner has been absent for too long."""
        return not (self._unsent or self._in_flight) or self._has_given_up

    def send(self, sightings: Iterable[Sighting], may_drop: bool = True) -> None:
        """Queue sightings. A caller that passes `may_drop=False` must pause while `is_behind`."""
        for sighting in sightings:
            data = codec.encode(sighting)
            update = _SightingUpdate(sighting.id, sighting.source, sighting.ended, data)
            is_full = len(self._unsent) >= _MAX_UNSENT and update.id not in self._unsent
            if is_full and (may_drop or self._has_given_up):
                self._drop(update)
            else:
                self._unsent[update.id] = update

    def exchange(self, timeout_ms: int = 0) -> None:
        """Receive the learner's acknowledgements, and send as many sightings as are allowed."""
        if not (self._unsent or self._in_flight):
            self._progress_at = time.monotonic()
        while self._socket.poll(timeout_ms):
            self._in_flight.pop(self._socket.recv().decode(), None)
            self._progress_at, self._has_given_up, timeout_ms = time.monotonic(), False, 0
        while self._monitor.poll(0):
            recv_monitor_message(self._monitor)
            self._requeue()
        # A connected learner is always waited for: if it hangs, the supervisor restarts it.
        if not self._socket.poll(0, zmq.POLLOUT):
            self._has_given_up |= time.monotonic() - self._progress_at > MAX_LEARNER_ABSENCE_S
        with suppress(zmq.Again):
            while self._unsent and len(self._in_flight) < _MAX_IN_FLIGHT:
                update = next(iter(self._unsent.values()))
                self._socket.send(update.data, zmq.DONTWAIT)
                self._in_flight[_digest(update.data)] = self._unsent.pop(update.id)

    def close(self, timeout_s: float = 0) -> None:
        """Close the socket. Sightings that are not stored within the timeout count as dropped."""
        deadline = time.monotonic() + timeout_s
        while not self.is_done and time.monotonic() < deadline:
            self.exchange(timeout_ms=10)
        for update in (*self._in_flight.values(), *self._unsent.values()):
            self._drop(update)
        self._socket.disable_monitor()
        self._monitor.close()
        self._socket.close()

    def _requeue(self) -> None:
        """Resend what a dead learner had not stored, but only once: it may have been the cause."""
        again = {}
        for update in self._in_flight.values():
            if update.is_resent:
                self._drop(update)
            else:
                again[update.id] = replace(update, is_resent=True)
        self._unsent, self._in_flight = again | self._unsent, {}

    def _drop(self, update: _SightingUpdate) -> None:
        if update.is_final:  # otherwise a later update replaces it
            if not self.dropped[update.source]:
                log.warning("the learner is behind; dropping sightings of %s", update.source)
            self.dropped[update.source] += 1


class Receiver:
    """Receives sightings from a `Sender`."""

    def __init__(self, address: str, kind: Any) -> None:
        self._socket = _socket(zmq.DEALER, _LINGER_MS)
        ipc.bind(self._socket, address)
        self._kind = kind
        self._unacknowledged: list[str] = []  # digests of the messages that `waiting` yielded

    def waiting(self) -> Iterator[Any]:
        """Acknowledge the previous call's messages, which the caller has stored; yield new ones."""
        digests, self._unacknowledged = self._unacknowledged, []
        with suppress(zmq.Again):  # the sender has disconnected
            for digest in digests:
                self._socket.send(digest.encode(), zmq.DONTWAIT)
        for _ in range(_MAX_IN_FLIGHT):
            if not self._socket.poll(0):
                return
            self._unacknowledged.append(_digest(data := self._socket.recv()))
            try:
                yield codec.decode_request(data, self._kind)
            except OwclError as error:
                log.warning("%s", error)

    def close(self) -> None:
        self._socket.close()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
