"""Which track a box gets, with boxes and embeddings that the tests choose."""

import numpy as np
import pytest

from owcl_stream.domain.boxes import as_array
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.followed_box import FollowedBox
from owcl_stream.perception.object_tracker import ObjectTracker
from tests.things import box_at

FRAME = Detections("camera", 0, 0.0, region=(0, 0, 640, 480))


@pytest.fixture
def tracker(bundle):
    return ObjectTracker(bundle)


@pytest.fixture
def view(bundle):
    def with_similarity(similarity):
        """To the view with a similarity of 1."""
        cosine = 1 - (1 - similarity) * (1 - bundle.manifest.unrelated_cosine)
        embedding = np.zeros(bundle.manifest.embedding_size)
        embedding[:2] = cosine, np.sqrt(1 - cosine**2)
        return Detection(embedding=embedding)

    return with_similarity


def followed(x, y):
    (box,) = as_array(box_at(x, y))
    return FollowedBox(box, box, box, np.zeros(0), 0.0, None)


def shown(tracker, box, view, hidden=()):
    tracker.update({box: view}, list(hidden), FRAME)
    return box.track


def test_a_box_that_something_has_dragged_away_is_found_where_it_was(tracker, view, bundle):
    track = shown(tracker, box := followed(100, 100), view(1))
    box.box = box.box + 200
    tracker.lose(box, FRAME)
    changed = view(bundle.limits.track + 0.001)
    assert shown(tracker, followed(400, 100), changed) is not track
    assert shown(tracker, followed(100, 100), changed) is track


def test_a_better_box_of_an_object_takes_its_id_however_unlike_the_crop_is(tracker, view):
    track = shown(tracker, first := followed(100, 100), view(1))
    assert shown(tracker, followed(110, 110), view(0), hidden=[first]) is track
    assert first.track is None


def test_of_two_boxes_that_fit_a_lost_track_the_better_one_gets_it(tracker, view):
    track = shown(tracker, first := followed(100, 100), view(1))
    tracker.lose(first, FRAME)
    beside, same = followed(140, 100), followed(102, 100)
    tracker.update({beside: view(1), same: view(1)}, [], FRAME)
    assert same.track is track
    assert beside.track is not track


@pytest.mark.parametrize("is_same_object", [False, True])
def test_an_unlike_view_ends_a_track_unless_only_the_box_has_changed(tracker, view, is_same_object):
    track = shown(tracker, box := followed(100, 100), view(1))
    tracker.add_view(box, view(0), is_same_object, FRAME)
    assert (shown(tracker, box, view(0)) is track) == is_same_object
