"""A camera's card, from edited previews: where its parts are, and what it says."""

import pytest
from playwright.sync_api import expect

from tests.browser import button, name_it
from tests.console.cameras import StagedCameras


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
