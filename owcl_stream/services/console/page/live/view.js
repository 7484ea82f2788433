// The Live tab: a card for each camera, with its picture, its verdict, and the teaching controls.

import { html } from "../core/render.js";
import { robot } from "../core/robot.js";
import { emptyState, nameField, rowForm, userText } from "../core/widgets.js";
import { cameraOf, previewAgeS, sourceProblem } from "./cameras.js";
import { holdButton } from "./hold.js";
import { choiceView, summaryView } from "./objects.js";
import { previewView, toolButtons } from "./preview.js";
import { verdictView } from "./verdict.js";

const PROBLEM_TEXTS = {
  starting: "Starting…",
  stalePreview: "Waiting for a picture…",
  down: "No picture",
  ended: "Ended",
};

export function liveView() {
  if (robot.sources.length) return [cameraLinks(), robot.sources.map(cameraView)];
  if (robot.inference === "connecting") return html`<p class="empty">Connecting…</p>`;
  return emptyState("No cameras", "Their pictures appear here when the robot runs.");
}

/** Only the first camera may be in sight, so each has a button that scrolls to it. */
function cameraLinks() {
  if (robot.sources.length < 2) return null;
  const linkView = ({ heartbeat: { source } }, index) => {
    const card = () => document.querySelectorAll(".camera")[index];
    const show = () => card().scrollIntoView({ block: "nearest" });
    return html`<button class="chip" title=${source} onClick=${show}>
      <span class="line">${userText(source)}</span>
    </button>`;
  };
  return html`<div class="row camera-links">
    <strong>${robot.sources.length} cameras</strong>
    ${robot.sources.map(linkView)}
  </div>`;
}

function cameraView(status) {
  const { source, fps, dropped, error } = status.heartbeat;
  const camera = cameraOf(source);
  const prediction = camera.preview?.prediction;
  const isUp = robot.inference === "up";
  const isStale = !prediction || sourceProblem({ ...status, age_s: previewAgeS(camera) });
  const problem = isUp ? (sourceProblem(status) ?? (isStale ? "stalePreview" : null)) : "down";
  const rate = `${fps.toFixed(1)} frames a second · ${dropped.toLocaleString("en")} dropped`;
  const findsObjects = camera.preview?.whole_frame === false;
  const cardStatus = problem ? "no-picture" : findsObjects ? "objects" : prediction.steady_status;
  const problemPart = problem && problemView(problem, isUp && error);
  if (problem) camera.press = camera.outline = null; // the picture takes no input now
  return html`<article key=${source} class="card camera" data-status=${cardStatus}>
    <header class="row">
      <div class="grow">
        <h2 class="line" title=${source}>${userText(source)}</h2>
        <p class="faint line">${problem ? "No frames" : rate}</p>
      </div>
      ${!problem && toolButtons(camera)}
    </header>
    <div class="stage">${prediction ? previewView(camera, !problem) : blankPreview()}</div>
    ${problemPart || (findsObjects ? !camera.choice && summaryView(camera) : verdictPart(camera))}
    ${findsObjects ? camera.choice && choiceView(camera, !problem) : holdPart(camera, !problem)}
  </article>`;
}

const blankPreview = () => html`<div class="view" style=${{ "--aspect": 4 / 3 }} />`;

function problemView(problem, error) {
  return html`<div class="below judgement">
    <p class="verdict">${PROBLEM_TEXTS[problem]}</p>
    ${error && html`<p class="faint">${error}</p>`}
  </div>`;
}

const verdictPart = ({ shown }) =>
  html`<div class="below judgement">${verdictView(shown.prediction)}</div>`;

function holdPart(camera, hasPicture) {
  const focusButton = (_, form) => form.elements[1].focus();
  return html`<div class="below">
    ${rowForm(focusButton, nameField("Its name"), holdButton(camera, hasPicture))}
    <p class="faint">Fill the coloured box with a thing, and turn it as you hold.</p>
  </div>`;
}
