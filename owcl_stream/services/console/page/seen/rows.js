// The past sightings that are shown. Rows keep their places and pictures until the operator asks
// for newer ones; only what is known about them is renewed.

import { call } from "../core/api.js";
import { sendLesson } from "../core/lessons.js";
import { Listing, robot } from "../core/robot.js";
import { route, urlFields } from "../core/route.js";

const PAGE_SIZE = 20;
const TEXT_FIELDS = ["text", "label", "called", "status", "source", "zone", "cursor"];
const TIME_FIELDS = ["since", "until"];
const BADGE_INTERVAL_MS = 60_000;

export const isReview = () => urlFields().has("review");

/** The request for the list that the URL names. */
function query() {
  if (isReview()) return ["to_review", {}];
  const fields = { limit: PAGE_SIZE };
  for (const [name, value] of urlFields()) {
    if (value && TEXT_FIELDS.includes(name)) fields[name] = value;
    if (value && TIME_FIELDS.includes(name)) fields[name] = new Date(value).getTime() / 1000;
  }
  if (fields.until) fields.until += 60; // to the end of the chosen minute
  return ["seen", fields];
}

let shown = null; // the first reply to the current query
addEventListener("hashchange", () => showLatest());

export const listing = new Listing({
  key: () => (route().tab === "seen" ? location.hash : null),
  throttledKey: () => robot.seenVersion,
  async load() {
    const [hash, earlier] = [location.hash, shown];
    const [type, fields] = query();
    const latest = await call(type, fields);
    if (type === "to_review") toReview.value = latest;
    if (earlier?.hash !== hash || !earlier.sightings.length) {
      return (shown = { ...latest, hash, newer: 0 });
    }
    const ids = earlier.sightings.map(({ id }) => id);
    const { sightings: current } = await call("seen", { ids, limit: ids.length });
    const sightings = earlier.sightings.map((row) => renewed(row, current));
    const isShown = ({ id, views }) =>
      sightings.some((row) => row.id === id && (row.views.length || !views.length));
    return { ...earlier, sightings, newer: latest.sightings.filter((row) => !isShown(row)).length };
  },
});

/** The record replaces the views of a sighting that is in view, so a row can lose them all. */
function renewed(row, current) {
  const { views, scene, box, reason, similar } = row;
  const now = current.find(({ id }) => id === row.id);
  const kept = views.filter((view) => now?.views.includes(view));
  return { ...(now ?? row), views: kept, scene, box, reason, similar };
}

export function showLatest() {
  shown = null;
  listing.invalidate();
}

/** For the tab's badge. Finding these costs the robot some time, so lessons do not reload it. */
export const toReview = new Listing({
  version: () => robot.epoch,
  key: () => Math.floor(Date.now() / BADGE_INTERVAL_MS),
  load: () => call("to_review"),
});

/** `type` is "teach", "ignore", "mark_unknown" or "dismiss". */
export async function answer({ id, views }, type, fields) {
  const onLearned = () => isReview() || toReview.invalidate();
  const receipt = await sendLesson(type, { recorded: [id], views, ...fields }, { onLearned });
  if (!receipt) listing.invalidate(); // its views may have been replaced
}
