// How the values of a cell differ from those that it had, or would have.

import { notice, remark } from "../controls.js";
import { element } from "../dom.js";
import { link } from "../route.js";
import { numeric, spelled, table } from "../table.js";
import { counted, difference, groupedIfAmount } from "../words.js";

const SIGNS = new Map([
  ["added", "+ added"],
  ["removed", "− removed"],
]);

/** @param {Value} value */
const shown = (value) => spelled({ name: "", kind: "text" }, value && groupedIfAmount(value));

/** @param {RowDiff} row @returns {Child[][]} */
function lines({ key, change, fields }) {
  const title = [
    key || "(the one row)",
    " ",
    SIGNS.has(change) && element("span", { class: "tag" }, SIGNS.get(change)),
  ];
  if (!fields.length) return [[title, "", "", "", ""]];
  return fields.map(({ field, old, new: next }, index) => [
    index === 0 && title,
    field,
    shown(old),
    element("b", {}, shown(next)),
    difference(old, next),
  ]);
}

/** @param {string} label @param {string[]} sides Their headings. @param {RowDiff[]} rows @param {number} unlisted */
export function rowsDiff(label, sides, rows, unlisted) {
  return [
    table(label, ["Row", "Field", ...sides.map(numeric), numeric("Difference")], rows.flatMap(lines)),
    unlisted > 0 && remark(`And ${counted(unlisted, "more row")}, with as many fields changed or fewer.`),
  ];
}

/** What a rebuild would change. @param {Diff} diff */
export function diffTable({ cells: [cell], unchanged }) {
  if (!cell)
    return remark(
      unchanged
        ? "A rebuild would give the same values."
        : "There is nothing stored to compare. A build makes the cell.",
    );
  if (cell.failure) return notice("warning", `A rebuild would fail: ${cell.failure}`);
  const commits = cell.commits.map((commit) => [
    " ",
    element("a", { href: link("loads", { log: "all", commit: String(commit) }) }, `commit ${commit}`),
  ]);
  return [
    rowsDiff("Diff", ["Stored", "Would be"], cell.rows, cell.unlisted_rows),
    commits.length > 0 && element("p", { class: "remark" }, "Caused by", commits),
  ];
}
