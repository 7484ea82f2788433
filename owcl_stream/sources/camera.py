"""A camera on this machine, by index or by device path."""

import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.sources.frame import FIRST_FRAME_S, NEXT_FRAME_S, Absent, Frame, Interrupted

_MOST_READERS = 4  # threads, of which all but one are stuck in the driver


class Camera:
    def __init__(self, device: str) -> None:
        self.name = device
        self._readers: list[threading.Thread] = []
        # A name under /dev/v4l is one camera's own, and is missing for as long as that camera is.
        if (absence := self._absence()) and not device.startswith("/dev/v4l/"):
            raise Absent(f"{absence}; or name it by /dev/v4l/by-id/… to have it waited for", self)

    def frames(self) -> Iterator[Frame]:
        """OpenCV is called from another thread, as nothing can interrupt a driver that hangs."""
        if absence := self._absence():
            raise Interrupted(absence)
        self._readers = [reader for reader in self._readers if reader.is_alive()]
        images, leaving = queue.Queue[Image | None](), threading.Event()
        if len(self._readers) < _MOST_READERS:
            reader = threading.Thread(target=self._read, args=(images, leaving), daemon=True)
            self._readers.append(reader)
            reader.start()
        try:
            patience_s = FIRST_FRAME_S
            while (image := images.get(timeout=patience_s)) is not None:
                yield Frame(partial(_rgb, image))
                patience_s = NEXT_FRAME_S
            cause = "it is unplugged, in use, or closed to this user"
        except queue.Empty:
            cause = "its driver hangs; plug it in again"
        finally:
            leaving.set()
        raise Interrupted(f"camera {self.name} gives no frames: {cause}")

    def _read(self, images: "queue.Queue[Image | None]", leaving: threading.Event) -> None:
        device = int(self.name) if self.name.isdecimal() else self.name
        capture = cv2.VideoCapture(device, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
        with suppress(cv2.error):  # as for a torn JPEG
            while not leaving.is_set() and (read := capture.read())[0]:
                images.put(np.asarray(read[1], np.uint8))
        capture.release()
        images.put(None)

    def _absence(self) -> str | None:
        path = f"/dev/video{self.name}" if self.name.isdecimal() else self.name
        if sys.platform != "linux" or Path(path).exists():
            return None
        present = sorted([*Path("/dev").glob("video*"), *Path("/dev/v4l/by-id").glob("*")])
        names = ", ".join(map(str, present)) or "none"
        return f"there is no camera at {path}; plug it in (cameras here: {names})"


def _rgb(image: Image) -> Image:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8)
