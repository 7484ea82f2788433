// Sending lessons, and undoing them.

import { call, newId } from "./api.js";
import { notify } from "./notices.js";
import { refresh, robot } from "./robot.js";
import { capitalize } from "./text.js";

// For Ctrl+Z, the latest last: from a lesson's id to a promise of whether it was learned.
const undoStack = new Map();

/** Returns the receipt, or null. A retry sends the same id, so that the lesson counts once. */
export function sendLesson(type, fields, id = newId()) {
  const receipt = sendAndNotify(type, fields, id);
  if (type !== "undo") undoStack.set(id, receipt);
  return receipt;
}

async function sendAndNotify(type, fields, id) {
  const activity = { undo: "Undoing…", dismiss: "Dismissing…" }[type] ?? "Learning…";
  const close = notify("busy", robot.learner === "up" ? activity : "Waiting for the learner…");
  try {
    const receipt = await call(type, { id, ...fields });
    if (type === "undo") {
      undoStack.delete(fields.lesson);
      notify("done", capitalize(receipt.summary));
    } else notifyLearned(id, capitalize(receipt.summary));
    applyReceipt(receipt);
    return receipt;
  } catch (error) {
    if (error.canRetry) {
      const label = fields.label ? ` “${fields.label}”` : "";
      const text = `${capitalize(type.replace("_", " as "))}${label}: ${error.message}`;
      notify("failed", text, { name: "Try again", run: () => sendLesson(type, fields, id) });
    } else {
      undoStack.delete(fields.lesson);
      notify("failed", error.message);
    }
    return null;
  } finally {
    close();
  }
}

export function notifyLearned(lesson, text) {
  if (!undoStack.has(lesson)) undoStack.set(lesson, true);
  notify("done", text, { name: "Undo", run: () => undo(lesson) });
}

/** Shows a lesson's effect now, and not only after the next poll. */
export function applyReceipt(receipt) {
  robot.headVersion = Math.max(robot.headVersion, receipt.head_version);
  refresh();
}

export const undo = (lesson) => sendLesson("undo", { lesson });

let undoQueue = Promise.resolve();

/** Undoes this page's last lesson, after waiting for its reply. If it failed, undoes nothing. */
export function undoLast() {
  undoQueue = undoQueue.then(async () => {
    const [lesson, wasLearned] = [...undoStack].at(-1) ?? [];
    if (await wasLearned) return undo(lesson);
    undoStack.delete(lesson);
    notify("done", "There is nothing to undo. Earlier lessons are in History.");
  });
}
