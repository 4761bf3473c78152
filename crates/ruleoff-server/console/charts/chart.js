// Line and bar charts. Floats place the marks, and every value that is shown is the exact text.

import { remark } from "../controls.js";
import { element, shape } from "../dom.js";
import { grouped } from "../words.js";
import { plotOf } from "./series.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [1000, 300, 64, 24, 12, 28];
const MOST_BARS = 400;
/** So that series differ without colour. */
const DASHES = ["", "7 4", "2 4", "10 4 2 4", "14 5", "4 8", "10 3 2 3 2 3", "1 7"];

/** Round steps that take in both. @param {number} least @param {number} most */
function ticks(least, most) {
  const rough = (most - least || Math.abs(most) || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(least / step);
  return Array.from({ length: Math.max(2, Math.ceil(most / step) - first + 1) }, (_, index) => (first + index) * step);
}

/** The first series is solid, and each other is hatched at its own angle. @param {number} index */
function hatching(index) {
  const attributes = {
    id: `hatch-${index}`,
    class: `series-${index}`,
    width: 6,
    height: 6,
    patternUnits: "userSpaceOnUse",
  };
  const turned = { ...attributes, patternTransform: `rotate(${index * 45}) scale(${index > 4 ? 1.8 : 1})` };
  return shape("pattern", turned, shape("rect", { width: index ? 4.5 : 6, height: 6, fill: "currentColor" }));
}

/** @param {Rows} result @param {string} kind `line` or `bar`. */
export function chart(result, kind) {
  const plot = plotOf(result);
  if (!plot) return remark("A chart needs a column of numbers, and another to put them along.");
  const { along, series, caveats } = plot;
  if (result.is_cut_short) caveats.push(`This shows only the first ${grouped(result.rows.length)} rows.`);
  const isBar = kind === "bar";
  const places = isBar ? plot.places.slice(0, Math.floor(MOST_BARS / series.length)) : plot.places;
  if (places.length < plot.places.length)
    caveats.push(`These are the first ${places.length} of ${grouped(plot.places.length)} places.`);

  const heights = series.flatMap(({ values }) =>
    places.flatMap((place) => (values.has(place) ? [Number(values.get(place))] : [])),
  );
  if (isBar) heights.push(0);
  const levels = ticks(Math.min(...heights), Math.max(...heights));
  const y = (/** @type {number} */ value) =>
    HEIGHT - BOTTOM - ((value - levels[0]) / (levels[levels.length - 1] - levels[0])) * (HEIGHT - TOP - BOTTOM);
  const band = (WIDTH - LEFT - RIGHT) / places.length;
  // A line's dates and numbers are spaced by their size, and anything else evenly.
  const sizes = places.map(along.kind === "number" ? Number : along.kind === "text" ? () => NaN : Date.parse);
  const [low, high] = [Math.min(...sizes), Math.max(...sizes)];
  const x = (/** @type {number} */ index) =>
    LEFT + band * (0.5 + (!isBar && high > low ? ((sizes[index] - low) / (high - low)) * (places.length - 1) : index));

  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 6 });
  const rules = levels.map((level) => [
    shape("line", { class: "level", x1: LEFT, x2: WIDTH - RIGHT, y1: y(level), y2: y(level) }),
    shape("text", { x: LEFT - 8, y: y(level) + 4, "text-anchor": "end" }, short.format(level)),
  ]);
  const names = places.map((place) => (place.length > 20 ? `${place.slice(0, 19)}…` : place));
  const room = Math.max(...names.map((name) => name.length)) * 6 + 10;
  let taken = -Infinity;
  const labels = names.map(
    (name, index) =>
      x(index) - taken >= room &&
      shape("text", { x: (taken = x(index)), y: HEIGHT - 8, "text-anchor": "middle" }, name),
  );

  const marks = series.map(({ name, values }, order) => {
    const points = places.flatMap((place, index) => {
      const value = values.get(place);
      return value === undefined
        ? []
        : [{ x: x(index), y: y(Number(value)), title: shape("title", {}, `${name}, ${place}: ${grouped(value)}`) }];
    });
    const width = Math.min(band * 0.75, 72 * series.length) / series.length;
    const drawn = isBar
      ? points.map((point) => {
          const box = {
            x: point.x + (order - series.length / 2) * width,
            y: Math.min(point.y, y(0)),
            width: width * 0.92,
            height: Math.abs(point.y - y(0)),
          };
          return shape("rect", { class: "bar", fill: `url(#hatch-${order})`, ...box }, point.title);
        })
      : [
          shape("polyline", {
            points: points.map((point) => `${point.x},${point.y}`).join(" "),
            "stroke-dasharray": DASHES[order],
          }),
          points.map((point) =>
            shape("circle", { cx: point.x, cy: point.y, r: 2.5, class: points.length > 60 && "faint" }, point.title),
          ),
        ];
    return shape("g", { class: `series-${order}` }, drawn);
  });

  const keys = series.map(({ name }, order) => {
    const sample = isBar
      ? shape("rect", { width: 28, height: 12, fill: `url(#hatch-${order})` })
      : shape("polyline", { points: "0,6 28,6", "stroke-dasharray": DASHES[order] });
    return element(
      "span",
      { class: "badge" },
      shape("svg", { class: `series-${order}`, width: 28, height: 12, "aria-hidden": "true" }, sample),
      name,
    );
  });
  const frame = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    role: "img",
    "aria-label": `A ${kind} chart along ${along.name}. The table has its values.`,
  };
  const picture = shape(
    "svg",
    frame,
    shape(
      "defs",
      {},
      series.map((_, order) => hatching(order)),
    ),
    rules,
    labels,
    marks,
  );
  return element(
    "figure",
    { class: "chart" },
    element("figcaption", { class: "legend" }, keys),
    picture,
    caveats.map(remark),
  );
}
