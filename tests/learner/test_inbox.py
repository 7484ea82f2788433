import itertools

import numpy as np
import pytest

from owcl_stream import OwclError
from owcl_stream.learner import binding, inbox
from owcl_stream.learner.desk import Desk
from owcl_stream.state import State
from owcl_stream.wire import requests
from tests.tiny import WIDTH

_SEEDS = itertools.count(100)


def sighting(id, thing, frames=5):
    centre = np.random.default_rng(thing).normal(size=WIDTH)
    rows = centre + np.random.default_rng(next(_SEEDS)).normal(0, 0.2, (3, WIDTH))
    views = [requests.View(row.tolist()) for row in rows]
    return requests.Sighting(id, "camera", 0, frames - 1, frames, 0.0, 1.0, True, views)


def waiting(desk):
    return [[one.id for one in group.sightings] for group in desk.inbox.groups()]


@pytest.fixture
def desk(state, bundle):
    binding.bind(State(state), bundle)
    desk = Desk(State(state))
    for one in (sighting("a1", 1), sighting("b", 2, frames=50), sighting("a2", 1)):
        desk.inbox.put(one)
    return desk


def test_like_sightings_form_a_group_and_the_most_seen_comes_first(desk):
    assert waiting(desk) == [["b"], ["a1", "a2"]]


def test_the_inbox_survives_a_restart(desk, state):
    assert Desk(State(state)).inbox.groups() == desk.inbox.groups()


def test_a_sighting_that_has_grown_replaces_its_earlier_form(desk):
    desk.inbox.put(sighting("b", 2, frames=80))
    assert [group.frames for group in desk.inbox.groups()] == [80, 10]
    assert desk.memory.store.run("SELECT count(*) FROM views") == [(9,)]


def test_one_label_answers_a_group_and_undo_asks_again(desk):
    receipt = desk.answer(requests.Teach("a", sightings=[desk.inbox.groups()[1].id]))
    assert (receipt.samples, waiting(desk)) == (6, [["b"]])
    desk.answer(requests.Undo())
    assert waiting(desk) == [["b"], ["a1", "a2"]]


def test_an_id_stands_for_the_sightings_that_were_listed(desk):
    listed = desk.inbox.groups()[1].id
    desk.inbox.put(sighting("a3", 1))
    desk.inbox.groups()
    assert desk.answer(requests.Teach("a", sightings=[listed])).samples == 6


def test_what_is_now_recognised_leaves(desk):
    desk.answer(requests.Teach("a", sightings=["a1"]))
    assert waiting(desk) == [["b"]]


@pytest.mark.parametrize(("strange_views", "asked"), [(1, False), (2, True)])
def test_a_sighting_waits_while_over_a_fifth_of_its_views_are_unknown(desk, strange_views, asked):
    desk.answer(requests.Teach("a", sightings=["a1", "a2"]))
    mixed = sighting("mixed", 1)
    mixed.views.extend(sighting("", 1).views + sighting("", 3).views[:strange_views])
    desk.inbox.put(mixed)
    assert (["mixed"] in waiting(desk)) == asked


def test_a_dismissed_sighting_stays_away_while_it_lasts(desk):
    desk.answer(requests.Dismiss(["b"]))
    desk.inbox.put(sighting("b", 2))
    assert waiting(desk) == [["a1", "a2"]]


def test_a_purge_takes_the_class_out_of_the_inbox_too(desk):
    desk.answer(requests.Teach("a", sightings=["a1"]))
    desk.answer(requests.Purge("a"))
    assert desk.memory.store.run("SELECT DISTINCT sighting FROM views") == [("b",)]


def test_the_oldest_makes_way(desk):
    for number in range(inbox.MOST_SIGHTINGS - 2):
        desk.inbox.put(sighting(f"c{number}", 3))
    assert sum(map(len, waiting(desk))) == inbox.MOST_SIGHTINGS
    with pytest.raises(OwclError, match="no group or sighting a1"):
        desk.inbox.clips(["a1"])
