// Notices that report the result of an action. A failure has no time limit, so it is not missed.

import { call } from "./api.js";
import { html, redraw } from "./render.js";
import { closeButton } from "./widgets.js";

const SHOWN_MS = 8000;
let notices = [];
let nextKey = 0;

/** `kind` is "busy", "done" or "failed"; `action` is `{name, run}`. Returns a close function. */
export function notify(kind, text, action) {
  const key = nextKey++;
  const close = () => {
    notices = notices.filter((notice) => notice.key !== key);
    redraw("notices");
  };
  const stays = (notice) => notice.kind === "busy" || (notice.kind === "failed" && notice.action);
  notices = [...notices.filter(stays), { key, kind, text, action, close }];
  if (kind === "done") setTimeout(close, SHOWN_MS);
  redraw("notices");
  return close;
}

/** Sends a request that is not a lesson. Returns the reply, or shows the error and returns null. */
export function callOrNotify(type, fields) {
  return call(type, fields).catch((error) => (notify("failed", error.message), null));
}

export const noticesView = () => notices.map(noticeView);

function noticeView({ key, kind, text, action, close }) {
  return html`<div key=${key} class="notice" data-kind=${kind}>
    <span>${text}</span>
    ${action && html`<button onClick=${() => (close(), action.run())}>${action.name}</button>`}
    ${kind !== "busy" && closeButton("Close", close)}
  </div>`;
}
