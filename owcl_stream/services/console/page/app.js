// The page: its parts, and the tabs that choose between them.

import { classesView } from "./classes/list.js";
import { shelfView } from "./classes/shelf.js";
import { h, mount } from "./core/dom.js";
import { undoLast } from "./core/lessons.js";
import { noticesView } from "./core/notices.js";
import { classes, connect, refresh } from "./core/robot.js";
import { isWide, route, takeToken } from "./core/route.js";
import { dialogView } from "./core/widgets.js";
import { bannersView, healthView, isLocked, lockView } from "./health.js";
import { historyView } from "./history.js";
import { inbox } from "./inbox/groups.js";
import { onInboxKey } from "./inbox/keys.js";
import { inboxView } from "./inbox/view.js";
import { liveView } from "./live/view.js";

const TABS = { live: "Live", inbox: "Inbox", classes: "Classes", history: "History" };

function topView() {
  const waiting = inbox.value?.total;
  document.title = waiting ? `(${waiting}) owcl` : "owcl";
  document.body.dataset.tab = isLocked() ? "locked" : route().tab;
  const tabs = Object.entries(TABS).map(([tab, name]) =>
    h(
      "a",
      { href: `#${tab}`, "aria-current": tab === route().tab && "page" },
      name,
      tab === "inbox" && waiting > 0 && h("span.badge", null, waiting.toLocaleString("en")),
    ),
  );
  const brand = h("h1", null, h("img", { src: "icon.svg", alt: "" }), "owcl");
  return [brand, h("nav", null, tabs), healthView()];
}

function paneView() {
  if (isLocked()) return lockView();
  const { tab, shelf } = route();
  const views = {
    inbox: inboxView,
    classes: shelf ? shelfView : classesView,
    history: historyView,
  };
  return h("div", { key: JSON.stringify(route()) }, views[tab]?.(shelf));
}

mount("top", topView);
mount("banners", bannersView);
mount("live", liveView);
mount("pane", paneView);
mount("notices", noticesView);
mount("dialog", dialogView);
mount("names", () => classes.value?.classes.map(({ name }) => h("option", { value: name })));

addEventListener("hashchange", () => {
  takeToken();
  scrollTo(0, 0);
  refresh();
});
isWide.addEventListener("change", refresh);
addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]") || event.isComposing) return;
  const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z" && !event.repeat;
  if (isUndo && !event.target.value) {
    event.preventDefault();
    undoLast();
  } else if (route().tab === "inbox") onInboxKey(event);
});

takeToken();
connect();
refresh();
