// Each camera's latest picture, fetched for as long as somebody can see it.

import { call } from "../core/api.js";
import { redraw } from "../core/dom.js";
import { leisure, robot, sleep, whenVisible } from "../core/robot.js";
import { isWide, route } from "../core/route.js";

const STALE_S = 4;
const cameras = new Map();

/** Why a source's last verdict does not hold: "starting", "down" or "ended"; or null if it does. */
export function troubleWith({ heartbeat, latest, age_s }) {
  if (heartbeat.state !== "running") return heartbeat.state;
  if (!latest) return "starting";
  return age_s >
    Math.max(STALE_S, (3 * latest.latency_ms) / 1000, heartbeat.fps && 3 / heartbeat.fps)
    ? "down"
    : null;
}

/** What the page holds for a source: its `preview`, and the gesture in progress. */
export function cameraOf(source) {
  if (!cameras.has(source)) {
    cameras.set(source, { source, preview: null });
    follow(cameras.get(source));
  }
  return cameras.get(source);
}

/** The time now on the robot's clock, which the page's need not agree with. */
export const robotTime = (camera) => camera.preview.prediction.captured_at + ageOf(camera);

/** Of the picture that is shown, in seconds. */
export const ageOf = ({ preview, receivedAt }) =>
  preview.age_s + (performance.now() - receivedAt) / 1000;

async function follow(camera) {
  for (;;) {
    await whenVisible();
    const askedAt = performance.now();
    const status = robot.sources.find((one) => one.heartbeat.source === camera.source);
    if (!status) return cameras.delete(camera.source);
    if (robot.inference !== "up" || !(isWide.matches || route().tab === "live")) {
      await sleep(100);
      continue;
    }
    await fetchPreview(camera).catch(() => {}); // the card says so once its picture is old
    redraw("live");
    // One picture for several frames, so that a slow robot is asked for few.
    const rate = camera.hold ? 8 : Math.min(Math.max(status.heartbeat.fps / 4, 2), 10);
    await sleep(askedAt + (1000 * leisure()) / rate - performance.now());
  }
}

async function fetchPreview(camera) {
  const preview = await call("preview", { source: camera.source }, 4000);
  if (!preview.image) return;
  const receivedAt = performance.now();
  const text = atob(preview.image);
  const jpeg = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const picture = await createImageBitmap(new Blob([jpeg]));
  camera.picture?.close();
  paint(Object.assign(camera, { preview, receivedAt, picture }));
}

/** A canvas costs the browser far less than an image with an ever new address. */
export function paint({ canvas, picture }) {
  if (!canvas) return;
  const { width, height } = picture;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d", { alpha: false }).drawImage(picture, 0, 0);
}
