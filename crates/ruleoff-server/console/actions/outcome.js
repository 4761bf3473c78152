// What came of a command.

import { notice, remark } from "../controls.js";
import { element } from "../dom.js";
import { link } from "../route.js";
import { numeric, prose, table } from "../table.js";
import { counted, grouped } from "../words.js";

const MOST_FAILURES = 100;

/** @param {BuildReport["models"]} models */
function failingChecks(models) {
  const lines = models.flatMap(({ model, failing_checks }) =>
    failing_checks.map(({ check_name, blocks_close, rows }) => {
      const holds = blocks_close ? ", and holds up the close" : "";
      return element("p", {}, `${model}: the check “${check_name}” fails in ${counted(rows, "row")}${holds}.`);
    }),
  );
  const where = element("a", { href: link("checks") }, "See the checks that fail.");
  return lines.length > 0 && notice("warning", lines, element("p", {}, where));
}

/** @param {string} verb @param {BuildReport} report */
export function built(verb, { models, failures }) {
  const total = (/** @type {"built" | "unchanged" | "removed" | "failed"} */ count) =>
    models.reduce((sum, model) => sum + model[count], 0);
  const [done, removed] = [total("built") + total("unchanged"), total("removed")];
  const failed = Math.max(total("failed"), failures.length);
  const summary = [
    failed && `${counted(failed, "cell")} failed.`,
    (done || !failed) && `${verb} ${counted(done, "cell")}.`,
    removed && `Removed ${grouped(removed)}.`,
  ];
  const heads = ["Changed", "Same", "Removed", "Failed", "Awaited", "Left closed"].map(numeric);
  const counts = models.flatMap((one) => {
    const cells = [one.built, one.unchanged, one.removed, one.failed, one.awaited, one.closed_stale];
    return cells.some(Boolean) ? [[one.model, ...cells.map(grouped)]] : [];
  });
  const causes = failures.filter(({ is_knock_on }) => !is_knock_on);
  const rows = causes
    .slice(0, MOST_FAILURES)
    .map(({ model, entity_id: entity, effective_date: date, reason }) => [
      element("a", { href: link("cell", { model, entity, date }) }, `${entity}, ${date}`),
      model,
      reason,
    ]);
  return [
    notice(failed ? "bad" : "good", summary.filter(Boolean).join(" ")),
    rows.length > 0 && table("Failures", ["Cell", "Model", prose("Why it failed")], rows),
    causes.length > rows.length &&
      remark(`The grid shows the other ${counted(causes.length - rows.length, "failure")}.`),
    failingChecks(models),
    counts.length > 0 && table("Cells by model", ["Model", ...heads], counts),
    models.flatMap(({ model, misses }) =>
      misses.map(({ lookup, rows }) =>
        remark(`${model}: the optional lookup “${lookup}” found nothing for ${counted(rows, "row")}.`),
      ),
    ),
  ];
}

/** The answer has the fields of whichever command ran. @param {Ruled} ruled */
function done({ summary, cells = 0, not_fresh = 0, open_rejects = 0, rejects = 0, through, from }) {
  if (through) {
    const asIs = not_fresh ? `, ${grouped(not_fresh)} of them as they stand` : "";
    const over = open_rejects ? `, over ${counted(open_rejects, "open reject")}` : "";
    return `Closed ${counted(cells, "cell")} through ${through}${asIs}${over}.`;
  }
  if (from) return `Reopened ${counted(cells, "cell")} from ${from}.${not_fresh ? " Build them next." : ""}`;
  if (summary.startsWith("waive")) return `Waived ${rejects ? counted(rejects, "reject") : counted(cells, "cell")}.`;
  return `Done: ${summary}.`;
}

/** Of a command that bears on what was reported. @param {Ruled} ruled @returns {Child} */
export function ruling(ruled) {
  const { proposal_id, summary, models, failures, commit_id, outdated_packs } = ruled;
  if (ruled.needs_approval) {
    const where = element("a", { href: link("month-end") }, "the month end");
    const words = `Proposal ${proposal_id}: to ${summary}. Nothing has changed yet. Another person approves it on `;
    return notice("plain", words, where, ".");
  }
  if (!ruled.changes_anything && !failures?.length) return notice("plain", "There was nothing left to do.");
  const outdated = `It outdates ${counted(outdated_packs.length, "pack")}, which you may need to send again.`;
  return [
    proposal_id !== null && ruled.changes_anything && element("p", {}, `Approved proposal ${proposal_id}.`),
    models && failures
      ? built("Restated", { models, failures })
      : notice("good", `${done(ruled)} Commit ${commit_id}.`),
    outdated_packs.length > 0 && notice("warning", outdated),
  ];
}
