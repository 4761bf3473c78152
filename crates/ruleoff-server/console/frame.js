// What surrounds every page.

import { announceChange, send, token } from "./api.js";
import { button, notice, refusal } from "./controls.js";
import { element, fill } from "./dom.js";
import { link } from "./route.js";
import { themeButton } from "./theme.js";
import { counted } from "./words.js";

const WARNING_MINUTES = 10;

export function brand() {
  return element("span", { class: "brand" }, element("img", { src: "icon.svg", alt: "" }), "Ruleoff");
}

async function logOut() {
  // The token goes even if the server cannot be told.
  const told = send("POST", "logout").catch(() => null);
  token.drop();
  await told;
  announceChange();
}

/** In place of the console, while the server cannot open it. @param {import("./api.js").Refusal} fault */
export function showFault(fault) {
  if (document.getElementById("fault")?.dataset.message === fault.message) return;
  const tools = element(
    "div",
    { class: "tools" },
    button("Try again", announceChange, "primary"),
    button("Log out", logOut),
  );
  const parts = [
    element("h1", {}, brand()),
    refusal(fault),
    element("p", {}, "The console opens by itself once this is mended."),
    tools,
  ];
  fill(
    document.body,
    element(
      "main",
      { class: "login" },
      element("div", { id: "fault", class: "card fault", "data-message": fault.message }, parts),
    ),
  );
}

/** @param {Session} session @param {{ name: string, label: string }[]} places */
export function frame(session, places) {
  const links = places.map(({ name, label }) => element("a", { href: link(name) }, label));
  const pulse = element("span", { class: "pulse" });
  const banner = element("div", { class: "banner" });
  const main = element("main", { tabindex: -1 });
  const user = element("span", { class: "user" }, session.user, element("span", { class: "tag" }, session.role));
  const tools = element("div", { class: "tools" }, pulse, user, themeButton(), button("Log out", logOut, "quiet"));
  const skip = button("Skip to the page", () => main.focus(), "skip");
  fill(
    document.body,
    element("header", { class: "top" }, skip, brand(), element("nav", { "aria-label": "Pages" }, links), tools),
    banner,
    main,
  );
  let announced = "";

  /** @param {string} text @param {() => Child} draw */
  function announce(text, draw) {
    if (text !== announced) fill(banner, text && draw());
    announced = text;
  }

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
    /** @param {number} commit */
    beat(commit) {
      pulse.classList.remove("lost");
      pulse.textContent = `commit ${commit}`;
      const minutes = Math.max(1, Math.ceil(token.minutesLeft()));
      const ending = minutes <= WARNING_MINUTES ? `Your login ends within ${counted(minutes, "minute")}. ` : "";
      announce(ending, () => notice("plain", ending, button("Log in again", logOut)));
    },
    /** @param {import("./api.js").Refusal} fault Why the console cannot follow the store. */
    falter(fault) {
      pulse.classList.add("lost");
      pulse.textContent = "This may be out of date";
      announce(fault.message, () => refusal(fault));
    },
  };
}
