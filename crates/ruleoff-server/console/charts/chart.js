// A line or bar chart. The server draws it, and the legend reads out the exact values at the pointer or the arrow keys.

import { post } from "../api.js";
import { remark } from "../controls.js";
import { element, fill } from "../dom.js";
import { grouped } from "../words.js";

/** @param {import("./series.js").Plot} plot @param {string} kind `line` or `bar`. @param {number} width @param {boolean} from_zero */
export async function chart({ along, places, positions, series, caveats }, kind, width, from_zero) {
  const numbers = series.map(({ values }) =>
    places.map((place) => values.get(place) ?? null).map((value) => (value === null ? null : Number(value))),
  );
  const request = {
    kind,
    width,
    from_zero,
    places: places.map((place, index) => [positions[index], place]),
    series: numbers,
  };
  /** @type {{ svg: string, across: number[] }} */
  const { svg, across } = await post("chart", request);
  const picture = new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  picture.setAttribute("aria-hidden", "true");
  const [legend, cursor] = [
    element("figcaption", { class: "legend", "aria-live": "polite" }),
    element("span", { class: "cursor" }),
  ];
  let at = 0;

  /** @param {number} index */
  function point(index) {
    at = Math.max(0, Math.min(index, places.length - 1));
    cursor.style.left = `${across[at]}px`;
    const keys = series.map(({ name, values }, order) => {
      const value = values.get(places[at]);
      const sample = element("span", { class: `sample ${kind} series-${order}` });
      return element(
        "span",
        { class: "badge" },
        sample,
        `${name} `,
        element("b", {}, value ? grouped(value) : "no value"),
      );
    });
    fill(legend, element("b", {}, places[at]), keys);
  }

  const onpointermove = (/** @type {PointerEvent} */ event) => {
    const distances = across.map((x) => Math.abs(event.clientX - board.getBoundingClientRect().left - x));
    point(distances.indexOf(Math.min(...distances)));
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: Infinity }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    point(next);
  };
  const label = `A ${kind} chart along ${along.name}. The arrow keys read its values.`;
  const attributes = { class: "picture", tabindex: 0, role: "group", "aria-label": label, onkeydown };
  const board = element("div", { ...attributes, onpointermove, onpointerdown: onpointermove }, picture, cursor);
  point(Infinity);
  return element("figure", {}, board, legend, caveats.map(remark));
}
