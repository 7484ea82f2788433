import itertools
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

from owcl_stream import OwclError
from owcl_stream.protocol import requests
from owcl_stream.services.learner import binding, eviction
from owcl_stream.services.learner.handler import RequestHandler
from owcl_stream.storage.state import State
from tests.tiny import WIDTH

_SEEDS = itertools.count(100)


def sighting(id, thing, frames=5, source="camera", ended=True):
    centre = np.random.default_rng(thing).normal(size=WIDTH)
    rows = centre + np.random.default_rng(next(_SEEDS)).normal(0, 0.2, (3, WIDTH))
    views = [requests.View(row.tolist()) for row in rows]
    return requests.Sighting(id, source, 0, frames - 1, frames, 0.0, 1.0, ended, views)


def groups(handler):
    return handler.answer(requests.ListUnknowns()).groups


def waiting(handler):
    return [[one.id for one in group.sightings] for group in groups(handler)]


@pytest.fixture
def handler(state, bundle, monkeypatch):
    monkeypatch.setitem(globals(), "_SEEDS", itertools.count(100))  # whichever tests ran before
    binding.bind(State(state), bundle)
    handler = RequestHandler(State(state))
    for one in (sighting("a1", 1), sighting("b", 2, frames=50), sighting("a2", 1)):
        handler.inbox.put(one)
    return handler


def test_like_sightings_form_a_group_and_the_most_seen_comes_first(handler):
    assert waiting(handler) == [["b"], ["a1", "a2"]]


def test_the_inbox_survives_a_restart(handler, state):
    assert groups(RequestHandler(State(state))) == groups(handler)


def test_a_sighting_that_has_grown_replaces_its_earlier_form(handler):
    handler.inbox.put(sighting("b", 2, frames=80))
    assert [group.frames for group in groups(handler)] == [80, 10]
    assert handler.learner.store.run("SELECT count(*) FROM views") == [(9,)]


def test_one_label_answers_a_group_and_undo_asks_again(handler):
    receipt = handler.answer(requests.Teach("a", sightings=[groups(handler)[1].id]))
    assert (receipt.samples, waiting(handler)) == (6, [["b"]])
    handler.answer(requests.Undo())
    assert waiting(handler) == [["b"], ["a1", "a2"]]


def test_an_id_stands_for_the_sightings_that_were_listed(handler):
    listed = groups(handler)[1].id
    handler.inbox.put(sighting("a3", 1))
    groups(handler)
    assert handler.answer(requests.Teach("a", sightings=[listed])).samples == 6


def test_what_is_now_recognised_leaves(handler):
    handler.answer(requests.Teach("a", sightings=["a1"]))
    assert waiting(handler) == [["b"]]


@pytest.mark.parametrize(("strange_views", "asked"), [(1, False), (2, True)])
def test_a_sighting_waits_while_over_a_fifth_of_its_views_are_unknown(
    handler, strange_views, asked
):
    handler.answer(requests.Teach("a", sightings=["a1", "a2"]))
    mixed = sighting("mixed", 1)
    mixed.views.extend(sighting("", 1).views + sighting("", 3).views[:strange_views])
    handler.inbox.put(mixed)
    assert (["mixed"] in waiting(handler)) == asked


def test_a_dismissed_sighting_stays_away_while_it_lasts(handler):
    handler.answer(requests.Dismiss(["b"]))
    handler.inbox.put(sighting("b", 2))
    assert waiting(handler) == [["a1", "a2"]]


def test_a_purge_takes_the_class_out_of_the_inbox_too(handler):
    handler.answer(requests.Teach("a", sightings=["a1"]))
    handler.answer(requests.Purge("a"))
    assert handler.learner.store.run("SELECT DISTINCT sighting FROM views") == [("b",)]


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(eviction, "MAX_SIGHTINGS", 20)
    monkeypatch.setattr(eviction, "_MIN_ANSWERED", 2)


def held(handler):
    groups(handler)
    return {one.id for one in handler.inbox.sightings()}


def test_blips_of_one_camera_push_out_no_other_cameras_unknown_and_are_counted(handler, state):
    for number in range(eviction.MAX_SIGHTINGS + 10):
        handler.inbox.put(sighting(f"c{number}", 3, frames=1, source="flickering"))
        handler.inbox.work_ahead()
    assert sum(map(len, waiting(handler))) == eviction.MAX_SIGHTINGS
    assert held(handler) >= {"a1", "a2", "b", "c13"} and "c12" not in held(handler)
    assert RequestHandler(State(state)).answer(requests.GetStatus()).evicted == 13
    assert handler.answer(requests.ListUnknowns()).evicted == 13


