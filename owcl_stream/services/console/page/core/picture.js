// The pictures of samples and views. They are fetched in batches, as they come near the viewport.

import { call } from "./api.js";
import { html } from "./render.js";
import { sleep } from "./robot.js";

const BLANK = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAAAAACH5BAEAAAAALAAAAAABAAEAAAIBRAA7";
const BATCH_SIZE = 48;
const MAX_CACHED = 600;

const cache = new Map(); // from a sample's id to its JPEG in base64, the oldest first
const pending = new Set(); // img elements
let isFetching = false;

const jpegUrl = (base64) => `data:image/jpeg;base64,${base64}`;

export const jpegPicture = (base64) => html`<img class="picture" src=${jpegUrl(base64)} alt="" />`;

/** Shown in place of a picture, for a description. */
export const wordsPicture = (text) => html`<q class="picture words" dir="auto">${text}</q>`;

export const samplePicture = (id) =>
  html`<img key=${id} ref=${load} class="picture" data-sample=${id} alt="" decoding="async" />`;

/** Preact calls this with each new element, and with null when it removes one. */
function load(image) {
  if (!image) return;
  const jpeg = cache.get(image.dataset.sample);
  image.src = jpeg ? jpegUrl(jpeg) : BLANK;
  if (!jpeg) viewportObserver.observe(image);
}

const viewportObserver = new IntersectionObserver(
  (entries) => {
    for (const { isIntersecting, target } of entries) {
      if (!isIntersecting) continue;
      viewportObserver.unobserve(target);
      pending.add(target);
    }
    if (!isFetching) fetchPending();
  },
  { rootMargin: "300px" },
);

async function fetchPending() {
  isFetching = true;
  while (pending.size) {
    const images = [...pending].slice(0, BATCH_SIZE);
    const ids = images.filter((image) => image.isConnected).map((image) => image.dataset.sample);
    const samples = ids.filter((id) => !cache.has(id));
    try {
      const found = samples.length ? (await call("images", { samples })).images : {};
      for (const id in found) cache.set(id, found[id]);
    } catch {
      await sleep(2000);
      continue;
    }
    for (const image of images) {
      pending.delete(image);
      const jpeg = cache.get(image.dataset.sample);
      if (jpeg) image.src = jpegUrl(jpeg);
      else image.title = "This sample has no picture";
      image.toggleAttribute("data-missing", !jpeg);
    }
    for (const id of [...cache.keys()].slice(0, -MAX_CACHED)) cache.delete(id);
  }
  isFetching = false;
}
