// Small elements that several views use.

import { html, redraw } from "./render.js";
import { robot } from "./robot.js";

/** Give an initial text as `defaultValue`: with `value`, each redraw would erase what was typed. */
export function nameField(label, props) {
  // The list of names is attached only on focus, as it is slow on many fields at once.
  const onFocus = ({ target }) => target.setAttribute("list", "names");
  return html`<input
    name="label" aria-label=${label} placeholder=${label} list="no-names" maxlength="100" dir="auto"
    autocomplete="off" autocapitalize="none" enterkeyhint="done" onFocus=${onFocus} ...${props}
  />`;
}

/** A form in one row. `onSubmit` gets the trimmed value of its first field, and the form. */
export function rowForm(onSubmit, ...children) {
  const submit = (event) => {
    event.preventDefault();
    onSubmit(event.target.elements[0].value.trim(), event.target);
  };
  return html`<form class="row" onSubmit=${submit}>${children}</form>`;
}

export function nameForm(label, buttonText, onSubmit, props) {
  const field = nameField(label, { required: true, pattern: ".*\\S.*", ...props });
  return rowForm(onSubmit, field, html`<button class="primary">${buttonText}</button>`);
}

/** Isolates a user's text, so that a right-to-left name cannot reorder the words around it. */
export const userText = (text) => html`<bdi>${text}</bdi>`;

export const closeButton = (label, onClick) =>
  html`<button class="close" aria-label=${label} onClick=${onClick}>×</button>`;

export const emptyState = (title, text) =>
  html`<div class="empty"><h3>${title}</h3><p>${text}</p></div>`;

/** Shown in place of a listing that is not loaded. */
export function placeholder(listing) {
  if (listing.error) return emptyState("This cannot be shown", listing.error);
  if (["connecting", "up"].includes(robot.learner)) return html`<p class="empty">Loading…</p>`;
  return emptyState("Waiting for the robot", "This will appear by itself when it answers.");
}

export function showMoreButton(remaining, onClick) {
  if (remaining <= 0) return null;
  const text = `Show more (${remaining.toLocaleString("en")})`;
  return html`<button class="more" onClick=${() => (onClick(), redraw())}>${text}</button>`;
}
