// Every lesson, the newest first.

import { call } from "./core/api.js";
import { h } from "./core/dom.js";
import { undo } from "./core/lessons.js";
import { picture } from "./core/picture.js";
import { Listing } from "./core/robot.js";
import { route } from "./core/route.js";
import { absent, empty, more, named } from "./core/widgets.js";
import { count, sentence, when } from "./core/words.js";

const PAGE = 50;
let shown = PAGE;

const lessons = new Listing({
  stamp: () => (route().tab === "history" ? "" : null),
  load: async () => {
    const { lessons, robot } = await call("history");
    const isFleet = lessons.some((one) => one.robot !== robot);
    return lessons.reverse().map((one) => ({ ...one, robot: isFleet && one.robot }));
  },
});

export function historyView() {
  const all = lessons.value;
  if (!all) return absent(lessons);
  if (!all.length) {
    return empty("No lessons yet", "All that you teach is listed here, and can be undone.");
  }
  return [
    h("div.heading", null, h("h2", null, count(all.length, "lesson"))),
    h("ol.card.lessons", null, all.slice(0, shown).map(lessonView)),
    more(all.length - shown, () => (shown += PAGE)),
  ];
}

function lessonView({ id, time, robot, summary, undone, undone_by, can_undo, pictures }) {
  const target = undone ? undone_by : can_undo && id;
  // The second click of a double one would land on the lesson that has moved into this place.
  const onclick = (event) => event.detail < 2 && undo(target);
  return h(
    "li",
    { key: id, "data-undone": undone },
    h(
      "div.grow",
      null,
      h("p.summary", null, sentence(summary)),
      h("p.faint", null, when(time), robot && [" · from ", named(robot)], undone && " · undone"),
    ),
    h("div.strip", null, [...new Set(pictures)].map(picture)),
    target && h("button", { onclick }, undone ? "Restore" : "Undo"),
  );
}
