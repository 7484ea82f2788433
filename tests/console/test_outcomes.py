"""The page says what really happened, and works from nothing and at size."""

import re

import pytest
from playwright.sync_api import expect

from owcl_stream.protocol import requests
from tests.browser import button, name_it
from tests.console.staged import Delay
from tests.things import save, save_folder, view, views

TIMEOUT = {"status": 503, "json": {"code": "timeout", "cause": "no answer in 20 s"}}


@pytest.fixture
def photos(tmp_path):
    return sorted(save_folder(tmp_path / "photos", views("red", 20)).iterdir())


def upload(page, files, label="mug"):
    page.get_by_label("Add photos").set_input_files(files)
    name_it(page.get_by_role("dialog"), label)


def test_an_upload_that_is_cut_short_counts_what_is_missing(robot, visit, photos):
    page = visit(robot.address + "&classes")
    dialog, status = page.get_by_role("dialog"), page.get_by_role("status")
    batches = Delay(page, "teach")
    upload(page, photos)
    first = batches.next()
    page.keyboard.press("Escape")
    first.continue_()
    expect(status).to_contain_text("stopped. Taught 8 of 20 photos; 12 not sent.")

    button(status, "Continue").click()
    batches.next().abort()
    expect(dialog).to_contain_text("Taught 8 of 20 photos; 8 not confirmed; 4 not sent.")
    button(dialog, "Try again").dblclick()
    batches.next().continue_()
    batches.next()
    expect(dialog).to_contain_text("Teaching photos 17 to 20 of 20")
    page.reload()
    expect(status).to_contain_text("upload. Taught 16 of 20 photos; 4 not confirmed.")
    assert len(robot.taught("mug")) == 16
    button(status, "Close").click()
    page.reload()
    expect(page.locator(".class")).to_be_visible()
    expect(status).to_be_empty()


def test_a_slow_batch_is_waited_for_and_copies_are_not_counted_as_taught(robot, visit, photos):
    page = visit(robot.address + "&classes")
    status = page.get_by_role("status")
    batches = Delay(page, "teach")
    upload(page, photos[:6])
    slow = batches.next()
    slow.fetch()  # it is learned, but too late for its reply
    slow.fulfill(**TIMEOUT)
    expect(page.get_by_role("dialog")).to_contain_text("Teaching photos 1 to 6 of 6")
    batches.end()
    expect(status).to_contain_text("Taught 6 photos.")
    upload(page, photos[:10])
    expect(status).to_contain_text("Taught 4 of 10 photos; 6 already there.")
    assert len(robot.taught("mug")) == 10


def test_a_hidden_folder_is_named_and_undo_is_never_behind_the_dialog(robot, visit, tmp_path):
    folder = tmp_path / ".photos"
    save_folder(folder / "mug", views("red", 2))
    save_folder(folder / ".22 bullet", views("blue", 3))
    save(folder / "Unknown" / "a.png", view("green"))
    page = visit(robot.address + "&classes")
    dialog, status = page.get_by_role("dialog"), page.get_by_role("status")
    page.get_by_label("Add a folder").set_input_files(folder)
    expect(dialog).to_contain_text(".22 bullet is left out, as its name starts with a dot (3 files")
    dialog.get_by_role("button", name="Teach 2 classes").click()
    expect(dialog).to_contain_text("Taught 2 of 6 photos; 4 skipped.")
    expect(dialog.get_by_role("listitem")).to_contain_text([".22 bullet", "Unknown: "])
    expect(button(dialog, "Undo")).to_be_visible()
    expect(page.locator(".notice")).to_have_count(0)
    button(dialog, "Done").click()
    button(status, "Undo").click()
    expect(page.get_by_text("Nothing has been taught yet")).to_be_visible()


def test_a_data_sets_splits_and_parts_are_not_offered_as_classes(robot, visit, tmp_path):
    for path in ("train/house", "train/tree", "valid/house", "test/house"):
        save(tmp_path / "splits" / "data" / path / "0.png", view("red"))
    save(tmp_path / "table" / "images" / "0.png", view("red"))
    (tmp_path / "table" / "labels.csv").write_text("0.png,house\n")
    page = visit(robot.address + "&classes")
    dialog = page.get_by_role("dialog")
    page.get_by_label("Add a folder").set_input_files(tmp_path / "splits")
    expect(dialog.get_by_role("listitem")).to_have_text(["house · 1 file", "tree · 1 file"])
    expect(dialog).to_contain_text("valid is left out, as it is not for training (1 file)")
    page.keyboard.press("Escape")
    page.get_by_label("Add a folder").set_input_files(tmp_path / "table")
    expect(dialog).to_contain_text("a data set with label files")
    expect(dialog.get_by_role("button")).to_have_text(["×"])


