import hashlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

from owcl_stream.domain.examples import Examples
from owcl_stream.head import checked, projection, published, weighed
from owcl_stream.head.base import Head
from owcl_stream.head.settings import EncoderProfile
from owcl_stream.head.statistics import WIDTH, Statistics
from owcl_stream.runtime import shipped

SIZE = 96
PROFILE = EncoderProfile(shipped.general(), unrelated_cosine=1 / 2.25)  # that of `embed`


def embed(ids):
    """The sample `c3/7` lies near the centre of class 3. All centres share a common part."""

    def noise(seed):
        return np.random.default_rng(list(seed.encode())).normal(size=SIZE)

    return np.stack([noise("all") + noise(id.split("/")[0]) + 0.5 * noise(id) for id in ids])


def ids(name, count, first=0):
    return tuple(f"{name}/{number}" for number in range(first, first + count))


def photos(name, count):
    return Examples(name, "named", tuple((id,) for id in ids(name, count)))


@pytest.fixture(params=[weighed, checked], ids=["weighed", "checked"])
def fit(request):
    def fit(*classes, statistics=None, lookup=embed):
        profile = [PROFILE] if request.param is weighed else []
        return request.param.fit(classes, lookup, statistics or Statistics(), *profile)

    return fit


def share(head, name, label):
    return np.mean([one.label == label for one in head.classify(embed(ids(name, 50, 10_000)))])


def test_with_no_class_everything_is_unknown(fit):
    for head in (Head(), fit(), published.fit([], embed, [])):
        assert {one.status for one in head.classify(embed(ids("a", 3)))} == {"unknown"}


@pytest.mark.parametrize("classes", [1, 2, 6])
@pytest.mark.parametrize("each", [1, 10])
def test_taught_things_are_named_and_others_are_not(fit, classes, each):
    head = fit(*(photos(f"c{number}", each) for number in range(classes)))
    assert share(head, "c0", "c0") > 0.8
    assert np.mean([share(head, f"other{number}", None) for number in range(8)]) > 0.9


def test_a_class_that_varies_little_is_held_closer_than_one_that_varies_much(fit):
    def lookup(samples):
        spread = np.array([[0.5 if id.startswith("tomato") else 1] for id in samples])
        centres = embed([id.split("/")[0] + "/centre" for id in samples])
        return centres + spread * (embed(samples) - centres)

    classes = [photos("cow", 10), photos("tomato", 10), Examples("", "ignored", (ids("wall", 9),))]
    head = fit(*classes, lookup=lookup)
    scores = dict(zip(head.names, head.score(0.8 * np.eye(3), np.full(3, 0.1)), strict=True))
    assert scores["tomato"] < scores["cow"]
    assert scores[""] < scores["cow"]


def test_a_long_video_does_not_drown_five_photos(fit):
    beside_video = fit(photos("a", 5), Examples("b", "named", (ids("b", 3000),)))
    assert (
        share(beside_video, "a", "a") >= share(fit(photos("a", 5), photos("b", 5)), "a", "a") - 0.05
    )
    assert share(beside_video, "a", "a") > 0.9


def test_classes_of_unlike_sightings_do_not_make_the_head_accept_everything(fit):
    """Each class has a second sighting, labelled because it looked nothing like the first."""
    head = fit(*(Examples(n, "named", (ids(n, 6), ids(f"{n}-behind", 6))) for n in "abcdef"))
    assert np.mean([share(head, f"other{number}", None) for number in range(8)]) > 0.9
    assert share(head, "a-behind", "a") > 0.9


def test_sums_that_were_added_to_and_taken_from_equal_fresh_ones(fit):
    """With samples enough for the Gram matrix to be what is solved."""
    classes, used = [photos(f"c{number}", 120) for number in range(12)], Statistics()
    fit(*classes[:10], statistics=used)
    stepwise, fresh = fit(*classes[2:], statistics=used), fit(*classes[2:])
    assert stepwise.factor.shape == (WIDTH, WIDTH)
    assert stepwise.threshold == pytest.approx(fresh.threshold, abs=1e-6)
    probes = embed(ids("c0", 5) + ids("c5", 5, 500))
    scores = ([one.score for one in head.classify(probes)] for head in (stepwise, fresh))
    assert_allclose(*scores, atol=1e-6)


