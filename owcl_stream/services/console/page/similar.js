// The "Why?" dialog: the taught samples that are most similar to a picture.

import { callOrNotify } from "./core/notices.js";
import { samplePicture } from "./core/picture.js";
import { html } from "./core/render.js";
import { linkTo } from "./core/route.js";
import { ROLE_NAMES } from "./core/text.js";
import { closeDialog, emptyState, openDialog, userText } from "./core/widgets.js";

/** `query` is the id of a sample or view, or an embedding; `picture` shows it. */
export async function showSimilar(title, query, picture = samplePicture(query)) {
  const reply = await callOrNotify("similar", { to: query });
  if (!reply) return;
  openDialog(title, () => [
    html`<div class="row subject">
      ${picture}
      <p class="faint">
        These are the taught samples most like this picture. At 100% it is the same view.
        ${" "}If one has the wrong name, open it to put that right.
      </p>
    </div>`,
    reply.samples.length
      ? html`<div class="neighbours">${reply.samples.map(neighbourView)}</div>`
      : emptyState("Nothing to compare with", "Nothing else has been taught yet."),
  ]);
}

function neighbourView({ sample, role, label, likeness }) {
  return html`<a href=${linkTo(label ? { label } : { role })} onClick=${closeDialog}>
    ${samplePicture(sample)}
    <strong class="clamped" title=${label}>${label ? userText(label) : ROLE_NAMES[role]}</strong>
    <span class="faint">${Math.max(0, Math.round(100 * likeness))}% alike</span>
  </a>`;
}
