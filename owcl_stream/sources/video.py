"""Decoding of video files and streams."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import av
import av.error
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from numpy.typing import NDArray

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import reason
from owcl_stream.sources import disk, hdr
from owcl_stream.sources.decoding import Decoder
from owcl_stream.sources.frame import STILLS_FPS, Damaged, Frame, printable
from owcl_stream.sources.gain import AutoGain
from owcl_stream.sources.silence import SilenceLimit

_SUFFIXES = (
    ".264 .265 .3g2 .3gp .asf .avi .dav .flv .h264 .h265 .hevc .ivf .m2ts .m2v .m4v .mjpeg .mjpg "
    ".mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .vob .webm .wmv .y4m"
)
SUFFIXES = frozenset(_SUFFIXES.split())
# These list other files or addresses, which FFmpeg opens by itself, and without its TLS options.
PLAYLIST_FORMATS = {"concat", "dash", "hls", "imf", "sdp"}
_MAX_PIXEL_ASPECT = 4  # a stream that claims more is wrong

_Matrix = NDArray[np.int32]  # the display matrix, 3 × 3


def decode(
    container: InputContainer, live: bool, limit: SilenceLimit | None = None
) -> Iterator[Frame]:
    """The container's frames. Bad ones are dropped, as a stream may start between key frames.

    With a `limit`, reading goes on after the container's own timeout until that limit is reached.
    """
    return (frame for frame in _frames(container, live, limit) if frame)


def decode_recording(container: InputContainer, name: str) -> Iterator[Frame | Damaged]:
    """The container's frames, with a report in place of each bad one."""
    number = -1
    for frame in _frames(container, False, None):
        number += 1 + (frame.skipped if frame else 0)
        yield frame or Damaged(f"frame {number} of {name} is damaged")
    if number < 0:
        raise ValueError("it holds no frame")


def _frames(
    container: InputContainer, live: bool, limit: SilenceLimit | None
) -> Iterator[Frame | None]:
    """Yield the frames upright and with square pixels, and None for each bad one."""
    if not container.streams.video or container.format.name == "tty":  # FFmpeg plays text files
        raise ValueError("it holds no video")
    stream, gain = container.streams.video[0], AutoGain()
    checked_kind = None  # conversion is deferred only for a format that has converted once
    number = -1
    for decoded in Decoder(stream).decode(_packets(container, limit)):
        number += 1 + decoded.skipped
        if (frame := decoded.frame) is None:
            yield None
            continue
        # A stream that was not probed learns the shape of its pixels from the decoder.
        aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1
        is_valid = 1 / _MAX_PIXEL_ASPECT <= aspect <= _MAX_PIXEL_ASPECT
        width = round(frame.width * aspect) if is_valid else frame.width
        pixels = partial(_as_shown, frame, width, gain)
        seconds = number / STILLS_FPS if frame.time is None else frame.time
        kind = frame.format.name, frame.width, frame.height, frame.colorspace
        image = pixels if kind == checked_kind else pixels()
        yield Frame(image, None if live else seconds, skipped=decoded.skipped)
        checked_kind = kind


def _packets(
    container: InputContainer, limit: SilenceLimit | None
) -> Iterator["av.Packet[av.VideoStream]"]:
    last_packet_at = time.monotonic()
    while True:
        try:
            for packet in container.demux(container.streams.video[0]):
                if limit:
                    limit.note_frame()
                yield packet
                last_packet_at = time.monotonic()
            return
        except av.error.ExitError:  # FFmpeg's error for a timeout
            if not limit or time.monotonic() - last_packet_at >= limit.seconds:
                raise


def _as_shown(frame: av.VideoFrame, width: int, gain: AutoGain) -> Image:
    image = _rgb(frame, width, gain)
    # Not `frame.side_data`, which forms a reference cycle that keeps the frame in memory.
    if matrix := SideDataContainer(frame).get("DISPLAYMATRIX"):  # type: ignore[call-arg]
        image = _turned(image, np.frombuffer(matrix, np.int32).reshape(3, 3))
    return image


def _rgb(frame: av.VideoFrame, width: int, gain: AutoGain) -> Image:
    bits = frame.format.components[0].bits
    if frame.color_trc in hdr.TRANSFERS:
        signal = np.asarray(frame.to_ndarray(width=width, format="rgb48le"), np.uint16)
        return hdr.to_srgb(signal, frame.color_trc, frame.color_primaries)
    if bits > 8 and frame.format.name.startswith("gray"):
        return np.dstack([gain.to_8_bits(frame.to_ndarray(width=width, format="gray16le"))] * 3)
    if bits == 16 and frame.format.is_rgb:
        return gain.to_8_bits(frame.to_ndarray(width=width, format="rgb48le"))
    return np.asarray(frame.to_ndarray(width=width, format="rgb24"), np.uint8)


def _turned(image: Image, matrix: _Matrix) -> Image:
    """Apply the nearest quarter turn and mirror. The point (x, y) goes to (ax + cy, bx + dy)."""
    (a, b), (c, d) = matrix[:2, :2].tolist()
    if abs(b) + abs(c) > abs(a) + abs(d):
        image, a, d = image.swapaxes(0, 1), c, b
    return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def open_stream(file: IO[bytes], options: dict[str, str] | None = None) -> InputContainer:
    """Open a file object that holds the video itself, and names no other file."""
    allowed = ",".join(av.formats_available - PLAYLIST_FORMATS)
    options = {**(options or {}), "format_whitelist": allowed}
    return av.open(file, "r", container_options=options, metadata_errors="replace")


@contextmanager
def open_file(path: Path) -> Iterator[InputContainer]:
    """Open a video on disk or in a zip."""
    with ExitStack() as stack:
        if path.exists():  # absolute, or FFmpeg would take "12:30.mp4" for a protocol
            container = av.open(str(path.absolute()), metadata_errors="replace")
        else:
            container = open_stream(stack.enter_context(disk.reading(path)))
        yield stack.enter_context(container)


def read(path: Path) -> Iterator[Frame | Damaged]:
    name = printable(path)
    try:
        with open_file(path) as container:
            for frame in decode_recording(container, name):
                yield replace(frame, file=name) if isinstance(frame, Frame) else frame
    except (av.FFmpegError, OSError, ValueError) as error:
        yield Damaged(f"{name} cannot be read: {reason(error)}")
