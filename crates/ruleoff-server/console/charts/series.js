// Reads a result as a chart. The first column that is not a number, or the first date, runs along the bottom. Each
// number column is a series; where there is only one, the other columns split it, as in date, fund, value.

const MOST_SERIES = 8;

/** @typedef {{ name: string, values: Map<string, string> }} Series */
/** @typedef {{ along: Column, places: string[], series: Series[], caveats: string[] }} Plot */

/** @param {Rows} result @returns {Plot | null} */
export function plotOf({ columns, rows }) {
  const indexes = (/** @type {(kind: string) => boolean} */ test) =>
    columns.flatMap(({ kind }, index) => (test(kind) ? [index] : []));
  const x =
    indexes((kind) => kind === "date" || kind === "timestamp")[0] ?? indexes((kind) => kind !== "number")[0] ?? 0;
  const [measures, splits] = [true, false].map((wanted) =>
    indexes((kind) => (kind === "number") === wanted).filter((index) => index !== x),
  );
  const varying = splits.filter((index) => rows.some((row) => row[index] !== rows[0][index]));
  /** @type {Map<string, Series>} */
  const series = new Map();
  const places = new Set();
  let hasRepeats = false;
  for (const row of rows) {
    const place = row[x] ?? "null";
    places.add(place);
    for (const measure of measures) {
      const value = row[measure];
      if (value === null || !Number.isFinite(Number(value))) continue;
      const parts = varying.map((index) => row[index] ?? "null");
      const name = (measures.length > 1 || !parts.length ? [...parts, columns[measure].name] : parts).join(" · ");
      const one = series.get(name) ?? { name, values: new Map() };
      series.set(name, one);
      if (one.values.has(place)) hasRepeats = true;
      else one.values.set(place, value);
    }
  }
  if (!series.size) return null;
  const caveats = [];
  if (series.size > MOST_SERIES) caveats.push(`These are the first ${MOST_SERIES} of ${series.size} series.`);
  if (hasRepeats)
    caveats.push(
      `Some rows repeat a value of ${columns[x].name}, and only the first is drawn. Group them in the query.`,
    );
  const isTime = ["date", "timestamp"].includes(columns[x].kind);
  return {
    along: columns[x],
    places: isTime ? [...places].sort() : [...places],
    series: [...series.values()].slice(0, MOST_SERIES),
    caveats,
  };
}
