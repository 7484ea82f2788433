// The controls under the picture of a camera that finds objects.

import { sendWhenCaptured } from "../core/lessons.js";
import { html } from "../core/render.js";
import { ROLE_NAMES } from "../core/text.js";
import { isUndoKey } from "../core/undo.js";
import { closeButton, nameForm, userText } from "../core/widgets.js";
import { answerChoice, clearChoice, updateChoice } from "./choice.js";
import { holdButton } from "./hold.js";
import { capture, explainVerdict } from "./teaching.js";
import { scoreText, verdictName } from "./verdict.js";

const countOf = (objects, status) =>
  objects.filter((object) => object.steady_status === status).length;

export function summaryView(camera) {
  const { objects } = camera.shown.prediction;
  const counts = ["known", "unknown", "ignored"].map((status) => {
    const total = countOf(objects, status);
    return total > 0 && html`<span class="legend" data-status=${status}>${total} ${status}</span>`;
  });
  const hint = objects.length ? "Tap a box to name it." : "If a thing is missed, draw its box.";
  return html`<div class="below objects">
    <p class="summary line">${objects.length ? counts : "Nothing in view"}</p>
    <div class="row">${ignoreUnknownsButton(camera)}<p class="faint">${hint}</p></div>
  </div>`;
}

function ignoreUnknownsButton(camera) {
  const { source, shown: { prediction } } = camera;
  const onClick = async ({ detail: clicks }) => {
    if (camera.isIgnoring) return;
    // An object that appears between the press and the release is not ignored.
    const until = (clicks && camera.pressedAt) || prediction.captured_at;
    camera.isIgnoring = true;
    const capturing = capture(source, { since: until, until, unknowns: true });
    await sendWhenCaptured("ignore", capturing, ({ id }) => ({ recording: id }));
    camera.isIgnoring = false;
  };
  return html`<button
    disabled=${!countOf(prediction.objects, "unknown")} data-subject=${source} onClick=${onClick}
    onPointerDown=${() => (camera.pressedAt = prediction.captured_at)}
  >Ignore all unknown</button>`;
}

export function choiceView(camera, isLive) {
  const { choice, source } = camera;
  const isInView = isLive && updateChoice(camera);
  const { object, sighting, seenAt } = choice;
  const name = object ? userText(verdictName(object)) : "Drawn box";
  const detail = isInView ? scoreText(object, camera.shown.prediction.threshold) : "Not in view";
  const answer = (type, fields) => answerChoice(camera, choice, type, fields);
  const clear = () => clearChoice(camera, choice);
  const why = () => explainVerdict(object, { source, sighting, captured_at: seenAt });
  const onKeyDown = (event) => {
    // The choice is the last action, so Ctrl+Z must not undo an earlier lesson in its place.
    const isUndo = isUndoKey(event) && choice.isDrawn;
    if (event.isComposing || !(event.key === "Escape" || isUndo)) return;
    event.stopPropagation();
    clear();
  };
  const status = isInView && object.steady_status;
  return html`<div key=${choice.key} class="below objects choice" onKeyDown=${onKeyDown}>
    <div class="row" data-status=${status}>
      <img class="picture" src=${choice.thumbnail} alt="The chosen object" />
      <div class="grow">
        <p class="verdict line">${name}</p>
        <p class="faint line">${object ? detail : "Type its name."}</p>
      </div>
      <button class="quiet" disabled=${!object} onClick=${why}>Why?</button>
      ${closeButton("Choose nothing", clear)}
    </div>
    ${nameForm("Its name", "Teach", (label) => answer("teach", { label }))}
    <div class="row wrap">
      ${holdButton(camera, isInView, sighting)}
      <button data-subject="ignore" onClick=${() => answer("ignore")}>Ignore</button>
      <button data-subject="unknown" onClick=${() => answer("mark_unknown")}>
        ${ROLE_NAMES.unknown}
      </button>
    </div>
  </div>`;
}
