import { remark } from "./controls.js";
import { element } from "./dom.js";
import { grouped } from "./words.js";

/** Numbers that name something, and so have no thousands. */
const LABELS = /(^|_)(id|line|year)$/i;

/** @param {Column} column @param {Value} value @returns {Child} */
export function spelled({ name, kind }, value) {
  if (value === null) return element("span", { class: "null", role: "img", "aria-label": "null" });
  return kind === "number" && !LABELS.test(name) ? grouped(value) : value;
}

/**
 * @param {string} label
 * @param {(string | { name: Child, kind: string, sort?: string })[]} columns A kind is a class of its cells.
 * @param {Child[][]} rows
 */
export function table(label, columns, rows) {
  const heads = columns.map((column) => (typeof column === "string" ? { name: column, kind: "text" } : column));
  const head = heads.map(({ name, kind, sort }) =>
    element("th", { scope: "col", class: kind, "aria-sort": sort }, name),
  );
  const body = rows.map((row) =>
    element(
      "tr",
      {},
      row.map((value, index) => element("td", { class: heads[index].kind }, value)),
    ),
  );
  const whole = element(
    "table",
    { "aria-label": label },
    element("thead", {}, element("tr", {}, head)),
    element("tbody", {}, body),
  );
  return element("div", { class: "scroll" }, whole);
}

/** @param {string} name */
export const numeric = (name) => ({ name, kind: "number" });

/** A column whose text wraps. @param {string} name */
export const prose = (name) => ({ name, kind: "prose" });

/** @param {Rows} result @param {string} advice */
export function cutShort({ rows, is_cut_short }, advice) {
  return is_cut_short && remark(`These are the first ${grouped(rows.length)} rows. ${advice}`);
}
