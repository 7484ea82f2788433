// The object that the operator has chosen in a camera's picture. Its views are captured at once, so
// a lesson is about what was tapped, even if the object leaves while its name is typed.

import { scaleBox, sizeOf, toFractions } from "../core/boxes.js";
import { sendWhenCaptured } from "../core/lessons.js";
import { request } from "../core/outcomes.js";
import { flushRedraws, redraw } from "../core/render.js";
import { capture, correctionFields } from "./teaching.js";

const HISTORY_S = 20; // all that inference keeps
const THUMBNAIL_PX = 128;

export function chooseObject(camera, object) {
  const { captured_at } = camera.shown.prediction;
  choose(camera, object.box, { object }, () => ({ sighting: object.sighting, captured_at }));
}

/** `box` is in the pixels of the frame that is shown. */
export function chooseDrawn(camera, box) {
  const fields = { source: camera.source, box, captured_at: camera.shown.prediction.captured_at };
  choose(camera, box, { isDrawn: true }, () => request("Drawn box", "add_object", fields));
}

/** `track` gives the object's `sighting` and `captured_at`, or null. */
function choose(camera, box, fields, track) {
  if (camera.hold) return;
  const choice = { key: Math.random(), thumbnail: thumbnailOf(camera.shown, box), ...fields };
  const record = async () => {
    const tracked = await track();
    if (!tracked) return null;
    const { sighting, captured_at: until } = tracked;
    Object.assign(choice, { sighting, seenAt: until });
    redraw("live");
    return capture(camera.source, { sighting, since: until - HISTORY_S, until });
  };
  choice.recording = record();
  choice.recording.then((recording) => recording || clearChoice(camera, choice));
  Object.assign(camera, { choice, tool: null });
  redraw("live");
  flushRedraws();
  cardOf(camera).querySelector(".choice input").focus({ preventScroll: true });
}

function thumbnailOf({ bitmap, prediction }, box) {
  const source = scaleBox(toFractions(box, prediction), [bitmap.width, bitmap.height]);
  const size = sizeOf(source);
  const [width, height] = size.map((side) => Math.ceil((THUMBNAIL_PX * side) / Math.max(...size)));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(bitmap, source[0], source[1], ...size, 0, 0, width, height);
  return canvas.toDataURL("image/jpeg");
}

/** Takes the chosen object's verdict from the shown frame. Returns whether it is in that frame. */
export function updateChoice({ choice, shown: { prediction } }) {
  const object = prediction.objects.find(({ sighting }) => sighting === choice.sighting);
  if (object) Object.assign(choice, { object, seenAt: prediction.captured_at });
  return !!object;
}

/** The focus returns to the object's box, so that the arrow keys go on from there. */
export function clearChoice(camera, choice) {
  if (camera.choice !== choice) return;
  const boxes = [...(cardOf(camera)?.querySelectorAll(".box") ?? [])];
  boxes.find((box) => box.dataset.sighting === choice.sighting)?.focus({ preventScroll: true });
  clearTimeout(camera.hold?.timer);
  Object.assign(camera, { choice: null, hold: null });
  redraw("live");
}

/** `type` is "teach", "ignore" or "mark_unknown". */
export function answerChoice(camera, choice, type, fields) {
  clearChoice(camera, choice);
  const toFields = (recording) => ({ ...correctionFields(recording, choice.sighting), ...fields });
  sendWhenCaptured(type, choice.recording, toFields);
}

const cardOf = (camera) => camera.canvas?.closest(".camera");
