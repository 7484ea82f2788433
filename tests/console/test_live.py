"""The Live tab and the health banners, in a browser, with the real pipeline."""

import os
import re
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser import button, name_it, point_in
from tests.command import connect, eventually, processes
from tests.console.staged import Delay
from tests.things import COLOURS, views
from tests.tiny import SIZE


def wait_to_see(page, colour):
    page.wait_for_function(
        """(colour) => {
            const context = document.querySelector("canvas").getContext("2d");
            const {data} = context.getImageData(8, 8, 1, 1);
            return colour.every((value, at) => Math.abs(data[at] - value) < 97);
        }""",
        arg=COLOURS[colour],
        polling=50,
    )


def test_hold_to_teach_then_ask_why_and_correct_a_verdict(page, camera, client):
    live, dialog = page.locator(".camera"), page.get_by_role("dialog")
    expect(live).to_contain_text("frames a second")
    expect(page.locator(".health")).to_contain_text(f"{client.sources()[0].precision} · latency")
    lessons = []
    page.on("request", lambda sent: sent.url.endswith("/teach") and lessons.append(sent))
    live.get_by_role("combobox").fill("mug")
    button(live, "Hold to teach").hover()
    page.mouse.down()
    expect(live).to_contain_text(re.compile("Recording [1-9]"))
    camera.sees = "yellow"  # its other side
    expect(page.locator(".group")).to_have_count(2)
    wait_to_see(page, "yellow")
    page.mouse.up()
    button(dialog, "Tick all").click()
    button(dialog, "Teach").click()
    expect(page.locator(".verdict")).to_have_text("mug")
    expect(page.locator(".group")).to_have_count(0)
    camera.sees = "red"
    expect(page.locator(".verdict")).to_have_text("mug")
    expect(live).to_contain_text("above the threshold")
    expect(page.locator(".health")).to_contain_text("1 class")
    assert client.classes()[0].samples > 1

    client.teach("pen", views("blue"))
    camera.sees = "blue"
    expect(page.locator(".verdict")).to_have_text("pen")
    button(live, "Why?").click()
    expect(dialog.get_by_role("link").first).to_contain_text("pen")
    page.keyboard.press("Escape")

    button(live, "That's wrong").click()
    expect(dialog).to_contain_text("It is not pen")
    expect(dialog.locator("img").first).to_have_js_property("naturalWidth", SIZE)
    camera.sees = "red"  # the object leaves before it is named
    expect(page.locator(".verdict")).to_have_text("mug")
    name_it(dialog, "marker")
    expect(page.get_by_role("status")).to_contain_text("Taught marker")
    expect(page.get_by_role("status")).to_contain_text("from pen, which is now empty")
    camera.sees = "blue"
    expect(page.locator(".verdict")).to_have_text("marker")
    assert len(lessons[-1].post_data) < 500  # no images are sent


def test_a_dragged_region_is_used_and_survives_a_restart(page, pipeline, client):
    def region():
        with connect(pipeline.address) as http:
            reply = http.post("/api/preview", json={"source": client.sources()[0].source})
        return reply.json().get("region")

    expect(page.locator(".judged")).to_be_visible()
    page.wait_for_function(
        "() => document.querySelector('.view').style.getPropertyValue('--aspect') == 1"
    )
    box = page.locator(".view").bounding_box()
    page.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 0.5 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.25 * box["width"], box["y"] + 2 * box["height"])
    page.mouse.up()
    expect(page.get_by_role("status")).to_contain_text("new region")
    assert (dragged := region()) == pytest.approx([0.25, 0.5, 0.5, 0.5], abs=0.01)
    os.kill(processes(pipeline)["inference"], signal.SIGKILL)
    assert eventually(region) == dragged
    button(page, "Whole picture").click()
    eventually(lambda: region() == [0, 0, 1, 1])


