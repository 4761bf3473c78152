// Why cells are not fresh, and which checks fail.

import { remark } from "../controls.js";
import { element } from "../dom.js";
import { badge } from "../marks.js";
import { link } from "../route.js";
import { counted, listed, span } from "../words.js";

const MOST = 100;
const URGENCY = ["failed", "missing", "stale"];

/** One cause gives a group for each date where its reason names the date. They read better as one. @param {Attention[]} groups */
function folded(groups) {
  /** @type {Map<string, Attention>} */
  const causes = new Map();
  for (const group of groups) {
    const reason = group.reason?.replace(` on ${group.dates.first}`, "") ?? null;
    const cause = JSON.stringify([group.model, group.state, group.closed, group.entities, reason]);
    const like = causes.get(cause);
    if (!like) {
      causes.set(cause, group);
      continue;
    }
    const dates = [like.dates.first, like.dates.last, group.dates.first, group.dates.last].sort();
    causes.set(cause, { ...like, reason, cells: like.cells + group.cells, dates: { first: dates[0], last: dates[3] } });
  }
  return [...causes.values()];
}

/** @param {Attention | CheckStatus} group @param {Child} title @param {Value} why @param {string | false} tag */
function entry({ model, entities, dates }, title, why, tag) {
  // Among several funds and dates, not every pair is one of the group's cells. The grid shows which are.
  const isCertain = entities.length === 1 || dates.first === dates.last;
  const href = isCertain
    ? link("cell", { model, entity: entities[0], date: dates.last })
    : link("grid", { model, attention: true, entity: entities[0], date: dates.last });
  const top = element("span", { class: "title" }, title, tag && element("span", { class: "tag" }, tag));
  const where = element("span", { class: "muted" }, listed(entities, 2), element("br"), `${span(dates)} · ${model}`);
  return element("li", {}, element("a", { href }, top, why && element("span", {}, why), where));
}

/** Causes, and the groups that only follow from them or repeat them for another model. @param {Attention[]} groups */
function parted(groups) {
  const seen = new Set();
  /** @type {[Attention[], Attention[]]} */
  const [causes, echoes] = [[], []];
  for (const group of groups.toSorted((one, other) => URGENCY.indexOf(one.state) - URGENCY.indexOf(other.state))) {
    const story = JSON.stringify({ ...group, model: null, is_knock_on: null });
    (seen.has(story) || group.is_knock_on ? echoes : causes).push(group);
    seen.add(story);
  }
  return [causes, echoes];
}

/** @param {Status} status */
export function attentionList({ attention, checks, unlisted }) {
  if (!attention.length && !checks.length) return remark("Nothing needs attention.");
  const [causes, echoes] = parted(folded(attention));
  const groups = [...causes, ...echoes];
  const cells = groups.slice(0, MOST).map((group) => {
    const title = badge(group.state, counted(group.cells, `${group.state} cell`));
    return entry(group, title, group.reason, group.closed ? "closed" : group.is_awaited && "awaited");
  });
  const failing = checks.map((check) => {
    const title = badge("check", `${check.check_name} fails in ${counted(check.failed_rows, "row")}`);
    return entry(check, title, null, check.blocks_close && "blocks close");
  });
  const rest = link("sql", { query: "select * from system.cells where state <> 'fresh'" });
  const more =
    (unlisted > 0 || groups.length > MOST) &&
    element("li", {}, element("a", { href: rest }, "There are more. List them all in SQL."));
  return element("ul", { class: "entries" }, cells.slice(0, causes.length), failing, cells.slice(causes.length), more);
}
