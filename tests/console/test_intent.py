"""An action applies to what the operator was looking at: in the inbox, classes and history."""

from playwright.sync_api import expect

from tests.browser import button, name_it, point_in
from tests.console.staged import Delay, settle

# Clicks at a point as soon as the page has changed, which is sooner than a person can react.
TAP_ON_CHANGE = """([x, y]) => new MutationObserver((_, observer) => {
    observer.disconnect();
    const target = document.elementFromPoint(x, y);
    for (const type of ["pointerdown", "click"]) {
        target.dispatchEvent(new PointerEvent(type, {bubbles: true, detail: 1}));
    }
}).observe(document.querySelector("#pane"), {childList: true, subtree: true})"""


def card_of(page, thing):
    return page.locator(".group", has_text=f"· {thing} ·")


def test_a_card_with_the_cursor_in_it_stays_and_says_why_its_group_left(robot, visit):
    _, pear, car, pen, _ = robot.see_in_order("apple", "pear", "car", "pen", "cup")
    pears = robot.views_of(pear)
    page = visit(robot.address)
    cards, status = page.locator(".group"), page.get_by_role("status")
    name_it(cards.first, "apple")
    expect(card_of(page, "pear")).to_be_focused()
    robot.learn("fruit", "pear")
    expect(cards.first).to_contain_text("Now recognised as fruit")
    page.keyboard.type("pear\n")
    expect(status).to_contain_text("Taught pear")
    assert robot.taught("pear") == pears

    expect(card_of(page, "car")).to_be_focused()
    robot.teach("van", sightings=[car])  # as a second page does
    expect(cards.first).to_contain_text("Answered elsewhere as van")
    page.keyboard.type("lorry\n")
    expect(status).to_contain_text("answered already, as van")

    expect(card_of(page, "pen")).to_be_focused()
    robot.dismiss(pen)
    expect(cards.first).to_contain_text("Dismissed elsewhere")
    button(page, "Close this card").click()
    expect(cards).to_have_count(1)
    assert [info.name for info in robot.classes()] == ["apple", "fruit", "pear", "van"]


def test_a_card_in_use_gains_no_pictures_and_a_card_that_moves_takes_no_tap(robot, visit):
    mug, pen, *_ = robot.see_in_order("mug", "pen", "can", "cup")
    mugs = robot.views_of(mug)
    page = visit(robot.address)
    status = page.get_by_role("status")
    card_of(page, "mug").focus()
    robot.see("mug")
    robot.see("key")
    expect(card_of(page, "key")).to_be_attached()
    page.keyboard.type("mug\n")
    expect(status).to_contain_text("Taught mug")
    assert robot.taught("mug") == mugs

    expect(button(card_of(page, "can"), "mug")).to_be_enabled()
    page.evaluate("document.activeElement.blur()")
    page.evaluate(TAP_ON_CHANGE, point_in(button(card_of(page, "pen"), "Ignore"), 0.5, 0.5))
    robot.dismiss(pen)
    expect(status).to_contain_text("only just moved, so nothing was done")
    assert robot.summaries()[-1] == "dismissed 1 sighting"


def test_a_key_acts_on_the_focused_card_even_as_that_card_moves(robot, visit):
    robot.see_in_order("mug", "pen")
    page = visit(robot.address)
    page.locator(".omit").first.click()  # so its card comes back, above the next one
    reload = Delay(page, "unknowns")
    name_it(page.locator(".group").first, "mug")
    expect(card_of(page, "pen")).to_be_focused()
    settle(page)
    page.evaluate(
        """() => new MutationObserver((_, observer) => {
            if (document.querySelectorAll(".group").length < 2) return;
            observer.disconnect();
            const key = {key: "Delete", bubbles: true};
            document.activeElement.dispatchEvent(new KeyboardEvent("keydown", key));
        }).observe(document.querySelector("#pane"), {childList: true, subtree: true})"""
    )
    reload.end()
    expect(page.get_by_role("status")).to_contain_text("Dismissed 1 sighting")
    assert [group.sightings[0].source for group in robot.unknowns()] == ["mug"]


