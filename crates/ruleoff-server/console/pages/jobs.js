import { get, query, records, send } from "../api.js";
import { button, card, heading, notice, refusal, remark } from "../controls.js";
import { element, fill } from "../dom.js";
import { badge } from "../marks.js";
import { region } from "../region.js";
import { cutShort, numeric, prose, table } from "../table.js";
import { moment } from "../words.js";

const MOST_RUNS = 200;
const LAST_RUNS =
  "select job, state from system.runs where run_id in (select max(run_id) from system.runs group by job) order by job";

/** @param {Value | undefined} state */
function outcomeOf(state) {
  return state && badge(state === "succeeded" ? "fresh" : state === "running" ? "missing" : "failed", state);
}

/** @param {Record<string, Value>} run */
function duration({ started_at, finished_at }) {
  return finished_at && `${((Date.parse(`${finished_at}Z`) - Date.parse(`${started_at}Z`)) / 1000).toFixed(1)} s`;
}

/** @param {Result} result */
function runsTable(result) {
  const rows = records(result).map((run) => [
    run.run_id,
    run.job,
    outcomeOf(run.state),
    run.cause,
    moment(run.started_at),
    duration(run),
    run.message,
  ]);
  if (!rows.length) return remark("No job has run yet.");
  const heads = [numeric("Run"), "Job", "State", "Cause", "Started (UTC)", numeric("Took"), prose("Message")];
  return [table("Runs", heads, rows), cutShort(result, "system.runs has them all.")];
}

/** @param {URLSearchParams} _ @param {Session} session @returns {Page} */
export function jobsPage(_, { commands }) {
  const [mayRead, outcome] = [commands.includes("sql"), element("div", { role: "status" })];

  /** @param {string} name */
  async function run(name) {
    fill(
      outcome,
      await send("POST", `jobs/${encodeURIComponent(name)}/run`).then(
        () => notice("good", `Started ${name}.`),
        refusal,
      ),
    );
    refresh();
  }

  /** @param {[Job[], Result | false]} read */
  function jobsTable([jobs, last]) {
    if (!jobs.length) return remark("The project has no jobs. They go under [jobs] in ruleoff.toml.");
    const rows = jobs.map(({ name, trigger, steps, next_due }) => [
      element("b", {}, name),
      trigger,
      steps.map((step, index) => [index > 0 && " → ", element("code", {}, step)]),
      next_due && moment(new Date(next_due).toISOString()),
      last && outcomeOf(last.rows.find(([job]) => job === name)?.[1]),
      commands.includes("run") && button("Run now", () => run(name)),
    ]);
    return table("Jobs", ["Job", "When", prose("Steps"), "Next (UTC)", "Last run", numeric("")], rows);
  }

  const jobs = region(() => Promise.all([get("jobs"), mayRead && query(LAST_RUNS)]), jobsTable);
  const runs = region(() => query("select * from system.runs order by run_id desc", [], MOST_RUNS), runsTable);
  const refresh = () => Promise.all([jobs.refresh(), mayRead && runs.refresh()]);
  const node = element(
    "div",
    { class: "page" },
    heading("Jobs"),
    card("All jobs", null, jobs.node),
    outcome,
    mayRead && card("Runs", null, runs.node),
  );
  return { title: "Jobs", node, refresh, isRestless: true };
}
