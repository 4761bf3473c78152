// The server's hints name commands and their options. In the console they name pages, buttons and fields.
// A command that the console lacks, such as `ruleoff verify`, is left as it is.

/** Each stands for "`ruleoff …`". The first that matches is taken. @type {[RegExp, string][]} */
const COMMANDS = [
  [/^model add .*/, "“Add the models…” on the Packs page, as an administrator"],
  [/^build(?!.* --f(orce|ields)).*/, "“Build…”"],
  [/^close.*/, "“Close…” on the Month end page"],
  [/^restate.*/, "“Restate…”"],
  [/^reopen.*/, "“Reopen…”"],
  [/^waive.*/, "“Waive…”"],
  [/^approve.*/, "“Review…” on the Month end page"],
  [/^reject.*/, "“Reject…” or “Withdraw…” on the Month end page"],
  [/^undo (\d+)$/, "“Undo…” on commit $1 of the log"],
  [/^undo$/, "“Undo…” in the log"],
  [/^status.*/, "the Month end page"],
  [/^log$/, "the log on the Loads page"],
  [/^load$/, "the Loads page"],
  [/^sql "(.*)"$/, "the query `$1`"],
];

/** Phrases that do not come out right word by word. @type {[RegExp, string][]} */
const PHRASES = [
  [/^look again with --dry-run.*/, "choose “Look again”, to see what it would do now"],
  [/`ruleoff status` shows (?=what is built|the dates)/, "the Grid page shows "],
  [/with --as-is --reason TEXT/, "by ticking “Close over whatever is in the way”"],
  [/add --as-is --reason TEXT/, "tick “Close over whatever is in the way”"],
  [/--reason TEXT(?!`)/, "“Reason”"],
  [/with --draft/, "by ticking “A marked draft”"],
  [/with --date DATE/, "under “Date”"],
  [
    /--table or --feed; `ruleoff feed list` has ready feeds, and/,
    "“Into”, which lists the tables and feeds. For a layout that no feed reads,",
  ],
];

/** @param {string} hint */
export function inConsoleWords(hint) {
  const phrased = PHRASES.reduce((text, [phrase, words]) => text.replace(phrase, words), hint);
  return phrased.replace(/(run )?`ruleoff ([^`]+)`/g, (whole, run, command) => {
    const [pattern, words] = COMMANDS.find(([pattern]) => pattern.test(command)) ?? [];
    return pattern ? `${run ? "choose " : ""}${command.replace(pattern, words)}` : whole;
  });
}

/** The upload form's fields, by the options of `load`. */
export const LABELS = {
  table: "Into",
  feed: "Into",
  mode: "Mode",
  set: "Constants",
  date_format: "Date format",
  decimal: "Decimal mark",
  delimiter: "Delimiter",
  encoding: "Encoding",
  sheet: "Sheet",
  section: "Section",
  copybook: "Copybook",
  reason: "Reason",
  dry_run: "Dry run",
  all_errors: "Report all errors",
  force: "Force",
  parts: "Parts of one delivery",
};

/** @param {string} text */
export function inFormWords(text) {
  return inConsoleWords(text).replace(/`ruleoff [^`]+`|--([a-z][a-z-]*)/g, (whole, flag = "") => {
    const label = Object.entries(LABELS).find(([option]) => option === flag.replaceAll("-", "_"))?.[1];
    return label ? `“${label}”` : whole;
  });
}

/** @param {unknown} fault */
export function faultInFormWords(fault) {
  const { message, hint } = /** @type {{ message: string, hint?: Value }} */ (fault);
  return { message: inFormWords(message), hint: hint && inFormWords(hint) };
}
