// What a load or an undo did, with each thing said once.

import { remark } from "../controls.js";
import { element } from "../dom.js";
import { inFormWords } from "../hints.js";
import { numeric, prose, table } from "../table.js";
import { counted, grouped, listed, span } from "../words.js";

const MOST_REJECTS = 500;

/** @template Item @param {Item[]} items @param {(item: Item) => unknown} likeness */
function alike(items, likeness) {
  /** @type {Map<string, Item[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = JSON.stringify(likeness(item));
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

/** The first few, and all of them on request. @param {string[]} names */
export function names(names) {
  if (names.length <= 6) return listed(names, 6);
  return element("details", { class: "names" }, element("summary", {}, listed(names)), names.join(", "));
}

/** @param {number} count */
const batches = (count) => `${grouped(count)} ${count === 1 ? "batch" : "batches"}`;

/** @param {TableReport[]} tables */
export function countsTable(tables) {
  const isBusy = (/** @type {TableReport} */ one) =>
    one.inserted + one.updated + one.removed + one.unchanged + one.rejected + one.batches + one.changed_dates.length >
    0;
  const rows = tables.filter(isBusy).map((one) => {
    const dates = [...one.dates, ...one.changed_dates].sort();
    return [
      one.table,
      names(one.changed_entities),
      [
        dates.length > 0 && span({ first: dates[0], last: dates[dates.length - 1] }),
        one.batches > 0 && `, ${batches(one.batches)}`,
      ],
      ...[one.inserted, one.updated, one.removed, one.unchanged, one.rejected].map(grouped),
    ];
  });
  const counts = ["Inserted", "Updated", "Removed", "Unchanged", "Rejected"].map(numeric);
  return rows.length > 0 && table("Rows by table", ["Table", prose("Funds changed"), "Dates", ...counts], rows);
}

/** @param {LoadReject[]} rejects @param {boolean} hasAll Whether every error of a batch was asked for. */
export function rejectsTable(rejects, hasAll) {
  const groups = alike(rejects, ({ file, column, value, message }) => [file, column, value, message]);
  const rows = groups.slice(0, MOST_REJECTS).map((group) => {
    const { file, column, value, message, hint } = group[0];
    return [
      file,
      listed(group.flatMap(({ line }) => (line ? [String(line)] : []))),
      column,
      value,
      [inFormWords(message), hint && element("p", { class: "hint" }, `Hint: ${inFormWords(hint)}`)],
      listed([...new Set(group.map(({ rejected }) => rejected))]),
    ];
  });
  const heads = ["File", numeric("Line"), "Column", "Value", prose("Error"), prose("Left out")];
  return [
    rows.length > 0 && table("Rejects of this load", heads, rows),
    groups.length > rows.length && remark(`These are the first ${MOST_REJECTS} of ${grouped(groups.length)} errors.`),
    !hasAll &&
      rejects.some(({ rows }) => rows > 1) &&
      remark(
        "Only the first error of each batch is listed, and there may be more. “Report all errors” lists them all.",
      ),
  ];
}

/** @param {TableReport} one */
function sideEffects({ table, ended, repointed, signed, rolled_up, rounded, batches_replaced }) {
  return [
    ended > 0 && `${table}: ended ${counted(ended, "key")} that the list lacks.`,
    repointed > 0 && `${table}: re-pointed ${counted(repointed, "stored row")} to another security.`,
    signed > 0 && `${table}: changed the signs of ${counted(signed, "stored row")}, to suit the master.`,
    rolled_up > 0 && `${table}: rolled up ${batches(rolled_up)}.`,
    rounded > 0 && `${table}: rounded ${counted(rounded, "value")} to the column's decimals.`,
    batches_replaced > 0 && `${table}: a later file replaced ${batches(batches_replaced)} of an earlier one.`,
  ];
}

/** @param {LoadReport["files"]} files @param {string} what @param {(file: LoadReport["files"][0]) => unknown[]} of */
function unused(files, what, of) {
  const groups = alike(
    files.filter((file) => of(file).length > 0),
    of,
  );
  const told = groups.slice(0, 5).map((group) => {
    const place = group.length > 1 ? counted(group.length, "file") : group[0].file;
    return `${what} not used in ${place}: ${listed(of(group[0]).map(String), 30)}.`;
  });
  const others = groups.slice(5).flatMap((group) => group.map(({ file }) => file));
  return [...told, others.length > 0 && `${what} are also not used in ${listed(others)}.`];
}

/** Titles and footers, mostly. Their numbers differ from file to file, so only one file's are named. @param {LoadReport["files"]} files */
function unusedLines(files) {
  const some = files.filter(({ unused_lines }) => unused_lines.length > 0);
  if (!some.length) return null;
  const [{ file, unused_lines: lines }] = some;
  const count = some.reduce((sum, { unused_lines }) => sum + unused_lines.length, 0);
  return some.length > 1
    ? `Not used: ${counted(count, "line")} in ${counted(some.length, "file")}, such as line ${lines[0]} of ${file}.`
    : `Not used in ${file}: ${count === 1 ? "line" : "lines"} ${listed(lines.map(String), 30)}.`;
}

/** @param {LoadReport} report */
export function remarks({ tables, files, skipped_files, unknown_securities, without_bucket, mended }) {
  const empty = files.filter(({ rows }) => rows === 0).map(({ file }) => file);
  const lines = [
    ...tables.flatMap(sideEffects),
    ...unused(files, "Columns", (file) => file.unused_columns),
    ...unused(files, "Sheets", (file) => file.unused_sheets),
    unusedLines(files),
    empty.length > 0 && `No rows in ${listed(empty)}.`,
    skipped_files.length > 0 && `Skipped as not data: ${listed(skipped_files)}.`,
    unknown_securities > 0 && `The security master does not have ${counted(unknown_securities, "id")} yet.`,
    without_bucket > 0 && `There is no bucket yet for ${counted(without_bucket, "underlying")}.`,
    mended > 0 && `Mended ${counted(mended, "open reject")}.`,
  ].filter(Boolean);
  const items = lines.map((line) => element("li", {}, line));
  return items.length > 0 && element("ul", { class: "remarks", "aria-label": "Remarks" }, items);
}
