import { announceChange, post, token } from "../api.js";
import { field, notice, refusal } from "../controls.js";
import { element, fill } from "../dom.js";
import { brand } from "../frame.js";

/** It leaves the URL alone, so a shared link opens after it. */
export function showLogin() {
  if (document.getElementById("login")) return;
  const user = element("input", { autocomplete: "username", autocapitalize: "none", required: true });
  const password = element("input", { type: "password", autocomplete: "current-password", required: true });
  const lapse = "Your login has ended. Log in again, and you will be back on the same page.";
  const outcome = element("div", {}, token.hasLapsed && notice("plain", lapse));

  /** @param {Event} event */
  async function logIn(event) {
    event.preventDefault();
    fill(outcome);
    try {
      const login = await post("login", { user: user.value, password: password.value });
      token.set(login.token, login.seconds);
      announceChange();
    } catch (fault) {
      fill(outcome, refusal(fault));
      password.select();
    }
  }

  const parts = [
    field("User", user),
    field("Password", password),
    outcome,
    element("button", { class: "primary" }, "Log in"),
  ];
  const form = element("form", { id: "login", class: "card", onsubmit: logIn }, element("h1", {}, brand()), parts);
  document.title = "Log in · Ruleoff";
  fill(document.body, element("main", { class: "login" }, form));
  user.focus();
}
