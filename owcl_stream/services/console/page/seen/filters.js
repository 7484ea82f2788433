// The filters of past sightings. They are kept in the URL, so that Back and links work.

import { html } from "../core/render.js";
import { robot } from "../core/robot.js";
import { linkTo, urlFields } from "../core/route.js";

const MORE_FILTERS = ["called", "status", "source", "zone", "since", "until"];
const STATUSES = { "": "Any", known: "Known", unknown: "Unknown", ignored: "Ignored" };

// The values that rows have had, to offer in the fields.
const sources = new Set();
const zones = new Set();
let isExpanded = false;
let canSearch = false; // it outlasts a refused search, which has no reply

export const hasFilters = () => ["text", "label", ...MORE_FILTERS].some((n) => urlFields().get(n));

function apply(event) {
  event.preventDefault();
  const entries = [...new FormData(event.currentTarget)].map(([name, text]) => [name, text.trim()]);
  location.hash = linkTo([["seen", ""], ...entries.filter(([, text]) => text)]);
}

// The fields hold their own text, so that a redraw keeps what is being typed.
addEventListener("hashchange", () => fillIn(document.querySelector(".seen-filters")));

function fillIn(form) {
  for (const field of form?.querySelectorAll("[name]") ?? []) {
    const value = urlFields().get(field.name) ?? "";
    if (field.value !== value) field.value = value; // or a date would lose its cursor
  }
}

/** `reply` is the latest list, if there is one. */
export function filtersView(reply) {
  for (const { heartbeat } of robot.sources) sources.add(heartbeat.source);
  for (const row of reply?.sightings ?? []) {
    sources.add(row.source);
    for (const zone of row.zones) zones.add(zone);
  }
  const field = (name, title, props) => {
    const defaultValue = urlFields().get(name) ?? "";
    return html`<label key=${name}>
      <span class="faint">${title}</span>
      <input name=${name} defaultValue=${defaultValue} autocomplete="off" dir="auto" ...${props} />
    </label>`;
  };
  const status = urlFields().get("status");
  const statusOption = ([value, text]) =>
    html`<option value=${value} defaultSelected=${value === status}>${text}</option>`;
  const option = (value) => html`<option value=${value} />`;
  const datalist = (id, values) => html`<datalist id=${id}>${[...values].map(option)}</datalist>`;
  const words = urlFields().get("text");
  canSearch = reply?.can_search ?? canSearch;
  const used = MORE_FILTERS.filter((name) => urlFields().get(name)).length;
  return html`<form class="seen-filters" role="search" onChange=${apply} onSubmit=${apply}>
    <div class="fields">
      ${field("label", "Class", { list: "names", type: "search" })}
      ${(canSearch || words) && field("text", "Looks like, in words", { type: "search" })}
    </div>
    ${words && html`<p class="faint">The best matches come first, however poor.</p>`}
    <details open=${isExpanded} onToggle=${({ target }) => (isExpanded = target.open)}>
      <summary>More filters${used > 0 && ` (${used} set)`}</summary>
      <div class="fields">
        ${field("called", "The robot called it", { list: "names", type: "search" })}
        <label>
          <span class="faint">Status</span>
          <select name="status">${Object.entries(STATUSES).map(statusOption)}</select>
        </label>
        ${field("source", "Camera", { list: "sources", type: "search" })}
        ${field("zone", "Zone", { list: "zones", type: "search" })}
        ${field("since", "From", { type: "datetime-local" })}
        ${field("until", "To", { type: "datetime-local" })}
      </div>
    </details>
    <button hidden />
    ${datalist("sources", sources)}
    ${datalist("zones", zones)}
  </form>`;
}
