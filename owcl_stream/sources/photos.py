"""The photographs that ship with scikit-image, and simulated hand-held videos of them."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from importlib.resources import as_file, files
from pathlib import Path

import av
import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.sources import images
from owcl_stream.sources.frame import Frame

_FILES = {
    "astronaut": "astronaut.png",
    "bricks": "brick.png",
    "cat": "chelsea.png",
    "coffee": "coffee.png",
    "coins": "coins.png",
    "galaxies": "hubble_deep_field.jpg",
    "grass": "grass.png",
    "motorcycle": "motorcycle_left.png",
    "page": "page.png",
    "photographer": "camera.png",
    "retina": "retina.jpg",
    "rocket": "rocket.jpg",
}
NAMES = tuple(_FILES)
_WIDTH, _HEIGHT = 640, 480


def photo(name: str) -> Image:
    with as_file(files("skimage") / "data" / _FILES[name]) as path:
        return images.decode(path, name)


def simulated_video(name: str, frames: int, seed: int = 0) -> Iterator[Image]:
    """Frames of a photograph with varying shift, rotation, zoom and light. No two are the same."""
    still = photo(name)
    rows, columns = still.shape[:2]
    random = np.random.default_rng(seed)
    speed, phase = random.uniform(0.1, 0.3, 5), random.uniform(0, math.tau, 5)
    for number in range(frames):
        right, down, turn, zoom, light = np.sin(speed * number + phase).tolist()
        centre = (columns * (0.5 + 0.07 * right), rows * (0.5 + 0.07 * down))
        scale = _HEIGHT / min(rows, columns) * (1.25 + 0.15 * zoom)
        motion = cv2.getRotationMatrix2D(centre, 9 * turn, scale)
        motion[:, 2] += (_WIDTH / 2 - centre[0], _HEIGHT / 2 - centre[1])
        view = cv2.warpAffine(still, motion, (_WIDTH, _HEIGHT), borderMode=cv2.BORDER_REFLECT)
        yield np.asarray(cv2.convertScaleAbs(view, alpha=1 + 0.12 * light), np.uint8)


def simulated_scenes(names: Iterable[str], scene_frames: int) -> Iterator[Image]:
    """The simulated videos of these photographs, one after another."""
    for seed, name in enumerate(names):
        yield from simulated_video(name, scene_frames, seed)


class DemoCamera:
    """A live source that shows a few of the photographs in turn, without end."""

    name = "demo camera"
    _PHOTOS = ("cat", "coffee", "rocket", "bricks", "astronaut", "coins")
    _FPS, _FRAMES_PER_PHOTO = 6, 48

    def frames(self) -> Iterator[Frame]:
        due = time.monotonic()
        for image in simulated_scenes(itertools.cycle(self._PHOTOS), self._FRAMES_PER_PHOTO):
            due = max(due + 1 / self._FPS, time.monotonic())
            time.sleep(max(0, due - time.monotonic()))
            yield Frame(image)


def write_video(path: Path, frames: Iterable[Image], fps: int) -> None:
    """Write the frames in H.264, as a camera would send them."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", fps, {"preset": "veryfast", "tune": "zerolatency"})
        for frame in frames:
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
