import { post, query, quoted, send } from "../api.js";
import { chart } from "../charts/chart.js";
import { afterTyping, button, card, choice, field, heading, notice, refusal, remark } from "../controls.js";
import { element, fill } from "../dom.js";
import { region } from "../region.js";
import { remember } from "../route.js";
import { cutShort, spelled, table } from "../table.js";
import { counted } from "../words.js";

const MOST_ROWS = 1000;
const MOST_PARAMETERS = 20;
const FORMATS = [
  ["csv", "CSV"],
  ["xlsx", "Excel"],
  ["parquet", "Parquet"],
  ["json", "JSON"],
];
const SCHEMAS = ["mart", "warehouse", "system", "frtb"];

/** @param {Result} result @param {(sql: string) => void} use */
function tableList({ rows }, use) {
  return SCHEMAS.map((schema) => {
    const names = rows.filter(([owner]) => owner === schema).map(([, name]) => String(name));
    const entries = names.map((name) =>
      button(
        name,
        () => use(`select * from ${schema}.${/^[a-z_]\w*$/.test(name) ? name : quoted(name)} limit 100`),
        "bare",
      ),
    );
    return (
      names.length > 0 &&
      element("details", { class: "schema", open: schema !== "frtb" }, element("summary", {}, schema), entries)
    );
  });
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function sqlPage(state, session) {
  const placeholder = `select * from mart.${session.models[0]?.name ?? "…"}`;
  const editor = element(
    "textarea",
    { class: "editor", rows: 6, spellcheck: "false", "aria-label": "Query", placeholder, "data-first": true },
    state.get("query"),
  );
  const known = element("input", { placeholder: "Now, a commit or a time", value: state.get("as_known") });
  const kind = Object.assign(
    choice(
      [
        ["", "No chart"],
        ["line", "Line chart"],
        ["bar", "Bar chart"],
      ],
      state.get("chart"),
    ),
    { ariaLabel: "Chart" },
  );
  const inputs = Array.from({ length: MOST_PARAMETERS }, (_, index) =>
    element("input", { size: 12, value: state.get(`p${index + 1}`) }),
  );
  const parameters = inputs.map((input, index) => field(`$${index + 1}`, input));
  const [summary, messages, picture] = [element("span", { role: "status" }, "Result"), element("div"), element("div")];
  const [outdated, rows] = [
    element("span", { class: "tag", hidden: true }, "there are newer commits"),
    element("div", {}, remark("Run a query, or choose a table.")),
  ];
  /** @type {(Result & { commit_id: number }) | null} */
  let result = null;
  let latest = 0;

  const used = () =>
    Math.max(
      0,
      ...[...editor.value.replace(/'[^']*'|--.*/g, "").matchAll(/\$(\d+)/g)].map(([, number]) => Number(number)),
    );
  const request = () => ({
    sql: editor.value,
    parameters: inputs.slice(0, used()).map(({ value }) => value),
    as_known: known.value.trim() || null,
  });
  const showParameters = () => parameters.forEach((parameter, index) => (parameter.hidden = index >= used()));
  const drawChart = () => fill(picture, result && kind.value && chart(result, kind.value));

  function note() {
    const values = Object.fromEntries(inputs.map(({ value }, index) => [`p${index + 1}`, index < used() && value]));
    remember(node, { query: editor.value, as_known: known.value, chart: kind.value, ...values });
  }

  async function run() {
    const [turn, start] = [++latest, performance.now()];
    note();
    summary.textContent = "Running…";
    const answer = await post("query", { ...request(), limit: MOST_ROWS }).catch((fault) => fault);
    if (turn !== latest) return;
    result = answer instanceof Error ? null : answer;
    outdated.hidden = true;
    drawChart();
    fill(messages, result ? result.warnings.map((warning) => notice("warning", warning)) : refusal(answer));
    if (!result) {
      summary.textContent = "Result";
      return fill(rows);
    }
    const { columns } = result;
    const seconds = ((performance.now() - start) / 1000).toFixed(2);
    fill(
      summary,
      counted(result.rows.length, "row"),
      result.is_cut_short && " of more",
      element("span", { class: "muted" }, ` · ${seconds} s · commit ${result.commit_id}`),
    );
    const body = result.rows.map((row) => row.map((value, index) => spelled(columns[index], value)));
    fill(rows, table("Result", columns, body), cutShort(result, "An export has them all."));
  }

  /** @param {string} format */
  async function save(format) {
    try {
      const response = await send("POST", "query", { ...request(), format });
      const [href, warnings] = [URL.createObjectURL(await response.blob()), response.headers.get("ruleoff-warning")];
      element("a", { href, download: `result.${format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      if (warnings) fill(messages, notice("warning", warnings));
    } catch (fault) {
      fill(messages, refusal(fault));
    }
  }

  /** @param {string} sql */
  function use(sql) {
    editor.value = sql;
    showParameters();
    editor.focus();
    run();
  }

  const tables = region(
    () => query("select table_schema, table_name from information_schema.tables order by 1, 2"),
    (read) => tableList(read, use),
    "scroll",
  );
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement)) return;
    event.preventDefault();
    run();
  };
  editor.oninput = showParameters;
  kind.onchange = () => {
    note();
    drawChart();
  };
  showParameters();

  const go = [button("Run", run, "primary"), element("kbd", {}, "Ctrl+Enter")];
  const exports = element(
    "div",
    { class: "tools" },
    element("span", { class: "muted" }, "Export"),
    FORMATS.map(([format, label]) => button(label, () => save(format))),
  );
  const bar = element(
    "div",
    { class: "heading" },
    element("div", { class: "tools inline" }, go, field("As known", known), parameters),
    exports,
  );
  const ask = element("section", { class: "card stack padded", onkeydown, oninput: afterTyping(note) }, editor, bar);
  const work = element("div", { class: "stack scroll" }, ask, card(summary, [outdated, kind], messages, picture, rows));
  const node = element(
    "div",
    { class: "page full" },
    heading("SQL"),
    element("div", { class: "beside led narrow" }, card("Tables", null, tables.node), work),
  );

  // A query may be costly, so it is never run unasked: not from a link, and not after a commit.
  function refresh() {
    outdated.hidden = !result || known.value !== "" || result.commit_id >= session.commit_id;
    return tables.refresh();
  }
  return { title: "SQL", node, refresh };
}
