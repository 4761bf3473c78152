import { actionButtons, waiveButton } from "../actions/commands.js";
import { get, query, records } from "../api.js";
import { breaksTable } from "../cell/breaks.js";
import { diffTable } from "../cell/diff.js";
import { explanationRegion } from "../cell/explanation.js";
import { historyList } from "../cell/history.js";
import { rowsCard } from "../cell/rows.js";
import { button, card, heading, remark } from "../controls.js";
import { element, fill } from "../dom.js";
import { badge, icon, ruledOff } from "../marks.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { grouped } from "../words.js";

/** @typedef {Record<string, Value>} Row */

/** Up to this many rows are marked, and fewer are listed. */
const [MOST_BREAKS, MOST_LISTED] = [5000, 100];
const BREAKS =
  "select * from system.breaks where model = $1 and entity_id = $2 and effective_date = $3 order by waived, check_name, key";
const URGENCY = ["failed", "missing", "stale", "check", "waived", "fresh"];

/** As the grid marks it. @param {Row} cell @param {Row[]} checks */
function markName(cell, checks) {
  if (cell.state !== "fresh") return cell.waived === "true" ? "waived" : String(cell.state);
  return checks.some((check) => check.model === cell.model && check.failed_rows !== "0" && check.waived !== "true")
    ? "check"
    : "fresh";
}

/** @param {Session} session @param {Row} check */
function checkBadge(session, { model, entity_id, effective_date, check_name, failed_rows, waived }) {
  if (failed_rows === "0") return badge("fresh", `${check_name} passes`);
  const fails = `${check_name} fails in ${grouped(failed_rows ?? "")} ${failed_rows === "1" ? "row" : "rows"}`;
  if (waived === "true") return badge("waived", `${fails}, waived`);
  const cell = { model: String(model), entity: String(entity_id), date: String(effective_date) };
  return element("span", {}, badge("check", fails), waiveButton(session, cell, String(check_name)));
}

