// Requests to the console's server, and the token that they carry.

import { sentence } from "./words.js";

const TOKEN = "owcl-token";

export class Failure extends Error {
  /** `status` is 0 when the server could not be reached. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may yet succeed. */
  get isPassing() {
    return [0, 401, 503].includes(this.status);
  }
}

export async function call(type, fields = {}, timeoutMs = 120_000) {
  const token = localStorage.getItem(TOKEN);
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
    throw new Failure("The robot cannot be reached.", 0);
  }
  if (response.ok) return reply;
  const message = response.status === 503 ? "The robot did not answer." : plain(reply.message);
  throw new Failure(message, response.status);
}

const OVERTAKEN =
  /^(the inbox has no|those views are not|no class has the sample|there is no sample)/;

/** A refusal without its ids and its advice on the command line, which are no use on a tablet. */
function plain(message) {
  if (OVERTAKEN.test(message)) return "That is no longer there, so nothing was changed.";
  const text = message.replace(/; [^;]*`owcl [^;]*$/, "");
  const isWord = /^(the|that|there|no|an?) /.test(text); // and not a file's name
  return `${isWord ? sentence(text) : text}.`;
}

export function keepToken(token) {
  localStorage.setItem(TOKEN, token.trim().replace(/^.*#token=/, ""));
}

export function hasToken() {
  return localStorage.getItem(TOKEN) !== null;
}

/** `crypto.randomUUID` is missing on a page that is served by plain HTTP over a network. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
