// Teaching from photos. They are sent in batches, which together form one lesson.

import { call, newId } from "../core/api.js";
import { applyReceipt, notifyLearned, undo } from "../core/lessons.js";
import { samplePicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { count } from "../core/text.js";
import { closeDialog, nameForm, openDialog, userText } from "../core/widgets.js";

const MAX_MIB = 32; // for a photo, and for a batch
const MAX_BYTES = MAX_MIB * 2 ** 20;
const BATCH_SIZE = 8;
const SYSTEM_FILE = /(^|\/)(\.|(__MACOSX|@eaDir|\$RECYCLE\.BIN)\/|(Thumbs\.db|desktop\.ini)$)/;
const NATURAL_ORDER = new Intl.Collator(undefined, { numeric: true });

const pathOf = (file) => file.webkitRelativePath || file.name;
const pathParts = (file) => pathOf(file).split("/");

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

function askForNames(files, label) {
  if (!files.length) return openDialog("No photos", () => html`<p>That folder has none.</p>`);
  const subfolders = new Map(); // from a name to its files
  const unsorted = []; // a message for each file that is in no subfolder
  for (const file of files) {
    const [, name, below] = pathParts(file);
    if (!below) unsorted.push(`${pathOf(file)} is in no class's folder`);
    else if (subfolders.has(name)) subfolders.get(name).push(file);
    else subfolders.set(name, [file]);
  }
  const teachSubfolders = () => new Upload(subfolders, unsorted).run();
  const teachOneClass = (name) => new Upload(new Map([[name, files]]), []).run();
  const folderName = files[0].webkitRelativePath && !subfolders.size ? pathParts(files[0])[0] : "";
  const field = { defaultValue: label ?? folderName, autofocus: !subfolders.size };
  const rowView = ([name, { length }]) =>
    html`<li>${userText(name)}<span class="faint"> · ${count(length, "file")}</span></li>`;
  openDialog(`Teach from ${count(files.length, "file")}`, () => [
    subfolders.size > 0 &&
      html`
        <ul class="list">${[...subfolders].map(rowView)}</ul>
        <button class="primary" onClick=${teachSubfolders}>
          Teach ${count(subfolders.size, "class")}, one for each folder
        </button>
        <p class="faint">Or teach them all under one name:</p>
      `,
    nameForm("What do they show?", "Teach", teachOneClass, field),
    html`<p class="faint">
      Photos may have up to ${MAX_MIB} MiB each. Each should show one main thing.
    </p>`,
  ]);
}

/** An upload in progress, and its dialog. */
class Upload {
  batches = [];
  sentBatches = 0;
  learnedPhotos = 0;
  objects = []; // what was taken from each photo

  /** `skipped` holds a message for each file that is not taught. */
  constructor(filesByLabel, skipped) {
    this.skipped = skipped;
    for (const [label, files] of filesByLabel) {
      let batch;
      for (const file of files) {
        if (file.size > MAX_BYTES) {
          skipped.push(`${pathOf(file)} is over the limit of ${MAX_MIB} MiB`);
          continue;
        }
        if (!batch || batch.files.length === BATCH_SIZE || batch.size + file.size > MAX_BYTES) {
          this.batches.push((batch = { id: newId(), label, files: [], size: 0 }));
        }
        batch.files.push(file);
        batch.size += file.size;
      }
    }
    const stop = () => (this.isStopped = true);
    openDialog("Teaching from photos", () => this.view(), stop);
  }

  async run() {
    this.error = null;
    for (; this.sentBatches < this.batches.length && !this.isStopped; this.sentBatches += 1) {
      redraw("dialog");
      try {
        await this.send(this.batches[this.sentBatches]);
      } catch (error) {
        if (error.canRetry) {
          this.error = error;
          return redraw("dialog");
        }
        this.skipped.push(error.message); // if no photo could be read, it names them
      }
    }
    this.isDone = true;
    const summary = `Taught from ${count(this.learnedPhotos, "photo")}`;
    if (this.lesson) notifyLearned(this.lesson, summary);
    if (!this.skipped.length && !this.objects.length && !this.isStopped) closeDialog();
    redraw("dialog");
  }

  async send({ id, label, files }) {
    const images = await Promise.all(files.map(readBase64));
    const fields = { id, label, images, files: files.map(pathOf), part_of: this.lesson };
    const receipt = await call("teach", fields);
    this.lesson ??= receipt.lesson;
    this.learnedPhotos += files.length - receipt.skipped.length;
    this.skipped.push(...receipt.skipped);
    this.objects.push(...receipt.objects);
    applyReceipt(receipt);
  }

  view() {
    const { error, isDone, lesson, objects } = this;
    const undoUpload = () => (closeDialog(), undo(lesson));
    const skipped = [...new Set(this.skipped)].map((message) => html`<li>${message}</li>`);
    return html`
      ${!isDone && html`<progress max=${this.batches.length} value=${this.sentBatches} />`}
      <p>${count(this.learnedPhotos, "photo")} taught${isDone ? "." : " so far."}</p>
      ${isDone && objects.length > 0 && takenView(objects)}
      ${skipped.length > 0 &&
      html`<p class="warning">These were skipped:</p><ul class="list">${skipped}</ul>`}
      ${error && html`<p class="warning">${error.message}</p>`}
      <div class="row">
        ${error && html`<button class="primary" onClick=${() => this.run()}>Try again</button>`}
        <button onClick=${closeDialog}>${isDone ? "Done" : "Stop"}</button>
        ${isDone && lesson && html`<button onClick=${undoUpload}>Undo</button>`}
      </div>
    `;
  }
}

function takenView(objects) {
  const objectView = ({ sample, file }) => html`<figure title=${file}>
    ${samplePicture(sample)}
    <figcaption class="faint line">${userText(file?.split("/").at(-1))}</figcaption>
  </figure>`;
  return html`
    <p class="faint">These parts were taken. If one is wrong, delete it on its class's page.</p>
    <div class="gallery" tabindex="0">${objects.map(objectView)}</div>
  `;
}

/** A file that the browser cannot read is sent empty, so that the learner reports it as skipped. */
function readBase64(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result?.split("base64,")[1] ?? "");
    reader.readAsDataURL(file);
  });
}