def test_many_small_lessons_and_their_undoing_leave_no_trace(fit):
    """Few enough rows change each time for the last factor to be carried on."""
    classes, used = [photos(f"c{number}", 100) for number in range(4)], Statistics()
    for number in range(6):
        fit(*classes, photos(f"passing{number}", 16), statistics=used)
    classes[0] = photos("c0", 150)  # past the most that count, so that some make way
    stepwise, fresh = fit(*classes, statistics=used), fit(*classes)
    assert (stepwise.update is None, fresh.update is None) == (False, True)
    assert stepwise.threshold == pytest.approx(fresh.threshold, abs=1e-6)
    probes = embed(ids("passing0", 5) + ids("c0", 5) + ids("c1", 5, 500))
    scores = ([one.score for one in head.classify(probes)] for head in (stepwise, fresh))
    assert_allclose(*scores, atol=1e-6)


def test_a_class_that_returns_in_new_light_keeps_its_old_views(fit):
    returned = Examples("a", "named", (ids("a", 5), ids("a-at-night", 2000)))
    head = fit(returned, photos("b", 5))
    assert min(share(head, "a", "a"), share(head, "a-at-night", "a")) > 0.9


def in_a_scene(samples):
    """Light that varies along 12 directions hides the little that sets things apart."""
    amounts = [np.random.default_rng(list(id.encode())).normal(size=12) for id in samples]
    return embed(samples) + np.array(amounts) @ np.random.default_rng(0).normal(size=(12, SIZE))


def test_adapting_to_a_scene_parts_a_taught_thing_from_others():
    def misordered(views):
        head = weighed.fit([photos("a", 5)], in_a_scene, Statistics(), PROFILE, views)
        strangers = [id for number in range(10) for id in ids(f"stranger{number}", 5)]
        own, others = (head.classify(in_a_scene(one)) for one in (ids("a", 50, 99), strangers))
        return np.mean([ours.score < theirs.score for ours in own for theirs in others])

    scene = [id for number in range(40) for id in ids(f"other{number}", 10)]
    assert misordered(scene) < misordered([]) - 0.03


def test_adapting_to_two_objects_does_not_let_new_ones_pass():
    scene = [*ids("a", 200, 100), *ids("b", 200)]
    head = weighed.fit([photos("a", 8)], embed, Statistics(), PROFILE, scene)
    strangers = embed([id for number in range(20) for id in ids(f"stranger{number}", 5)])
    assert {verdict.label for verdict in head.classify(strangers)} == {None}


def test_strictness_is_the_lowest_confidence_that_gets_a_name():
    head = weighed.fit([photos("a", 30), photos("b", 30)], embed, Statistics(), PROFILE)
    assert (head.at(0.5).threshold, head.at(0.9).threshold) == (0, pytest.approx(np.log(9)))
    assert head.at(0.9).at(0.2).threshold == pytest.approx(head.at(0.2).threshold)
    probes = embed(ids("a", 20, 100) + ids("other", 20))
    confidences = np.array([verdict.confidence for verdict in head.classify(probes)])
    for strictness in np.quantile(confidences, [0.25, 0.5, 0.75]):
        verdicts = head.at(strictness).classify(probes)
        assert_allclose([verdict.confidence for verdict in verdicts], confidences)
        assert [v.status == "known" for v in verdicts] == list(confidences >= strictness)


def test_the_published_head_scores_by_its_greatest_output_within_the_training_range():
    classes = [photos("a", 20), photos("b", 20)]
    taught = [id for one in classes for id in one.samples]
    head = published.fit(classes, embed, taught)
    training = (projection.project(embed(taught), 2500) @ head.weights).max(axis=1)
    assert_allclose([one.score for one in head.classify(embed(taught))], training)
    assert training.min() <= head.threshold <= training.max()
    assert {one.nearest for one in head.classify(embed(ids("a", 20, 100)))} == {"a"}
    assert share(head, "other", None) > 0.9


def test_the_projection_is_standard_normal_and_never_changes():
    matrix = projection.normal("projection", 96, 2048)
    assert (matrix.mean(), matrix.std()) == pytest.approx((0, 1), abs=0.01)
    assert hashlib.sha256(matrix[:8].astype("<f4").tobytes()).hexdigest()[:16] == "91571d9c7dc390ae"
