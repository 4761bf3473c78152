// The loader's hints name the command line's options. In the console they name the upload form's fields.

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
  return text.replace(/--([a-z][a-z-]*)/g, (whole, flag) => {
    const label = Object.entries(LABELS).find(([option]) => option === flag.replaceAll("-", "_"))?.[1];
    return label ? `“${label}”` : whole;
  });
}

/** @param {unknown} fault */
export function faultInFormWords(fault) {
  const { message, hint } = /** @type {{ message: string, hint?: Value }} */ (fault);
  return { message: inFormWords(message), hint: hint && inFormWords(hint) };
}
