"""The Classes and History tabs, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser import button, name_it
from tests.fleet.robots import ROWS, Robot, meet
from tests.things import save, save_folder, view, views

MARKUP = "<img src=x onerror=alert(1)>"


def taught(teacher):
    return {info.name: info.samples for info in teacher.classes()}


def test_upload_photos_and_rename_their_class(page, client, tmp_path):
    photos = [save(tmp_path / f"{MARKUP} {n}.png", view("red", n)) for n in range(6)]
    page.get_by_role("link", name="Classes").click()
    page.get_by_label("Add photos").set_input_files(photos)
    name_it(page.get_by_role("dialog"), "mug")
    expect(page.locator(".verdict")).to_have_text("mug")
    page.get_by_role("heading", name="mug").click()
    expect(page.locator("figcaption")).to_have_text([photo.name for photo in photos])

    awkward = f"a/b?c#d&role=e %2F {MARKUP} 猫"
    button(page, "Rename").click()
    page.keyboard.type(awkward)
    client.teach("pen", views("blue"))  # a redraw must keep the typed text
    expect(page.locator("#names option")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_have_text(awkward)
    page.reload()
    expect(page.get_by_role("heading", name=awkward)).to_be_visible()
    assert taught(client)[awkward] == 6
    assert set(taught(client)) == {awkward, "pen"}
    client.undo()
    expect(page.locator(".class h3")).to_have_text(["mug", "pen"])  # back at the list


@pytest.fixture
def classes(owcl, recognizer, visit):
    """The Classes tab, with no pipeline."""
    with owcl.serving("console", "--port", 0) as console:
        yield visit(console.address + "&classes")


def test_a_folder_is_one_lesson_and_what_is_skipped_is_named(classes, recognizer, tmp_path):
    folder, dialog = tmp_path / "photos", classes.get_by_role("dialog")
    save_folder(folder / "mug", views("red", 11))
    save_folder(folder / "pen" / "left side", views("blue", 3))
    save(folder / "loose.png", view("green"))
    (folder / "junk").mkdir()
    for name in ("mug/.DS_Store", "mug/._0.png", "mug/cut.jpg", "junk/a.txt", "junk/b.txt"):
        (folder / name).write_bytes(b"?")
    (folder / "pen" / "huge.png").write_bytes(bytes(33 * 2**20))
    expect(classes.get_by_text("Nothing has been taught yet")).to_be_visible()
    classes.get_by_label("Add a folder").set_input_files(folder)
    expect(dialog).to_contain_text("up to 32 MiB")
    dialog.get_by_role("button", name="Teach 3 classes").click()
    expect(dialog).to_contain_text("Taught 14 of 19 photos; 5 skipped.")
    unreadable_batch = re.compile(r"^photos/junk/a.txt cannot be read.* photos/junk/b.txt cannot")
    expect(dialog.get_by_role("listitem")).to_contain_text(
        ["loose.png is in no class", "huge.png is over the limit", unreadable_batch, "cut.jpg"]
    )
    expect(dialog.get_by_role("listitem")).to_have_count(4)
    assert taught(recognizer) == {"mug": 11, "pen": 3}
    button(dialog, "Done").click()
    classes.keyboard.press("Control+z")
    expect(classes.get_by_text("Nothing has been taught yet")).to_be_visible()


def test_move_what_is_mislabelled_then_delete_merge_and_forget(classes, recognizer):
    page, status = classes, classes.get_by_role("status")
    recognizer.teach("mug", [*views("red", 8), view("blue", 99)])
    recognizer.teach("pen", views("blue", 8))
    recognizer.teach("can", views("green", 3))
    card = page.locator(".class").filter(has=page.get_by_role("heading", name="mug"))
    expect(page.locator(".class").first).to_contain_text("Needs more views")
    expect(card).to_contain_text("Confused with pen")
    expect(card).to_contain_text("1 may be mislabelled")
    card.click()
    expect(page.locator("figure").first).to_contain_text("Looks like pen")
    button(page, "Select it").click()
    name_it(page.locator(".selection"), "pen")
    expect(page.locator(".review")).to_contain_text("8 samples, 1 distinct")
    expect(page.locator(".review")).not_to_contain_text("mislabelled")

    page.locator(".gallery button").nth(0).click()
    page.locator(".gallery button").nth(2).click(modifiers=["Shift"])
    button(page, "Delete").click()
    expect(page.locator("figure")).to_have_count(5)
    assert taught(recognizer) == {"can": 3, "mug": 5, "pen": 9}

    button(page, "Rename").click()
    page.keyboard.type("CAN\n")
    expect(status).to_contain_text("There is a class 'CAN' already.")  # with no hint
    button(page, "Merge").click()
    page.get_by_label("The other class").select_option("can")
    button(page.get_by_role("dialog"), "Merge").click()
    expect(page.locator("figure")).to_have_count(8)
    button(page, "Forget").click()
    expect(page.locator(".class")).to_have_count(1)
    assert taught(recognizer) == {"pen": 9}


def test_the_history_names_the_robots_once_there_are_two(owcl, visit, bundle, state, tmp_path):
    here, there = Robot(state, bundle, "here"), Robot(tmp_path / "there", bundle, "<b>there</b>")
    here.teach("mug", embeddings=ROWS[0]), there.teach("pen", embeddings=ROWS[8])
    with owcl.serving("console", "--port", 0) as console:
        page = visit(console.address)
        page.get_by_role("link", name="History").click()
        lessons = page.get_by_role("listitem").filter(has_text="Taught")
        expect(lessons).to_have_count(1)
        expect(lessons).not_to_contain_text("here")
        meet(here, there)
        expect(lessons.filter(has_text="mug")).to_contain_text("from here")
        expect(lessons.filter(has_text="pen")).to_contain_text("from <b>there</b>")


def test_describe_a_class_and_teach_another_by_its_guessed_name(
    owcl, word_bundle, camera, client, visit
):
    command = "run", "--source", camera.address, "--port", 0, "--model", word_bundle.folder
    with owcl.serving(*command) as pipeline:
        page = visit(pipeline.address)
        page.locator(".guesses").get_by_role("button", name="red", exact=True).click(delay=500)
        expect(page.locator(".verdict")).to_have_text("red")
        page.get_by_role("link", name="Classes").click()
        button(page, "Describe").click()
        page.get_by_label("What it looks like").fill("blue")
        name_it(page.get_by_role("dialog"), MARKUP)
        card = page.locator(".class", has_text=MARKUP)
        expect(card).to_contain_text("From words only")
        expect(card.locator("q")).to_have_text("blue")
        camera.sees = "blue"
        expect(page.locator(".verdict")).to_have_text(MARKUP)
