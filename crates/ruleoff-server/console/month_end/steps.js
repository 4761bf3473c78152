// Where each fund has got to on its way to a close, and what is to be done next.

import { actionButton } from "../actions/commands.js";
import { approve, mayDecide, waiveRejects } from "../actions/decisions.js";
import { button } from "../controls.js";
import { element } from "../dom.js";
import { badge, ruledOff } from "../marks.js";
import { link } from "../route.js";

/** @typedef {Standing & { rejects: HoldingReject[], proposals: Proposal[], stage: Stage }} Fund */
/** @typedef {keyof typeof STAGES} Stage */

/** In the order of the work. A fund is at the first that applies to it. */
export const STAGES = {
  rejected: { label: "Rows were rejected", mark: "failed", advice: "Load the mended files, or waive the rejects." },
  awaited: { label: "A delivery is awaited", mark: "missing", advice: "Load the deliveries that have not come." },
  unbuilt: { label: "Needs a build", mark: "stale", advice: "Build the cells." },
  failed: { label: "A cell has failed", mark: "failed", advice: "See why the cells failed, and load what they lack." },
  break: { label: "Has a break", mark: "check", advice: "Correct the data behind each break, or waive it." },
  proposed: { label: "Awaits approval", mark: "waived", advice: "Have a second person review each proposal." },
  new_model: {
    label: "A new model lacks cells",
    mark: "missing",
    advice: "Build the new models. Restate any cells that a build leaves missing.",
  },
  differs: { label: "Changed since the close", mark: "stale", advice: "Restate the closed cells, or waive them." },
  silent: { label: "Nothing for this date", mark: "missing", advice: "Load its files, unless the fund has ended." },
  unsure: { label: "A reject may hold it up", mark: "stale", advice: "Mend or waive the rejects, or try the close." },
  ready: { label: "Ready to close", mark: "fresh", advice: "Close the funds." },
  closed: { label: "Closed", mark: "", advice: "Make the packs." },
};

/** @param {Stage} stage @param {Child} [label] */
export function stageBadge(stage, label = STAGES[stage].label) {
  return STAGES[stage].mark ? badge(STAGES[stage].mark, label) : ruledOff(label);
}

/** @param {MonthEnd} monthEnd @returns {Fund[]} */
export function fundsOf({ date, entities, rejects, proposals }) {
  /** @type {Map<string, HoldingReject[]>} */
  const own = new Map(entities.map(({ entity_id }) => [entity_id, []]));
  for (const reject of rejects) for (const entity of reject.entities) own.get(entity)?.push(reject);
  const reaches = proposals.map((proposal) => new Set(proposal.entities));
  const mayHoldAny = rejects.some((reject) => !reject.entities.length);
  return entities.map((standing) => {
    const { entity_id, closed_through, hitches, has_cells } = standing;
    const fund = {
      ...standing,
      rejects: own.get(entity_id) ?? [],
      proposals: proposals.filter((_, place) => !reaches[place].size || reaches[place].has(entity_id)),
    };
    const isOpen = (closed_through ?? "") < (date ?? "");
    /** @type {Record<string, boolean>} */
    const applies = {
      ...Object.fromEntries(hitches.map(({ kind }) => [kind, true])),
      // Closed cells do not hold up the close of later dates.
      ...(isOpen && { new_model: false, differs: false }),
      rejected: fund.rejects.length > 0,
      proposed: fund.proposals.length > 0,
      silent: isOpen && !has_cells,
      unsure: isOpen && mayHoldAny,
      ready: isOpen,
    };
    const stage = /** @type {Stage} */ (Object.keys(STAGES).find((stage) => applies[stage]) ?? "closed");
    return { ...fund, stage };
  });
}

/** To its first cell. @param {Session} session @param {Fund} fund @param {Hitch} hitch @param {Child} label */
export function hitchLink(session, { entity_id: entity }, { model, dates }, label) {
  if (!session.commands.includes("sql")) return label;
  return element("a", { href: link("cell", { model, entity, date: dates.first }) }, label);
}

/** What the role can do about it. @param {Session} session @param {Fund} fund @param {string} date @returns {Child} */
export function nextStep(session, fund, date) {
  const may = (/** @type {string} */ command) => session.commands.includes(command);
  const offer = () => ({ entities: [fund.entity_id], model: "", from: "", to: date, date });
  const hitch = fund.hitches.find(({ kind }) => kind === fund.stage);
  const load = (/** @type {string} */ label) => may("load") && element("a", { href: link("loads") }, label);
  const see = (/** @type {string} */ label) => may("sql") && hitch && hitchLink(session, fund, hitch, label);
  switch (fund.stage) {
    case "rejected":
      return [
        load("Load it again"),
        may("waive") && button("Waive…", () => waiveRejects(session, fund.rejects), "small"),
      ];
    case "awaited":
    case "silent":
      return load("Load its files");
    case "unbuilt":
      return actionButton(session, "build", offer, "small");
    case "new_model":
      return [actionButton(session, "build", offer, "small"), actionButton(session, "restate", offer, "small")];
    case "failed":
      return see("See why");
    case "break":
      return see("See the break");
    case "proposed":
      return (
        mayDecide(session, fund.proposals[0]) && button("Review…", () => approve(session, fund.proposals[0]), "small")
      );
    case "differs":
      return [
        see("See what changed"),
        actionButton(session, "restate", () => ({ ...offer(), from: hitch?.dates.first ?? "" }), "small"),
      ];
    case "unsure":
    case "ready":
      return actionButton(session, "close", offer, "small");
    case "closed":
      return (
        may("sql") &&
        fund.has_cells &&
        element("a", { href: link("packs", { entity: fund.entity_id, date }) }, "Make its pack")
      );
  }
}
