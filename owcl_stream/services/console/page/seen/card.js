// A past sighting: what the robot called it, its pictures, and the answers.

import { sendLesson } from "../core/lessons.js";
import { samplePicture } from "../core/picture.js";
import { html } from "../core/render.js";
import { count, formatTime, nameKey, ROLE_NAMES } from "../core/text.js";
import { nameForm, userText } from "../core/widgets.js";
import { sceneButton } from "../scene.js";
import { showSimilarTo } from "../similar.js";
import { answer, isReview } from "./rows.js";

const STATUS_NAMES = { unknown: "Unknown", ignored: "Ignored" };

export function sightingView(row) {
  const { id, label, status, views, zones } = row;
  const name = label ?? STATUS_NAMES[status];
  const place = [row.source, ...zones].join(" › ");
  const time = row.ended ? formatTime(row.first_seen, row.last_seen) : "in view";
  const sure = label && !row.answer && `${Math.round(100 * row.confidence)}% sure · `;
  const canAnswer = !row.answer || (row.answer === "dismissed" && !isReview());
  const why = () => showSimilarTo(html`Why ${userText(name)}?`, views[0]);
  return html`<article
    key=${id} class="card past" data-sighting=${id} data-status=${status} tabindex="-1"
    aria-label=${name}
  >
    <div class="row">
      <div class="grow">
        <h3>${userText(name)}</h3>
        <p class="faint">${sure}${userText(place)} · ${time}</p>
      </div>
      ${views.length > 0 && html`<button class="quiet" onClick=${why}>Why?</button>`}
    </div>
    ${row.reason && html`<p class="warning">${reasonText(row)}</p>`}
    ${views.length > 0 &&
    html`<div class="pictures">
      ${sceneButton([row])}
      <div class="tiles">${views.map(samplePicture)}</div>
    </div>`}
    ${row.answer && answeredView(row)}
    ${canAnswer && answersView(row)}
  </article>`;
}

function reasonText({ reason, similar }) {
  const cause =
    reason === "doubtful"
      ? "The robot was not sure of this name."
      : "It looks unlike what was taught under this name.";
  return similar ? `${cause} It gave the name to ${count(similar, "similar sighting")}.` : cause;
}

/** The pressed button is about to go, so its card takes the focus. */
const focusCard = () => document.activeElement.closest(".past")?.focus({ preventScroll: true });

function answeredView({ answer, called, lesson }) {
  const correction = called ? html`Corrected; the robot called it ${userText(called)}` : "Taught";
  const text = { confirmed: "Confirmed", dismissed: "Skipped" }[answer] ?? correction;
  const undo = () => (focusCard(), sendLesson("undo", { lesson }));
  return html`<div class="row answered">
    <strong class="grow">${text}</strong>
    <button data-subject=${lesson} onClick=${undo}>Undo</button>
  </div>`;
}

function answersView(row) {
  const { id, label, status, views } = row;
  if (!views.length) return html`<p class="faint">Its pictures are no longer kept.</p>`;
  const send = (type, fields) => (focusCard(), answer(row, type, fields));
  const teach = (name) =>
    send("teach", { label: name, correct: nameKey(name) !== nameKey(label ?? "") });
  const button = (style, text, onClick) =>
    html`<button class=${style} data-subject="${id} ${label}" onClick=${onClick}>${text}</button>`;
  const confirmText = html`<span>Yes, it is ${userText(label)}</span>`;
  const otherButton = (type, text) => button("quiet", text, () => send(type, { correct: true }));
  return html`<div class="answers">
    ${label
      ? nameForm("If not, what is it?", "Correct", teach)
      : nameForm("What is it?", "Teach", teach)}
    <div class="row wrap">
      <div class="row grow">${label && button("chip", confirmText, () => teach(label))}</div>
      <div class="row others">
        ${status !== "ignored" && otherButton("ignore", "Ignore")}
        ${otherButton("mark_unknown", ROLE_NAMES.unknown)}
        ${isReview() && button("quiet", "Skip", () => send("dismiss"))}
      </div>
    </div>
  </div>`;
}
