import itertools
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

from owcl_stream import OwclError
from owcl_stream.learner import binding, eviction
from owcl_stream.learner.desk import Desk
from owcl_stream.state import State
from owcl_stream.wire import requests
from tests.tiny import WIDTH

_SEEDS = itertools.count(100)


def sighting(id, thing, frames=5, source="camera", ended=True):
    centre = np.random.default_rng(thing).normal(size=WIDTH)
    rows = centre + np.random.default_rng(next(_SEEDS)).normal(0, 0.2, (3, WIDTH))
    views = [requests.View(row.tolist()) for row in rows]
    return requests.Sighting(id, source, 0, frames - 1, frames, 0.0, 1.0, ended, views)


def groups(desk):
    return desk.answer(requests.ListUnknowns()).groups


def waiting(desk):
    return [[one.id for one in group.sightings] for group in groups(desk)]


@pytest.fixture
def desk(state, bundle, monkeypatch):
    monkeypatch.setitem(globals(), "_SEEDS", itertools.count(100))  # whichever tests ran before
    binding.bind(State(state), bundle)
    desk = Desk(State(state))
    for one in (sighting("a1", 1), sighting("b", 2, frames=50), sighting("a2", 1)):
        desk.inbox.put(one)
    return desk


def test_like_sightings_form_a_group_and_the_most_seen_comes_first(desk):
    assert waiting(desk) == [["b"], ["a1", "a2"]]


def test_the_inbox_survives_a_restart(desk, state):
    assert groups(Desk(State(state))) == groups(desk)


def test_a_sighting_that_has_grown_replaces_its_earlier_form(desk):
    desk.inbox.put(sighting("b", 2, frames=80))
    assert [group.frames for group in groups(desk)] == [80, 10]
    assert desk.memory.store.run("SELECT count(*) FROM views") == [(9,)]


def test_one_label_answers_a_group_and_undo_asks_again(desk):
    receipt = desk.answer(requests.Teach("a", sightings=[groups(desk)[1].id]))
    assert (receipt.samples, waiting(desk)) == (6, [["b"]])
    desk.answer(requests.Undo())
    assert waiting(desk) == [["b"], ["a1", "a2"]]


def test_an_id_stands_for_the_sightings_that_were_listed(desk):
    listed = groups(desk)[1].id
    desk.inbox.put(sighting("a3", 1))
    groups(desk)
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


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(eviction, "MAX_SIGHTINGS", 20)
    monkeypatch.setattr(eviction, "_MIN_ANSWERED", 2)


def held(desk):
    groups(desk)
    return {one.id for one in desk.inbox.sightings()}


def test_blips_of_one_camera_push_out_no_other_cameras_unknown_and_are_counted(desk, state):
    for number in range(eviction.MAX_SIGHTINGS + 10):
        desk.inbox.put(sighting(f"c{number}", 3, frames=1, source="flickering"))
        desk.inbox.work_ahead()
    assert sum(map(len, waiting(desk))) == eviction.MAX_SIGHTINGS
    assert held(desk) >= {"a1", "a2", "b", "c13"} and "c12" not in held(desk)
    assert Desk(State(state)).answer(requests.GetStatus()).evicted == 13
    assert desk.answer(requests.ListUnknowns()).evicted == 13


def test_a_busy_camera_keeps_to_its_share_however_long_its_sightings(desk, small):
    for number in range(40):
        desk.inbox.put(sighting(f"c{number}", 10 + number, frames=99, source="busy"))
    assert held(desk) == {"a1", "a2", "b", *(f"c{number}" for number in range(23, 40))}


def test_blips_and_repeats_leave_before_a_thing_that_was_seen_once(desk, small):
    for number in range(40):
        desk.inbox.put(sighting(f"c{number}", 3, frames=1 if number < 20 else 99))
    assert held(desk) == {"b", *(f"c{number}" for number in range(21, 40))}


