// The inbox's state: its groups in display order, what is selected, and the answers being sent.

import { call } from "../core/api.js";
import { sendLesson } from "../core/lessons.js";
import { notify } from "../core/notices.js";
import { flushRedraws, redraw } from "../core/render.js";
import { Listing, robot } from "../core/robot.js";

const PAGE_SIZE = 12;
const REORDER_DELAY_MS = 15_000; // the cards keep their order for this long after any input
const INPUT_GUARD_MS = 400; // input this soon after a card changes may be meant for the old card

let limit = PAGE_SIZE;
export const inbox = new Listing({
  key: () => limit,
  throttledKey: () => robot.inboxVersion,
  load: () => call("unknowns", { limit }),
});

export const selected = new Set(); // keys of groups
export const tileLimits = new Map(); // by the key of a group that the operator has expanded
export const excludedViews = new Set();
const answeredAt = new Map(); // by sighting; a listing that was requested earlier still holds it
const positions = new Map(); // by key, so that a group returns to its position after an undo
const lastChanges = new Map(); // each card's position and suggestions, and when they last changed
let displayed = [];
let lastInputAt = -Infinity;
let reorderTimer;
addEventListener("hashchange", () => positions.clear());

export function showMore() {
  limit += PAGE_SIZE;
  inbox.refresh();
}

export function noteInput() {
  lastInputAt = performance.now();
  clearTimeout(reorderTimer);
  reorderTimer = setTimeout(() => redraw("pane"), REORDER_DELAY_MS + 50);
}

/**
 * Returns the groups to show, the most seen first. The order is frozen while the operator works,
 * and the groups' contents are frozen too while a name is being typed.
 */
export function updateGroups() {
  const focusedCard = document.activeElement?.closest(".group");
  const focusedIndex = displayed.findIndex((group) => group.key === focusedCard?.dataset.key);
  const isTyping = document.activeElement?.matches(".group input") && document.activeElement.value;
  if (!isTyping) {
    if (!selected.size && performance.now() - lastInputAt > REORDER_DELAY_MS) positions.clear();
    displayed = inbox.value.groups.map(withDisplayFields);
    for (const { key } of displayed) if (!positions.has(key)) positions.set(key, positions.size);
    displayed.sort((a, b) => positions.get(a.key) - positions.get(b.key));
  }
  const isAnswered = (sighting) => answeredAt.get(sighting) > inbox.requestedAt;
  displayed = displayed.filter((group) => !group.sightingIds.some(isAnswered));
  for (const key of selected) if (!groupByKey(key)) selected.delete(key);
  if (focusedIndex >= 0 && !groupByKey(focusedCard.dataset.key)) {
    queueMicrotask(() => focusCard(focusedIndex));
  }
  for (const [index, group] of displayed.entries()) {
    group.justMoved = justChanged(`${group.key} position`, index);
    const names = JSON.stringify([group.suggestions, group.guesses]);
    group.justChanged = justChanged(`${group.key} suggestions`, names);
  }
  return displayed;
}

function justChanged(name, value) {
  if (lastChanges.get(name)?.value !== value) {
    const isBeforeAnyInput = !lastChanges.has(name) && lastInputAt < 0;
    lastChanges.set(name, { value, time: isBeforeAnyInput ? -Infinity : performance.now() });
    setTimeout(() => redraw("pane"), INPUT_GUARD_MS + 10);
  }
  return performance.now() - lastChanges.get(name).time < INPUT_GUARD_MS;
}

function focusCard(index) {
  const cards = document.querySelectorAll(".group");
  cards[Math.min(index, cards.length - 1)]?.focus({ preventScroll: true });
}

function withDisplayFields(group) {
  const sightings = group.sightings.toSorted((a, b) => a.first_seen - b.first_seen);
  const ranked = sightings.flatMap(({ views }) => views.map((view, rank) => ({ view, rank })));
  return {
    ...group,
    sightings,
    key: sightings[0].id, // the group's own id changes as it grows
    sightingIds: sightings.map(({ id }) => id),
    // The first view of each sighting comes first, so that a wrongly grouped object is visible.
    views: [...new Set(ranked.sort((a, b) => a.rank - b.rank).map(({ view }) => view))],
    sources: [...new Set(sightings.map(({ source }) => source))],
    firstSeen: sightings[0].first_seen,
    lastSeen: Math.max(...sightings.map(({ last_seen }) => last_seen)),
  };
}

const groupByKey = (key) => displayed.find((group) => group.key === key);
export const selectedGroups = () => displayed.filter((group) => selected.has(group.key));

export function toggle(set, member) {
  if (!set.delete(member)) set.add(member);
  redraw("pane");
}

/** `type` is "teach", "ignore", "mark_unknown" or "dismiss". */
export async function answer(groups, type, fields) {
  const sightings = groups.flatMap((group) => group.sightingIds);
  const allViews = groups.flatMap((group) => group.views);
  const views = allViews.filter((view) => !excludedViews.has(view));
  if (!views.length) return notify("failed", "Every view is left out. Take one back.");
  const split = groups
    .flatMap((group) => group.sightings)
    .filter((sighting) => sighting.views.some((view) => excludedViews.has(view)))
    .map((sighting) => sighting.id);
  hideCards(groups, sightings);
  const receipt = await sendLesson(type, { sightings, views, split, ...fields });
  if (receipt) for (const view of allViews) excludedViews.delete(view);
  for (const id of sightings) answeredAt.set(id, receipt ? performance.now() : 0);
  inbox.invalidate();
  redraw("pane");
}

/** Hides the cards before the learner replies, and moves the focus to the next card. */
function hideCards(groups, sightings) {
  const index = displayed.findIndex((group) => group.key === groups[0].key);
  const hadFocus = document.getElementById("pane").contains(document.activeElement);
  for (const id of sightings) answeredAt.set(id, Infinity);
  redraw("pane");
  flushRedraws();
  if (hadFocus) focusCard(index);
}
