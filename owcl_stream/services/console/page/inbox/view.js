// The Inbox tab: a card for each group of unknown sightings.

import { samplePicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { count, formatTime, ROLE_NAMES } from "../core/text.js";
import {
  closeButton,
  emptyState,
  nameForm,
  openDialog,
  placeholder,
  showMoreButton,
  userText,
} from "../core/widgets.js";
import { showSimilar } from "../similar.js";
import * as state from "./groups.js";
import { SHORTCUTS } from "./keys.js";
import { sceneButton } from "./scene.js";

const INITIAL_TILES = 8;
const MORE_TILES = 64;

export function inboxView() {
  if (!state.inbox.value) return placeholder(state.inbox);
  const groups = state.updateGroups();
  const { total, evicted } = state.inbox.value;
  const notLoaded = total - state.inbox.value.groups.length;
  if (!groups.length && !notLoaded) {
    const text = "When a camera sees a thing it does not know, it appears here.";
    return emptyState("Nothing is waiting", text);
  }
  const evictedText = `A full inbox has dropped ${count(evicted, "sighting")} so far.`;
  return html`<div onPointerMove=${state.noteInput} onPointerDown=${state.noteInput}>
    <div class="heading">
      <div class="grow">
        <h2>${count(groups.length + notLoaded, "group")} to name</h2>
        <p class="faint">Tap a picture that does not belong to leave it out.</p>
        ${evicted > 0 && html`<p class="faint">${evictedText}</p>`}
      </div>
      <button class="quiet for-keyboard" onClick=${showShortcuts}>Keyboard</button>
    </div>
    ${groups.map(groupView)}
    ${showMoreButton(notLoaded, state.showMore)}
    ${state.selected.size > 0 && selectionView(state.selectedGroups())}
  </div>`;
}

function showShortcuts() {
  const rows = SHORTCUTS.map(([key, effect]) => html`<dt><kbd>${key}</kbd></dt><dd>${effect}</dd>`);
  openDialog("The inbox from the keyboard", () => html`<dl class="keys">${rows}</dl>`);
}

function groupView(group) {
  const { key, sightings, sources } = group;
  const isSelected = state.selected.has(key);
  const seen = sightings.length === 1 ? "Seen once" : `Seen ${count(sightings.length, "time")}`;
  const frames = count(group.frames, "frame");
  const period = formatTime(group.firstSeen, group.lastSeen);
  const why = () => showSimilar("Why unknown?", group.views[0]);
  return html`<article
    key=${key} class="card group" data-key=${key} data-selected=${isSelected}
    tabindex="0" aria-label=${seen}
  >
    <header class="row">
      <button
        class="checkbox" role="checkbox" aria-checked=${isSelected} aria-label="Select this group"
        onClick=${() => state.toggle(state.selected, key)}
      />
      <p class="grow">
        <strong>${seen}</strong>
        <span class="faint"> · ${frames} · ${userText(sources.join(", "))} · ${period}</span>
      </p>
      <button class="quiet" aria-keyshortcuts="Alt+W" onClick=${why}>Why?</button>
    </header>
    <div class="pictures">${sceneButton(group)}${tilesView(group)}</div>
    ${!isSelected && answersView([group])}
  </article>`;
}

function tilesView({ key, views }) {
  const limit = state.tileLimits.get(key) ?? INITIAL_TILES;
  const shown = views.length > limit ? views.slice(0, limit - 1) : views;
  const hidden = views.length - shown.length;
  const expand = () => {
    state.tileLimits.set(key, limit + MORE_TILES);
    redraw("pane");
  };
  const props = { class: "tile", tabindex: -1, title: "Show more views", onClick: expand };
  return html`<div class="tiles">
    ${shown.map(tileView)}
    ${hidden > 0 && html`<button ...${props}>+${hidden}</button>`}
  </div>`;
}

function tileView(view) {
  const keepFocusWhileTyping = (event) => document.activeElement.value && event.preventDefault();
  return html`<button
    key=${view} class="tile omit" tabindex="-1" title="Leave this view out"
    aria-pressed=${state.excludedViews.has(view)}
    onMouseDown=${keepFocusWhileTyping} onClick=${() => state.toggle(state.excludedViews, view)}
  >
    ${samplePicture(view)}
  </button>`;
}

function answersView(groups) {
  const { suggestions, guesses } = groups[0];
  const justMoved = groups.some((group) => group.justMoved);
  const justChanged = justMoved || groups.some((group) => group.justChanged);
  const button = (type, shortcut, text, title, fields) => {
    const onClick = ({ detail: clicks }) => {
      // New suggestions shift all the buttons under a pointer. They change no key but their own.
      const mayBeAccidental = clicks || type === "teach" ? justChanged : justMoved;
      if (!mayBeAccidental && clicks < 2) state.answer(groups, type, fields);
    };
    const props = { title, onClick, "aria-keyshortcuts": shortcut, "aria-disabled": justChanged };
    return html`<button class=${type === "teach" ? "chip" : "quiet"} ...${props}>${text}</button>`;
  };
  const suggestionButton = (label, index) =>
    button("teach", `Alt+${index + 1}`, userText(label), "Teach it as this", { label });
  const guessButton = (label) => html`<span class="guess">
    ${button("teach", null, userText(label), "A guess: teach it as this new class", { label })}
  </span>`;
  const unknownTitle = "Go on calling it unknown, without asking";
  return html`<div class="answers">
    ${nameForm("What is it?", "Teach", (label) => state.answer(groups, "teach", { label }))}
    ${guesses.length > 0 &&
    html`<div class="row wrap guesses">
      <span class="faint">New class? It looks like</span>
      ${guesses.map(guessButton)}
    </div>`}
    <div class="row wrap">
      <div class="row wrap grow suggestions">
        ${suggestions.length > 0 && html`<span class="faint">Is it</span>`}
        ${suggestions.map(suggestionButton)}
      </div>
      <div class="row others">
        ${button("ignore", "Alt+I", "Ignore", "A background or a hand: stay quiet about it")}
        ${button("mark_unknown", "Alt+N", ROLE_NAMES.unknown, unknownTitle)}
        ${button("dismiss", "Delete", "Dismiss", "Clear it, and learn nothing")}
      </div>
    </div>
  </div>`;
}

function selectionView(groups) {
  const clear = () => {
    state.selected.clear();
    redraw("pane");
  };
  return html`<div class="card selection">
    <div class="row">
      <strong class="grow">${count(groups.length, "group")} selected</strong>
      ${closeButton("Select none", clear)}
    </div>
    ${answersView(groups)}
  </div>`;
}
