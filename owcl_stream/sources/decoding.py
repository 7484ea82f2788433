"""Decoding a video's packets, without those that a consumer which is behind has no time for.

A frame depends on those before it, back to a key frame. So packets are held until a frame is
wanted, and are discarded if a key frame comes first.
"""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

import av
from av.video.frame import PictureType

_MAX_BAD_PACKETS = 300  # in a row; key frames are never that far apart
_MAX_FPS = 120  # timestamps that claim more are wrong


class Consumer:
    """Tells a decoder what it may skip. This one wants every frame."""

    def unwanted_frames(self) -> int:
        """How many frames after the last one are not wanted."""
        return 0

    def allowed_fraction(self, frame_s: float, fps: float) -> float:
        """How much of each group of pictures to decode, given a frame's processor time."""
        return 1.0


_WANTS_ALL = Consumer()
consumer = ContextVar("consumer", default=_WANTS_ALL)  # of the videos that this thread decodes


@dataclass(frozen=True)
class Decoded:
    frame: av.VideoFrame | None  # None for a bad packet
    skipped: int = 0  # frames since the last one


class _Groups:
    """Follows a stream's groups of pictures, each from one key frame to the next."""

    def __init__(self) -> None:
        self._lengths = deque[int](maxlen=3)  # of the last groups
        self._starts = deque[int](maxlen=3)  # their timestamps
        self._position = 0
        self._over_budget = range(0)  # positions
        self._start_types: set[int] = set()

    @property
    def are_independent(self) -> bool:
        """Not so with intra refresh, where all key frames but the first are predicted ones."""
        return self._start_types == {PictureType.I}

    def add_packet(self, packet: "av.Packet[av.VideoStream]", packet_s: float) -> None:
        self._position += 1
        if not packet.is_keyframe or packet.pts is None:
            return
        if self._starts and packet.pts > self._starts[-1]:
            self._lengths.append(self._position)
            seconds = float((packet.pts - self._starts[-1]) * (packet.time_base or 1))
            length, fps = max(self._lengths), min(self._position / seconds, _MAX_FPS)
            fraction = consumer.get().allowed_fraction(packet_s * (1 - 1 / length), fps)
            self._over_budget = range(max(round(fraction * length), 1), length)
        self._starts.append(packet.pts)
        self._position = 0

    def add_frame(self, frame: av.VideoFrame) -> None:
        is_first = len(self._lengths) < len(self._starts) and frame.pts == self._starts[0]
        if frame.pts in self._starts and not is_first:
            self._start_types.add(frame.pict_type)

    def is_over_budget(self) -> bool:
        return self.are_independent and self._position in self._over_budget


class Decoder:
    def __init__(self, stream: av.VideoStream) -> None:
        self._codec = stream.codec_context
        self._groups = _Groups()
        self._bad_packets = 0
        self._packet_s = 0.0  # the processor time to decode one, as a moving average
        if not self._codec.is_open:  # with few cores, its threads would only add overhead
            self._codec.thread_count = max((os.cpu_count() or 1) // 4, 1)

    def decode(self, packets: Iterable["av.Packet[av.VideoStream]"]) -> Iterator[Decoded]:
        held: list[av.Packet[av.VideoStream]] = []
        skipped, is_filling, groups = 0, False, self._groups
        for packet in packets:
            groups.add_packet(packet, self._packet_s)
            if packet.is_keyframe and held and groups.are_independent:
                held.clear()
                self._codec.flush_buffers()  # so that no frame refers to a discarded one
            is_unwanted = skipped < consumer.get().unwanted_frames() or groups.is_over_budget()
            if packet.size and is_unwanted and not is_filling:  # an empty packet ends the stream
                held.append(packet)
                skipped += 1
                continue
            wanted = [packet]
            if held and not packet.size:  # the last frame is always wanted
                wanted, skipped = [held.pop(), packet], skipped - 1
            for earlier in held:
                self._frames(earlier, "NONREF")
            held.clear()
            frames = [frame for each in wanted for frame in self._frames(each, "DEFAULT")]
            for frame in frames:
                yield Decoded(frame, skipped if frame else 0)
                skipped = 0 if frame else skipped
            is_filling = bool(skipped) and not frames  # after a flush, the decoder's delay
            skipped += is_filling

    def _frames(
        self, packet: "av.Packet[av.VideoStream]", skip: Literal["DEFAULT", "NONREF"]
    ) -> list[av.VideoFrame | None]:
        self._codec.skip_frame, started_s = skip, time.thread_time()
        try:
            frames = packet.decode()
        except av.FFmpegError:
            self._bad_packets += 1
            if self._bad_packets > _MAX_BAD_PACKETS:
                raise
            return [None]
        self._bad_packets = 0
        self._packet_s += 0.05 * (time.thread_time() - started_s - self._packet_s)
        for frame in frames:
            self._groups.add_frame(frame)
        return [*frames]
