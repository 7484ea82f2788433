// Each camera's latest picture, polled for as long as it is visible.

import { call } from "../core/api.js";
import { redraw } from "../core/render.js";
import { idleSlowdown, robot, sleep, whenVisible } from "../core/robot.js";
import { isWide, route } from "../core/route.js";

const MIN_STALE_S = 4;
const cameras = new Map(); // by source

/** Why a source has no current verdict: "starting", "down" or "ended". Null if it has one. */
export function sourceProblem({ heartbeat, latest, age_s }) {
  if (heartbeat.state !== "running") return heartbeat.state;
  if (!latest) return "starting";
  const frameS = Math.max(latest.latency_ms / 1000, heartbeat.fps && 1 / heartbeat.fps);
  return age_s > Math.max(MIN_STALE_S, 3 * frameS) ? "down" : null;
}

/**
 * The page's state for a source: its latest `preview`, the frame that is `shown` on its `canvas`,
 * and the operator's `tool`, `press`, `outline`, `choice` and `hold`.
 */
export function cameraOf(source) {
  if (!cameras.has(source)) {
    cameras.set(source, { source, preview: null });
    pollPreviews(cameras.get(source));
  }
  return cameras.get(source);
}

/** The current time on the robot's clock, which may differ from the browser's. */
export const robotTime = (camera) => camera.preview.prediction.captured_at + previewAgeS(camera);

/** By `Date`, as `performance.now` stands still while a device sleeps. */
export const previewAgeS = ({ preview, receivedAt }) =>
  preview.age_s + Math.abs(Date.now() - receivedAt) / 1000;

async function pollPreviews(camera) {
  for (;;) {
    await whenVisible();
    const requestedAt = performance.now();
    const status = robot.sources.find(({ heartbeat }) => heartbeat.source === camera.source);
    if (!status) return cameras.delete(camera.source);
    if (robot.inference !== "up" || !(isWide.matches || route().tab === "live")) {
      await sleep(100);
      continue;
    }
    await fetchPreview(camera).catch(() => {}); // the card shows a problem once its picture is old
    redraw("live");
    // One preview for every four frames, so that a slow robot gets few requests.
    const rate = camera.hold ? 8 : Math.min(Math.max(status.heartbeat.fps / 4, 2), 10);
    await sleep(requestedAt + (1000 * idleSlowdown()) / rate - performance.now());
  }
}

async function fetchPreview(camera) {
  const preview = await call("preview", { source: camera.source }, 4000);
  if (!preview.image) return;
  const receivedAt = Date.now();
  const binary = atob(preview.image);
  const jpeg = new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
  const bitmap = await createImageBitmap(new Blob([jpeg]));
  Object.assign(camera, { preview, receivedAt });
  if (camera.press) return bitmap.close();
  camera.hold?.sightings.add(preview.prediction.sighting);
  // The caller redraws the boxes before the browser paints, so they change with the picture.
  camera.shown?.bitmap.close();
  camera.shown = { bitmap, prediction: preview.prediction };
  paint(camera);
}

/** Painting a canvas costs the browser far less than giving an image a new URL for each frame. */
export function paint({ canvas, shown: { bitmap } }) {
  if (!canvas) return;
  const { width, height } = bitmap;
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d", { alpha: false }).drawImage(bitmap, 0, 0);
}
