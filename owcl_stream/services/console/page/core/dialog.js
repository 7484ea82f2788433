// The modal dialog. It opens at once, on the operator's own action, and never when a reply arrives:
// a late reply can then neither replace another dialog nor take the focus.

import { flushRedraws, html, redraw } from "./render.js";
import { closeButton } from "./widgets.js";

const element = document.getElementById("dialog");
let current = null;

element.addEventListener("close", () => element.open || forget());

function forget() {
  const closed = current;
  current = null;
  closed?.onClose?.();
  redraw("dialog");
}

/** Returns a function that closes this dialog, if it is still the open one. */
export function openDialog(title, bodyView, onClose) {
  forget();
  const dialog = (current = { title, bodyView, onClose, key: Math.random() });
  flushRedraws();
  if (!element.open) element.showModal();
  element.querySelector("[autofocus]")?.select?.();
  return () => current === dialog && closeDialog();
}

export function closeDialog() {
  element.close();
  forget();
}

/** Returns a view for a dialog: `view` of what `load` resolves to, or the failure. */
export function whenLoaded(load, view) {
  let state;
  const start = async () => {
    state = {};
    redraw("dialog");
    state = await load().then((value) => ({ value }), (error) => ({ error }));
    redraw("dialog");
  };
  start();
  return () => {
    if (state.value) return view(state.value);
    if (!state.error) return html`<p class="empty loading">Loading…</p>`;
    return html`<div class="empty loading">
      <p class="warning" role="alert">${state.error.message}</p>
      ${state.error.canRetry && html`<button onClick=${start}>Try again</button>`}
    </div>`;
  };
}

export function dialogView() {
  if (!current) return null;
  return html`<div key=${current.key}>
    <div class="row title">
      <h2 id="dialog-title" class="grow">${current.title}</h2>
      ${closeButton("Close", closeDialog)}
    </div>
    ${current.bodyView()}
  </div>`;
}
