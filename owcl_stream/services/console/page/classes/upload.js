// Teaching from photos. They are sent in batches, which together form one lesson.

import { call, newId } from "../core/api.js";
import { closeDialog, openDialog } from "../core/dialog.js";
import { applyReceipt, clearedText, undoLesson } from "../core/lessons.js";
import { notify } from "../core/notices.js";
import { finishWork, reportUnfinished, startWork } from "../core/outcomes.js";
import { samplePicture } from "../core/picture.js";
import { html, redraw } from "../core/render.js";
import { robot } from "../core/robot.js";
import { count } from "../core/text.js";
import { rememberAction, undoAction } from "../core/undo.js";
import { userText } from "../core/widgets.js";
import { pathOf } from "./folders.js";

export const MAX_MIB = 32; // for a photo, and for a batch
const MAX_BYTES = MAX_MIB * 2 ** 20;
const BATCH_SIZE = 8;

const filesIn = (batches) => batches.reduce((total, { files }) => total + files.length, 0);

/** An upload and its dialog. Each chosen file is counted in exactly one way. */
export class Upload {
  id = newId();
  batches = []; // those that have had no reply
  taught = 0;
  copies = 0;
  objects = []; // what was taken from each photo
  cleared = [];

  /** `total` counts all the chosen files. `skipped` has messages for those that are not given. */
  constructor(filesByLabel, total, skipped) {
    Object.assign(this, { total, skipped: [...skipped] });
    for (const [label, files] of filesByLabel) {
      let batch;
      for (const file of files) {
        if (file.size > MAX_BYTES) {
          this.skipped.push(`${pathOf(file)} is over the limit of ${MAX_MIB} MiB`);
          continue;
        }
        if (!batch || batch.files.length === BATCH_SIZE || batch.size + file.size > MAX_BYTES) {
          this.batches.push((batch = { id: newId(), label, files: [], size: 0 }));
        }
        batch.files.push(file);
        batch.size += file.size;
      }
    }
    this.open();
  }

  open() {
    const onClose = () => {
      this.isOpen = false;
      if (this.isRunning) this.closeBusyNotice = notify("busy", "Stopping the upload…");
      else this.report();
    };
    this.close = openDialog("Teaching from photos", () => this.view(), onClose);
    this.isOpen = true;
    this.start();
  }

  /** Ctrl+Z waits for the batch that is being sent. */
  start() {
    if (this.isRunning) return;
    rememberAction(this.id, () => this.undo(), this.run().then(() => this.lesson));
  }

  async run() {
    Object.assign(this, { isRunning: true, error: null });
    while (this.batches.length && this.isOpen && !this.error) {
      this.batches[0].isSent = true;
      startWork(this.id, `The page was reloaded during an upload. ${this.summary()}`);
      redraw("dialog");
      await this.sendNext();
    }
    this.isRunning = false;
    this.closeBusyNotice?.();
    if (!this.batches.length) finishWork(this.id);
    const hasMoreToShow = this.batches.length || this.skipped.length || this.objects.length;
    if (!this.isOpen) this.report();
    else if (!hasMoreToShow) this.close();
    redraw("dialog");
  }

  async sendNext() {
    const { id, label, files } = this.batches[0];
    const images = await Promise.all(files.map(readBase64));
    try {
      const fields = { id, label, images, files: files.map(pathOf), part_of: this.lesson };
      this.addReceipt(await call("teach", fields), files);
    } catch (error) {
      // A slow learner goes on with a batch, and the same id gets its receipt.
      if (error.code === "timeout" && robot.learner === "up") return;
      if (error.canRetry) return (this.error = error);
      const isAboutFiles = error.code === "damaged"; // then it names them
      this.skipped.push(isAboutFiles ? error.message : `${label}: ${error.message}`);
    }
    this.batches.shift();
  }

  addReceipt(receipt, files) {
    this.lesson ??= receipt.lesson;
    this.taught += files.length - receipt.skipped.length - receipt.copies;
    this.copies += receipt.copies;
    this.skipped.push(...receipt.skipped);
    this.objects.push(...receipt.objects);
    this.cleared.push(...receipt.cleared);
    applyReceipt(receipt);
  }

  undo() {
    return undoLesson(this.lesson, { action: this.id });
  }

  summary() {
    const { total, taught, copies, batches } = this;
    const unconfirmed = filesIn(batches.filter(({ isSent }) => isSent));
    const unsent = filesIn(batches) - unconfirmed;
    const skipped = total - taught - copies - unconfirmed - unsent;
    const parts = [
      `Taught ${taught === total ? "" : `${taught} of `}${count(total, "photo")}`,
      copies && `${copies} already there`,
      skipped && `${skipped} skipped`,
      unconfirmed && `${unconfirmed} not confirmed`,
      unsent && `${unsent} not sent`,
    ];
    return `${parts.filter(Boolean).join("; ")}${clearedText(this.cleared)}.`;
  }

  /** Called once the dialog is closed, as it would cover the notice. */
  report() {
    const undo = this.lesson ? [undoAction(this.id)] : [];
    if (!this.batches.length) return notify("done", this.summary(), undo);
    const resume = { name: "Continue", run: () => this.open() };
    reportUnfinished(this.id, `The upload was stopped. ${this.summary()}`, [resume, ...undo]);
  }

  view() {
    const { error, lesson, objects, total, batches } = this;
    const isDone = !batches.length;
    const undo = () => (closeDialog(), this.undo());
    const skipped = [...new Set(this.skipped)].map((message) => html`<li>${message}</li>`);
    const answered = total - filesIn(batches);
    const progress = `Teaching photos ${answered + 1} to ${answered + batches[0]?.files.length}`;
    const button = (text, onClick, style) =>
      html`<button key=${text} class=${style} data-subject onClick=${onClick}>${text}</button>`;
    return html`
      ${!isDone && html`<progress aria-label="Photos" max=${total} value=${answered} />`}
      <p>${isDone || error ? this.summary() : `${progress} of ${total}…`}</p>
      ${isDone && objects.length > 0 && takenView(objects)}
      ${skipped.length > 0 &&
      html`
        <p class="warning">These were skipped:</p>
        <ul class="list" tabindex="0" aria-label="Skipped files">${skipped}</ul>
      `}
      ${error && html`<p class="warning" role="alert">${error.message}</p>`}
      <div class="row">
        ${error && button("Try again", () => this.start(), "primary")}
        ${button(isDone ? "Done" : "Stop", closeDialog)}
        ${isDone && lesson && button("Undo", undo)}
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
