// Loads files, with the options of `ruleoff load`.
//
// An option that outlived its load would put the next file under another fund or date. So those in force are always in
// view, and a load clears them.

import { Refusal, announceChange, searchOf, upload } from "../api.js";
import { button, card, choice, field, notice, refusal, ticked } from "../controls.js";
import { element, fill } from "../dom.js";
import { LABELS, faultInFormWords } from "../hints.js";
import { countsTable, rejectsTable, remarks } from "../loads/report.js";
import { link } from "../route.js";
import { counted, listed } from "../words.js";

/** @typedef {Record<string, string | boolean>} Chosen */

/** The card outlasts its page, so that a load's progress and result are still there on coming back. */
let kept = { owner: "", node: element("section"), forget: (/** @type {number} */ commit) => void commit };

/** @param {Chosen} options */
function inWords(options) {
  return Object.entries(LABELS).flatMap(([option, label]) => {
    const value = options[option];
    return value ? [value === true ? label : `${label}: ${value.replaceAll("\n", ", ")}`] : [];
  });
}

/** @param {LoadReport} report @param {Chosen} options @param {string[]} files */
function told(report, options, files) {
  const { commit_id, changed, rejects } = report;
  const commit =
    commit_id !== null && element("a", { href: link("loads", { commit: String(commit_id) }) }, `commit ${commit_id}`);
  let outcome = /** @type {Child} */ (["Nothing changed.", commit && [" It is on the record as ", commit, "."]]);
  if (changed) outcome = [rejects.length ? "Partly loaded, as " : "Loaded, as ", commit, "."];
  if (options.dry_run) outcome = "A dry run: nothing was stored.";
  const faults =
    rejects.length > 0 && ` ${counted(rejects.length, "error")} kept rows out. Mend the files, and choose them again.`;
  const isCleared = !options.dry_run && inWords(options).length > 0;
  const given = [listed(files), ...inWords(options), ...(isCleared ? ["these options are now cleared"] : [])].join(
    " · ",
  );
  const tone = rejects.length ? (changed ? "warning" : "bad") : options.dry_run ? "plain" : "good";
  return [
    notice(tone, element("p", {}, outcome, faults), element("p", { class: "hint" }, given)),
    countsTable(report.tables),
    rejectsTable(rejects, Boolean(options.all_errors)),
    remarks(report),
  ];
}

/** A browser will not read a file that has changed since it was chosen. @param {File[]} files */
async function checkReadable(files) {
  for (const file of files) {
    await file
      .slice(-1)
      .arrayBuffer()
      .catch(() => {
        throw new Refusal(
          400,
          `${file.name} has changed or moved since you chose it. Nothing was loaded.`,
          "choose the files again",
        );
      });
  }
}

/** @param {Session} session */
function controlsOf({ tables, feeds }) {
  const text = (/** @type {string} */ placeholder) => element("input", { placeholder });
  const box = () => element("input", { type: "checkbox" });
  const targets = [
    ...tables.map((name) => [`table ${name}`, `Table ${name}`]),
    ...feeds.map((name) => [`feed ${name}`, `Feed ${name}`]),
  ];
  return {
    files: element("input", { type: "file", multiple: true, required: true }),
    target: choice([["", "By each file's name"], ...targets]),
    mode: choice([["", "The table's own"], "batch", "upsert", "grouped", "full", "add"]),
    dryRun: box(),
    texts: {
      set: element("textarea", { rows: 1, placeholder: "source=CUSTODY, one a line" }),
      date_format: text("%d/%m/%Y"),
      decimal: choice([["", "Default"], "point", "comma"]),
      delimiter: text(";"),
      encoding: text("windows-1252"),
      sheet: text("The first"),
      section: element("input", { type: "number", min: 1, placeholder: "1" }),
      copybook: text("One of the chosen files"),
      reason: text("For the record"),
    },
    flags: { all_errors: box(), force: box(), parts: box() },
  };
}