def test_a_busy_camera_keeps_to_its_share_however_long_its_sightings(handler, small):
    for number in range(40):
        handler.inbox.put(sighting(f"c{number}", 10 + number, frames=99, source="busy"))
    assert held(handler) == {"a1", "a2", "b", *(f"c{number}" for number in range(23, 40))}


def test_blips_and_repeats_leave_before_a_thing_that_was_seen_once(handler, small):
    for number in range(40):
        handler.inbox.put(sighting(f"c{number}", 3, frames=1 if number < 20 else 99))
    assert held(handler) == {"b", *(f"c{number}" for number in range(21, 40))}


def test_answered_sightings_leave_first_but_the_last_answers_can_be_undone(handler, small):
    for number in range(17):
        handler.inbox.put(sighting(f"c{number}", 10 + number, frames=99))
    for number in range(6):
        handler.answer(requests.Dismiss([f"c{number}"]))
    for number in range(17, 23):
        handler.inbox.put(sighting(f"c{number}", 10 + number, frames=99))
    assert held(handler) == {"a1", "a2", "b", *(f"c{number}" for number in range(4, 23))}
    assert handler.answer(requests.GetStatus()).evicted == 0
    handler.answer(requests.Undo())
    assert ["c5"] in waiting(handler)


def test_undo_after_a_dismissal_takes_back_the_dismissal(handler, state):
    handler.answer(requests.Teach("a", sightings=["a1", "a2"]))
    receipt = handler.answer(requests.Dismiss(["b"]))
    assert (receipt.sightings, waiting(RequestHandler(State(state)))) == (1, [])
    undo = handler.answer(requests.Undo())
    assert (undo.summary, waiting(handler)) == ("undid: dismissed 1 sighting", [["b"]])
    assert [one.name for one in handler.answer(requests.ListClasses()).classes] == ["a"]
    handler.answer(requests.Undo(undo.lesson))
    assert waiting(handler) == []
    assert len(handler.answer(requests.GetLog()).lessons) == 1  # a fleet hears of none of it


@pytest.mark.parametrize("left_out", [0, 1])
def test_a_dismissal_of_a_group_that_has_been_answered_is_refused(handler, left_out):
    group = groups(handler)[0]
    views = group.sightings[0].views
    handler.answer(requests.Teach("mug", sightings=[group.id], views=views[left_out:]))
    for stale in (requests.Dismiss([group.id]), requests.Dismiss(["b"], views)):
        with pytest.raises(OwclError, match="answered already, as mug"):
            handler.answer(stale)
    assert (["b"] in waiting(handler)) == bool(left_out)


def test_a_sighting_waits_again_if_its_name_is_undone_after_the_rest_was_dismissed(handler):
    views = groups(handler)[0].sightings[0].views
    naming = handler.answer(requests.Teach("mug", sightings=["b"], views=views[:2]))
    handler.answer(requests.Dismiss(["b"]))
    handler.answer(requests.Undo(naming.lesson))
    assert ["b"] in waiting(handler)


def test_nothing_answers_a_dismissed_group_again(handler):
    handler.answer(requests.Dismiss(["b"]))
    for stale in (requests.Dismiss(["b"]), requests.Teach("mug", sightings=["b"])):
        with pytest.raises(OwclError, match="dismissed already"):
            handler.answer(stale)


@pytest.mark.parametrize(
    "answer", [partial(requests.Teach, "a"), requests.Ignore, requests.Dismiss]
)
def test_a_look_alike_that_is_left_out_waits_until_it_is_answered(handler, state, answer):
    first, second = groups(handler)[1].sightings
    left_out = [first.views[0], *second.views]
    handler.answer(answer(sightings=["a1", "a2"], views=first.views[1:]))
    handler.inbox.put(
        sighting("a2", 1, frames=9)
    )  # it is still in view, and has other views by now
    rest = groups(RequestHandler(State(state)))[1]
    assert [view for one in rest.sightings for view in one.views] == left_out
    assert handler.answer(requests.Teach("twin", sightings=[rest.id])).samples == 4
    assert {"a1", "a2"}.isdisjoint(id for group in waiting(handler) for id in group)


