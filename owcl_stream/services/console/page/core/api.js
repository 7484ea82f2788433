// Requests to the console's server, and the token that they carry.

import { capitalize } from "./text.js";

const TOKEN_KEY = "owcl-token";

class ApiError extends Error {
  /** `status` is the HTTP status, or 0 if the server could not be reached. */
  constructor(message, status, code) {
    super(message);
    this.status = status;
    this.canRetry = [0, 401, 503].includes(status) || code === "timeout";
  }
}

export async function call(type, fields = {}, timeoutMs = 120_000) {
  const token = localStorage.getItem(TOKEN_KEY);
  let response, reply;
  try {
    response = await fetch(`api/${type}`, {
      method: "POST",
      headers: {
        "Content-Type": "application/json",
        ...(token && { Authorization: `Bearer ${encodeURIComponent(token)}` }),
      },
      body: JSON.stringify(fields),
      signal: AbortSignal.timeout(timeoutMs),
    });
    reply = await response.json();
  } catch {
    throw new ApiError("The robot cannot be reached.", 0);
  }
  if (response.ok) return reply;
  throw new ApiError(operatorMessage(reply), response.status, reply.code);
}

/** An error reply in words for the operator, who has no use for ids or for the command line. */
function operatorMessage({ code, cause, hint }) {
  if (code === "timeout") return "The robot did not answer.";
  if (code === "not_found") return "That is no longer there, so nothing was changed.";
  if (code === "damaged") return `${cause}.`; // it starts with a file name, which keeps its case
  const hintIsForCommandLine = ["already_answered", "conflict", "unauthorized"].includes(code);
  return `${capitalize(cause)}${hint && !hintIsForCommandLine ? `; ${hint}` : ""}.`;
}

/** Takes a token, or a whole address that ends with one. */
export function storeToken(token) {
  localStorage.setItem(TOKEN_KEY, token.trim().replace(/^.*#token=/, ""));
}

export const hasToken = () => localStorage.getItem(TOKEN_KEY) !== null;

/** `crypto.randomUUID` is missing on a page that is served by plain HTTP over a network. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
