// A card's pictures, and the controls that leave some of them out of its answer.

import { samplePicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { count } from "../core/text.js";
import { sceneButton } from "../scene.js";
import { excludedViews, tileLimits, toggle } from "./groups.js";

const INITIAL_TILES = 8;
const MORE_TILES = 64;

export function picturesView({ key, views, sightings }) {
  const limit = tileLimits.get(key) ?? INITIAL_TILES;
  const shown = views.length > limit ? views.slice(0, limit - 1) : views;
  const hidden = views.length - shown.length;
  const expand = () => {
    tileLimits.set(key, limit + MORE_TILES);
    redraw("pane");
  };
  const props = { class: "tile", tabindex: -1, title: "Show more views", onClick: expand };
  return html`
    <div class="pictures">
      ${sceneButton(sightings)}
      <div class="tiles">
        ${shown.map(tileView)}
        ${hidden > 0 && html`<button ...${props}>+${hidden}</button>`}
      </div>
    </div>
    ${sightings.length > 1 && sightingsView(sightings, shown)}
  `;
}

const omitProps = (title, views) => ({
  title,
  tabindex: -1,
  "aria-pressed": views.every((view) => excludedViews.has(view)),
  onMouseDown: (event) => document.activeElement.value && event.preventDefault(), // while typing
  onClick: () => toggle(excludedViews, ...views),
});

function tileView(view) {
  return html`<button key=${view} class="tile omit" ...${omitProps("Leave this view out", [view])}>
    ${samplePicture(view)}
  </button>`;
}

/** A button for each sighting that has a tile, with the first of its tiles. */
function sightingsView(sightings, shown) {
  const covers = new Map();
  for (const view of shown) {
    const sighting = sightings.find(({ views }) => views.includes(view));
    if (!covers.has(sighting)) covers.set(sighting, view);
  }
  const sightingButton = ([{ id, views }, cover]) => {
    const props = omitProps(`Leave out this sighting's ${count(views.length, "view")}`, views);
    return html`<button key=${id} class="sighting" aria-label=${props.title} ...${props}>
      ${samplePicture(cover)}${views.length}
    </button>`;
  };
  return html`<div class="row wrap sightings">
    <span class="faint">Leave out a sighting</span>
    ${[...covers].map(sightingButton)}
  </div>`;
}
