"""A camera on this machine, by index or by device path."""

import logging
import math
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
from owcl_stream.sources.frame import (
    FIRST_FRAME_S,
    NEXT_FRAME_S,
    CameraAbsent,
    Frame,
    SourceInterrupted,
)
from owcl_stream.sources.images import convert
from owcl_stream.sources.silence import SilenceLimit

_MAX_READERS = 4  # limits the threads that a hanging driver can block

log = logging.getLogger(__name__)


class Camera:
    def __init__(
        self, device: str, size: tuple[int, int] | None = None, fps: float | None = None
    ) -> None:
        self.name, self._size, self._fps = device, size, fps
        self._readers: list[threading.Thread] = []
        # A name under /dev/v4l belongs to one camera, so it is safe to wait for it to appear.
        if (absence := self._absence()) and not device.startswith("/dev/v4l/"):
            cause, hint = absence
            raise CameraAbsent(cause, f"{hint}, or use /dev/v4l/by-id/… to wait for it", self)

    def frames(self) -> Iterator[Frame]:
        """OpenCV is called from another thread, as nothing can interrupt a driver that hangs."""
        if absence := self._absence():
            raise SourceInterrupted(*absence)
        self._readers = [reader for reader in self._readers if reader.is_alive()]
        images, stop = queue.Queue[Image | None](), threading.Event()
        if len(self._readers) < _MAX_READERS:
            reader = threading.Thread(target=self._read, args=(images, stop), daemon=True)
            self._readers.append(reader)
            reader.start()
        try:
            limit = SilenceLimit(NEXT_FRAME_S, self._fps, FIRST_FRAME_S)
            while (image := images.get(timeout=limit.seconds)) is not None:
                limit.note_frame()
                yield Frame(partial(convert, image, cv2.COLOR_BGR2RGB))
            cause, hint = "it is unplugged, in use, or not permitted for this user", None
        except queue.Empty:
            cause, hint = "its driver hangs", "plug it in again"
        finally:
            stop.set()
        raise SourceInterrupted(f"camera {self.name} gives no frames: {cause}", hint)

    def _read(self, images: "queue.Queue[Image | None]", stop: threading.Event) -> None:
        device = int(self.name) if self.name.isdecimal() else self.name
        capture = cv2.VideoCapture(device, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
        with suppress(cv2.error):  # raised for a corrupt JPEG, for example
            if (self._size or self._fps) and capture.isOpened():
                self._configure(capture)
            while not stop.is_set() and (read := capture.read())[0]:
                images.put(np.asarray(read[1], np.uint8))
        capture.release()
        images.put(None)

    def _configure(self, capture: cv2.VideoCapture) -> None:
        """A driver takes its nearest mode, and the rates that it offers depend on the size."""
        # USB 2 carries large or fast video only as MJPEG. A camera without it keeps its format.
        capture.set(cv2.CAP_PROP_FOURCC, int.from_bytes(b"MJPG", "little"))
        sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        if self._size:
            for side, pixels in zip(sides, self._size, strict=True):
                capture.set(side, pixels)
            if (size := tuple(round(capture.get(side)) for side in sides)) != self._size:
                log.warning("camera %s gives %d × %d, not %d × %d", self.name, *size, *self._size)
        if self._fps:
            capture.set(cv2.CAP_PROP_FPS, self._fps)
            if not math.isclose(fps := capture.get(cv2.CAP_PROP_FPS), self._fps, rel_tol=0.01):
                log.warning("camera %s gives %g frames a second, not %g", self.name, fps, self._fps)

    def _absence(self) -> tuple[str, str] | None:
        """The cause and the hint of an error, if the device does not exist."""
        path = f"/dev/video{self.name}" if self.name.isdecimal() else self.name
        if sys.platform != "linux" or Path(path).exists():
            return None
        present = sorted([*Path("/dev").glob("video*"), *Path("/dev/v4l/by-id").glob("*")])
        names = ", ".join(map(str, present)) or "none"
        return f"there is no camera at {path}", f"plug it in (cameras here: {names})"
