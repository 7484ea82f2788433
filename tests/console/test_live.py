"""The Live tab and the health banners, in a browser, with the real pipeline."""

import os
import re
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser import button, name_it
from tests.command import connect, eventually, processes
from tests.things import views
from tests.tiny import SIZE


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
    page.mouse.up()
    expect(page.locator(".verdict")).to_have_text("mug")
    expect(page.locator(".group")).to_have_count(0)
    camera.sees = "red"
    expect(page.locator(".verdict")).to_have_text("mug")
    expect(live).to_contain_text("above the threshold")
    expect(page.locator(".health")).to_contain_text("head 1")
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
    assert [len(sent.post_data) < 500 for sent in lessons] == [True, True]  # no images are sent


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
    expect(page.get_by_role("status")).to_contain_text("Taught pen")
    assert len(client.unknowns()) == 1  # the red object is still in the inbox
    expect(page.locator(".verdict")).to_have_text("Waiting for a picture…")
    page.unroute("**/api/preview")
    expect(page.locator(".verdict")).to_have_text("pen")
