// The robot's health: the status line, the banners for problems, and the form for the token.

import { hasToken, offerToken } from "./core/api.js";
import { html } from "./core/render.js";
import { classes, robot } from "./core/robot.js";
import { count } from "./core/text.js";
import { rowForm, userText } from "./core/widgets.js";
import { sourceProblem } from "./live/cameras.js";

const PROVIDERS = { cpu: "CPU", cuda: "CUDA", tensorrt: "TensorRT" };
const anyProcessIs = (state) => [robot.inference, robot.learner].includes(state);
const currentSources = () => (robot.inference === "up" ? robot.sources : []);

export const isLocked = () => robot.learner === "locked";

export function healthView() {
  const heartbeat = currentSources()[0]?.heartbeat;
  const working = currentSources().filter((source) => !sourceProblem(source));
  const latencyMs = Math.max(...working.map((source) => source.latest.latency_ms));
  const facts = [
    heartbeat && `${PROVIDERS[heartbeat.provider] ?? heartbeat.provider} ${heartbeat.precision}`,
    working.length > 0 && `latency ${Math.round(latencyMs)} ms`,
    robot.learner === "up" && classes.value && count(classes.value.classes.length, "class"),
  ];
  const isReady = heartbeat && robot.learner === "up";
  const state = problems().length ? "failed" : isReady ? "ok" : "waiting";
  const text = facts.filter(Boolean).join(" · ") || "Not connected";
  return html`<p class="health" data-state=${state}>${text}</p>`;
}

/** A list of `[problem, advice]`. */
function problems() {
  if (anyProcessIs("locked")) return [];
  if (anyProcessIs("unreachable")) {
    return [["The robot cannot be reached.", "This page will reconnect by itself."]];
  }
  return [
    robot.inference === "down" && [
      "The cameras are not running.",
      "The robot sees nothing until they are back.",
    ],
    ...currentSources()
      .filter((source) => sourceProblem(source) === "down")
      .map(({ heartbeat }) => [
        html`The camera ${userText(heartbeat.source)} is down.`,
        heartbeat.failed
          ? `${heartbeat.error}. Correct that, and start owcl again.`
          : "Check its cable and power. It will come back by itself.",
      ]),
    robot.learner === "down" && [
      "The learner is down.",
      "Nothing new can be taught until it is back. What was taught is safe.",
    ],
  ].filter(Boolean);
}

export function bannersView() {
  return problems().map(([problem, advice]) => html`<p><strong>${problem}</strong> ${advice}</p>`);
}

export function tokenFormView() {
  const submit = (token) => (offerToken(token), location.reload());
  const field = html`<input aria-label="Token" placeholder="Token" type="password" required />`;
  return html`<div class="empty">
    <h3>${hasToken() ? "That token is not this robot's" : "This robot asks for a token"}</h3>
    <p>It is at the end of the address that owcl status prints on the robot.</p>
    ${rowForm(submit, field, html`<button class="primary">Open</button>`)}
  </div>`;
}
