// The Live tab: a card for each camera, with its picture, its verdict, and the teaching controls.

import { html } from "../core/render.js";
import { robot } from "../core/robot.js";
import { emptyState, userText } from "../core/widgets.js";
import { cameraOf, previewAgeS, sourceProblem } from "./cameras.js";
import { previewView, regionButton } from "./region.js";
import { correctVerdict, explainVerdict, holdToTeachView } from "./teaching.js";

const PROBLEM_TEXTS = {
  starting: "Starting…",
  stalePreview: "Waiting for a picture…",
  down: "No picture",
  ended: "Ended",
};

export function liveView() {
  if (robot.sources.length) return robot.sources.map(cameraView);
  if (robot.inference === "connecting") return html`<p class="empty">Connecting…</p>`;
  return emptyState("No cameras", "Their pictures appear here when the robot runs.");
}

function cameraView(status) {
  const { source, fps, dropped, error } = status.heartbeat;
  const camera = cameraOf(source);
  const prediction = camera.preview?.prediction;
  const isUp = robot.inference === "up";
  const isStale = !prediction || sourceProblem({ ...status, age_s: previewAgeS(camera) });
  const problem = isUp ? (sourceProblem(status) ?? (isStale ? "stalePreview" : null)) : "down";
  const rate = `${fps.toFixed(1)} frames a second · ${dropped.toLocaleString("en")} dropped`;
  const cardStatus = problem ? "no-picture" : prediction.steady_status;
  return html`<article key=${source} class="card camera" data-status=${cardStatus}>
    <header class="row">
      <div class="grow">
        <h2>${userText(source)}</h2>
        <p class="faint">${problem ? "No frames" : rate}</p>
      </div>
      ${!problem && regionButton(camera)}
    </header>
    <div class="stage">${prediction ? previewView(camera) : blankPreview()}</div>
    <div class="below">
      ${problem ? problemView(problem, isUp && error) : verdictView(prediction)}
    </div>
    <div class="below">${holdToTeachView(camera, !problem)}</div>
  </article>`;
}

const blankPreview = () => html`<div class="view" style=${{ "--aspect": 4 / 3 }} />`;

function problemView(problem, error) {
  return html`
    <p class="verdict">${PROBLEM_TEXTS[problem]}</p>
    ${error && html`<p class="faint">${error}</p>`}
  `;
}

function verdictView(prediction) {
  const { steady_status: status, steady_label: label } = prediction;
  const name = label ? userText(label) : { unknown: "Unknown", ignored: "Ignored" }[status];
  const why = () => explainVerdict(html`Why ${label ? userText(label) : status}?`, prediction);
  const correct = () => correctVerdict(prediction);
  return html`
    <div class="row wrap">
      <p class="verdict grow">${name}</p>
      <button onClick=${why}>Why?</button>
      <button onClick=${correct}>${status === "unknown" ? "Name it" : "That's wrong"}</button>
    </div>
    ${scoreView(prediction)}
  `;
}

function scoreView({ steady_status, nearest, score, threshold }) {
  if (nearest === null && score === 0) {
    return html`<p class="faint">Nothing has been taught yet, so everything is unknown.</p>`;
  }
  const margin = score - threshold;
  const style = { "--at": (1 + Math.tanh(margin / 2)) / 2 };
  return html`
    <div class="margin" style=${style} aria-hidden="true" />
    <p class="faint line">
      Score ${Math.abs(margin).toFixed(2)} ${margin < 0 ? "below" : "above"} the threshold
      ${steady_status === "unknown" && nearest && html` · nearest: ${userText(nearest)}`}
    </p>
  `;
}
