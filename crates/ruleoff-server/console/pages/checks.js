import { query } from "../api.js";
import { afterTyping, card, heading, remark, ticked } from "../controls.js";
import { element } from "../dom.js";
import { badge } from "../marks.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { cutShort, numeric, table } from "../table.js";
import { grouped } from "../words.js";

const MOST_FAILURES = 500;

const TOTALS = `select model, check_name, count(*) as cells,
  count(*) filter (where failed_rows > 0 and not waived) as failing,
  count(*) filter (where failed_rows > 0 and waived) as accepted
from system.checks group by 1, 2 order by 4 desc, 1, 2`;

const FAILURES = `select entity_id, effective_date, model, check_name, failed_rows, waived from system.checks
where failed_rows > 0 and ($1 or not waived) and strpos(lower(concat_ws(' ', entity_id, model, check_name)), $2) > 0
order by effective_date desc, entity_id, model, check_name`;

/** @param {Result} result */
function totalsTable({ rows }) {
  if (!rows.length) return remark("No built cell has a check. Checks go in a model's file.");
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

/** @param {Result} result */
function failuresTable(result) {
  if (!result.rows.length) return remark("There are none.");
  const body = result.rows.map(([entity, date, model, check, rows, waived]) => [
    element("a", { href: link("cell", { model, entity, date }) }, entity),
    date,
    model,
    check,
    waived === "true" ? badge("waived") : badge("check", "fails"),
    grouped(rows ?? ""),
  ]);
  return [
    table("Failing cells", ["Fund", "Date", "Model", "Check", "Result", numeric("Failed rows")], body),
    cutShort(result, "Find narrows them."),
  ];
}

/** @param {URLSearchParams} state @returns {Page} */
export function checksPage(state) {
  const waived = element("input", { type: "checkbox", checked: state.has("waived") });
  const find = element("input", {
    type: "search",
    placeholder: "Fund, model or check",
    "aria-label": "Find",
    value: state.get("find"),
  });
  const totals = region(() => query(TOTALS), totalsTable);
  const failures = region(
    () => query(FAILURES, [waived.checked, find.value.trim().toLowerCase()], MOST_FAILURES),
    failuresTable,
  );
  waived.onchange = find.oninput = afterTyping(() => {
    remember(node, { waived: waived.checked, find: find.value });
    failures.refresh();
  });
  const cards = [
    card("All checks", null, totals.node),
    card("Failing cells", [ticked("With waived ones", waived), find], failures.node),
  ];
  const node = element("div", { class: "page" }, heading("Checks"), cards);
  return { title: "Checks", node, refresh: () => Promise.all([totals.refresh(), failures.refresh()]) };
}
