// The inbox's cards: their order, what is selected or left out, and the answers being sent.

import { call } from "../core/api.js";
import { moveFocusTo } from "../core/guard.js";
import { sendLesson } from "../core/lessons.js";
import { notify } from "../core/notices.js";
import { flushRedraws, redraw } from "../core/render.js";
import { Listing, robot } from "../core/robot.js";

const PAGE_SIZE = 12;
const IDLE_MS = 15_000; // the cards keep their order for this long after any input

let limit = PAGE_SIZE;
let displayed = [];

export const inbox = new Listing({
  key: () => limit,
  throttledKey: () => robot.inboxVersion,
  load: () => call("unknowns", { limit, sightings: displayed.map((card) => card.sightingIds[0]) }),
});

export const selected = new Set(); // keys of cards
export const tileLimits = new Map(); // by the key of a card that the operator has expanded
export const excludedViews = new Set();
const answeredAt = new Map(); // by sighting; a listing that was requested earlier still holds it
const keys = new Map(); // by sighting: the key of the card that it was last on
const positions = new Map(); // by key, so that a card returns to its position after an undo
let nextKey = 0;
let lastInputAt = -Infinity;
let idleTimer;
let returning = null; // after an undo: the sighting whose card gets the focus when it is back
addEventListener("hashchange", () => positions.clear());

const elementOf = ({ key }) => document.querySelector(`.group[data-key="${key}"]`);
const hasFocus = (card) => elementOf(card)?.contains(document.activeElement);
const isIdle = () => performance.now() - lastInputAt > IDLE_MS;

/** Whether the operator has begun an answer on this card. */
const isBeingAnswered = (card) =>
  selected.has(card.key) ||
  elementOf(card)?.querySelector("input")?.value ||
  card.views.some((view) => excludedViews.has(view));

export function showMore() {
  limit += PAGE_SIZE;
  inbox.refresh();
}

export function noteInput() {
  lastInputAt = performance.now();
  clearTimeout(idleTimer);
  idleTimer = setTimeout(() => redraw("pane"), IDLE_MS + 50);
}

/**
 * Returns the cards to show, the most seen first. The order is frozen while the operator works. A
 * card that has the focus or a begun answer stays, and keeps its pictures, whatever the inbox does.
 */
export function updateCards() {
  const groups = inbox.value.groups.map(withDisplayFields);
  const isAnswered = (id) => answeredAt.get(id) > inbox.requestedAt;
  const isOpen = (card) => !card.sightingIds.some(isAnswered);
  const isInUse = (card) => isBeingAnswered(card) || (hasFocus(card) && !canRenew(card, groups));
  const kept = displayed.filter((card) => isOpen(card) && isInUse(card));
  const taken = new Set(kept.map(({ key }) => key));
  const others = groups
    .filter((group) => isOpen(group) && !kept.some((card) => overlap(card, group)))
    .map((group) => ({ ...group, key: keyFor(group, taken) }));
  displayed = [...kept.map((card) => withNews(card, groups)), ...others];
  if (!kept.length && isIdle()) positions.clear();
  for (const { key } of displayed) if (!positions.has(key)) positions.set(key, positions.size);
  displayed.sort((a, b) => positions.get(a.key) - positions.get(b.key));
  for (const key of selected) if (!taken.has(key)) selected.delete(key);
  if (returning) queueMicrotask(focusReturnedCard);
  return displayed;
}

const overlap = (card, group) => card.sightingIds.some((id) => group.sightingIds.includes(id));

/** A focused card takes new pictures only while nobody is at work, and only if its key stays. */
function canRenew(card, groups) {
  const group = groups.find((group) => overlap(card, group));
  return isIdle() && group && keys.get(group.sightingIds[0]) === card.key;
}

/** A group's own id changes as it grows, so a card's key follows its sightings. */
function keyFor({ sightingIds }, taken) {
  const earlier = sightingIds.map((id) => keys.get(id)).find((key) => key && !taken.has(key));
  const key = earlier ?? String((nextKey += 1));
  taken.add(key);
  for (const id of sightingIds) keys.set(id, key);
  return key;
}