def test_answered_sightings_leave_first_but_the_last_answers_can_be_undone(desk, small):
    for number in range(17):
        desk.inbox.put(sighting(f"c{number}", 10 + number, frames=99))
    for number in range(6):
        desk.answer(requests.Dismiss([f"c{number}"]))
    for number in range(17, 23):
        desk.inbox.put(sighting(f"c{number}", 10 + number, frames=99))
    assert held(desk) == {"a1", "a2", "b", *(f"c{number}" for number in range(4, 23))}
    assert desk.answer(requests.GetStatus()).evicted == 0
    desk.answer(requests.Undo())
    assert ["c5"] in waiting(desk)


def test_undo_after_a_dismissal_takes_back_the_dismissal(desk, state):
    desk.answer(requests.Teach("a", sightings=["a1", "a2"]))
    receipt = desk.answer(requests.Dismiss(["b"]))
    assert (receipt.sightings, waiting(Desk(State(state)))) == (1, [])
    undo = desk.answer(requests.Undo())
    assert (undo.summary, waiting(desk)) == ("undid: dismissed 1 sighting", [["b"]])
    assert [one.name for one in desk.answer(requests.ListClasses()).classes] == ["a"]
    desk.answer(requests.Undo(undo.lesson))
    assert waiting(desk) == []
    assert len(desk.answer(requests.GetLog()).lessons) == 1  # a fleet hears of none of it


@pytest.mark.parametrize("left_out", [0, 1])
def test_a_dismissal_of_a_group_that_has_been_answered_is_refused(desk, left_out):
    group = groups(desk)[0]
    views = group.sightings[0].views
    desk.answer(requests.Teach("mug", sightings=[group.id], views=views[left_out:]))
    for stale in (requests.Dismiss([group.id]), requests.Dismiss(["b"], views)):
        with pytest.raises(OwclError, match="answered already, as mug"):
            desk.answer(stale)
    assert (["b"] in waiting(desk)) == bool(left_out)


def test_a_sighting_waits_again_if_its_name_is_undone_after_the_rest_was_dismissed(desk):
    views = groups(desk)[0].sightings[0].views
    naming = desk.answer(requests.Teach("mug", sightings=["b"], views=views[:2]))
    desk.answer(requests.Dismiss(["b"]))
    desk.answer(requests.Undo(naming.lesson))
    assert ["b"] in waiting(desk)


def test_nothing_answers_a_dismissed_group_again(desk):
    desk.answer(requests.Dismiss(["b"]))
    for stale in (requests.Dismiss(["b"]), requests.Teach("mug", sightings=["b"])):
        with pytest.raises(OwclError, match="dismissed already"):
            desk.answer(stale)


@pytest.mark.parametrize(
    "answer", [partial(requests.Teach, "a"), requests.Ignore, requests.Dismiss]
)
def test_a_look_alike_that_is_left_out_waits_until_it_is_answered(desk, state, answer):
    first, second = groups(desk)[1].sightings
    left_out = [first.views[0], *second.views]
    desk.answer(answer(sightings=["a1", "a2"], views=first.views[1:]))
    desk.inbox.put(sighting("a2", 1, frames=9))  # it is still in view, and has other views by now
    rest = groups(Desk(State(state)))[1]
    assert [view for one in rest.sightings for view in one.views] == left_out
    assert desk.answer(requests.Teach("twin", sightings=[rest.id])).samples == 4
    assert {"a1", "a2"}.isdisjoint(id for group in waiting(desk) for id in group)


def test_views_that_came_after_the_listing_are_not_taken_to_be_left_out(desk):
    shown = groups(desk)[0].sightings[0].views
    grown = sighting("b", 2)
    grown.views.extend(
        requests.View(desk.memory.store.sample(id).embedding.tolist()) for id in shown
    )
    desk.inbox.put(grown)
    desk.answer(requests.Teach("b", sightings=["b"], views=shown, split=[]))
    assert waiting(desk) == [["a1", "a2"]]


