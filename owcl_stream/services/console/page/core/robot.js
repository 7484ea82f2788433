// What the page knows of the robot. It asks once a second, so it needs no connection to restore.

import { call } from "./api.js";
import { redraw, redrawSoon } from "./dom.js";

const EVERY_MS = 1000;
const LEFT_AFTER_MS = 20_000;
const PATIENCE_MS = 8000;

export const robot = {
  // Each is "connecting", "up", "down" (the process), "unreachable" (the server) or "locked".
  inference: "connecting",
  learner: "connecting",
  sources: [],
  headVersion: null,
  inboxVersion: null,
  visit: 0, // rises after each gap, as it may be another state that answers then
};

const listings = [];

/** Something that the learner lists. It is loaded again whenever `stamp()` gives a new value. */
export class Listing {
  value = null;
  error = null;
  askedAt = 0;
  #loaded;
  #isBusy = false;
  #restUntil = 0;

  /** `stamp` gives null while nobody needs it. A change of `drift` alone is followed at leisure. */
  constructor({ stamp, load, drift = () => "" }) {
    Object.assign(this, { stamp, load, drift });
    listings.push(this);
  }

  async refresh() {
    if (this.#isBusy || robot.learner !== "up" || this.stamp() === null) return;
    const now = {
      stamp: `${robot.visit} ${robot.headVersion} ${this.stamp()}`,
      drift: this.drift(),
    };
    const askedAt = performance.now();
    const isRested = now.drift !== this.#loaded?.drift && askedAt > this.#restUntil;
    if (now.stamp === this.#loaded?.stamp && !isRested) return;
    this.#isBusy = true;
    try {
      Object.assign(this, { value: await this.load(), error: null, askedAt });
    } catch (failure) {
      if (failure.isPassing) return;
      Object.assign(this, { value: null, error: failure.message });
    } finally {
      this.#isBusy = false;
    }
    this.#loaded = now;
    // The robot's processor is for inference: a listing gets a fiftieth of the time.
    this.#restUntil = askedAt + Math.min(50 * (performance.now() - askedAt), 10_000);
    redraw();
    this.refresh();
  }

  expire() {
    this.#loaded = null;
    this.refresh();
  }
}

export function refresh() {
  for (const listing of listings) listing.refresh();
  redraw();
}

export const classes = new Listing({ stamp: () => "", load: () => call("classes") });

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let usedAt = 0;
for (const type of ["pointerdown", "pointermove", "keydown", "wheel"]) {
  addEventListener(type, () => (usedAt = performance.now()), { passive: true });
}

/** A page that is left open asks half as often as one that is in use. */
export const leisure = () => (performance.now() - usedAt > LEFT_AFTER_MS ? 2 : 1);

/** A page that nobody can see costs the robot nothing. */
export async function whenVisible() {
  while (document.hidden) {
    await new Promise((seen) =>
      document.addEventListener("visibilitychange", seen, { once: true }),
    );
    robot.visit += 1;
  }
}

export function connect() {
  poll("inference", "sources", (reply) => ({ sources: reply.sources }));
  poll("learner", "versions", (reply) => ({
    headVersion: reply.head_version,
    inboxVersion: reply.inbox_version,
  }));
}

async function poll(process, type, read) {
  for (;;) {
    await whenVisible();
    const before = JSON.stringify([robot.inference, robot.learner, robot.headVersion]);
    try {
      Object.assign(robot, read(await call(type, {}, PATIENCE_MS)));
      if (process === "learner" && robot.learner !== "up") robot.visit += 1;
      robot[process] = "up";
    } catch ({ status }) {
      robot[process] = { 0: "unreachable", 401: "locked" }[status] ?? "down";
    }
    if (before === JSON.stringify([robot.inference, robot.learner, robot.headVersion])) {
      for (const listing of listings) listing.refresh();
      redrawSoon("top", "banners", "live");
    } else refresh();
    await sleep(EVERY_MS * leisure());
  }
}
