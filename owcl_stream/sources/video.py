"""Decoding of video files and streams."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import reason
from owcl_stream.sources.frame import STILLS_FPS, Damaged, Frame, printable

_SUFFIXES = ".3gp .avi .flv .m2ts .m4v .mjpeg .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv"
SUFFIXES = frozenset(_SUFFIXES.split())
_MAX_PIXEL_ASPECT = 4  # a stream that claims more is wrong
_MAX_BAD_PACKETS = 300  # in a row; key frames are never that far apart


def decode(container: InputContainer, live: bool, file: str | None = None) -> Iterator[Frame]:
    """The container's frames, upright and with square pixels."""
    if not container.streams.video or container.format.name == "tty":  # FFmpeg plays text files
        raise ValueError("it holds no video")
    stream = container.streams.video[0]
    checked_kind = None  # conversion is deferred only for a format that has converted once
    for number, frame in enumerate(_decoded(container, live)):
        # A stream that was not probed learns the shape of its pixels from the decoder.
        aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1
        is_valid = 1 / _MAX_PIXEL_ASPECT <= aspect <= _MAX_PIXEL_ASPECT
        pixels = partial(_upright, frame, round(frame.width * aspect) if is_valid else frame.width)
        seconds = number / STILLS_FPS if frame.time is None else frame.time
        kind = frame.format.name, frame.width, frame.height, frame.colorspace
        yield Frame(pixels if kind == checked_kind else pixels(), None if live else seconds, file)
        checked_kind = kind


def _decoded(container: InputContainer, live: bool) -> Iterator[av.VideoFrame]:
    """Decode the packets. Skip bad ones in a live stream, which may start between key frames."""
    bad_packets = 0
    for packet in container.demux(container.streams.video[0]):
        try:
            frames, bad_packets = packet.decode(), 0
        except av.InvalidDataError:
            frames, bad_packets = [], bad_packets + 1
            if not live or bad_packets > _MAX_BAD_PACKETS:
                raise
        yield from frames


def _upright(frame: av.VideoFrame, width: int) -> Image:
    image = np.rot90(frame.to_ndarray(width=width, format="rgb24"), round(frame.rotation / 90))
    return np.asarray(image, np.uint8)


def read(path: Path) -> Iterator[Frame | Damaged]:
    try:
        # An absolute path, or FFmpeg would take "12:30.mp4" for a protocol and its address.
        with av.open(str(path.absolute()), metadata_errors="replace") as container:
            yield from decode(container, live=False, file=printable(path))
    except (av.FFmpegError, ValueError) as error:
        yield Damaged(f"{printable(path)} cannot be read: {reason(error)}")
