// The boxes over a camera's picture. They are buttons for the keyboard; pointer.js handles taps.

import { boxStyle, scaleBox, sizeOf, toFractions } from "../core/boxes.js";
import { html } from "../core/render.js";
import { userText } from "../core/widgets.js";
import { chooseObject } from "./choice.js";
import { placeLabels } from "./labels.js";
import { verdictName } from "./verdict.js";

const ARROW_STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export function boxesView(camera) {
  const { prediction } = camera.shown;
  const boxes = prediction.objects.map((object) => {
    const box = toFractions(object.box, prediction);
    const [width, height] = sizeOf(box);
    const isChosen = object.sighting === camera.choice?.sighting;
    return { object, box, area: width * height, isChosen };
  });
  const leftToRight = boxes.toSorted((a, b) => a.box[0] - b.box[0]);
  return html`
    <div class="boxes" role="group" aria-label="Objects in view" onKeyDown=${onArrowKey}>
      ${leftToRight.map((box, index) => boxView(camera, box, index))}
    </div>
    <div aria-hidden="true">${labelsView(boxes, camera.canvas)}</div>
  `;
}

function boxView(camera, { object, box, area, isChosen }, index) {
  const name = verdictName(object) + (object.zones.length ? `, in ${object.zones.join(", ")}` : "");
  const style = { ...boxStyle(box), zIndex: Math.round(1000 * (1 - area)) };
  return html`<button
    key=${object.sighting} class="box" style=${style} tabindex=${index ? -1 : 0}
    data-sighting=${object.sighting} data-status=${object.steady_status}
    aria-label=${name} title=${name} aria-pressed=${isChosen}
    onClick=${({ detail: clicks }) => clicks || chooseObject(camera, object)}
  />`;
}

function onArrowKey(event) {
  const step = ARROW_STEPS[event.key];
  if (!step) return;
  event.preventDefault();
  event.stopPropagation(); // the inbox uses these keys too
  const buttons = [...event.currentTarget.children];
  buttons.at((buttons.indexOf(event.target) + step) % buttons.length).focus();
}

/** The chosen object's label is placed first, and the rest in the same order in every frame. */
function labelsView(boxes, canvas) {
  if (!canvas) return null;
  const viewSize = [canvas.clientWidth, canvas.clientHeight];
  const byPriority = (a, b) =>
    b.isChosen - a.isChosen || a.object.sighting.localeCompare(b.object.sighting);
  const labels = boxes
    .filter(({ object }) => object.steady_status !== "ignored")
    .sort(byPriority)
    .map(({ object, box, isChosen }) => {
      return { object, isChosen, text: object.steady_label ?? "?", box: scaleBox(box, viewSize) };
    });
  const styles = placeLabels(labels, viewSize);
  return labels.map((label, index) => styles[index] && labelView(label, styles[index]));
}

function labelView({ object: { sighting, steady_status }, text, isChosen }, style) {
  return html`<span
    key=${sighting} class="box-label line" style=${style}
    data-sighting=${sighting} data-status=${steady_status} data-chosen=${isChosen}
  >${userText(text)}</span>`;
}
