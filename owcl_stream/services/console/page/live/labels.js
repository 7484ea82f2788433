// Placing the labels of boxes so that none covers another. Sizes are in CSS pixels.

import { overlap } from "../core/boxes.js";

// These match `.box-label` in boxes.css.
const FONT = "600 12px Inter, system-ui, sans-serif";
const HEIGHT = 16;
const PADDING = 4;

const MAX_WIDTH = 140;
const SHORT_WIDTH = 48; // for a name that fits nowhere in full

const context = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });

/** Returns a function that gives the next label's style, or null if there is no room for it. */
export function labelPlacer([viewWidth, viewHeight]) {
  const taken = [];
  return (text, [x0, y0, x1, y1]) => {
    const textWidth = Math.ceil(context.measureText(text).width) + 2 * PADDING;
    for (const limit of [MAX_WIDTH, SHORT_WIDTH]) {
      const width = Math.min(textWidth, limit);
      for (const x of [x0, x1 - width]) {
        const left = Math.max(0, Math.min(x, viewWidth - width));
        for (const top of [y0 - HEIGHT, y0, y1 - HEIGHT, y1]) {
          const label = [left, top, left + width, top + HEIGHT];
          const isInView = top >= 0 && top + HEIGHT <= viewHeight;
          if (!isInView || taken.some((other) => overlap(label, other))) continue;
          taken.push(label);
          return { left: `${left}px`, top: `${top}px`, width: `${width}px` };
        }
      }
    }
    return null;
  };
}
