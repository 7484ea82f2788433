"""The photographs that ship with scikit-image, and simulated hand-held videos of them."""

import math
from collections.abc import Iterable, Iterator
from importlib.resources import as_file, files
from pathlib import Path

import av
import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.sources import images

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
_FILES |= {"clock": "clock_motion.png", "colour wheel": "color.png"}  # for `tabletop` alone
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


def write_video(path: Path, frames: Iterable[Image], fps: int) -> None:
    """Write the frames in H.264, as a camera would send them."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", fps, {"preset": "veryfast", "tune": "zerolatency"})
        for frame in frames:
            if not stream.codec_context.is_open:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
