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
