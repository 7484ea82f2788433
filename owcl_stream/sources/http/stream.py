"""The frames behind an HTTP address: snapshots, MJPEG, a playlist, or any other video."""

import io
import itertools
import re
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from typing import IO, cast

import av
from av.container import InputContainer

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.sources import images, video
from owcl_stream.sources.frame import STILLS_FPS, Damaged, Frame
from owcl_stream.sources.gain import AutoGain
from owcl_stream.sources.http import hls, mjpeg
from owcl_stream.sources.http.body import Body
from owcl_stream.sources.http.client import TIMEOUT_S, HttpClient
from owcl_stream.sources.silence import SilenceLimit
from owcl_stream.sources.tls import Trust

SILENCE_S = 5.0
_SNAPSHOT_FPS = 5.0
_MAX_SNAPSHOT_BYTES = 64 * 2**20
_OPTIONS = {"fpsprobesize": "0"}  # the rate is never used
_MULTIPART = re.compile(rb"\s*(--|content-(type|length):)", re.IGNORECASE)
_OTHER_PLAYLIST = re.compile(rb"\s*(<\?xml|<MPD|v=0)")  # DASH and SDP


class HttpStream:
    """One attempt at reading an address."""

    def __init__(self, url: str, name: str, trust: Trust, fps: float | None) -> None:
        self.is_live, self.has_opened = True, False
        self._url, self._name, self._trust, self._fps = url, name, trust, fps
        self._client, self._gain = HttpClient(url, trust), AutoGain()
        self._has_decoded = False

    def frames(self) -> Iterator[Frame | Damaged]:
        is_snapshot = True
        while is_snapshot:
            due = time.monotonic() + 1 / (self._fps or _SNAPSHOT_FPS)
            limit = SilenceLimit(SILENCE_S, self._fps)
            with closing(Body(self._client, limit)) as body:
                try:
                    is_snapshot = yield from self._read(body, limit)
                except (av.FFmpegError, ValueError):
                    body.check()  # a broken connection looks like damaged video
                    raise
                body.check()
            if is_snapshot:
                time.sleep(max(0, due - time.monotonic()))

    def _read(self, body: Body, limit: SilenceLimit) -> Generator[Frame | Damaged, None, bool]:
        """Yield the frames of one reply, and return whether it was a single picture."""
        is_image = body.content_type.startswith("image/") and body.content_type != "image/gif"
        is_multipart = body.content_type.startswith("multipart/") or _MULTIPART.match(body.head)
        is_jpeg = body.head.startswith(b"\xff\xd8")
        if is_multipart or (is_jpeg and not (is_image and body.is_finite)):
            return (yield from self._jpegs(body, limit))
        if is_image or body.head.startswith(b"\x89PNG"):
            content = bytearray()
            while len(content) < _MAX_SNAPSHOT_BYTES and (chunk := body.read()):
                content += chunk
            body.check()
            if isinstance(frame := self._picture(bytes(content)), Damaged):
                raise OSError("its picture cannot be decoded")
            yield frame
            return True
        with self._open_video(body) as container:
            is_playlist = container.format.name in video.PLAYLIST_FORMATS
            is_whole = body.is_finite and not is_playlist
            self.has_opened, self.is_live = True, not (is_whole or container.duration)
            if self.is_live:
                yield from video.decode(container, True, limit)
                body.check()
                self.is_live = is_playlist or not body.would_repeat()
            else:
                yield from video.decode_recording(container, self._name)
        return False

    def _jpegs(self, body: Body, limit: SilenceLimit) -> Generator[Frame | Damaged, None, bool]:
        jpegs = mjpeg.split(iter(body.read, b""))
        is_multipart = body.content_type.startswith("multipart/")
        if body.is_finite and not is_multipart:
            first = list(itertools.islice(jpegs, 2))
            self.is_live, jpegs = len(first) < 2, itertools.chain(first, jpegs)
        count = 0
        for count, jpeg in enumerate(jpegs, 1):
            limit.note_frame()
            yield self._picture(jpeg, None if self.is_live else (count - 1) / STILLS_FPS)
        # A camera with a still scene may repeat itself too, but it sends endless multipart.
        if self.is_live and count > 1 and (body.is_finite or not is_multipart):
            body.check()
            self.is_live = not body.would_repeat()
        return count == 1

    def _picture(self, content: bytes, seconds: float | None = None) -> Frame | Damaged:
        """Decoding is deferred once it has worked, as most live frames may be dropped."""
        name, self.has_opened = f"a frame of {self._name}", True
        pixels = partial(_decode, content, name, self._gain)
        if self._has_decoded:
            return Frame(pixels, seconds)
        try:
            frame, self._has_decoded = Frame(pixels(), seconds), True
        except OwclError as error:
            return Damaged(str(error))
        return frame

    def _open_video(self, body: Body) -> InputContainer:
        head = body.head.removeprefix(b"\xef\xbb\xbf")
        challenge = self._client.challenge
        # FFmpeg's own connections can also decrypt segments, but are weaker on TLS and logins.
        suits_ffmpeg = self._url.startswith("http:") and not (
            challenge and challenge.hash_name != "md5"
        )
        is_hls = head.startswith(b"#EXTM3U")
        if suits_ffmpeg and (is_hls or _OTHER_PLAYLIST.match(head)):
            options = _OPTIONS | self._trust.ffmpeg_options()  # a redirect may lead to TLS
            return av.open(
                self._url, container_options=options, timeout=TIMEOUT_S, metadata_errors="replace"
            )
        if is_hls:
            return hls.open_playlist(self._client, _OPTIONS)
        return video.open_stream(cast(IO[bytes], body), _OPTIONS)


def _decode(content: bytes, name: str, gain: AutoGain) -> Image:
    return images.decode(io.BytesIO(content), name, gain)
