import { query, quoted, records } from "../api.js";
import { lanes } from "../charts/lanes.js";
import { afterTyping, card, choice, field, heading, remark } from "../controls.js";
import { element } from "../dom.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { numeric, spelled, table } from "../table.js";
import { counted } from "../words.js";

const MOST_KEYS = 200;
const MOST_VERSIONS = 500;

/** @param {string} name */
const sqlName = (name) => (name.includes(".") ? name : `warehouse.${name}`).split(".").map(quoted).join(".");

/** @param {string} column */
const asText = (column) => `coalesce(cast(${quoted(column)} as varchar), '')`;

/** @param {Outline} outline @param {Result} result The latest first. */
function history(outline, result) {
  const rows = records(result)
    .reverse()
    .sort((one, other) => String(one.source).localeCompare(String(other.source)));
  if (!rows.length) return remark("The table has no such key.");
  const columns = result.columns.filter(
    ({ name }) => outline.fields.includes(name) && rows.some((row) => row[name] !== null),
  );
  const versions = rows.map((row, index) => {
    const before = rows[index - 1]?.source === row.source ? rows[index - 1] : null;
    const changed = columns.filter(({ name }) => before && before[name] !== row[name]);
    const told = before ? changed : columns.filter(({ name }) => row[name] !== null);
    const changes = told.map(({ name }) => `${name} ${row[name] ?? "null"}`).join(", ") || "no change";
    return {
      number: index + 1,
      source: String(row.source),
      start: row.effective_date,
      end: row.end_date,
      changes,
      changed,
      before,
      row,
    };
  });
  const open = (/** @type {string} */ text) => element("span", { class: "muted" }, text);
  const body = versions.map(({ number, source, start, end, changed, before, row }) => [
    String(number),
    source,
    start ?? open("always"),
    end ?? open("no end"),
    ...columns.map((column) => {
      const value = spelled(column, row[column.name]);
      return changed.includes(column)
        ? element("mark", { title: `Was ${before?.[column.name] ?? "null"}` }, value)
        : value;
    }),
  ]);
  const values = table("Versions", [numeric("#"), "Source", "From", "Through", ...columns], body);
  const choose = (/** @type {number} */ number) => {
    values.querySelectorAll("tbody tr").forEach((line, index) => line.classList.toggle("chosen", index + 1 === number));
    values.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
  };
  const extent = result.is_cut_short ? ` These are the latest ${MOST_VERSIONS} versions.` : "";
  return [
    lanes(versions, choose),
    values,
    remark(`▸ marks a value that differs from the same source's version before.${extent}`),
  ];
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function timelinePage(state, session) {
  const wanted = state.get("table") ?? "securities";
  const outline = session.reference_tables.find(({ name }) => name === wanted) ?? session.reference_tables[0];
  const tables = choice(
    session.reference_tables.map(({ name }) => name),
    outline.name,
  );
  const find = element("input", {
    type: "search",
    placeholder: "Id or name",
    value: state.get("find"),
    "data-first": !state.has("table"),
  });
  const keyName = (/** @type {string} */ column) => `key.${column}`;
  let key = outline.key.some((column) => state.has(keyName(column)))
    ? outline.key.map((column) => state.get(keyName(column)) ?? "")
    : null;
  const title = element("span", {}, "Versions");
  const named = (/** @type {string[]} */ values) => ({
    table: outline.name,
    ...Object.fromEntries(outline.key.map((column, index) => [keyName(column), values[index]])),
  });

  const matches = outline.key.map((column, index) => `${asText(column)} = $${index + 1}`).join(" and ");
  const versions = region(
    async () =>
      key &&
      query(
        `select * from ${sqlName(outline.name)} where ${matches} order by effective_date desc nulls last, source`,
        key,
        MOST_VERSIONS,
      ),
    (result) =>
      result ? history(outline, result) : remark("Choose a key to see what each source said of it, and when."),
  );

  function show() {
    title.textContent = key?.join(" · ") ?? "Versions";
    const href = key && link("timeline", named(key));
    keys.node
      .querySelectorAll("a")
      .forEach((anchor) => (anchor.ariaCurrent = anchor.getAttribute("href") === href ? "true" : null));
    return versions.refresh();
  }

  /** @param {Value[]} row */
  function entry([name, count, sources, ...rest]) {
    const values = rest.map(String);
    const onclick = (/** @type {MouseEvent} */ event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      remember(node, named((key = values)));
      show();
    };
    const extent = element(
      "span",
      { class: "muted" },
      `${counted(Number(count), "version")}, ${counted(Number(sources), "source")}`,
    );
    const top = element("span", { class: "title" }, element("b", {}, values.join(" · ")), extent);
    return element("li", {}, element("a", { href: link("timeline", named(values)), onclick }, top, name));
  }

  const [columns, name] = [outline.key.map(asText).join(", "), outline.fields.includes("name") ? asText("name") : "''"];
  const search = `select max(${name}) as label, count(*) as versions, count(distinct source) as sources, ${columns}
    from ${sqlName(outline.name)} group by ${columns}
    having max(strpos(lower(concat_ws(' ', ${columns}, ${name})), $1)) > 0 order by ${outline.key.map((_, index) => index + 4).join(", ")}`;
  const keys = region(
    () => query(search, [find.value.trim().toLowerCase()], MOST_KEYS),
    ({ rows, is_cut_short }) => [
      rows.length ? element("ul", { class: "entries" }, rows.map(entry)) : remark("There are none."),
      is_cut_short && remark("There are more. Find narrows them."),
    ],
    "scroll",
  );

  // Choosing a table makes the page anew, and the focus stays with the choice.
  tables.toggleAttribute("data-first", state.has("table"));
  tables.onchange = () => (location.hash = link("timeline", { table: tables.value }));
  find.oninput = afterTyping(() => {
    remember(node, { find: find.value });
    refresh();
  });
  const refresh = () => keys.refresh().then(show);
  const side = element(
    "section",
    { class: "card" },
    element("div", { class: "stack padded" }, field("Table", tables), field("Find", find)),
    keys.node,
  );
  const node = element(
    "div",
    { class: "page full" },
    heading("Timeline"),
    element("div", { class: "beside led" }, side, card(title, null, versions.node)),
  );
  return { title: "Timeline", node, refresh };
}
