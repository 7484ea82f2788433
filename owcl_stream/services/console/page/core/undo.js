// What Ctrl+Z and a notice's Undo reverse: this page's actions of every kind, the latest first.

import { notify } from "./notices.js";

const actions = new Map(); // by id, the latest last
let queue = Promise.resolve();

/**
 * `undo` reverses the action, and then calls `forgetAction`. `mayHaveEffect` can be a promise, for
 * an action that is still being sent.
 */
export function rememberAction(id, undo, mayHaveEffect = true) {
  actions.delete(id);
  actions.set(id, { undo, mayHaveEffect });
}

/** Returns whether the action was still remembered. */
export const forgetAction = (id) => actions.delete(id);

/** The Undo of a notice. */
export const undoAction = (id) => ({ name: "Undo", run: actions.get(id).undo });

export function isUndoKey({ key, code, ctrlKey, metaKey, shiftKey, altKey, repeat, target }) {
  const isZ = /^[a-z]$/i.test(key) ? key.toLowerCase() === "z" : code === "KeyZ";
  const isEditing = target.matches("input") && target.value;
  return isZ && (ctrlKey || metaKey) && !shiftKey && !altKey && !repeat && !isEditing;
}

/** Waits for the last action's reply. If that action was refused, undoes nothing. */
export function undoLast() {
  queue = queue.then(async () => {
    const [id, action] = [...actions].at(-1) ?? [];
    if (!action) return notify("hint", "There is nothing to undo. Earlier lessons are in History.");
    if (await action.mayHaveEffect) return action.undo();
    forgetAction(id);
    notify("hint", "The last action was refused, so there was nothing to undo.");
  });
}
