"""When objects appear, change and leave, and how a terminal shows it."""

from collections import defaultdict

import pytest

from owcl_stream.domain.presence import Presence
from owcl_stream.tools.run.event_lines import format_events
from tests.predictions import found, frame

MUG, CUP = found("a", "mug"), found("b", "cup")
REGION = (0, 0, 640, 480)


def film(*shots, fps=32, clock="captured_at"):
    """Predictions from shots, each a number of seconds followed by the objects in view."""
    views = [objects for seconds, *objects in shots for _ in range(round(seconds * fps))]
    return [frame(*view, frame=n, **{clock: n / fps}) for n, view in enumerate(views)]


def events(predictions):
    presence = Presence()
    return [
        (prediction.frame, event.kind, event.object.steady_label)
        for prediction in predictions
        for event in presence.update(prediction)
    ]


@pytest.mark.parametrize("clock", ["captured_at", "position_s"])
def test_an_object_appears_after_half_a_second_and_leaves_after_two_and_a_half(clock):
    predictions = film((1,), (1, MUG), (3,), clock=clock)
    assert events(predictions) == [(32 + 15, "appeared", "mug"), (64 + 79, "left", "mug")]


def test_occlusions_blips_brief_names_and_a_new_main_object_are_no_events():
    shots = [(1, MUG, CUP), (2, CUP), (1, CUP, MUG), (0.3, MUG, CUP, found("c"))]
    shots += [(0.3, found("a", "vase"), found("b", "cup", ["bin"])), (2, CUP), (3, MUG, CUP)]
    assert events(film(*shots)) == [(0, "appeared", "mug"), (0, "appeared", "cup")]


def test_an_object_that_is_found_in_every_other_frame_appears():
    shots = [(1,), *[(1 / 32, MUG), (1 / 32,)] * 32]
    assert [kind for _, kind, _ in events(film(*shots))] == ["appeared"]


def test_a_new_id_in_the_same_place_is_the_same_object_only_under_the_same_name():
    x0, y0, x1, y1 = MUG.box
    box = (x0 + 1, y0, x1 + 1, y1)
    assert events(film((1, MUG), (4, found("z", "mug", box=box))))[1:] == []
    covered = film((1, MUG), (1, found("z", "hand", box=box)), (3, MUG))
    assert [event[1:] for event in events(covered)[1:]] == [("appeared", "hand"), ("left", "hand")]


def test_things_that_pass_one_after_another_are_each_reported_but_never_counted_together():
    presence, kinds = Presence(), []
    for prediction in film(*[(1, found(sighting, "can")) for sighting in "abc"]):
        kinds += [event.kind for event in presence.update(prediction)]
        assert len(presence.objects) == 1
    assert kinds == ["appeared", "left", "appeared", "left", "appeared"]


def test_photos_and_slow_cameras_are_reported_immediately():
    expected = [(0, "appeared", "mug"), (1, "left", "mug"), (1, "appeared", "cup")]
    assert events(film((10, MUG), (10, CUP), fps=0.1)) == expected
    photos = [frame(MUG, frame=0, file="a.jpg"), frame(CUP, frame=1, file="b.jpg")]
    assert events(photos) == expected
    film_as_files = [frame(MUG, CUP, file="0.jpg"), frame(MUG, file="1.jpg")]
    assert [kind for _, kind, _ in events(film_as_files)] == ["appeared"] * 2


def test_an_object_leaves_even_if_the_clock_stops_or_jumps_back():
    predictions = [frame(MUG, captured_at=1e9), *[frame(captured_at=5)] * 90]
    assert [kind for _, kind, _ in events(predictions)] == ["appeared", "left"]


def printed(predictions):
    by_source = defaultdict(Presence)
    published = [by_source[each.source].with_events(each) for each in predictions]
    return b"".join(map(format_events, published)).decode().splitlines()


def test_a_terminal_gets_names_and_zones_but_not_ignored_objects():
    cans, stain = (
        [found(id, "can\x1b", ["bin", "shelf"]) for id in "cd"],
        found("e", status="ignored"),
    )
    shots = [(1, found("a"), stain, *cans), (1, MUG, *cans), (3, found("a", "mug", ["bin"]))]
    assert printed(film(*shots)) == [
        "cam  frame 0      appeared  (unknown)",
        "cam  frame 0      appeared  can\ufffd [bin, shelf]  x2",
        "cam  frame 47     changed   (unknown) -> mug",
        "cam  frame 79     changed   mug -> mug [bin]",
        "cam  frame 143    left      can\ufffd [bin, shelf]  x2",
    ]


def test_whole_frames_give_one_line_for_each_new_verdict_of_each_source():
    objects = [
        found(id, label, box=REGION)
        for id, label in zip("abcd", ["mug", "mug", "cup", None], strict=True)
    ]
    objects.append(found("e", status="ignored", box=REGION))
    predictions = film(*[(1 / 32, one) for one in objects])
    predictions.insert(1, frame(objects[2], source="door"))
    assert printed(predictions) == [
        "cam  frame 0      appeared  mug",
        "door  frame 0      appeared  cup",
        "cam  frame 2      changed   mug -> cup",
        "cam  frame 3      changed   cup -> (unknown)",
        "cam  frame 4      changed   (unknown) -> (ignored)",
    ]