def test_a_double_tap_on_forget_leaves_its_undo(robot, visit):
    robot.learn("mug"), robot.learn("pen")
    page = visit(robot.address + "&label=mug", phone=True)
    status, lesson = page.get_by_role("status"), Delay(page, "forget")
    button(page, "Forget").dblclick()
    button(page, "Forget").tap()
    lesson.end()
    expect(page.locator(".class")).to_have_count(1)
    expect(page.locator(".notice")).to_have_text(["Forgot mugUndo×"])
    robot.undo()
    button(status, "Undo").tap()
    expect(status).to_contain_text("That lesson is undone already.")  # and not its id


def test_a_lesson_that_is_refused_or_interrupted_says_so(robot, visit):
    robot.see_in_order("mug", "pen", "can")
    page = visit(robot.address)
    cards, status = page.locator(".group"), page.get_by_role("status")
    name_it(cards.first, "Unknown")
    expect(page.locator(".notice[data-kind=failed]")).to_contain_text("Unknown")
    expect(cards).to_have_count(3)
    assert not robot.history()

    name_it(cards.first, "mug")
    expect(status).to_contain_text("Taught mug from 3 samples")
    expect(page.locator(".health")).to_have_text("1 class")
    expect(button(page.locator(".group"), "mug")).to_have_count(2)  # these move the other buttons

    lesson = Delay(page, "dismiss")
    button(cards.first, "Dismiss").click()
    lesson.next()
    page.reload()
    expect(status).to_contain_text("Dismiss: not confirmed, as the page was reloaded")


def test_every_sample_of_a_large_class_is_checked(robot, visit):
    robot.learn("pen", count=20)
    clips = [robot.views("pen" if n in (1, 77, 198) else "mug", 1) for n in range(200)]
    robot.send(requests.Teach("mug", clips=clips), object)
    page = visit(robot.address + "&label=mug")
    expect(page.locator(".review")).to_contain_text("3 samples may be mislabelled")


def test_many_classes_can_be_searched_and_sorted_and_keep_their_place(robot, visit):
    for name in ("Café crème", "Oatly-Oat-Milk", *(f"part {n}" for n in range(18))):
        robot.learn(name, count=2)
    robot.learn("zip", count=8), robot.learn("zip", "part 3", count=1)
    page = visit(robot.address + "&classes", phone=True)
    names, search = page.locator(".class h3"), page.get_by_label("Find a class")
    for words, found in (("cafe", "Café crème"), ("oat milk", "Oatly-Oat-Milk")):
        search.fill(words)
        expect(names).to_have_text([found])
    search.fill("")
    page.get_by_label("Order").select_option("Weakest first")
    expect(page.locator(".pill", has_text="Checking")).to_have_count(0)
    expect(page.locator(".class").first).to_contain_text("Confused with")

    expect(page.get_by_text("The cameras are not running")).to_be_attached()  # it moves the list
    names.last.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    names.last.tap()
    page.get_by_role("link", name="All classes").tap()
    expect(names.last).to_be_in_viewport()
    assert page.evaluate("scrollY") == place > 1000


def test_a_link_from_why_marks_its_sample_and_an_old_link_keeps_the_token(robot, visit):
    robot.learn("mug", count=12), robot.see("pen")
    page = visit(robot.address)
    button(page, "Why?").click()
    link = page.get_by_role("dialog").get_by_role("link").nth(3)
    sample = link.locator("img").get_attribute("data-sample")
    link.click()
    marked = page.locator("figure", has_text="The one you chose")
    expect(marked.locator("img")).to_have_attribute("data-sample", sample)

    page.goto(re.sub("#.*", "#token=an-old-token-of-this-robot", robot.address))
    page.reload()
    name_it(page.locator(".group"), "pen")
    expect(page.get_by_role("status")).to_contain_text("Taught pen")


def test_a_console_on_an_empty_state_can_be_taught(owcl, state, visit, photos):
    state.mkdir()
    with owcl.serving("console", "--port", 0) as console:
        page = visit(console.address + "&classes")
        expect(page.get_by_text("Nothing has been taught yet")).to_be_visible()
        upload(page, photos[:2])
        expect(page.locator(".class")).to_contain_text("2 samples")
        expect(page.get_by_role("alert")).not_to_contain_text("learner")
