// Taps and drags on a camera's picture. The picture stands still from the press to the release, so
// that both mean the frame that the operator saw.

import { scaleBox, sizeOf, toFractions } from "../core/boxes.js";
import { redraw } from "../core/render.js";
import { chooseDrawn, chooseObject } from "./choice.js";
import { setDraggedRegion } from "./region.js";

const MIN_DRAG_PX = 10; // a shorter movement is a tap
const MIN_TARGET_PX = 28; // a smaller box takes taps as if it had this size

export function draggedBox({ from, to }) {
  const corner = (pick) => from.map((fraction, axis) => pick(fraction, to[axis]));
  return [...corner(Math.min), ...corner(Math.max)];
}

/** A finger also scrolls the page, so it drags only after a tap on a tool's button. */
export function pointerHandlers(camera) {
  const endPress = () => {
    const { press } = camera;
    camera.press = null;
    redraw("live");
    return press;
  };
  return {
    onPointerDown(event) {
      if (event.button || !event.isPrimary) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      const { width, height } = event.currentTarget.getBoundingClientRect();
      // Not the event's target: for a finger, the browser moves that to a nearby button.
      const element = document.elementFromPoint(event.clientX, event.clientY);
      const mouseTool = camera.preview.whole_frame ? "region" : "box";
      camera.press = {
        from: pointOf(event),
        to: pointOf(event),
        viewSize: [width, height],
        tool: camera.tool ?? (event.pointerType === "touch" ? null : mouseTool),
        label: element?.closest(".box-label")?.dataset.sighting,
      };
    },
    onPointerMove(event) {
      const { press } = camera;
      if (!press?.tool || !event.isPrimary) return;
      press.to = pointOf(event);
      press.isDrag ||= Math.max(...draggedSizePx(press)) >= MIN_DRAG_PX;
      redraw("live");
    },
    onPointerUp(event) {
      const press = event.isPrimary && endPress();
      if (press) finishPress(camera, press);
    },
    onPointerCancel: endPress,
    onLostPointerCapture: (event) => event.target === event.currentTarget && endPress(),
    onMouseDown: (event) => event.preventDefault(), // the focus goes to the name field instead
  };
}

function finishPress(camera, press) {
  const { prediction } = camera.shown;
  if (!press.isDrag) {
    const object = !camera.preview.whole_frame && pressedObject(prediction, press);
    if (object) chooseObject(camera, object);
  } else if (Math.min(...draggedSizePx(press)) >= MIN_DRAG_PX) {
    finishDrag(camera, press.tool, draggedBox(press));
  }
}

/** `box` is in fractions of the picture. */
export function finishDrag(camera, tool, box) {
  const { width, height } = camera.shown.prediction;
  if (tool === "region") setDraggedRegion(camera, box);
  else chooseDrawn(camera, scaleBox(box, [width, height]));
}

/** The object whose label was pressed, or else the smallest one under the pointer. */
function pressedObject(prediction, { from, viewSize, label }) {
  if (label) return prediction.objects.find(({ sighting }) => sighting === label);
  const [x, y] = scaleBox(from, viewSize);
  const hits = prediction.objects.flatMap((object) => {
    const box = scaleBox(toFractions(object.box, prediction), viewSize);
    const [width, height] = sizeOf(box).map((side) => Math.max(side, MIN_TARGET_PX));
    const [dx, dy] = [x - (box[0] + box[2]) / 2, y - (box[1] + box[3]) / 2];
    const isHit = Math.abs(dx) <= width / 2 && Math.abs(dy) <= height / 2;
    return isHit ? { object, area: width * height, distance: Math.hypot(dx, dy) } : [];
  });
  return hits.sort((a, b) => a.area - b.area || a.distance - b.distance)[0]?.object;
}

const draggedSizePx = (press) => sizeOf(scaleBox(draggedBox(press), press.viewSize));

function pointOf({ clientX, clientY, currentTarget }) {
  const view = currentTarget.getBoundingClientRect();
  const fractions = [(clientX - view.left) / view.width, (clientY - view.top) / view.height];
  return fractions.map((fraction) => Math.min(Math.max(fraction, 0), 1));
}
