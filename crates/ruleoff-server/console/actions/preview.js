// A dry run of a command that bears on what was reported.

import { post } from "../api.js";
import { rowsDiff } from "../cell/diff.js";
import { notice, refusal, remark } from "../controls.js";
import { element } from "../dom.js";
import { folded } from "../folded.js";
import { link } from "../route.js";
import { numeric, prose, table } from "../table.js";
import { counted, grouped, listed, span } from "../words.js";

const MOST_CELLS = 200;
const MOST_UNFOLDED = 6;

/** @param {string} label @param {Touched[]} cells @param {number} all */
function cellsTable(label, cells, all) {
  const rows = cells
    .slice(0, MOST_CELLS)
    .map(({ model, entity_id: entity, effective_date: date, what, involvement }) => [
      element("a", { href: link("cell", { model, entity, date }) }, entity),
      date,
      model,
      involvement === "follows" ? `${what}, as it follows on` : what,
    ]);
  return [
    table(label, ["Fund", "Date", "Model", prose("Would be")], rows),
    all > rows.length && remark(`And ${counted(all - rows.length, "more cell")}.`),
  ];
}

/** @param {Differences} differences @param {string} heading Of the values from today's data. */
function values({ cells, unlisted }, heading) {
  const parts = cells.map(({ model, entity_id, effective_date, involvement, rows, unlisted_rows }, place) => {
    const name = `${model} for ${entity_id} on ${effective_date}`;
    const title = [name, " ", involvement === "follows" && element("span", { class: "tag" }, "follows on")];
    return folded(title, place < MOST_UNFOLDED, () => rowsDiff(name, ["Stored", heading], rows, unlisted_rows));
  });
  const rest = `The values of ${counted(unlisted, "more cell")} are not shown. Name fewer funds or dates to see them.`;
  return [parts, unlisted > 0 && notice("warning", rest)];
}

/** @param {Preview} preview @param {"in_the_way" | "named" | "following" | "unchanged"} count */
const total = ({ models }, count) => models.reduce((sum, model) => sum + model[count], 0);

/** @param {Preview} preview */
function extent(preview) {
  const { dates, rejects } = preview;
  const funds = preview.entities.filter(Boolean);
  const [following, same] = [total(preview, "following"), total(preview, "unchanged")];
  const cells = total(preview, "named") + total(preview, "in_the_way") + following + same;
  const sentences = [
    dates && `That is ${counted(cells, "cell")} of ${counted(funds.length, "fund")}, ${span(dates)}.`,
    following && `Of those, ${grouped(following)} ${following === 1 ? "follows" : "follow"} on from the ones named.`,
    same && `No value changes in ${counted(same, "cell")}.`,
    rejects.length && `It bears on ${counted(rejects.length, "open reject")}: ${listed(rejects, 12)}.`,
    funds.length &&
      funds.length <= 12 &&
      `${funds.length === 1 ? "The fund is" : "The funds are"} ${listed(funds, 12)}.`,
  ];
  return [
    element("p", {}, sentences.filter(Boolean).join(" ")),
    funds.length > 12 &&
      folded(`The ${counted(funds.length, "fund")}`, false, () => element("p", {}, funds.join(", "))),
  ];
}

/** @param {Ruled} ruled */
function details({ preview, differences, summary, outdated_packs }) {
  if (!preview) return null;
  const blocked = total(preview, "in_the_way");
  const others = preview.cells.length + preview.unlisted - blocked;
  const cells = (/** @type {boolean} */ isInTheWay) =>
    preview.cells.filter(({ involvement }) => (involvement === "in_the_way") === isInTheWay);
  const counts = preview.models.map(({ model, named, following, unchanged, in_the_way }) => [
    model,
    ...[named, following, unchanged, in_the_way].map(grouped),
  ]);
  const heads = ["Model", ...["Named", "Following on", "Unchanged", "In the way"].map(numeric)];
  const packs = outdated_packs.map((made) => `${made.pack} for ${made.entity_id} on ${made.effective_date}`);
  return [
    packs.length > 0 && notice("warning", `It outdates ${counted(packs.length, "pack")}: ${listed(packs, 6)}.`),
    blocked > 0 &&
      folded(`${counted(blocked, "cell")} in the way`, true, () => cellsTable("In the way", cells(true), blocked)),
    differences && values(differences, summary.startsWith("waive") ? "From today's data" : "Would be"),
    cells(false).length > 0 &&
      folded("Each cell", others <= MOST_UNFOLDED && !differences?.cells.length, () =>
        cellsTable("Cells", cells(false), others),
      ),
    counts.length > 0 && folded("Counts by model", false, () => table("Cells by model", heads, counts)),
  ];
}

/**
 * @param {string} name @param {object} request
 * @param {{ idle: string, note?: Child, wayOn?: Child, hint?: string }} words For when there is nothing to do, beside the
 * summary, for when cells or rejects are in the way, and in place of a refusal's hint.
 * @returns {Promise<import("./dialog.js").Look>}
 */
export async function dryRun(name, request, { idle, note, wayOn, hint }) {
  const hasValues = ["restate", "waive", "approve"].includes(name);
  /** @type {Ruled} */
  const ruled = await post(name, { ...request, dry_run: true, ...(hasValues && { differences: true }) });
  const { preview, summary } = ruled;
  if (ruled.refusal) {
    const isHeldUp = wayOn && preview && (total(preview, "in_the_way") > 0 || preview.rejects.length > 0);
    const why = refusal({ message: ruled.refusal, hint: isHeldUp ? null : (hint ?? ruled.hint) });
    return { content: [why, isHeldUp && element("p", {}, wayOn), details(ruled)], request: null };
  }
  if (!ruled.changes_anything) {
    const fails = Boolean(ruled.failures?.length);
    const verdict = fails ? notice("bad", "No cell can be rebuilt. Open one to see why.") : notice("plain", idle);
    return { content: [verdict, details(ruled)], request: null };
  }
  const covers = element(
    "div",
    { class: "covers" },
    element("p", {}, element("b", {}, `This will ${ruled.needs_approval ? "propose to " : ""}${summary}.`)),
    preview && extent(preview),
    note && element("p", {}, note),
    ruled.needs_approval && element("p", {}, "Nothing changes until another person approves it."),
  );
  // A proposal is tied to the commit at which it was made.
  const tie = name !== "approve" && { reviewed: ruled.looked_at };
  return { content: [covers, details(ruled)], request: { ...request, ...tie }, isProposal: ruled.needs_approval };
}
