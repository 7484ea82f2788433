// Small pieces that several views use.

import { draw, h, redraw } from "./dom.js";
import { robot } from "./robot.js";

export function nameField(label, props) {
  return h("input", {
    name: "label",
    "aria-label": label,
    placeholder: label,
    onfocus: ({ target }) => target.setAttribute("list", "names"), // costly on many fields at once
    role: "combobox",
    maxlength: 100,
    autocomplete: "off",
    autocapitalize: "none",
    enterkeyhint: "done",
    dir: "auto",
    ...props,
  });
}

export function form(onsubmit, ...children) {
  const submit = (event) => {
    event.preventDefault();
    onsubmit(event.target.elements[0].value.trim(), event.target);
  };
  return h("form.row", { onsubmit: submit }, children);
}

export function nameForm(label, verb, onname, props) {
  const field = nameField(label, { required: true, pattern: ".*\\S.*", ...props });
  return form(onname, field, h("button.primary", null, verb));
}

/** A user's text, kept from reordering the words around it. */
export const named = (text) => h("bdi", null, text);

export function empty(title, text) {
  return h("div.empty", null, h("h3", null, title), h("p", null, text));
}

/** Stands in for a listing that has not come. */
export function absent(listing) {
  if (listing.error) return empty("This cannot be shown", listing.error);
  if (["connecting", "up"].includes(robot.learner)) return h("p.empty", null, "Loading…");
  return empty("Waiting for the robot", "This will appear by itself when it answers.");
}

export function more(left, onclick) {
  const show = () => (onclick(), redraw());
  return (
    left > 0 && h("button.more", { onclick: show }, `Show more (${left.toLocaleString("en")})`)
  );
}

let dialog = null;
const element = () => document.getElementById("dialog");

export function openDialog(title, body, onclose) {
  dialog = { title, body, key: Math.random() };
  redraw("dialog");
  draw();
  element().onclose = () => element().open || onclose?.();
  if (!element().open) element().showModal();
  element().querySelector("[autofocus]")?.select?.();
}

export function closeDialog() {
  element().close();
}

export function dialogView() {
  const close = h("button.close", { "aria-label": "Close", onclick: closeDialog }, "×");
  return (
    dialog &&
    h(
      "div",
      { key: dialog.key },
      h("header", null, h("h2", { id: "dialog-title" }, dialog.title), close),
      dialog.body(),
    )
  );
}
