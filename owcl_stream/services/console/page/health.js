// How the robot is doing, and what stands between it and the page.

import { hasToken, keepToken } from "./core/api.js";
import { h } from "./core/dom.js";
import { robot } from "./core/robot.js";
import { form, named } from "./core/widgets.js";
import { troubleWith } from "./live/cameras.js";

const PROVIDERS = { cpu: "CPU", cuda: "CUDA", tensorrt: "TensorRT" };
const isEither = (state) => [robot.inference, robot.learner].includes(state);

export const isLocked = () => robot.learner === "locked";

export function healthView() {
  const sources = robot.inference === "up" ? robot.sources : [];
  const beat = sources[0]?.heartbeat;
  const latencies = sources.flatMap((one) => (troubleWith(one) ? [] : one.latest.latency_ms));
  const head = beat?.head_version ?? (robot.learner === "up" ? robot.headVersion : null);
  const facts = [
    beat && `${PROVIDERS[beat.provider] ?? beat.provider} ${beat.precision}`,
    latencies.length > 0 && `latency ${Math.round(Math.max(...latencies))} ms`,
    head !== null && `head ${head}`,
  ];
  const state = problems().length ? "failed" : beat && robot.learner === "up" ? "well" : "waiting";
  const text = facts.filter(Boolean).join(" · ") || "Not connected";
  return h("p.health", { "data-state": state }, text);
}

function problems() {
  if (isEither("locked")) return [];
  if (isEither("unreachable")) {
    return [["The robot cannot be reached.", "This page will reconnect by itself."]];
  }
  const cameras = robot.inference === "up" ? robot.sources : [];
  return [
    robot.inference === "down" && [
      "The cameras are not running.",
      "The robot sees nothing until they are back.",
    ],
    ...cameras
      .filter((one) => troubleWith(one) === "down")
      .map(({ heartbeat }) => [
        ["The camera ", named(heartbeat.source), " is down."],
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
  return problems().map(([what, advice]) => h("p", null, h("strong", null, what), " ", advice));
}

export function lockView() {
  const enter = (token) => (keepToken(token), location.reload());
  const field = { "aria-label": "Token", placeholder: "Token", type: "password", required: true };
  return h(
    "div.empty",
    null,
    h("h3", null, hasToken() ? "That token is not this robot's" : "This robot asks for a token"),
    h("p", null, "It is at the end of the address that owcl status prints on the robot."),
    form(enter, h("input", field), h("button.primary", null, "Open")),
  );
}
