// A verdict in words, and the controls for the verdict on a whole frame.

import { html } from "../core/render.js";
import { userText } from "../core/widgets.js";
import { correctVerdict, explainVerdict } from "./teaching.js";

const STATUS_NAMES = { unknown: "Unknown", ignored: "Ignored", empty: "Nothing in view" };

/** Takes a prediction, or one of its objects. */
export const verdictName = ({ steady_label, steady_status }) =>
  steady_label ?? STATUS_NAMES[steady_status];

const isUntaught = ({ nearest, score }) => nearest === null && score === 0;

/** The score is of one frame, and the steady verdict is of several, so they can disagree. */
const isChanging = ({ status, label, steady_status, steady_label }) =>
  status !== steady_status || label !== steady_label;

export function scoreText(verdict, threshold) {
  if (isUntaught(verdict)) return "Nothing has been taught yet.";
  const { status, label, nearest, score } = verdict;
  if (isChanging(verdict)) return html`This one frame is judged ${userText(label ?? status)}`;
  const margin = Math.abs(score - threshold).toFixed(2);
  if (status !== "unknown") return `Score ${margin} above the threshold`;
  const nearestText = nearest && html` · nearest: ${userText(nearest)}`;
  return html`Score ${margin} below the threshold${nearestText}`;
}

/** Each part has a fixed size, so that no button moves when the verdict changes. */
export function verdictView(prediction) {
  const { steady_status: status, score, threshold } = prediction;
  const name = verdictName(prediction);
  const nameView = html`<p class="verdict line" title=${name}>${userText(name)}</p>`;
  if (status === "empty") return nameView;
  const correct = () => correctVerdict(prediction);
  const hasScore = !isUntaught(prediction) && !isChanging(prediction);
  const style = { "--at": (1 + Math.tanh((score - threshold) / 2)) / 2 };
  return html`
    ${nameView}
    <div class="row">
      <div class="grow">
        <div class="margin" data-has-score=${hasScore} style=${style} aria-hidden="true" />
      </div>
      <button onClick=${() => explainVerdict(prediction, prediction)}>Why?</button>
      <button class="correct" onClick=${correct}>
        ${status === "unknown" ? "Name it" : "That's wrong"}
      </button>
    </div>
    <p class="faint line">${scoreText(prediction, threshold)}</p>
  `;
}
