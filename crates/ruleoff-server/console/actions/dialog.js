// Asks before a command runs, says which cells it covers, and shows how it went.

import { announceChange, post } from "../api.js";
import { afterTyping, button, choice, field, notice, refusal, ticked } from "../controls.js";
import { element, fill } from "../dom.js";
import { counted, grouped, listed, span } from "../words.js";
import { COMMANDS } from "./commands.js";

/** @param {BuildReport} report */
function forecast({ estimate }) {
  if (!estimate?.cells) return "As things stand, there is nothing to compute.";
  const models = Object.entries(estimate.cells_by_model).map(([model, cells]) => `${grouped(cells)} of ${model}`);
  return `As things stand, that is ${counted(estimate.cells, "cell")}${estimate.date_range ? `, ${span(estimate.date_range)}` : ""}: ${listed(models, 8)}.`;
}

/** @param {{proposal_id: number, summary: string}} report */
function proposed({ proposal_id, summary }) {
  return notice("plain", `Proposal ${proposal_id}: to ${summary}. Nothing changes until another author approves it.`);
}

/** @param {import("./commands.js").Command} command @param {Session} session @param {Offer} offer */
function ask(command, session, offer) {
  const dialog = element("dialog", { "aria-label": command.label });
  const isClose = command.name === "close";
  const funds = choice(offer.funds.map(({ label }, index) => [String(index), label]));
  const model = choice([["", "All models"], ...session.models.map(({ name }) => name)], offer.model);
  const from = element("input", { type: "date", value: offer.from });
  const to = element("input", { type: "date", value: offer.to, required: isClose });
  const asIs = element("input", { type: "checkbox" });
  const reason = element("textarea", { rows: 2, placeholder: `On the record, under the name ${session.user}` });
  const [covers, estimate, outcome] = [
    element("p"),
    element("p", { class: "hint" }),
    element("div", { class: "stack", role: "status" }),
  ];
  const [go, leave] = [element("button", { class: "primary" }, command.label), button("Cancel", () => dialog.close())];
  const scope = () => ({
    entities: offer.funds[funds.selectedIndex].entities,
    model: model.value,
    from: from.value,
    to: to.value,
  });
  let latest = 0;

  const predict = afterTyping(async () => {
    if (!dialog.open || inputs.disabled) return;
    const turn = latest;
    const trial = {
      ...command.request(scope()),
      dry_run: true,
      reason: command.reason === "required" ? "dry run" : null,
    };
    const text = await post(command.name, trial).then(forecast, (fault) => fault.message);
    if (turn === latest) estimate.textContent = text;
  });

  function describe() {
    latest++;
    covers.textContent = command.covers(scope());
    reason.required = command.reason === "required" || asIs.checked;
    if (!command.hasDryRun) return;
    estimate.textContent = "Counting the cells…";
    predict();
  }

  /** @param {Event} event */
  async function run(event) {
    event.preventDefault();
    inputs.disabled = go.disabled = true;
    leave.textContent = "Hide";
    fill(outcome, notice("plain", "Working. It goes on if you leave."));
    try {
      const request = {
        ...command.request(scope()),
        reason: reason.value || null,
        ...(isClose && { as_is: asIs.checked }),
      };
      const report = await post(command.name, request);
      fill(outcome, report.needs_approval ? proposed(report) : command.tell(report));
      inputs.hidden = go.hidden = estimate.hidden = true;
      leave.textContent = "Done";
      leave.focus();
    } catch (fault) {
      fill(outcome, refusal(fault));
      inputs.disabled = go.disabled = false;
      leave.textContent = "Cancel";
      go.focus();
    }
    announceChange();
    // A failure must not go unseen because the dialog was hidden.
    if (!dialog.open && document.querySelector("nav")) present();
  }

  function present() {
    document.body.append(dialog);
    dialog.showModal();
  }

  const narrowing = isClose ? [field("Through", to)] : [field("Model", model), field("From", from), field("To", to)];
  const inputs = element(
    "fieldset",
    { class: "stack" },
    element("div", { class: "fields", onchange: describe }, field("Funds", funds), narrowing),
    isClose && ticked("Close cells that are not fresh or fail a check, as they stand", asIs),
    command.reason !== "none" && field("Reason", reason),
  );
  asIs.onchange = describe;
  const parts = [
    element("h2", {}, command.label),
    inputs,
    element("div", { class: "covers" }, covers, estimate),
    outcome,
  ];
  const form = element(
    "form",
    { class: "stack", onsubmit: run },
    parts,
    element("footer", { class: "tools" }, leave, go),
  );
  dialog.append(form);
  dialog.onclose = () => dialog.remove();
  present();
  describe();
  if (reason.required) reason.focus();
}

/**
 * A button for each command that the user may use.
 * @param {Session} session @param {() => Offer} offer @param {() => string} through The date that a closing suggests.
 */
export function actionButtons(session, offer, through) {
  return COMMANDS.filter(({ name }) => session.commands.includes(name)).map((command) => {
    const open = () => ask(command, session, command.name === "close" ? { ...offer(), to: through() } : offer());
    return button(`${command.label}…`, open, command.name === "build" ? "primary" : "");
  });
}
