// Every version of a cell, with who made it and why.

import { element } from "../dom.js";
import { folded } from "../folded.js";
import { link } from "../route.js";
import { moment } from "../words.js";
import { rowsDiff } from "./diff.js";

const MOST_ROWS = 200;

/** @param {number} commit */
const commitLink = (commit) =>
  element("a", { href: link("loads", { log: "all", commit: String(commit) }) }, `commit ${commit}`);

/** @param {Version} version */
function entry({ commit_id, committed_at, command, author, approver, reason, what, caused_by, rows }) {
  const by = [
    command,
    author && ` by ${author}`,
    approver && `, approved by ${approver}`,
    `, ${moment(committed_at)} UTC, `,
  ];
  // The rows that set a change off have more fields changed than those whose weights only moved with the total.
  const telling = () => rows.toSorted((one, other) => other.fields.length - one.fields.length).slice(0, MOST_ROWS);
  const changes = () =>
    rowsDiff(`Changes in commit ${commit_id}`, ["Was", "Became"], telling(), rows.length - MOST_ROWS);
  return element(
    "li",
    {},
    element("b", {}, what[0].toUpperCase() + what.slice(1)),
    element(
      "p",
      { class: "muted" },
      by,
      commitLink(commit_id),
      caused_by.map((cause) => [", caused by ", commitLink(cause)]),
    ),
    reason && element("p", {}, `Reason: ${reason}`),
    rows.length > 0 && folded("The values", false, changes),
  );
}

/** Newest first. @param {{ versions: Version[] }} history */
export function historyList({ versions }) {
  return element("ul", { class: "history", "aria-label": "History" }, versions.toReversed().map(entry));
}
