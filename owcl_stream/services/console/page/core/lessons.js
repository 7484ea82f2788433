// Sending lessons, and undoing them.

import { newId } from "./api.js";
import { notify } from "./notices.js";
import { attempt, finishWork } from "./outcomes.js";
import { refresh, robot } from "./robot.js";
import { answerName, capitalize, count, ROLE_NAMES } from "./text.js";
import { forgetAction, rememberAction, undoAction } from "./undo.js";

const beingSent = new Set(); // requests as JSON, so that a second tap sends nothing

/**
 * Resolves to the receipt, or to null. `onLearned` is called with the receipt, even after retries.
 * `onUndo` is called when this page starts to undo the lesson, with a promise of that receipt.
 */
export async function sendLesson(type, fields, { onLearned, onUndo } = {}) {
  const [id, json] = [newId(), JSON.stringify([type, fields])];
  const send = async () => {
    beingSent.add(json);
    const outcome = sendOnce(type, { id, ...fields }, send);
    const mayHaveEffect = outcome.then(({ error }) => !error || error.canRetry);
    rememberAction(id, () => undoLesson(id, { onUndo }), mayHaveEffect);
    const { reply } = await outcome;
    beingSent.delete(json);
    if (!reply) return null;
    notify("done", capitalize(reply.summary) + clearedText(reply.cleared), [undoAction(id)]);
    onLearned?.(reply);
    return reply;
  };
  return beingSent.has(json) ? null : send();
}

/**
 * Sends a lesson once `capturing` resolves to a recording. Until then, and if it resolves to null,
 * Ctrl+Z cancels this lesson, so that it does not undo an earlier one.
 */
export async function sendWhenCaptured(type, capturing, toFields) {
  const id = newId();
  rememberAction(id, () => {
    forgetAction(id);
    notify("hint", "Cancelled, so nothing was taught.");
  });
  const recording = await capturing;
  const isWanted = recording && forgetAction(id);
  return isWanted ? sendLesson(type, toFields(recording)) : null;
}

/** Undoes one of this page's actions. Unlike a lesson, that is not itself undone by Ctrl+Z. */
export function undoLesson(lesson, { action = lesson, onUndo }) {
  const id = newId();
  finishWork(action); // if it was never confirmed, it is no longer offered again
  const send = () => {
    const receipt = sendOnce("undo", { id, lesson }, send).then(({ reply, error }) => {
      if (!error?.canRetry) forgetAction(action);
      if (reply) notify("done", capitalize(reply.summary));
      return reply;
    });
    onUndo?.(receipt);
    return receipt;
  };
  return send();
}

/** A retry sends the same id, so that the lesson counts once. */
async function sendOnce(type, fields, retry) {
  const activity = { undo: "Undoing…", dismiss: "Dismissing…" }[type] ?? "Learning…";
  const close = notify("busy", robot.learner === "up" ? activity : "Waiting for the learner…");
  const verb = type === "mark_unknown" ? ROLE_NAMES.unknown : capitalize(type);
  const name = fields.label ? `${verb} “${fields.label}”` : verb;
  const outcome = await attempt(name, type, fields, retry);
  close();
  if (outcome.reply) applyReceipt(outcome.reply);
  return outcome;
}

/** A suffix for a lesson's summary: the other groups that it took out of the inbox. */
export function clearedText(cleared = []) {
  const totals = new Map();
  for (const entry of cleared.filter(({ groups }) => groups)) {
    totals.set(answerName(entry), (totals.get(answerName(entry)) ?? 0) + entry.groups);
  }
  const parts = [...totals].map(([name, groups]) => `${count(groups, "group")} as ${name}`);
  return parts.length ? `; also cleared from the inbox: ${parts.join(", ")}` : "";
}

/** Shows a lesson's effect now, and not only after the next poll. */
export function applyReceipt(receipt) {
  robot.headVersion = Math.max(robot.headVersion, receipt.head_version);
  refresh();
}