def test_a_lesson_waits_for_a_killed_learner_to_restart(page, pipeline):
    expect(page.locator(".group")).to_have_count(1)
    os.kill(pipeline.pid, signal.SIGSTOP)  # so that the supervisor cannot restart the learner yet
    try:
        os.kill(processes(pipeline)["learner"], signal.SIGKILL)
        expect(page.get_by_role("alert")).to_contain_text("The learner is down")
        expect(page.locator(".verdict")).to_have_text("Unknown")
        name_it(page.locator(".group"), "mug")
    finally:
        os.kill(pipeline.pid, signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_empty()
    expect(page.locator(".verdict")).to_have_text("mug")


def test_a_camera_that_is_down_has_a_banner_and_no_verdict(page, camera):
    expect(page.locator(".verdict")).to_have_text("Unknown")
    camera.sees = None
    expect(page.get_by_role("alert")).to_contain_text(f"The camera {camera.address} is down")
    expect(page.locator(".verdict")).to_have_text("No picture")
    expect(button(page, "Hold to teach")).to_be_disabled()
    camera.sees = "red"
    expect(page.get_by_role("alert")).to_be_empty()
    expect(page.locator(".verdict")).to_have_text("Unknown")


def test_the_page_reconnects_and_a_lesson_that_failed_can_be_tried_again(owcl, camera, visit):
    with owcl.serving("run", "--source", camera.address, "--port", 0) as first:
        page = visit(first.address)
        expect(page.locator(".group")).to_have_count(1)
        os.kill(processes(first)["console"], signal.SIGKILL)
        assert page.request.get(first.address).ok  # the request waits for the restart
    expect(page.get_by_role("alert")).to_contain_text("The robot cannot be reached")
    name_it(page.locator(".group"), "mug")
    expect(button(page, "Try again")).to_be_visible()
    with owcl.serving("run", "--source", camera.address, "--port", urlsplit(first.address).port):
        expect(page.get_by_role("alert")).to_be_empty()
        button(page, "Try again").click()
        expect(page.locator(".verdict")).to_have_text("mug")


def test_the_live_demo_can_be_taught(owcl, visit):
    with owcl.serving("demo", "--live", "--port", 0) as demo:
        page = visit(demo.address)
        name_it(page.locator(".group").first, "first thing")
        expect(page.get_by_role("status")).to_contain_text("Taught first thing")
    assert demo.returncode == 0


def test_an_old_picture_gives_no_verdict_and_is_not_taught(pipeline, visit, camera, client):
    page = visit(pipeline.address, phone=True)
    hold = button(page, "Hold to teach")
    expect(page.locator(".verdict")).to_have_text("Unknown")
    page.get_by_role("combobox").fill("pen")
    hold.tap()
    expect(page.get_by_role("status")).to_contain_text("Keep the button held")

    page.route("**/api/preview", lambda route: route.abort())  # the page still shows the red object
    camera.sees = "blue"
    eventually(lambda: page.evaluate("true") and len(client.unknowns()) == 2)
    hold.click(delay=700)
    expect(page.get_by_role("status")).to_contain_text("nothing was taught")
    assert not client.history()
    expect(page.locator(".verdict")).to_have_text("Waiting for a picture…")
    page.unroute("**/api/preview")
    expect(page.locator(".verdict")).to_have_text("Unknown")


def test_a_hold_teaches_only_what_was_meant_and_survives_a_network_cut(page, camera, client):
    live, dialog, status = (
        page.locator(".camera"),
        page.get_by_role("dialog"),
        page.get_by_role("status"),
    )
    verdict, hold = page.locator(".verdict"), page.locator(".hold")

    def hold_by_space(label):
        live.get_by_role("combobox").fill(label)
        hold.focus()
        page.keyboard.down("Space")
        expect(hold).to_contain_text(re.compile("Recording [1-9]"))

    expect(page.locator(".group")).to_have_count(1)
    hold_by_space("rocket")
    camera.sees = "blue"
    wait_to_see(page, "blue")
    page.keyboard.up("Space")
    expect(dialog).to_contain_text("The picture changed")
    expect(dialog.get_by_role("checkbox").last).not_to_be_checked()
    page.keyboard.press("Enter")
    expect(status).to_contain_text("also cleared from the inbox: 1 group as rocket")
    assert len(eventually(client.unknowns)) == 1  # the blue thing
    expect(verdict).to_have_text("Unknown")

    page.route("**/api/capture", lambda route: route.abort(), times=1)
    hold_by_space("wall")
    page.keyboard.press("Tab")  # this ends the hold too
    assert hold.inner_text() == "Hold to teach"
    page.keyboard.up("Space")
    button(status, "Try again").click()
    expect(verdict).to_have_text("wall")

    view = page.locator(".view")
    page.mouse.move(*point_in(view, 0.1, 0.1))
    page.mouse.down()
    page.mouse.move(*point_in(view, 0.9, 0.9))
    page.mouse.up()
    expect(button(page, "Whole picture")).to_be_visible()
    page.keyboard.press("Control+z")
    expect(button(page, "Set region")).to_be_visible()
    assert [info.name for info in client.classes()] == ["rocket", "wall"]

    answer = Delay(page, "similar")
    button(live, "Why?").click()
    late = answer.next()
    page.keyboard.press("Escape")
    button(live, "That's wrong").click()
    page.keyboard.type("bri")
    with page.expect_response("**/api/similar"):
        late.continue_()
    page.keyboard.type("ck\n")
    expect(status).to_contain_text("Taught brick")
