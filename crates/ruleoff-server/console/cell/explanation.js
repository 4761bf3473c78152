// How a value came about, as a tree of what it read. Each row behind a total opens to its own explanation, as the total
// read it.

import { get } from "../api.js";
import { button } from "../controls.js";
import { element } from "../dom.js";
import { region } from "../region.js";
import { link } from "../route.js";
import { counted, groupedIfAmount } from "../words.js";

/** A step with more inputs starts folded. */
const MOST_UNFOLDED = 12;
const FIRST_ROWS = 20;

/** @typedef {{ turn(row: string): void, more(): void }} Unfolding */

/** @param {Step} step */
function notes({ expression, detail, source, in_effect, file, commit_id, row_reason, load_reason }) {
  const tags = [source && `source ${source}`, in_effect && `in effect ${in_effect}`, file && `file ${file}`];
  const commit = `${expression ? "built in " : ""}commit ${commit_id}`;
  return element(
    "div",
    { class: "notes" },
    expression && element("code", {}, expression),
    [detail, row_reason && `The row's reason: ${row_reason}`, load_reason && `The load's reason: ${load_reason}`].map(
      (text) => text && element("p", {}, text),
    ),
    tags.map((tag) => tag && element("span", { class: "tag" }, tag)),
    Boolean(commit_id) &&
      element("a", { class: "tag", href: link("loads", { log: "all", commit: String(commit_id) }) }, commit),
  );
}

/** @param {Step} step @param {number} depth @param {Unfolding} unfolding @returns {HTMLElement} */
function branch(step, depth, unfolding) {
  const { name, value, row_id, unlisted_rows, inputs = [] } = step;
  const line = [element("span", {}, name), element("b", {}, groupedIfAmount(value ?? "null"))];
  const below = element(
    "ul",
    {},
    inputs.map((input) => branch(input, depth + 1, unfolding)),
    unlisted_rows
      ? element("li", {}, button(`Show more of the other ${counted(unlisted_rows, "row")}`, unfolding.more, "small"))
      : null,
  );
  if (row_id) {
    const onclick = () => unfolding.turn(row_id);
    const opener = element("button", { class: "bare step", "aria-expanded": String(inputs.length > 0), onclick }, line);
    return element("li", {}, opener, inputs.length > 0 && below);
  }
  if (!inputs.length) return element("li", {}, element("div", { class: "step" }, line), notes(step));
  const open = depth === 0 || inputs.length <= MOST_UNFOLDED || unlisted_rows !== undefined;
  return element(
    "li",
    {},
    element("details", { open }, element("summary", { class: "step" }, line), notes(step), below),
  );
}

/** @param {() => Record<string, string>} question */
export function explanationRegion(question) {
  /** @type {Set<string>} */
  const open = new Set();
  let [rows, asked] = [FIRST_ROWS, ""];
  /** @type {Unfolding} */
  const unfolding = {
    turn(row) {
      if (!open.delete(row)) open.add(row);
      tree.refresh();
    },
    more() {
      rows *= 10;
      tree.refresh();
    },
  };

  function read() {
    // An empty key is sent too: it names the row whose key is null.
    const value = String(new URLSearchParams(question()));
    if (value !== asked) open.clear();
    [rows, asked] = [value === asked ? rows : FIRST_ROWS, value];
    return get(`explain?${value}&${new URLSearchParams({ rows: String(rows), open: [...open].join("\n") })}`);
  }

  /** @param {Step & { key: string }} explanation */
  function draw(explanation) {
    const row = explanation.key && element("p", { class: "muted" }, explanation.key);
    return element("div", { class: "tree" }, row, element("ul", {}, branch(explanation, 0, unfolding)));
  }

  const tree = region(read, draw, "scroll");
  return tree;
}
