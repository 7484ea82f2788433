// Giving a lesson, and taking it back.

import { call, newId } from "./api.js";
import { notify } from "./notices.js";
import { refresh, robot } from "./robot.js";
import { sentence } from "./words.js";

// What Ctrl+Z takes back, the latest last: a lesson's id, and a promise of whether it was learnt.
const given = new Map();

/** Gives the receipt, or null. Trying again sends the same id, so that the lesson counts once. */
export function give(type, fields, id = newId()) {
  const receipt = send(type, fields, id);
  if (type !== "undo") given.set(id, receipt);
  return receipt;
}

async function send(type, fields, id) {
  const work = { undo: "Undoing…", dismiss: "Dismissing…" }[type] ?? "Learning…";
  const close = notify("busy", robot.learner === "up" ? work : "Waiting for the learner…");
  try {
    const receipt = await call(type, { id, ...fields });
    if (type === "undo") {
      given.delete(fields.lesson);
      notify("done", sentence(receipt.summary));
    } else celebrate(id, sentence(receipt.summary));
    catchUp(receipt);
    return receipt;
  } catch (failure) {
    if (failure.isPassing) {
      const what = `${sentence(type.replace("_", " as "))}${fields.label ? ` “${fields.label}”` : ""}`;
      notify("failed", `${what}: ${failure.message}`, ["Try again", () => give(type, fields, id)]);
    } else {
      given.delete(fields.lesson);
      notify("failed", failure.message);
    }
    return null;
  } finally {
    close();
  }
}

export function celebrate(lesson, text) {
  if (!given.has(lesson)) given.set(lesson, true);
  notify("done", text, ["Undo", () => undo(lesson)]);
}

export function catchUp(receipt) {
  robot.headVersion = Math.max(robot.headVersion, receipt.head_version);
  refresh();
}

export const undo = (lesson) => give("undo", { lesson });

let undoing = Promise.resolve();

/** The last thing done on this page, even if it is still on its way; and never the one before. */
export function undoLast() {
  undoing = undoing.then(async () => {
    const [last, wasLearnt] = [...given].at(-1) ?? [];
    if (await wasLearnt) return undo(last);
    given.delete(last);
    notify("done", "There is nothing to undo. Earlier lessons are in History.");
  });
}

/** For a request that is no lesson: gives the reply, or says why there is none. */
export async function ask(type, fields) {
  try {
    return await call(type, fields);
  } catch (failure) {
    notify("failed", failure.message);
    return null;
  }
}
