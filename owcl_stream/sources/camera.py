"""A camera on this machine, by index or by device path."""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from owcl_stream.errors import OwclError
from owcl_stream.sources.frame import Frame, Interrupted


class Camera:
    def __init__(self, device: str) -> None:
        self.name = device
        path = f"/dev/video{device}" if device.isdecimal() else device
        if sys.platform == "linux" and not Path(path).exists():
            present = ", ".join(sorted(map(str, Path("/dev").glob("video*")))) or "none"
            raise OwclError(f"there is no camera at {path}; plug it in (cameras here: {present})")

    def frames(self) -> Iterator[Frame]:
        device = int(self.name) if self.name.isdecimal() else self.name
        capture = cv2.VideoCapture(device, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
        try:
            while (read := capture.read())[0]:
                yield Frame(np.asarray(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), np.uint8))
        finally:
            capture.release()
        raise Interrupted(
            f"camera {self.name} gives no frames: it is unplugged, in use, or closed to this user"
        )
