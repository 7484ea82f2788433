// The page says what really happened. Success is reported only from the robot's reply. Work that
// has had no reply is reported as unfinished, until the operator closes that notice; also after a
// reload.

import { call, newId } from "./api.js";
import { notify } from "./notices.js";

const KEY_PREFIX = "owcl-unfinished-";
const openNotices = new Map(); // from the id of unfinished work to the function that closes it

/** `text` is shown if the page is reloaded before `finishWork`. */
export function startWork(id, text) {
  finishWork(id);
  sessionStorage.setItem(KEY_PREFIX + id, text);
}

export function finishWork(id) {
  openNotices.get(id)?.();
  sessionStorage.removeItem(KEY_PREFIX + id);
}

export function reportUnfinished(id, text, actions, onGiveUp) {
  const onClose = (isByAction) => {
    openNotices.delete(id);
    finishWork(id);
    if (!isByAction) onGiveUp?.();
  };
  openNotices.set(id, notify("unfinished", text, actions, onClose));
}

export function reportWorkBeforeReload() {
  for (const [key, text] of Object.entries(sessionStorage)) {
    if (key.startsWith(KEY_PREFIX)) reportUnfinished(key.slice(KEY_PREFIX.length), text);
  }
}

/**
 * Sends a request, and reports a failure. `name` says what it is for. Resolves to `{reply}` or
 * `{error}`. If there was no answer, "Try again" calls `retry`, and closing it `onGiveUp`.
 */
export async function attempt(name, type, fields, retry, onGiveUp) {
  const id = fields.id ?? newId();
  const advice = fields.id ? " History shows whether it was learned." : "";
  startWork(id, `${name}: not confirmed, as the page was reloaded.${advice}`);
  try {
    const reply = await call(type, fields);
    finishWork(id);
    return { reply };
  } catch (error) {
    if (error.canRetry) {
      const text = `${name}: not confirmed. ${error.message}`;
      reportUnfinished(id, text, [{ name: "Try again", run: retry }], onGiveUp);
    } else {
      finishWork(id);
      notify("failed", error.message);
    }
    return { error };
  }
}

/** Like `attempt`, but resolves to the reply, even after retries; or else to null. */
export function request(name, type, fields) {
  return new Promise((resolve) => {
    const send = async () => {
      const { reply, error } = await attempt(name, type, fields, send, () => resolve(null));
      if (!error?.canRetry) resolve(reply ?? null);
    };
    send();
  });
}
