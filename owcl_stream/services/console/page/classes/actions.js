// The buttons that change a whole class.

import { closeDialog, openDialog } from "../core/dialog.js";
import { sendLesson } from "../core/lessons.js";
import { html } from "../core/render.js";
import { classes } from "../core/robot.js";
import { linkTo, route } from "../core/route.js";
import { nameForm, rowForm, userText } from "../core/widgets.js";
import { addPhotosButton } from "./files.js";

const otherClasses = (label) => (classes.value?.classes ?? []).filter(({ name }) => name !== label);

export function actionsView(label) {
  const forget = () => change("forget", { label }, "#classes");
  return html`<div class="row wrap">
    ${addPhotosButton(label)}
    <button onClick=${() => openRenameDialog(label)}>Rename</button>
    <button onClick=${() => openMergeDialog(label)} disabled=${!otherClasses(label).length}>
      Merge
    </button>
    <button class="danger" data-subject=${label} onClick=${forget}>Forget</button>
  </div>`;
}

function change(type, fields, nextLink) {
  closeDialog();
  const onLearned = () => route().openClass?.label === fields.label && location.replace(nextLink);
  sendLesson(type, fields, { onLearned });
}

function openRenameDialog(label) {
  const rename = (to) => change("rename", { label, to }, linkTo({ label: to }));
  const field = { defaultValue: label, onFocus: null, autofocus: true };
  openDialog(html`Rename ${userText(label)}`, () => nameForm("New name", "Rename", rename, field));
}

function openMergeDialog(label) {
  const merge = (into) => change("merge", { label, into }, linkTo({ label: into }));
  const optionView = ({ name }) => html`<option value=${name}>${name}</option>`;
  const options = otherClasses(label).map(optionView);
  openDialog(html`Merge ${userText(label)} into…`, () => [
    html`<p class="faint">The other class takes all its samples.</p>`,
    rowForm(
      merge,
      html`<select aria-label="The other class" required autofocus>
        <option value="">Choose a class</option>
        ${options}
      </select>`,
      html`<button class="primary">Merge</button>`,
    ),
  ]);
}
