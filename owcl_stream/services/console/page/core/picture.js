// The pictures of samples and views. They are fetched in batches, as they near the screen.

import { call } from "./api.js";
import { h } from "./dom.js";
import { sleep } from "./robot.js";

const BLANK = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAAAAACH5BAEAAAAALAAAAAABAAEAAAIBRAA7";
const BATCH = 48;
const MOST_KEPT = 600;

const kept = new Map(); // from an id to its JPEG in base64, the oldest first
const wanted = new Set(); // of img elements
let isFetching = false;

export const jpeg = (base64) => `data:image/jpeg;base64,${base64}`;

export function picture(sample) {
  const made = (image) => {
    image.src = kept.has(sample) ? jpeg(kept.get(sample)) : BLANK;
    if (!kept.has(sample)) nearing.observe(image);
  };
  return h("img.picture", {
    key: sample,
    "data-sample": sample,
    alt: "",
    decoding: "async",
    made,
  });
}

const nearing = new IntersectionObserver(
  (entries) => {
    for (const { isIntersecting, target } of entries) {
      if (!isIntersecting) continue;
      nearing.unobserve(target);
      wanted.add(target);
    }
    if (!isFetching) fetchWanted();
  },
  { rootMargin: "300px" },
);

async function fetchWanted() {
  isFetching = true;
  while (wanted.size) {
    const images = [...wanted].slice(0, BATCH);
    const ids = images.filter((one) => one.isConnected).map((one) => one.dataset.sample);
    const samples = ids.filter((id) => !kept.has(id));
    try {
      const found = samples.length ? (await call("images", { samples })).images : {};
      for (const id in found) kept.set(id, found[id]);
    } catch {
      await sleep(2000);
      continue;
    }
    for (const image of images) {
      wanted.delete(image);
      if (kept.has(image.dataset.sample)) image.src = jpeg(kept.get(image.dataset.sample));
      else image.title = "This sample has no picture";
    }
    for (const id of [...kept.keys()].slice(0, -MOST_KEPT)) kept.delete(id);
  }
  isFetching = false;
}
