// Teaching from a camera's recent frames. Inference keeps the recording, and the lesson names it by
// its id.

import { call } from "../core/api.js";
import { closeDialog, openDialog, whenLoaded } from "../core/dialog.js";
import { sendLesson } from "../core/lessons.js";
import { notify } from "../core/notices.js";
import { request } from "../core/outcomes.js";
import { jpegPicture } from "../core/picture.js";
import { html } from "../core/render.js";
import { ROLE_NAMES } from "../core/text.js";
import { nameForm, userText } from "../core/widgets.js";
import { showSimilar } from "../similar.js";

const CORRECTION_S = 3; // "That's wrong" takes this much of the sighting
export const NO_PICTURES = "The robot has no pictures of that moment, so nothing was taught.";

const hasPictures = (recording) => recording.id || recording.clips.length;

/** Returns a kept recording; or shows why there is none, and returns null. */
export async function capture(source, fields) {
  const recording = await request("Recording", "capture", { source, keep: true, ...fields });
  if (!recording || hasPictures(recording)) return recording;
  notify("failed", NO_PICTURES);
  return null;
}

/** For a dialog, which shows the error itself. */
async function captureOrThrow(fields) {
  const recording = await call("capture", fields);
  if (!hasPictures(recording)) throw new Error("The robot has no pictures of that moment.");
  return recording;
}

export function explainVerdict(verdict, { source, sighting, captured_at }) {
  const { steady_label: label, steady_status: status } = verdict;
  showSimilar(html`Why ${label ? userText(label) : status}?`, async () => {
    const fields = { source, since: captured_at, until: captured_at, sighting };
    const [[view]] = (await captureOrThrow(fields)).clips;
    return { to: view.embedding, picture: () => jpegPicture(view.image) };
  });
}

/** With no `views`, `recorded` only notes the answer, so that it counts in a class's precision. */
export function correctionFields(recording, sighting) {
  return { recording: recording.id, correct: true, recorded: [sighting], views: [] };
}

/** The frames are captured first, so that the object may leave while its name is typed. */
export function correctVerdict(prediction) {
  const { source, captured_at: until, sighting, steady_label: label, steady_status } = prediction;
  const title = label ? html`It is not ${userText(label)}. What is it?` : "What is it?";
  const fields = { source, since: until - CORRECTION_S, until, sighting, keep: true };
  let recording;
  const picturesView = whenLoaded(
    () => (recording = captureOrThrow(fields)),
    ({ previews }) => html`<div class="tiles">${previews.map(jpegPicture)}</div>`,
  );
  const getFields = async () => correctionFields(await recording, sighting);
  openDialog(title, () => [answersView(getFields, { steady_status }), picturesView()]);
}

/**
 * A dialog's name field and other answers. `getFields` resolves to what the lesson is about. If it
 * fails, the dialog stays open, and shows why.
 */
export function answersView(getFields, { label, steady_status }) {
  const answer = async (type, fields) => {
    const form = document.querySelector("dialog form");
    const subject = await getFields().catch(() => null);
    if (!subject || !form.isConnected) return;
    closeDialog();
    sendLesson(type, { ...subject, ...fields });
  };
  const button = (type, text) =>
    html`<button data-subject=${type} onClick=${() => answer(type)}>${text}</button>`;
  const field = { autofocus: true, defaultValue: label };
  return html`
    ${nameForm("Its name", "Teach", (label) => answer("teach", { label }), field)}
    <div class="row wrap">
      ${steady_status !== "ignored" && button("ignore", "Ignore")}
      ${button("mark_unknown", ROLE_NAMES.unknown)}
    </div>
  `;
}
