"""A local camera's size and rate. The camera is played by a fake of OpenCV's `VideoCapture`."""

import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.sources import camera
from owcl_stream.sources.spec import SourceSpec, open_source, parse_size

WIDTH, HEIGHT, FPS = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS


class Capture:
    """It gives up to 1280 × 720, and over 10 frames a second only in MJPEG."""

    def __init__(self, *_):
        self.settings = {WIDTH: 640, HEIGHT: 480, FPS: 10}
        self.get = self.settings.get

    def set(self, name, value):
        is_mjpeg = self.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"MJPG")
        limits = {WIDTH: 1280, HEIGHT: 720, FPS: 30 if is_mjpeg else 10}
        self.settings[name] = min(value, limits.get(name, value))

    def read(self):
        time.sleep(0.01)
        return True, np.full((self.get(HEIGHT), self.get(WIDTH), 3), self.get(FPS), np.uint8)

    def isOpened(self):
        return True

    def release(self):
        pass


@pytest.mark.parametrize(
    ("size", "fps", "expected", "warnings"),
    [
        (None, None, (480, 640, 10), []),
        ("1280x720", 30, (720, 1280, 30), []),
        (
            "1920 × 1080",
            60,
            (720, 1280, 30),
            ["1280 × 720, not 1920 × 1080", "30 frames a second, not 60"],
        ),
    ],
)
def test_a_camera_is_set_or_says_what_it_gives(monkeypatch, caplog, size, fps, expected, warnings):
    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    monkeypatch.setattr(camera.Camera, "_absence", lambda _: None)
    with closing(open_source(SourceSpec("0", size=parse_size(size), fps=fps)).frames()) as frames:
        image = next(frames).image
    assert (*image.shape[:2], image[0, 0, 0]) == expected
    assert caplog.messages == [f"camera 0 gives {warning}" for warning in warnings]


def test_a_size_that_would_do_nothing_is_refused(tmp_path):
    with pytest.raises(OwclError, match="as 1280x720"):
        parse_size("720p")
    with pytest.raises(OwclError, match="only a local camera"):
        open_source(SourceSpec(str(tmp_path), size=(640, 480)))
