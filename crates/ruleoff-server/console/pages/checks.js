// Checks that fail anywhere, from the status, and then the cells and rows of one date.

import { waiveButton } from "../actions/commands.js";
import { get, query } from "../api.js";
import { breaksTable } from "../cell/breaks.js";
import { afterTyping, button, card, field, heading, remark, ticked } from "../controls.js";
import { element } from "../dom.js";
import { badge } from "../marks.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { cutShort, numeric, table } from "../table.js";
import { grouped, listed, span } from "../words.js";

const MOST_FAILURES = 200;

const COUNTS = `count(*) as cells,
  count(*) filter (where failed_rows > 0 and not waived) as failing,
  count(*) filter (where failed_rows > 0 and waived) as accepted`;
const IS_SOUGHT = "($1 or not waived) and strpos(lower(concat_ws(' ', entity_id, model, check_name)), $2) > 0";
const ORDER = "order by effective_date desc, entity_id, model, check_name";

/** @param {Result} result */
function totalsTable({ rows }) {
  if (!rows.length) return remark("No cell that is built has a check here. Checks go in a model's file.");
  const body = rows.map(([model, check, ...counts]) => [
    check,
    model,
    counts[1] === "0"
      ? badge(counts[2] === "0" ? "fresh" : "waived", counts[2] === "0" ? "passes" : "waived")
      : badge("check", "fails"),
    ...counts.map((count) => grouped(count ?? "")),
  ]);
  return table("Checks", ["Check", "Model", "Result", numeric("Cells"), numeric("Failing"), numeric("Waived")], body);
}

/** @param {Session} session @param {Result} result */
function failuresTable(session, result) {
  if (!result.rows.length) return remark("There are none.");
  const body = result.rows.map((row) => {
    const [entity, date, model, check, rows, waived] = row.map(String);
    return [
      element("a", { href: link("cell", { model, entity, date }) }, entity),
      date,
      model,
      check,
      waived === "true" ? badge("waived") : badge("check", "fails"),
      grouped(rows),
      waived !== "true" && waiveButton(session, { model, entity, date }, check),
    ];
  });
  return [
    table("Failing cells", ["Fund", "Date", "Model", "Check", "Result", numeric("Failed rows"), "Accept"], body),
    cutShort(result, "Find narrows them."),
  ];
}

/** @param {CheckStatus[]} checks @param {(date: string) => void} turnTo */
function openTable(checks, turnTo) {
  if (!checks.length) return remark("No check fails, on any date.");
  const body = checks.map(({ check_name, model, blocks_close, failed_rows, entities, dates }) => [
    check_name,
    model,
    badge("check", blocks_close ? "blocks the close" : "warns"),
    grouped(failed_rows),
    listed(entities),
    span(dates),
    button(`Go to ${dates.first}`, () => turnTo(dates.first), "small"),
  ]);
  return table("Failing checks", ["Check", "Model", "Result", numeric("Rows"), "Funds", "Dates", "First date"], body);
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function checksPage(state, session) {
  const waived = element("input", { type: "checkbox", checked: state.has("waived") });
  const find = element("input", { type: "search", placeholder: "Fund, model or check", value: state.get("find") });
  const date = element("input", { type: "date", value: state.get("date") });
  const hasStatus = session.commands.includes("status");
  let isChosen = state.has("date");

  /** One date is quick however long the history is. @param {number} place Of its parameter. */
  const onDate = (place) => (date.value ? `effective_date = $${place}` : "true");
  const dates = () => (date.value ? [date.value] : []);
  const sought = (/** @type {string} */ select, /** @type {string} */ condition) =>
    query(
      `${select} where ${condition} and ${IS_SOUGHT} and ${onDate(3)} ${ORDER}`,
      [waived.checked, find.value.trim().toLowerCase(), ...dates()],
      MOST_FAILURES,
    );
  const totals = region(
    () =>
      query(
        `select model, check_name, ${COUNTS} from system.checks where ${onDate(1)} group by 1, 2 order by 4 desc, 1, 2`,
        dates(),
      ),
    totalsTable,
  );
  const failures = region(
    () =>
      sought(
        "select entity_id, effective_date, model, check_name, failed_rows, waived from system.checks",
        "failed_rows > 0",
      ),
    (result) => failuresTable(session, result),
  );
  const breaks = region(
    () => sought("select * from system.breaks", "true"),
    (result) => (result.rows.length ? breaksTable(session, result, true) : remark("There are none.")),
  );
  const refreshDate = () => Promise.all([totals, failures, breaks].map((part) => part.refresh()));

  function narrow() {
    isChosen = true;
    remember(node, { waived: waived.checked, find: find.value, date: date.value });
    refreshDate();
  }

  async function readStatus() {
    /** @type {Status} */
    const { checks, models } = await get("status");
    const latest = (checks.length ? checks : models).map(({ dates }) => dates?.last ?? "").sort();
    if (!isChosen) date.value = latest.at(-1) ?? "";
    isChosen ||= Boolean(date.value);
    return checks;
  }
  const open = region(readStatus, (checks) => openTable(checks, (day) => ((date.value = day), narrow())));

  waived.onchange = find.oninput = date.onchange = afterTyping(narrow);
  const filters = [field("Date, or none for all", date), field("Find", find), ticked("With waived ones", waived)];
  const parts = [
    hasStatus && card("Failing checks, on all dates", null, open.node),
    element("div", { class: "tools inline" }, filters),
    card("Failing cells", null, failures.node),
    card("Breaks: the rows that fail", null, breaks.node),
    card("All checks", null, totals.node),
  ];
  const node = element("div", { class: "page" }, heading("Checks"), parts);
  return { title: "Checks", node, refresh: async () => (hasStatus && (await open.refresh()), refreshDate()) };
}
