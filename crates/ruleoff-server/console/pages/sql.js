import { chartPanel } from "../charts/panel.js";
import { afterTyping, button, card, field, heading, notice, refusal, remark } from "../controls.js";
import { element, fill } from "../dom.js";
import { region } from "../region.js";
import { remember, route } from "../route.js";
import { sqlEditor } from "../sql/editor.js";
import { FORMATS, ask, save } from "../sql/export.js";
import { parameterFields } from "../sql/parameters.js";
import { readRelations, typeInWords } from "../sql/schema.js";
import { tableList } from "../sql/tables.js";
import { cutShort, spelled, table } from "../table.js";
import { counted } from "../words.js";

const MOST_ROWS = 1000;

/** The page's last state, which a plain link to the page brings back. */
let draft = { user: "", state: new URLSearchParams() };

/** @param {Result} result @param {string} sql */
function resultTable(result, sql) {
  const { columns, rows } = result;
  const describes = /^\s*(describe|show)\b|\binformation_schema\b/i.test(sql);
  const cell = (/** @type {Value} */ value, /** @type {number} */ index) =>
    describes && value && columns[index].name === "data_type" ? typeInWords(value) : spelled(columns[index], value);
  return [
    table(
      "Result",
      columns,
      rows.map((row) => row.map(cell)),
    ),
    rows.length === 0 && remark("The query gives no rows. Check its conditions, and that the cells are built."),
    cutShort(result, "An export has them all."),
  ];
}

/** @param {URLSearchParams} given @param {Session} session @returns {Page} */
export function sqlPage(given, session) {
  const state = given.size === 0 && draft.user === session.user ? draft.state : given;
  /** @type {import("../sql/schema.js").Relation[]} */
  let relations = [];
  const editor = sqlEditor(
    state.get("query") ?? "",
    `select * from mart.${session.models[0]?.name ?? "…"}`,
    () => relations,
  );
  const known = element("input", { placeholder: "Now, a commit or a time", value: state.get("as_known") });
  const [parameters, chart] = [parameterFields(state, () => editor.area.value), chartPanel(state, note)];
  const [summary, messages, saved] = [element("span", { role: "status" }, "Result"), element("div"), element("div")];
  const outdated = element("span", { class: "tag", hidden: true }, "there are newer commits");
  const rows = element("div", {}, remark("Run a query, or choose a table."));
  const cancel = Object.assign(
    button("Cancel", () => running?.abort()),
    { hidden: true },
  );
  const exports = FORMATS.map(([format, label]) =>
    Object.assign(
      button(label, () => exportAs(format)),
      { disabled: true },
    ),
  );
  /** @type {{ asked: import("../sql/export.js").Asked, commit: number, definition: string } | null} */
  let inView = null;
  /** @type {AbortController | null} */
  let running = null;

  function note() {
    if (!node.isConnected) return;
    remember(node, { query: editor.area.value, as_known: known.value, ...chart.state(), ...parameters.state() });
    draft = { user: session.user, state: route().state };
  }

  /** @param {Child} title @param {Child} said */
  function showNothing(title, said) {
    [inView, outdated.hidden] = [null, true];
    exports.forEach((one) => (one.disabled = true));
    [rows, saved].forEach((part) => fill(part));
    chart.show(null);
    fill(summary, title);
    fill(messages, said);
  }

  /** @param {string} [peeked] A query to run in place of the draft. */
  async function run(peeked) {
    running?.abort();
    const [mine, start, { definition }] = [(running = new AbortController()), performance.now(), session];
    note();
    showNothing("Running…", null);
    cancel.hidden = false;
    try {
      const asked = {
        sql: peeked ?? editor.area.value,
        parameters: peeked ? "[]" : parameters.json(),
        as_known: known.value.trim() || null,
      };
      /** @type {Result & { commit_id: number }} */
      const result = await (await ask(asked, { limit: MOST_ROWS }, mine.signal)).json();
      if (running !== mine) return;
      inView = { asked, commit: result.commit_id, definition };
      const facts = [
        `${((performance.now() - start) / 1000).toFixed(2)} s`,
        `commit ${result.commit_id}`,
        ...(peeked ? [peeked] : []),
      ];
      fill(
        summary,
        counted(result.rows.length, "row"),
        result.is_cut_short && " of more",
        element("span", { class: "muted" }, ` · ${facts.join(" · ")}`),
      );
      fill(
        messages,
        result.warnings.map((warning) => notice("warning", warning)),
      );
      fill(rows, resultTable(result, asked.sql));
      exports.forEach((one) => (one.disabled = false));
      chart.show(result);
    } catch (fault) {
      if (running !== mine) return;
      showNothing("Result", mine.signal.aborted ? notice("plain", "The query was cancelled.") : refusal(fault));
    }
    if (document.activeElement === cancel) editor.area.focus();
    cancel.hidden = true;
  }

  /** @param {string} format */
  async function exportAs(format) {
    const exported = inView;
    if (!exported) return;
    if (!exported.asked.as_known && exported.definition !== session.definition) {
      return fill(
        saved,
        notice(
          "bad",
          "The project's files have changed since these rows were read. Run the query again, and then export.",
        ),
      );
    }
    fill(saved, notice("plain", "Making the file…"));
    const outcome = await save(exported.asked, exported.commit, format).then(
      (name) => notice("good", `Saved all rows as ${name}.`),
      refusal,
    );
    if (exported === inView) fill(saved, outcome);
  }

  /** A draft is never replaced. @param {string} path */
  function peek(path) {
    const sql = `select * from ${path} limit 100`;
    if (editor.area.value.trim()) return run(sql);
    editor.area.value = sql;
    return run();
  }

  const tables = region(readRelations, (read) => tableList((relations = read), peek, editor.insert), "scroll");
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement)) return;
    event.preventDefault();
    run();
  };
  editor.area.addEventListener("input", parameters.show);
  parameters.show();

  const go = [button("Run", () => run(), "primary"), cancel, element("kbd", {}, "Ctrl+Enter")];
  const bar = element("div", { class: "tools inline" }, go, field("As known", known), parameters.nodes);
  const asking = element(
    "section",
    { class: "card stack padded", onkeydown, oninput: afterTyping(note), onfocusout: note },
    editor.node,
    bar,
  );
  const tools = [outdated, chart.kind, element("span", { class: "muted" }, "Export"), exports];
  const work = element(
    "div",
    { class: "stack scroll" },
    asking,
    card(summary, tools, messages, saved, chart.node, rows),
  );
  const node = element(
    "div",
    { class: "page full" },
    heading("SQL"),
    element("div", { class: "beside led sql" }, card("Tables", null, tables.node), work),
  );

  // A query may be costly, so it is never run unasked: not from a link, and not after a commit.
  function refresh() {
    outdated.hidden = !inView || inView.asked.as_known !== null || inView.commit >= session.commit_id;
    return tables.refresh();
  }
  return { title: "SQL", node, refresh };
}
