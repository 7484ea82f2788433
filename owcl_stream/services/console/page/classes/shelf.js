// One class, or what is ignored or marked unknown: its samples, and the ways to correct it.

import { call } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { give } from "../core/lessons.js";
import { picture } from "../core/picture.js";
import { classes, Listing } from "../core/robot.js";
import { addressOf, route } from "../core/route.js";
import {
  absent,
  closeDialog,
  empty,
  form,
  more,
  named,
  nameForm,
  openDialog,
} from "../core/widgets.js";
import { count, ROLES } from "../core/words.js";
import { explain } from "../why.js";
import { READINESS, readinessView, reviewOf, wantReviews } from "./reviews.js";
import { uploadButton } from "./upload.js";

const PAGE = 96;
const PURPOSES = {
  ignored: "The robot stays quiet about what looks like these.",
  unknown: "The robot calls what looks like these unknown, and does not ask about it.",
};

const selected = new Set();
let shown = PAGE;
let lastPicked = null;
addEventListener("hashchange", () => {
  selected.clear();
  shown = PAGE;
});

const address = () => (route().shelf ? addressOf(route().shelf) : null);
const gallery = new Listing({
  stamp: address,
  async load() {
    const asked = address();
    try {
      return { address: asked, ...(await call("samples", route().shelf)) };
    } catch (failure) {
      if (failure.isPassing) throw failure;
      if (asked === address()) location.replace("#classes"); // it has gone, or has another name
      return null;
    }
  },
});

export function shelfView({ label, role }) {
  const back = h("a.back", { href: "#classes" }, "‹ All classes");
  if (gallery.value?.address !== address()) return [back, absent(gallery)];
  const { samples } = gallery.value;
  const ids = new Set(samples.map((one) => one.id));
  for (const id of selected) if (!ids.has(id)) selected.delete(id);
  wantReviews(label ? [label] : []);
  const review = reviewOf(label);
  const suspects = (review?.suspects ?? []).filter((one) => ids.has(one.sample));
  const rivals = new Map(suspects.map((one) => [one.sample, one.looks_like]));
  const sorted = samples.toSorted((a, b) => rivals.has(b.id) - rivals.has(a.id));
  return [
    back,
    h(
      "div.heading",
      null,
      h("h2.grow", null, label ? named(label) : ROLES[role]),
      label && actionsView(label),
    ),
    label ? reviewView(review, samples, rivals) : h("p.faint", null, PURPOSES[role]),
    !samples.length && empty("Nothing here", "It has no samples now."),
    h(
      "div.gallery",
      null,
      sorted.slice(0, shown).map((one) => sampleView(one, rivals.get(one.id), sorted)),
    ),
    more(samples.length - shown, () => (shown += PAGE)),
    selected.size > 0 && selectionView(),
  ];
}

function reviewView(review, samples, rivals) {
  const selectSuspects = () => {
    for (const id of rivals.keys()) selected.add(id);
    redraw("pane");
  };
  const rival = review?.confused_with;
  const isTested = ["enough", "often_missed"].includes(review?.readiness);
  return h(
    "div.card.review",
    null,
    h(
      "p",
      null,
      readinessView(review),
      " ",
      h("span.faint", null, count(samples.length, "sample")),
    ),
    review &&
      h(
        "p",
        null,
        isTested &&
          `${review.recognised} of ${review.held_out} views are recognised when they are held out. `,
        READINESS[review.readiness][1],
      ),
    rival &&
      h(
        "p",
        null,
        "It is confused with ",
        h("a", { href: addressOf({ label: rival }) }, named(rival)),
        ".",
      ),
    rivals.size > 0 &&
      h(
        "div.row",
        null,
        h("p.warning.grow", null, `${count(rivals.size, "sample")} may be mislabelled.`),
        h("button", { onclick: selectSuspects }, rivals.size > 1 ? "Select them" : "Select it"),
      ),
  );
}

function sampleView({ id, file }, rival, all) {
  const pick = ({ shiftKey }) => {
    const ends = [id, lastPicked].map((end) => all.findIndex((one) => one.id === end));
    if (shiftKey && ends[1] >= 0) {
      for (const one of all.slice(Math.min(...ends), Math.max(...ends) + 1)) selected.add(one.id);
    } else if (!selected.delete(id)) selected.add(id);
    lastPicked = id;
    redraw("pane");
  };
  const props = {
    title: file ?? "Select this sample",
    "aria-pressed": selected.has(id),
    onclick: pick,
  };
  return h(
    "figure",
    { key: id, "data-suspect": !!rival },
    h("button.tile.pick", props, picture(id)),
    rival && h("figcaption.warning", null, "Looks like ", named(rival)),
    file && h("figcaption.faint.line", null, named(file.split("/").at(-1))),
  );
}

function selectionView() {
  const samples = [...selected];
  const clear = () => {
    selected.clear();
    redraw("pane");
  };
  const change = async (type, fields) => {
    clear();
    if (await give(type, { samples, ...fields })) return;
    for (const id of samples) selected.add(id);
    redraw("pane");
  };
  const why = () => explain("What is it like?", samples[0], picture(samples[0]));
  return h(
    "div.card.selection",
    null,
    h(
      "div.row.wrap",
      null,
      h("strong.grow", null, `${samples.length} selected`),
      samples.length === 1 && h("button.quiet", { onclick: why }, "Why?"),
      h("button.danger", { onclick: () => change("forget") }, "Delete"),
      h("button.close", { onclick: clear, "aria-label": "Select none" }, "×"),
    ),
    nameForm("Move to the class", "Move", (label) => change("relabel", { label })),
  );
}

function actionsView(label) {
  const change = async (type, fields, then) => {
    closeDialog();
    if (await give(type, { label, ...fields })) location.replace(then);
  };
  const rename = () =>
    openDialog(["Rename ", named(label)], () =>
      nameForm("New name", "Rename", (to) => change("rename", { to }, addressOf({ label: to })), {
        value: label,
        onfocus: null,
        autofocus: true,
      }),
    );
  const others = (classes.value?.classes ?? [])
    .map((one) => one.name)
    .filter((one) => one !== label);
  const option = (name) =>
    h("option", { value: name, selected: name === reviewOf(label)?.confused_with }, name);
  const merge = () =>
    openDialog(["Merge ", named(label), " into…"], () => [
      h("p.faint", null, "The other class takes all its samples."),
      form(
        (into) => change("merge", { into }, addressOf({ label: into })),
        h("select", { "aria-label": "The other class" }, others.map(option)),
        h("button.primary", null, "Merge"),
      ),
    ]);
  return h(
    "div.row.wrap",
    null,
    uploadButton("Add photos", { multiple: true, accept: "image/*,.heic,.heif" }, label),
    h("button", { onclick: rename }, "Rename"),
    h("button", { onclick: merge, disabled: !others.length }, "Merge"),
    h("button.danger", { onclick: () => change("forget", {}, "#classes") }, "Forget"),
  );
}
