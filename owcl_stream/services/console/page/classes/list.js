// All the classes, each with how well it is known.

import { h, redraw } from "../core/dom.js";
import { give } from "../core/lessons.js";
import { picture } from "../core/picture.js";
import { classes } from "../core/robot.js";
import { addressOf } from "../core/route.js";
import { absent, closeDialog, empty, more, named, openDialog } from "../core/widgets.js";
import { count, ROLES } from "../core/words.js";
import { readinessView, reviewOf, wantReviews } from "./reviews.js";
import { uploadButton } from "./upload.js";

const PAGE = 24;
let shown = PAGE;
let search = "";

const folded = (text) => text.normalize("NFKC").toLowerCase().trim();

export function classesView() {
  if (!classes.value) return absent(classes);
  const all = classes.value.classes;
  const canSearch = all.length > 8;
  const found = all.filter(({ name }) => !canSearch || folded(name).includes(folded(search)));
  wantReviews(found.slice(0, shown).map((one) => one.name));
  const oninput = ({ target }) => {
    search = target.value;
    redraw("pane");
  };
  const field = { type: "search", placeholder: "Find a class", "aria-label": "Find a class" };
  return [
    h(
      "div.heading",
      null,
      h("h2.grow", null, count(all.length, "class")),
      uploadButton("Add photos", { multiple: true, accept: "image/*,.heic,.heif" }),
      uploadButton("Add a folder", { webkitdirectory: true }),
      h("button", { onclick: offerToAdapt }, "Adapt"),
    ),
    canSearch && h("input.search", { ...field, oninput, made: (input) => (input.value = search) }),
    !all.length &&
      empty(
        "Nothing has been taught yet",
        "Name a group in the inbox, hold to teach, or add photos.",
      ),
    all.length > 0 && !found.length && empty("No such class", "No name has those letters."),
    h("div.classes", null, found.slice(0, shown).map(classView)),
    more(found.length - shown, () => (shown += PAGE)),
    h("div.row.wrap.roles", null, Object.keys(ROLES).map(roleView)),
  ];
}

function classView({ name, samples, cover }) {
  const review = reviewOf(name);
  const suspects = review?.suspects.length;
  return h(
    "a.card.class",
    { key: name, href: addressOf({ label: name }) },
    picture(cover),
    h(
      "div",
      null,
      h("h3.clamped", null, named(name)),
      h("p.faint", null, count(samples, "sample")),
      readinessView(review),
      review?.confused_with && h("p.warning", null, "Confused with ", named(review.confused_with)),
      suspects > 0 && h("p.warning", null, `${suspects} may be mislabelled`),
    ),
  );
}

function roleView(role) {
  const samples = classes.value[role];
  const text = [
    h("strong", null, ROLES[role]),
    h("span.faint", null, ` · ${count(samples, "sample")}`),
  ];
  return samples > 0 && h("a.card", { href: addressOf({ role }) }, text);
}

function offerToAdapt() {
  const adapt = () => {
    closeDialog();
    give("adapt", {});
  };
  openDialog("Adapt to this scene", () => [
    h(
      "p",
      null,
      "The robot learns what the things it has asked about have in common, such as the table and " +
        "the light, and then looks harder at what sets them apart. It needs no names.",
    ),
    h("p.faint", null, "Do it once the camera has seen many different things. It can be undone."),
    h("button.primary", { onclick: adapt }, "Adapt now"),
  ]);
}
