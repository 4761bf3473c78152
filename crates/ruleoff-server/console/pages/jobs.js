import { get, send } from "../api.js";
import { button, card, heading, notice, refusal, remark } from "../controls.js";
import { element, fill } from "../dom.js";
import { badge } from "../marks.js";
import { region } from "../region.js";
import { link } from "../route.js";
import { numeric, prose, table } from "../table.js";
import { moment } from "../words.js";

const PAGE = 100;

/** @param {JobRun} run */
function stateOf({ state }) {
  return badge(state === "succeeded" ? "fresh" : state === "running" ? "missing" : "failed", state);
}

/** @param {JobRun} run */
function reasonOf({ state, message }) {
  return message ?? (state === "interrupted" ? "Its process was stopped before it ended." : null);
}

/** @param {JobRun} run */
function runRow(run) {
  const took = run.finished_at && `${((Date.parse(run.finished_at) - Date.parse(run.started_at)) / 1000).toFixed(1)} s`;
  return [String(run.run_id), run.job, stateOf(run), run.cause, moment(run.started_at), took, reasonOf(run)];
}

/** Only a run that has ended well is green. @param {JobRun} run */
function ending(run) {
  const name = `Run ${run.run_id} of ${run.job}`;
  if (run.state === "running") return notice("plain", `${name} is running…`);
  if (run.state === "succeeded") return notice("good", `${name} succeeded: ${run.message}`);
  return notice("bad", `${name} failed: ${reasonOf(run)}`);
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function jobsPage(state, { commands }) {
  const [chosen, outcome] = [state.get("job"), element("div", { role: "status" })];
  let limit = PAGE;
  /** @type {ReturnType<typeof region> | null} */
  let started = null;

  /** @param {string} job */
  async function run(job) {
    started = null;
    try {
      const { run_id } = await (await send("POST", `jobs/${encodeURIComponent(job)}/run`)).json();
      started = region(
        () => get("runs", { job, before: String(run_id + 1), limit: "1" }),
        ([run]) => ending(run),
      );
      fill(outcome, started.node);
    } catch (fault) {
      fill(outcome, refusal(fault));
    }
    refresh();
  }

  /** @param {Job[]} jobs */
  function jobsTable(jobs) {
    if (!jobs.length) return remark("The project has no jobs yet. They go under [jobs] in ruleoff.toml.");
    const rows = jobs.map(({ name, trigger, schedule, steps, next_due, last_run }) => [
      element("a", { href: link("jobs", { job: name }), "aria-current": name === chosen && "true" }, name),
      element("span", { title: trigger }, schedule ?? trigger),
      steps.map((step, index) => [index > 0 && " → ", element("code", {}, step)]),
      next_due && moment(new Date(next_due).toISOString()),
      last_run
        ? [
            stateOf(last_run),
            ` ${moment(last_run.started_at)}`,
            last_run.state !== "succeeded" && element("p", {}, reasonOf(last_run)),
          ]
        : element("span", { class: "muted" }, "never"),
      commands.includes("run") && button("Run now", () => run(name)),
    ]);
    return table(
      "Jobs",
      ["Job", prose("When"), prose("Steps"), "Next (UTC)", prose("Last run (UTC)"), numeric("")],
      rows,
    );
  }

  function older() {
    limit += PAGE;
    runs.refresh();
  }

  /** @param {JobRun[]} read One more than is shown. */
  function runsTable(read) {
    if (!read.length)
      return remark(`${chosen ? `${chosen} has not run` : "No job has run"} yet. Each run will be listed here.`);
    const heads = [numeric("Run"), "Job", "State", "Cause", "Started (UTC)", numeric("Took"), prose("Message")];
    return [
      table("Runs", heads, read.slice(0, limit).map(runRow)),
      read.length > limit && element("p", { class: "remark" }, button("Show older ones", older)),
    ];
  }

  const jobs = region(() => get("jobs"), jobsTable);
  const runs = region(() => get("runs", { job: chosen, limit: String(limit + 1) }), runsTable);
  const refresh = () => Promise.all([jobs.refresh(), runs.refresh(), started?.refresh()]);
  const node = element(
    "div",
    { class: "page" },
    heading("Jobs"),
    card("All jobs", null, jobs.node),
    outcome,
    card(
      chosen ? `Runs of ${chosen}` : "Runs",
      chosen && element("a", { href: link("jobs") }, "Runs of all jobs"),
      runs.node,
    ),
  );
  return { title: "Jobs", node, refresh, isRestless: true };
}
