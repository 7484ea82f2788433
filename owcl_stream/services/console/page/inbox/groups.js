// The groups that wait, as the operator has arranged them, and the answers to them.

import { call } from "../core/api.js";
import { draw, redraw } from "../core/dom.js";
import { give } from "../core/lessons.js";
import { notify } from "../core/notices.js";
import { Listing, robot } from "../core/robot.js";

const PAGE = 12;
const HANDS_OFF_MS = 15_000;
const SETTLING_MS = 400; // in which a tap or a key may still be meant for what was there before

let limit = PAGE;
export const inbox = new Listing({
  stamp: () => limit,
  drift: () => robot.inboxVersion,
  load: () => call("unknowns", { limit }),
});

export const selected = new Set(); // of groups' keys
export const unfolded = new Map(); // from a group's key to the number of views that it shows
export const leftOut = new Set(); // of views
const answeredAt = new Map(); // by sighting; a listing that was asked for earlier still has it
const places = new Map(); // by key, so that a group whose lesson is undone returns to its own
let arranged = [];
let touchedAt = -Infinity;
const looks = new Map(); // each card's place and suggestions, and when they last changed
addEventListener("hashchange", () => places.clear());

export function showMore() {
  limit += PAGE;
  inbox.refresh();
}

export function touch() {
  touchedAt = performance.now();
  clearTimeout(touch.timer);
  touch.timer = setTimeout(() => redraw("pane"), HANDS_OFF_MS + 50);
}

/** The most seen first; but no card moves under a hand, and none changes while it is being named. */
export function groups() {
  const focused = document.activeElement?.closest(".group");
  const place = arranged.findIndex((group) => group.key === focused?.dataset.key);
  const isNaming = document.activeElement?.matches(".group input") && document.activeElement.value;
  if (!isNaming) {
    if (!selected.size && performance.now() - touchedAt > HANDS_OFF_MS) places.clear();
    arranged = inbox.value.groups.map(describe);
    for (const { key } of arranged) if (!places.has(key)) places.set(key, places.size);
    arranged.sort((a, b) => places.get(a.key) - places.get(b.key));
  }
  arranged = arranged.filter(
    (group) => !group.ids.some((id) => answeredAt.get(id) > inbox.askedAt),
  );
  for (const key of selected) if (!arranged.some((one) => one.key === key)) selected.delete(key);
  if (place >= 0 && !groupOf(focused)) queueMicrotask(() => focusCard(place));
  arranged.forEach(noteMovement);
  return arranged;
}

function noteMovement(group, place) {
  group.hasMoved = isSettling(`${group.key} place`, place);
  group.hasChanged = isSettling(`${group.key} suggestions`, JSON.stringify(group.suggestions));
}

function isSettling(what, look) {
  if (looks.get(what)?.look !== look) {
    const isNew = !looks.has(what) && touchedAt < 0; // to a page that nobody has touched
    looks.set(what, { look, since: isNew ? -Infinity : performance.now() });
    setTimeout(() => redraw("pane"), SETTLING_MS + 10);
  }
  return performance.now() - looks.get(what).since < SETTLING_MS;
}

function focusCard(place) {
  const cards = document.querySelectorAll(".group");
  cards[Math.min(place, cards.length - 1)]?.focus({ preventScroll: true });
}

function describe(group) {
  const sightings = group.sightings.toSorted((a, b) => a.first_seen - b.first_seen);
  const turns = sightings.flatMap(({ views }) => views.map((view, turn) => ({ view, turn })));
  return {
    ...group,
    key: sightings[0].id, // the group's own id changes as it grows
    ids: sightings.map((one) => one.id),
    // One of each sighting first, so that a stranger in the group shows.
    views: [...new Set(turns.sort((a, b) => a.turn - b.turn).map((one) => one.view))],
    sources: [...new Set(sightings.map((one) => one.source))],
    firstSeen: sightings[0].first_seen,
    lastSeen: Math.max(...sightings.map((one) => one.last_seen)),
  };
}

export const groupOf = (card) => arranged.find((group) => group.key === card.dataset.key);
export const selection = () => arranged.filter((group) => selected.has(group.key));

export function toggle(set, member) {
  if (!set.delete(member)) set.add(member);
  redraw("pane");
}

/** `type` is "teach", "ignore", "mark_unknown" or "dismiss". */
export async function answer(chosen, type, fields) {
  const sightings = chosen.flatMap((group) => group.ids);
  const shown = chosen.flatMap((group) => group.views);
  const views = shown.filter((view) => !leftOut.has(view));
  if (!views.length) return notify("failed", "Every view is left out. Take one back.");
  const split = chosen
    .flatMap((group) => group.sightings)
    .filter((sighting) => sighting.views.some((view) => leftOut.has(view)))
    .map((sighting) => sighting.id);
  hide(chosen, sightings);
  const reply = await give(type, { sightings, views, split, ...fields });
  if (reply) for (const view of shown) leftOut.delete(view);
  for (const id of sightings) answeredAt.set(id, reply ? performance.now() : 0);
  inbox.expire();
  redraw("pane");
}

/** The cards go at once, and the keyboard moves on to the next. */
function hide(chosen, sightings) {
  const place = arranged.findIndex((group) => group.key === chosen[0].key);
  const hadFocus = document.getElementById("pane").contains(document.activeElement);
  for (const id of sightings) answeredAt.set(id, Infinity);
  redraw("pane");
  draw();
  if (hadFocus) focusCard(place);
}
