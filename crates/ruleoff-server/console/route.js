// A page's whole state is in the URL, as in #/cell?model=nav&entity=GROWTH&date=2024-01-31, so any view can be shared.

import { searchOf } from "./api.js";

export function route() {
  const [, name, search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { name, state: new URLSearchParams(search) };
}

/** @param {string} name @param {import("./api.js").Options} state */
export function link(name, state = {}) {
  return `#/${name}${searchOf(state)}`;
}

/**
 * Notes what a page has changed in itself, without a step in the history.
 * @param {Node} part Of the page. One that was left meanwhile must not write into the next one's URL.
 * @param {import("./api.js").Options} changes
 */
export function remember(part, changes) {
  const { name, state } = route();
  if (part.isConnected) history.replaceState(null, "", link(name, { ...Object.fromEntries(state), ...changes }));
}
