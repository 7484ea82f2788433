"""Conversion of `sensor_msgs/Image` and `CompressedImage` messages to frames."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.domain.events import Stamp
from owcl_stream.sources import images
from owcl_stream.sources.frame import Damaged, Frame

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
    "8uc1": (1, *_COLOURS["mono"]),
    "8uc3": (1, *_COLOURS["bgr"]),
    "8uc4": (1, *_COLOURS["bgra"]),
}


class ImageDecoder:
    """Decodes one topic's images. It reports each error once, as a camera will repeat it."""

    def __init__(self, source: str) -> None:
        self._name = f"an image of {source}"
        self._faults: set[str] = set()

    def frames(
        self, read: Callable[[], Any], seconds: float | None = None
    ) -> Iterator[Frame | Damaged]:
        """Yield the frame of the message that `read` returns, or nothing if it returns None."""
        try:
            if (message := read()) is None:
                return
            pixels = _raw(message) if hasattr(message, "step") else self._compressed(message)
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
        image = images.decode(io.BytesIO(message.data), f"{self._name}, {message.format[:40]!r},")
        original, _, result = message.format.lower().partition(";")
        if original.startswith("bayer") and "compressed bgr" not in result:  # not yet demosaiced
            return images.convert(image[..., :1], _ENCODINGS[original][2])
        return image


def _raw(message: Any) -> Callable[[], Image]:
    """Validate an Image now, so that its conversion can be deferred and cannot fail."""
    height, width, encoding = message.height, message.width, message.encoding[:40]
    if encoding.lower() not in _ENCODINGS:
        raise ValueError(f"its encoding is {encoding!r}; use a colour or grey one, such as rgb8")
    size, channels, conversion = _ENCODINGS[encoding.lower()]
    shape, row = f"{width} × {height} in {encoding}", width * channels * size
    if not 0 < width * height <= images.MAX_PIXELS or (channels == 2 and width % 2):
        raise ValueError(f"{shape} is not a valid size; check its publisher")
    if message.step < row or len(message.data) < height * message.step:
        raise ValueError(f"its step or its data is too short for {shape}; check its publisher")
    rows = np.frombuffer(message.data, np.uint8, height * message.step).reshape(height, -1)
    high_bytes = rows[:, 0 if message.is_bigendian else size - 1 : row : size]
    return partial(images.convert, high_bytes.reshape(height, width, channels), conversion)
