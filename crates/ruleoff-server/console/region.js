// A part of a page that follows the store. It is drawn again only when its data has changed, and then keeps its
// scrolling and its focus. Inputs stay outside regions, so typed text is never touched.

import { button, refusal, remark } from "./controls.js";
import { element, fill } from "./dom.js";

/** @param {HTMLElement} node @param {Child} content */
function redraw(node, content) {
  const scrollers = () => [node, ...node.querySelectorAll(".scroll")];
  const stops = () => [...node.querySelectorAll("a, button, summary, [tabindex]")];
  const places = scrollers().map(({ scrollLeft, scrollTop }) => [scrollLeft, scrollTop]);
  const focused = document.activeElement;
  const position = stops().findIndex((stop) => stop === focused);
  fill(node, content);
  scrollers().forEach((scroller, index) => places[index] && scroller.scrollTo(places[index][0], places[index][1]));
  if (position < 0) return;
  const href = focused?.getAttribute("href");
  const heir = stops().find((stop) => href && stop.getAttribute("href") === href) ?? stops()[position];
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @template Data @param {() => Promise<Data>} read @param {(data: Data) => Child} draw @param {string} [look] */
export function region(read, draw, look = "") {
  const node = element("div", { class: `region ${look}` }, remark("Loading…"));
  let latest = 0;
  /** @type {string | null} */
  let drawn = null;

  async function refresh() {
    const turn = ++latest;
    node.ariaBusy = "true";
    try {
      const data = await read();
      const print = JSON.stringify(data);
      if (turn !== latest) return;
      if (print !== drawn) redraw(node, draw(data));
      drawn = print;
    } catch (fault) {
      if (turn !== latest) return;
      drawn = null;
      fill(node, refusal(fault), element("p", { class: "remark" }, button("Try again", refresh)));
    }
    node.ariaBusy = "false";
  }

  return { node, refresh };
}
