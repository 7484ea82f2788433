// How well each class is known. Classes are reviewed one by one, and only while they are in view.

import { call } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { robot, sleep } from "../core/robot.js";
import { route } from "../core/route.js";

export const READINESS = {
  enough: ["Taught enough", ""],
  few_views: ["Needs more views", "Teach five or more, from different sides."],
  one_sighting: ["Shown only once", "Show it again, in another place or light."],
  often_missed: ["Often missed", "Teach more views, and check those that it has."],
};

const reviews = new Map(); // by label; an outdated one stands until the next has come
let wanted = [];
let isWorking = false;

const stamp = () => `${robot.visit} ${robot.headVersion}`;

export const reviewOf = (label) => reviews.get(label)?.review;

export function wantReviews(labels) {
  wanted = labels;
  if (!isWorking) work();
}

async function work() {
  isWorking = true;
  let drawnAt = performance.now();
  let label;
  const next = () => wanted.find((one) => reviews.get(one)?.stamp !== stamp());
  while (route().tab === "classes" && robot.learner === "up" && (label = next()) !== undefined) {
    const entry = { stamp: stamp() };
    try {
      reviews.set(label, { ...entry, review: await call("review", { label }) });
    } catch (failure) {
      if (failure.isPassing) await sleep(1000);
      else reviews.set(label, entry); // it has just been renamed or forgotten
    }
    if (next() === undefined || performance.now() - drawnAt > 300) {
      drawnAt = performance.now();
      redraw("pane");
    }
  }
  isWorking = false;
}

export function readinessView(review) {
  const text = review ? READINESS[review.readiness][0] : "Checking…";
  return h("span.pill", { "data-readiness": review?.readiness }, text);
}
