import time

import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.protocol import requests
from owcl_stream.services.learner import binding, learner
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.storage.state import State
from tests.things import save, view
from tests.tiny import WIDTH


def rows(thing, count, seed=0, noise=0.3):
    centre = np.random.default_rng(thing).normal(size=WIDTH)
    return (centre + np.random.default_rng([thing, seed]).normal(0, noise, (count, WIDTH))).tolist()


@pytest.fixture(params=["weighed", "published"])
def handler(state, bundle, request):
    binding.bind(State(state), bundle, request.param)
    handler = RequestHandler(State(state))
    for thing, name in enumerate(["mug", "pen", "can"]):
        handler.answer(requests.Teach(name, embeddings=rows(thing, 12)))
    return handler


def ids(handler, **which):
    return [one.id for one in handler.answer(requests.ListSamples(**which)).samples]


@pytest.fixture
def tomorrow(monkeypatch):
    """Call it to give the next lessons a day later."""

    def wait():
        now = time.time
        monkeypatch.setattr(learner.time, "time", lambda: now() + 86_400)

    return wait


def test_a_class_is_taught_enough_only_if_another_session_recognises_it(handler, tomorrow):
    handler.answer(requests.Teach("lone", embeddings=rows(3, 1)))
    handler.answer(requests.Teach("few", embeddings=rows(4, 4)))
    handler.answer(requests.Teach("copies", embeddings=rows(5, 6, noise=0.01)))
    handler.answer(requests.Teach("pen", embeddings=rows(1, 12, seed=1)))
    tomorrow()
    handler.answer(requests.Teach("mug", embeddings=rows(0, 8, seed=1)))
    handler.answer(requests.Teach("can", embeddings=rows(9, 8)))  # it looks different today
    names = ("mug", "lone", "few", "copies", "pen", "can")
    found = [handler.answer(requests.Review(name)) for name in names]
    assert [(review.readiness, review.views, review.held_out) for review in found] == [
        ("enough", 20, 20),
        ("few_views", 1, 0),
        ("few_views", 4, 0),
        ("few_views", 1, 0),
        ("one_sighting", 24, 0),
        ("often_missed", 20, 20),
    ]
    assert (found[0].recognised, found[0].confused_with, found[0].suspects) == (20, None, [])


@pytest.mark.parametrize("handler", ["weighed"], indirect=True)
def test_status_gives_figures_only_from_sessions_that_are_held_out(handler, tomorrow):
    def expected(strictness=None):
        status = handler.answer(requests.GetStatus(strictness))
        return status.expected_recognised, status.expected_false_names

    assert expected() == (None, None)
    tomorrow()
    handler.answer(requests.Teach("mug", embeddings=rows(0, 12, seed=1)))
    assert expected() == (None, None)  # one class in three does not speak for all
    handler.answer(requests.Teach("pen", embeddings=rows(1, 12, seed=1)))
    handler.answer(requests.Teach("can", embeddings=rows(9, 12)))  # it looks different today
    assert expected() == (pytest.approx(2 / 3, abs=0.001), 0)
    assert (expected(0)[1], expected(1)[0]) == (1, 0)


def test_samples_of_another_class_are_pointed_out(handler):
    handler.answer(
        requests.Teach("mug", clips=[[requests.View(row) for row in rows(1, 3, seed=1)]])
    )
    review = handler.answer(requests.Review("MUG"))
    assert review.confused_with == "pen"
    assert {(one.sample, one.looks_like) for one in review.suspects} == {
        (id, "pen") for id in ids(handler, label="mug")[-3:]
    }


def test_why_gives_the_most_alike_first_and_never_the_sample_itself(handler):
    handler.answer(requests.Ignore(embeddings=rows(7, 2)))
    found = handler.answer(requests.FindSimilar(rows(7, 1, seed=1)[0])).samples
    assert [(one.role, one.label) for one in found[:2]] == [("ignored", None)] * 2
    assert [one.likeness for one in found] == sorted((one.likeness for one in found), reverse=True)
    pens = ids(handler, label="pen")
    found = handler.answer(requests.FindSimilar(pens[0])).samples
    assert len(found) == 8
    assert {one.sample for one in found} <= set(pens[1:])


@pytest.mark.parametrize(("to", "cause"), [("nothing", "no sample"), ([1.0], "has 1 numbers")])
def test_why_refuses_what_it_cannot_compare(handler, to, cause):
    with pytest.raises(OwclError, match=cause):
        handler.answer(requests.FindSimilar(to))


def test_what_is_ignored_can_be_listed_and_taken_back(handler):
    assert ids(handler, role="ignored") == []
    handler.answer(requests.Ignore(embeddings=rows(7, 2)))
    handler.answer(requests.Relabel(ids(handler, role="ignored")[:1], "hat"))
    classes = handler.answer(requests.ListClasses())
    assert (classes.ignored, classes.unknown, classes.classes[1].name) == (1, 0, "hat")


def test_the_history_tells_what_undid_a_lesson_and_what_can_be_undone(handler):
    undo = handler.answer(requests.Undo()).lesson
    handler.answer(requests.Purge("mug"))
    mug, pen, can, _, purge = handler.answer(requests.ListLessons()).lessons
    assert (can.undone_by, can.can_undo, pen.can_undo, purge.can_undo) == (undo, False, True, False)
    assert (mug.pictures, len(pen.pictures)) == ([], 4)
    assert handler.answer(requests.Undo(undo)).summary == "restored: taught can from 12 samples"


def test_images_keep_their_file_names(handler, tmp_path):
    image = save(tmp_path / "a.png", view("red")).read_bytes()
    receipt = handler.answer(requests.Teach("red", images=[b"?", image], files=["x.jpg", "y.png"]))
    assert receipt.skipped == ["x.jpg cannot be read: it is not an image"]
    assert [one.file for one in handler.answer(requests.ListSamples("red")).samples] == ["y.png"]
    with pytest.raises(OwclError, match="one name for each"):
        requests.Teach("red", images=[image], files=["x.jpg", "y.png"])
