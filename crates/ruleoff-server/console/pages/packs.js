// Makes a fund's pack, to view or to download, and lists those that were made.

import { addModels } from "../actions/add_models.js";
import { actionButton } from "../actions/commands.js";
import { get, query, records, send } from "../api.js";
import { afterTyping, button, card, field, heading, notice, refusal, remark, ticked } from "../controls.js";
import { element, fill } from "../dom.js";
import { region } from "../region.js";
import { remember } from "../route.js";
import { cutShort, numeric, table } from "../table.js";
import { listed, moment } from "../words.js";

const MOST_MADE = 100;
const MADE = `select * from system.packs
where ($1 = '' or entity_id = $1) and ($2 = '' or cast(effective_date as varchar) = $2) order by made_at desc`;

/** @typedef {{ name: string, is_usable: boolean, lacking_models: string[] }} PackOutline */
/** @typedef {{ name: Value, entity: Value, date: Value, format: Value, draft: boolean, as_known?: Value }} Order */

/** @param {Blob} file @param {string} name */
function save(file, name) {
  const href = URL.createObjectURL(file);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The server's frame has a sandbox, in which no script runs and nothing is fetched. @param {string} page */
function viewer(page) {
  const frame = element("iframe", { class: "pack", src: "pack-frame", title: "The pack" });
  frame.onload = () => frame.contentDocument?.querySelector("iframe")?.setAttribute("srcdoc", page);
  return frame;
}

/** @param {Session} session @param {PackOutline} pack */
function unusable(session, { name, lacking_models: lacking }) {
  if (!lacking.length)
    return notice("warning", `${name} cannot be made as things stand. Choose it, and View says why.`);
  const way =
    session.role === "admin"
      ? button("Add the models…", () => addModels(session, lacking), "small")
      : "Ask an administrator to add them on this page.";
  return notice("plain", `${name} reads models that the project lacks: ${listed(lacking, 12)}. `, way);
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function packsPage(state, session) {
  const name = element("select", { required: true });
  const entity = element("input", { required: true, placeholder: "Its exact id", value: state.get("entity") });
  const date = element("input", { type: "date", value: state.get("date") });
  const draft = element("input", { type: "checkbox" });
  const result = element("div", { class: "stack", role: "status" });
  let latest = 0;

  /** @param {Order} order @param {boolean} isViewed */
  async function make(order, isViewed) {
    const turn = ++latest;
    fill(result, notice("plain", "Making the pack…"));
    try {
      const response = await send("POST", "pack", order);
      const fileName = /filename="(.*)"/.exec(response.headers.get("content-disposition") ?? "")?.[1] ?? "pack";
      const file = await response.blob();
      const page = isViewed && (await file.text());
      if (!isViewed) save(file, fileName);
      const told = `${fileName}, read at commit ${response.headers.get("ruleoff-commit")}`;
      const shown = page
        ? card(
            told,
            button("Download this", () => save(file, fileName)),
            viewer(page),
          )
        : notice("good", `Downloaded ${told}.`);
      if (turn === latest) fill(result, shown);
    } catch (fault) {
      if (turn === latest) fill(result, refusal(fault));
    }
    await made.refresh();
  }

  /** @param {string} format @param {boolean} isViewed */
  function order(format, isViewed) {
    if (!form.reportValidity()) return;
    make(
      { name: name.value, entity: entity.value.trim(), date: date.value || null, format, draft: draft.checked },
      isViewed,
    );
  }

  /** @param {PackOutline[]} packs */
  function offer(packs) {
    const chosen = name.value || state.get("pack") || packs.find(({ is_usable }) => is_usable)?.name;
    fill(
      name,
      packs.map((pack) => element("option", { selected: pack.name === chosen }, pack.name)),
    );
    return packs.filter(({ is_usable }) => !is_usable).map((pack) => unusable(session, pack));
  }

  /** @param {Result} found */
  function madeTable(found) {
    if (!found.rows.length)
      return remark("None has been made of this fund and date. Name a fund above, and choose View.");
    const rows = records(found).map((row) => {
      const { pack, entity_id, effective_date, format, commit_id } = row;
      const again = {
        name: pack,
        entity: entity_id,
        date: effective_date,
        format,
        draft: row.draft === "true",
        as_known: commit_id,
      };
      return [
        pack,
        entity_id,
        effective_date,
        again.draft ? "draft" : row.closed === "true" ? "closed" : "open",
        commit_id,
        `${row.author}, ${moment(row.made_at)}`,
        button(
          format === "html" ? "View as it was" : "Download as it was",
          () => make(again, format === "html"),
          "small",
        ),
      ];
    });
    const heads = ["Pack", "Fund", "Date", "State", numeric("Commit"), "Made by, at (UTC)", "File"];
    return [table("Packs made", heads, rows), cutShort(found, "Name a fund or a date to see others.")];
  }

  const available = region(() => get("packs"), offer);
  const made = region(() => query(MADE, [entity.value.trim(), date.value], MOST_MADE), madeTable);
  const oninput = afterTyping(() => {
    remember(form, { pack: name.value, entity: entity.value, date: date.value });
    made.refresh();
  });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    order("html", true);
  };
  const form = element(
    "form",
    { class: "tools ends padded", oninput, onsubmit },
    field("Pack", name),
    field("Fund", entity),
    field("Date, or else the latest closed", date),
    ticked("A marked draft, from cells that are not ready", draft),
    element(
      "div",
      { class: "tools" },
      element("button", { class: "primary", "data-first": state.has("entity") }, "View"),
      button("Download page", () => order("html", false)),
      button("Download workbook", () => order("xlsx", false)),
    ),
  );
  // A pack may read other funds' cells, such as a benchmark's, and earlier dates.
  const build = actionButton(session, "build", () => ({
    entities: null,
    model: "",
    from: "",
    to: date.value,
    date: "",
  }));
  const parts = [card("Make a pack", null, form, available.node), result, card("Made before", null, made.node)];
  const node = element("div", { class: "page" }, heading("Packs", build), parts);
  return { title: "Packs", node, refresh: () => Promise.all([available.refresh(), made.refresh()]) };
}
