import { uploadCard } from "../actions/upload.js";
import { get, query, records } from "../api.js";
import { button, card, heading, notice, remark } from "../controls.js";
import { element } from "../dom.js";
import { commitDetails, rejectBadge } from "../loads/commit.js";
import { logCard } from "../loads/log.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { cutShort, table } from "../table.js";

const MOST_REJECTS = 500;
const OWN_REJECTS = `select reject_id, state, entity_id, effective_date, table_name, source from system.rejects
order by state <> 'open', commit_id desc, line`;

/** For a role that is limited to some funds. @param {Session} session @returns {Page} */
function ownRejectsPage({ role }) {
  /** @param {Result} result */
  function draw(result) {
    const rows = records(result).map(({ reject_id, state, ...place }) => [
      reject_id,
      rejectBadge(state),
      ...Object.values(place),
    ]);
    if (!rows.length) return remark("No reject is known to be about your funds.");
    return [
      table("Rejects", ["Reject", "State", "Fund", "Date", "Table", "Source"], rows),
      cutShort(result, "system.rejects has them all."),
    ];
  }
  const rejects = region(() => query(OWN_REJECTS, [], MOST_REJECTS), draw);
  const hidden = notice(
    "plain",
    `The role ${role} is limited to some funds. It may not see the log, the text of a reject, or rejects whose fund cannot be told. Someone who sees all funds can tell you about those.`,
  );
  const node = element(
    "div",
    { class: "page" },
    heading("Loads"),
    hidden,
    card("Rejects of your funds", null, rejects.node),
  );
  return { title: "Loads", node, refresh: rejects.refresh };
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function loadsPage(state, session) {
  if (session.entities) return ownRejectsPage(session);
  let commit = state.get("commit");
  const details = region(
    () => get(`log/${encodeURIComponent(commit ?? "")}`),
    (read) => commitDetails(read, session),
  );
  const title = element("span");
  const detailsCard = card(
    title,
    button("Hide", () => open(null), "quiet"),
    details.node,
  );
  Object.assign(detailsCard, { hidden: true, tabIndex: -1 });

  /** @param {Value} chosen */
  async function open(chosen) {
    remember(node, { commit: (commit = chosen) });
    if (commit) await details.refresh();
    // The title waits for the details, so that it never stands over another commit's Undo button.
    [detailsCard.hidden, title.textContent] = [!commit, `Commit ${commit}`];
  }

  /** @type {import("../loads/log.js").Opening} */
  function opening(id, label) {
    const onclick = async (/** @type {MouseEvent} */ event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      await open(String(id));
      detailsCard.focus();
    };
    return element("a", { href: link("loads", { commit: String(id) }), onclick }, label);
  }

  const may = (/** @type {string} */ command) => session.commands.includes(command);
  const log = (may("sql") || may("undo")) && logCard(state, opening);
  const node = element(
    "div",
    { class: "page" },
    heading("Loads"),
    may("load") && uploadCard(session),
    log ? [detailsCard, log.node] : notice("plain", `The role ${session.role} may not see the log.`),
  );
  return { title: "Loads", node, refresh: async () => log && Promise.all([log.refresh(), open(commit)]) };
}
