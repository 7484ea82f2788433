"""The Seen tab: past sightings, their review, and each class's precision in use."""

from playwright.sync_api import expect

from tests import things
from tests.browser import button, name_it
from tests.console import staged
from tests.things import save_folder, view, views


def test_a_look_alike_that_was_misnamed_unwatched_is_found_and_corrected_after_a_restart(
    owcl, recognizer, camera, visit, tmp_path, monkeypatch
):
    monkeypatch.setitem(things.COLOURS, "orange", (225, 85, 30))
    for label, colour in (("mug", "red"), ("pen", "blue"), ("can", "green")):
        recognizer.teach(label, views(colour, 12))
    day = [*views("red", 3), *views("blue", 3), *[view("orange", 2)] * 3]
    owcl("run", "--source", save_folder(tmp_path / "day", day), "--no-console")
    assert recognizer.classify(view("orange", 2)).label == "mug"
    assert not recognizer.unknowns()  # so the inbox never asks about it

    camera.sees, camera.is_still = "blue", True
    with owcl.serving("run", "--source", camera.address, "--port", 0) as pipeline:
        page = visit(pipeline.address)
        page.get_by_role("link", name="Seen 1").click()
        page.get_by_role("link", name="Review 1").click()
        card = page.locator(".past", has_text="unlike what was taught under this name")
        expect(card.get_by_role("heading")).to_have_text("mug")
        name_it(card, "pot")
        expect(card).to_contain_text("Corrected; the robot called it mug")
        for colour, label in (("orange", "pot"), ("red", "mug")):
            camera.sees = colour
            expect(page.locator(".verdict")).to_have_text(label)
        page.get_by_role("link", name="Classes").click()
        expect(page.locator(".class", has_text="mug")).to_contain_text("Right in 0 of 1 checked")


def test_sightings_are_filtered_paged_and_answered_in_place(robot, visit):
    robot.learn("mug"), robot.learn("pen"), robot.learn("drill")
    robot.see_named("drill", "drill", zones=["shelf"])
    for _ in range(21):
        robot.see_named("pen", "pen")
    robot.see_named("mug", "mug")
    wrong = robot.see_named("jug", "mug")
    page = visit(robot.address + "&seen")
    cards, status = page.locator(".past"), page.get_by_role("status")
    names = cards.get_by_role("heading")
    expect(cards).to_have_count(20)
    expect(cards.first.locator(".scene img")).to_have_js_property("naturalWidth", 400)
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_text(["pen", "pen", "pen", "drill"])
    page.get_by_text("More filters").click()
    page.get_by_label("Zone").fill("shelf")
    page.keyboard.press("Enter")
    expect(cards).to_contain_text(["drill › shelf"])
    expect(cards).to_have_count(1)
    page.get_by_label("From").fill("2999-01-01T00:00")
    expect(page.get_by_text("No such sighting")).to_be_visible()

    page.goto(page.url.partition("#")[0] + "#seen&label=mug")
    expect(page.get_by_label("Zone")).to_have_value("")
    expect(cards).to_have_count(2)
    cards.first.get_by_role("combobox").fill("jug")
    robot.see_named("mug", "mug")  # it does not take the place of the card that is being named
    expect(button(page, "Show newer")).to_be_visible()
    page.keyboard.press("Enter")
    expect(names).to_have_text(["jug", "mug"])
    assert [each.id for each in robot.seen(label="jug")] == [wrong]
    button(cards.last, "Yes, it is mug").dblclick()
    expect(cards.last).to_contain_text("Confirmed")
    assert len(robot.history()) == 5
    expect(status).to_contain_text(robot.summaries()[-1], ignore_case=True)
    page.keyboard.press("Control+z")
    button(cards.last, "Yes, it is mug").click()
    expect(cards.last).to_contain_text("Confirmed")
    button(page, "Show newer").click()
    expect(names).to_have_text(["mug", "mug"])

    page.goto(page.url.partition("#")[0] + "#label=mug")
    expect(page.locator(".review")).to_contain_text("Right in 1 of 2 checked (50%)")
    page.get_by_role("link", name="All that the robot called this").click()
    expect(names).to_have_text(["mug", "jug", "mug"])


def test_a_skipped_sighting_can_still_be_named_in_one_action(robot, visit):
    robot.dismiss(robot.see("jug"))
    page = visit(robot.address + "&seen&review")
    expect(page.get_by_text("No more names are offered today.")).to_be_visible()
    page.get_by_role("link", name="Sightings").click()
    card = page.locator(".past")
    expect(card).to_contain_text("Skipped")
    name_it(card, "jug")
    expect(card.locator(".answered")).to_contain_text("Taught")
    assert len(robot.taught("jug")) == 3


def test_a_card_offers_only_the_pictures_that_the_record_still_has(robot, visit):
    first, second, third = robot.views("jug", 3)
    id = robot.see_named("jug", "mug", views=[first, second])
    page = visit(robot.address + "&seen")
    card, pictures = page.locator(".past"), page.locator(".past .tiles img")
    expect(pictures).to_have_count(2)
    robot.see_named("jug", "mug", views=[third], id=id)  # as while it is in view
    robot.learn("pen")  # so that the page reloads its list at once
    expect(card).to_contain_text("no longer kept")
    button(page, "Show newer").click()
    expect(pictures).to_have_count(1)
    name_it(card, "jug")
    expect(card).to_contain_text("Corrected")
    assert robot.taught("jug") == {pictures.get_attribute("data-sample")}


def test_words_put_the_best_match_first_and_a_refused_search_can_be_edited(
    state, word_bundle, visit
):
    with staged.robot(state, word_bundle) as robot:
        for colour in ("red", "green", "blue"):
            robot.see_named(colour, colour, views=robot.embedded(view(colour)))
        page = visit(robot.address + "&seen")
        names, words = page.locator(".past h3"), page.get_by_label("Looks like, in words")
        for colour in ("red", "green"):
            words.fill(colour)
            words.press("Enter")
            expect(names.first).to_have_text(colour)
        expect(page.get_by_text("The best matches come first, however poor.")).to_be_visible()
        words.fill("red " * 60)
        words.press("Enter")
        expect(page.get_by_text("This cannot be shown")).to_be_visible()
        words.fill("")
        words.press("Enter")
        expect(names).to_have_text(["blue", "green", "red"])


def test_why_shows_the_samples_most_like_a_named_sighting(robot, visit):
    robot.learn("mug")
    robot.see_named("jug", "mug")
    page = visit(robot.address + "&seen")
    button(page, "Why?").click()
    expect(page.get_by_role("dialog").get_by_role("link").first).to_contain_text("mug")
