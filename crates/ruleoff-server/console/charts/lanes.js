// Stretches of days along time, in lanes. The tables below them say the same, so they are for the eye alone.

import { element } from "../dom.js";

const DAY = 86_400_000;

/** @typedef {Days & { label: string, look?: string }} Stretch */

/** @param {{ name: string, stretches: Stretch[] }[]} all */
export function lanes(all) {
  const edges = all
    .flatMap(({ stretches }) => stretches)
    .flatMap(({ from, through }) => [Date.parse(from ?? ""), Date.parse(through ?? "") + DAY])
    .filter(Number.isFinite)
    .sort((one, other) => one - other);
  const [first, last] = [edges[0] ?? 0, edges.at(-1) ?? 0];
  // Room at both sides for what has no start or no end.
  const margin = Math.max((last - first) / 5, DAY);
  const place = (/** @type {number} */ time) => ((time - first + margin) / (last - first + 2 * margin)) * 100;

  /** @param {Stretch} stretch */
  function bar({ from, through, label, look = "" }) {
    const [left, right] = [from ? place(Date.parse(from)) : 0, through ? place(Date.parse(through) + DAY) : 100];
    const title = `${from ?? "always"} to ${through ?? "no end"}: ${label}`;
    const node = element("span", { class: `stretch ${look}`, title }, right - left > 6 && element("span", {}, label));
    Object.assign(node.style, { left: `${left}%`, width: `${right - left}%` });
    return node;
  }

  const axis = element("div", { class: "axis" });
  let taken = -Infinity;
  for (const time of edges) {
    if (place(time) - taken < 12) continue;
    taken = place(time);
    axis.appendChild(element("span", {}, new Date(time).toISOString().slice(0, 10))).style.left = `${taken}%`;
  }
  const rows = all.map(({ name, stretches }) => [
    element("b", {}, name),
    element("div", { class: "lane" }, stretches.map(bar)),
  ]);
  return element("div", { class: "lanes", "aria-hidden": "true" }, rows, element("span"), axis);
}
