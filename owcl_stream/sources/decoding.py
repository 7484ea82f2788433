"""Decoding a video's packets, without those that a consumer which is behind has no time for.

A frame depends on those before it, back to a key frame. So packets are held until a frame is
wanted, and are discarded if a key frame comes first.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Literal

import av

# For the videos that this thread decodes: how many frames after the last one are not wanted.
unwanted_frames = ContextVar[Callable[[], int]]("unwanted_frames", default=lambda: 0)

_MAX_BAD_PACKETS = 300  # in a row; key frames are never that far apart


@dataclass(frozen=True)
class Decoded:
    frame: av.VideoFrame | None  # None for a bad packet
    skipped: int = 0  # frames since the last one


class Decoder:
    def __init__(self, stream: av.VideoStream) -> None:
        self._codec = stream.codec_context
        self._bad_packets = 0
        if not self._codec.is_open:  # with few cores, its threads would only add overhead
            self._codec.thread_count = max((os.cpu_count() or 1) // 4, 1)

    def decode(self, packets: Iterable["av.Packet[av.VideoStream]"]) -> Iterator[Decoded]:
        held: list[av.Packet[av.VideoStream]] = []
        skipped, unwanted = 0, unwanted_frames.get()
        for packet in packets:
            if packet.is_keyframe and held:
                held.clear()
                self._codec.flush_buffers()  # so that no frame refers to a discarded one
            if packet.size and skipped < unwanted():  # an empty packet ends the stream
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
            if skipped and not frames:  # after a flush, the decoder fills its delay again
                skipped += 1

    def _frames(
        self, packet: "av.Packet[av.VideoStream]", skip: Literal["DEFAULT", "NONREF"]
    ) -> list[av.VideoFrame | None]:
        self._codec.skip_frame = skip
        try:
            frames = packet.decode()
        except av.FFmpegError:
            self._bad_packets += 1
            if self._bad_packets > _MAX_BAD_PACKETS:
                raise
            return [None]
        self._bad_packets = 0
        return [*frames]
