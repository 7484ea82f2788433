// The keyboard's equivalent of a drag: an outline over the picture, which the arrow keys move.

import { boxStyle } from "../core/boxes.js";
import { flushRedraws, html, redraw } from "../core/render.js";
import { finishDrag } from "./pointer.js";

export const OUTLINE_HINT = "Arrows move it, and resize it with Shift. Enter takes it.";
const STEP = 0.025; // of the picture
const MIN_SIDE = 3 * STEP;
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, -1], ArrowDown: [1, 1] };

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function startOutline(camera, opener) {
  camera.outline = { box: [0.4, 0.4, 0.6, 0.6], opener };
  redraw("live");
  flushRedraws();
  opener.closest(".camera").querySelector(".drawn").focus();
}

export function outlineView(camera) {
  const { tool, outline: { box, opener } } = camera;
  const end = () => {
    camera.outline = null;
    redraw("live");
  };
  const onKeyDown = (event) => {
    if (event.key in ARROWS) adjust(box, ...ARROWS[event.key], event.shiftKey);
    else if (["Enter", "Escape"].includes(event.key)) {
      if (event.repeat) return;
      camera.tool = null;
      opener.focus();
      if (event.key === "Enter") finishDrag(camera, tool, box);
    } else return;
    event.preventDefault();
    event.stopPropagation(); // the inbox uses these keys too
    redraw("live");
  };
  return html`<div
    key="outline" class="drawn" style=${boxStyle(box)} tabindex="0" role="application"
    aria-label=${OUTLINE_HINT} onKeyDown=${onKeyDown} onBlur=${end}
  />`;
}

/** Moves the box along an axis; or to resize it, only its right or bottom edge. */
function adjust(box, axis, direction, isResize) {
  const [start, end] = [box[axis], box[axis + 2]];
  const shift = clamp(direction * STEP, isResize ? start + MIN_SIDE - end : -start, 1 - end);
  if (!isResize) box[axis] += shift;
  box[axis + 2] += shift;
}
