import itertools

import numpy as np
import pytest

from owcl_stream.head.base import Head, Verdict
from owcl_stream.perception.detections import Detection, Detections
from owcl_stream.perception.encoder import Encoder
from owcl_stream.perception.pipeline import PerceptionPipeline
from owcl_stream.perception.tracker import MAX_VIEWS
from owcl_stream.services.inference.reporter import SightingReporter
from tests.things import scene
from tests.tiny import WIDTH

UNKNOWN = Verdict("unknown", None, ("cup",), 0, True)
CUP = Verdict("known", "cup", ("cup",), 2, False)
EMPTY_HEAD = Head()


@pytest.fixture
def pipeline(bundle):
    return PerceptionPipeline(Encoder(bundle, "cpu"))


def predict(pipeline, number, seconds, embedding, verdict, head=EMPTY_HEAD, source="camera"):
    """The prediction for a frame that is already embedded and classified."""
    detection = Detection(crop=np.zeros((8, 8, 3), np.uint8), embedding=embedding, verdict=verdict)
    detections = Detections(source, number, seconds, objects=[detection], head=head)
    return pipeline.predict(detections, head)


@pytest.fixture
def play(pipeline):
    """Plays (object, verdict) frames, and returns the predictions and the reports."""

    def run(frames, records=False):
        reporter, predictions, reports = SightingReporter(records), [], []
        noise = np.random.default_rng(0).normal(0, 0.24, (len(frames), WIDTH))
        for number, (thing, verdict) in enumerate(frames):
            embedding = np.random.default_rng(thing).normal(size=WIDTH) + noise[number]
            predictions.append(predict(pipeline, number, number * 0.05, embedding, verdict))
            reports += reporter.update(pipeline.trackers["camera"].tracks)
        return predictions, [*reports, *reporter.update([])]

    return run


def runs(values):
    return [len(list(run)) for _, run in itertools.groupby(values)]


def test_ten_seconds_of_one_thing_is_one_sighting_with_a_few_views(play):
    predictions, reports = play([(1, UNKNOWN)] * 200)
    assert {report.id for report in reports} == {prediction.sighting for prediction in predictions}
    assert (reports[-1].frames, reports[-1].ended) == (200, True)
    assert 1 < len(reports[-1].views) <= MAX_VIEWS
    assert not reports[0].ended  # the operator need not wait for the object to leave


def test_another_thing_starts_another_sighting(play):
    predictions, _ = play([(1, CUP)] * 9 + [(2, UNKNOWN)] * 5)
    assert runs(prediction.sighting for prediction in predictions) == [9, 5]
    assert runs(prediction.steady_label for prediction in predictions) == [9, 5]


def test_a_look_alike_starts_another_sighting_unless_the_view_changes_as_much_anyway(pipeline):
    def sightings(noise):
        random = np.random.default_rng(0)
        pear, difference = random.normal(size=(2, WIDTH))
        things = [pear] * 9 + [pear + 0.33 * difference] * 9
        frames = enumerate(thing + random.normal(0, noise, WIDTH) for thing in things)
        return runs(
            predict(pipeline, number, number / 20, embedding, CUP, source=str(noise)).sighting
            for number, embedding in frames
        )

    assert (sightings(noise=0.05), sightings(noise=0.27)) == ([9, 9], [18])


def test_one_outlying_frame_of_a_video_does_not_split_a_sighting_or_join_its_views(pipeline):
    random, reporter, reports = np.random.default_rng(0), SightingReporter(), []
    pear, difference = random.normal(size=(2, WIDTH))
    for number, thing in enumerate([pear] * 9 + [pear + 0.33 * difference] + [pear] * 9):
        predict(pipeline, number, number / 20, thing + random.normal(0, 0.05, WIDTH), UNKNOWN)
        reports += reporter.update(pipeline.tracks("camera"))
    (last,) = reporter.update([])
    assert {(report.id, report.ended) for report in reports} == {(last.id, False)}
    assert (last.frames, last.last_frame) == (18, 18)
    assert max(np.std(view.embedding - pear) for view in last.views) < 0.1


