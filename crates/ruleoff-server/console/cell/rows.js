// A cell's stored rows, each value of which opens to its explanation.

import { query, quoted } from "../api.js";
import { afterTyping, button, card, remark } from "../controls.js";
import { element } from "../dom.js";
import { badge } from "../marks.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { cutShort, spelled, table } from "../table.js";

const MOST_ROWS = 500;
/** entity_id and effective_date, which are the same in every row. */
const PLACE = 2;
/** Only a composite's rows have these, and a break's key leaves them out elsewhere. */
const MEMBERS = ["member_id", "member_path"];

/** @param {Record<string, Value>} broken */
function mark({ check_name, waived }) {
  if (waived === "true") return element("div", {}, badge("waived", `${check_name}, waived`));
  return element("div", { class: "failing" }, badge("check", check_name));
}

/** The values are one stop for Tab, and the arrow keys move among them. @param {KeyboardEvent} event */
function step(event) {
  const cell = /** @type {HTMLElement} */ (event.target).closest("td");
  const row = cell?.closest("tr");
  if (!cell || !row) return;
  /** @type {Record<string, Element | null | undefined>} */
  const neighbours = {
    ArrowLeft: cell.previousElementSibling,
    ArrowRight: cell.nextElementSibling,
    ArrowUp: row.previousElementSibling?.children[cell.cellIndex],
    ArrowDown: row.nextElementSibling?.children[cell.cellIndex],
  };
  const next = neighbours[event.key]?.querySelector("button");
  if (!next || event.altKey) return;
  event.preventDefault();
  next.focus();
}

/**
 * @param {Cell} cell @param {Outline} model @param {URLSearchParams} state
 * @param {((field: string, key: string) => void) | null} explain
 * @param {() => Record<string, Value>[]} breaks The cell's rows of `system.breaks`.
 */
export function rowsCard(cell, model, state, explain, breaks) {
  const find = element("input", {
    type: "search",
    placeholder: "Find rows",
    "aria-label": "Find rows",
    value: state.get("find"),
  });
  const sql = `select * from mart.${quoted(model.name)}\nwhere entity_id = $1 and effective_date = $2`;
  let [sort, isDescending] = [state.get("sort"), state.has("descending")];
  let chosen = { field: state.get("field"), key: state.get("key") ?? "" };

  async function read() {
    const [parameters, text] = [[cell.entity, cell.date], find.value.trim().toLowerCase()];
    let narrowing = "";
    if (text) {
      const { columns } = await query(`${sql} limit 0`, parameters);
      const values = columns.slice(PLACE).map(({ name }) => `cast(${quoted(name)} as varchar)`);
      narrowing = ` and strpos(lower(concat_ws(' ', ${values.join(", ")})), $3) > 0`;
      parameters.push(text);
    }
    const order = sort ? ` order by ${quoted(sort)} ${isDescending ? "desc" : "asc"} nulls last` : "";
    const { columns, rows, is_cut_short } = await query(sql + narrowing + order, parameters, MOST_ROWS);
    return {
      columns: columns.slice(PLACE),
      rows: rows.map((row) => row.slice(PLACE)),
      is_cut_short,
      order,
      failing: breaks(),
    };
  }

  /** @param {Column} column */
  function head({ name, kind }) {
    const turn = () => {
      [sort, isDescending] = [name, sort === name ? !isDescending : kind === "number"];
      remember(rows.node, { sort, descending: isDescending });
      rows.refresh();
    };
    return {
      name: button(name, turn, "bare"),
      kind,
      sort: sort !== name ? undefined : isDescending ? "descending" : "ascending",
    };
  }

  /** @param {Column} column @param {Value} value @param {string} key */
  function opening(column, value, key) {
    if (!explain || !model.fields.includes(column.name)) return spelled(column, value);
    const onclick = () => {
      choose(column.name, key);
      node.ariaCurrent = "true";
      explain(column.name, key);
    };
    const isChosen = chosen.field === column.name && chosen.key === key;
    const node = element(
      "button",
      { class: "bare value", tabindex: -1, "aria-current": isChosen && "true", onclick },
      spelled(column, value),
    );
    return node;
  }

  /** @param {Value} field @param {string} key */
  function choose(field, key) {
    chosen = { field, key };
    rows.node.querySelector("[aria-current]")?.removeAttribute("aria-current");
  }

  /** @param {Rows & { failing: Record<string, Value>[] }} result */
  function draw(result) {
    const { columns, failing } = result;
    if (!result.rows.length) return remark(find.value ? "No row has that." : "The cell has no rows.");
    // A model's key may have a composite's columns, which its table lacks where there are no composites.
    const keyed = model.key
      .map((name) => columns.findIndex((column) => column.name === name))
      .filter((index) => index >= 0);
    const body = result.rows.map((row) => {
      const key = keyed.map((index) => row[index] ?? "").join(",");
      const values = row.map((value, index) => opening(columns[index], value, key));
      const stated = keyed.filter((index) => row[index] !== null || !MEMBERS.includes(columns[index].name));
      const name = stated.map((index) => row[index] ?? "").join(",");
      return failing.length ? [failing.filter((broken) => (broken.key ?? "") === name).map(mark), ...values] : values;
    });
    const whole = table("Rows", [...(failing.length ? ["Fails"] : []), ...columns.map(head)], body);
    let stop = whole.querySelector(".value");
    stop?.setAttribute("tabindex", "0");
    whole.addEventListener("keydown", step);
    whole.addEventListener("focusin", ({ target }) => {
      if (!(target instanceof Element && target.matches(".value"))) return;
      stop?.setAttribute("tabindex", "-1");
      (stop = target).setAttribute("tabindex", "0");
    });
    return [whole, cutShort(result, "Sort or find to see others, or export them all from SQL.")];
  }

  const rows = region(read, draw);
  find.oninput = afterTyping(() => {
    remember(find, { find: find.value });
    rows.refresh();
  });
  const inSql = element("a", { href: link("sql", { query: sql, p1: cell.entity, p2: cell.date }) }, "Open in SQL");
  const tools = [explain && element("span", { class: "muted" }, "Choose a value to explain it"), find, inSql];
  return { node: card("Rows", tools, rows.node), refresh: rows.refresh, forgetChoice: () => choose(null, "") };
}
