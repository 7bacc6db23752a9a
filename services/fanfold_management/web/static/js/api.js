// Calls to the HTTP API.

import { path, withQuery } from "./address.js";
import { session } from "./session.js";

const PATIENCE_MS = 40_000;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function get(parts, query = {}) {
  return (await call(parts, query, { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
}

export async function post(parts, body = {}) {
  const response = await call(parts, {}, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  return response.status === 204 ? null : response.json();
}

export async function download(parts, query, name) {
  const response = await call(parts, query, {});
  const file = await response.blob().catch(() => {
    throw new ApiError(0, "The download broke off, and nothing was saved.");
  });
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), PATIENCE_MS);
}

async function call(parts, query, options) {
  // A header cannot carry other characters, and no token has them.
  const secret = (session.secret ?? "").replace(/[^!-~]/g, "?");
  const headers = { ...options.headers, Authorization: `Bearer ${secret}` };
  const response = await fetch(withQuery(`api${path(parts)}`, query), { ...options, headers }).catch(() => {
    throw new ApiError(0, "The management service does not answer.");
  });
  if (response.ok) return response;
  const said = await response.json().catch(() => ({}));
  throw new ApiError(response.status, said.error ?? `The server answered ${response.status}.`);
}
