// The Seen tab: past sightings, and the review of the names that are most likely wrong.

import { html } from "../core/render.js";
import { linkTo, urlFields } from "../core/route.js";
import { emptyState, placeholder } from "../core/widgets.js";
import { sightingView } from "./card.js";
import { filtersView, hasFilters } from "./filters.js";
import { isReview, listing, showLatest, toReview } from "./rows.js";

const REVIEW_TEXT = "These names are the most likely to be wrong. A few are offered each day.";
const previousCursors = new Map(); // a cursor only leads forwards

export function reviewBadge() {
  const waiting = toReview.value?.sightings.length;
  return waiting > 0 && html`<span class="badge">${waiting}</span>`;
}

export function seenView() {
  const reply = listing.value?.hash === location.hash ? listing.value : null;
  const switchView = (link, isCurrent, text) =>
    html`<a href=${link} aria-current=${isCurrent && "page"}>${text}</a>`;
  return html`
    <div class="heading">
      <h2 class="switch grow">
        ${switchView("#seen", !isReview(), "Sightings")}
        ${switchView("#seen&review", isReview(), ["Review", reviewBadge()])}
      </h2>
      ${reply?.newer > 0 && html`<button class="chip" onClick=${showLatest}>Show newer</button>`}
    </div>
    ${isReview() ? html`<p class="faint filters">${REVIEW_TEXT}</p>` : filtersView(listing.value)}
    ${reply ? rowsView(reply) : placeholder(listing)}
  `;
}

function rowsView({ sightings, cursor, is_recording }) {
  if (sightings.length) return [sightings.map(sightingView), !isReview() && pagesView(cursor)];
  if (!is_recording) {
    return emptyState("Sightings are not recorded", "This robot's record is turned off.");
  }
  if (isReview()) return emptyState("Nothing to review", "No more names are offered today.");
  if (hasFilters()) return emptyState("No such sighting", "None matches these filters.");
  return emptyState("Nothing has been seen yet", "All that the cameras see is listed here.");
}

function pagesView(nextCursor) {
  const cursor = urlFields().get("cursor");
  previousCursors.set(nextCursor, cursor);
  const pageLink = (text, to) => {
    const fields = urlFields();
    fields.delete("cursor");
    if (to) fields.set("cursor", to);
    return html`<a class="button" href=${linkTo(fields)}>${text}</a>`;
  };
  const previous = previousCursors.get(cursor);
  return html`<div class="row pages">
    ${cursor && pageLink("First page", null)}
    ${cursor && previous && pageLink("Previous", previous)}
    ${nextCursor && pageLink("Next", nextCursor)}
  </div>`;
}
