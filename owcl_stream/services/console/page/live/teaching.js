// Teaching from a camera's recent frames. Inference keeps the recording, and the lesson names it by
// its id.

import { sendLesson } from "../core/lessons.js";
import { callOrNotify, notify } from "../core/notices.js";
import { jpegPicture } from "../core/picture.js";
import { html } from "../core/render.js";
import { ROLE_NAMES } from "../core/text.js";
import { closeDialog, nameForm, openDialog, userText } from "../core/widgets.js";
import { showSimilar } from "../similar.js";

const CORRECTION_S = 3; // "That's wrong" takes this much of the sighting

/** Returns the recording, or shows why there is none and returns null. */
export async function capture(source, fields) {
  const recording = await callOrNotify("capture", { source, ...fields });
  if (!recording || recording.id || recording.clips.length) return recording;
  notify("failed", "The camera gave no pictures just then. Try again.");
  return null;
}

export async function explainVerdict(verdict, { source, sighting, captured_at }) {
  const { steady_label: label, steady_status: status } = verdict;
  const title = html`Why ${label ? userText(label) : status}?`;
  const recording = await capture(source, { since: captured_at, until: captured_at, sighting });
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
export function askForName(title, { id, previews }, wrongStatus) {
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
