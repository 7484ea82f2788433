"""A seeded random operator on two pages, while the inbox changes and the network fails.

Whatever the timing, a lesson may hold only pictures of the card that the operator looked at, and a
notice of success must be that of a lesson in the history.
"""

import random
from collections import Counter
from contextlib import suppress

import pytest

from owcl_stream import OwclError
from tests.console.staged import settle

ANSWERS = {"teach", "ignore", "mark_unknown", "dismiss"}

# `look` notes a card's pictures. Each notice is logged as it appears, and each answer as it is
# sent, with the pictures that the operator had in mind. The log is in the tab's storage, as a
# message to the test would be lost if the page were being reloaded.
WATCH = """(() => {
    const report = (what, fields) => {
        const earlier = JSON.parse(sessionStorage.getItem(what) ?? "[]");
        sessionStorage.setItem(what, JSON.stringify([...earlier, fields]));
    };
    const picturesOf = (card) =>
        [...(card?.querySelectorAll(".omit img") ?? [])].map((image) => image.dataset.sample);
    const REACTION_MS = 350; // after this long, a person has seen what is under the pointer
    let meant = [], lookedAt = 0;
    window.look = (card) => {
        meant = picturesOf(card);
        lookedAt = performance.now();
        return meant.length > 0;
    };
    addEventListener("pointerdown", ({target}) => {
        if (performance.now() - lookedAt > REACTION_MS) look(target.closest(".group"));
    }, true);
    const send = fetch;
    window.fetch = (url, options) => {
        const fields = JSON.parse(options.body);
        if (fields.id) report("request", {type: url.split("/").at(-1), meant, ...fields});
        return send(url, options);
    };
    const reported = new WeakSet();
    new MutationObserver(() => {
        for (const notice of document.querySelectorAll(".notice")) {
            if (reported.has(notice)) continue;
            reported.add(notice);
            report("notice", {kind: notice.dataset.kind, text: notice.firstChild.textContent});
        }
    }).observe(document, {childList: true, subtree: true});
})()"""


