// One card for each camera: its picture, its verdict, and the ways to teach from it.

import { h } from "../core/dom.js";
import { robot } from "../core/robot.js";
import { empty, named } from "../core/widgets.js";
import { ageOf, cameraOf, troubleWith } from "./cameras.js";
import { pictureView, regionButton } from "./region.js";
import { correct, holdView, why } from "./teaching.js";

const TROUBLES = {
  starting: "Starting…",
  behind: "Waiting for a picture…",
  down: "No picture",
  ended: "Ended",
};

export function liveView() {
  if (robot.sources.length) return robot.sources.map(cameraView);
  if (robot.inference === "connecting") return h("p.empty", null, "Connecting…");
  return empty("No cameras", "Their pictures appear here when the robot runs.");
}

function cameraView(status) {
  const { source, fps, dropped, error } = status.heartbeat;
  const camera = cameraOf(source);
  const prediction = camera.preview?.prediction;
  const isHeard = robot.inference === "up";
  const isBehind = !prediction || troubleWith({ ...status, age_s: ageOf(camera) });
  const trouble = isHeard ? (troubleWith(status) ?? (isBehind ? "behind" : null)) : "down";
  const rate = `${fps.toFixed(1)} frames a second · ${dropped.toLocaleString("en")} dropped`;
  return h(
    "article.card.camera",
    { key: source, "data-status": trouble ? "blind" : prediction.steady_status },
    h(
      "header.row",
      null,
      h(
        "div.grow",
        null,
        h("h2", null, named(source)),
        h("p.faint", null, trouble ? "No frames" : rate),
      ),
      prediction && !trouble && regionButton(camera),
    ),
    h("div.stage", null, prediction ? pictureView(camera) : h("div.view", { "--aspect": 4 / 3 })),
    h(
      "div.below",
      null,
      trouble
        ? [h("p.verdict", null, TROUBLES[trouble]), isHeard && error && h("p.faint", null, error)]
        : verdictView(prediction),
    ),
    h("div.below", null, holdView(camera, !!trouble)),
  );
}

function verdictView(prediction) {
  const { steady_status, steady_label, nearest, score, threshold } = prediction;
  const name = steady_label
    ? named(steady_label)
    : { unknown: "Unknown", ignored: "Ignored" }[steady_status];
  const margin = score - threshold;
  const distance = `${Math.abs(margin).toFixed(2)} ${margin < 0 ? "below" : "above"} the threshold`;
  const isUnknown = steady_status === "unknown";
  const question = ["Why ", steady_label ? name : steady_status, "?"];
  return [
    h(
      "div.row.wrap",
      null,
      h("p.verdict.grow", null, name),
      h("button", { onclick: () => why(question, prediction) }, "Why?"),
      h("button", { onclick: () => correct(prediction) }, isUnknown ? "Name it" : "That's wrong"),
    ),
    nearest === null && score === 0
      ? h("p.faint", null, "Nothing has been taught yet, so everything is unknown.")
      : [
          h("div.margin", { "--at": (1 + Math.tanh(margin / 2)) / 2, "aria-hidden": true }),
          h(
            "p.faint.line",
            null,
            `Score ${distance}`,
            isUnknown && nearest && [" · nearest: ", named(nearest)],
          ),
        ],
  ];
}
