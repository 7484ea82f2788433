// Teaching from photos: sent a few at a time, and undone as one lesson.

import { call, newId } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { catchUp, celebrate } from "../core/lessons.js";
import { closeDialog, named, nameForm, openDialog } from "../core/widgets.js";
import { count } from "../core/words.js";

const MOST_MIB = 32; // of a photo, and of a batch
const BATCH = 8;
const LITTER = /(^|\/)(\.|(__MACOSX|@eaDir|\$RECYCLE\.BIN)\/|(Thumbs\.db|desktop\.ini)$)/;

const pathOf = (file) => file.webkitRelativePath || file.name;
const partsOf = (file) => pathOf(file).split("/");

export function uploadButton(text, props, label) {
  const onchange = ({ target }) => {
    const files = [...target.files].filter((file) => !LITTER.test(pathOf(file)));
    const natural = new Intl.Collator(undefined, { numeric: true });
    target.value = "";
    propose(
      files.sort((a, b) => natural.compare(pathOf(a), pathOf(b))),
      label,
    );
  };
  return h("label.button", null, text, h("input.unseen", { type: "file", onchange, ...props }));
}

function propose(files, label) {
  if (!files.length) return openDialog("No photos", () => h("p", null, "That folder has none."));
  const subfolders = new Map();
  for (const file of files.filter((one) => partsOf(one).length > 2)) {
    const name = partsOf(file)[1];
    (subfolders.get(name) ?? subfolders.set(name, []).get(name)).push(file);
  }
  const loose = files.filter((one) => partsOf(one).length <= 2);
  const bySubfolder = () =>
    new Upload(
      subfolders,
      loose.map((one) => `${pathOf(one)} is in no class's folder`),
    ).run();
  const asOne = (name) => new Upload(new Map([[name, files]]), []).run();
  const value =
    label ?? (files[0].webkitRelativePath && !subfolders.size ? partsOf(files[0])[0] : null);
  const row = ([name, { length }]) =>
    h("li", null, named(name), h("span.faint", null, ` · ${count(length, "file")}`));
  openDialog(`Teach from ${count(files.length, "file")}`, () => [
    subfolders.size > 0 && [
      h("ul.list", null, [...subfolders].map(row)),
      h(
        "button.primary",
        { onclick: bySubfolder },
        `Teach ${count(subfolders.size, "class")}, one for each folder`,
      ),
      h("p.faint", null, "Or teach them all under one name:"),
    ],
    nameForm("What do they show?", "Teach", asOne, { value, autofocus: !subfolders.size }),
    h(
      "p.faint",
      null,
      `Photos may have up to ${MOST_MIB} MiB each. The middle square of each is used.`,
    ),
  ]);
}

class Upload {
  batches = [];
  sent = 0;
  learned = 0;

  constructor(filesByLabel, skipped) {
    this.skipped = skipped;
    for (const [label, files] of filesByLabel) {
      let batch;
      for (const file of files) {
        if (file.size > MOST_MIB * 2 ** 20) {
          skipped.push(`${pathOf(file)} is over the limit of ${MOST_MIB} MiB`);
          continue;
        }
        if (!batch || batch.files.length === BATCH || batch.size + file.size > MOST_MIB * 2 ** 20) {
          this.batches.push((batch = { id: newId(), label, files: [], size: 0 }));
        }
        batch.files.push(file);
        batch.size += file.size;
      }
    }
    openDialog(
      "Teaching from photos",
      () => this.view(),
      () => (this.isStopped = true),
    );
  }

  async run() {
    this.failure = null;
    for (; this.sent < this.batches.length && !this.isStopped; this.sent += 1) {
      redraw("dialog");
      try {
        await this.send(this.batches[this.sent]);
      } catch (failure) {
        if (failure.isPassing) {
          this.failure = failure;
          return redraw("dialog");
        }
        this.skipped.push(...failure.message.split(/; (?=.* cannot be read)/));
      }
    }
    this.isDone = true;
    if (this.lesson) celebrate(this.lesson, `Taught from ${count(this.learned, "photo")}`);
    if (!this.skipped.length && !this.isStopped) closeDialog();
    redraw("dialog");
  }

  async send({ id, label, files }) {
    const images = await Promise.all(files.map(base64));
    const fields = { id, label, images, files: files.map(pathOf), part_of: this.lesson };
    const receipt = await call("teach", fields);
    this.lesson ??= receipt.lesson;
    this.learned += files.length - receipt.skipped.length;
    this.skipped.push(...receipt.skipped);
    catchUp(receipt);
  }

  view() {
    const skipped = [...new Set(this.skipped)];
    return [
      !this.isDone && h("progress", { max: this.batches.length, value: this.sent }),
      h("p", null, `${count(this.learned, "photo")} taught${this.isDone ? "." : " so far."}`),
      skipped.length > 0 && [
        h("p.warning", null, "These were skipped:"),
        h(
          "ul.list",
          null,
          skipped.map((line) => h("li", null, line)),
        ),
      ],
      this.failure && h("p.warning", null, this.failure.message),
      h(
        "div.row",
        null,
        this.failure && h("button.primary", { onclick: () => this.run() }, "Try again"),
        h("button", { onclick: closeDialog }, this.isDone ? "Done" : "Stop"),
      ),
    ];
  }
}

/** A file that the browser cannot read is sent empty, and so is named among the skipped. */
function base64(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve(reader.result?.split("base64,")[1] ?? "");
    reader.readAsDataURL(file);
  });
}
