"""The benchmark's videos. Most are a folder of links to one file, so that they repeat."""

from collections.abc import Iterable
from pathlib import Path

import av
import cv2
import numpy as np

from owcl_stream.domain.arrays import Image
from owcl_stream.sources import photos

FPS = 30
_FIRST = "0.mp4"
_SCENE_FRAMES = 2 * FPS
_REPEATS, _STREAM_REPEATS = 200, 150
_SENSOR_NOISE = 3  # the standard deviation, in levels of 255


def moving(folder: Path, scene_frames: int = _SCENE_FRAMES) -> Path:
    """A 640 × 480 video in which every frame differs, and each scene shows another object."""
    return _loop(folder, photos.simulated_scenes(photos.NAMES, scene_frames))


def single_object(folder: Path) -> Path:
    """Two minutes of one object, in which every frame differs."""
    return _loop(folder, photos.simulated_video("coffee", 120 * FPS))


def still(folder: Path) -> Path:
    scene, random = next(photos.simulated_video("coffee", 1)), np.random.default_rng(0)
    noisy = (scene + random.normal(0, _SENSOR_NOISE, scene.shape) for _ in range(_SCENE_FRAMES))
    return _loop(folder, (frame.clip(0, 255).astype(np.uint8) for frame in noisy))


def full_hd(folder: Path) -> Path:
    """One long stream with a key frame every two seconds, as a camera sends."""
    frames = photos.simulated_video("motorcycle", _SCENE_FRAMES)
    once = _loop(folder, (np.asarray(cv2.resize(f, (1920, 1080)), np.uint8) for f in frames))
    with av.open(path := folder.with_suffix(".mp4"), "w") as out, av.open(once / _FIRST) as source:
        stream = out.add_stream_from_template(original := source.streams.video[0])
        for repeat in range(_STREAM_REPEATS):
            source.seek(0)
            for packet in filter(lambda packet: packet.size, source.demux(original)):
                packet.pts = packet.dts = (packet.dts or 0) + repeat * (original.duration or 0)
                packet.stream = stream
                out.mux(packet)
    return path


def _loop(folder: Path, frames: Iterable[Image]) -> Path:
    folder.mkdir()
    photos.write_video(folder / _FIRST, frames, FPS)
    for repeat in range(1, _REPEATS + 1):
        (folder / f"{repeat}.mp4").symlink_to(_FIRST)
    return folder
