import threading

import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.domain import lessons
from owcl_stream.domain.lessons import Sample
from owcl_stream.protocol import codec, replies, requests, sockets
from owcl_stream.services.learner import binding
from owcl_stream.services.learner.__main__ import learn
from owcl_stream.services.learner.batches import Embedder
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.services.settings import LearnerSettings
from owcl_stream.sources.images import encode
from owcl_stream.storage.state import State
from tests.learner.test_inbox import groups, sighting
from tests.learner.test_listings import ids, rows
from tests.things import view, views


@pytest.fixture
def handler(state, bundle):
    binding.bind(State(state), bundle)
    return RequestHandler(State(state))


def files(images):
    return [encode(image, lossless=True) for image in images]


def test_copies_are_counted_apart_from_new_and_moved_pictures(handler):
    first, second, third, other = files(views("red", 4))
    assert handler.answer(requests.Teach("mug", images=[first, second, first])).copies == 1
    handler.answer(requests.Teach("cup", images=[other]))
    saved_again = encode(view("red", 1), quality=100)
    receipt = handler.answer(requests.Teach("mug", images=[first, saved_again, third, other]))
    assert (receipt.copies, [taken.samples for taken in receipt.taken]) == (2, [1])


@pytest.mark.parametrize("others", [1, 80])
def test_a_receipt_names_the_other_sightings_that_left_the_inbox(handler, state, others):
    for number in range(others):
        handler.inbox.put(sighting(f"other{number}", 10 + number))
    for id, thing in (("a1", 1), ("a2", 1), ("hand", 2)):
        handler.inbox.put(sighting(id, thing))
    groups(handler)
    lesson = requests.Teach("a", sightings=["a1"])
    assert handler.answer(lesson).cleared == [replies.Cleared("named", "a", ["a2"], 0)]
    receipt = handler.answer(requests.Ignore(clips=[sighting("", 2).views]))
    assert receipt.cleared == [replies.Cleared("ignored", None, ["hand"], 1)]
    assert sum(len(group.sightings) for group in groups(handler)) == others
    assert RequestHandler(State(state)).answer(lesson).cleared[0].sightings == ["a2"]


def test_a_retry_is_not_embedded_again_during_or_after_the_first_try(state, bundle, monkeypatch):
    binding.bind(State(state), bundle)
    embedded, may_finish, stopping, embed = [], threading.Event(), threading.Event(), Embedder.embed

    def slowly(self, request):
        embedded.append(request)
        may_finish.wait(60)
        return embed(self, request)

    monkeypatch.setattr(Embedder, "embed", slowly)
    monkeypatch.setattr(sockets, "flush", lambda: None)  # the context is this process's
    monkeypatch.setattr("owcl_stream.services.learner.__main__.threadpool_limits", lambda _: None)
    learner = threading.Thread(target=learn, args=(LearnerSettings(str(state), "cpu"), stopping))
    lesson = requests.Teach("mug", images=[*files([view("red")] * 2), b"damaged"])
    learner.start()
    with sockets.open_socket(sockets.zmq.DEALER) as client:
        client.rcvtimeo = 60_000
        client.connect(State(state).address("learner"))
        try:
            for request in (lesson, lesson, requests.GetVersions()):
                client.send(codec.encode(request))
            client.recv()  # the versions, so both tries have arrived
            may_finish.set()
            receipts = [client.recv(), client.recv()]
            client.send(codec.encode(lesson))
            receipts.append(client.recv())
        finally:
            may_finish.set()
            stopping.set()
            learner.join()
    assert len(embedded) == len(set(receipts)) == 1
    again = RequestHandler(State(state)).answer(lesson)
    assert (len(again.skipped), again.copies, codec.encode(again)) == (1, 1, receipts[0])


@pytest.mark.parametrize("name", ["Unknown", " IGNORED", "(unknown)", "Nothing in view"])
def test_a_new_class_cannot_read_as_a_status(handler, name):
    handler.answer(requests.Teach("mug", embeddings=rows(0, 2)))
    for lesson in (
        requests.Teach(name, embeddings=rows(1, 2)),
        requests.Rename("mug", name),
        requests.Relabel(ids(handler, label="mug"), name),
    ):
        with pytest.raises(OwclError, match="would read as a status"):
            handler.answer(lesson)


def test_a_class_named_unknown_by_an_earlier_release_works_and_can_be_renamed(handler):
    sample = Sample(np.float32(rows(0, 1)[0]))
    action = lessons.TeachAction("old", "Unknown", [[sample.id]])
    handler.learner.learn([handler.learner.new_lesson("first", action, "")], [sample])
    handler.answer(requests.Teach("unknown", embeddings=rows(0, 2, seed=1)))
    handler.answer(requests.Rename("Unknown", "mug"))
    assert len(ids(handler, label="mug")) == 3


def test_a_groups_odd_views_come_first(handler):
    for number in range(20):
        alike = [requests.View(row) for row in rows(1, 3, seed=number, noise=0.02)]
        odd = [requests.View(row) for row in rows(1, 1, seed=99, noise=0.4)] * (number == 15)
        handler.inbox.put(
            requests.Sighting(f"s{number}", "camera", 0, 4, 5, 0.0, 1.0, True, alike + odd)
        )
    (group,) = groups(handler)
    assert len(set(group.views)) == 61 and group.views[1] == group.sightings[15].views[-1]


def test_every_sample_of_a_large_class_is_checked(handler):
    for thing in range(1, 7):
        handler.answer(requests.Teach(f"pen {thing}", embeddings=rows(thing, 10, noise=0.1)))
    handler.answer(requests.Teach("mug", embeddings=rows(0, 400)))
    right = set(ids(handler, label="mug"))
    for thing in range(1, 7):
        handler.answer(requests.Teach("mug", embeddings=rows(thing, 1, seed=1, noise=0.1)))
    suspects = handler.answer(requests.Review("mug")).suspects
    assert {each.sample for each in suspects} == set(ids(handler, label="mug")) - right


def test_a_listing_says_why_a_sighting_has_left(handler):
    things = {"a1": 1, "a2": 1, "b": 2, "c": 3}
    for id, thing in things.items():
        handler.inbox.put(sighting(id, thing))
    handler.answer(requests.Teach("a", sightings=["a1"]))
    handler.answer(requests.Dismiss(["b"]))
    assert handler.answer(requests.ListUnknowns(0, [*things, "gone"])).left == {
        "a1": replies.Departure("answered", "named", "a"),
        "a2": replies.Departure("recognised", "named", "a"),
        "b": replies.Departure("dismissed"),
        "gone": replies.Departure("dropped"),
    }
