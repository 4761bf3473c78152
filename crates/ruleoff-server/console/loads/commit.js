// One commit of the log: what it was about, whether it is still in force, and how its rejects stand.

import { askToUndo } from "../actions/undo.js";
import { button, notice, remark } from "../controls.js";
import { element } from "../dom.js";
import { inFormWords } from "../hints.js";
import { badge } from "../marks.js";
import { link } from "../route.js";
import { numeric, prose, table } from "../table.js";
import { counted, grouped, moment, span } from "../words.js";
import { names } from "./report.js";

/** Reference rows that were sent without a date hold from this one. */
const ALWAYS = "0001-01-01";

/** @param {Value} state @param {string | null} [label] */
export function rejectBadge(state, label = state) {
  return badge(state === "open" ? "failed" : state === "waived" ? "waived" : "fresh", label ?? "");
}

/** @param {Logged} commit */
export function datesOf({ dates }) {
  return dates && (dates.first === ALWAYS ? `to ${dates.last}` : span(dates));
}

/** @param {LeftOut} part */
function place({ is_batch, table, entity, date, source }) {
  const parts = [table && `of ${table}`, entity && `for ${entity}`, date && `on ${date}`, source && `from ${source}`];
  if (!table) return "rows that cannot be placed";
  return [is_batch ? (entity && date ? "the batch" : "all rows") : "the row", ...parts.filter(Boolean)].join(" ");
}

/** @param {LoggedReject} reject */
function leftOut({ rows, left_out, left_out_count }) {
  const more = left_out_count - left_out.length;
  return [
    rows !== null && element("b", {}, `${counted(rows, "row")}: `),
    names(left_out.map(place)),
    more > 0 && ` and ${grouped(more)} more`,
  ];
}

/** @param {Logged & { errors: LoggedReject[] }} commit @param {Session} session */
export function commitDetails(commit, session) {
  const { errors, rejects, undone_by } = commit;
  /** @type {[string, Child][]} */
  const facts = [
    ["Made", `${commit.command} by ${commit.author}, ${moment(commit.committed_at)} UTC`],
    ["Files", names(commit.files)],
    ["Funds", names(commit.entities)],
    ["Dates", datesOf(commit)],
  ];
  const list = facts.map(([name, value]) => value && [element("dt", {}, name), element("dd", {}, value)]);
  const undoing =
    undone_by !== null && element("a", { href: link("loads", { commit: String(undone_by) }) }, `commit ${undone_by}`);
  const rows = errors.map((error) => [
    error.reject_id,
    rejectBadge(error.state),
    error.file,
    String(error.line ?? ""),
    error.column,
    error.value,
    inFormWords(error.message),
    leftOut(error),
  ]);
  const heads = ["Reject", "State", "File", numeric("Line"), "Column", "Value", prose("Error"), prose("Kept out")];
  return [
    element(
      "div",
      { class: "stack padded" },
      undoing && notice("warning", "This is no longer in force. It was undone by ", undoing, "."),
      element("p", {}, commit.message),
      element("dl", { class: "commit" }, list),
      commit.is_undoable &&
        session.commands.includes("undo") &&
        element(
          "div",
          {},
          button("Undo…", () => askToUndo(commit)),
        ),
    ),
    rows.length > 0 && table("Rejects", heads, rows),
    rejects.open + rejects.waived + rejects.mended > rows.length &&
      remark(`These are the first ${grouped(rows.length)}. system.rejects has them all.`),
    rejects.open > 0 &&
      remark("An open reject holds up the close. Load the mended file, or waive the reject on the Month end page."),
  ];
}
