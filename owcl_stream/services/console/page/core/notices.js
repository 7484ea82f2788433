// Notices that report the result of an action. A failure has no time limit, so it is not missed.

import { html, redraw } from "./render.js";
import { closeButton } from "./widgets.js";

const SHOWN_MS = { done: 8000, hint: 4000 };
let notices = [];
let nextKey = 0;

/**
 * `kind` is "busy", "done", "hint", "failed" or "unfinished". An action is `{name, run}`. Returns
 * a function that closes the notice. `onClose` gets whether one of its actions closed it.
 */
export function notify(kind, text, actions = [], onClose) {
  const notice = { key: nextKey++, kind, text, actions };
  notice.close = (isByAction = false) => {
    if (!notices.includes(notice)) return;
    notices = notices.filter((other) => other !== notice);
    onClose?.(isByAction);
    redraw("notices");
  };
  // A refusal does not take away the Undo of the action before it.
  const replaced = ["hint", "failed", ...(["hint", "failed"].includes(kind) ? [] : ["done"])];
  notices = [...notices.filter((other) => !replaced.includes(other.kind)), notice];
  if (kind in SHOWN_MS) setTimeout(notice.close, SHOWN_MS[kind]);
  redraw("notices");
  return notice.close;
}

export const noticesView = () => notices.map(noticeView);

function noticeView({ key, kind, text, actions, close }) {
  const actionView = ({ name, run }) =>
    html`<button data-subject=${name} onClick=${() => (close(true), run())}>${name}</button>`;
  return html`<div key=${key} class="notice" data-kind=${kind}>
    <span>${text}</span>
    ${actions.map(actionView)}
    ${kind !== "busy" && closeButton("Close", () => close())}
  </div>`;
}
