// A key's versions along time, in a lane for each source.

import { element } from "../dom.js";

const DAY = 86_400_000;

/** @typedef {{ number: number, source: string, start: Value, end: Value, changes: string }} Version */

/** @param {Version[]} versions @param {(number: number) => void} choose */
export function lanes(versions, choose) {
  const edges = versions
    .flatMap(({ start, end }) => [Date.parse(start ?? ""), Date.parse(end ?? "") + DAY])
    .filter(Number.isFinite);
  const [first, last] = edges.length ? [Math.min(...edges), Math.max(...edges)] : [0, 0];
  // Room at both sides for what has no start or no end.
  const margin = Math.max((last - first) / 5, DAY);
  const place = (/** @type {number} */ time) => ((time - first + margin) / (last - first + 2 * margin)) * 100;

  /** @param {Version} version */
  function bar({ number, start, end, changes }) {
    const title = `Version ${number}: ${start ?? "always"} to ${end ?? "no end"}. ${changes}`;
    const look = `bare version${start ? "" : " no-start"}${end ? "" : " no-end"}`;
    const [left, right] = [start ? place(Date.parse(start)) : 0, end ? place(Date.parse(end) + DAY) : 100];
    const label = right - left > 4 && [element("b", {}, String(number)), changes];
    const node = element(
      "button",
      { class: look, tabindex: -1, title, "aria-label": title, onclick: () => choose(number) },
      label,
    );
    Object.assign(node.style, { left: `${left}%`, width: `${right - left}%` });
    return node;
  }

  const axis = element("div", { class: "axis" });
  let taken = -Infinity;
  for (const time of edges.sort((one, other) => one - other)) {
    if (place(time) - taken < 11) continue;
    taken = place(time);
    axis.appendChild(element("span", {}, new Date(time).toISOString().slice(0, 10))).style.left = `${taken}%`;
  }
  const sources = [...new Set(versions.map(({ source }) => source))];
  const rows = sources.map((source) => [
    element("b", {}, source),
    element("div", { class: "lane" }, versions.filter((one) => one.source === source).map(bar)),
  ]);
  return element(
    "div",
    { class: "lanes", role: "group", "aria-label": "Versions by source" },
    rows,
    element("span"),
    axis,
  );
}
