// Reads a result as a chart. One column runs along the bottom. Each other number column is a series, and the remaining
// columns split it, as in date, fund, value.

const MOST_SERIES = 8;
const MOST_BARS = 400;

/** @typedef {{ name: string, values: Map<string, Value> }} Series */
/** @typedef {{ along: Column, places: string[], positions: number[], series: Series[], caveats: string[] }} Plot */

/** The first date, or else the first column that is not a number. @param {Column[]} columns */
export function usualAxis(columns) {
  const time = columns.findIndex(({ kind }) => kind === "date" || kind === "timestamp");
  return time < 0
    ? Math.max(
        0,
        columns.findIndex(({ kind }) => kind !== "number"),
      )
    : time;
}

/** A line's dates and numbers are spaced by their size, and anything else evenly. @param {Column} along @param {string[]} places @param {boolean} isBar */
function laidOut({ kind }, places, isBar) {
  const size = kind === "number" ? Number : kind === "date" || kind === "timestamp" ? Date.parse : () => NaN;
  const hasSizes = places.every((place) => Number.isFinite(size(place)));
  const sorted = hasSizes ? places.toSorted((one, other) => size(one) - size(other)) : places;
  return { places: sorted, positions: sorted.map((place, index) => (hasSizes && !isBar ? size(place) : index)) };
}

/** @param {Rows} result @param {number} x The column along the bottom. @param {string} only A column to draw alone. @param {boolean} isBar @returns {Plot | null} */
export function plotOf({ columns, rows, is_cut_short }, x, only, isBar) {
  const others = columns.map((_, index) => index).filter((index) => index !== x);
  const measures = others.filter(
    (index) => columns[index].kind === "number" && (!only || columns[index].name === only),
  );
  const splits = others.filter(
    (index) => columns[index].kind !== "number" && rows.some((row) => row[index] !== rows[0][index]),
  );
  /** @type {Map<string, Series>} */
  const found = new Map();
  let hasRepeats = false;
  for (const row of rows) {
    const [place, parts] = [row[x] ?? "null", splits.map((index) => row[index] ?? "null")];
    for (const measure of measures) {
      const name = (measures.length > 1 || !parts.length ? [...parts, columns[measure].name] : parts).join(" · ");
      const one = found.get(name) ?? { name, values: new Map() };
      found.set(name, one);
      if (one.values.has(place)) hasRepeats = true;
      else one.values.set(place, Number.isFinite(Number(row[measure])) ? row[measure] : null);
    }
  }
  const all = [...found.values()].filter(({ values }) => [...values.values()].some((value) => value !== null));
  const series = all.slice(0, MOST_SERIES);
  if (!series.length) return null;
  const { places, positions } = laidOut(columns[x], [...new Set(rows.map((row) => row[x] ?? "null"))], isBar);
  const most = isBar ? Math.floor(MOST_BARS / series.length) : places.length;
  const caveats = [
    all.length > MOST_SERIES && `These are the first ${MOST_SERIES} of ${all.length} series.`,
    hasRepeats &&
      `Some rows repeat a value of ${columns[x].name}, and only the first is drawn. Group them in the query.`,
    is_cut_short && "This shows only the rows in the table below, and the query has more.",
    most < places.length && `These are the first ${most} of ${places.length} places.`,
  ].filter((caveat) => typeof caveat === "string");
  return { along: columns[x], places: places.slice(0, most), positions: positions.slice(0, most), series, caveats };
}
