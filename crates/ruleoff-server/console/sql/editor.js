// A text area that completes the names of tables, of the columns of those in the query, and SQL's keywords.
//
// Tab takes a suggestion only while some are shown, and Enter only after an arrow key, so neither changes what it means.

import { element, fill } from "../dom.js";
import { spelledName } from "./schema.js";

const MOST_SUGGESTIONS = 8;
const KEYWORDS =
  "select distinct from where group order having limit join between coalesce count partition union".split(" ");

/** @typedef {{ text: string, detail: string }} Suggestion */

/** @param {string} sql @param {string} word @param {import("./schema.js").Relation[]} relations @returns {Suggestion[]} */
function suggestionsFor(sql, word, relations) {
  const [words, typed] = [new Set(sql.toLowerCase().match(/\w+/g)), word.toLowerCase()];
  const tables = relations.filter(({ name, path }) => name.startsWith(typed) || path.startsWith(typed));
  // In `p.mar`, the alias stays and a column follows it.
  const owner = word.slice(0, word.lastIndexOf(".") + 1);
  const columns = relations.filter(({ name }) => words.has(name)).flatMap(({ columns }) => columns);
  const others = [
    ...columns.map(({ name, type }) => ({ text: owner + spelledName(name), detail: type })),
    ...KEYWORDS.map((text) => ({ text, detail: "" })),
  ].filter(({ text }) => text.toLowerCase().startsWith(typed) && !(owner && tables.length));
  const all = [...others, ...tables.map(({ path }) => ({ text: path, detail: "table" }))];
  if (all.some(({ text }) => text.toLowerCase() === typed)) return [];
  return [...new Map(all.map((one) => [one.text, one])).values()].slice(0, MOST_SUGGESTIONS);
}

/** @param {string} text @param {string} placeholder @param {() => import("./schema.js").Relation[]} relations */
export function sqlEditor(text, placeholder, relations) {
  const list = element("div", {
    id: "suggestions",
    class: "suggestions",
    role: "listbox",
    "aria-label": "Suggestions",
  });
  const attributes = {
    class: "editor",
    rows: 6,
    spellcheck: "false",
    autocapitalize: "none",
    placeholder,
    "data-first": true,
  };
  const area = element(
    "textarea",
    { ...attributes, "aria-label": "Query", "aria-autocomplete": "list", "aria-controls": list.id },
    text,
  );
  /** @type {Suggestion[]} */
  let shown = [];
  let [chosen, wasMoved] = [0, false];
  const wordAtCaret = () => /[\w.]*$/.exec(area.value.slice(0, area.selectionEnd).slice(-200))?.[0] ?? "";

  function draw() {
    const option = (/** @type {Suggestion} */ { text, detail }, /** @type {number} */ index) => {
      const onmousedown = (/** @type {Event} */ event) => {
        event.preventDefault();
        accept(index);
      };
      const attributes = {
        id: `suggestion-${index}`,
        role: "option",
        "aria-selected": String(index === chosen),
        onmousedown,
      };
      return element(
        "span",
        attributes,
        element("code", {}, text),
        detail && element("span", { class: "muted" }, ` ${detail}`),
      );
    };
    fill(list, shown.map(option));
    if (shown.length) area.setAttribute("aria-activedescendant", `suggestion-${chosen}`);
    else area.removeAttribute("aria-activedescendant");
  }

  /** @param {Suggestion[]} suggestions */
  function offer(suggestions) {
    [shown, chosen, wasMoved] = [suggestions, 0, false];
    draw();
  }

  /** @param {string} text @param {number} [replacing] So many characters before the caret. */
  function insert(text, replacing = 0) {
    area.focus();
    area.setSelectionRange(area.selectionEnd - replacing, area.selectionEnd);
    // Unlike setting the value, this can be undone.
    if (!document.execCommand("insertText", false, text)) {
      area.setRangeText(text, area.selectionStart, area.selectionEnd, "end");
      area.dispatchEvent(new Event("input", { bubbles: true }));
    }
    offer([]);
  }

  /** @param {number} index */
  const accept = (index) => insert(shown[index].text, wordAtCaret().length);

  area.oninput = () => {
    const [word, isInText] = [wordAtCaret(), area.value.slice(0, area.selectionEnd).split("'").length % 2 === 0];
    offer(word.length > 1 && !isInText ? suggestionsFor(area.value, word, relations()) : []);
  };
  area.onblur = area.onclick = () => offer([]);
  area.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: shown.length - 1 }[event.key];
    if (event.key === " " && event.ctrlKey) offer(suggestionsFor(area.value, wordAtCaret(), relations()));
    else if (!shown.length) return;
    else if (event.ctrlKey || event.metaKey || event.shiftKey) return offer([]);
    else if (event.key === "Tab" || (event.key === "Enter" && wasMoved)) accept(chosen);
    else if (step !== undefined) {
      [chosen, wasMoved] = [(chosen + step) % shown.length, true];
      draw();
    } else return offer([]);
    event.preventDefault();
  };
  return { node: element("div", {}, area, list), area, insert };
}
