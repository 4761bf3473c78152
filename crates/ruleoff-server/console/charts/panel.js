// A result's chart with its choices. It is drawn again when the room for it changes.

import { afterTyping, choice, field, refusal, remark, ticked } from "../controls.js";
import { element, fill } from "../dom.js";
import { chart } from "./chart.js";
import { plotOf, usualAxis } from "./series.js";

const KINDS = [
  ["", "No chart"],
  ["line", "Line chart"],
  ["bar", "Bar chart"],
];

/** @param {URLSearchParams} state @param {() => void} note Is told of each choice. */
export function chartPanel(state, note) {
  const kind = Object.assign(choice(KINDS, state.get("chart")), { ariaLabel: "Chart" });
  const zero = element("input", { type: "checkbox", checked: state.has("zero") });
  const [tools, room] = [element("div", { class: "tools inline" }), element("div")];
  const node = element("div", { class: "chart stack", hidden: true }, tools, room);
  const wanted = { along: state.get("along") ?? "", values: state.get("values") ?? "" };
  /** @type {Rows | null} */
  let result = null;
  let [latest, width] = [0, 0];

  async function draw() {
    const turn = ++latest;
    node.hidden = !result || !kind.value;
    if (!result || node.hidden) return fill(room);
    const { columns } = result;
    const named = columns.findIndex(({ name }) => name === wanted.along);
    const x = named < 0 ? usualAxis(columns) : named;
    const only = columns.some(({ name }, index) => name === wanted.values && index !== x) ? wanted.values : "";
    const plot = plotOf(result, x, only, kind.value === "bar");
    if (!plot) return fill(room, remark("A chart needs a column of numbers, and another to put them along."));
    width = room.clientWidth;
    const drawn = await chart(plot, kind.value, width, zero.checked).catch(refusal);
    if (turn === latest) fill(room, drawn);
  }

  function redraw() {
    note();
    draw();
  }

  /** @param {Rows | null} shown */
  function show(shown) {
    result = shown;
    const columns = shown?.columns ?? [];
    const along = choice(
      columns.map(({ name }) => name),
      columns.some(({ name }) => name === wanted.along) ? wanted.along : columns[usualAxis(columns)]?.name,
    );
    const values = choice(
      [["", "All numbers"], ...columns.filter(({ kind }) => kind === "number").map(({ name }) => name)],
      wanted.values,
    );
    along.onchange = values.onchange = () => {
      Object.assign(wanted, { along: along.value, values: values.value });
      redraw();
    };
    fill(tools, field("Along", along), field("Values", values), ticked("From zero", zero));
    draw();
  }

  kind.onchange = zero.onchange = redraw;
  new ResizeObserver(afterTyping(() => room.clientWidth && room.clientWidth !== width && draw())).observe(room);
  return { node, kind, show, state: () => ({ chart: kind.value, zero: zero.checked, ...wanted }) };
}
