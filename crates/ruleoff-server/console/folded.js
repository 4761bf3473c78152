import { element } from "./dom.js";

/**
 * A part that opens and shuts. Its content is made when it is first opened, so there may be hundreds.
 * @param {Child} title @param {boolean} open @param {() => Child} content
 */
export function folded(title, open, content) {
  const node = element("details", { class: "folded", open }, element("summary", {}, title));
  const make = () => node.childElementCount === 1 && node.append(element("div", { class: "stack" }, content()));
  if (open) make();
  else node.addEventListener("toggle", make);
  return node;
}
