// The inbox: a card for each group of unknown sightings.

import { h, redraw } from "../core/dom.js";
import { picture } from "../core/picture.js";
import { absent, empty, more, named, nameForm, openDialog } from "../core/widgets.js";
import { count, ROLES, when } from "../core/words.js";
import { explain } from "../why.js";
import * as state from "./groups.js";
import { KEYS } from "./keys.js";

const FOLDED = 8; // tiles
const UNFOLDING = 64;

export function inboxView() {
  if (!state.inbox.value) return absent(state.inbox);
  const groups = state.groups();
  const beyond = state.inbox.value.total - state.inbox.value.groups.length;
  if (!groups.length && !beyond) {
    return empty(
      "Nothing is waiting",
      "When a camera sees a thing it does not know, it appears here.",
    );
  }
  const { evicted } = state.inbox.value;
  const chosen = state.selection();
  return h(
    "div",
    { onpointermove: state.touch, onpointerdown: state.touch },
    h(
      "div.heading",
      null,
      h(
        "div.grow",
        null,
        h("h2", null, `${count(groups.length + beyond, "group")} to name`),
        h("p.faint", null, "Tap a picture that does not belong to leave it out."),
        evicted > 0 &&
          h("p.faint", null, `A full inbox has dropped ${count(evicted, "sighting")} so far.`),
      ),
      h("button.quiet.for-keyboard", { onclick: showKeys }, "Keyboard"),
    ),
    groups.map(groupView),
    more(beyond, state.showMore),
    chosen.length > 0 && selectionView(chosen),
  );
}

function showKeys() {
  const rows = KEYS.map(([key, effect]) => [
    h("dt", null, h("kbd", null, key)),
    h("dd", null, effect),
  ]);
  openDialog("The inbox from the keyboard", () => h("dl.keys", null, rows));
}

function groupView(group) {
  const isSelected = state.selected.has(group.key);
  const seen = group.ids.length === 1 ? "Seen once" : `Seen ${count(group.ids.length, "time")}`;
  const why = () => explain("Why unknown?", group.views[0], picture(group.views[0]));
  const select = {
    role: "checkbox",
    "aria-checked": isSelected,
    "aria-label": "Select this group",
    onclick: () => state.toggle(state.selected, group.key),
  };
  return h(
    "article.card.group",
    {
      key: group.key,
      "data-key": group.key,
      "data-selected": isSelected,
      tabindex: 0,
      "aria-label": seen,
    },
    h(
      "header.row",
      null,
      h("button.tick", select),
      h(
        "p.grow",
        null,
        h("strong", null, seen),
        h(
          "span.faint",
          null,
          ` · ${count(group.frames, "frame")} · `,
          named(group.sources.join(", ")),
          ` · ${when(group.firstSeen, group.lastSeen)}`,
        ),
      ),
      h("button.quiet", { onclick: why, "aria-keyshortcuts": "Alt+W" }, "Why?"),
    ),
    viewsView(group),
    !isSelected && answersView([group], group.suggestions),
  );
}

function viewsView({ key, views }) {
  const room = state.unfolded.get(key) ?? FOLDED;
  const shown = views.length > room ? views.slice(0, room - 1) : views;
  const unfold = () => {
    state.unfolded.set(key, room + UNFOLDING);
    redraw("pane");
  };
  const tile = (view) =>
    h(
      "button.tile.omit",
      {
        key: view,
        tabindex: -1,
        title: "Leave this view out",
        "aria-pressed": state.leftOut.has(view),
        onmousedown: (event) => document.activeElement.value && event.preventDefault(), // typing goes on
        onclick: () => state.toggle(state.leftOut, view),
      },
      picture(view),
    );
  const rest = views.length - shown.length;
  return h(
    "div.tiles",
    null,
    shown.map(tile),
    rest > 0 &&
      h("button.tile", { tabindex: -1, title: "Show more views", onclick: unfold }, `+${rest}`),
  );
}

function answersView(groups, suggestions) {
  const button = (style, key, title, text, type, fields) => {
    const hasMoved = groups.some((group) => group.hasMoved);
    const isShaky = hasMoved || groups.some((group) => group.hasChanged);
    const onclick = ({ detail: taps }) => {
      // New suggestions shift the buttons under a finger, but a key can only mistake a suggestion.
      const mayBeMistaken = taps || type === "teach" ? isShaky : hasMoved;
      if (!mayBeMistaken && taps < 2) state.answer(groups, type, fields);
    };
    return h(style, { title, "aria-keyshortcuts": key, "aria-disabled": isShaky, onclick }, text);
  };
  return h(
    "div.answers",
    null,
    nameForm("What is it?", "Teach", (label) => state.answer(groups, "teach", { label })),
    h(
      "div.row.wrap",
      null,
      h(
        "div.row.wrap.grow.suggestions",
        null,
        suggestions.length > 0 && h("span.faint", null, "Is it"),
        suggestions.map((label, at) =>
          button("button.chip", `Alt+${at + 1}`, "Teach it as this", named(label), "teach", {
            label,
          }),
        ),
      ),
      h(
        "div.row.others",
        null,
        button(
          "button.quiet",
          "Alt+I",
          "A background or a hand: stay quiet about it",
          "Ignore",
          "ignore",
        ),
        button(
          "button.quiet",
          "Alt+N",
          "Go on calling it unknown, without asking",
          ROLES.unknown,
          "mark_unknown",
        ),
        button("button.quiet", "Delete", "Clear it, and learn nothing", "Dismiss", "dismiss"),
      ),
    ),
  );
}

function selectionView(chosen) {
  const clear = () => {
    state.selected.clear();
    redraw("pane");
  };
  return h(
    "div.card.selection",
    null,
    h(
      "div.row",
      null,
      h("strong.grow", null, `${count(chosen.length, "group")} selected`),
      h("button.close", { onclick: clear, "aria-label": "Select none" }, "×"),
    ),
    answersView(chosen, chosen[0].suggestions),
  );
}
