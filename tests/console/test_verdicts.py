"""A camera's card, from edited previews: where its parts are, and what it says."""

import msgspec
import pytest
from playwright.sync_api import expect

from owcl_stream.domain.events import DetectedObject
from tests.browser import button, name_it
from tests.console.cameras import StagedCameras
from tests.console.staged import Delay
from tests.things import box_at


@pytest.fixture
def cameras(robot, visit):
    robot.see_in_order("mug", "pen", "can")
    return StagedCameras(visit(robot.address), "front", "rear")


def test_the_buttons_stay_in_place_and_the_score_agrees_with_the_verdict(cameras):
    page, live = cameras.page, cameras.page.locator(".camera").first
    page.set_viewport_size({"width": 1024, "height": 768})
    places = []
    for name in (None, "cup", "a cordless drill with its battery and a long bit"):
        cameras.judge(name)
        expect(live.locator(".verdict")).to_have_text(name or "Unknown")
        places.append([each.bounding_box() for each in live.locator(".below button").all()])
    assert places[0] == places[1] == places[2] != []

    expect(live).to_contain_text("Score 0.36 above the threshold")
    cameras.prediction |= {"steady_label": None, "steady_status": "unknown"}
    expect(live.locator(".verdict")).to_have_text("Unknown")
    expect(live).to_contain_text("This one frame is judged a cordless drill")
    expect(live).not_to_contain_text("above")


def test_a_page_that_wakes_shows_no_old_verdict(cameras):
    page = cameras.page
    cameras.judge("cup")
    expect(page.locator(".verdict").first).to_have_text("cup")
    cameras.fall_silent()
    verdict_on_waking = page.evaluate(
        """async () => {
            const now = Date.now;
            Date.now = () => now() + 60_000;
            document.dispatchEvent(new Event("visibilitychange"));
            await null;
            return document.querySelector(".verdict").textContent;
        }"""
    )
    assert verdict_on_waking == "Waiting for a picture…"


def test_on_a_small_screen_no_notice_covers_a_field_and_every_camera_has_a_button(cameras):
    page = cameras.page
    page.set_viewport_size({"width": 1280, "height": 720})
    name_it(page.locator(".group").first, "mug")
    expect(page.get_by_role("status")).to_contain_text("Taught mug")
    notice = page.locator(".notice").bounding_box()
    assert notice["y"] + notice["height"] <= page.locator("main").bounding_box()["y"]

    rear = page.locator(".camera").last.locator("canvas")
    expect(page.locator("#live")).to_contain_text("2 cameras")
    expect(rear).not_to_be_in_viewport(ratio=0.5)
    button(page, "rear").click()
    expect(rear).to_be_in_viewport(ratio=0.99)


def test_ctrl_z_cancels_a_lesson_whose_pictures_are_still_being_captured(cameras):
    page, live = cameras.page, cameras.page.locator(".camera").first
    status, captures = page.get_by_role("status"), Delay(page, "capture")
    name_it(page.locator(".group").first, "mug")
    expect(status).to_contain_text("Taught mug")
    box = DetectedObject(box_at(60, 60), None, "unknown", "mug", 0.1, 0.1, "a", None, "unknown")
    cameras.prediction["objects"] = [msgspec.to_builtins(box)]
    lessons = []
    page.on(
        "request", lambda sent: sent.url.endswith(("/teach", "/ignore")) and lessons.append(sent)
    )

    def cancel():
        capture = captures.next()
        page.keyboard.press("Control+z")
        expect(status).to_contain_text("Cancelled, so nothing was taught")
        with page.expect_request_finished(lambda sent: sent.url.endswith("/capture")):
            capture.fulfill(json={"id": "recording", "clips": [], "previews": []})
        page.evaluate("document.querySelector('.notice[data-kind=hint] .close')?.click()")

    cameras.preview["whole_frame"] = False
    live.locator(".box").press("Enter")
    name_it(live, "pen")
    cancel()
    button(live, "Ignore all unknown").click()
    cancel()
    page.keyboard.press("Control+z")
    expect(status).to_contain_text("Undid: taught mug")
    assert not lessons