/** A kept card with its group's current suggestions, or with the reason why that group has left. */
function withNews(card, groups) {
  const group = groups.find((group) => overlap(card, group));
  const departure = !group && inbox.value.left[card.sightingIds[0]];
  const { suggestions, guesses } = group ?? card;
  return { ...card, suggestions, guesses, departure, isListed: !!group };
}

function withDisplayFields(group) {
  const sightings = group.sightings.toSorted((a, b) => a.first_seen - b.first_seen);
  return {
    ...group,
    sightings,
    sightingIds: sightings.map(({ id }) => id),
    // The group's own views are the most unlike ones, so that a wrongly grouped object is visible.
    views: [...new Set([...group.views, ...sightings.flatMap(({ views }) => views)])],
    sources: [...new Set(sightings.map(({ source }) => source))],
    firstSeen: sightings[0].first_seen,
    lastSeen: Math.max(...sightings.map(({ last_seen }) => last_seen)),
    isListed: true,
  };
}

export const selectedCards = () => displayed.filter((card) => selected.has(card.key));

/** Adds all the members to the set; or removes them, if it has them all. */
export function toggle(set, ...members) {
  const hasAll = members.every((member) => set.has(member));
  for (const member of members) hasAll ? set.delete(member) : set.add(member);
  redraw("pane");
}

/** `type` is "teach", "ignore", "mark_unknown" or "dismiss". */
export async function answer(cards, type, fields) {
  const sightings = cards.flatMap((card) => card.sightingIds);
  const allViews = cards.flatMap((card) => card.views);
  const views = allViews.filter((view) => !excludedViews.has(view));
  if (!views.length) return notify("failed", "Every view is left out. Take one back.");
  const split = cards
    .flatMap((card) => card.sightings)
    .filter((sighting) => sighting.views.some((view) => excludedViews.has(view)))
    .map((sighting) => sighting.id);
  const onLearned = () => {
    for (const view of allViews) excludedViews.delete(view);
    setAnswered(sightings, performance.now());
  };
  const onUndo = (receipt) => focusWhenBack(sightings[0], receipt);
  hideCards(cards, Infinity);
  const request = { sightings, views, split, ...fields };
  if (!(await sendLesson(type, request, { onLearned, onUndo }))) setAnswered(sightings, 0);
}

/** Removes a card whose group has left the inbox. */
export function closeCard(card) {
  for (const view of card.views) excludedViews.delete(view);
  hideCards([card], performance.now());
}

function setAnswered(sightings, time) {
  for (const id of sightings) answeredAt.set(id, time);
  if (time < Infinity) inbox.invalidate();
  redraw("pane");
}

/** Hides the cards before the learner replies, and moves the focus to the next card. */
function hideCards(cards, time) {
  const index = displayed.findIndex((card) => card.key === cards[0].key);
  const hadFocus = document.getElementById("pane").contains(document.activeElement);
  returning = null;
  setAnswered(cards.flatMap((card) => card.sightingIds), time);
  flushRedraws();
  const next = displayed[Math.min(index, displayed.length - 1)];
  if (hadFocus && next) moveFocusTo(elementOf(next));
}

/** No card has the focus in the meantime, so that a key cannot act on another one. */
async function focusWhenBack(sighting, receipt) {
  if (document.activeElement.closest(".group")) document.activeElement.blur();
  returning = null;
  if (!(await receipt)) return;
  returning = { sighting, since: performance.now() };
  inbox.invalidate();
}

function focusReturnedCard() {
  if (!returning || inbox.requestedAt < returning.since) return;
  const card = displayed.find(({ sightingIds }) => sightingIds.includes(returning.sighting));
  returning = null;
  if (!card || document.activeElement !== document.body) return;
  elementOf(card).scrollIntoView({ block: "nearest" });
  moveFocusTo(elementOf(card));
}
