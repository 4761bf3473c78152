// Shows a command's dry run, and then runs just that.
//
// The button sends the very request whose dry run is in view, tied to the commit that the dry run looked at. Any edit takes
// the button away until the next dry run has come.

import { announceChange, post } from "../api.js";
import { afterTyping, button, field, notice, refusal, remark } from "../controls.js";
import { element, fill } from "../dom.js";

/**
 * @typedef {object} Look What a command would do.
 * @property {Child} content
 * @property {object | null} request That does it. Null, if it cannot be done or there is nothing to do.
 * @property {boolean} [isProposal]
 */

/**
 * @typedef {object} Command
 * @property {string} name Of the API's request.
 * @property {string} label
 * @property {string} [title]
 * @property {Child} inputs
 * @property {() => "none" | "optional" | "required"} reason
 * @property {() => Promise<Look>} look
 * @property {(report: any) => Child} tell
 */

/** @param {string} label @param {unknown} fault */
function failed(label, fault) {
  const { status, message, hint } = /** @type {import("../api.js").Refusal} */ (fault);
  // With no answer from Ruleoff itself, the command may have landed all the same.
  const isUnknown = [0, 502, 504].includes(status);
  const verdict = isUnknown ? "It is not known whether this was done. Look again to find out." : `${label} failed.`;
  return [element("h3", {}, verdict), refusal({ message, hint })];
}

/** @param {Command} command @param {Session} session */
export function ask(command, session) {
  const title = command.title ?? command.label;
  const dialog = element("dialog", { class: "command", "aria-label": title });
  const reason = element("textarea", { rows: 2, placeholder: `On the record, under the name ${session.user}` });
  const reasonField = field("Reason", reason);
  const preview = element("section", { class: "stack", "aria-label": "Dry run", "aria-live": "polite" });
  const outcome = element("div", { class: "stack", role: "status" });
  const inputs = element("fieldset", { class: "stack", oninput: () => (forget(), lookSoon()) }, command.inputs);
  const go = element("button", { class: "primary" }, command.label);
  const [leave, again] = [button("Cancel", () => dialog.close()), button("Look again", lookAgain)];
  const lookSoon = afterTyping(look);
  let latest = 0;
  /** @type {object | null} */
  let shown = null;

  function forget() {
    latest++;
    shown = null;
    go.disabled = again.hidden = true;
    [reasonField.hidden, reason.required] = [command.reason() === "none", command.reason() === "required"];
    preview.ariaBusy = "true";
    fill(preview, remark("Working out what this would do…"));
    fill(outcome);
  }

  async function look() {
    if (!dialog.open) return;
    const turn = ++latest;
    /** @type {Look & { hasFailed?: boolean }} */
    const seen = await command.look().catch((fault) => ({ content: refusal(fault), request: null, hasFailed: true }));
    if (turn !== latest) return;
    fill(preview, seen.content);
    preview.ariaBusy = "false";
    shown = seen.request;
    [go.disabled, again.hidden] = [!shown, !seen.hasFailed];
    go.textContent = seen.isProposal ? "Propose" : command.label;
  }

  function lookAgain() {
    leave.focus();
    forget();
    return look();
  }

  /** @param {Event} event */
  async function run(event) {
    event.preventDefault();
    if (!shown) return;
    const request = { ...shown, ...(command.reason() !== "none" && { reason: reason.value.trim() || null }) };
    shown = null;
    inputs.disabled = reason.disabled = go.disabled = true;
    leave.textContent = "Hide";
    leave.focus();
    fill(outcome, notice("plain", "Working. It goes on if you leave."));
    try {
      fill(outcome, command.tell(await post(command.name, request)));
      inputs.hidden = reasonField.hidden = preview.hidden = go.hidden = true;
      leave.textContent = "Done";
    } catch (fault) {
      fill(outcome, failed(command.label, fault));
      fill(preview);
      inputs.disabled = reason.disabled = again.hidden = false;
      leave.textContent = "Cancel";
      again.focus();
    }
    announceChange();
    // A failure must not go unseen because the dialog was hidden.
    if (!dialog.open && document.querySelector("nav")) present();
  }

  function present() {
    document.body.append(dialog);
    dialog.showModal();
  }

  const body = element("div", { class: "stack scroll" }, inputs, preview, outcome);
  const footer = element("footer", { class: "tools" }, leave, again, go);
  dialog.append(
    element("form", { class: "stack", onsubmit: run }, element("h2", {}, title), body, reasonField, footer),
  );
  dialog.onclose = () => dialog.open || dialog.remove();
  // A link may lead to the very page that is behind it.
  dialog.addEventListener("click", ({ target, ctrlKey, metaKey }) => {
    if (target instanceof HTMLAnchorElement && !ctrlKey && !metaKey) dialog.close();
  });
  present();
  forget();
  look();
  if (reason.required) reason.focus();
}
