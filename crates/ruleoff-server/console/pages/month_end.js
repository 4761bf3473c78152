import { actionButton } from "../actions/commands.js";
import { get } from "../api.js";
import { afterTyping, button, card, field, heading, notice, remark } from "../controls.js";
import { element } from "../dom.js";
import { fundsTable } from "../month_end/funds.js";
import { proposalsCard, rejectsCard } from "../month_end/pending.js";
import { STAGES, fundsOf, stageBadge } from "../month_end/steps.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { counted, grouped } from "../words.js";

/** @typedef {import("../month_end/steps.js").Fund} Fund */
/** @typedef {import("../month_end/steps.js").Stage} Stage */

const PAGE = 100;
const ORDER = /** @type {Stage[]} */ (Object.keys(STAGES));

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function monthEndPage(state, session) {
  const date = element("input", { type: "date", value: state.get("date") });
  const find = element("input", { type: "search", placeholder: "Part of an id", value: state.get("funds") });
  const [earlier, later] = [
    button("‹ Month before", () => turnTo(beside(-1))),
    button("Month after ›", () => turnTo(beside(1))),
  ];
  let [wanted, stage, start] = [state.get("date"), state.get("stage"), 0];
  /** @type {Promise<MonthEnd> | null} */
  let asked = null;
  /** What is in view. @type {{ monthEnd: MonthEnd, funds: Fund[] } | null} */
  let shown = null;

  /** @param {number} way */
  function beside(way) {
    const ends = shown?.monthEnd.month_ends ?? [];
    return way < 0 ? ends.findLast((end) => end < date.value) : ends.find((end) => end > date.value);
  }

  /** @param {string | undefined} day */
  function turnTo(day) {
    if (!day) return;
    // Setting it would break into the typing.
    if (date.value !== day) date.value = day;
    remember(node, { date: (wanted = day) });
    start = 0;
    refresh();
  }

  /** @param {Value} chosen */
  function narrow(chosen) {
    [stage, start] = [chosen, 0];
    remember(node, { stage, funds: find.value });
    body.refresh();
  }

  const sought = () => find.value.trim().toLowerCase();

  /** @param {Fund[]} funds */
  const matching = (funds) =>
    funds.filter((fund) => (!stage || fund.stage === stage) && fund.entity_id.toLowerCase().includes(sought()));

  /** @param {Fund[]} funds */
  function tally(funds) {
    const counts = ORDER.map((name) => ({ name, count: funds.filter((fund) => fund.stage === name).length }));
    const chips = counts
      .filter(({ name, count }) => count || name === stage)
      .map(({ name, count }) =>
        element(
          "button",
          { "aria-pressed": String(name === stage), onclick: () => narrow(name === stage ? null : name) },
          stageBadge(name, [STAGES[name].label, element("b", {}, grouped(count))]),
        ),
      );
    const first = counts.find(({ count }) => count);
    return [
      element("div", { class: "tools", role: "group", "aria-label": "Funds by state" }, chips),
      first && notice(first.name === "closed" ? "good" : "plain", `Next: ${STAGES[first.name].advice}`),
    ];
  }

  /** @param {number} all @returns {Child} */
  function pager(all) {
    const turn = (/** @type {string} */ label, /** @type {number} */ to) =>
      Object.assign(
        button(label, () => ((start = to), body.refresh())),
        { disabled: to < 0 || to >= all },
      );
    if (all <= PAGE) return element("span", { class: "muted" }, counted(all, "fund"));
    const place = `${grouped(start + 1)} to ${grouped(Math.min(start + PAGE, all))} of ${counted(all, "fund")}`;
    return [element("span", { class: "muted" }, place), turn("‹ Previous", start - PAGE), turn("Next ›", start + PAGE)];
  }

  /** @param {MonthEnd} monthEnd @returns {Child} */
  function draw(monthEnd) {
    const all = fundsOf(monthEnd).sort((one, other) => ORDER.indexOf(one.stage) - ORDER.indexOf(other.stage));
    shown = { monthEnd, funds: all };
    if (!wanted) date.value = monthEnd.date ?? "";
    [earlier.disabled, later.disabled] = [!beside(-1), !beside(1)];
    const funds = matching(all);
    if (start >= funds.length) start = 0;
    const rejects = sought() ? [...new Set(funds.flatMap((fund) => fund.rejects))] : monthEnd.rejects;
    const pending = [proposalsCard(session, monthEnd.proposals), rejectsCard(session, rejects)];
    if (!monthEnd.date || !all.length) {
      const load = session.commands.includes("load") && element("a", { href: link("loads") }, "Load some files.");
      const why = monthEnd.date
        ? `No fund has data by ${monthEnd.date}. Choose a later date. `
        : "There is no data yet. ";
      return [notice("plain", why, load), pending];
    }
    const list = funds.length
      ? fundsTable(session, funds.slice(start, start + PAGE), monthEnd.date)
      : remark("No fund matches. Clear the search, or choose another state.");
    return [tally(all), pending, card(`Funds, through ${monthEnd.date}`, pager(funds.length), list)];
  }

  // Narrowing and paging draw again from the last answer.
  async function read() {
    asked ??= get("month-end", { date: wanted });
    asked.catch(() => (asked = null));
    return { view: [stage, start, sought()], monthEnd: await asked };
  }
  const body = region(read, ({ monthEnd }) => draw(monthEnd), "stack");

  function refresh() {
    asked = null;
    return body.refresh();
  }

  /** @returns {Offer} */
  function offer() {
    const entities = stage || sought() ? matching(shown?.funds ?? []).map(({ entity_id }) => entity_id) : null;
    return { entities, model: "", from: "", to: date.value, date: date.value };
  }

  date.onchange = afterTyping(() => turnTo(date.value));
  find.oninput = afterTyping(() => narrow(stage));
  earlier.disabled = later.disabled = true;
  const actions = /** @type {const} */ (["build", "close", "restate", "reopen"]).map((name) =>
    actionButton(session, name, offer, name === "close" ? "primary" : ""),
  );
  const filters = element(
    "div",
    { class: "tools inline" },
    field("Date", date),
    element("div", { class: "tools" }, earlier, later),
    field("Find funds", find),
  );
  const node = element("div", { class: "page month-end" }, heading("Month end", actions), filters, body.node);
  return { title: "Month end", node, refresh };
}
