// One key over time: the value of a field that wins on each day and why, what each source says, and what was corrected.

import { lanes } from "../charts/lanes.js";
import { button, remark } from "../controls.js";
import { element, fill } from "../dom.js";
import { badge } from "../marks.js";
import { link } from "../route.js";
import { prose, table } from "../table.js";
import { counted, grouped, groupedIfAmount } from "../words.js";

const PAGE = 200;

/** @param {string} text */
const muted = (text) => element("span", { class: "muted" }, text);

/** @param {Days} days */
const ends = ({ from, through }) => [from ?? muted("always"), through ?? muted("no end")];

/** @param {Value} value */
const shown = (value) => (value === null ? muted("no value") : groupedIfAmount(value));

/** @param {Value} file @param {number | null} commit */
function origin(file, commit) {
  return (
    commit !== null && [
      file && `${file}, `,
      element("a", { href: link("loads", { commit: String(commit) }) }, `commit ${commit}`),
    ]
  );
}

/** A table under its title, with the latest first and more on request. @template Item @param {string} title @param {Parameters<typeof table>[1]} heads @param {Item[]} items @param {(item: Item) => Child[]} rowOf */
function section(title, heads, items, rowOf) {
  const body = element("div");
  /** @param {number} count */
  function show(count) {
    const rest = items.length - count;
    const more = () => {
      show(count + 5 * PAGE);
      body.querySelector("button")?.focus();
    };
    fill(
      body,
      table(title, heads, items.slice(-count).reverse().map(rowOf)),
      rest > 0 && element("p", { class: "remark" }, button(`Show earlier ones (${grouped(rest)})`, more)),
    );
  }
  show(PAGE);
  return items.length > 0 && [element("h3", { class: "part" }, title), body];
}

/** Neighbours that say the same of the field are one period. @param {KeyTimeline} timeline @param {number} field */
function periodsOf({ periods }, field) {
  /** @type {(Days & { winner?: Winner })[]} */
  const joined = [];
  for (const { from, through, values } of periods) {
    const last = joined.at(-1);
    if (last && JSON.stringify(last.winner) === JSON.stringify(values[field])) last.through = through;
    else joined.push({ from, through, winner: values[field] });
  }
  return joined;
}

/** @param {KeyTimeline} timeline */
function ruleInWords({ ranks, max_age_days }) {
  const places = ranks.map(
    ({ source, from, through }, index) =>
      `${index + 1}. ${source}${from ? ` from ${from}` : ""}${through ? ` through ${through}` : ""}`,
  );
  const rule = places.length
    ? `Sources rank ${places.join(", ")}, and then all others alike.`
    : "No rule ranks this table's sources.";
  const age =
    max_age_days === null
      ? ""
      : ` The latest row wins before any rank, and holds for ${counted(max_age_days, "day")} at most.`;
  return `${rule}${age} A model with a rule of its own may choose otherwise.`;
}

/** @param {KeyTimeline} timeline @param {number} field */
export function story(timeline, field) {
  const { fields, versions, corrections } = timeline;
  const periods = periodsOf(timeline, field);
  const winning = periods.map(({ from, through, winner }) => {
    if (!winner || winner.is_disputed)
      return { from, through, label: winner ? "disputed" : "gap", look: winner ? "disputed" : "gap" };
    return {
      from,
      through,
      label: [winner.value ?? "no value", winner.source].filter(Boolean).join(" · "),
      look: "wins",
    };
  });
  const sources = [...new Set(versions.map(({ source }) => source))].map((name) => ({
    name,
    stretches: versions
      .filter(({ source }) => source === name)
      .map((one) => ({ ...one, label: one.values[field] ?? "no value" })),
  }));
  const marked = versions.map((version, index) => ({
    ...version,
    before: versions[index - 1]?.source === version.source ? versions[index - 1] : null,
  }));
  marked.sort((one, other) => (one.from ?? "").localeCompare(other.from ?? ""));
  return [
    lanes([{ name: "Wins", stretches: winning }, ...sources]),
    remark(ruleInWords(timeline)),
    section(
      "Winning values",
      ["From", "Through", fields[field] ?? "Value", prose("Why"), "Came from"],
      periods,
      ({ winner, ...days }) => [
        ...ends(days),
        ...(winner
          ? [
              winner.is_disputed ? badge("failed", "disputed") : shown(winner.value),
              winner.why,
              origin(winner.file, winner.commit_id),
            ]
          : [badge("missing", "gap"), "no source has a row in effect", null]),
      ],
    ),
    section("Versions", ["Source", "From", "Through", ...fields], marked, ({ source, values, before, ...days }) => [
      source,
      ...ends(days),
      ...values.map((value, index) =>
        before && before.values[index] !== value
          ? element("mark", { title: `Was ${before.values[index] ?? "null"}` }, shown(value))
          : shown(value),
      ),
    ]),
    section(
      "Corrections",
      ["Source", "Row of", prose("Change"), "Came from"],
      corrections,
      ({ source, from, changes, is_removal, file, commit_id }) => [
        source,
        from ?? muted("always"),
        [
          is_removal && element("p", {}, "The row was taken back."),
          changes.map((change) => element("p", {}, `${change.field}: `, shown(change.old), " → ", shown(change.new))),
        ],
        origin(file, commit_id),
      ],
    ),
  ];
}