def test_keys_act_where_the_focus_and_the_hints_are_shown(robot, visit):
    robot.see_in_order(*(f"thing {n}" for n in range(20)))
    page = visit(robot.address)
    cards, status = page.locator(".group"), page.get_by_role("status")
    name_it(cards.first, "mug")
    expect(status).to_contain_text("Taught mug")
    cards.nth(9).focus()
    page.keyboard.press("Control+z")
    expect(card_of(page, "thing 0")).to_be_focused()
    expect(card_of(page, "thing 0")).to_be_in_viewport(ratio=0.9)

    settle(page)
    page.evaluate("scrollTo(0, 1500)")
    page.keyboard.press("Delete")
    expect(status).to_contain_text("out of sight, so nothing was done")
    expect(card_of(page, "thing 0")).to_be_in_viewport()
    assert len(robot.unknowns()) == 20

    def hint(within):
        script = "element => getComputedStyle(element, '::after').content"
        return button(within, "Dismiss").evaluate(script)

    page.keyboard.press("Space")
    page.keyboard.press("ArrowDown")
    assert "Delete" in hint(page.locator(".selection"))
    assert hint(card_of(page, "thing 1")) == "none"
    page.keyboard.press("Escape")
    assert "Delete" in hint(card_of(page, "thing 1"))


def test_the_most_unlike_views_come_first_and_one_tap_leaves_out_a_sighting(robot, visit):
    usual = robot.views("mug", 30)
    odd = [
        type(view)([a + 0.3 * b for a, b in zip(view.embedding, other.embedding, strict=True)])
        for view, other in zip(robot.views("mug", 9), robot.views("pen", 9), strict=True)
    ]
    for start in range(0, 30, 3):
        robot.see("mug", views=usual[start : start + 3])
    others = robot.views_of(robot.see("mug", views=odd))
    page = visit(robot.address + "&inbox", phone=True)
    expect(page.locator(".group")).to_have_count(1)
    second = page.locator(".omit img").nth(1).get_attribute("data-sample")
    assert second in others
    button(page, "Leave out this sighting's 9 views").tap()
    name_it(page.locator(".group"), "mug")
    expect(page.get_by_role("status")).to_contain_text("Taught mug from 30 samples")
    assert not robot.taught("mug") & others


def test_ctrl_z_undoes_a_restore_and_history_has_one_row_for_the_lesson(robot, visit):
    robot.see_in_order("mug", "pen")
    page = visit(robot.address)
    status, rows = page.get_by_role("status"), page.get_by_role("listitem")
    for label in ("mug", "pen"):
        name_it(page.locator(".group").first, label)
        expect(status).to_contain_text(f"Taught {label}")
    page.get_by_role("link", name="History").click()
    for name in ("Undo", "Restore", "Undo", "Restore"):
        button(rows.last, name).click()
    expect(button(rows.last, "Undo")).to_be_visible()
    expect(rows).to_have_count(2)
    caps_lock = {"key": "Z", "code": "KeyZ", "ctrlKey": True}
    page.locator("body").dispatch_event("keydown", caps_lock)
    expect(button(rows.last, "Restore")).to_be_visible()
    assert [info.name for info in robot.classes()] == ["pen"]


def test_merge_and_move_ask_before_they_choose_a_class(robot, visit):
    robot.learn("mug"), robot.learn("pen"), robot.learn("can")
    page = visit(robot.address + "&label=mug")
    dialog, status = page.get_by_role("dialog"), page.get_by_role("status")
    button(page, "Merge").click()
    expect(page.get_by_label("The other class")).to_have_value("")
    button(dialog, "Merge").click()
    button(dialog, "Close").click()

    page.locator(".gallery button").first.click()
    name_it(page.locator(".selection"), "pne")
    expect(dialog).to_contain_text("There is no class “pne”")
    page.keyboard.press("Enter")
    name_it(page.locator(".selection"), "PEN")
    expect(status).to_contain_text("Relabelled 1 sample as pen")
    page.locator(".gallery button").last.click()
    name_it(page.locator(".selection"), "cup")
    button(dialog, "Make a new class").click()
    expect(status).to_contain_text("Relabelled 1 sample as cup")
    assert len(robot.history()) == 5
