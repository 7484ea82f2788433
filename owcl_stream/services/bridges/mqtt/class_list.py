"""The names of the classes, fetched from the learner whenever the head has changed."""

import time

import msgspec
import zmq

from owcl_stream.protocol import codec, replies, requests
from owcl_stream.protocol.sockets import open_socket

_RETRY_S = 5.0


class ClassListReader:
    """Never blocks, so that the bridge goes on while the learner is busy or down."""

    def __init__(self, address: str) -> None:
        self._socket = open_socket(zmq.REQ)
        self._socket.req_relaxed = self._socket.req_correlate = True  # a request may be repeated
        self._socket.connect(address)
        self._wanted: int | None = None  # head versions
        self._asked: int | None = None
        self._retry_at: float | None = None  # None unless a request is unanswered

    def poll(self, head_version: int | None) -> tuple[list[str], int] | None:
        """Return a newly arrived list, and a head version that it is at least as new as."""
        self._wanted = self._wanted if head_version is None else head_version
        if self._retry_at is None:
            if self._wanted != self._asked:
                self._ask()
        elif self._socket.poll(0):
            reply = msgspec.msgpack.decode(
                self._socket.recv(), type=replies.Classes | replies.Refusal
            )
            if isinstance(reply, replies.Classes) and self._asked is not None:
                self._retry_at = None
                return [item.name for item in reply.classes], self._asked
        elif time.monotonic() >= self._retry_at:
            self._ask()
        return None

    def _ask(self) -> None:
        self._asked, self._retry_at = self._wanted, time.monotonic() + _RETRY_S
        if self._socket.poll(0, zmq.POLLOUT):  # False once many requests wait for an absent learner
            self._socket.send(codec.encode(requests.ListClasses()))

    def close(self) -> None:
        self._socket.close()
