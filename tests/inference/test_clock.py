"""A robot starts in 1970, and learns the time while its cameras run."""

import numpy as np
import pytest

from owcl_stream.head.base import Head, Verdict
from owcl_stream.perception.tracker import Shot, Tracker
from owcl_stream.services.inference.recent import Moment, Recent
from tests.tiny import WIDTH

UNKNOWN = Verdict("unknown", None, (), 0, True)
BLACK = np.zeros((8, 8, 3), np.uint8)


def film(watch, jump_s):
    """Ten seconds of one thing at four frames a second. The clock jumps after the fifth."""
    embedding, head = np.ones(WIDTH), Head()
    for number in range(41):
        seconds = number / 4
        wall = 1000 + seconds + jump_s * (seconds > 5)
        shot = Shot(number, BLACK, seconds, captured_at=wall, captured_monotonic=seconds)
        yield Moment(shot, embedding, watch.predict(shot, embedding, UNKNOWN, head))


@pytest.mark.parametrize("jump_s", [-900, 2e9])
def test_a_sighting_goes_on_and_keeps_its_length(bundle, jump_s):
    watch = Tracker("camera", bundle)
    reports = [report for _ in film(watch, jump_s) for report in watch.reports()]
    assert [report.last_frame for report in reports] == list(range(0, 41, 4))
    assert (reports[-1].first_seen, reports[-1].last_seen) == (1000 + jump_s, 1010 + jump_s)


@pytest.mark.parametrize("jump_s", [-3, 2e9])
def test_teaching_the_last_seconds_takes_no_older_frames(bundle, jump_s):
    recent = Recent()
    for moment in film(Tracker("camera", bundle), jump_s):
        recent.add(moment, BLACK)
    now = moment.prediction.captured_at
    assert [one.shot.seconds for one in recent.between(now - 3, now, None)] == [
        number / 4 for number in range(28, 41)
    ]
