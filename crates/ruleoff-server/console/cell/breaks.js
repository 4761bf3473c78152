// The rows that fail a check, from `system.breaks`, each of which can be waived alone.

import { waiveButton } from "../actions/commands.js";
import { records } from "../api.js";
import { remark } from "../controls.js";
import { element } from "../dom.js";
import { badge } from "../marks.js";
import { link } from "../route.js";
import { cutShort, prose, table } from "../table.js";

/** @param {Record<string, Value>} row */
function result({ waived, blocks_close }) {
  return waived === "true" ? badge("waived") : badge("check", blocks_close === "true" ? "blocks the close" : "warns");
}

/** @param {Session} session @param {Rows} breaks @param {boolean} namesCells Whether they are of several cells. */
export function breaksTable(session, breaks, namesCells) {
  const rows = records(breaks).map((row) => {
    const cell = { model: String(row.model), entity: String(row.entity_id), date: String(row.effective_date) };
    return [
      ...(namesCells ? [element("a", { href: link("cell", cell) }, cell.entity), cell.date, cell.model] : []),
      row.check_name,
      row.key || "(the one row)",
      row.values_read,
      result(row),
      row.waived !== "true" && waiveButton(session, cell, String(row.check_name), row.key ?? ""),
    ];
  });
  const heads = [
    ...(namesCells ? ["Fund", "Date", "Model"] : []),
    "Check",
    "Row",
    prose("Values read"),
    "Result",
    "Accept",
  ];
  return [
    table("Breaks", heads, rows),
    cutShort(breaks, "`system.breaks` has them all, in SQL."),
    records(breaks).some(({ waived }) => waived !== "true") &&
      remark("To mend a break, load what its row lacks or has wrong, such as a price, and then build."),
  ];
}
