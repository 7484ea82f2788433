// Choosing photos or a folder to teach from, and their class names.

import { openDialog } from "../core/dialog.js";
import { html } from "../core/render.js";
import { count } from "../core/text.js";
import { nameForm, userText } from "../core/widgets.js";
import { classFolders, groupFiles, needsLabelFiles, pathOf } from "./folders.js";
import { MAX_MIB, Upload } from "./upload.js";

// What an operating system leaves among photos. These are not mentioned.
const SYSTEM_FILE =
  /(^|\/)(\._|(__MACOSX|@eaDir|\$RECYCLE\.BIN)\/|(\.DS_Store|Thumbs\.db|desktop\.ini)$)/;
const HIDDEN_PATH = /^.*?\/\.[^/]*/; // up to its first hidden part, below the chosen folder
const NATURAL_ORDER = new Intl.Collator(undefined, { numeric: true });

export const addPhotosButton = (label) =>
  uploadButton("Add photos", { multiple: true, accept: "image/*,.heic,.heif" }, label);

export const addFolderButton = () => uploadButton("Add a folder", { webkitdirectory: true });

function uploadButton(text, props, label) {
  const onChange = ({ target }) => {
    const files = [...target.files].filter((file) => !SYSTEM_FILE.test(pathOf(file)));
    files.sort((a, b) => NATURAL_ORDER.compare(pathOf(a), pathOf(b)));
    target.value = "";
    askForNames(files, label);
  };
  return html`<label class="button">
    ${text}<input class="visually-hidden" type="file" onChange=${onChange} ...${props} />
  </label>`;
}

function askForNames(chosen, label) {
  const hiddenPart = (file) => pathOf(file).match(HIDDEN_PATH)?.[0];
  const files = chosen.filter((file) => !hiddenPart(file));
  const hidden = [...groupFiles(chosen, hiddenPart)].map(([path, { length }]) => {
    return `${path} is left out, as its name starts with a dot (${count(length, "file")})`;
  });
  const warningView = (text) => html`<p class="warning">${text}.</p>`;
  if (!files.length) {
    return openDialog("No photos", () => ["That folder has none", ...hidden].map(warningView));
  }
  const { classes: subfolders, unusedSplits, unsorted } = classFolders(files);
  if (needsLabelFiles(files, [...subfolders.keys()])) {
    const advice = "Teach it on the robot with the command “owcl teach”, which reads them";
    return openDialog("This is a data set with label files", () => warningView(advice));
  }
  const leftOut = [...hidden, ...unusedSplits];
  const loose = unsorted.map((file) => `${pathOf(file)} is in no class's folder`);
  const teachSubfolders = () => new Upload(subfolders, chosen.length, [...leftOut, ...loose]);
  const teachOneClass = (name) => new Upload(new Map([[name, files]]), chosen.length, hidden);
  const folderName = subfolders.size ? "" : files[0].webkitRelativePath.split("/")[0];
  const field = { defaultValue: label ?? folderName, autofocus: !subfolders.size };
  const rowView = ([name, { length }]) =>
    html`<li>${userText(name)}<span class="faint"> · ${count(length, "file")}</span></li>`;
  openDialog(`Teach from ${count(files.length, "file")}`, () => [
    leftOut.map(warningView),
    subfolders.size > 0 &&
      html`
        <ul class="list" tabindex="0" aria-label="Classes">${[...subfolders].map(rowView)}</ul>
        <button class="primary" onClick=${teachSubfolders}>
          Teach ${count(subfolders.size, "class")}, one for each folder
        </button>
        <p class="faint">Or teach all ${count(files.length, "file")} under one name:</p>
      `,
    nameForm("What do they show?", "Teach", teachOneClass, field),
    html`<p class="faint">
      Photos may have up to ${MAX_MIB} MiB each. Each should show one main thing.
    </p>`,
  ]);
}
