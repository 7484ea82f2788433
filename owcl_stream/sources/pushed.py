"""Frames that another program pushes over ZeroMQ. `docs/network.md` describes the message."""

import io
import math
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import cv2
import msgspec
import numpy as np
import PIL.Image
import zmq

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.boxes import Box, checked_box
from owcl_stream.domain.errors import OwclError, as_owcl_error, reason
from owcl_stream.domain.events import Stamp
from owcl_stream.protocol import curve, ipc
from owcl_stream.protocol.keys import KeyPaths
from owcl_stream.sources import images
from owcl_stream.sources.frame import Damaged, Frame, no_frames
from owcl_stream.sources.gain import AutoGain
from owcl_stream.sources.silence import SilenceLimit

SCHEMES = (ipc.SCHEME, curve.SCHEME)
SILENCE_S = 5.0
_UNKNOWN_RATE_FACTOR = 6  # of that limit, until a sender has shown its rate
_POLL_MS = 100
_LIMITS: dict[int, int] = {zmq.LINGER: 0, zmq.MAXMSGSIZE: 64 * 2**20, zmq.RCVHWM: 4}
_MAX_PATH_BYTES = 103  # macOS's limit; Linux allows 107
_MAX_PIXELS = 20_000_000  # every source waits while a frame is decoded
_MAX_BOXES_BYTES = 2**16
_NEW_MESSAGE_INTERVAL_S = 60
_TO_RGB = {"rgb8": None, "bgr8": cv2.COLOR_BGR2RGB, "mono8": cv2.COLOR_GRAY2RGB}

Side = Annotated[int, msgspec.Meta(ge=1, le=2**14)]


class _PushedMessage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`boxes` is decoded only if it is short, so decoding needs little memory."""

    image: memoryview
    encoding: Literal["file", "rgb8", "bgr8", "mono8"] = "file"
    width: Side | None = None
    height: Side | None = None
    time_ns: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None
    frame_id: Annotated[str, msgspec.Meta(max_length=256)] = ""
    still: bool = False
    protocol: Literal[1] = 1
    boxes: msgspec.Raw = msgspec.Raw(b"\xc0")  # nil


def encode(image: Image, boxes: list[Box] | None, frame_id: str, still: bool) -> bytes:
    """The message for an RGB frame. One that the source would count as damaged is refused."""
    height, width = image.shape[:2]
    message = _PushedMessage(
        np.ascontiguousarray(image).data,
        "rgb8",
        width,
        height,
        frame_id=frame_id,
        still=still,
        boxes=msgspec.Raw(msgspec.msgpack.encode(boxes)),
    )
    try:
        _check_size(width, height)
        data = msgspec.msgpack.encode(message)
        _boxes(msgspec.msgpack.decode(data, type=_PushedMessage))
    except (ValueError, msgspec.DecodeError) as error:
        raise OwclError(f"the frame cannot be sent: {reason(error)}", code="over_limit") from None
    return data


class PushedSource:
    def __init__(self, address: str, keys: KeyPaths | None = None) -> None:
        self.name = address
        if address.startswith(curve.SCHEME) and not keys:
            raise OwclError(f"{address} is on the network, and needs --key and --allow")
        self._keys = keys if address.startswith(curve.SCHEME) else None
        self._authenticator: curve.CurveAuthenticator | None = None
        self._socket: zmq.Socket[bytes] | None = None
        self._gain = AutoGain()
        self._fault, self._damage, self._next_message_at = "", Damaged(""), 0.0

    def frames(self) -> Iterator[Frame | Damaged]:
        """The socket stays bound between two calls, so that senders stay connected."""
        try:
            socket = self._socket = self._socket or self._bind()
        except (OwclError, OSError) as error:
            problem = as_owcl_error(error)
            raise no_frames(self.name, problem.cause, problem.hint) from None
        limit = SilenceLimit(SILENCE_S, initial_s=_UNKNOWN_RATE_FACTOR * SILENCE_S)
        deadline, cause = time.monotonic() + SILENCE_S, "nothing is pushed to it"
        while time.monotonic() < deadline:
            if self._is_ready(socket):
                yield (frame := self._frame(socket.recv(copy=False).buffer))
                if isinstance(frame, Frame):
                    limit.note_frame()
                    deadline, cause = time.monotonic() + limit.seconds, "nothing is pushed to it"
                else:
                    cause = self._fault
        raise no_frames(self.name, cause)

    def checked_address(self) -> str:
        """Return the address to bind. Raises if it is in use or unsuitable."""
        if self._keys:
            return curve.free_address(*curve.parse_address(self.name))
        path = Path(self.name.removeprefix(ipc.SCHEME))
        if len(os.fsencode(path)) > _MAX_PATH_BYTES:
            raise OwclError(f"{path} is over the limit of {_MAX_PATH_BYTES} bytes", "shorten it")
        if not path.parent.is_dir():
            raise OwclError(f"there is no folder {path.parent}", "create it", "not_found")
        if path.name.startswith("@") or path.name == "*":  # these are special names in ZeroMQ
            raise OwclError(f"{self.name} would be open to every user", "give a file's path")
        if path.is_symlink() or (path.exists() and not path.is_socket()):
            raise OwclError(f"{path} exists, and is no socket", "choose another path", "in_use")
        if ipc.is_live(path):
            raise OwclError(f"another program listens on {path}", "choose another path", "in_use")
        return self.name

    def _bind(self) -> "zmq.Socket[bytes]":
        address = self.checked_address()
        if self._keys:
            self._authenticator = self._authenticator or curve.CurveAuthenticator(self._keys)
            return self._authenticator.listen(zmq.PULL, address, _LIMITS)
        # In the shared context this socket, which is never closed, would block the exit.
        socket: zmq.Socket[bytes] = zmq.Context().socket(zmq.PULL)
        for option, value in _LIMITS.items():
            socket.set(option, value)
        ipc.bind(socket, address)
        return socket

    def _is_ready(self, socket: "zmq.Socket[bytes]") -> bool:
        if self._authenticator:
            return bool(self._authenticator.poll({socket: zmq.POLLIN}, _POLL_MS))
        return bool(socket.poll(_POLL_MS))

    def _frame(self, data: memoryview) -> Frame | Damaged:
        try:
            message = msgspec.msgpack.decode(data, type=_PushedMessage)
            is_file = message.encoding == "file"
            pixels = _file_pixels(message, self._gain) if is_file else _raw_pixels(message)
            return Frame(pixels, still=message.still, stamp=_stamp(message), boxes=_boxes(message))
        except (ValueError, RecursionError, OwclError, msgspec.DecodeError) as error:
            self._fault = f"a message is malformed ({reason(error)[:200]})"
        if time.monotonic() >= self._next_message_at:  # a repeated message is logged only once
            self._next_message_at = time.monotonic() + _NEW_MESSAGE_INTERVAL_S
            self._damage = Damaged(f"{self.name}: {self._fault}")
        return self._damage


def _file_pixels(message: _PushedMessage, gain: AutoGain) -> Callable[[], Image]:
    """Check the file's header now, and decode it later, as most frames may be dropped."""
    file = io.BytesIO(message.image)
    try:
        with PIL.Image.open(file, formats=("JPEG", "PNG")) as header:
            size = header.size
    except Exception:  # decoders raise all kinds of exception on damaged data
        raise ValueError("`image` is no JPEG or PNG, and raw pixels need an `encoding`") from None
    _check_size(*size)
    return partial(_decode, file, gain)


