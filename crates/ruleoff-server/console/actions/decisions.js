// The commands that are about one proposal, or about some rejects.

import { notice, remark } from "../controls.js";
import { element } from "../dom.js";
import { prose, table } from "../table.js";
import { counted, moment } from "../words.js";
import { ask } from "./dialog.js";
import { ruling } from "./outcome.js";
import { dryRun } from "./preview.js";

const MOST_REJECTS = 200;

/** Its command may be one that only an administrator has. @param {Session} session @param {Proposal} proposal */
export const mayDecide = (session, { command }) => session.commands.includes(command) || session.role === "admin";

/** @param {Session} session @param {Proposal} proposal */
export const isOwn = (session, { made }) => made.author === session.user;

/** @param {Proposal} proposal */
function signed({ made }) {
  const why = made.reason ? ` The reason: ${made.reason}` : "";
  return element("p", {}, `Proposed by ${made.author} at ${moment(made.committed_at)} UTC.${why}`);
}

/** @param {Session} session @param {Proposal} proposal */
export function approve(session, proposal) {
  const { proposal_id } = proposal;
  async function look() {
    const seen = await dryRun(
      "approve",
      { proposal_id },
      { idle: "There is nothing left for it to do. Reject it.", hint: "reject this proposal, and propose it again" },
    );
    if (!isOwn(session, proposal)) return seen;
    return {
      content: [notice("plain", "You proposed this, so another person must approve it."), seen.content],
      request: null,
    };
  }
  const title = `Proposal ${proposal_id}`;
  ask(
    { name: "approve", label: "Approve", title, inputs: signed(proposal), reason: () => "none", look, tell: ruling },
    session,
  );
}

/** @param {Session} session @param {Proposal} proposal */
export function reject(session, proposal) {
  const { proposal_id, summary } = proposal;
  const label = isOwn(session, proposal) ? "Withdraw" : "Reject";
  const content = element("p", { class: "covers" }, `This ends the proposal to ${summary}. No cell changes.`);
  ask(
    {
      name: "reject",
      label,
      title: `${label} proposal ${proposal_id}`,
      inputs: signed(proposal),
      reason: () => "required",
      look: async () => ({ content, request: { proposal_id } }),
      tell: ({ commit_id }) => notice("good", `Proposal ${proposal_id} has ended. Commit ${commit_id}.`),
    },
    session,
  );
}

/** @param {Session} session @param {HoldingReject[]} rejects */
export function waiveRejects(session, rejects) {
  // To the API, an empty list means all open rejects.
  if (!rejects.length) return;
  const rows = rejects
    .slice(0, MOST_REJECTS)
    .map(({ reject_id, error }) => [reject_id, error ?? "Your role may not see it."]);
  const words = { idle: "These rejects are no longer open.", note: "The rejected rows stay out of the numbers." };
  ask(
    {
      name: "waive",
      label: "Waive",
      title: `Waive ${counted(rejects.length, "reject")}`,
      inputs: element(
        "div",
        { class: "stack" },
        table("Rejects to waive", ["Reject", prose("Error")], rows),
        rejects.length > rows.length && remark(`And ${counted(rejects.length - rows.length, "more reject")}.`),
      ),
      reason: () => "required",
      look: () => dryRun("waive", { rejects: rejects.map(({ reject_id }) => reject_id) }, words),
      tell: ruling,
    },
    session,
  );
}
