// Placing the labels of boxes so that none covers another. Sizes are in CSS pixels.

import { overlap } from "../core/boxes.js";

// These match `.box-label` in boxes.css.
const FONT = "600 12px Inter, system-ui, sans-serif";
const HEIGHT = 16;
const PADDING = 4;

// Every label gets the first width before any gets the next, so a long name takes no other's room.
const WIDTH_LIMITS = [48, 80, 140];

const context = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });

/** Takes each label's `text` and `box`. Returns its style, or null if there is no room for it. */
export function placeLabels(labels, viewSize) {
  const places = labels.map(() => null);
  const widths = labels.map(({ text }) => Math.ceil(context.measureText(text).width) + 2 * PADDING);
  for (const limit of WIDTH_LIMITS) {
    for (const [index, { box }] of labels.entries()) {
      const others = places.filter((place, other) => place && other !== index);
      const isFree = (place) => !others.some((other) => overlap(place, other));
      const width = Math.min(widths[index], limit);
      places[index] = candidates(box, width, viewSize).find(isFree) ?? places[index];
    }
  }
  return places.map(
    (place) =>
      place && { left: `${place[0]}px`, top: `${place[1]}px`, width: `${place[2] - place[0]}px` },
  );
}

/** The places at a box's corners that are within the view, the preferred one first. */
function candidates([x0, y0, x1, y1], width, [viewWidth, viewHeight]) {
  const lefts = [x0, x1 - width].map((left) => Math.max(0, Math.min(left, viewWidth - width)));
  return [y0 - HEIGHT, y0, y1 - HEIGHT, y1]
    .filter((top) => top >= 0 && top + HEIGHT <= viewHeight)
    .flatMap((top) => lefts.map((left) => [left, top, left + width, top + HEIGHT]));
}
