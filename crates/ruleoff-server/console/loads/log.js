// The log of commits, which can be narrowed to a fund, a date or a file.

import { get } from "../api.js";
import { afterTyping, button, card, choice, field, remark } from "../controls.js";
import { element } from "../dom.js";
import { region } from "../region.js";
import { remember } from "../route.js";
import { numeric, prose, table } from "../table.js";
import { counted, grouped, moment } from "../words.js";
import { datesOf, rejectBadge } from "./commit.js";

const PAGE = 100;
const KINDS = [
  ["", "Loads"],
  ["open_rejects", "Loads with open rejects"],
  ["rejects", "Loads with any rejects"],
  ["all", "All commits"],
];

/** @typedef {(commit: number, label: Child) => Child} Opening */

/** @param {string[]} first @param {number} count */
const some = (first, count) =>
  first.join(", ") + (count > first.length ? ` and ${grouped(count - first.length)} more` : "");

/** @param {Logged} commit @param {Opening} opening */
function rowOf(commit, opening) {
  const { commit_id: id, undone_by, message } = commit;
  const rejects = Object.entries(commit.rejects).filter(([, count]) => count > 0);
  return [
    opening(id, String(id)),
    moment(commit.committed_at),
    commit.author,
    commit.command,
    [
      undone_by === null
        ? message
        : [element("s", {}, message), " ", opening(undone_by, `Undone by commit ${undone_by}`)],
      commit.file_count > 1 && element("p", { class: "muted" }, some(commit.files, commit.file_count)),
    ],
    some(commit.entities, commit.entity_count),
    datesOf(commit),
    rejects.map(([state, count]) => element("div", {}, opening(id, rejectBadge(state, `${grouped(count)} ${state}`)))),
  ];
}

/** @param {URLSearchParams} state @param {Opening} opening */
export function logCard(state, opening) {
  const inputs = {
    log: choice(KINDS, state.get("log")),
    fund: element("input", { type: "search", size: 12, placeholder: "Its exact id", value: state.get("fund") }),
    date: element("input", { type: "date", value: state.get("date") }),
    find: element("input", { type: "search", placeholder: "File, author or message", value: state.get("find") }),
  };
  let limit = PAGE;
  const search = () => ({ entity: inputs.fund.value.trim(), date: inputs.date.value, text: inputs.find.value.trim() });

  function older() {
    limit += PAGE;
    commits.refresh();
  }

  /** @param {LogPage} page */
  function draw({ commits, has_older, unsearched }) {
    const isNarrowed = inputs.log.value.endsWith("rejects") || Object.values(search()).some(Boolean);
    const none = isNarrowed
      ? "No commit matches. Clear a filter to see more."
      : "Nothing has been loaded yet. Upload a file, or run `ruleoff load`.";
    const heads = [
      numeric("Commit"),
      "Time (UTC)",
      "Author",
      "Command",
      prose("Message"),
      { name: "Funds", kind: "funds" },
      "Dates",
      "Rejects",
    ];
    return [
      commits.length
        ? table(
            "Commits",
            heads,
            commits.map((commit) => rowOf(commit, opening)),
          )
        : remark(none),
      has_older && element("p", { class: "remark" }, button("Show older ones", older)),
      unsearched > 0 &&
        remark(
          `An earlier version of Ruleoff made ${counted(unsearched, "load")}, which can be found only by author and message.`,
        ),
    ];
  }

  const commits = region(() => get("log", { kind: inputs.log.value, ...search(), limit: String(limit) }), draw);
  const oninput = afterTyping(() => {
    remember(node, Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, input.value])));
    limit = PAGE;
    commits.refresh();
  });
  const fields = [
    field("Show", inputs.log),
    field("Fund", inputs.fund),
    field("Date", inputs.date),
    field("Find", inputs.find),
  ];
  const node = card("Log", element("div", { class: "tools inline", oninput }, fields), commits.node);
  return { node, refresh: commits.refresh };
}
