// The dialog after a hold that had no name, or that ran past a change of scene. A part is one
// sighting. Only the first is chosen, as the others may show another thing.

import { call } from "../core/api.js";
import { openDialog, whenLoaded } from "../core/dialog.js";
import { jpegPicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { count } from "../core/text.js";
import { answersView, NO_PICTURES } from "./teaching.js";

const PICTURES_PER_PART = 5;

export function askAboutHold(source, period, sightings, label) {
  const chosen = new Set([0]);
  let parts;
  const load = async () => {
    // The page holds the views, as inference keeps only a few recordings.
    const captures = sightings.map((sighting) => call("capture", { source, sighting, ...period }));
    const clips = (await Promise.all(captures)).flatMap((recording) => recording.clips);
    if (!clips.length) throw new Error(NO_PICTURES);
    return clips;
  };
  const partsView = whenLoaded(() => (parts = load()), (clips) => choicesView(clips, chosen));
  const getFields = async () => {
    const clips = (await parts).filter((_, index) => chosen.has(index));
    return clips.length ? { clips } : null;
  };
  const title = sightings.length > 1 ? "The picture changed. Which parts show it?" : "What was it?";
  openDialog(title, () => [answersView(getFields, { label }), partsView()]);
}

function choicesView(clips, chosen) {
  const picturesOf = (clip) =>
    clip.slice(0, PICTURES_PER_PART).map(({ image }) => jpegPicture(image));
  if (clips.length === 1) return html`<div class="tiles">${picturesOf(clips[0])}</div>`;
  const choose = (indices, isOn) => {
    for (const index of indices) isOn ? chosen.add(index) : chosen.delete(index);
    redraw("dialog");
  };
  const partView = (clip, index) => html`<label class="tiles part">
    <input
      type="checkbox" checked=${chosen.has(index)}
      aria-label="Part ${index + 1}, ${count(clip.length, "view")}"
      onChange=${({ target }) => choose([index], target.checked)}
    />
    ${picturesOf(clip)}
  </label>`;
  return html`
    <div class="row">
      <p class="grow ${chosen.size ? "faint" : "warning"}">
        ${chosen.size ? "Only the ticked parts are taught." : "Tick at least one part."}
      </p>
      <button class="quiet" onClick=${() => choose(clips.keys(), true)}>Tick all</button>
    </div>
    <div class="parts">${clips.map(partView)}</div>
  `;
}
