// What waits for someone's decision: open proposals, and the rejects that hold up a close.

import { approve, isOwn, mayDecide, reject, waiveRejects } from "../actions/decisions.js";
import { button, card, remark } from "../controls.js";
import { element } from "../dom.js";
import { prose, table } from "../table.js";
import { counted, listed, moment } from "../words.js";

const MOST_REJECTS = 50;

/** @param {Child[]} parts */
const tools = (...parts) => element("div", { class: "tools" }, parts);

/** @param {Parameters<typeof table>} parts */
function listing(...parts) {
  const whole = table(...parts);
  whole.classList.add("listing");
  return whole;
}

/** @param {Session} session @param {Proposal[]} proposals */
export function proposalsCard(session, proposals) {
  if (!proposals.length) return null;
  const rows = proposals.map((proposal) => {
    const { proposal_id, summary, made } = proposal;
    const [may, own] = [mayDecide(session, proposal), isOwn(session, proposal)];
    return [
      `Proposal ${proposal_id}`,
      `To ${summary}`,
      made.reason,
      `${made.author}, ${moment(made.committed_at)}`,
      tools(
        may && button("Review…", () => approve(session, proposal), own ? "small" : "small primary"),
        (may || own) && button(own ? "Withdraw…" : "Reject…", () => reject(session, proposal), "small"),
      ),
    ];
  });
  const heads = ["Number", prose("Command"), prose("Reason"), "Proposed by, at (UTC)", "Decide"];
  return card("Open proposals", null, listing("Proposals", heads, rows));
}

/** @param {Session} session @param {HoldingReject[]} rejects */
export function rejectsCard(session, rejects) {
  if (!rejects.length) return null;
  const waive = (/** @type {string} */ label, /** @type {HoldingReject[]} */ some) =>
    session.commands.includes("waive") && button(label, () => waiveRejects(session, some), "small");
  const rows = rejects
    .slice(0, MOST_REJECTS)
    .map((one) => [
      one.reject_id,
      listed(one.entities) || "Any fund that reads it",
      one.error ?? "Your role may not see the error.",
      tools(waive("Waive…", [one])),
    ]);
  return card(
    `${counted(rejects.length, "open reject")} in the way`,
    rejects.length > 1 && waive("Waive them all…", rejects),
    listing("Open rejects", ["Reject", "Holds up", prose("Error"), "Do without it"], rows),
    rejects.length > rows.length &&
      remark(`And ${counted(rejects.length - rows.length, "more reject")}. Find a fund to see its own.`),
  );
}