def test_a_thing_that_stays_in_view_is_written_again_only_when_it_ends(desk, state):
    desk.inbox.put(sighting("c", 3, ended=False))
    before = {
        file: file.read_bytes() for file in (state / "store.sqlite", state / "store.sqlite-wal")
    }
    for frames in range(100, 200):
        desk.inbox.put(last := sighting("c", 3, frames, ended=False))
        desk.inbox.work_ahead()
    assert {file: file.read_bytes() for file in before} == before
    assert groups(desk)[0].frames == 199
    assert desk.answer(requests.Teach("c", sightings=["c"])).samples == 3
    desk.answer(requests.Undo())
    desk.inbox.put(replace(last, frames=200, ended=True))
    assert groups(Desk(State(state)))[0] == groups(desk)[0]


def test_a_limit_gives_the_most_seen_and_counts_the_rest(desk):
    listing = desk.answer(requests.ListUnknowns(limit=1))
    assert ([group.frames for group in listing.groups], listing.total) == ([50], 2)


def test_the_nearest_classes_are_suggested_in_order(desk):
    query = np.mean([view.embedding for view in sighting("", 2).views], axis=0)
    others = itertools.count(50)
    for name, share in {"far": 0.0, "nearest": 0.8, "none": -0.8, "near": 0.4}.items():
        rows = np.array([view.embedding for view in sighting("", next(others)).views])
        desk.answer(requests.Teach(name, embeddings=(rows + share * query).tolist()))
    assert (groups(desk)[0].nearest, groups(desk)[0].suggestions) == (
        "nearest",
        ["nearest", "near", "far"],
    )


def test_views_that_are_left_out_wait_by_themselves_for_another_label(desk):
    mixed = sighting("mixed", 4, frames=100)
    mixed.views.extend(sighting("", 5).views)
    desk.inbox.put(mixed)
    views = groups(desk)[0].sightings[0].views
    assert desk.answer(requests.Teach("four", sightings=["mixed"], views=views[:3])).samples == 3
    (rest,) = (group for group in groups(desk) if group.sightings[0].id == "mixed")
    assert (rest.sightings[0].views, rest.frames) == (views[3:], 50)
    desk.answer(requests.Teach("five", sightings=[rest.id]))
    classes = desk.answer(requests.ListClasses()).classes
    assert [(one.name, one.samples) for one in classes] == [("five", 3), ("four", 3)]


@pytest.mark.parametrize("second", ["mug", "cup"])
def test_the_second_answer_to_the_same_views_changes_nothing(desk, second):
    views = groups(desk)[0].sightings[0].views
    desk.answer(requests.Teach("mug", sightings=["b"], views=views))
    with pytest.raises(OwclError, match="answered already, as mug"):
        desk.answer(requests.Teach(second, sightings=["b"], views=views))
    assert len(desk.answer(requests.ListLessons()).lessons) == 1


def test_the_inbox_version_changes_with_the_inbox_alone(desk):
    def version():
        return desk.answer(requests.GetVersions()).inbox_version

    seen = [version()]
    groups(desk)
    assert version() == seen[0]
    for change in (
        lambda: desk.inbox.put(sighting("c", 3)),
        lambda: desk.answer(requests.Dismiss(["c"])),
        lambda: desk.answer(requests.Teach("b", sightings=["b"])),
    ):
        change()
        assert version() not in seen
        seen.append(version())


def test_what_another_program_has_filed_is_listed(desk, state):
    groups(desk)
    Desk(State(state)).inbox.put(sighting("c", 3, frames=99))
    assert waiting(desk)[0] == ["c"]


def test_groups_kept_up_to_date_equal_those_found_afresh(desk, state):
    random = np.random.default_rng(0)
    for step in range(90):
        desk.inbox.put(sighting(f"s{random.integers(60)}", random.integers(12), step + 1))
        if step % 20 == 19:
            desk.answer(requests.Teach(f"class {step}", sightings=[groups(desk)[0].id]))
        elif step % 7 == 0:
            desk.answer(requests.Dismiss([groups(desk)[-1].id]))
        desk.inbox.work_ahead()
    assert len(groups(desk)) > 3
    assert groups(desk) == groups(Desk(State(state)))
