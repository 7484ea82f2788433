"""The Inbox tab, in a browser, with real processes."""

import pytest
from playwright.sync_api import expect

from tests.browser import button, name_it
from tests.command import eventually
from tests.console.staged import settle
from tests.things import COLOURS, save_folder, views
from tests.tiny import SIZE

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_unknown_appears_is_labelled_and_undo_restores_it(page, camera):
    verdict, groups = page.locator(".verdict"), page.locator(".group")
    expect(verdict).to_have_text("Unknown")
    expect(groups).to_contain_text(camera.address)
    expect(groups.locator("img").first).to_have_js_property("naturalWidth", SIZE)
    name_it(groups, MARKUP)
    expect(verdict).to_have_text(MARKUP)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    camera.sees = "blue"
    expect(button(groups, MARKUP)).to_be_visible()  # as a suggestion
    button(groups, "Ignore").click()
    expect(verdict).to_have_text("Ignored")
    expect(groups).to_have_count(0)

    camera.sees = "red"
    expect(verdict).to_have_text(MARKUP)
    page.get_by_role("link", name="History").click()
    lesson = page.get_by_role("listitem").filter(has_text=f"Taught {MARKUP} from").last
    button(lesson, "Undo").click()  # though it is not the last
    expect(verdict).to_have_text("Unknown")
    expect(page.get_by_role("link", name="Inbox")).to_have_text("Inbox1")
    button(lesson, "Restore").click()
    expect(verdict).to_have_text(MARKUP)
    expect(page.locator("img[src=x]")).to_have_count(0)


@pytest.fixture
def console(owcl, tmp_path):
    """Serves an inbox of six objects, with no pipeline. Earlier objects have more frames."""
    frames = [view for n, name in enumerate(COLOURS) for view in views(name, 24 - 3 * n)]
    owcl("run", "--source", save_folder(tmp_path / "frames", frames), "--no-console")
    with owcl.serving("console", "--port", 0) as console:
        yield console


def views_of(group):
    return [view for sighting in group.sightings for view in sighting.views]


def test_the_whole_inbox_works_from_the_keyboard(console, visit, recognizer):
    red, _, blue, yellow, _, _ = recognizer.unknowns()
    page = visit(console.address)
    groups, status = page.locator(".group"), page.get_by_role("status")

    def press(*keys, then):
        for key in keys:
            settle(page)
            page.keyboard.press(key)
        expect(status).to_contain_text(then)

    expect(groups).to_have_count(6)
    press("ArrowDown", "ArrowRight", "Delete", *"10-in", "Enter", then="Taught 10-in")
    taught = [sample.id for sample in recognizer.samples("10-in")]
    assert taught == [view for view in views_of(red) if view != red.views[0]]
    press("Alt+i", then="as ignored")
    press("Alt+n", then="as unknown")
    press("Control+z", then="Undid: marked")
    expect(groups).to_have_count(5)
    expect(groups.first.locator(".omit")).to_have_count(1)  # the view that was left out
    groups.first.focus()
    press("Delete", then="Dismissed 1 sighting")
    expect(groups).to_have_count(4)
    groups.first.focus()
    press("Space", "ArrowDown", "Space", *"both", "Enter", then="Taught both")
    assert {sample.id for sample in recognizer.samples("both")} == {
        *views_of(blue),
        *views_of(yellow),
    }
    press("Control+z", then="Undid: taught both")
    expect(groups).to_have_count(4)
    before = recognizer.unknowns()
    groups.first.focus()
    press("Delete", then="Dismissed 1 sighting")
    assert len(recognizer.unknowns()) == 3
    press("Control+z", then="Undid: dismissed 1 sighting")
    assert recognizer.unknowns() == before
    expect(groups).to_have_count(4)
    groups.nth(1).focus()
    page.keyboard.press("Alt+w")
    expect(page.get_by_role("dialog")).to_contain_text("% alike")
    expect(groups.first.locator(".chip")).to_have_text(["10-in"])
    press("Escape", "Alt+1", then="Taught 10-in")
    assert {sample.id for sample in recognizer.samples("10-in")} == {*taught, *views_of(yellow)}


