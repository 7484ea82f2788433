// A camera's region: [left, top, width, height], as fractions of the frame.

import { callOrNotify, notify } from "../core/notices.js";
import { html } from "../core/render.js";

const WHOLE_FRAME = [0, 0, 1, 1];
const MIN_SIDE = 0.05; // a smaller drag is taken to be accidental

export const isWholeFrame = (region) =>
  region.every((fraction, index) => fraction === WHOLE_FRAME[index]);

async function setRegion(camera, region, previous) {
  if (!(await callOrNotify("set_region", { source: camera.source, region }))) return;
  camera.preview.region = region;
  const text = isWholeFrame(region) ? "Looking at the whole picture" : "Looking at the new region";
  notify("done", text, previous && { name: "Undo", run: () => setRegion(camera, previous) });
}

/** `box` is [x0, y0, x1, y1], as fractions. */
export function setDraggedRegion(camera, [x0, y0, x1, y1]) {
  const region = [x0, y0, x1 - x0, y1 - y0].map((fraction) => Math.floor(fraction * 1000) / 1000);
  if (Math.min(...region.slice(2)) < MIN_SIDE) return;
  camera.tool = null;
  setRegion(camera, region, camera.preview.region);
}

export function resetRegionButton(camera) {
  const reset = () => setRegion(camera, WHOLE_FRAME, camera.preview.region);
  return html`<button class="quiet" onClick=${reset}>Whole picture</button>`;
}
