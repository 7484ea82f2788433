// Which pane is open. It lives in the address, so that Back and reloading work.

import { keepToken } from "./api.js";

const TABS = ["live", "inbox", "classes", "history"];
export const isWide = matchMedia("(min-width: 900px)"); // then Live stands beside the other panes

/** `shelf` is the open class, as `{label}`, or as `{role}` for what is ignored or marked unknown. */
export function route() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const shelf = ["label", "role"].find((name) => fields.has(name));
  const tab = shelf ? "classes" : (TABS.find((name) => fields.has(name)) ?? "live");
  return {
    tab: tab === "live" && isWide.matches ? "inbox" : tab,
    shelf: shelf && { [shelf]: fields.get(shelf) },
  };
}

export function addressOf(shelf) {
  return `#${new URLSearchParams(shelf)}`;
}

/** Moves a token out of the address, where it could be seen or passed on. */
export function takeToken() {
  const fields = new URLSearchParams(location.hash.slice(1));
  if (!fields.has("token")) return;
  keepToken(fields.get("token"));
  fields.delete("token");
  history.replaceState(null, "", location.pathname + addressOf(fields).replace(/^#$/, ""));
}
