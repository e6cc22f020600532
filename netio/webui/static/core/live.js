// Keeps the current view up to date. Each watch has at most one request under way, waits between
// an answer and its next request, and rests while the tab is hidden.

import { ApiError, call, describe } from "./api.js";
import { h, patch } from "./dom.js";

const intervalMs = 2000;
/** A list that is slow to fetch and show waits this many times as long before its next turn. */
const restFactor = 10;
const maxIntervalMs = 30_000;
const maxRemembered = 32;

/** Says why the view is out of date, and is empty while it is not. */
export const trouble = h("div", { className: "error trouble", role: "alert" });

/** @type {Set<{ poll(): void, stop(): void, error: string }>} */
const watches = new Set();

/** The latest answers, oldest first, so that a view seen before appears at once. */
const remembered = new Map();

/**
 * Shows the answer to a GET request now and again until the view closes.
 * @param {() => string} target
 * @param {(answer: any) => void} show
 * @param {(error: ApiError) => void} [refused] may change the target in response
 * @returns {() => void} to call when the target has changed
 */
export function watch(target, show, refused) {
  let request = new AbortController();
  let timer = 0;
  let shown = "";
  const self = { poll, stop, error: "" };

  function stop() {
    request.abort();
    clearTimeout(timer);
  }

  async function poll() {
    stop();
    if (!watches.has(self)) return;
    const { signal } = (request = new AbortController());
    const [url, start] = [target(), performance.now()];
    try {
      if (url !== shown && remembered.has(url)) show(remembered.get(url));
      shown = url;
      const answer = await call("GET", url, undefined, signal);
      if (signal.aborted) return;
      keep(url, answer);
      show(answer);
      self.error = "";
    } catch (error) {
      if (!signal.aborted && error instanceof ApiError) refused?.(error);
      if (signal.aborted) return;
      self.error = describe(error);
    }
    report();
    const restMs = Math.min(restFactor * (performance.now() - start), maxIntervalMs);
    if (!document.hidden) timer = setTimeout(poll, Math.max(intervalMs, restMs));
  }

  watches.add(self);
  queueMicrotask(poll); // once the caller has built what show needs
  return poll;
}

/** @param {string} url @param {unknown} answer */
function keep(url, answer) {
  remembered.delete(url);
  remembered.set(url, answer);
  if (remembered.size > maxRemembered) remembered.delete(remembered.keys().next().value);
}

function report() {
  const errors = new Set([...watches].map(({ error }) => error));
  patch(trouble, [...errors].filter(Boolean).join(" "));
}

/** Forgets every answer and asks again, as is due after a change. */
export function refresh() {
  remembered.clear();
  for (const { poll } of watches) poll();
}

export function unwatchAll() {
  for (const { stop } of watches) stop();
  watches.clear();
  report();
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
