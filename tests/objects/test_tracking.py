"""Following objects through a video, with the real pipeline and no processes."""

import numpy as np
import pytest

from owcl_stream.domain.boxes import as_array, iou
from owcl_stream.head.base import Head
from owcl_stream.perception.detections import Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.finder import Finder
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.perception.views import MainObjectViews
from owcl_stream.services.inference.reporter import SightingReporter
from tests.things import box_at, scene

FPS = 10
TWO = {"red": (170, 120), "green": (260, 30)}


@pytest.fixture
def play(object_bundle):
    """Gives the predictions for these frames, and the sightings that the inbox would get."""

    def run(frames):
        pipeline, reporter = (
            PerceptionPipeline(Encoder(object_bundle), "objects"),
            SightingReporter(),
        )
        cropped = (
            pipeline.cropper.crop(Detections("camera", number, number / FPS, pace="video"), frame)
            for number, frame in enumerate(frames)
        )
        predictions, reports = [], {}
        for prediction in pipeline.predictions(cropped, Head()):
            predictions.append(prediction)
            reports |= {report.id: report for report in reporter.update(pipeline.tracks("camera"))}
        return predictions, list(reports.values())

    return run


def id_at(prediction, x, y):
    overlaps = iou(as_array([each.box for each in prediction.objects]), as_array(box_at(x, y)))
    assert overlaps.max() > 0.7
    return prediction.objects[overlaps.argmax()].sighting


def test_ids_and_boxes_follow_a_moving_camera_between_the_finders_runs(play):
    predictions, _ = play(scene(TWO, pan) for pan in range(0, 120, 3))
    for x, y in TWO.values():
        assert len({id_at(p, x - 3 * p.frame, y) for p in predictions}) == 1
    assert sum(prediction.reused for prediction in predictions) > 30


def test_a_box_follows_an_object_that_moves_by_itself(play):
    predictions, _ = play(scene(TWO | {"red": (x, 120)}) for x in range(20, 260, 6))
    assert len({id_at(p, 20 + 6 * p.frame, 120) for p in predictions}) == 1
    assert len({id_at(p, *TWO["green"]) for p in predictions}) == 1


@pytest.mark.parametrize(("hidden_s", "is_same"), [(1.5, True), (6, False)])
def test_an_id_survives_a_short_occlusion(play, hidden_s, is_same):
    hidden = [scene({"green": TWO["green"]})] * round(hidden_s * FPS)
    predictions, _ = play([scene(TWO)] * 10 + hidden + [scene(TWO)] * 10)
    assert len(predictions[9 + len(hidden)].objects) == 1
    assert (id_at(predictions[0], *TWO["red"]) == id_at(predictions[-1], *TWO["red"])) == is_same


def test_an_id_survives_while_the_camera_looks_away(play):
    things = {"red": (20, 120), "green": (300, 30)}
    pans = [*range(0, 120, 6), *[120] * 50, *range(120, -1, -6), *[0] * 8]
    predictions, _ = play(scene(things, pan) for pan in pans)
    assert len(predictions[60].objects) == 1
    assert id_at(predictions[0], 20, 120) == id_at(predictions[-1], 20, 120)


def test_another_object_in_the_same_place_is_another_sighting(play):
    predictions, _ = play([scene({"red": (90, 90)})] * 10 + [scene({"blue": (90, 90)})] * 10)
    assert predictions[0].sighting != predictions[-1].sighting


def test_two_equal_things_that_are_seen_at_once_are_two_sightings(object_bundle):
    pipeline, image = (
        PerceptionPipeline(Encoder(object_bundle), "objects"),
        scene({"red": (20, 20)}),
    )
    image[120:184, 20:84] = image[20:84, 20:84]
    boxes = [box_at(20, 20), box_at(20, 120)]
    frames = [Detections("camera", n, n / FPS, boxes=boxes[:: (-1) ** n]) for n in range(4)]
    found = pipeline.predictions((pipeline.cropper.crop(frame, image) for frame in frames), Head())
    (ids,) = {(id_at(prediction, 20, 20), id_at(prediction, 20, 120)) for prediction in found}
    assert ids[0] != ids[1]


def test_a_still_desk_is_searched_seldom_and_asks_about_each_thing_once(play, monkeypatch):
    searches, submit = [], Finder.submit
    monkeypatch.setattr(Finder, "submit", lambda *a: searches.append(1) or submit(*a))
    noise = np.random.default_rng(0).integers(-4, 5, (7, 300, 400, 3))
    _, reports = play((scene(TWO) + noise[n % 7]).clip(0, 255).astype(np.uint8) for n in range(200))
    assert (len(reports), len(searches)) == (2, 2)
    assert all(report.scene for report in reports)
    assert min(report.box for report in reports) == pytest.approx(
        (0.425, 0.4, 0.585, 0.613), abs=0.02
    )


def test_a_textured_table_is_empty_once_its_things_have_been_taken_away(play):
    predictions, _ = play([scene(TWO)] * 5 + [scene({})] * 10)
    assert predictions[-1].status == "empty"


def test_a_live_source_with_seconds_between_its_frames_gets_each_ones_own_objects(object_bundle):
    pipeline = PerceptionPipeline(Encoder(object_bundle), "objects")
    images = scene({}), scene(TWO | {"blue": (20, 200)}), scene({})
    frames = (Detections("camera", n, 5.0 * n, pace="live") for n in range(3))
    found = pipeline.predictions(map(pipeline.cropper.crop, frames, images), Head())
    assert [len(prediction.objects) for prediction in found][1:] == [3, 0]


def test_a_recording_keeps_to_its_object_while_that_is_hidden(object_bundle):
    pipeline, views = (
        PerceptionPipeline(Encoder(object_bundle), "objects"),
        MainObjectViews(object_bundle),
    )
    for number, things in enumerate([TWO, {"green": TWO["green"]}, TWO]):
        frame = pipeline.cropper.crop(Detections("camera", number, number / FPS), scene(things))
        next(pipeline.predictions([frame], Head()))
        views.add(frame)
    assert views.count == 1


def test_a_blip_does_not_reach_the_inbox(play):
    predictions, reports = play(
        [scene(TWO)] * 10 + [scene(TWO | {"blue": (20, 200)})] * 3 + [scene(TWO)] * 30
    )
    assert len(predictions[10].objects) == 3
    assert len(reports) == 2