/** @param {Session} session @param {Row | undefined} cell @param {Row[]} checks */
function standing(session, cell, checks) {
  if (!cell)
    return remark(
      "This model has no cell for this fund and date. Choose another model above, or load the fund's files.",
    );
  const commit = cell.commit_id;
  const facts = [
    badge(String(cell.state)),
    cell.closed === "true" ? ruledOff() : element("span", {}, "open"),
    cell.waived === "true" && badge("waived"),
    checks.filter(({ model }) => model === cell.model).map((check) => checkBadge(session, check)),
    cell.source && element("span", { class: "muted" }, `source ${cell.source}`),
    commit && element("a", { href: link("loads", { log: "all", commit }) }, `last changed in commit ${commit}`),
  ];
  return element(
    "section",
    { class: "card standing", "aria-label": "State" },
    element("div", { class: "legend" }, facts),
    cell.reason && element("p", {}, cell.reason),
  );
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function cellPage(state, session) {
  const cell = { model: state.get("model") ?? "", entity: state.get("entity") ?? "", date: state.get("date") ?? "" };
  const { entity, date } = cell;
  const value = { field: state.get("field"), key: state.get("key") };
  const tabs = session.models.map(({ name }) =>
    element("a", { href: link("cell", { ...cell, model: name }), "data-first": name === cell.model }, name),
  );
  const rowsPlace = element("div");
  /** @type {ReturnType<typeof rowsCard> | undefined} */
  let rows;

  const diff = region(() => get("diff", cell), diffTable);
  const diffCard = card("What a rebuild would change", null, diff.node);
  const explanation = explanationRegion(() => ({ ...cell, field: value.field ?? "", key: value.key ?? "" }));
  const hide = () => {
    rows?.forgetChoice();
    explain(null, null);
  };
  const explanationCard = card("Explanation", button("Hide", hide, "quiet"), explanation.node);
  const history = region(() => get("history", cell), historyList);
  const historyCard = card("History", null, history.node);
  /** @type {Row[]} */
  let failing = [];
  const breaks = region(readBreaks, ({ columns, rows }) => {
    const listed = { columns, rows: rows.slice(0, MOST_LISTED), is_cut_short: rows.length > MOST_LISTED };
    const unmarked = rows.length === MOST_BREAKS && remark(`Only the first ${grouped(MOST_BREAKS)} are marked below.`);
    return [breaksTable(session, listed, false), unmarked];
  });
  const breaksCard = card("Breaks", null, breaks.node);
  diffCard.hidden = explanationCard.hidden = historyCard.hidden = breaksCard.hidden = true;

  async function readBreaks() {
    const result = await query(BREAKS, [cell.model, entity, date], MOST_BREAKS);
    failing = records(result);
    return result;
  }

  /** @param {Value} field @param {Value} key */
  function explain(field, key) {
    remember(node, Object.assign(value, { field, key }));
    explanationCard.hidden = !field;
    return field && explanation.refresh();
  }

  async function readState() {
    const read = async (/** @type {string} */ table) =>
      records(
        await query(`select * from system.${table} where entity_id = $1 and effective_date = $2`, [entity, date]),
      );
    const [cells, checks] = await Promise.all([read("cells"), read("checks")]);
    const urgency = (/** @type {Row} */ row) => URGENCY.indexOf(markName(row, checks));
    // From the grid of all models, it opens at the one that gave the place its mark.
    cell.model ||=
      cells.toSorted((one, other) => urgency(one) - urgency(other))[0]?.model ?? session.models[0]?.name ?? "";
    remember(node, { model: cell.model });
    session.models.forEach(({ name }, index) => {
      const found = cells.find(({ model }) => model === name);
      fill(tabs[index], found && icon(markName(found, checks)), name);
      tabs[index].ariaCurrent = name === cell.model ? "page" : null;
      tabs[index].title = found?.state ?? "no cell";
    });
    const own = cells.find(({ model }) => model === cell.model);
    diffCard.hidden = !own || own.state === "fresh" || !session.commands.includes("diff");
    historyCard.hidden = !own || own.state === "missing" || !session.commands.includes("diff");
    // The built-in check is about a delivery, and names no row.
    breaksCard.hidden = !checks.some(
      (check) => check.model === cell.model && check.failed_rows !== "0" && check.check_name !== "usual_source",
    );
    return { own, checks };
  }
  const summary = region(readState, ({ own, checks }) => standing(session, own, checks));

  async function refresh() {
    await summary.refresh();
    const model = session.models.find(({ name }) => name === cell.model);
    if (!model) return;
    if (breaksCard.hidden) failing = [];
    else await breaks.refresh();
    if (!rows)
      fill(
        rowsPlace,
        (rows = rowsCard(cell, model, state, session.commands.includes("explain") ? explain : null, () => failing))
          .node,
      );
    await Promise.all([
      rows.refresh(),
      diffCard.hidden || diff.refresh(),
      historyCard.hidden || history.refresh(),
      explain(value.field, value.key),
    ]);
  }

  // The fund's later dates may read this one, so a build takes them in.
  const offer = (/** @type {string} */ command) => ({
    entities: [entity],
    model: cell.model,
    from: date,
    to: command === "build" ? "" : date,
    date,
  });
  const back =
    session.commands.includes("status") && element("a", { href: link("grid", { entity, date }) }, "Show in the grid");
  const title = `${entity} on ${date}`;
  const node = element(
    "div",
    { class: "page" },
    heading(title, back, actionButtons(session, offer)),
    element("nav", { class: "tabs", "aria-label": "Models" }, tabs),
    summary.node,
    element(
      "div",
      { class: "beside" },
      element("div", { class: "stack" }, diffCard, breaksCard, rowsPlace, historyCard),
      explanationCard,
    ),
  );
  return { title, node, refresh };
}
