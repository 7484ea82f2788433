// A camera's region: [left, top, width, height], as fractions of the frame.

import { newId } from "../core/api.js";
import { notify } from "../core/notices.js";
import { attempt } from "../core/outcomes.js";
import { html } from "../core/render.js";
import { forgetAction, rememberAction } from "../core/undo.js";

const WHOLE_FRAME = [0, 0, 1, 1];
const MIN_SIDE = 0.05; // a smaller drag is taken to be accidental

export const isWholeFrame = (region) =>
  region.every((fraction, index) => fraction === WHOLE_FRAME[index]);

/** Resolves to whether the region may have changed. */
async function sendRegion(camera, region, onDone) {
  const fields = { source: camera.source, region };
  const retry = () => sendRegion(camera, region, onDone);
  const { error } = await attempt("Region", "set_region", fields, retry);
  if (error) return error.canRetry;
  camera.preview.region = region;
  onDone();
  return true;
}

function setRegion(camera, region) {
  const [id, previous] = [newId(), camera.preview.region];
  const undo = () =>
    sendRegion(camera, previous, () => {
      forgetAction(id);
      notify("done", "Undid the change of region");
    });
  const text = isWholeFrame(region) ? "Looking at the whole picture" : "Looking at the new region";
  const onDone = () => notify("done", text, [{ name: "Undo", run: undo }]);
  rememberAction(id, undo, sendRegion(camera, region, onDone));
}

/** `box` is [x0, y0, x1, y1], as fractions. */
export function setDraggedRegion(camera, [x0, y0, x1, y1]) {
  const region = [x0, y0, x1 - x0, y1 - y0].map((fraction) => Math.floor(fraction * 1000) / 1000);
  if (Math.min(...region.slice(2)) < MIN_SIDE) return;
  camera.tool = null;
  setRegion(camera, region);
}

export function resetRegionButton(camera) {
  const reset = () => setRegion(camera, WHOLE_FRAME);
  return html`<button class="quiet" onClick=${reset}>Whole picture</button>`;
}
