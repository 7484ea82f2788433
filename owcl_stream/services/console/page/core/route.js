// Which pane is open. That is kept in the URL's fragment, so that Back and reloading work.

import { storeToken } from "./api.js";

export const TABS = { live: "Live", inbox: "Inbox", classes: "Classes", history: "History" };
export const isWide = matchMedia("(min-width: 900px)"); // then Live is beside the other panes

/** `openClass` is `{label}`, or `{role}` for the samples that are ignored or marked unknown. */
export function route() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const field = ["label", "role"].find((name) => fields.has(name));
  const tab = field ? "classes" : (Object.keys(TABS).find((name) => fields.has(name)) ?? "live");
  return {
    tab: tab === "live" && isWide.matches ? "inbox" : tab,
    openClass: field && { [field]: fields.get(field) },
  };
}

export const linkTo = (fields) => `#${new URLSearchParams(fields)}`;

/** Stores the URL's token and removes it from the URL, where it could be seen or passed on. */
export function takeTokenFromUrl() {
  const fields = new URLSearchParams(location.hash.slice(1));
  if (!fields.has("token")) return;
  storeToken(fields.get("token"));
  fields.delete("token");
  history.replaceState(null, "", location.pathname + linkTo(fields).replace(/^#$/, ""));
}
