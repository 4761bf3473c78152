// Paints the part of the grid that is in view, so a frame costs the same for ten funds as for ten thousand.

import { MARKS } from "../marks.js";

export const ROW = 22;
export const HEAD = 44;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

/** @typedef {{ entity: string, states: string, closedThrough: string }} Line */
/** @typedef {{ row: number, column: number }} Place */
/**
 * @typedef {object} Scene
 * @property {string[]} dates
 * @property {Line[]} lines
 * @property {number} side The width of the funds' names.
 * @property {number} pitch The width of a date.
 * @property {Place} cursor
 * @property {boolean} hasFocus
 */

/** @param {HTMLCanvasElement} canvas */
export function painter(canvas) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  /** @type {Map<string, string>} */
  const colours = new Map();
  /** @type {Map<string, HTMLCanvasElement>} */
  const tiles = new Map();

  /** The browser resolves light and dark only in a property that takes a colour. @param {string} name */
  function colour(name) {
    if (!colours.has(name)) {
      canvas.style.color = `var(--${name})`;
      colours.set(name, getComputedStyle(canvas).color);
    }
    return colours.get(name) ?? "";
  }

  /** Copying a tile is far cheaper than stroking its path again. @param {string} letter @param {number} pitch */
  function tile(letter, pitch) {
    const key = `${letter} ${pitch} ${devicePixelRatio}`;
    const known = tiles.get(key);
    if (known) return known;
    const made = document.createElement("canvas");
    [made.width, made.height] = [Math.round(pitch * devicePixelRatio), Math.round(ROW * devicePixelRatio)];
    const brush = /** @type {CanvasRenderingContext2D} */ (made.getContext("2d"));
    const mark = MARKS.find((mark) => mark.letter === letter.toLowerCase()) ?? MARKS[0];
    const name = letter === "O" ? "settled" : mark.name;
    brush.scale(devicePixelRatio, devicePixelRatio);
    brush.fillStyle = colour(`${name}-fill`);
    brush.roundRect(1, 1, pitch - 2, ROW - 2, 3);
    brush.fill();
    brush.translate(pitch / 2 - 8, ROW / 2 - 8);
    Object.assign(brush, { strokeStyle: colour(`${name}-ink`), lineWidth: 1.6, lineCap: "round", lineJoin: "round" });
    brush.stroke(new Path2D(mark.path));
    tiles.set(key, made);
    return made;
  }

  /** @param {string} name @param {number} x @param {number} y @param {number} width @param {number} height */
  function box(name, x, y, width, height) {
    pen.fillStyle = colour(name);
    pen.fillRect(x, y, width, height);
  }

  /** @param {string} text @param {number} room */
  function fitted(text, room) {
    if (pen.measureText(text).width <= room) return text;
    let kept = text.slice(0, 60);
    while (kept && pen.measureText(`${kept}…`).width > room) kept = kept.slice(0, -1);
    return `${kept}…`;
  }

  /** @param {Scene} scene @param {number} left @param {number} top */
  function paint({ dates, lines, side, pitch, cursor, hasFocus }, left, top) {
    const [width, height] = [canvas.width / devicePixelRatio, canvas.height / devicePixelRatio];
    const x = (/** @type {number} */ column) => side + column * pitch - left;
    const y = (/** @type {number} */ row) => HEAD + row * ROW - top;
    const [firstRow, endRow] = [Math.floor(top / ROW), Math.min(lines.length, Math.ceil((top + height - HEAD) / ROW))];
    const [first, end] = [Math.floor(left / pitch), Math.min(dates.length, Math.ceil((left + width - side) / pitch))];
    const family = getComputedStyle(canvas).fontFamily;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.textBaseline = "middle";
    box("surface", 0, 0, width, height);

    for (let row = firstRow; row < endRow; row++) {
      const { states, closedThrough } = lines[row];
      for (let column = first; column < end; column++) {
        if (states[column] !== ".") pen.drawImage(tile(states[column], pitch), x(column), y(row), pitch, ROW);
      }
      // The bookkeeper's double line.
      const closed = dates.findLastIndex((date) => date <= closedThrough) + 1;
      if (closed) {
        box("rule", x(closed) - 2, y(row), 4, ROW);
        box("surface", x(closed) - 1, y(row), 2, ROW);
      }
    }
    if (lines.length) {
      Object.assign(pen, { strokeStyle: colour(hasFocus ? "accent" : "muted"), lineWidth: 2 });
      pen.strokeRect(x(cursor.column), y(cursor.row), pitch, ROW);
    }

    box("surface", 0, 0, side, height);
    Object.assign(pen, { font: `12px ${family}`, textAlign: "left" });
    for (let row = firstRow; row < endRow; row++) {
      if (row === cursor.row) box("chosen", 0, y(row), side - 1, ROW);
      pen.fillStyle = colour("text");
      pen.fillText(fitted(lines[row].entity, side - 20), 12, y(row) + ROW / 2 + 1);
    }

    box("sunken", 0, 0, width, HEAD - 1);
    Object.assign(pen, { font: `11px ${family}`, textAlign: "center" });
    for (let column = first; column < end; column++) {
      if (column === cursor.column) box("chosen", x(column), 23, pitch, HEAD - 24);
      pen.fillStyle = colour(column === cursor.column ? "text" : "muted");
      pen.fillText(String(Number(dates[column].slice(8))), x(column) + pitch / 2, 34);
    }
    Object.assign(pen, { font: `600 12px ${family}`, textAlign: "left" });
    for (let column = first; column < end; column++) {
      const [year, month] = dates[column].split("-");
      if (column > first && dates[column - 1].startsWith(`${year}-${month}`)) continue;
      // The first month's name stays in view.
      const start = Math.max(x(column), side);
      box("sunken", start, 0, width, 23);
      box("line", start - 1, 0, 1, HEAD);
      pen.fillStyle = colour("text");
      const name = MONTHS[Number(month) - 1];
      const room = Math.min(x(dates.findLastIndex((date) => date.startsWith(`${year}-${month}`)) + 1), width) - start;
      // Month ends have a column for each month, and there the year stands for January.
      if (room > 72) pen.fillText(`${name} ${year}`, start + 6, 13);
      else if (room > 12)
        pen.fillText(month === "01" ? year : name, start + (room > 36 ? 6 : 1), 13, Math.max(room, pitch) - 3);
    }
    box("sunken", 0, 0, side, HEAD - 1);
    pen.fillStyle = colour("muted");
    pen.fillText("Fund", 12, 33);
    box("line", 0, HEAD - 1, width, 1);
    box("line", side - 1, 0, 1, height);
  }

  return {
    paint,
    /** Of the widest. @param {string[]} names */
    widthOf(names) {
      pen.font = `12px ${getComputedStyle(canvas).fontFamily}`;
      return Math.ceil(names.reduce((most, name) => Math.max(most, pen.measureText(name).width), 0));
    },
    forgetColours() {
      colours.clear();
      tiles.clear();
    },
  };
}
