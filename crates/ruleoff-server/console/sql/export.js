// Saves all rows of the result in view, from the commit that it was read at.

import { send } from "../api.js";
import { element } from "../dom.js";

export const FORMATS = [
  ["csv", "CSV"],
  ["xlsx", "Excel"],
  ["parquet", "Parquet"],
  ["json", "JSON"],
];
/** Without it, Excel reads a CSV file in the machine's own code page. */
const BYTE_ORDER_MARK = "\uFEFF";

/** @typedef {{ sql: string, parameters: string, as_known: Value }} Asked Its parameters are JSON already. */

/** @param {Asked} asked @param {object} options @param {AbortSignal} [signal] */
export function ask({ parameters, ...rest }, options, signal) {
  return send(
    "POST",
    "query",
    `{"parameters":${parameters},${JSON.stringify({ ...rest, ...options }).slice(1)}`,
    signal,
  );
}

/** @param {Asked} asked @param {number} commit_id @param {string} format @returns {Promise<string>} The file's name. */
export async function save(asked, commit_id, format) {
  // A time that is yet to come would name a later commit by now.
  const as_known = asked.as_known && String(commit_id);
  const file = await (await ask({ ...asked, as_known }, { commit_id, format })).blob();
  const href = URL.createObjectURL(format === "csv" ? new Blob([BYTE_ORDER_MARK, file], { type: file.type }) : file);
  const download = `result-at-commit-${commit_id}.${format}`;
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return download;
}
