// The "Hold to teach" button. It takes the name from the field in the same part of the card.

import { sendWhenCaptured } from "../core/lessons.js";
import { notify } from "../core/notices.js";
import { html, redraw } from "../core/render.js";
import { robotTime } from "./cameras.js";
import { askAboutHold } from "./parts.js";
import { capture } from "./teaching.js";

const MIN_HOLD_MS = 500; // a shorter press is taken to be accidental
const MAX_HOLD_S = 15; // inference keeps the last 20 s of frames

/** With a `sighting`, only the views of that object are taught. */
export function holdButton(camera, hasPicture, sighting) {
  const heldS = camera.hold ? (performance.now() - camera.hold.startedAt) / 1000 : 0;
  const start = ({ target }) => {
    if (camera.hold || !hasPicture) return;
    const timer = setTimeout(finish, MAX_HOLD_S * 1000);
    const since = robotTime(camera);
    const field = target.closest(".below").querySelector("input");
    const sightings = new Set([camera.shown.prediction.sighting]); // previews add to these
    camera.hold = { since, timer, field, sightings, startedAt: performance.now() };
    redraw("live");
  };
  const stop = () => {
    const { hold } = camera;
    clearTimeout(hold?.timer);
    camera.hold = null;
    redraw("live");
    return hold;
  };
  const finish = () => {
    const hold = stop();
    if (!hold) return;
    if (performance.now() - hold.startedAt < MIN_HOLD_MS) {
      return notify("hint", "Keep the button held while you show the thing.");
    }
    const label = hold.field.value.trim();
    const period = { since: hold.since, until: robotTime(camera) };
    const seen = sighting ? [sighting] : [...hold.sightings].filter(Boolean);
    if (!label || seen.length !== 1) return askAboutHold(camera.source, period, seen, label);
    const capturing = capture(camera.source, { ...period, sighting: seen[0] });
    sendWhenCaptured("teach", capturing, ({ id }) => ({ label, recording: id }));
  };
  const isPress = (event) => [" ", "Enter"].includes(event.key) && !event.repeat;
  const props = {
    disabled: !hasPicture && !camera.hold,
    "aria-pressed": !!camera.hold,
    style: { "--held": heldS / MAX_HOLD_S },
    onPointerDown(event) {
      if (event.button) return;
      event.target.setPointerCapture(event.pointerId);
      start(event);
    },
    onPointerUp: finish,
    onPointerCancel: stop,
    onBlur: finish, // the key's release would go to another element
    onKeyDown: (event) => isPress(event) && start(event),
    onKeyUp: (event) => isPress(event) && finish(),
    onContextMenu: (event) => event.preventDefault(),
  };
  const text = camera.hold ? `Recording ${Math.floor(heldS)} s` : "Hold to teach";
  return html`<button type="button" class="primary hold" ...${props}>${text}</button>`;
}
