import numpy as np
import pytest

from owcl_stream.perception.crops import crop
from owcl_stream.perception.motion_gate import MotionGate
from owcl_stream.sources import photos

SCENE = next(photos.simulated_video("coffee", 1)).astype(float)  # 640 × 480


def stills(frames, every_s=0.03):
    """Whether each frame counts as still, after sensor noise is added."""
    gate, random = MotionGate(), np.random.default_rng(0)
    noisy = ((f + random.normal(0, 4, f.shape)).clip(0, 255).astype(np.uint8) for f in frames)
    return [gate.is_still(crop(frame, 224), at * every_s) for at, frame in enumerate(noisy)]


def test_noise_is_no_change():
    assert stills([SCENE] * 10) == [False] + [True] * 9


@pytest.mark.parametrize(("top", "left"), [(0, 80), (100, 201), (236, 316), (303, 404), (470, 550)])
def test_an_object_of_ten_pixels_is_detected_on_its_first_frame(top, left):
    entered = SCENE.copy()
    thing = entered[top : top + 10, left : left + 10]
    thing += 60 if thing.mean() < 128 else -60
    assert stills([SCENE, SCENE, entered, entered, SCENE]) == [False, True, False, True, False]


def test_a_slow_change_adds_up():
    assert 1 < stills([SCENE + 0.5 * step for step in range(12)]).count(False) < 5


def test_a_still_scene_is_embedded_again_every_few_seconds():
    assert stills([SCENE] * 7, every_s=6) == [False, True, True, False, True, True, False]
