// Each state has a shape as well as a colour. The grid's canvas and the pages' badges draw the same paths.

import { element, shape } from "./dom.js";

/** By the letters of /api/grid. A path fills a square of 16. */
export const MARKS = [
  { letter: "o", name: "fresh", label: "fresh", path: "M5 8.3l2.1 2.1L11 6" },
  { letter: "w", name: "waived", label: "waived", path: "M4 9c1.3-3 2.7-2.5 4-1s2.7 2 4-1" },
  { letter: "c", name: "check", label: "failing a check", path: "M8 4v4.8M8 11.8v.2" },
  { letter: "s", name: "stale", label: "stale", path: "M8 4.3l4 7H4z" },
  { letter: "m", name: "missing", label: "missing", path: "M8 4.5a3.5 3.5 0 1 0 .01 0z" },
  { letter: "x", name: "failed", label: "failed", path: "M5 5l6 6M11 5l-6 6" },
];

/** @param {string} letter A capital is a closed cell. */
export function markOf(letter) {
  return MARKS.find((mark) => mark.letter === letter.toLowerCase());
}

/** @param {string} name */
export function icon(name) {
  const path = shape("path", { d: MARKS.find((mark) => mark.name === name)?.path });
  return shape("svg", { class: `mark ${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" }, path);
}

/** @param {string} name @param {Child} [label] */
export function badge(name, label) {
  return element("span", { class: "badge" }, icon(name), label ?? MARKS.find((mark) => mark.name === name)?.label);
}

/** @param {Child} label */
export function ruledOff(label = "closed") {
  return element("span", { class: "badge" }, element("span", { class: "mark ruled" }), label);
}
