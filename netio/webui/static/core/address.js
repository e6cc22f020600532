// The address bar. After "#/" come a view's path and its state, so that any view can be bookmarked.

import { withQuery } from "./api.js";

export function address() {
  const [, route = "", query] = location.hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  return { route, state: new URLSearchParams(query) };
}

/** Opens a view, or opens the current one afresh. @param {string} target */
export function go(target) {
  if (location.hash === `#/${target}`) dispatchEvent(new Event("hashchange"));
  else location.hash = `#/${target}`;
}

/**
 * Records the state of the current view without adding to the browser's history.
 * @param {Record<string, string | number | boolean>} changes
 */
export function remember(changes) {
  const { route, state } = address();
  history.replaceState(null, "", `#/${withQuery(route, { ...Object.fromEntries(state), ...changes })}`);
}
