"""Objects in the console, in a browser, with the real pipeline and a finder for colours."""

import re

import pytest
from playwright.sync_api import expect

from tests import servers
from tests.browser import button, name_it, point_in
from tests.command import eventually
from tests.things import box_at, save, scene

MARKUP = "<img src=x onerror=alert(1)>"
THREE = {"green": (20, 30), "red": (170, 120), "blue": (300, 200)}  # from left to right
SIZE = 400, 300


class Table:
    def __init__(self):
        self.things, self.seed, self.has_patch = dict(THREE), 0, False

    def next_image(self):
        if self.things is None:
            return None
        image = scene(dict(self.things), seed=self.seed)
        if not self.things:
            image[:] = 128  # the speckles alone would be judged as a texture
        if self.has_patch:  # black and white, so the finder misses it
            image[200:260, 40:100] = 255
            image[210:250, 50:90] = 0
        return image


@pytest.fixture
def table():
    table = Table()
    with servers.serving(servers.camera(table.next_image)) as table.address:
        yield table
        table.things = None


@pytest.fixture
def pipeline(owcl, object_bundle, table):
    arguments = "--model", object_bundle.folder, "--source", table.address, "--port", 0
    with owcl.serving("run", *arguments) as pipeline:
        yield pipeline


def expect_boxes(page, *names):
    """The boxes' names, from left to right."""
    boxes = page.get_by_role("group", name="Objects in view").get_by_role("button")
    expect(boxes).to_have_count(len(names))
    for index, name in enumerate(names):
        expect(boxes.nth(index)).to_have_accessible_name(name)


def centre(page, colour):
    x, y = THREE[colour]
    return point_in(page.locator(".view"), (x + 32) / SIZE[0], (y + 32) / SIZE[1])


def assert_placed(element, picture, box):
    """The element covers this box of the scene."""
    left, top = point_in(picture, box[0] / SIZE[0], box[1] / SIZE[1])
    right, bottom = point_in(picture, box[2] / SIZE[0], box[3] / SIZE[1])
    expected = {"x": left, "y": top, "width": right - left, "height": bottom - top}
    assert element.bounding_box() == pytest.approx(expected, abs=0.15 * (right - left))


def test_naming_a_tapped_box_changes_only_that_box(pipeline, visit, table):
    page = visit(pipeline.address, phone=True)
    choice, dialog = page.locator(".choice"), page.get_by_role("dialog")
    expect_boxes(page, "Unknown", "Unknown", "Unknown")
    assert_placed(page.locator(".box").last, page.locator(".view"), box_at(*THREE["blue"]))
    page.touchscreen.tap(*centre(page, "blue"))
    page.keyboard.type(MARKUP)
    button(choice, "Teach").tap()
    expect_boxes(page, "Unknown", "Unknown", MARKUP)
    expect(page.locator(".box-label[data-status=known]")).to_have_text(MARKUP)

    page.touchscreen.tap(*centre(page, "blue"))
    page.keyboard.type("pen")
    button(choice, "Why?").tap()
    expect(dialog.get_by_role("link").first).to_contain_text(MARKUP)
    button(dialog, "Close").tap()
    table.things["yellow"] = table.things.pop("blue")  # another thing takes its place
    expect(choice).to_contain_text("Not in view")
    expect(button(choice, "Hold to teach")).to_be_disabled()
    button(choice, "Teach").tap()
    expect(page.get_by_role("status")).to_contain_text(f"from {MARKUP}, which is now empty")
    table.things |= {"blue": (100, 200)}
    expect_boxes(page, "Unknown", "pen", "Unknown", "Unknown")


def test_the_keyboard_chooses_a_box_and_one_lesson_ignores_the_rest(page, table):
    expect_boxes(page, "Unknown", "Unknown", "Unknown")
    button(page, "Set region").focus()
    for key in ("Tab", "Enter", "Escape", "ArrowRight", "Enter", *"mug", "Enter"):
        page.keyboard.press(key)
    expect_boxes(page, "Unknown", "mug", "Unknown")
    expect(button(page.locator(".boxes"), "mug")).to_be_focused()

    button(page, "Ignore all unknown").dblclick()
    expect_boxes(page, "Ignored", "mug", "Ignored")
    expect(button(page, "Ignore all unknown")).to_be_disabled()
    button(page, "Undo").click()
    expect_boxes(page, "Unknown", "mug", "Unknown")

    page.mouse.click(*centre(page, "green"))
    button(page.locator(".choice"), "Ignore").click()
    expect_boxes(page, "Ignored", "mug", "Unknown")
    table.things = {}
    expect(page.locator(".camera")).to_contain_text("Nothing in view")
    expect_boxes(page)


