// The four commands that change cells: what each covers, what it sends, and how its answer reads.

import { notice, remark } from "../controls.js";
import { element } from "../dom.js";
import { link } from "../route.js";
import { numeric, prose, table } from "../table.js";
import { counted, grouped, listed } from "../words.js";

const MOST_FAILURES = 100;

/** @param {Scope} scope */
function whom({ entities }) {
  return entities.length ? listed(entities, 12) : "all funds";
}

/** @param {Scope} scope */
function where(scope) {
  const { model, from, to } = scope;
  const dates =
    from && from === to ? `on ${from}` : [from && `from ${from}`, to && `through ${to}`].filter(Boolean).join(" ");
  return `of ${model || "every model"}, for ${whom(scope)}, ${dates || "on every date"}`;
}

/** @param {Scope} scope */
function cells({ model, entities, from, to }) {
  return { models: model ? [model] : [], entities, from: from || null, to: to || null };
}

/** @param {string} verb @param {BuildReport} report */
function built(verb, { models, failures }) {
  const total = (/** @type {"built" | "unchanged" | "removed" | "failed"} */ count) =>
    models.reduce((sum, model) => sum + model[count], 0);
  const [done, removed, failed] = [total("built") + total("unchanged"), total("removed"), total("failed")];
  const summary = [
    `${verb} ${counted(done, "cell")}.`,
    removed && `Removed ${grouped(removed)}.`,
    failed && `${grouped(failed)} failed.`,
  ];
  const heads = ["Changed", "Same", "Removed", "Failed", "Awaited", "Left closed"].map(numeric);
  const counts = models.map((one) => [
    one.model,
    ...[one.built, one.unchanged, one.removed, one.failed, one.awaited, one.closed_stale].map(grouped),
  ]);
  const causes = failures.filter(({ is_knock_on }) => !is_knock_on);
  const rows = causes
    .slice(0, MOST_FAILURES)
    .map(({ model, entity_id: entity, effective_date: date, reason }) => [
      element("a", { href: link("cell", { model, entity, date }) }, `${entity}, ${date}`),
      model,
      reason,
    ]);
  return [
    notice(failed ? "warning" : "good", summary.filter(Boolean).join(" ")),
    table("Cells by model", ["Model", ...heads], counts),
    rows.length > 0 && table("Failures", ["Cell", "Model", prose("Why it failed")], rows),
    causes.length > rows.length &&
      remark(`The grid shows the other ${counted(causes.length - rows.length, "failure")}.`),
    models.flatMap(({ model, misses }) =>
      misses.map(({ lookup, rows }) => remark(`${model}: ${lookup} found nothing for ${counted(rows, "row")}.`)),
    ),
  ];
}

/**
 * @typedef {object} Command
 * @property {string} name
 * @property {string} label
 * @property {"none" | "optional" | "required"} reason
 * @property {boolean} hasDryRun
 * @property {(scope: Scope) => string} covers
 * @property {(scope: Scope) => object} request
 * @property {(report: any) => Child} tell
 */

/** @type {Command[]} */
export const COMMANDS = [
  {
    name: "build",
    label: "Build",
    reason: "none",
    hasDryRun: true,
    covers: (scope) =>
      `Builds the open cells that are not fresh, ${where(scope)}${scope.model && ", and those that they are built from"}. No closed number changes.`,
    request: cells,
    tell: (report) => built("Built", report),
  },
  {
    name: "close",
    label: "Close",
    reason: "optional",
    hasDryRun: false,
    covers: (scope) =>
      `Rules off every cell of every model through ${scope.to || "the date"}, for ${whom(scope)}` +
      `${scope.entities.length ? "" : ", present and future"}. Only \`reopen\` moves a closing back.`,
    request: ({ entities, to }) => ({ entities, through: to }),
    tell: (/** @type {CloseReport} */ { cells, not_fresh, through, commit_id }) => {
      const asIs = not_fresh ? `, ${grouped(not_fresh)} of them as they stand` : "";
      return commit_id
        ? notice("good", `Closed ${counted(cells, "cell")} through ${through}${asIs}. Commit ${commit_id}.`)
        : notice("plain", `Already closed through ${through}.`);
    },
  },
  {
    name: "restate",
    label: "Restate",
    reason: "required",
    hasDryRun: true,
    covers: (scope) =>
      `Rebuilds the closed cells that are not fresh, ${where(scope)}, and the cells built from them. This changes numbers that were reported.`,
    request: cells,
    tell: (report) => built("Restated", report),
  },
  {
    name: "waive",
    label: "Waive",
    reason: "required",
    hasDryRun: false,
    covers: (scope) =>
      `Accepts the differences in closed cells, and the failed checks, ${where(scope)}. The numbers stay as they are.`,
    request: cells,
    tell: (/** @type {WaiveReport} */ { cells, commit_id }) =>
      commit_id
        ? notice("good", `Waived ${counted(cells, "cell")}. Commit ${commit_id}.`)
        : notice("plain", "Nothing to waive: no closed cell differs, and no check fails."),
  },
];
