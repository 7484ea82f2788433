"""What the benchmark's cameras show. Each is a folder that plays one video again and again."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.sources import photos

FPS = 30
_FIRST = "0.mp4"
_SCENE_FRAMES = 2 * FPS
_LEAST_FRAMES = 120_000
_NOISE = 3  # a sensor's, as a standard deviation in levels of 255


def moving(folder: Path, scene_frames: int = _SCENE_FRAMES) -> Path:
    """640 × 480. No two frames are the same, and another thing comes with each scene."""
    scenes = (photos.film(name, scene_frames, seed) for seed, name in enumerate(photos.NAMES))
    frames = (one for scene in scenes for one in scene)
    return _loop(folder, frames, len(photos.NAMES) * scene_frames)


def one_thing(folder: Path) -> Path:
    """Two minutes of one thing, in which no two frames are the same."""
    return _loop(folder, photos.film("coffee", frames := 120 * FPS), frames)


def still(folder: Path) -> Path:
    scene, random = next(photos.film("coffee", 1)), np.random.default_rng(0)
    noisy = (scene + random.normal(0, _NOISE, scene.shape) for _ in range(_SCENE_FRAMES))
    return _loop(folder, (one.clip(0, 255).astype(np.uint8) for one in noisy))


def full_hd(folder: Path) -> Path:
    frames = photos.film("motorcycle", _SCENE_FRAMES)
    return _loop(folder, (np.asarray(cv2.resize(one, (1920, 1080)), np.uint8) for one in frames))


def _loop(folder: Path, frames: Iterable[Image], length: int = _SCENE_FRAMES) -> Path:
    folder.mkdir()
    photos.write_video(folder / _FIRST, frames, FPS)
    for turn in range(1, min(_LEAST_FRAMES // length, 200) + 1):
        (folder / f"{turn}.mp4").symlink_to(_FIRST)
    return folder
