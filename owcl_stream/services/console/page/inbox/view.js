// The Inbox tab: a card for each group of unknown sightings.

import { openDialog } from "../core/dialog.js";
import { samplePicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { answerName, count, formatTime, ROLE_NAMES } from "../core/text.js";
import {
  closeButton,
  emptyState,
  nameForm,
  placeholder,
  showMoreButton,
  userText,
} from "../core/widgets.js";
import { showSimilarTo } from "../similar.js";
import * as state from "./groups.js";
import { SHORTCUTS } from "./keys.js";
import { picturesView } from "./pictures.js";

const MAX_SELECTION_PICTURES = 6;

export function inboxView() {
  if (!state.inbox.value) return placeholder(state.inbox);
  const cards = state.updateCards();
  const { total, evicted } = state.inbox.value;
  const notLoaded = total - state.inbox.value.groups.length;
  if (!cards.length && !notLoaded) {
    const text = "When a camera sees a thing it does not know, it appears here.";
    return emptyState("Nothing is waiting", text);
  }
  const waiting = cards.filter((card) => card.isListed).length + notLoaded;
  const evictedText = `A full inbox has dropped ${count(evicted, "sighting")} so far.`;
  const { noteInput } = state;
  return html`<div onPointerMove=${noteInput} onPointerDown=${noteInput} onfocusin=${noteInput}>
    <div class="heading">
      <div class="grow">
        <h2>${count(waiting, "group")} to name</h2>
        <p class="faint">Tap a picture that does not belong to leave it out.</p>
        ${evicted > 0 && html`<p class="faint">${evictedText}</p>`}
      </div>
      <button class="quiet for-keyboard" onClick=${showShortcuts}>Keyboard</button>
    </div>
    ${cards.map(cardView)}
    ${showMoreButton(notLoaded, state.showMore)}
    ${state.selected.size > 0 && selectionView(state.selectedCards())}
  </div>`;
}

function showShortcuts() {
  const rows = SHORTCUTS.map(([key, effect]) => html`<dt><kbd>${key}</kbd></dt><dd>${effect}</dd>`);
  openDialog("The inbox from the keyboard", () => html`<dl class="keys">${rows}</dl>`);
}

function cardView(card) {
  const { key, sightings, sources, departure } = card;
  const isSelected = state.selected.has(key);
  const seen = sightings.length === 1 ? "Seen once" : `Seen ${count(sightings.length, "time")}`;
  const frames = count(card.frames, "frame");
  const period = formatTime(card.firstSeen, card.lastSeen);
  const facts = html`
    <strong>${seen}</strong>
    <span class="faint"> · ${frames} · ${userText(sources.join(", "))} · ${period}</span>
  `;
  const why = () => showSimilarTo("Why unknown?", card.views[0]);
  return html`<article
    key=${key} class="card group" data-key=${key} data-selected=${isSelected}
    data-left=${!!departure} tabindex="0" aria-label=${seen}
  >
    <header class="row">
      <button
        class="checkbox" role="checkbox" aria-checked=${isSelected} aria-label="Select this group"
        onClick=${() => state.toggle(state.selected, key)}
      />
      <p class="grow" aria-live=${departure ? "polite" : null}>
        ${departure ? html`<strong class="departure">${departureText(departure)}</strong>` : facts}
      </p>
      ${departure
        ? closeButton("Close this card", () => state.closeCard(card))
        : html`<button class="quiet why" aria-keyshortcuts="Alt+W" onClick=${why}>Why?</button>`}
    </header>
    ${picturesView(card)}
    ${!isSelected && answersView([card])}
  </article>`;
}

function departureText(departure) {
  if (departure.reason === "dismissed") return "Dismissed elsewhere";
  if (departure.reason === "dropped") return "No longer in the inbox";
  const how = departure.reason === "answered" ? "Answered elsewhere" : "Now recognised";
  return html`${how} as ${userText(answerName(departure))}`;
}

function answersView(cards) {
  const { suggestions, guesses } = cards[0];
  const sightings = cards.flatMap((card) => card.sightingIds).join();
  const button = (type, shortcut, text, title, fields) => {
    const props = {
      title,
      onClick: () => state.answer(cards, type, fields),
      "aria-keyshortcuts": shortcut,
      "data-subject": `${fields?.label ?? type} ${sightings}`,
    };
    return html`<button class=${type === "teach" ? "chip" : "quiet"} ...${props}>${text}</button>`;
  };
  const suggestionButton = (label, index) =>
    button("teach", `Alt+${index + 1}`, userText(label), "Teach it as this", { label });
  const guessButton = (label) => html`<span class="guess">
    ${button("teach", null, userText(label), "A guess: teach it as this new class", { label })}
  </span>`;
  const unknownTitle = "Go on calling it unknown, without asking";
  return html`<div class="answers">
    ${nameForm("What is it?", "Teach", (label) => state.answer(cards, "teach", { label }))}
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

/** It shows a picture of each selected group, as their cards may be out of sight. */
function selectionView(cards) {
  const clear = () => {
    state.selected.clear();
    redraw("pane");
  };
  const covers = cards.slice(0, MAX_SELECTION_PICTURES).map(({ views }) => views[0]);
  return html`<div class="card selection">
    <div class="row">
      <strong class="grow">${count(cards.length, "group")} selected</strong>
      <div class="strip">${[...new Set(covers)].map(samplePicture)}</div>
      ${closeButton("Select none", clear)}
    </div>
    ${answersView(cards)}
  </div>`;
}
