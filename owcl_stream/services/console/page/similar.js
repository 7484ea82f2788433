// The "Why?" dialog: the taught samples that are most similar to a picture.

import { call } from "./core/api.js";
import { closeDialog, openDialog, whenLoaded } from "./core/dialog.js";
import { samplePicture } from "./core/picture.js";
import { html } from "./core/render.js";
import { linkTo } from "./core/route.js";
import { ROLE_NAMES } from "./core/text.js";
import { emptyState, userText } from "./core/widgets.js";

/** `id` is that of a sample or a view. */
export const showSimilarTo = (title, id) =>
  showSimilar(title, async () => ({ to: id, picture: () => samplePicture(id) }));

/** `getQuery` resolves to `to`, which is an id or an embedding, and a view of its `picture`. */
export function showSimilar(title, getQuery) {
  const load = async () => {
    const { to, picture } = await getQuery();
    return { picture, ...(await call("similar", { to })) };
  };
  openDialog(title, whenLoaded(load, similarView));
}

function similarView({ picture, samples }) {
  return html`
    <div class="row subject">
      ${picture()}
      <p class="faint">
        These are the taught samples most like this picture. At 100% it is the same view.
        ${" "}If one has the wrong name, open it to put that right.
      </p>
    </div>
    ${samples.length
      ? html`<div class="neighbours">${samples.map(neighbourView)}</div>`
      : emptyState("Nothing to compare with", "Nothing else has been taught yet.")}
  `;
}

function neighbourView({ sample, role, label, likeness }) {
  const link = linkTo(label ? { label, sample } : { role, sample });
  return html`<a href=${link} onClick=${closeDialog}>
    ${samplePicture(sample)}
    <strong class="clamped" title=${label}>${label ? userText(label) : ROLE_NAMES[role]}</strong>
    <span class="faint">${Math.max(0, Math.round(100 * likeness))}% alike</span>
  </a>`;
}