/** @param {Session} session */
function makeCard(session) {
  const { files, target, mode, dryRun, texts, flags } = controlsOf(session);
  const [outcome, inForce] = [element("div", { class: "stack", role: "status" }), element("div", { class: "tools" })];
  /** @type {number | null} */
  let shownCommit = null;

  /** @returns {Chosen} */
  function chosen() {
    const [, kind, name] = /^(\w+) (.*)/.exec(target.value) ?? [];
    return Object.fromEntries([
      ...(kind ? [[kind, name]] : []),
      ...Object.entries({ mode, ...texts }).map(([option, input]) => [option, input.value]),
      ...Object.entries({ dry_run: dryRun, ...flags }).map(([option, input]) => [option, input.checked]),
    ]);
  }

  function showOptions() {
    const tags = inWords(chosen()).map((words) => element("span", { class: "option" }, words));
    inForce.hidden = !tags.length;
    fill(inForce, element("b", {}, "In force"), tags, button("Clear all", clear, "quiet"));
  }

  function clear() {
    form.reset();
    showOptions();
  }

  /** @param {File[]} picked @param {Chosen} options @returns {Promise<LoadReport>} */
  async function send(picked, options) {
    const [body, bar, doing] = [new FormData(), element("progress", { "aria-label": "Upload" }), element("p")];
    picked.forEach((file) => body.append("file", file));
    doing.textContent = `Sending ${counted(picked.length, "file")}…`;
    fill(outcome, notice("plain", doing, bar));
    await checkReadable(picked);
    return upload(`load${searchOf(options)}`, body, (share) => {
      if (share < 1) return void (bar.value = share);
      bar.removeAttribute("value");
      doing.textContent = `Loading ${counted(picked.length, "file")}… It goes on if you leave this page.`;
    });
  }

  /** @param {Event} event */
  async function load(event) {
    event.preventDefault();
    const [picked, options] = [[...(files.files ?? [])], chosen()];
    [inputs.disabled, shownCommit] = [true, null];
    try {
      const report = await send(picked, options);
      fill(
        outcome,
        told(
          report,
          options,
          picked.map(({ name }) => name),
        ),
      );
      shownCommit = report.commit_id;
      // What was at fault is about to be mended on the disk, and must then be read afresh.
      if (report.rejects.length) files.value = "";
      if (!options.dry_run) clear();
    } catch (fault) {
      files.value = "";
      fill(outcome, refusal(faultInFormWords(fault)));
    }
    inputs.disabled = false;
    if (document.activeElement === document.body) files.focus();
    announceChange();
  }

  const labelOf = (/** @type {string} */ option) => LABELS[/** @type {keyof typeof LABELS} */ (option)];
  const row = (/** @type {Child[]} */ ...parts) => element("div", { class: "tools ends" }, parts);
  const go = element("button", { class: "primary" }, "Load");
  const inputs = element(
    "fieldset",
    { class: "stack" },
    row(field("Files", files), field("Into", target), field("Mode", mode), ticked("Dry run", dryRun), go),
    inForce,
    element(
      "details",
      {},
      element("summary", {}, "More options"),
      row(Object.entries(texts).map(([option, input]) => field(labelOf(option), input))),
      row(Object.entries(flags).map(([option, input]) => ticked(labelOf(option), input))),
    ),
  );
  const form = element("form", { class: "stack padded", onsubmit: load, oninput: showOptions }, inputs, outcome);
  showOptions();
  const forget = (/** @type {number} */ commit) => void (commit === shownCommit && fill(outcome));
  return { node: card("Upload", null, form), forget };
}

/** @param {Session} session */
export function uploadCard(session) {
  const owner = JSON.stringify([session.user, session.tables, session.feeds]);
  if (kept.owner !== owner) kept = { owner, ...makeCard(session) };
  return kept.node;
}

/** The result of a load that has been undone must not go on saying that it is loaded. @param {number} commit */
export function forgetUpload(commit) {
  kept.forget(commit);
}
