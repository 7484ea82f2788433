// The History tab: every lesson, the newest first.

import { call } from "./core/api.js";
import { sendLesson } from "./core/lessons.js";
import { samplePicture } from "./core/picture.js";
import { html } from "./core/render.js";
import { Listing } from "./core/robot.js";
import { route } from "./core/route.js";
import { capitalize, count, formatTime } from "./core/text.js";
import { emptyState, placeholder, showMoreButton, userText } from "./core/widgets.js";

const PAGE_SIZE = 50;
let limit = PAGE_SIZE;

const listing = new Listing({
  key: () => (route().tab === "history" ? "" : null),
  load: async () => {
    const { lessons, robot } = await call("history");
    const isFleet = lessons.some((lesson) => lesson.robot !== robot);
    return lessons
      .filter(({ undoes }) => undoes.length !== 1) // the row of its lesson shows its effect
      .reverse()
      .map((lesson) => ({ ...lesson, robot: isFleet && lesson.robot }));
  },
});

export function historyView() {
  const lessons = listing.value;
  if (!lessons) return placeholder(listing);
  if (!lessons.length) {
    return emptyState("No lessons yet", "All that you teach is listed here, and can be undone.");
  }
  return html`
    <div class="heading"><h2>${count(lessons.length, "lesson")}</h2></div>
    <ol class="card lessons">${lessons.slice(0, limit).map(lessonView)}</ol>
    ${showMoreButton(lessons.length - limit, () => (limit += PAGE_SIZE))}
  `;
}

function lessonView({ id, time, robot, summary, undone, undone_by, can_undo, pictures }) {
  const toUndo = undone ? undone_by : can_undo && id;
  const props = { "data-subject": toUndo, onClick: () => sendLesson("undo", { lesson: toUndo }) };
  const origin = robot && html` · from ${userText(robot)}`;
  return html`<li key=${id} data-undone=${undone}>
    <div class="grow">
      <p class="summary">${capitalize(summary)}</p>
      <p class="faint">${formatTime(time)}${origin}${undone && " · undone"}</p>
    </div>
    <div class="strip">${[...new Set(pictures)].map(samplePicture)}</div>
    ${toUndo && html`<button ...${props}>${undone ? "Restore" : "Undo"}</button>`}
  </li>`;
}
