"""ZeroMQ's sockets, with the settings that keep a process from hanging or swelling."""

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
from owcl_stream.protocol.requests import Batch, Sighting

Reply = TypeVar("Reply", bound=Message)
Pending = Callable[[], Message | None]  # a reply that is not ready: called until it gives one

# Past this size ZeroMQ hangs up without a word. Between our limit and this, we can say why.
_ANY_SIZE: dict[int, int] = {zmq.MAXMSGSIZE: 2 * codec.MAX_BYTES}
# For each client: few requests are read ahead, and replies that it leaves unread are dropped.
SERVER_LIMITS = _ANY_SIZE | {zmq.RCVHWM: 1, zmq.SNDHWM: 32}
PUBLISHER_LIMITS: dict[int, int] = {zmq.MAXMSGSIZE: 2**12, zmq.SNDHWM: 10_000}

_LINGER_MS = 2000
_MOST_PARTS, _MAX_ROUTE_BYTES = 8, 255
_MOST_PENDING = 256
_SECONDS_PER_IMAGE = 4  # the learner embeds at low priority, beside inference

# A named subscriber reports to the publisher by subscribing to topics that match no message:
# `reader NAME` while it is there, and `reader NAME SOURCE_DIGEST COUNT` for what it has handled.
_READER_NOTICE = re.compile(rb"([\0\1])reader (\w+)(?: (\w+) (-?\d+))?")
_ACKNOWLEDGE_EVERY_S = 0.02

_MAX_IN_FLIGHT, _MAX_UNSENT = 64, 256  # sightings
MAX_LEARNER_ABSENCE_S = 60.0  # after which nothing waits for it

log = logging.getLogger(__name__)


