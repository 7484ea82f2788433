// The samples of one class, or those ignored or marked unknown, and the controls to correct them.

import { call } from "../core/api.js";
import { closeDialog, openDialog } from "../core/dialog.js";
import { sendLesson } from "../core/lessons.js";
import { samplePicture, wordsPicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { classes, Listing } from "../core/robot.js";
import { linkTo, route, urlFields } from "../core/route.js";
import { count, nameKey, ROLE_NAMES } from "../core/text.js";
import {
  closeButton,
  emptyState,
  nameForm,
  placeholder,
  showMoreButton,
  userText,
} from "../core/widgets.js";
import { showSimilarTo } from "../similar.js";
import { actionsView } from "./actions.js";
import { precisionView, READINESS, readinessView, requestReviews, reviewOf } from "./reviews.js";

const PAGE_SIZE = 96;
const ROLE_DESCRIPTIONS = {
  ignored: "The robot stays quiet about what looks like these.",
  unknown: "The robot calls what looks like these unknown, and does not ask about it.",
};

const selected = new Set(); // ids of samples
let limit = PAGE_SIZE;
let lastClicked = null;
addEventListener("hashchange", () => {
  selected.clear();
  limit = PAGE_SIZE;
});

function select(ids) {
  for (const id of ids) selected.add(id);
  redraw("pane");
}

const currentLink = () => (route().openClass ? linkTo(route().openClass) : null);
const gallery = new Listing({
  key: currentLink,
  async load() {
    const link = currentLink();
    try {
      return { link, ...(await call("samples", route().openClass)) };
    } catch (error) {
      if (error.canRetry) throw error;
      if (link === currentLink()) location.replace("#classes"); // it was forgotten or renamed
      return null;
    }
  },
});

export function classDetailView({ label, role }) {
  const backLink = html`<a class="back" href="#classes">‹ All classes</a>`;
  if (gallery.value?.link !== currentLink()) return [backLink, placeholder(gallery)];
  const { samples } = gallery.value;
  const ids = new Set(samples.map(({ id }) => id));
  for (const id of selected) if (!ids.has(id)) selected.delete(id);
  requestReviews(label ? [label] : []);
  const review = reviewOf(label);
  const suspects = (review?.suspects ?? []).filter(({ sample }) => ids.has(sample));
  const looksLike = new Map(suspects.map(({ sample, looks_like }) => [sample, looks_like]));
  const linked = urlFields().get("sample");
  const rank = ({ id }) => (id === linked ? 2 : Number(looksLike.has(id)));
  const sorted = samples.toSorted((a, b) => rank(b) - rank(a));
  const tileView = (sample) =>
    sampleView(sample, looksLike.get(sample.id), sample.id === linked, sorted);
  return html`
    ${backLink}
    <div class="heading">
      <h2 class="grow">${label ? userText(label) : ROLE_NAMES[role]}</h2>
      ${label && actionsView(label)}
    </div>
    ${label
      ? reviewView(label, review, samples.length, [...looksLike.keys()])
      : html`<p class="faint">${ROLE_DESCRIPTIONS[role]}</p>`}
    ${!samples.length && emptyState("Nothing here", "It has no samples now.")}
    <div class="gallery">${sorted.slice(0, limit).map(tileView)}</div>
    ${showMoreButton(samples.length - limit, () => (limit += PAGE_SIZE))}
    ${selected.size > 0 && selectionView()}
  `;
}

function reviewView(label, review, sampleCount, suspects) {
  const info = classes.value?.classes.find(({ name }) => name === label);
  const { readiness, recognised, held_out, confused_with: other } = review ?? {};
  const result =
    ["enough", "often_missed"].includes(readiness) &&
    `${recognised} of ${held_out} views are recognised from the other sessions alone. `;
  const otherLink = other && html`<a href=${linkTo({ label: other })}>${userText(other)}</a>`;
  const distinct = review?.views && review.views < sampleCount;
  const size = count(sampleCount, "sample") + (distinct ? `, ${review.views} distinct` : "");
  const selectText = suspects.length > 1 ? "Select them" : "Select it";
  return html`<div class="card review">
    <p>${readinessView(review)} <span class="faint">${size}</span></p>
    ${review && html`<p>${result}${READINESS[readiness].advice}</p>`}
    ${other && html`<p>It is confused with ${otherLink}.</p>`}
    ${info && precisionView(info)}
    <p><a href=${linkTo({ seen: "", called: label })}>All that the robot called this</a></p>
    ${suspects.length > 0 &&
    html`<div class="row">
      <p class="warning grow">${count(suspects.length, "sample")} may be mislabelled.</p>
      <button onClick=${() => select(suspects)}>${selectText}</button>
    </div>`}
  </div>`;
}

function sampleView({ id, file, text }, looksLike, isLinked, samples) {
  const onClick = ({ shiftKey }) => {
    const ids = samples.map((sample) => sample.id);
    const ends = [ids.indexOf(id), ids.indexOf(lastClicked)];
    if (shiftKey && ends[1] >= 0) select(ids.slice(Math.min(...ends), Math.max(...ends) + 1));
    else if (!selected.delete(id)) selected.add(id);
    lastClicked = id;
    redraw("pane");
  };
  const props = { title: file ?? "Select this sample", "aria-pressed": selected.has(id), onClick };
  const caption = (style, text) => html`<figcaption class=${style}>${text}</figcaption>`;
  return html`<figure key=${id} data-marked=${!!looksLike || isLinked}>
    <button class="tile pick" ...${props}>${text ? wordsPicture(text) : samplePicture(id)}</button>
    ${isLinked && caption("warning", "The one you chose")}
    ${looksLike && caption("warning", html`Looks like ${userText(looksLike)}`)}
    ${file && caption("faint line", userText(file.split("/").at(-1)))}
  </figure>`;
}

function selectionView() {
  const samples = [...selected];
  const clear = () => {
    selected.clear();
    redraw("pane");
  };
  const change = async (type, fields) => {
    clear();
    if (!(await sendLesson(type, { samples, ...fields }))) select(samples);
  };
  const move = (label) => confirmIfNew(label, () => change("relabel", { label }));
  const why = () => showSimilarTo("What is it like?", samples[0]);
  return html`<div class="card selection">
    <div class="row wrap">
      <strong class="grow">${samples.length} selected</strong>
      ${samples.length === 1 && html`<button class="quiet" onClick=${why}>Why?</button>`}
      <button class="danger" data-subject="delete" onClick=${() => change("forget")}>Delete</button>
      ${closeButton("Select none", clear)}
    </div>
    ${nameForm("Move to the class", "Move", move)}
  </div>`;
}

/** A name that no class has may be a typing error. */
function confirmIfNew(label, move) {
  if (classes.value?.classes.some(({ name }) => nameKey(name) === nameKey(label))) return move();
  openDialog(html`There is no class “${userText(label)}”`, () => html`<div class="row wrap">
    <button autofocus onClick=${closeDialog}>Change the name</button>
    <button class="primary" data-subject=${label} onClick=${() => (closeDialog(), move())}>
      Make a new class
    </button>
  </div>`);
}
