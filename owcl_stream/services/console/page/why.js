// The taught samples most like a picture.

import { h } from "./core/dom.js";
import { ask } from "./core/lessons.js";
import { picture } from "./core/picture.js";
import { addressOf } from "./core/route.js";
import { closeDialog, empty, named, openDialog } from "./core/widgets.js";
import { ROLES } from "./core/words.js";

/** `to` is the id of a sample or view, or an embedding; `image` shows it. */
export async function explain(title, to, image) {
  const found = await ask("similar", { to });
  if (!found) return;
  openDialog(title, () => [
    h(
      "div.row.subject",
      null,
      image,
      h(
        "p.faint",
        null,
        "These are the taught samples most like this picture. At 100% it is the same view. ",
        "If one has the wrong name, open it to put that right.",
      ),
    ),
    found.samples.length
      ? h("div.neighbours", null, found.samples.map(neighbourView))
      : empty("Nothing to compare with", "Nothing else has been taught yet."),
  ]);
}

function neighbourView({ sample, role, label, likeness }) {
  return h(
    "a",
    { href: addressOf(label ? { label } : { role }), onclick: closeDialog },
    picture(sample),
    h("strong.clamped", { title: label }, label ? named(label) : ROLES[role]),
    h("span.faint", null, `${Math.max(0, Math.round(100 * likeness))}% alike`),
  );
}
