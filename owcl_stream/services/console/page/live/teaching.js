// Teaching from a camera's recent frames: "Hold to teach" and "That's wrong". Inference keeps the
// recording, and the lesson names it by its id.

import { sendLesson } from "../core/lessons.js";
import { callOrNotify, notify } from "../core/notices.js";
import { jpegPicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { ROLE_NAMES } from "../core/text.js";
import {
  closeDialog,
  nameField,
  nameForm,
  openDialog,
  rowForm,
  userText,
} from "../core/widgets.js";
import { showSimilar } from "../similar.js";
import { robotTime } from "./cameras.js";

const MIN_HOLD_MS = 500; // a shorter press is taken to be accidental
const MAX_HOLD_S = 15; // inference keeps the last 20 s of frames
const CORRECTION_S = 3; // "That's wrong" takes this much of the sighting

/** Returns the recording, or shows why there is none and returns null. */
async function capture(source, fields) {
  const recording = await callOrNotify("capture", { source, ...fields });
  if (!recording || recording.id || recording.clips.length) return recording;
  notify("failed", "The camera gave no pictures just then. Try again.");
  return null;
}

export async function explainVerdict(title, { source, captured_at }) {
  const recording = await capture(source, { since: captured_at, until: captured_at });
  const view = recording?.clips[0][0];
  if (view) showSimilar(title, view.embedding, jpegPicture(view.image));
}

/** The frames are captured first, so that the object may leave while its name is typed. */
export async function correctVerdict(prediction) {
  const { source, captured_at: until, sighting, steady_label: label, steady_status } = prediction;
  const since = until - CORRECTION_S;
  const recording = await capture(source, { since, until, sighting, keep: true });
  const title = label ? html`It is not ${userText(label)}. What is it?` : "What is it?";
  if (recording) askForName(title, recording, steady_status);
}

/** `wrongStatus` is the status of the verdict to correct, if this is a correction. */
function askForName(title, { id, previews }, wrongStatus) {
  const answer = (type, fields) => {
    closeDialog();
    sendLesson(type, { recording: id, correct: wrongStatus !== undefined, ...fields });
  };
  const ignoreButton = html`<button onClick=${() => answer("ignore")}>Ignore</button>`;
  openDialog(title, () => [
    html`<div class="tiles">${previews.map(jpegPicture)}</div>`,
    nameForm("Its name", "Teach", (label) => answer("teach", { label }), { autofocus: true }),
    html`<div class="row wrap">
      ${wrongStatus !== "ignored" && ignoreButton}
      <button onClick=${() => answer("mark_unknown")}>${ROLE_NAMES.unknown}</button>
    </div>`,
  ]);
}

export function holdToTeachView(camera, hasPicture) {
  const heldS = camera.hold ? (performance.now() - camera.hold.startedAt) / 1000 : 0;
  const start = ({ target }) => {
    if (camera.hold || !hasPicture) return;
    const timer = setTimeout(finish, MAX_HOLD_S * 1000);
    const since = robotTime(camera);
    camera.hold = { since, timer, field: target.form.label, startedAt: performance.now() };
    redraw("live");
  };
  const stop = () => {
    const { hold } = camera;
    clearTimeout(hold?.timer);
    camera.hold = null;
    redraw("live");
    return hold;
  };
  const finish = async () => {
    const hold = stop();
    if (!hold) return;
    if (performance.now() - hold.startedAt < MIN_HOLD_MS) {
      return notify("done", "Keep the button held while you show the thing.");
    }
    const label = hold.field.value.trim();
    const period = { since: hold.since, until: robotTime(camera) };
    const recording = await capture(camera.source, { ...period, keep: true });
    if (!recording) return;
    if (label) sendLesson("teach", { label, recording: recording.id });
    else askForName("What was it?", recording);
  };
  const isPress = (event) => [" ", "Enter"].includes(event.key) && !event.repeat;
  const props = {
    disabled: !hasPicture && !camera.hold,
    "aria-pressed": !!camera.hold,
    style: { "--held": heldS / MAX_HOLD_S },
    onPointerDown(event) {
      if (event.button) return;
      event.target.setPointerCapture(event.pointerId);
      start(event);
    },
    onPointerUp: finish,
    onPointerCancel: stop,
    onKeyDown: (event) => isPress(event) && start(event),
    onKeyUp: (event) => isPress(event) && finish(),
    onContextMenu: (event) => event.preventDefault(),
  };
  const text = camera.hold ? `Recording ${Math.floor(heldS)} s` : "Hold to teach";
  const button = html`<button type="button" class="primary hold" ...${props}>${text}</button>`;
  return html`
    ${rowForm((_, form) => form.elements[1].focus(), nameField("Its name"), button)}
    <p class="faint">Fill the square with a thing, and turn it as you hold.</p>
  `;
}
