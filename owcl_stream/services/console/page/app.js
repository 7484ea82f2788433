// The page's entry point: it mounts the views, and listens for navigation and keys.

import { classDetailView } from "./classes/detail.js";
import { classListView } from "./classes/list.js";
import { dialogView } from "./core/dialog.js";
import { guardPresses } from "./core/guard.js";
import { noticesView, notify } from "./core/notices.js";
import { reportWorkBeforeReload } from "./core/outcomes.js";
import { html, mount } from "./core/render.js";
import { classes, refresh, startPolling } from "./core/robot.js";
import { route, startRouting, TABS } from "./core/route.js";
import { isUndoKey, undoLast } from "./core/undo.js";
import { bannersView, healthView, isLocked, tokenFormView } from "./health.js";
import { historyView } from "./history.js";
import { inbox } from "./inbox/groups.js";
import { onInboxKey } from "./inbox/keys.js";
import { inboxView } from "./inbox/view.js";
import { liveView } from "./live/view.js";
import { reviewBadge, seenView } from "./seen/view.js";

function topBarView() {
  const waiting = inbox.value?.total;
  document.title = waiting ? `(${waiting}) owcl` : "owcl";
  document.body.dataset.tab = isLocked() ? "locked" : route().tab;
  const badge = waiting > 0 && html`<span class="badge">${waiting.toLocaleString("en")}</span>`;
  const tabView = ([tab, name]) =>
    html`<a href="#${tab}" aria-current=${tab === route().tab && "page"}>
      ${name}${tab === "inbox" && badge}${tab === "seen" && reviewBadge()}
    </a>`;
  return html`
    <h1><img src="icon.svg" alt="" />owcl</h1>
    <nav>${Object.entries(TABS).map(tabView)}</nav>
    ${healthView()}
  `;
}

function paneView() {
  if (isLocked()) return tokenFormView();
  const { tab, openClass } = route();
  const classesView = openClass ? classDetailView : classListView;
  const views = { inbox: inboxView, seen: seenView, classes: classesView, history: historyView };
  return html`<div key=${JSON.stringify(route())}>${views[tab]?.(openClass)}</div>`;
}

mount("top", topBarView);
mount("banners", bannersView);
mount("live", liveView);
mount("pane", paneView);
mount("notices", noticesView);
mount("dialog", dialogView);
mount("names", () => classes.value?.classes.map(({ name }) => html`<option value=${name} />`));

addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  if (isUndoKey(event)) {
    event.preventDefault();
    undoLast();
  } else if (route().tab === "inbox") onInboxKey(event);
});

guardPresses((reason) => notify("hint", reason));
startRouting();
startPolling();
reportWorkBeforeReload();
refresh();
