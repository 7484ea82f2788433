// Where an object was seen: a picture of the whole frame, with the object's box.

import { boxStyle } from "./core/boxes.js";
import { openDialog } from "./core/dialog.js";
import { samplePicture } from "./core/picture.js";
import { html } from "./core/render.js";

const MAX_SCENES = 8; // in the dialog

export function sceneButton(sightings) {
  const boxed = sightings.filter(({ box }) => box).slice(0, MAX_SCENES);
  if (!boxed.length) return null;
  const title = "Where it was seen";
  const enlarge = () => openDialog(title, () => boxed.map(sceneView));
  return html`<button class="show-scene" aria-label=${title} title=${title} onClick=${enlarge}>
    ${sceneView(boxed[0])}
  </button>`;
}

/** In the inbox, a scene has the id of its sighting. */
const sceneView = ({ id, scene = id, box }) =>
  html`<span class="scene">${samplePicture(scene)}<span style=${boxStyle(box)} /></span>`;