def _socket(
    kind: int, linger_ms: int = 0, limits: Mapping[int, int] = _ANY_SIZE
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
    """The message that waits. Of one with too many parts, enough are kept to show that."""
    kept = [socket.recv(zmq.DONTWAIT)]
    while socket.rcvmore:
        part = socket.recv()
        if len(kept) <= _MOST_PARTS:
            kept.append(part)
    return kept


def flush() -> None:
    """Wait for what closed sockets still have to send. No socket may be open."""
    zmq.Context.instance().term()


def ask(
    address: str,
    request: Message,
    reply: type[Reply],
    timeout_s: float,
    remote: Remote | None = None,
) -> Reply:
    """Send a request, and once more if no reply comes. Its id makes a lesson count once."""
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
    cure = remote.doubts() if remote else "check it with `owcl status`"
    raise Unanswered(f"{address} did not answer in {timeout_s:g} s; {cure}")


@dataclass(frozen=True)
class _Waiting:
    envelope: list[bytes]
    finish: Pending
    weight: int  # of the request, which it keeps in memory


class Server:
    """Answers requests. A slow answer is a `Pending`, and holds up no other."""

    def __init__(self, address: str, kind: Any, answer: Callable[[Any], Message | Pending]) -> None:
        self._socket = _socket(zmq.ROUTER, _LINGER_MS, SERVER_LIMITS)
        ipc.bind(self._socket, address)
        self._kind, self._answer = kind, answer
        self._waiting: list[_Waiting] = []

    def serve(self, timeout_ms: int) -> None:
        self._waiting = [one for one in self._waiting if not self._finish(one)]
        timeout_ms = min(timeout_ms, 10) if self._waiting else timeout_ms
        weight = sum(one.weight for one in self._waiting)
        if len(self._waiting) >= _MOST_PENDING or weight >= codec.MAX_WEIGHT:
            time.sleep(timeout_ms / 1000)  # new requests stay with their senders meanwhile
        elif self._socket.poll(timeout_ms):
            envelope, body = _opened(parts(self._socket))
            if finish := self._attempt(envelope, lambda: self._start(body)):
                self._waiting.append(_Waiting(envelope, finish, codec.weigh(body[0])))

    def _start(self, body: list[bytes]) -> Message | Pending:
        if len(body) > 1:
            raise OwclError("the message has several parts; send one msgpack map in one frame")
        return self._answer(codec.decode_request(body[0], self._kind))

    def _finish(self, one: _Waiting) -> bool:
        return not self._attempt(one.envelope, lambda: one.finish() or one.finish)

    def _attempt(
        self, envelope: list[bytes], work: Callable[[], Message | Pending]
    ) -> Pending | None:
        """Reply, whatever goes wrong; or give back a reply that is not ready."""
        try:
            if not isinstance(outcome := work(), Message):
                return outcome
            reply = codec.encode(outcome)
        except (OwclError, OSError) as error:
            reply = codec.encode(Refusal.of(as_owcl_error(error)))
        except Exception as error:  # one request must not cost every client the process
            log.exception("a request failed")
            cause = f"the request failed ({reason(error)[:200]})"
            reply = codec.encode(Refusal.of(OwclError(cause, "see the pipeline's log", "failed")))
        self._socket.send_multipart([*envelope, reply])
        return None

    def close(self) -> None:
        self._socket.close()


def _opened(message: list[bytes]) -> tuple[list[bytes], list[bytes]]:
    """The envelope, which leads a reply back to its client, and the body."""
    most = min(len(message), _MOST_PARTS) - 1
    end = message.index(b"") + 1 if b"" in message[:most] else most
    return [part[:_MAX_ROUTE_BYTES] for part in message[:end]], message[end:]


class Publisher:
    """Never waits: a subscriber that falls 10,000 messages behind loses the next ones.

    To lose none to the subscribers that have a name, hold back while `acknowledged` lags.
    """

    def __init__(self, address: str) -> None:
        self._socket = _socket(zmq.XPUB, _LINGER_MS, PUBLISHER_LIMITS)
        ipc.bind(self._socket, address)
        self._readers: dict[str, dict[str, int]] = {}  # what each has handled, by source digest

    def await_subscribers(self, names: Iterable[str], timeout_ms: int = 5000) -> None:
        """A subscriber misses what is sent before it joins, and these must miss none."""
        awaited = set(names)
        while awaited - self._readers.keys() and self._socket.poll(timeout_ms):
            self._read_notices()

    def send(self, event: Event) -> None:
        self._socket.send(codec.encode(event))
        self._read_notices()  # they would pile up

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
    """One that has a name makes recordings wait for it, for as long as it is connected."""

    def __init__(self, address: str, name: str | None = None, remote: Remote | None = None) -> None:
        self.missed = Counter[str]()  # predictions that never came, by source
        self._name, self._socket = name, _socket(zmq.SUB)
        self._socket.subscribe(b"")
        if name:
            self._socket.subscribe(f"reader {name}")
        _connect(self._socket, address, remote)
        self._decoder = msgspec.msgpack.Decoder(Event)
        self._counts = Counter[str]()  # of each source's predictions so far
        self._acknowledge_at = 0.0

    def receive(
        self, timeout_s: float, unhandled: Callable[[str], int] = lambda source: 0
    ) -> Event | None:
        """Acknowledges what it gave before, less each source's `unhandled` predictions."""
        if self._name and time.monotonic() >= self._acknowledge_at:
            self._acknowledge_at = time.monotonic() + _ACKNOWLEDGE_EVERY_S
            for source, count in self._counts.items():
                topic = (
                    f"reader {self._name} {_digest(source.encode())} {count - unhandled(source)}"
                )
                self._socket.subscribe(topic)
                self._socket.unsubscribe(topic)
        if self._socket.poll(int(max(timeout_s, 0) * 1000)):
            with suppress(msgspec.ValidationError):  # a type that a later release has added
                return self._count(self._decoder.decode(self._socket.recv()))
        return None

    def _count(self, event: Event) -> Event:
        if isinstance(event, Prediction):
            self._counts[event.source] += 1
        else:  # its count starts again with inference
            self.missed[event.source] += max(0, event.frames - self._counts[event.source])
            self._counts[event.source] = event.frames
        return event

    def close(self) -> None:
        self._socket.close()


@dataclass(frozen=True)
class _Report:
    """One form of a sighting, encoded."""

    id: str
    source: str
    is_final: bool
    data: bytes
    is_resent: bool = False


class Sender:
    """Sightings for the learner, each kept until that has stored it. It never waits."""

    def __init__(self, address: str) -> None:
        self.dropped = Counter[str]()  # by source
        self._socket = _socket(zmq.DEALER)
        self._socket.set(zmq.IMMEDIATE, 1)  # it takes no message while the learner is away
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        self._socket.connect(address)
        self._unsent: dict[str, _Report] = {}  # by id: a later form replaces an earlier
        self._in_flight: dict[str, _Report] = {}  # by digest
        self._progress_at, self._is_given_up = time.monotonic(), False

    @property
    def is_behind(self) -> bool:
        return len(self._unsent) >= _MAX_IN_FLIGHT and not self._is_given_up

    @property
    def is_done(self) -> bool:
        """Whether there is nothing to wait for: all is stored, or the learner stays away."""
        return not (self._unsent or self._in_flight) or self._is_given_up

    def send(self, sightings: Iterable[Sighting], may_drop: bool = True) -> None:
        """A caller that allows no drop must pause while `is_behind`."""
        for sighting in sightings:
            report = _Report(sighting.id, sighting.source, sighting.ended, codec.encode(sighting))
            is_full = len(self._unsent) >= _MAX_UNSENT and report.id not in self._unsent
            if is_full and (may_drop or self._is_given_up):
                self._drop(report)
            else:
                self._unsent[report.id] = report

    def exchange(self, timeout_ms: int = 0) -> None:
        """Take the learner's acknowledgements, and send what there is room for."""
        if not (self._unsent or self._in_flight):
            self._progress_at = time.monotonic()
        while self._socket.poll(timeout_ms):
            self._in_flight.pop(self._socket.recv().decode(), None)
            self._progress_at, self._is_given_up, timeout_ms = time.monotonic(), False, 0
        while self._monitor.poll(0):
            recv_monitor_message(self._monitor)
            self._take_back()
        # One that is connected is busy, or it hangs, and then the supervisor will end it.
        if not self._socket.poll(0, zmq.POLLOUT):
            self._is_given_up |= time.monotonic() - self._progress_at > MAX_LEARNER_ABSENCE_S
        with suppress(zmq.Again):
            while self._unsent and len(self._in_flight) < _MAX_IN_FLIGHT:
                report = next(iter(self._unsent.values()))
                self._socket.send(report.data, zmq.DONTWAIT)
                self._in_flight[_digest(report.data)] = self._unsent.pop(report.id)

    def close(self, timeout_s: float = 0) -> None:
        """What the learner has not stored after this time counts as dropped."""
        deadline = time.monotonic() + timeout_s
        while not self.is_done and time.monotonic() < deadline:
            self.exchange(timeout_ms=10)
        for report in (*self._in_flight.values(), *self._unsent.values()):
            self._drop(report)
        self._socket.disable_monitor()
        self._monitor.close()
        self._socket.close()

    def _take_back(self) -> None:
        """The learner has died. Each report gets one more try, as it may have been the cause."""
        again = {}
        for report in self._in_flight.values():
            if report.is_resent:
                self._drop(report)
            else:
                again[report.id] = replace(report, is_resent=True)
        self._unsent, self._in_flight = again | self._unsent, {}

    def _drop(self, report: _Report) -> None:
        if report.is_final:  # any other is replaced by a later one
            if not self.dropped[report.source]:
                log.warning("the learner is behind; dropping sightings of %s", report.source)
            self.dropped[report.source] += 1


class Receiver:
    def __init__(self, address: str, kind: Any) -> None:
        self._socket = _socket(zmq.DEALER, _LINGER_MS)
        ipc.bind(self._socket, address)
        self._kind = kind
        self._given: list[str] = []  # the digests of the last call's messages

    def waiting(self, most: int = 64) -> Iterator[Any]:
        """The caller has stored what the last call gave, so that is acknowledged first."""
        given, self._given = self._given, []
        with suppress(zmq.Again):  # the sender has gone
            for digest in given:
                self._socket.send(digest.encode(), zmq.DONTWAIT)
        for _ in range(most):
            if not self._socket.poll(0):
                return
            self._given.append(_digest(data := self._socket.recv()))
            try:
                yield codec.decode_request(data, self._kind)
            except OwclError as error:
                log.warning("%s", error)

    def close(self) -> None:
        self._socket.close()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