def test_a_shortcut_works_just_after_a_suggestion_appears(console, visit, recognizer):
    page = visit(console.address)
    page.locator(".group").first.focus()
    recognizer.teach("mug", views("green", 3, first=100))
    page.wait_for_function("() => document.querySelector('.chip')")
    page.keyboard.press("Alt+i")
    expect(page.get_by_role("status")).to_contain_text("as ignored")


def test_two_pages_stay_in_sync_and_a_second_answer_is_refused(console, visit, recognizer):
    page, other = visit(console.address), visit(console.address + "&inbox", phone=True)
    expect(other.locator(".group")).to_have_count(6)
    assert other.evaluate("document.documentElement.scrollWidth") == 360
    other.get_by_role("combobox").first.fill("cup")  # a card stays while it is being named
    name_it(page.locator(".group").first, "mug")
    expect(other.get_by_role("link", name="Inbox")).to_have_text("Inbox5")
    other.keyboard.press("Enter")
    expect(other.get_by_role("status")).to_contain_text("answered already, as mug")
    expect(other.get_by_role("status")).not_to_contain_text("owcl")  # no hint for the command line
    assert [info.name for info in recognizer.classes()] == ["mug"]
    assert len(recognizer.history()) == 1

    expect(button(other.locator(".group").first, "mug")).to_be_visible()
    button(other.locator(".group").first, "Dismiss").dblclick()
    expect(page.locator(".group").first).to_contain_text("Dismissed elsewhere")  # it has the focus
    assert len(eventually(recognizer.unknowns)) == 4


def test_typed_text_and_the_focus_stay_when_other_groups_are_removed(console, visit, recognizer):
    page, groups = visit(console.address), recognizer.unknowns()
    page.locator(".group").nth(3).get_by_role("combobox").fill("mu")
    page.locator(".group").nth(1).focus()
    for group in (groups[0], groups[2]):
        recognizer.dismiss(group.id)
    expect(page.locator(".group")).to_have_count(4)
    expect(page.locator(".group").first).to_be_focused()
    expect(page.locator(".group").nth(1).get_by_role("combobox")).to_have_value("mu")


def test_undo_waits_for_a_lesson_that_is_still_being_sent(console, visit, recognizer):
    page, held = visit(console.address), []
    name_it(page.locator(".group").first, "right")
    expect(page.get_by_role("status")).to_contain_text("Taught right")
    page.route("**/api/teach", lambda route: held.append(route))  # as a slow network would
    page.keyboard.type("wrong\n")
    page.keyboard.press("Control+z")
    expect(page.get_by_role("status")).to_contain_text("Learning")
    eventually(lambda: page.evaluate("true") and held)[0].continue_()
    expect(page.get_by_role("status")).to_contain_text("Undid: taught wrong")
    assert [info.name for info in recognizer.classes()] == ["right"]


def test_a_view_can_be_left_out_while_a_name_is_typed(console, visit, recognizer):
    page, (first, *_) = visit(console.address), recognizer.unknowns()
    page.locator(".group").first.focus()
    page.keyboard.type("mug")
    page.locator(".omit").first.click()  # the name is finished afterwards
    page.keyboard.type("s\n")
    expect(page.get_by_role("status")).to_contain_text("Taught mugs")
    assert [sample.id for sample in recognizer.samples("mugs")] == [
        view for view in views_of(first) if view != first.views[0]
    ]


def test_one_button_adapts_to_what_the_inbox_holds(console, visit, recognizer, owcl, tmp_path):
    more = [view for name in COLOURS for view in views(name, 24, first=100)]
    owcl("run", "--source", save_folder(tmp_path / "more", more), "--no-console")
    page = visit(console.address)
    page.get_by_role("link", name="Classes").click()
    button(page, "Adapt").click()
    button(page, "Adapt now").click()
    expect(page.get_by_text("Adapted to the scene from")).to_be_visible()
    assert recognizer.status().scene_samples >= 20
    button(page, "Undo").click()
    eventually(lambda: recognizer.status().scene_samples == 0)
