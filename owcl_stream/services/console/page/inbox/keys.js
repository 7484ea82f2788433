// The inbox's keyboard shortcuts. None is a plain character, so that a name can be typed at once.

import { redraw } from "../core/render.js";
import { noteInput, selected, toggle } from "./groups.js";

export const SHORTCUTS = [
  ["↑ ↓", "go from group to group"],
  ["a name, Enter", "teach it"],
  ["Alt+1, 2, 3", "take a suggestion"],
  ["Alt+I", "ignore"],
  ["Alt+N", "none of my classes"],
  ["Alt+W", "why it is unknown"],
  ["Delete", "dismiss the group, or leave a view out"],
  ["Space", "select the group, or leave a view out"],
  ["← →", "go through its views and sightings"],
  ["Esc", "leave the field, or select nothing"],
  ["Ctrl+Z", "undo"],
];

export function onInboxKey(event) {
  const { key, target } = event;
  if (event.metaKey || (event.ctrlKey && !event.altKey)) return; // Ctrl with Alt is AltGr
  const card = target.closest(".group");
  const isTyping = target.matches("input");
  if (key === "Escape") {
    if (isTyping) target.value = "";
    else selected.clear();
    (card ?? (isTyping && document.querySelector(".group")))?.focus?.();
    redraw("pane");
  } else if (!isTyping) {
    const hasMoved = !event.altKey && moveFocus(key, card, target);
    if (hasMoved || (card && runShortcut(event, card))) event.preventDefault();
  }
  noteInput();
}

/** Returns whether it handled the key. */
function moveFocus(key, card, target) {
  const [down, right] =
    { ArrowDown: [1, 0], ArrowUp: [-1, 0], ArrowRight: [0, 1], ArrowLeft: [0, -1] }[key] ?? [];
  if (down) {
    const cards = [...document.querySelectorAll(".group")];
    const next = cards[card ? cards.indexOf(card) + down : 0];
    (next ?? (down > 0 && document.querySelector("#pane .more")))?.focus?.();
  } else if (right && card) {
    const focusable = [card, ...card.querySelectorAll(".tiles button, .sighting")];
    focusable[Math.max(focusable.indexOf(target), 0) + right]?.focus();
  }
  return down || (right && card);
}

/** Returns whether it handled the key. If groups are selected, it acts on the selection bar. */
function runShortcut({ key, code, altKey, ctrlKey, target, repeat }, card) {
  const isOnView = target.matches(".omit, .sighting");
  if (target !== card && (key === " " || (key === "Enter" && !isOnView))) return false;
  if (repeat) return key !== "Tab";
  const shortcut = altKey && !ctrlKey ? `Alt+${code.replace(/^(Key|Digit)/, "")}` : key;
  const controls = document.querySelector("#pane .selection") ?? card;
  const button = [controls, card]
    .flatMap((part) => [...part.querySelectorAll("[aria-keyshortcuts]")])
    .find((element) => element.getAttribute("aria-keyshortcuts") === shortcut);
  if (key === " ") toggle(selected, card.dataset.key);
  else if (key === "Delete" && isOnView) target.click();
  else if (button) button.click();
  else if (key === "Enter" || [...shortcut].length === 1 || ["Dead", "Process"].includes(key)) {
    controls.querySelector("input[name=label]").focus(); // this scrolls it into view
    return key === "Enter"; // any other key is typed into the field
  } else return false;
  return true;
}
