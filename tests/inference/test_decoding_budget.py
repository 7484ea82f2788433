"""Live videos share a limited part of the processor for decoding."""

import pytest

from owcl_stream.runtime import providers
from owcl_stream.services.inference.skipping import DecodingBudget, FrameSkipper


def test_cameras_share_half_of_the_cores_and_a_recording_is_decoded_in_full(caplog):
    budget = DecodingBudget()
    first, *others = [FrameSkipper(budget) for _ in range(4 * providers.cores())]
    assert first.allowed_fraction(0.01, 50) == 1
    assert not caplog.records
    for other in others:
        other.allowed_fraction(0.01, 50)
    assert first.allowed_fraction(0.01, 50) == pytest.approx(0.25)
    assert caplog.text.count("too much to decode") == 1

    (recording := FrameSkipper(budget)).is_recording = True
    assert recording.allowed_fraction(1, 100) == 1
    budget.is_model_on_cpu = False
    assert first.allowed_fraction(0.01, 50) == pytest.approx(0.45)
    for other in others:
        other.release()
    assert first.allowed_fraction(0.01, 50) == 1


def test_one_stream_never_needs_more_than_its_own_thread_can_decode():
    assert FrameSkipper(DecodingBudget()).allowed_fraction(0.06, 30) == pytest.approx(0.5)
    assert FrameSkipper(DecodingBudget(), fps=2).allowed_fraction(0.06, 30) == 1
