"""ZeroMQ sockets with safe limits, and requests and replies over them."""

import hashlib
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import zmq

from owcl_stream.domain.errors import OwclError, Unanswered, as_owcl_error, reason
from owcl_stream.domain.events import Message
from owcl_stream.protocol import codec, ipc
from owcl_stream.protocol.remote import Remote
from owcl_stream.protocol.replies import Refusal
from owcl_stream.protocol.requests import Batch, GetLog

Reply = TypeVar("Reply", bound=Message)
Pending = Callable[[], Message | None]  # a slow reply: returns None until the reply is ready

# Above this size ZeroMQ disconnects silently. Between our limit and this one, we send an error.
_SIZE_LIMIT: dict[int, int] = {zmq.MAXMSGSIZE: 2 * codec.MAX_BYTES}
# For each client, few requests are read ahead, and the replies that it does not read are dropped.
SERVER_LIMITS = _SIZE_LIMIT | {zmq.RCVHWM: 1, zmq.SNDHWM: 32}


LINGER_MS = 2000
_MAX_PARTS, _MAX_ROUTE_BYTES = 8, 255
_MAX_PENDING = 256
_SECONDS_PER_IMAGE = 4  # the learner embeds at low priority, beside inference

log = logging.getLogger(__name__)


def open_socket(
    kind: int, linger_ms: int = 0, limits: Mapping[int, int] = _SIZE_LIMIT
) -> "zmq.Socket[bytes]":
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger = linger_ms
    for option, value in limits.items():
        socket.set(option, value)
    return socket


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
        with open_socket(zmq.REQ) as socket:
            if remote:
                remote.secure(socket)
            socket.connect(address)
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
        self._socket = open_socket(zmq.ROUTER, LINGER_MS, SERVER_LIMITS)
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


def digest_of(data: bytes | bytearray) -> str:
    """A short hash. It must not change, as a fleet's server stores records under it."""
    return hashlib.sha256(data).hexdigest()[:32]
