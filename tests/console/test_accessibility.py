"""axe-core on every screen. With OWCL_SCREENSHOTS=FOLDER, each is also saved in every look."""

import itertools
import os
import re
from pathlib import Path

import msgspec
import pytest
from playwright.sync_api import expect

from owcl_stream.domain.events import DetectedObject
from owcl_stream.protocol import replies
from tests.browser import button, name_it
from tests.console.cameras import StagedCameras
from tests.programs import lacking
from tests.things import box_at, save_folder, views

AXE = Path(__file__).parents[2] / ".tools/npm/node_modules/axe-core/axe.min.js"
SIZES = {"phone": (360, 740), "tablet": (1024, 768), "desktop": (1280, 720)}
LOOKS = list(itertools.product(SIZES, ("light", "dark")))

FIND_FAULTS = """async () => {
    const {violations} = await axe.run({resultTypes: ["violations"]});
    const faults = violations
        .filter(({impact}) => ["serious", "critical"].includes(impact))
        .flatMap(({id, nodes}) => nodes.map((node) => `${id}: ${node.html.slice(0, 120)}`));
    const isTooWide = document.documentElement.scrollWidth > innerWidth;
    return isTooWide ? [...faults, "it scrolls sideways"] : faults;
}"""


def screens(page, robot, cameras, folder):
    """Bring the page to each screen in turn, and yield its name."""
    dialog = page.get_by_role("dialog")

    def go(fragment, shows):
        page.evaluate("fragment => location.hash = fragment", fragment)
        expect(page.locator(shows).first).to_be_visible()

    def dialog_of(name, shows, within=page):
        button(within, name).first.click()
        expect(dialog.locator(shows).first).to_be_visible()
        yield f"dialog {name}"
        page.keyboard.press("Escape")

    go("live", ".verdict")
    yield "live"
    yield from dialog_of("That's wrong", "img")
    page.locator(".hold").first.focus()
    page.keyboard.down("Space")
    cameras.prediction["sighting"] = "another"
    expect(page.locator(".hold").first).to_contain_text(re.compile("Recording [1-9]"))
    page.keyboard.up("Space")
    expect(dialog.locator(".part")).to_have_count(2)
    yield "dialog parts of a hold"
    page.keyboard.press("Escape")
    cameras.preview["whole_frame"] = False
    page.locator(".camera").first.locator(".box").first.press("Enter")
    yield "live objects"
    button(page, "Choose nothing").click()
    go("inbox", ".group")
    name_it(page.locator(".group").first, "cable")
    expect(page.get_by_role("status")).to_contain_text("Taught cable")
    robot.learn("tape")
    expect(page.locator(".departure")).to_be_visible()
    yield "inbox"
    page.get_by_role("checkbox").last.click()
    yield "inbox selection"
    page.keyboard.press("Escape")
    yield from dialog_of("Why?", ".neighbours", page.locator("#pane"))
    yield from dialog_of("Keyboard", "kbd")
    go("seen", ".past")
    page.get_by_text("More filters").click()
    yield "seen"
    go("seen&review", ".past .warning")
    button(page, "Yes, it is mug").first.click()
    expect(page.locator(".answered")).to_be_visible()
    yield "review"
    yield from dialog_of("Where it was seen", ".scene")
    go("classes", ".pill[data-readiness]")
    yield "classes"
    yield from dialog_of("Describe", "input")
    yield from dialog_of("Adapt", ".primary")
    page.get_by_label("Add a folder").set_input_files(folder)
    yield "upload names"
    dialog.get_by_role("button", name="Teach 1 class").click()
    expect(button(dialog, "Done")).to_be_visible()
    yield "upload result"
    page.keyboard.press("Escape")
    go("label=mug", ".gallery")
    page.locator(".gallery button").first.click()
    yield "class"
    name_it(page.locator(".selection"), "mgu")
    yield "dialog new class"
    page.keyboard.press("Escape")
    yield from dialog_of("Merge", "select")
    yield from dialog_of("Rename", "input")
    go("history", ".lessons")
    yield "history"
    page.route("**/api/{versions,undo}", lambda route: route.abort())
    button(page.locator(".lessons"), "Undo").first.click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    yield "offline"
    page.route("**/api/versions", lambda route: route.fulfill(status=401, json={"cause": "no"}))
    expect(page.get_by_label("Token")).to_be_visible()
    yield "locked"


@pytest.fixture
def tour(robot, visit, tmp_path):
    for name in ("mug", "pen", "A cordless drill, 18 V", *(f"part {n}" for n in range(6))):
        robot.learn(name)
    robot.see_in_order("cable", "tape")
    for _ in range(3):
        robot.see("clamp")
    robot.see_named("pen", "pen", zones=["shelf"])
    for thing in ("jug", "pot"):
        robot.see_named(thing, "mug", confidence=0.6)
    save_folder(tmp_path / "photos" / "can", views("green", 2))
    (tmp_path / "photos" / "can" / "notes.txt").write_text("?")
    cameras = StagedCameras(page := visit(robot.address), "front", "rear")
    cameras.judge("mug")
    objects = [
        DetectedObject(box_at(60, 60), "mug", "known", "mug", 0.9, 0.9, "a", "mug", "known"),
        DetectedObject(box_at(250, 150), None, "unknown", "pen", 0.1, 0.1, "b", None, "unknown"),
    ]
    cameras.prediction["objects"] = msgspec.to_builtins(objects)
    clip = robot.views("mug", 4)
    recording = replies.Recording([clip], "recording", [view.image for view in clip])
    page.route("**/api/capture", lambda route: route.fulfill(json=msgspec.to_builtins(recording)))
    yield page, screens(page, robot, cameras, tmp_path / "photos")
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.parametrize("is_thorough", [False, pytest.param(True, marks=pytest.mark.long)])
def test_no_screen_has_a_serious_fault(tour, is_thorough):
    """The short run takes the sizes and colour schemes in turn; the long run takes them all."""
    if not AXE.exists():
        lacking("axe-core is not installed; `tests/install-programs` installs it")
    (page, names), turns, faults = tour, itertools.cycle(LOOKS), []
    page.evaluate(AXE.read_text() + ";0")
    for name in names:
        turn = next(turns)
        for size, scheme in LOOKS if is_thorough or os.getenv("OWCL_SCREENSHOTS") else [turn]:
            page.set_viewport_size(dict(zip(("width", "height"), SIZES[size], strict=True)))
            page.emulate_media(color_scheme=scheme)
            if is_thorough or (size, scheme) == turn:
                faults += [f"{name}, {size}, {scheme}: {f}" for f in page.evaluate(FIND_FAULTS)]
            if folder := os.getenv("OWCL_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name} {size} {scheme}.png"))
        page.set_viewport_size({"width": 1280, "height": 900})
    assert not faults, "\n".join(faults)
