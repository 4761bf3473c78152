import { element } from "./dom.js";
import { inConsoleWords } from "./hints.js";

let fields = 0;

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  control.id ||= `field-${++fields}`;
  return element("div", { class: "field" }, element("label", { for: control.id }, label), control);
}

/** @param {string} label @param {HTMLInputElement} box */
export function ticked(label, box) {
  return element("label", { class: "tick" }, box, label);
}

/** @param {(string | string[])[]} options Values, or pairs of a value and its label. @param {string | null} [chosen] */
export function choice(options, chosen) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return element(
    "select",
    {},
    pairs.map(([value, label]) => element("option", { value, selected: value === chosen }, label)),
  );
}

/** @param {string} label @param {() => unknown} onclick @param {string} [look] */
export function button(label, onclick, look) {
  return element("button", { type: "button", class: look, onclick }, label);
}

/** @param {string} title @param {Child[]} tools */
export function heading(title, ...tools) {
  return element("header", { class: "heading" }, element("h1", {}, title), element("div", { class: "tools" }, tools));
}

/** @param {Child} title @param {Child} tools @param {Child[]} body */
export function card(title, tools, ...body) {
  const top = element("header", {}, element("h2", {}, title), element("div", { class: "tools" }, tools));
  return element("section", { class: "card" }, top, body);
}

/** @param {"good" | "warning" | "bad" | "plain"} tone @param {Child[]} body */
export function notice(tone, ...body) {
  return element("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : null }, element("div", {}, body));
}

/** @param {string} text */
export function remark(text) {
  return element("p", { class: "remark" }, text);
}

/** @param {unknown} fault */
export function refusal(fault) {
  const { message, hint } = /** @type {{ message: string, hint?: Value }} */ (fault);
  return notice(
    "bad",
    element("p", {}, message),
    hint && element("p", { class: "hint" }, `Hint: ${inConsoleWords(hint)}`),
  );
}

/** Waits for a pause in the typing. @param {() => unknown} act */
export function afterTyping(act) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(act, 200);
  };
}
