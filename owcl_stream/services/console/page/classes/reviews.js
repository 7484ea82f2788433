// Reviews of how well each class is learned. They are fetched one at a time, for visible classes.

import { call } from "../core/api.js";
import { html, redraw } from "../core/render.js";
import { learnerVersion, robot, sleep } from "../core/robot.js";
import { route } from "../core/route.js";

export const READINESS = {
  enough: { title: "Taught enough" },
  described: { title: "From words only", advice: "Five pictures will replace the words." },
  few_views: { title: "Needs more views", advice: "Teach five or more, from different sides." },
  one_sighting: {
    title: "Not tested yet",
    advice: "Teach it again an hour or more later, in another place or light.",
  },
  often_missed: { title: "Often missed", advice: "Teach more views, and check those that it has." },
};

const reviews = new Map(); // by label; an outdated review is shown until the new one arrives
let visibleLabels = [];
let isFetching = false;

export const reviewOf = (label) => reviews.get(label)?.review;

const isImprecise = (precision) => precision !== null && precision < 0.8;

/** A class's precision in use, with the count behind it. */
export function precisionView({ precision, reviewed }) {
  if (precision === null) return null;
  const text = `Right in ${Math.round(precision * reviewed)} of ${reviewed} checked`;
  return html`<p class=${isImprecise(precision) ? "warning" : "faint"}>
    ${text} (${Math.round(100 * precision)}%)
  </p>`;
}

const WEAKNESS = { enough: 0, one_sighting: 1, described: 2, few_views: 3, often_missed: 5 };

/** A class that gives wrong results is weaker than one that only needs more teaching. */
export function weakness({ name, precision }) {
  const review = reviewOf(name);
  if (!review) return -1;
  const missed = review.held_out ? 1 - review.recognised / review.held_out : 0;
  const isConfused = review.confused_with || review.suspects.length || isImprecise(precision);
  return Math.max(WEAKNESS[review.readiness], isConfused ? 4 : 0) + missed / 2;
}

export function requestReviews(labels) {
  visibleLabels = labels;
  if (!isFetching) fetchOutdated();
}

const nextOutdated = () =>
  visibleLabels.find((label) => reviews.get(label)?.version !== learnerVersion());

async function fetchOutdated() {
  isFetching = true;
  let drawnAt = performance.now();
  while (route().tab === "classes" && robot.learner === "up" && nextOutdated()) {
    const [label, version] = [nextOutdated(), learnerVersion()];
    try {
      reviews.set(label, { version, review: await call("review", { label }) });
    } catch (error) {
      if (error.canRetry) await sleep(1000);
      else reviews.set(label, { version }); // the class has just been renamed or forgotten
    }
    if (!nextOutdated() || performance.now() - drawnAt > 300) {
      drawnAt = performance.now();
      redraw("pane");
    }
  }
  isFetching = false;
}

export function readinessView(review) {
  const text = review ? READINESS[review.readiness].title : "Checking…";
  return html`<span class="pill" data-readiness=${review?.readiness}>${text}</span>`;
}
