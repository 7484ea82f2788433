// The samples of one class, or those ignored or marked unknown, and the controls to correct them.

import { call } from "../core/api.js";
import { sendLesson } from "../core/lessons.js";
import { samplePicture, wordsPicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { classes, Listing } from "../core/robot.js";
import { linkTo, route } from "../core/route.js";
import { count, ROLE_NAMES } from "../core/text.js";
import {
  closeButton,
  closeDialog,
  emptyState,
  nameForm,
  openDialog,
  placeholder,
  rowForm,
  showMoreButton,
  userText,
} from "../core/widgets.js";
import { showSimilar } from "../similar.js";
import { READINESS, readinessView, requestReviews, reviewOf } from "./reviews.js";
import { addPhotosButton } from "./upload.js";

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
  const sorted = samples.toSorted((a, b) => looksLike.has(b.id) - looksLike.has(a.id));
  const tileView = (sample) => sampleView(sample, looksLike.get(sample.id), sorted);
  return html`
    ${backLink}
    <div class="heading">
      <h2 class="grow">${label ? userText(label) : ROLE_NAMES[role]}</h2>
      ${label && actionsView(label)}
    </div>
    ${label
      ? reviewView(review, samples.length, [...looksLike.keys()])
      : html`<p class="faint">${ROLE_DESCRIPTIONS[role]}</p>`}
    ${!samples.length && emptyState("Nothing here", "It has no samples now.")}
    <div class="gallery">${sorted.slice(0, limit).map(tileView)}</div>
    ${showMoreButton(samples.length - limit, () => (limit += PAGE_SIZE))}
    ${selected.size > 0 && selectionView()}
  `;
}

function reviewView(review, sampleCount, suspects) {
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
    ${suspects.length > 0 &&
    html`<div class="row">
      <p class="warning grow">${count(suspects.length, "sample")} may be mislabelled.</p>
      <button onClick=${() => select(suspects)}>${selectText}</button>
    </div>`}
  </div>`;
}

function sampleView({ id, file, text }, looksLike, samples) {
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
  return html`<figure key=${id} data-suspect=${!!looksLike}>
    <button class="tile pick" ...${props}>${text ? wordsPicture(text) : samplePicture(id)}</button>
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
  const why = () => showSimilar("What is it like?", samples[0]);
  return html`<div class="card selection">
    <div class="row wrap">
      <strong class="grow">${samples.length} selected</strong>
      ${samples.length === 1 && html`<button class="quiet" onClick=${why}>Why?</button>`}
      <button class="danger" onClick=${() => change("forget")}>Delete</button>
      ${closeButton("Select none", clear)}
    </div>
    ${nameForm("Move to the class", "Move", (label) => change("relabel", { label }))}
  </div>`;
}

function actionsView(label) {
  const change = async (type, fields, nextLink) => {
    closeDialog();
    if (await sendLesson(type, { label, ...fields })) location.replace(nextLink);
  };
  const rename = (to) => change("rename", { to }, linkTo({ label: to }));
  const merge = (into) => change("merge", { into }, linkTo({ label: into }));
  const field = { defaultValue: label, onFocus: null, autofocus: true };
  const renameForm = () => nameForm("New name", "Rename", rename, field);
  const openRenameDialog = () => openDialog(html`Rename ${userText(label)}`, renameForm);
  const others = (classes.value?.classes ?? []).filter(({ name }) => name !== label);
  const optionView = ({ name }) => {
    const isSuggested = name === reviewOf(label)?.confused_with;
    return html`<option value=${name} defaultSelected=${isSuggested}>${name}</option>`;
  };
  const openMergeDialog = () =>
    openDialog(html`Merge ${userText(label)} into…`, () => [
      html`<p class="faint">The other class takes all its samples.</p>`,
      rowForm(
        merge,
        html`<select aria-label="The other class">${others.map(optionView)}</select>`,
        html`<button class="primary">Merge</button>`,
      ),
    ]);
  return html`<div class="row wrap">
    ${addPhotosButton(label)}
    <button onClick=${openRenameDialog}>Rename</button>
    <button onClick=${openMergeDialog} disabled=${!others.length}>Merge</button>
    <button class="danger" onClick=${() => change("forget", {}, "#classes")}>Forget</button>
  </div>`;
}
