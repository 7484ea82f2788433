// What came of an action. A failure stays until it is closed, so that none goes unseen.

import { h, redraw } from "./dom.js";

const SHOWN_MS = 8000;
let notices = [];
let serial = 0;

/** `kind` is "busy", "done" or "failed"; `action` is `[name, function]`. Gives a way to close it. */
export function notify(kind, text, action) {
  const notice = { key: serial++, kind, text, action };
  notice.close = () => {
    notices = notices.filter((one) => one !== notice);
    redraw("notices");
  };
  const isOutdated = (one) => one.kind === "done" || (one.kind === "failed" && !one.action);
  notices = [...notices.filter((one) => !isOutdated(one)), notice];
  if (kind === "done") setTimeout(notice.close, SHOWN_MS);
  redraw("notices");
  return notice.close;
}

export function noticesView() {
  return notices.map(({ key, kind, text, action, close }) =>
    h(
      "div.notice",
      { key, "data-kind": kind },
      h("span", null, text),
      action && h("button", { onclick: () => (close(), action[1]()) }, action[0]),
      kind !== "busy" && h("button.close", { "aria-label": "Close", onclick: close }, "×"),
    ),
  );
}
