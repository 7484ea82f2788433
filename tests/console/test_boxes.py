"""Boxes over the live picture, from previews that are edited to hold exact and crowded scenes."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from tests.browser import button, point_in
from tests.command import connect, eventually

SIDE = 1000  # of the frame; its JPEG is much smaller


def known(name, box):
    verdict = {"label": name, "status": "known", "steady_label": name, "steady_status": "known"}
    return verdict | {"box": box, "sighting": name, "nearest": name, "score": 1, "zones": []}


@pytest.fixture
def edited(pipeline, visit, client):
    """A phone's page, which gets its own `preview` as the reply, and lists its `captures`."""
    with connect(pipeline.address) as http:
        preview = http.post("/api/preview", json={"source": client.sources()[0].source}).json()
    preview["whole_frame"] = False
    preview["prediction"] |= {"width": SIDE, "height": SIDE, "objects": []}
    page = visit(pipeline.address, phone=True)
    page.preview, page.captures, page.polls = preview, [], []

    def send_preview(route):
        route.fulfill(json=preview)
        page.polls.append(route)

    def send_recording(route):
        page.captures.append(route.request.post_data_json)
        route.fulfill(json={"id": "recording", "clips": [], "previews": []})

    page.route("**/api/preview", send_preview)
    page.route("**/api/capture", send_recording)
    expect(page.locator(".camera")).to_contain_text("Nothing in view")
    yield page
    page.unroute_all(behavior="ignoreErrors")


def test_a_press_chooses_the_smallest_box_in_the_frame_that_was_pressed(edited):
    page, prediction, view = edited, edited.preview["prediction"], edited.locator(".view")
    prediction["objects"] = [
        known("tray", [100, 100, 900, 900]),
        known("screw", [600, 600, 610, 610]),
        known("cup", [300, 300, 700, 700]),
    ]
    expect(page.locator(".box")).to_have_count(3)
    for x, name in ((0.8, "tray"), (0.45, "cup"), (0.63, "screw")):  # the last is just beside it
        page.touchscreen.tap(*point_in(view, x, x))
        expect(page.locator(".verdict")).to_have_text(name)
    page.locator(".box-label", has_text="cup").tap()  # it lies over the tray
    expect(page.locator(".verdict")).to_have_text("cup")
    button(page, "Choose nothing").tap()

    page.mouse.move(*point_in(view, 0.8, 0.8))
    page.mouse.down()
    pressed_at, polls = prediction["captured_at"], len(page.polls)
    prediction |= {"objects": [known("hand", [0, 0, SIDE, SIDE])], "captured_at": pressed_at + 1}
    eventually(lambda: page.evaluate("true") and len(page.polls) > polls + 1)
    page.mouse.up()
    expect(button(view, "hand")).to_be_visible()
    expect(page.locator(".verdict")).to_have_text("tray")
    assert (page.captures[-1]["sighting"], page.captures[-1]["until"]) == ("tray", pressed_at)


def test_thirty_names_do_not_cover_each_other_and_zones_are_named(edited):
    page, view = edited, edited.locator(".view")
    corners = itertools.product(range(0, 900, 150), range(0, 900, 180))
    objects = [known(f"a long name {x} {y}", [x, y, x + 200, y + 200]) for x, y in corners]
    page.preview["prediction"] |= {"objects": objects, "omitted": 4}
    page.preview["zones"] = {"<b>bin</b>": [0.5, 0.25, 0.5, 0.75]}
    expect(view).to_contain_text("4 more not shown")
    labels = [label.bounding_box() for label in page.locator(".box-label").all()]
    assert len(labels) == 30
    for a, b in itertools.combinations(labels, 2):
        assert any(
            a[start] + a[side] <= b[start] + 0.1 or b[start] + b[side] <= a[start] + 0.1
            for start, side in (("x", "width"), ("y", "height"))
        )
    zone = page.locator(".zone")
    expect(zone).to_have_text("<b>bin</b>")
    assert point_in(zone, 0, 0) == pytest.approx(point_in(view, 0.5, 0.25), abs=1)
    assert point_in(zone, 1, 1) == pytest.approx(point_in(view, 1, 1), abs=1)

    page.preview["whole_frame"] = True
    page.preview["prediction"] |= {"objects": [known("door", [0, 250, SIDE, 500])], "omitted": 0}
    expect(page.locator(".judged")).to_have_attribute("style", re.compile("top: 25%.*height: 25%"))
    page.preview["prediction"] |= {"objects": [], "steady_status": "empty"}
    expect(page.locator(".verdict")).to_have_text("Nothing in view")
    expect(button(page, "Why?")).to_have_count(0)
