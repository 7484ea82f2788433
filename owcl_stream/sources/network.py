"""A camera or a video behind an RTSP or HTTP address."""

import re
from collections.abc import Iterator

import av
import av.error

from owcl_stream.errors import reason
from owcl_stream.sources import video
from owcl_stream.sources.frame import Damaged, Frame, Interrupted

SCHEMES = ("rtsp://", "rtsps://", "http://", "https://")
_TIMEOUT_S = 5.0
_OPTIONS = {"rtsp_transport": "tcp"}  # UDP loses packets, and can stall


def without_secrets(text: str) -> str:
    """The text without the user, password and query of any URL in it."""
    return re.sub(r"(://)(?:\S*@)?([^\s?]*)\S*", r"\1\2", text)


class Network:
    def __init__(self, url: str) -> None:
        self.name = without_secrets(url)
        self._url = url
        # An RTSP relay answers 404 until its camera has started, so only HTTP can be sure of that.
        self._may_be_wrong = url.lower().startswith("http")

    def frames(self) -> Iterator[Frame | Damaged]:
        live = True
        try:
            with av.open(self._url, options=_OPTIONS, timeout=_TIMEOUT_S) as container:
                self._may_be_wrong = False
                live = not container.duration  # what has a length is a recording
                yield from video.decode(container, live)
            cause = "the stream ended"
        except (av.FFmpegError, ValueError) as error:
            cause = reason(error)
            wrong_address = isinstance(error, av.error.HTTPClientError | ValueError)
            if not live or (wrong_address and self._may_be_wrong):
                yield Damaged(f"{self.name} cannot be read: {cause}")
                return
        if live:
            raise Interrupted(f"{self.name} gives no frames: {cause}")
