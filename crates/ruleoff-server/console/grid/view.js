// The grid of funds by dates. The browser scrolls an empty sheet of its full size, under a canvas that stays put.

import { element, fill } from "../dom.js";
import { icon, markOf } from "../marks.js";
import { HEAD, ROW, painter } from "./painter.js";

/** @typedef {import("./painter.js").Place} Place */
/** @typedef {{ entity: string, date: string }} Spot */

const NEEDS_ATTENTION = /[csmx]/i;

/** @param {string} states */
export const needsAttention = (states) => NEEDS_ATTENTION.test(states);

/** @param {number} value @param {number} least @param {number} most */
const within = (value, least, most) => Math.max(least, Math.min(value, most));

/** @param {Spot} start Where the cursor is at first. @param {(spot: Spot) => void} open */
export function gridView(start, open) {
  const canvas = element("canvas");
  const sheet = element("div", { class: "sheet" }, canvas);
  const label =
    "Funds by dates. The arrow keys move, N goes to the next cell that needs attention, and Enter opens it.";
  const node = element(
    "div",
    { class: "grid", tabindex: 0, role: "application", "aria-label": label, "data-first": true },
    sheet,
  );
  const description = element("p", { class: "description", role: "status" });
  const { paint, widthOf, forgetColours } = painter(canvas);
  /** @type {import("./painter.js").Scene} */
  const scene = { dates: [], lines: [], side: 96, pitch: 22, cursor: { row: 0, column: 0 }, hasFocus: false };
  let spot = start;

  function draw() {
    scene.hasFocus = document.activeElement === node;
    if (node.isConnected && scene.dates.length)
      paint(scene, Math.max(0, Math.round(node.scrollLeft)), Math.max(0, Math.round(node.scrollTop)));
  }

  function layOut() {
    scene.pitch = within(Math.floor((node.clientWidth - scene.side - 6) / scene.dates.length), 22, 48);
    sheet.style.width = `${scene.side + scene.dates.length * scene.pitch + 6}px`;
    sheet.style.height = `${HEAD + scene.lines.length * ROW + 2}px`;
    const [width, height] = [node.clientWidth, node.clientHeight];
    Object.assign(canvas, {
      width: Math.round(width * devicePixelRatio),
      height: Math.round(height * devicePixelRatio),
    });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    canvas.hidden = !scene.dates.length;
    draw();
  }

  /** @param {Place} place */
  function told({ row, column }) {
    const { entity, states } = scene.lines[row];
    const mark = markOf(states[column]);
    const closed = mark && mark.letter !== states[column] ? ", closed" : "";
    return `${entity} on ${scene.dates[column]}: ${mark?.label ?? "no cell"}${closed}`;
  }

  function describe() {
    if (!scene.lines.length) return fill(description, "No fund to show.");
    const [mark, text] = [markOf(scene.lines[scene.cursor.row].states[scene.cursor.column]), told(scene.cursor)];
    if (description.textContent !== text) fill(description, mark && icon(mark.name), text);
  }

  /** @param {Place} place */
  function moveTo(place) {
    const [row, column] = [
      within(place.row, 0, scene.lines.length - 1),
      within(place.column, 0, scene.dates.length - 1),
    ];
    scene.cursor = { row, column };
    spot = { entity: scene.lines[row].entity, date: scene.dates[column] };
    const [x, y] = [column * scene.pitch, row * ROW];
    node.scrollLeft = within(node.scrollLeft, x + scene.pitch + 6 + scene.side - node.clientWidth, x);
    node.scrollTop = within(node.scrollTop, y + ROW + 2 + HEAD - node.clientHeight, y);
    describe();
    draw();
  }

  /** In reading order, and round again. @param {number} step */
  function nextTrouble(step) {
    const [across, all] = [scene.dates.length, scene.dates.length * scene.lines.length];
    for (let gone = 1; gone <= all; gone++) {
      const index = (scene.cursor.row * across + scene.cursor.column + gone * step + all) % all;
      const [row, column] = [Math.floor(index / across), index % across];
      if (needsAttention(scene.lines[row].states[column])) return { row, column };
    }
    return scene.cursor;
  }

  node.addEventListener("keydown", (event) => {
    if (!scene.lines.length || event.altKey || event.metaKey) return;
    if (event.key === "Enter") return open(spot);
    const { row, column } = scene.cursor;
    const screen = Math.floor((node.clientHeight - HEAD) / ROW);
    /** @type {Record<string, Place | undefined>} */
    const moves = {
      ArrowLeft: { row, column: column - 1 },
      ArrowRight: { row, column: column + 1 },
      ArrowUp: { row: row - 1, column },
      ArrowDown: { row: row + 1, column },
      PageUp: { row: row - screen, column },
      PageDown: { row: row + screen, column },
      Home: { row: event.ctrlKey ? 0 : row, column: 0 },
      End: { row: event.ctrlKey ? Infinity : row, column: Infinity },
    };
    const place =
      event.key.toLowerCase() === "n" && !event.ctrlKey ? nextTrouble(event.shiftKey ? -1 : 1) : moves[event.key];
    if (!place) return;
    event.preventDefault();
    moveTo(place);
  });

  /** @param {MouseEvent} event */
  function under({ offsetX, offsetY }) {
    const row = Math.floor((offsetY - HEAD + node.scrollTop) / ROW);
    const column = Math.floor((offsetX - scene.side + node.scrollLeft) / scene.pitch);
    return (
      offsetX >= scene.side &&
      offsetY >= HEAD &&
      row < scene.lines.length &&
      column < scene.dates.length && { row, column }
    );
  }

  canvas.addEventListener("mousemove", (event) => {
    const place = under(event);
    canvas.title = place ? told(place) : "";
    canvas.style.cursor = place ? "pointer" : "";
  });
  canvas.addEventListener("click", (event) => {
    const place = under(event);
    if (!place) return;
    moveTo(place);
    open(spot);
  });
  canvas.addEventListener("ruleoff-theme", () => {
    forgetColours();
    draw();
  });
  for (const type of ["scroll", "focus", "blur"]) node.addEventListener(type, draw);
  new ResizeObserver(layOut).observe(node);

  return {
    node,
    description,
    spot: () => (scene.lines.length ? spot : null),
    /** @param {string[]} dates @param {import("./painter.js").Line[]} lines */
    show(dates, lines) {
      // A refresh leaves the scrolling alone, but a view of the latest date takes in a newer one.
      const isAtEnd = node.scrollLeft + node.clientWidth >= node.scrollWidth - 1;
      const isNew = !scene.dates.some((date) => date === dates[dates.length >> 1]);
      // It never narrows, so the columns stay put while a filter is typed.
      const side = within(widthOf(lines.map(({ entity }) => entity)) + 24, scene.side, 240);
      Object.assign(scene, { dates, lines, side });
      const [row, column] = [lines.findIndex(({ entity }) => entity === spot.entity), dates.indexOf(spot.date)];
      scene.cursor = { row: Math.max(row, 0), column: column < 0 ? dates.length - 1 : column };
      layOut();
      if (lines.length) spot = { entity: lines[scene.cursor.row].entity, date: dates[scene.cursor.column] };
      if (isNew || isAtEnd) node.scrollLeft = node.scrollWidth;
      if (isNew && lines.length) moveTo(scene.cursor);
      describe();
    },
  };
}
