// A camera's picture, and dragging across it to set the region.

import { h, redraw } from "../core/dom.js";
import { ask } from "../core/lessons.js";
import { notify } from "../core/notices.js";
import { paint } from "./cameras.js";

const WHOLE = [0, 0, 1, 1];
const LEAST_SIDE = 0.05; // anything smaller is a slip of the hand

const isWhole = (region) => region.every((share, at) => share === WHOLE[at]);

async function setRegion(camera, region, before) {
  if (!(await ask("set_region", { source: camera.source, region }))) return;
  camera.preview.region = region;
  const text = isWhole(region) ? "Looking at the whole picture" : "Looking at the new region";
  notify("done", text, before && ["Undo", () => setRegion(camera, before)]);
}

function pointOf({ clientX, clientY, currentTarget }) {
  const box = currentTarget.getBoundingClientRect();
  const shares = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  return shares.map((share) => Math.min(Math.max(share, 0), 1));
}

function regionOf({ from, to }) {
  const corner = from.map((share, axis) => Math.min(share, to[axis]));
  const size = from.map((share, axis) => Math.abs(share - to[axis]));
  return [...corner, ...size].map((share) => Math.floor(share * 1000) / 1000);
}

/** A finger draws only once "Set region" has been tapped, as it also scrolls the page. */
function dragging(camera) {
  const end = () => {
    camera.drag = null;
    redraw("live");
  };
  return {
    onpointerdown(event) {
      if (event.button || (event.pointerType === "touch" && !camera.isArmed)) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      camera.drag = { from: pointOf(event), to: pointOf(event) };
    },
    onpointermove(event) {
      if (!camera.drag) return;
      camera.drag.to = pointOf(event);
      redraw("live");
    },
    async onpointerup() {
      const region = camera.drag && regionOf(camera.drag);
      end();
      if (!region || Math.min(...region.slice(2)) < LEAST_SIDE) return;
      camera.isArmed = false;
      await setRegion(camera, region, camera.preview.region);
    },
    onpointercancel: end,
  };
}

export function pictureView(camera) {
  const [left, top, width, height] = camera.drag ? regionOf(camera.drag) : camera.preview.region;
  const made = (canvas) => paint(Object.assign(camera, { canvas }));
  return h(
    "div.view",
    {
      "--aspect": camera.picture.width / camera.picture.height,
      "data-armed": camera.isArmed,
      ...dragging(camera),
    },
    h("canvas", { role: "img", "aria-label": "What the camera sees", made }),
    h(
      "div.region",
      { "--left": left, "--top": top, "--width": width, "--height": height },
      h("div.square"),
    ),
    camera.isArmed && !camera.drag && h("p.hint", null, "Drag across the part to watch"),
  );
}

export function regionButton(camera) {
  const { region } = camera.preview;
  const arm = () => {
    camera.isArmed = !camera.isArmed;
    redraw("live");
  };
  return isWhole(region)
    ? h("button.quiet", { "aria-pressed": !!camera.isArmed, onclick: arm }, "Set region")
    : h("button.quiet", { onclick: () => setRegion(camera, WHOLE, region) }, "Whole picture");
}
