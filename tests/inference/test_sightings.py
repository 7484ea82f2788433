import itertools

import numpy as np
import pytest

from owcl_stream.head.base import Head, Verdict
from owcl_stream.perception.tracker import MAX_VIEWS, Shot, Tracker
from tests.tiny import WIDTH

UNKNOWN = Verdict("unknown", None, ("cup",), 0, True)
CUP = Verdict("known", "cup", ("cup",), 2, False)


@pytest.fixture
def film(bundle):
    """Plays (thing, verdict) frames, and gives the predictions and the reports."""

    def play(frames, every_s=0.05):
        watch, head, predictions, reports = Tracker("camera", bundle), Head(), [], []
        noise = np.random.default_rng(0).normal(0, 0.24, (len(frames), WIDTH))
        for number, (thing, verdict) in enumerate(frames):
            embedding = np.random.default_rng(thing).normal(size=WIDTH) + noise[number]
            shot = Shot(number, np.zeros((8, 8, 3), np.uint8), number * every_s)
            predictions.append(watch.predict(shot, embedding, verdict, head))
            reports += watch.reports()
        return predictions, [*reports, *watch.end_sighting()]

    return play


def runs(values):
    return [len(list(run)) for _, run in itertools.groupby(values)]


def test_ten_seconds_of_one_thing_is_one_sighting_with_a_few_views(film):
    predictions, reports = film([(1, UNKNOWN)] * 200)
    assert {one.id for one in reports} == {one.sighting for one in predictions}
    assert (reports[-1].frames, reports[-1].ended) == (200, True)
    assert 1 < len(reports[-1].views) <= MAX_VIEWS
    assert not reports[0].ended  # the operator need not wait for it to go


def test_another_thing_starts_another_sighting(film):
    predictions, _ = film([(1, CUP)] * 9 + [(2, UNKNOWN)] * 5)
    assert runs(one.sighting for one in predictions) == [9, 5]
    assert runs(one.steady_label for one in predictions) == [9, 5]


def test_a_look_alike_starts_another_sighting_unless_the_view_changes_as_much_anyway(bundle):
    def sightings(wobble):
        random, watch = np.random.default_rng(0), Tracker("camera", bundle)
        pear, difference = random.normal(size=(2, WIDTH))
        things = [pear] * 9 + [pear + 0.33 * difference] * 9
        shots = (Shot(number, None, number / 20) for number in itertools.count())
        return runs(
            watch.predict(shot, thing + random.normal(0, wobble, WIDTH), CUP, Head()).sighting
            for shot, thing in zip(shots, things, strict=False)
        )

    assert (sightings(wobble=0.05), sightings(wobble=0.27)) == ([9, 9], [18])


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
def test_a_gap_ends_a_sighting_only_if_several_frames_were_missed(bundle, times_s, sightings):
    watch, thing = Tracker("camera", bundle), np.ones(WIDTH)
    shots = (Shot(number, None, seconds) for number, seconds in enumerate(times_s))
    assert runs(watch.predict(shot, thing, CUP, Head()).sighting for shot in shots) == sightings


def test_after_a_lesson_a_short_sighting_has_no_vote_of_the_old_head(bundle):
    thing, watch, old = np.ones(WIDTH), Tracker("camera", bundle), Head()
    for number in range(3):
        watch.predict(Shot(number, np.zeros((8, 8, 3), np.uint8), number / 20), thing, CUP, old)
    new = Head(threshold=0.1)  # which knows nothing, and is barely sure of that
    shot = Shot(3, np.zeros((8, 8, 3), np.uint8), 0.15)
    assert watch.predict(shot, thing, new.classify(thing[None])[0], new).steady_label is None


@pytest.mark.parametrize(("every", "asked"), [(9, False), (3, True)])
def test_a_flicker_leaves_the_steady_verdict_and_is_asked_about_if_frequent(film, every, asked):
    predictions, reports = film(([(1, CUP)] * (every - 1) + [(1, UNKNOWN)]) * 5)
    assert {one.label for one in predictions} == {"cup", None}
    assert ({one.steady_label for one in predictions}, bool(reports)) == ({"cup"}, asked)


def leaning(margin):
    return Verdict(*(("known", "cup") if margin > 0 else ("unknown", None)), (), 1 + margin, False)


def test_frames_that_waver_about_the_threshold_do_not_make_the_verdict_flicker(film):
    predictions, _ = film([(1, leaning(margin)) for margin in [0.3, 0.3, -0.3, -0.3] * 10])
    assert len(runs(one.label for one in predictions)) == 20
    assert {one.steady_label for one in predictions} == {"cup"}


def test_a_few_sure_frames_outweigh_more_that_are_doubtful(film):
    predictions, _ = film([(1, leaning(margin)) for margin in [-0.1, -0.1, 3] * 5])
    assert runs(one.steady_label for one in predictions) == [2, 13]


def test_five_frames_change_the_steady_verdict_however_sure_it_was(film):
    predictions, _ = film([(1, leaning(margin)) for margin in [9] * 20 + [-0.1] * 10])
    assert runs(one.steady_label for one in predictions) == [24, 6]