class Operator:
    def __init__(self, robot, pages, seed):
        self.robot, self.pages, self.random = robot, pages, random.Random(seed)
        self.labels = 0
        self.sightings = Counter()  # by thing
        for page in pages:
            page.add_init_script(WATCH)
            page.reload()

    def logged(self, what):
        read = "(what) => JSON.parse(sessionStorage.getItem(what) ?? '[]')"
        return [entry for page in self.pages for entry in page.evaluate(read, what)]

    def step(self):
        page = self.random.choice(self.pages)
        actions = [self.type_a_name, self.tap, self.press_a_key] * 3
        actions += [self.undo, self.cut_the_network, self.reload, self.try_again]
        while len(self.robot.unknowns()) < 4:
            self.see()
        self.random.choice(actions)(page)

    def see(self, thing=None):
        """Report a new thing, or one again for as long as its card can show all its views."""
        if not thing or self.sightings[thing] == 2:
            thing = f"thing {len(self.sightings)}"
        self.sightings[thing] += 1
        self.robot.see(thing, self.random.randrange(1, 500))

    def disturb(self, page):
        """Change the inbox from elsewhere, most often the group that the operator is looking at."""
        groups = self.robot.unknowns()
        focused = page.evaluate("document.activeElement.closest('.group')?.textContent") or ""
        own = [group for group in groups if f"{group.sightings[0].source} ·" in focused]
        if not groups:
            return
        group = self.random.choice(own * 8 + groups)
        thing = group.sightings[0].source
        changes = [
            lambda: self.see(thing),
            lambda: self.robot.learn(f"elsewhere {thing}", thing),
            lambda: self.robot.dismiss(group.id),
            self.see,
        ]
        with suppress(OwclError):  # a page has just answered it
            self.random.choice(changes)()
        page.wait_for_timeout(self.random.choice([0, 100, 1300]))  # a page polls once a second

    def focus_a_card(self, page):
        """Look at the card that has the focus, or else at one that is given it."""
        return page.evaluate(
            """(choice) => {
                const cards = document.querySelectorAll(".group");
                const focused = document.activeElement.closest(".group");
                const card = focused ?? cards[choice % cards.length];
                card?.focus();
                return look(card);
            }""",
            self.random.randrange(4),
        )

    def type_a_name(self, page):
        if self.focus_a_card(page):
            self.labels += 1
            self.disturb(page)
            page.keyboard.type(f"n{self.labels}\n")

    def press_a_key(self, page):
        if self.focus_a_card(page):
            self.disturb(page)
            page.keyboard.press(self.random.choice(["Delete", "Alt+i", "Alt+n", "Alt+1"]))

    def tap(self, page):
        self.disturb(page)
        point = page.evaluate(
            """(choice) => {
                const buttons = [...document.querySelectorAll(".group [data-subject]")];
                const button = buttons[choice % buttons.length];
                if (!button) return null;
                button.scrollIntoView({block: "center"});
                const {x, y, width, height} = button.getBoundingClientRect();
                return look(button.closest(".group")) && [x + width / 2, y + height / 2];
            }""",
            self.random.randrange(20),
        )
        if point:
            page.wait_for_timeout(self.random.choice([0, 200]))
            page.mouse.click(*point, click_count=self.random.choice([1, 1, 2]))

    def undo(self, page):
        page.keyboard.press("Control+z")

    def reload(self, page):
        page.reload()
        page.locator(".group").first.wait_for()

    def cut_the_network(self, page):
        """Lose the next lesson on its way there, or its reply on the way back."""
        arrives = self.random.random() < 0.5

        def cut(route):
            if arrives:
                route.fetch()
            route.abort()

        page.route("**/api/teach", cut, times=1)
        self.type_a_name(page)

    def try_again(self, page):
        settle(page)
        page.evaluate("document.querySelector('[data-subject=\"Try again\"]')?.click()")

    def check(self):
        for page in self.pages:
            page.wait_for_function("() => !document.querySelector('.notice[data-kind=busy]')")
            page.unroute_all(behavior="wait")
        history = {lesson.id: lesson for lesson in self.robot.history()}
        notices, requests = self.logged("notice"), {}
        for sent in self.logged("request"):
            requests.setdefault(sent["id"], sent)  # a retry has the same id
        answers = [sent for sent in requests.values() if sent["type"] in ANSWERS]
        for sent in answers:
            assert set(sent["views"]) <= set(sent["meant"]), sent
            if sent["id"] in history:
                assert self.robot.samples_in(sent["id"]) <= set(sent["views"]), sent
        own = {id: history[id].summary.split(";")[0].lower() for id in requests if id in history}
        done = (notice["text"] for notice in notices if notice["kind"] == "done")
        claims = Counter(text.split(";")[0].lower() for text in done)
        assert not claims - Counter(own.values())
        # Ctrl+Z on a lesson that is still being sent replaces its notice before that is drawn.
        undone = {sent["lesson"] for sent in requests.values() if sent["type"] == "undo"}
        lessons = Counter(summary for id, summary in own.items() if id not in undone)
        unconfirmed = sum(notice["kind"] == "unfinished" for notice in notices)
        assert (lessons - claims).total() <= unconfirmed, notices
        return len(own)


@pytest.mark.parametrize(
    ("seed", "steps"),
    [(1, 20), *(pytest.param(seed, 150, marks=pytest.mark.long) for seed in (2, 3, 4))],
)
def test_no_lesson_is_on_another_card_and_every_notice_is_true(robot, visit, seed, steps):
    pages = [visit(robot.address), visit(robot.address + "&inbox", phone=True)]
    operator = Operator(robot, pages, seed)
    for _ in range(5):
        operator.see()
    for page in pages:
        page.locator(".group").first.wait_for()
    for _ in range(steps):
        operator.step()
    assert operator.check() >= steps // 10