def test_views_that_came_after_the_listing_are_not_taken_to_be_left_out(handler):
    shown = groups(handler)[0].sightings[0].views
    grown = sighting("b", 2)
    grown.views.extend(
        requests.View(handler.learner.store.sample(id).embedding.tolist()) for id in shown
    )
    handler.inbox.put(grown)
    handler.answer(requests.Teach("b", sightings=["b"], views=shown, split=[]))
    assert waiting(handler) == [["a1", "a2"]]


def test_a_thing_that_stays_in_view_is_written_again_only_when_it_ends(handler, state):
    handler.inbox.put(sighting("c", 3, ended=False))
    before = {
        file: file.read_bytes() for file in (state / "store.sqlite", state / "store.sqlite-wal")
    }
    for frames in range(100, 200):
        handler.inbox.put(last := sighting("c", 3, frames, ended=False))
        handler.inbox.work_ahead()
    assert {file: file.read_bytes() for file in before} == before
    assert groups(handler)[0].frames == 199
    assert handler.answer(requests.Teach("c", sightings=["c"])).samples == 3
    handler.answer(requests.Undo())
    handler.inbox.put(replace(last, frames=200, ended=True))
    assert groups(RequestHandler(State(state)))[0] == groups(handler)[0]


def test_a_limit_gives_the_most_seen_and_counts_the_rest(handler):
    listing = handler.answer(requests.ListUnknowns(limit=1))
    assert ([group.frames for group in listing.groups], listing.total) == ([50], 2)


def test_the_nearest_classes_are_suggested_in_order(handler):
    query = np.mean([view.embedding for view in sighting("", 2).views], axis=0)
    others = itertools.count(50)
    for name, share in {"far": 0.0, "nearest": 0.8, "none": -0.8, "near": 0.4}.items():
        rows = np.array([view.embedding for view in sighting("", next(others)).views])
        handler.answer(requests.Teach(name, embeddings=(rows + share * query).tolist()))
    assert (groups(handler)[0].nearest, groups(handler)[0].suggestions) == (
        "nearest",
        ["nearest", "near", "far"],
    )


def test_views_that_are_left_out_wait_by_themselves_for_another_label(handler):
    mixed = sighting("mixed", 4, frames=100)
    mixed.views.extend(sighting("", 5).views)
    handler.inbox.put(mixed)
    views = groups(handler)[0].sightings[0].views
    assert handler.answer(requests.Teach("four", sightings=["mixed"], views=views[:3])).samples == 3
    (rest,) = (group for group in groups(handler) if group.sightings[0].id == "mixed")
    assert (rest.sightings[0].views, rest.frames) == (views[3:], 50)
    handler.answer(requests.Teach("five", sightings=[rest.id]))
    classes = handler.answer(requests.ListClasses()).classes
    assert [(one.name, one.samples) for one in classes] == [("five", 3), ("four", 3)]


@pytest.mark.parametrize("second", ["mug", "cup"])
def test_the_second_answer_to_the_same_views_changes_nothing(handler, second):
    views = groups(handler)[0].sightings[0].views
    handler.answer(requests.Teach("mug", sightings=["b"], views=views))
    with pytest.raises(OwclError, match="answered already, as mug"):
        handler.answer(requests.Teach(second, sightings=["b"], views=views))
    assert len(handler.answer(requests.ListLessons()).lessons) == 1


def test_the_inbox_version_changes_with_the_inbox_alone(handler):
    def version():
        return handler.answer(requests.GetVersions()).inbox_version

    seen = [version()]
    groups(handler)
    assert version() == seen[0]
    for change in (
        lambda: handler.inbox.put(sighting("c", 3)),
        lambda: handler.answer(requests.Dismiss(["c"])),
        lambda: handler.answer(requests.Teach("b", sightings=["b"])),
    ):
        change()
        assert version() not in seen
        seen.append(version())


def test_what_another_program_has_filed_is_listed(handler, state):
    groups(handler)
    RequestHandler(State(state)).inbox.put(sighting("c", 3, frames=99))
    assert waiting(handler)[0] == ["c"]


def test_groups_kept_up_to_date_equal_those_found_afresh(handler, state):
    random = np.random.default_rng(0)
    for step in range(90):
        handler.inbox.put(sighting(f"s{random.integers(60)}", random.integers(12), step + 1))
        if step % 20 == 19:
            handler.answer(requests.Teach(f"class {step}", sightings=[groups(handler)[0].id]))
        elif step % 7 == 0:
            handler.answer(requests.Dismiss([groups(handler)[-1].id]))
        handler.inbox.work_ahead()
    assert len(groups(handler)) > 3
    assert groups(handler) == groups(RequestHandler(State(state)))
