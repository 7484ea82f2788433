// The Classes tab: a card for each class, with its review.

import { closeDialog, openDialog } from "../core/dialog.js";
import { sendLesson } from "../core/lessons.js";
import { samplePicture, wordsPicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { classes } from "../core/robot.js";
import { linkTo } from "../core/route.js";
import { count, ROLE_NAMES } from "../core/text.js";
import { emptyState, placeholder, showMoreButton, userText } from "../core/widgets.js";
import { openDescribeDialog } from "./describe.js";
import { addFolderButton, addPhotosButton } from "./files.js";
import { precisionView, readinessView, requestReviews, reviewOf, weakness } from "./reviews.js";

const PAGE_SIZE = 24;
let limit = PAGE_SIZE;
let search = "";
let order = "name";

/** The words of a text, without case, accents or punctuation. */
const wordsOf = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toUpperCase().split(/[\s\p{P}]+/u);

function matchesSearch({ name }) {
  const letters = wordsOf(name).join("");
  return wordsOf(search).every((word) => letters.includes(word));
}

export function classListView() {
  if (!classes.value) return placeholder(classes);
  const all = classes.value.classes;
  const canSearch = all.length > 8;
  const found = all.filter((info) => !canSearch || matchesSearch(info));
  const isByWeakness = canSearch && order === "weakness";
  requestReviews(found.slice(0, isByWeakness ? Infinity : limit).map(({ name }) => name));
  const checked = found.filter(({ name }) => reviewOf(name)).length;
  if (isByWeakness) found.sort((a, b) => weakness(b) - weakness(a));
  const howToTeach = "Name a group in the inbox, hold to teach, add photos, or describe one.";
  return html`
    <div class="heading">
      <h2 class="grow">${count(all.length, "class")}</h2>
      ${addPhotosButton()}
      ${addFolderButton()}
      <button onClick=${openDescribeDialog}>Describe</button>
      <button onClick=${openAdaptDialog}>Adapt</button>
    </div>
    ${canSearch && searchView()}
    ${isByWeakness &&
    checked < found.length &&
    html`<p class="faint filters">Checked ${checked} of ${found.length} so far…</p>`}
    ${!all.length && emptyState("Nothing has been taught yet", howToTeach)}
    ${all.length > 0 && !found.length && emptyState("No such class", "No name has those letters.")}
    <div class="classes">${found.slice(0, limit).map(classCardView)}</div>
    ${showMoreButton(found.length - limit, () => (limit += PAGE_SIZE))}
    <div class="row wrap roles">${Object.keys(ROLE_NAMES).map(roleCardView)}</div>
  `;
}

function searchView() {
  const onSearch = ({ target }) => ((search = target.value), redraw("pane"));
  const onOrder = ({ target }) => ((order = target.value), redraw("pane"));
  return html`<div class="row filters">
    <input
      type="search" placeholder="Find a class" aria-label="Find a class"
      value=${search} onInput=${onSearch}
    />
    <select class="order" aria-label="Order" value=${order} onChange=${onOrder}>
      <option value="name">By name</option>
      <option value="weakness">Weakest first</option>
    </select>
  </div>`;
}

function classCardView(info) {
  const { name, samples, cover, descriptions } = info;
  const review = reviewOf(name);
  const [suspects, confusedWith] = [review?.suspects.length, review?.confused_with];
  return html`<a key=${name} class="card class" href=${linkTo({ label: name })}>
    ${samples > descriptions.length ? samplePicture(cover) : wordsPicture(descriptions[0])}
    <div>
      <h3 class="clamped">${userText(name)}</h3>
      <p class="faint">${count(samples, "sample")}</p>
      ${readinessView(review)}
      ${precisionView(info)}
      ${confusedWith && html`<p class="warning">Confused with ${userText(confusedWith)}</p>`}
      ${suspects > 0 && html`<p class="warning">${suspects} may be mislabelled</p>`}
    </div>
  </a>`;
}

function roleCardView(role) {
  const samples = classes.value[role];
  if (!samples) return null;
  return html`<a class="card" href=${linkTo({ role })}>
    <strong>${ROLE_NAMES[role]}</strong><span class="faint"> · ${count(samples, "sample")}</span>
  </a>`;
}

function openAdaptDialog() {
  const adapt = () => {
    closeDialog();
    sendLesson("adapt", {});
  };
  const bodyView = () => html`
    <p>
      The robot learns what the things it has asked about have in common, such as the table and
      ${" "}the light, and then looks harder at what sets them apart. It needs no names.
    </p>
    <p class="faint">Do it once the camera has seen many different things. It can be undone.</p>
    <button class="primary" data-subject="adapt" onClick=${adapt}>Adapt now</button>
  `;
  openDialog("Adapt to this scene", bodyView);
}