def _decode(file: io.BytesIO, gain: AutoGain) -> Image:
    try:
        return images.decode(file, "`image`", gain)
    except OwclError:  # a fixed message, so that it is logged only once
        raise OwclError("its `image` is damaged or cut short") from None


def _raw_pixels(message: _PushedMessage) -> Callable[[], Image]:
    if not (message.width and message.height):
        raise ValueError("raw pixels need `width` and `height`")
    _check_size(message.width, message.height)
    shape = message.height, message.width, 1 if message.encoding == "mono8" else 3
    if len(message.image) != math.prod(shape):
        raise ValueError(f"`image` holds {len(message.image)} bytes, not {math.prod(shape)}")
    pixels = np.frombuffer(message.image, np.uint8).reshape(shape)
    return partial(images.convert, pixels, _TO_RGB[message.encoding])


def _check_size(width: int, height: int) -> None:
    if width * height > _MAX_PIXELS:
        raise ValueError(f"the frame is over the limit of {_MAX_PIXELS // 10**6} megapixels")


def _boxes(message: _PushedMessage) -> list[Box] | None:
    if len(message.boxes) > _MAX_BOXES_BYTES:
        raise ValueError(f"`boxes` is over the limit of {_MAX_BOXES_BYTES >> 10} KiB")
    boxes = msgspec.msgpack.decode(message.boxes, type=list[Box] | None)
    return boxes and [checked_box(box) for box in boxes]


def _stamp(message: _PushedMessage) -> Stamp | None:
    if message.time_ns is None:
        return Stamp(time.time_ns(), message.frame_id) if message.frame_id else None
    return Stamp(message.time_ns, message.frame_id)
