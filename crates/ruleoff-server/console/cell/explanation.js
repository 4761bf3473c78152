// How a value came about, as a tree of what it read.

import { element } from "../dom.js";
import { link } from "../route.js";
import { groupedIfAmount } from "../words.js";

/** A total's many rows start folded. */
const MOST_UNFOLDED = 12;

/** @param {Step} step @param {number} depth @returns {HTMLElement} */
function branch({ name, value, expression, detail, source, in_effect, file, commit_id, inputs = [] }, depth) {
  const line = [element("span", {}, name), element("b", {}, groupedIfAmount(value ?? "null"))];
  const tags = [source && `source ${source}`, in_effect && `in effect ${in_effect}`, file && `file ${file}`];
  const commit = `${expression ? "built in " : ""}commit ${commit_id}`;
  const notes = element(
    "div",
    { class: "notes" },
    expression && element("code", {}, expression),
    detail && element("p", {}, detail),
    tags.map((tag) => tag && element("span", { class: "tag" }, tag)),
    Boolean(commit_id) &&
      element("a", { class: "tag", href: link("loads", { log: "all", commit: String(commit_id) }) }, commit),
  );
  if (!inputs.length) return element("li", {}, element("div", { class: "step" }, line), notes);
  const below = element(
    "ul",
    {},
    inputs.map((input) => branch(input, depth + 1)),
  );
  const open = depth === 0 || inputs.length <= MOST_UNFOLDED;
  return element("li", {}, element("details", { open }, element("summary", { class: "step" }, line), notes, below));
}

/** @param {Step & { key: string }} explanation */
export function explanationTree(explanation) {
  const row = explanation.key && element("p", { class: "muted" }, explanation.key);
  return element("div", { class: "tree" }, row, element("ul", {}, branch(explanation, 0)));
}
