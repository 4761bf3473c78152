// What surrounds every page.

import { announceChange, send, token } from "./api.js";
import { button } from "./controls.js";
import { element, fill } from "./dom.js";
import { link } from "./route.js";
import { themeButton } from "./theme.js";

export function brand() {
  return element("span", { class: "brand" }, element("img", { src: "icon.svg", alt: "" }), "Ruleoff");
}

async function logOut() {
  // The token goes even if the server cannot be told.
  await send("POST", "logout").catch(() => null);
  token.drop();
  announceChange();
}

/** @param {Session} session @param {{ name: string, label: string }[]} places */
export function frame(session, places) {
  const links = places.map(({ name, label }) => element("a", { href: link(name) }, label));
  const pulse = element("span", { class: "pulse" });
  const main = element("main", { tabindex: -1 });
  const user = element("span", { class: "user" }, session.user, element("span", { class: "tag" }, session.role));
  const tools = element("div", { class: "tools" }, pulse, user, themeButton(), button("Log out", logOut, "quiet"));
  const skip = button("Skip to the page", () => main.focus(), "skip");
  fill(
    document.body,
    element("header", { class: "top" }, skip, brand(), element("nav", { "aria-label": "Pages" }, links), tools),
    main,
  );

  return {
    /** @param {string} place @param {Page} page */
    show(place, page) {
      links.forEach((anchor, index) => (anchor.ariaCurrent = places[index].name === place ? "page" : null));
      document.title = `${page.title} · Ruleoff`;
      fill(main, page.node);
      main.scrollTo(0, 0);
      const first = main.querySelector("[data-first]");
      (first instanceof HTMLElement ? first : main).focus({ preventScroll: true });
    },
    /** @param {number | null} commit Null, while the server does not answer. */
    beat(commit) {
      pulse.classList.toggle("lost", commit === null);
      pulse.role = commit === null ? "alert" : null;
      const text = commit === null ? "No answer from the server: this may be out of date" : `commit ${commit}`;
      if (pulse.textContent !== text) pulse.textContent = text;
    },
  };
}
