"""Sending sightings from inference to the learner, with acknowledgements."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import zmq
from zmq.utils.monitor import recv_monitor_message

from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol import codec, ipc
from owcl_stream.protocol.requests import Sighting
from owcl_stream.protocol.sockets import LINGER_MS, digest_of, open_socket

_MAX_IN_FLIGHT, _MAX_UNSENT = 64, 256  # sightings
MAX_LEARNER_ABSENCE_S = 60.0  # after this, inference stops waiting for the learner

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _SightingUpdate:
    id: str
    source: str
    is_final: bool
    data: bytes
    is_resent: bool = False


class SightingSender:
    """Sends sightings to the learner without blocking, and keeps each until it is acknowledged."""

    def __init__(self, address: str) -> None:
        self.dropped = Counter[str]()  # by source
        self._socket = open_socket(zmq.DEALER)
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
            room = _MAX_UNSENT if sighting.needs_a_label else _MAX_UNSENT // 2  # the inbox first
            is_full = len(self._unsent) >= room and update.id not in self._unsent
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
                self._in_flight[digest_of(update.data)] = self._unsent.pop(update.id)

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


class SightingReceiver:
    """Receives sightings from a `SightingSender`."""

    def __init__(self, address: str) -> None:
        self._socket = open_socket(zmq.DEALER, LINGER_MS)
        ipc.bind(self._socket, address)
        self._unacknowledged: list[str] = []  # digests of the messages that `waiting` yielded

    def waiting(self) -> Iterator[Sighting]:
        """Acknowledge the previous call's messages, which the caller has stored; yield new ones."""
        digests, self._unacknowledged = self._unacknowledged, []
        with suppress(zmq.Again):  # the sender has disconnected
            for digest in digests:
                self._socket.send(digest.encode(), zmq.DONTWAIT)
        for _ in range(_MAX_IN_FLIGHT):
            if not self._socket.poll(0):
                return
            self._unacknowledged.append(digest_of(data := self._socket.recv()))
            try:
                yield codec.decode_request(data, Sighting)
            except OwclError as error:
                log.warning("%s", error)

    def close(self) -> None:
        self._socket.close()
