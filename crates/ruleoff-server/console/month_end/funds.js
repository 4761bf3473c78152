// A row for each fund: what it has sent, what is in its way, and the next step.

import { element } from "../dom.js";
import { link } from "../route.js";
import { prose, table } from "../table.js";
import { counted, listed, span } from "../words.js";
import { hitchLink, nextStep, stageBadge } from "./steps.js";

/** @typedef {import("./steps.js").Fund} Fund */

/** @type {Record<Hitch["kind"], (count: number) => string>} */
const HITCHES = {
  awaited: (count) => `${counted(count, "cell")} awaited`,
  unbuilt: (count) => `${counted(count, "cell")} to build`,
  failed: (count) => counted(count, "failed cell"),
  break: (count) => counted(count, "break"),
  warning: (count) => counted(count, "warning"),
  new_model: (count) => `${counted(count, "cell")} of new models`,
  differs: (count) => `${counted(count, "closed cell")} not fresh`,
};

/** @param {Child[]} parts */
const line = (...parts) => element("div", {}, parts);

/** @param {string} text */
const muted = (text) => element("span", { class: "muted" }, text);

/** @param {Session} session @param {Fund} fund */
function inTheWay(session, fund) {
  const { rejects, hitches, proposals } = fund;
  const ids = rejects.map(({ reject_id }) => reject_id);
  return [
    ids.length > 0 && line(counted(ids.length, "open reject"), muted(` ${listed(ids)}`)),
    hitches.map((hitch) => {
      const { kind, count, dates, why } = hitch;
      const first = why && (count > 1 ? `. The first: ${why}` : `: ${why}`);
      return line(hitchLink(session, fund, hitch, HITCHES[kind](count)), muted(` ${span(dates)}${first ?? ""}`));
    }),
    proposals.map(({ proposal_id, command }) => line(`Proposal ${proposal_id}`, muted(` to ${command}`))),
  ];
}

/** @param {Session} session @param {Fund[]} funds @param {string} date */
export function fundsTable(session, funds, date) {
  const rows = funds.map((fund) => [
    element("a", { href: link("grid", { entity: fund.entity_id, date }) }, fund.entity_id),
    [
      stageBadge(fund.stage),
      fund.closed_through && fund.closed_through !== date && line(muted(`closed through ${fund.closed_through}`)),
    ],
    fund.deliveries.map(({ table, source, rows }) => line(table, muted(` ${source}, ${counted(rows, "row")}`))),
    inTheWay(session, fund),
    element("div", { class: "tools" }, nextStep(session, fund, date)),
  ]);
  const whole = table(
    "Funds",
    ["Fund", "State", "Deliveries", prose("Rejects, breaks and proposals"), "Next step"],
    rows,
  );
  whole.classList.add("listing");
  return whole;
}
