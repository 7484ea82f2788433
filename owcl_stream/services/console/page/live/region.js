// A camera's picture, and dragging across it to set the region.
// A region is [left, top, width, height], as fractions of the frame.

import { callOrNotify, notify } from "../core/notices.js";
import { html, redraw } from "../core/render.js";
import { paint } from "./cameras.js";

const WHOLE_FRAME = [0, 0, 1, 1];
const MIN_SIDE = 0.05; // a smaller drag is taken to be accidental

const isWholeFrame = (region) => region.every((fraction, index) => fraction === WHOLE_FRAME[index]);

async function setRegion(camera, region, previous) {
  if (!(await callOrNotify("set_region", { source: camera.source, region }))) return;
  camera.preview.region = region;
  const text = isWholeFrame(region) ? "Looking at the whole picture" : "Looking at the new region";
  notify("done", text, previous && { name: "Undo", run: () => setRegion(camera, previous) });
}

function pointOf({ clientX, clientY, currentTarget }) {
  const box = currentTarget.getBoundingClientRect();
  const fractions = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  return fractions.map((fraction) => Math.min(Math.max(fraction, 0), 1));
}

function regionOf({ from, to }) {
  const corner = from.map((fraction, axis) => Math.min(fraction, to[axis]));
  const size = from.map((fraction, axis) => Math.abs(fraction - to[axis]));
  return [...corner, ...size].map((fraction) => Math.floor(fraction * 1000) / 1000);
}

/** A finger also scrolls the page, so it drags only after a tap on "Set region" (`isArmed`). */
function dragHandlers(camera) {
  const endDrag = () => {
    camera.drag = null;
    redraw("live");
  };
  return {
    onPointerDown(event) {
      if (event.button || (event.pointerType === "touch" && !camera.isArmed)) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      camera.drag = { from: pointOf(event), to: pointOf(event) };
    },
    onPointerMove(event) {
      if (!camera.drag) return;
      camera.drag.to = pointOf(event);
      redraw("live");
    },
    async onPointerUp() {
      const region = camera.drag && regionOf(camera.drag);
      endDrag();
      if (!region || Math.min(...region.slice(2)) < MIN_SIDE) return;
      camera.isArmed = false;
      await setRegion(camera, region, camera.preview.region);
    },
    onPointerCancel: endDrag,
  };
}

export function previewView(camera) {
  const { bitmap, drag, isArmed, preview } = camera;
  const [left, top, width, height] = drag ? regionOf(drag) : preview.region;
  const regionStyle = { "--left": left, "--top": top, "--width": width, "--height": height };
  const style = { "--aspect": bitmap.width / bitmap.height };
  // Preact calls a `ref` again whenever it is a new function, so each camera keeps its own.
  camera.canvasRef ??= (canvas) => paint(Object.assign(camera, { canvas }));
  return html`<div class="view" style=${style} data-armed=${isArmed} ...${dragHandlers(camera)}>
    <canvas role="img" aria-label="What the camera sees" ref=${camera.canvasRef} />
    <div class="region" style=${regionStyle}><div class="square" /></div>
    ${isArmed && !drag && html`<p class="hint">Drag across the part to watch</p>`}
  </div>`;
}

export function regionButton(camera) {
  const { isArmed, preview: { region } } = camera;
  const reset = () => setRegion(camera, WHOLE_FRAME, region);
  const arm = () => {
    camera.isArmed = !isArmed;
    redraw("live");
  };
  return isWholeFrame(region)
    ? html`<button class="quiet" aria-pressed=${!!isArmed} onClick=${arm}>Set region</button>`
    : html`<button class="quiet" onClick=${reset}>Whole picture</button>`;
}
