// The Classes tab: a card for each class, with its review.

import { sendLesson } from "../core/lessons.js";
import { samplePicture, wordsPicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { classes } from "../core/robot.js";
import { linkTo } from "../core/route.js";
import { count, ROLE_NAMES } from "../core/text.js";
import {
  closeDialog,
  emptyState,
  openDialog,
  placeholder,
  showMoreButton,
  userText,
} from "../core/widgets.js";
import { openDescribeDialog } from "./describe.js";
import { readinessView, requestReviews, reviewOf } from "./reviews.js";
import { addFolderButton, addPhotosButton } from "./upload.js";

const PAGE_SIZE = 24;
let limit = PAGE_SIZE;
let search = "";

const normalize = (text) => text.normalize("NFKC").toLowerCase().trim();

export function classListView() {
  if (!classes.value) return placeholder(classes);
  const all = classes.value.classes;
  const canSearch = all.length > 8;
  const found = all.filter(({ name }) => !canSearch || normalize(name).includes(normalize(search)));
  const shown = found.slice(0, limit);
  requestReviews(shown.map(({ name }) => name));
  const howToTeach = "Name a group in the inbox, hold to teach, add photos, or describe one.";
  return html`
    <div class="heading">
      <h2 class="grow">${count(all.length, "class")}</h2>
      ${addPhotosButton()}
      ${addFolderButton()}
      <button onClick=${openDescribeDialog}>Describe</button>
      <button onClick=${openAdaptDialog}>Adapt</button>
    </div>
    ${canSearch && searchField()}
    ${!all.length && emptyState("Nothing has been taught yet", howToTeach)}
    ${all.length > 0 && !found.length && emptyState("No such class", "No name has those letters.")}
    <div class="classes">${shown.map(classCardView)}</div>
    ${showMoreButton(found.length - limit, () => (limit += PAGE_SIZE))}
    <div class="row wrap roles">${Object.keys(ROLE_NAMES).map(roleCardView)}</div>
  `;
}

function searchField() {
  const onInput = ({ target }) => {
    search = target.value;
    redraw("pane");
  };
  return html`<input
    class="search" type="search" placeholder="Find a class" aria-label="Find a class"
    value=${search} onInput=${onInput}
  />`;
}

function classCardView({ name, samples, cover, descriptions }) {
  const review = reviewOf(name);
  const [suspects, confusedWith] = [review?.suspects.length, review?.confused_with];
  return html`<a key=${name} class="card class" href=${linkTo({ label: name })}>
    ${samples > descriptions.length ? samplePicture(cover) : wordsPicture(descriptions[0])}
    <div>
      <h3 class="clamped">${userText(name)}</h3>
      <p class="faint">${count(samples, "sample")}</p>
      ${readinessView(review)}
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
    <button class="primary" onClick=${adapt}>Adapt now</button>
  `;
  openDialog("Adapt to this scene", bodyView);
}
