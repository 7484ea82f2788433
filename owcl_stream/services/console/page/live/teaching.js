// Teaching from what a camera has just seen: holding the button, or correcting a verdict.

import { h, redraw } from "../core/dom.js";
import { ask, give } from "../core/lessons.js";
import { notify } from "../core/notices.js";
import { jpeg } from "../core/picture.js";
import { closeDialog, form, named, nameField, nameForm, openDialog } from "../core/widgets.js";
import { ROLES } from "../core/words.js";
import { explain } from "../why.js";
import { robotTime } from "./cameras.js";

const LEAST_HELD_MS = 500; // anything shorter is a stray touch
const MOST_HELD_S = 15; // inference keeps 20
const CORRECTED_S = 3;

async function capture(source, fields) {
  const recording = await ask("capture", { source, ...fields });
  if (recording && !recording.clips.length) {
    notify("failed", "The camera gave no pictures just then. Try again.");
  }
  return recording?.clips[0];
}

const imageOf = (view) => h("img.picture", { src: jpeg(view.image), alt: "" });

export async function why(title, { source, captured_at }) {
  const views = await capture(source, { since: captured_at, until: captured_at });
  if (views) explain(title, views[0].embedding, imageOf(views[0]));
}

/** The views are taken at once, so that the thing need not stay while its name is typed. */
export async function correct({ source, captured_at, sighting, steady_label, steady_status }) {
  const since = captured_at - CORRECTED_S;
  const views = await capture(source, { since, until: captured_at, sighting });
  const title = steady_label ? ["It is not ", named(steady_label), ". What is it?"] : "What is it?";
  if (views) askName(title, views, steady_status);
}

/** `status` is that of a verdict which is being corrected. */
function askName(title, views, status) {
  const answer = (type, fields) => {
    closeDialog();
    give(type, { clips: [views], correct: status !== undefined, ...fields });
  };
  openDialog(title, () => [
    h("div.tiles", null, views.slice(0, 6).map(imageOf)),
    nameForm("Its name", "Teach", (label) => answer("teach", { label }), { autofocus: true }),
    h(
      "div.row.wrap",
      null,
      status !== "ignored" && h("button", { onclick: () => answer("ignore") }, "Ignore"),
      h("button", { onclick: () => answer("mark_unknown") }, ROLES.unknown),
    ),
  ]);
}

export function holdView(camera, isBlind) {
  const heldS = camera.hold && (performance.now() - camera.hold.startedAt) / 1000;
  const start = ({ target }) => {
    if (camera.hold || isBlind) return;
    const timer = setTimeout(finish, MOST_HELD_S * 1000);
    const since = robotTime(camera);
    camera.hold = { since, timer, field: target.form.label, startedAt: performance.now() };
    redraw("live");
  };
  const stop = () => {
    const { hold } = camera;
    clearTimeout(hold?.timer);
    camera.hold = null;
    redraw("live");
    return hold;
  };
  const finish = async () => {
    const hold = stop();
    if (!hold) return;
    if (performance.now() - hold.startedAt < LEAST_HELD_MS) {
      return notify("done", "Keep the button held while you show the thing.");
    }
    const label = hold.field.value.trim();
    const views = await capture(camera.source, { since: hold.since, until: robotTime(camera) });
    if (!views) return;
    if (label) give("teach", { label, clips: [views] });
    else askName("What was it?", views);
  };
  const isPress = (event) => [" ", "Enter"].includes(event.key) && !event.repeat;
  const button = {
    type: "button",
    disabled: isBlind && !camera.hold,
    "aria-pressed": !!camera.hold,
    "--held": heldS ? heldS / MOST_HELD_S : 0,
    onpointerdown(event) {
      if (event.button) return;
      event.target.setPointerCapture(event.pointerId);
      start(event);
    },
    onpointerup: finish,
    onpointercancel: stop,
    onkeydown: (event) => isPress(event) && start(event),
    onkeyup: (event) => isPress(event) && finish(),
    oncontextmenu: (event) => event.preventDefault(),
  };
  return [
    form(
      (_, { elements }) => elements[1].focus(),
      nameField("Its name"),
      h(
        "button.primary.hold",
        button,
        camera.hold ? `Recording ${Math.floor(heldS)} s` : "Hold to teach",
      ),
    ),
    h("p.faint", null, "Fill the square with a thing, and turn it as you hold."),
  ];
}
