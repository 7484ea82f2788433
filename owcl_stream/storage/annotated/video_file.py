"""An H.264 video of annotated frames, each shown at its own time."""

import os
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.events import Prediction
from owcl_stream.perception.crops import resized
from owcl_stream.sources.frame import printable
from owcl_stream.storage.annotated import drawing, new_files

# An MP4 is written in fragments, which play after a crash, and becomes a plain one when closed.
_MP4 = {"movflags": "hybrid_fragmented", "frag_duration": "1000000"}  # in microseconds
_CONTAINER_OPTIONS = {".mp4": _MP4, ".mov": _MP4, ".mkv": {}}
_ENCODER_OPTIONS = {"preset": "superfast", "tune": "zerolatency", "crf": "21", "g": "30"}
_MAX_SIDE = 1920  # larger frames are slow to encode, and many players refuse them
_TIME_BASE = Fraction(1, 1000)
_NOMINAL_FPS = 30
_BT_601 = 6  # FFmpeg's number for the colours that it converts to; players assume others for HD


def check_path(path: Path) -> Path:
    """Refuse a path at which no video could be written, and return it as an absolute one."""
    path = path.expanduser().absolute()
    if path.suffix.lower() not in _CONTAINER_OPTIONS:
        hint = f"give a file that ends in {', '.join(_CONTAINER_OPTIONS)}"
        raise OwclError(f"a video cannot be saved as {printable(path.name)}", hint)
    if not path.parent.is_dir():
        cause = f"there is no folder {printable(path.parent)}"
        raise OwclError(cause, "create it first", "not_found")
    if not os.access(path.parent, os.W_OK):
        raise OwclError(f"{printable(path.parent)} is not writable", "choose another folder")
    return path


class VideoFile:
    """The first frame sets the video's size. Frames of another shape get black borders."""

    def __init__(self, path: Path, first: Image) -> None:
        self.path = new_files.create(path.absolute())
        options = _CONTAINER_OPTIONS[path.suffix.lower()] | {"flush_packets": "1"}
        self._container = av.open(str(self.path), "w", container_options=options)
        self._stream = stream = self._container.add_stream("libx264", _NOMINAL_FPS)
        scale = min(_MAX_SIDE / max(first.shape[:2]), 1)
        height, width = (max(round(side * scale), 1) for side in first.shape[:2])
        self._inner_shape = height, width
        stream.height, stream.width = height + height % 2, width + width % 2  # as 4:2:0 needs
        stream.pix_fmt, stream.options = "yuv420p", dict(_ENCODER_OPTIONS)
        stream.codec_context.time_base = _TIME_BASE
        stream.codec_context.colorspace = _BT_601
        stream.codec_context.thread_count = 2
        self._start_s: float | None = None
        self._last_time = -1

    def add(self, picture: Image, prediction: Prediction, seconds: float) -> None:
        """Add the frame of this time, which may be on any clock."""
        pixels = self._padded(drawing.annotated(self._fitted(picture), prediction))
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        if self._start_s is None:
            self._start_s = seconds
        self._last_time = max(round((seconds - self._start_s) / _TIME_BASE), self._last_time + 1)
        frame.pts, frame.time_base = self._last_time, _TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        try:
            self._container.mux(self._stream.encode())
        finally:
            self._container.close()

    def _fitted(self, picture: Image) -> Image:
        scale = min(np.divide(self._inner_shape, picture.shape[:2]))
        height, width = (max(round(side * scale), 1) for side in picture.shape[:2])
        return picture if scale == 1 else resized(picture, width, height)

    def _padded(self, picture: Image) -> Image:
        height, width = picture.shape[:2]
        top, left = (self._stream.height - height) // 2, (self._stream.width - width) // 2
        canvas = np.zeros((self._stream.height, self._stream.width, 3), np.uint8)
        canvas[top : top + height, left : left + width] = picture
        return canvas
