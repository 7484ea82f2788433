// The dialog that makes a class from words alone.

import { closeDialog, openDialog } from "../core/dialog.js";
import { sendLesson } from "../core/lessons.js";
import { html } from "../core/render.js";
import { nameForm } from "../core/widgets.js";

export function openDescribeDialog() {
  let text = "";
  const describe = (label) => {
    closeDialog();
    sendLesson("describe", { labels: [label], text: text.trim() || null });
  };
  openDialog("Describe a class in words", () => [
    html`<p class="faint">It needs no picture. It works best for everyday things, in English.</p>`,
    nameForm("Its name, such as hammer", "Describe", describe, { autofocus: true }),
    html`<input
      aria-label="What it looks like" placeholder="What it looks like, if the name does not say"
      maxlength="200" onInput=${({ target }) => (text = target.value)}
    />`,
  ]);
}