def test_a_hold_follows_the_chosen_object(page, table):
    page.set_viewport_size({"width": 1280, "height": 720})
    expect(page.locator(".group")).to_have_count(3)  # so that the page can scroll
    expect_boxes(page, "Unknown", "Unknown", "Unknown")
    page.mouse.click(*centre(page, "green"))  # the main object is the red one, in the middle
    page.keyboard.type("leaf")
    assert page.evaluate("scrollY") == 0
    button(page, "Hold to teach").hover()
    page.mouse.down()
    for step in range(1, 6):
        table.things["green"], table.seed = (20, 30 + 8 * step), step
        page.wait_for_timeout(150)
    expect(page.locator(".choice")).to_contain_text(re.compile("Recording [1-9]"))
    expect(page.locator(".box").first).to_have_attribute("aria-pressed", "true")
    page.mouse.up()
    expect_boxes(page, "leaf", "Unknown", "Unknown")


def test_a_drawn_box_teaches_a_missed_thing_and_sets_no_region(page, table):
    table.has_patch = True
    expect_boxes(page, "Unknown", "Unknown", "Unknown")
    page.wait_for_function(
        "() => document.querySelector('canvas').getContext('2d').getImageData(44, 204, 1, 1)"
        ".data[0] > 200"
    )
    view = page.locator(".view")
    page.mouse.move(*point_in(view, 100 / SIZE[0], 260 / SIZE[1]))
    page.mouse.down()
    page.mouse.move(*point_in(view, 40 / SIZE[0], 200 / SIZE[1]))
    page.mouse.up()
    name_it(page.locator(".choice"), "tag")
    expect_boxes(page, "Unknown", "tag", "Unknown", "Unknown")
    assert_placed(button(view, "tag"), view, (40, 200, 100, 260))
    expect(button(page, "Whole picture")).to_have_count(0)

    button(page, "Undo").click()
    button(page, "Draw a box").press("Enter")  # an outline from 0.4 to 0.6 of each side
    moves = ["ArrowLeft"] * 12 + ["ArrowDown"] * 11 + ["Shift+ArrowLeft"] * 2
    for key in moves:
        page.keyboard.press(key)
    assert_placed(page.locator(".drawn"), view, (40, 202, 100, 262))
    page.keyboard.type("\nbadge\n")
    assert_placed(button(view, "badge"), view, (40, 200, 100, 260))

    button(page, "Set region").click()
    page.mouse.move(*point_in(view, 0.35, 0.3))
    page.mouse.down()
    page.mouse.move(*point_in(view, 0.65, 0.7))
    page.mouse.up()
    expect(page.get_by_role("status")).to_contain_text("new region")
    expect_boxes(page, "Unknown")


def test_an_inbox_card_shows_its_object_in_its_scene(pipeline, visit, table, client):
    table.things = {"blue": THREE["blue"]}
    eventually(lambda: client.unknowns())
    page = visit(pipeline.address)
    small = button(page, "Where it was seen")
    expect(small.locator("img")).to_have_js_property("naturalWidth", SIZE[0])
    assert_placed(small.locator(".scene span"), small.locator("img"), box_at(*THREE["blue"]))
    small.click()
    large = page.get_by_role("dialog").locator(".scene")
    expect(large.locator("img")).to_have_js_property("naturalWidth", SIZE[0])
    assert_placed(large.locator("span"), large.locator("img"), box_at(*THREE["blue"]))

    page.route("**/api/images", lambda route: route.fulfill(json={"images": {}}))  # as if purged
    page.reload()
    expect(page.locator(".group [data-missing]").first).to_be_attached()
    expect(small).to_be_hidden()


def test_an_upload_shows_what_was_taken_from_each_photo(page, client, tmp_path):
    photos = [save(tmp_path / f"{n}.png", scene({"pink": (60 * n, 90)}, seed=n)) for n in (1, 2)]
    dialog = page.get_by_role("dialog")
    page.get_by_role("link", name="Classes").click()
    page.get_by_label("Add photos").set_input_files(photos)
    name_it(dialog, "eraser")
    expect(dialog.locator("figcaption")).to_have_text(["1.png", "2.png"])
    shown = [image.get_attribute("data-sample") for image in dialog.locator("img").all()]
    assert shown == [sample.id for sample in client.samples("eraser")]
    expect(dialog.locator("img").last).to_have_attribute("src", re.compile("^data:image/jpeg"))
    button(dialog, "Undo").click()
    expect(page.get_by_text("Nothing has been taught yet")).to_be_visible()
