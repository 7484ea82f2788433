// A verdict in words, and the controls for the verdict on a whole frame.

import { html } from "../core/render.js";
import { userText } from "../core/widgets.js";
import { correctVerdict, explainVerdict } from "./teaching.js";

const STATUS_NAMES = { unknown: "Unknown", ignored: "Ignored", empty: "Nothing in view" };

/** Takes a prediction, or one of its objects. */
export const verdictName = ({ steady_label, steady_status }) =>
  steady_label ?? STATUS_NAMES[steady_status];

const isUntaught = ({ nearest, score }) => nearest === null && score === 0;

export function scoreText(verdict, threshold) {
  if (isUntaught(verdict)) return "Nothing has been taught yet.";
  const { steady_status, nearest, score } = verdict;
  const margin = score - threshold;
  return html`
    Score ${Math.abs(margin).toFixed(2)} ${margin < 0 ? "below" : "above"} the threshold
    ${steady_status === "unknown" && nearest && html` · nearest: ${userText(nearest)}`}
  `;
}

export function verdictView(prediction) {
  const { steady_status: status, score, threshold } = prediction;
  const name = html`<p class="verdict grow">${userText(verdictName(prediction))}</p>`;
  if (status === "empty") return name;
  const correct = () => correctVerdict(prediction);
  const style = { "--at": (1 + Math.tanh((score - threshold) / 2)) / 2 };
  return html`
    <div class="row wrap">
      ${name}
      <button onClick=${() => explainVerdict(prediction, prediction)}>Why?</button>
      <button onClick=${correct}>${status === "unknown" ? "Name it" : "That's wrong"}</button>
    </div>
    ${!isUntaught(prediction) && html`<div class="margin" style=${style} aria-hidden="true" />`}
    <p class="faint line">${scoreText(prediction, threshold)}</p>
  `;
}
