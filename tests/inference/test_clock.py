"""A robot may start with its clock at 1970, and set it while its cameras run."""

import numpy as np
import pytest

from owcl_stream.head.base import Head
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.services.inference.recent_frames import RecentFrames
from owcl_stream.services.inference.reporter import SightingReporter
from tests.tiny import WIDTH

BLACK = np.zeros((8, 8, 3), np.uint8)


@pytest.fixture
def pipeline(bundle):
    return PerceptionPipeline(Encoder(bundle, "cpu"))


def play(pipeline, jump_s):
    """Ten seconds of one object at four frames a second. The clock jumps after five seconds."""
    head = Head()
    for number in range(41):
        seconds = number / 4
        detections = Detections(
            "camera",
            number,
            seconds,
            captured_at=1000 + seconds + jump_s * (seconds > 5),
            captured_monotonic=seconds,
            objects=[Detection(crop=BLACK, file=str(number), embedding=np.ones(WIDTH))],
        )
        yield detections, pipeline.predict(detections, head)


@pytest.mark.parametrize("jump_s", [-900, 2e9])
def test_a_sighting_continues_and_keeps_its_duration(pipeline, jump_s):
    reporter, tracker = SightingReporter(), pipeline.trackers["camera"]
    reports = [report for _ in play(pipeline, jump_s) for report in reporter.update(tracker.tracks)]
    assert [report.last_frame for report in reports] == list(range(0, 41, 4))
    assert (reports[-1].first_seen, reports[-1].last_seen) == (1000 + jump_s, 1010 + jump_s)


@pytest.mark.parametrize("jump_s", [-3, 2e9])
def test_teaching_the_last_seconds_takes_no_older_frames(pipeline, jump_s):
    recent = RecentFrames()
    for detections, prediction in play(pipeline, jump_s):
        recent.add(detections, prediction)
    captured = recent.between(prediction.captured_at - 3, prediction.captured_at, None)
    assert [int(detection.file) for detection in captured] == list(range(28, 41))
