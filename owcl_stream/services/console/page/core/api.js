// Requests to the console's server, and the token that they carry.

import { capitalize } from "./text.js";

const TOKEN_KEY = "owcl-token";
const RAW_ID = /\b(?:the )?(\w+) [0-9a-f]{10,}\b/g;

class ApiError extends Error {
  /** `status` is the HTTP status, or 0 if the server could not be reached. */
  constructor(message, status, code) {
    super(message);
    Object.assign(this, { status, code });
    this.canRetry = [0, 401, 503].includes(status) || code === "timeout";
  }
}

export async function call(type, fields = {}, timeoutMs = 120_000) {
  const offered = sessionStorage.getItem(TOKEN_KEY);
  const token = offered ?? localStorage.getItem(TOKEN_KEY);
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
  if (offered !== null && response.status !== 401) {
    localStorage.setItem(TOKEN_KEY, offered);
    sessionStorage.removeItem(TOKEN_KEY);
  } else if (offered !== null && localStorage.getItem(TOKEN_KEY) !== null) {
    sessionStorage.removeItem(TOKEN_KEY);
    return call(type, fields, timeoutMs);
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
  const advice = hint && !hintIsForCommandLine ? `; ${hint}` : "";
  return `${capitalize(cause.replace(RAW_ID, "that $1"))}${advice}.`;
}

/**
 * Takes a token, or a whole address that ends with one. It replaces the stored token only once the
 * robot has accepted it, as it may come from an old link.
 */
export function offerToken(token) {
  sessionStorage.setItem(TOKEN_KEY, token.trim().replace(/^.*#token=/, ""));
}

export const hasToken = () => TOKEN_KEY in sessionStorage || TOKEN_KEY in localStorage;

/** `crypto.randomUUID` is missing on a page that is served by plain HTTP over a network. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
