// The page's copy of the robot's status. It is polled, so there is no connection to restore.

import { call } from "./api.js";
import { redraw, redrawLazily } from "./render.js";

const POLL_INTERVAL_MS = 1000;
const POLL_TIMEOUT_MS = 8000;
const IDLE_AFTER_MS = 20_000;

export const robot = {
  // Each is "connecting", "up", "down" (the process), "unreachable" (the server) or "locked".
  inference: "connecting",
  learner: "connecting",
  sources: [],
  headVersion: null,
  inboxVersion: null,
  seenVersion: null,
  epoch: 0, // increases after each gap in polling, as a different state may be served by then
};

/** Changes whenever what was loaded from the learner may be out of date. */
export const learnerVersion = () => `${robot.epoch} ${robot.headVersion}`;

const listings = [];

/** A cached reply of the learner. It is loaded again when the head or its `key()` changes. */
export class Listing {
  value = null;
  error = null;
  requestedAt = 0;
  #loaded;
  #isLoading = false;
  #invalidations = 0;
  #throttledUntil = 0;

  /** `key()` is null while it is not needed. A change of `throttledKey()` reloads it less often. */
  constructor({ key, load, throttledKey = () => "", version = learnerVersion }) {
    Object.assign(this, { key, load, throttledKey, version });
    listings.push(this);
  }

  async refresh() {
    if (this.#isLoading || robot.learner !== "up" || this.key() === null) return;
    const key = `${this.version()} ${this.#invalidations} ${this.key()}`;
    const current = { key, throttledKey: this.throttledKey() };
    const now = performance.now();
    const isDue = current.throttledKey !== this.#loaded?.throttledKey && now > this.#throttledUntil;
    if (current.key === this.#loaded?.key && !isDue) return;
    this.#isLoading = true;
    try {
      Object.assign(this, { value: await this.load(), error: null, requestedAt: now });
    } catch (error) {
      if (error.canRetry) return;
      Object.assign(this, { value: null, error: error.message });
    } finally {
      this.#isLoading = false;
    }
    this.#loaded = current;
    // Inference needs the robot's processor, so throttled reloads get 2% of the time.
    this.#throttledUntil = now + Math.min(50 * (performance.now() - now), 10_000);
    redraw();
    this.refresh();
  }

  /** Loads it again; also after a load that is under way, as that reply may be out of date. */
  invalidate() {
    this.#invalidations += 1;
    this.refresh();
  }
}

export function refresh() {
  for (const listing of listings) listing.refresh();
  redraw();
}

export const classes = new Listing({ key: () => "", load: () => call("classes") });

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let lastInputAt = 0;
for (const type of ["pointerdown", "pointermove", "keydown", "wheel"]) {
  addEventListener(type, () => (lastInputAt = performance.now()), { passive: true });
}

/** The factor for polling intervals: an idle page polls half as often as a page in use. */
export const idleSlowdown = () => (performance.now() - lastInputAt > IDLE_AFTER_MS ? 2 : 1);

/** Polling loops wait here, so that a hidden page sends no requests. */
export async function whenVisible() {
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
    robot.epoch += 1;
  }
}

export function startPolling() {
  // A verdict grows old without any reply, also while the page is hidden or the device sleeps.
  document.addEventListener("visibilitychange", () => redraw("live"));
  setInterval(() => document.hidden || redrawLazily("live"), POLL_INTERVAL_MS);
  poll("inference", "sources", (reply) => ({ sources: reply.sources }));
  poll("learner", "versions", (reply) => ({
    headVersion: reply.head_version,
    inboxVersion: reply.inbox_version,
    seenVersion: reply.seen_version,
  }));
}

async function poll(process, type, toFields) {
  const summary = () => `${robot.inference} ${robot.learner} ${robot.headVersion}`;
  for (;;) {
    await whenVisible();
    const before = summary();
    try {
      Object.assign(robot, toFields(await call(type, {}, POLL_TIMEOUT_MS)));
      if (process === "learner" && robot.learner !== "up") robot.epoch += 1;
      robot[process] = "up";
    } catch ({ status }) {
      robot[process] = { 0: "unreachable", 401: "locked" }[status] ?? "down";
    }
    if (before === summary()) {
      for (const listing of listings) listing.refresh();
      redrawLazily("top", "banners", "live");
    } else refresh();
    await sleep(POLL_INTERVAL_MS * idleSlowdown());
  }
}