@pytest.mark.parametrize(
    ("times_s", "sightings"),
    [
        ([0, 0.1, 0.2, 2.1, 2.2], [5]),
        ([0, 0.1, 0.2, 2.3, 2.4], [3, 2]),
        ([0, 3, 6, 9, 12], [5]),  # a slow pipeline
        ([0, 0.1, 0.2, 3.2, 3.3, 6.3, 6.4], [3, 4]),  # one that has become slow
        ([0, 3, 6, 30, 33], [3, 2]),
        ([0, 600, 1200], [1, 1, 1]),
    ],
)
def test_a_gap_ends_a_sighting_only_if_several_frames_were_missed(pipeline, times_s, sightings):
    predictions = [predict(pipeline, *frame, np.ones(WIDTH), CUP) for frame in enumerate(times_s)]
    assert runs(prediction.sighting for prediction in predictions) == sightings


def test_after_a_lesson_a_short_sighting_has_no_vote_of_the_old_head(pipeline):
    thing = np.ones(WIDTH)
    for number in range(3):
        assert predict(pipeline, number, number / 20, thing, CUP).steady_label == "cup"
    new = Head(threshold=0.1)  # it knows nothing, and its votes are weak
    assert predict(pipeline, 3, 0.15, thing, new.classify(thing[None])[0], new).steady_label is None


@pytest.mark.parametrize(("every", "asked"), [(9, False), (3, True)])
def test_a_flicker_leaves_the_steady_verdict_and_is_asked_about_if_frequent(play, every, asked):
    predictions, reports = play(([(1, CUP)] * (every - 1) + [(1, UNKNOWN)]) * 5)
    assert {prediction.label for prediction in predictions} == {"cup", None}
    assert ({prediction.steady_label for prediction in predictions}, bool(reports)) == (
        {"cup"},
        asked,
    )


def verdict_at(margin):
    return Verdict(*(("known", "cup") if margin > 0 else ("unknown", None)), (), 1 + margin, False)


def test_frames_that_vary_around_the_threshold_do_not_make_the_verdict_flicker(play):
    predictions, _ = play([(1, verdict_at(margin)) for margin in [0.3, 0.3, -0.3, -0.3] * 10])
    assert len(runs(prediction.label for prediction in predictions)) == 20
    assert {prediction.steady_label for prediction in predictions} == {"cup"}


def test_a_few_confident_frames_outweigh_more_uncertain_ones(play):
    predictions, _ = play([(1, verdict_at(margin)) for margin in [-0.1, -0.1, 3] * 5])
    assert runs(prediction.steady_label for prediction in predictions) == [2, 13]


def test_five_frames_change_the_steady_verdict_however_confident_it_was(play):
    predictions, _ = play([(1, verdict_at(margin)) for margin in [9] * 20 + [-0.1] * 10])
    assert runs(prediction.steady_label for prediction in predictions) == [24, 6]


def test_a_named_track_is_reported_for_the_record_seldom_and_with_few_views(play):
    _, reports = play([(1, CUP)] * 300 + [(2, CUP)], records=True)
    assert [(report.frames, report.ended) for report in reports] == [
        (21, False),
        (221, False),
        (300, True),
        (1, True),
    ]
    assert {(report.label, report.needs_a_label) for report in reports} == {("cup", False)}
    assert len(reports[2].views) == 8


@pytest.mark.parametrize(("named", "label"), [(30, "cup"), (6, None)])
def test_a_track_is_recorded_under_a_name_that_it_held_for_a_while(play, named, label):
    _, reports = play([(1, CUP)] * named + [(1, UNKNOWN)] * 70, records=True)
    assert (reports[-1].label, reports[-1].needs_a_label) == (label, True)


def test_an_objects_report_has_its_zones_in_order_and_its_last_box(object_bundle):
    pipeline, reporter = PerceptionPipeline(Encoder(object_bundle), "objects"), SightingReporter()
    pipeline.cropper.zones = {"right": (0.5, 0, 0.5, 1), "left": (0, 0, 0.5, 1)}
    frames = (
        pipeline.cropper.crop(Detections("camera", n, n / 10), scene({"red": (60 + 8 * n, 90)}))
        for n in range(25)
    )
    for _ in pipeline.predictions(frames, Head()):
        reporter.update(pipeline.tracks("camera"))
    (last,) = reporter.update([])
    assert last.zones == ["left", "right"]
    assert last.box == pytest.approx((252 / 400, 90 / 300, 316 / 400, 154 / 300), abs=0.02)
