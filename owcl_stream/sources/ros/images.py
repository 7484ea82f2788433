"""Conversion of `sensor_msgs/Image` and `CompressedImage` messages to frames."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import av
import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.domain.events import Stamp
from owcl_stream.sources import images
from owcl_stream.sources.frame import Damaged, Frame
from owcl_stream.sources.gain import AutoGain, in_window

_MAX_FAULTS = 20  # distinct errors reported, as corrupt data may give a new one in every frame

_COLOURS = {  # the channels, and the conversion
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    # OpenCV names a Bayer pattern from its second row and column, and ROS from its first.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
_ENCODINGS = {  # the bytes per channel, the channels, and the conversion
    **{f"{name}{8 * size}": (size, *kind) for name, kind in _COLOURS.items() for size in (1, 2)},
    **dict.fromkeys(["yuv422", "uyvy"], (1, 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], (1, 2, cv2.COLOR_YUV2RGB_YUY2)),
    **{
        f"{8 * size}uc{_COLOURS[name][0]}": (size, *_COLOURS[name])
        for name in ("mono", "bgr", "bgra")
        for size in (1, 2)
    },
}
_PLANAR = {  # the luma plane is followed by one of chroma pairs: its share of the bytes
    "nv12": 1 / 2,
    "nv21": 1 / 2,
    "nv24": 2,
}


class ImageDecoder:
    """Decodes one topic's images. It reports each error once, as a camera will repeat it."""

    def __init__(self, source: str) -> None:
        self._name = f"an image of {source}"
        self._faults: set[str] = set()
        self._gain = AutoGain()

    def frames(
        self, read: Callable[[], Any], seconds: float | None = None
    ) -> Iterator[Frame | Damaged]:
        """Yield the frame of the message that `read` returns, or nothing if it returns None."""
        try:
            if (message := read()) is None:
                return
            is_raw = hasattr(message, "step")
            pixels = _raw(message, self._gain) if is_raw else self._compressed(message)
        except Exception as error:  # deserialisers raise all kinds of exception on damaged data
            cause = reason(error)
            fault = cause if type(error) is OwclError else f"{self._name} cannot be read: {cause}"
            if fault not in self._faults and len(self._faults) < _MAX_FAULTS:
                self._faults.add(fault)
                yield Damaged(fault)
        else:
            time, frame_id = message.header.stamp, message.header.frame_id
            yield Frame(pixels, seconds, stamp=Stamp(time.sec * 10**9 + time.nanosec, frame_id))

    def _compressed(self, message: Any) -> Image:
        """Decode a CompressedImage. Its format is like `jpeg` or `bgr8; jpeg compressed bgr8`."""
        if "compressedDepth" in message.format:
            raise ValueError("it holds depth; use the camera's colour topic")
        name = f"{self._name}, {message.format[:40]!r},"
        image = images.decode(io.BytesIO(message.data), name, self._gain)
        original, _, result = message.format.lower().partition(";")
        if original.startswith("bayer") and "compressed bgr" not in result:  # not yet demosaiced
            return images.convert(image[..., :1], _ENCODINGS[original][2])
        return image


def _raw(message: Any, gain: AutoGain) -> Callable[[], Image]:
    """Validate an Image now, so that its conversion can be deferred and cannot fail."""
    height, width, encoding = message.height, message.width, message.encoding[:40]
    if encoding.lower() in _PLANAR:
        return _planar(message, encoding.lower())
    if encoding.lower() not in _ENCODINGS:
        raise ValueError(f"its encoding is {encoding!r}; use a colour or grey one, such as rgb8")
    size, channels, conversion = _ENCODINGS[encoding.lower()]
    shape, row = f"{width} × {height} in {encoding}", width * channels * size
    if not 0 < width * height <= images.MAX_PIXELS or (channels == 2 and width % 2):
        raise ValueError(f"{shape} is not a valid size; check its publisher")
    if message.step < row or len(message.data) < height * message.step:
        raise ValueError(f"its step or its data is too short for {shape}; check its publisher")
    rows = np.frombuffer(message.data, np.uint8, height * message.step).reshape(height, -1)
    if size == 1:
        return partial(images.convert, rows[:, :row].reshape(height, width, channels), conversion)
    values = np.ascontiguousarray(rows[:, :row]).view(">u2" if message.is_bigendian else "<u2")
    pixels = values.reshape(height, width, channels)
    window = gain.follow(pixels[..., :3])
    return lambda: images.convert(in_window(pixels, window), conversion)


def _planar(message: Any, encoding: str) -> Callable[[], Image]:
    height, width, step, planes = message.height, message.width, message.step, 1 + _PLANAR[encoding]
    shape, is_halved = f"{width} × {height} in {encoding}", encoding != "nv24"
    if not 0 < width * height <= images.MAX_PIXELS or (is_halved and (width % 2 or height % 2)):
        raise ValueError(f"{shape} is not a valid size; check its publisher")
    if len(message.data) == height * step:  # some publishers count the chroma into the step
        step = int(step / planes)
    if step < width or len(message.data) < height * step * planes:
        raise ValueError(f"its step or its data is too short for {shape}; check its publisher")
    rows = np.frombuffer(message.data, np.uint8, int(height * step * planes)).reshape(-1, step)
    if is_halved:
        conversion = cv2.COLOR_YUV2RGB_NV12 if encoding == "nv12" else cv2.COLOR_YUV2RGB_NV21
        return partial(images.convert, rows[:, :width], conversion)
    chroma = rows[height:].reshape(height, step, 2)[:, :width].transpose(2, 0, 1)
    planar = np.concatenate([rows[None, :height, :width], chroma])
    return lambda: np.asarray(
        av.VideoFrame.from_ndarray(planar, "yuv444p").to_ndarray(format="rgb24"), np.uint8
    )
