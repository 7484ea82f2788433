// Which pane is open. That is kept in the URL's fragment, so that Back and reloading work.

import { offerToken } from "./api.js";
import { flushRedraws } from "./render.js";
import { refresh } from "./robot.js";

export const TABS = {
  live: "Live",
  inbox: "Inbox",
  seen: "Seen",
  classes: "Classes",
  history: "History",
};
export const isWide = matchMedia("(min-width: 900px)"); // then Live is beside the other panes

export const urlFields = () => new URLSearchParams(location.hash.slice(1));

/** `openClass` is `{label}`, or `{role}` for the samples that are ignored or marked unknown. */
export function route() {
  const fields = urlFields();
  const field = !fields.has("seen") && ["label", "role"].find((name) => fields.has(name));
  const tab = field ? "classes" : (Object.keys(TABS).find((name) => fields.has(name)) ?? "live");
  return {
    tab: tab === "live" && isWide.matches ? "inbox" : tab,
    openClass: field ? { [field]: fields.get(field) } : undefined,
  };
}

export const linkTo = (fields) => `#${new URLSearchParams(fields)}`;

/** Takes the URL's token and removes it from the URL, where it could be seen or passed on. */
function takeTokenFromUrl() {
  const fields = urlFields();
  if (!fields.has("token")) return;
  offerToken(fields.get("token"));
  fields.delete("token");
  history.replaceState(null, "", location.pathname + linkTo(fields).replace(/^#$/, ""));
}

/** A pane opens at its top, but the list of classes keeps its place during a visit to one. */
export function startRouting() {
  takeTokenFromUrl();
  history.scrollRestoration = "manual";
  let shown = route();
  let listScrollY = 0;
  addEventListener("hashchange", () => {
    takeTokenFromUrl();
    const left = shown;
    shown = route();
    if (!left.openClass) listScrollY = left.tab === "classes" ? scrollY : 0;
    refresh();
    flushRedraws();
    const isBackInList = left.openClass && shown.tab === "classes" && !shown.openClass;
    scrollTo(0, isBackInList ? listScrollY : 0);
  });
  isWide.addEventListener("change", refresh);
}
