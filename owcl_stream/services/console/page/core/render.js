// Rendering with Preact. The page has a few parts, and each has a view: a function that reads the
// modules' state and returns an `html` template. Code that changes the state calls `redraw`.
//
// Unlike HTML, htm drops the white space around a line break, and needs every tag closed.

import htm from "../vendor/htm.module.js";
import { h, render } from "../vendor/preact.module.js";
import { guardChanges } from "./guard.js";

export const html = htm.bind(h);

const LAZY_REDRAW_MS = 600;
const views = new Map(); // by the id of the part's element
const outdated = new Set(); // ids of parts
let timer;

export function mount(id, view) {
  views.set(id, view);
}

/** Renders these parts, or all parts, as soon as the running code has finished. */
export function redraw(...ids) {
  queueMicrotask(flushRedraws);
  for (const id of ids.length ? ids : views.keys()) outdated.add(id);
}

/** Renders these parts with the next redraw, or after a delay, so the browser paints less often. */
export function redrawLazily(...ids) {
  timer ??= setTimeout(flushRedraws, LAZY_REDRAW_MS);
  for (const id of ids) outdated.add(id);
}

export function flushRedraws() {
  timer = clearTimeout(timer);
  const focused = document.activeElement;
  const ids = [...outdated];
  outdated.clear();
  const renderAll = () => {
    for (const id of ids) render(views.get(id)(), document.getElementById(id));
  };
  // The cameras are redrawn many times a second, and their buttons have fixed places.
  if (ids.every((id) => id === "live")) renderAll();
  else guardChanges(renderAll);
  // An element loses the focus when it is moved within its list.
  if (document.activeElement === document.body) focused?.focus({ preventScroll: true });
}
