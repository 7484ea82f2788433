// The inbox from the keyboard. No command is a character, so that any name can be typed at once.

import { redraw } from "../core/dom.js";
import { groupOf, selected, toggle, touch } from "./groups.js";

export const KEYS = [
  ["↑ ↓", "go from group to group"],
  ["a name, Enter", "teach it"],
  ["Alt+1, 2, 3", "take a suggestion"],
  ["Alt+I", "ignore"],
  ["Alt+N", "none of my classes"],
  ["Alt+W", "why it is unknown"],
  ["Delete", "dismiss the group, or leave a view out"],
  ["Space", "select the group, or leave a view out"],
  ["← →", "go through its views"],
  ["Esc", "leave the field, or select nothing"],
  ["Ctrl+Z", "undo"],
];

export function onInboxKey(event) {
  const { key, target } = event;
  if (event.metaKey || (event.ctrlKey && !event.altKey)) return; // both at once is AltGr
  const card = target.closest(".group");
  const isTyping = target.matches("input");
  if (key === "Escape") {
    if (isTyping) target.value = "";
    else selected.clear();
    (card ?? (isTyping && document.querySelector(".group")))?.focus?.();
    redraw("pane");
  } else if (
    !isTyping &&
    ((!event.altKey && move(key, card, target)) || (card && act(event, card)))
  ) {
    event.preventDefault();
  }
  touch();
}

function move(key, card, target) {
  const [down, right] =
    { ArrowDown: [1, 0], ArrowUp: [-1, 0], ArrowRight: [0, 1], ArrowLeft: [0, -1] }[key] ?? [];
  if (down) {
    const cards = [...document.querySelectorAll(".group")];
    const next = cards[card ? cards.indexOf(card) + down : 0];
    (next ?? (down > 0 && document.querySelector("#pane .more")))?.focus?.();
  } else if (right && card) {
    const stops = [card, ...card.querySelectorAll(".tiles button")];
    stops[Math.max(stops.indexOf(target), 0) + right]?.focus();
  }
  return down || (right && card);
}

/** With groups selected, the keys work the bar that answers for them all. */
function act({ key, code, altKey, ctrlKey, target, repeat }, card) {
  const isOnView = target.matches(".omit");
  if (target !== card && (key === " " || (key === "Enter" && !isOnView))) return false;
  if (repeat) return key !== "Tab";
  const shortcut = altKey && !ctrlKey ? `Alt+${code.replace(/^(Key|Digit)/, "")}` : key;
  const controls = document.querySelector("#pane .selection") ?? card;
  const button = [controls, card]
    .flatMap((part) => [...part.querySelectorAll("[aria-keyshortcuts]")])
    .find((one) => one.getAttribute("aria-keyshortcuts") === shortcut);
  if (key === " ") toggle(selected, groupOf(card).key);
  else if (key === "Delete" && isOnView) target.click();
  else if (button) button.click();
  else if (key === "Enter" || [...shortcut].length === 1 || ["Dead", "Process"].includes(key)) {
    controls.querySelector("input[name=label]").focus();
    return key === "Enter"; // any other goes into the field
  } else return false;
  return true;
}
