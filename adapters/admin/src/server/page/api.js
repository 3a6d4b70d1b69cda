// Asks the admin endpoint.

import { queryString } from "./route.js";
import { token } from "./saved.js";
import { noteServerTime, span } from "./time.js";

export class Refusal extends Error {
  // `status` is 0 if no answer came.
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

// A 64-bit integer would be rounded, and a change to it could vanish.
const keepDigits = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source ? JSON.rawJSON(context.source) : value;

export async function ask(path, parameters, patience, ...signals) {
  // No header can carry it, so no server can have it.
  if (!/^[ -~]+$/.test(token.get() ?? "")) throw new Refusal(401, "that is not a token");
  const signal = AbortSignal.any([AbortSignal.timeout(patience), ...signals]);
  let response, text;
  try {
    const headers = { authorization: `Bearer ${token.get()}` };
    response = await fetch(`v1/${path}${queryString(parameters)}`, { headers, signal, cache: "no-store" });
    noteServerTime(Date.parse(response.headers.get("date")));
    text = await response.text();
  } catch {
    if (signal.aborted) throw new Refusal(0, `warmlog does not answer within ${span(patience)}; the page tries again`);
    throw new Refusal(0, "warmlog does not answer; check the process, and the port-forward if there is one");
  }
  let answer;
  try {
    answer = JSON.parse(text, keepDigits);
  } catch {
    throw new Refusal(response.ok ? 0 : response.status, `the answer is not JSON (HTTP ${response.status})`);
  }
  if (!response.ok) throw new Refusal(response.status, String(answer?.error ?? `HTTP ${response.status}`));
  return answer;
}
