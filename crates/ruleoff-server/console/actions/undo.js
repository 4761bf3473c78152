// Shows what undoing a load would change, and then does just that or nothing.

import { announceChange, post } from "../api.js";
import { button, field, notice, refusal, remark, ticked } from "../controls.js";
import { element, fill } from "../dom.js";
import { faultInFormWords } from "../hints.js";
import { countsTable, remarks } from "../loads/report.js";
import { forgetUpload } from "./upload.js";

const AFTERWARDS = "Cells that read these rows become stale. Closed cells keep their numbers until they are restated.";

/** @param {Logged} commit */
export function askToUndo({ commit_id, message, author }) {
  const title = `Undo commit ${commit_id}`;
  const dialog = element("dialog", { class: "undo", "aria-label": title });
  dialog.onclose = () => dialog.remove();
  const reason = element("input", { placeholder: "For the record, if you like" });
  const force = element("input", { type: "checkbox", onchange: () => look() });
  const forcing = Object.assign(ticked("Force: let it change the base currency of dates that have amounts", force), {
    hidden: true,
  });
  const inputs = element("fieldset", { class: "stack" }, forcing, field("Reason", reason));
  const [preview, outcome] = [element("div", { class: "stack" }), element("div", { role: "status" })];
  const [go, leave] = [element("button", { class: "primary" }, "Undo"), button("Cancel", () => dialog.close())];
  let [latest, reviewed] = [0, 0];

  async function look() {
    const turn = ++latest;
    go.disabled = true;
    fill(preview, remark("Working out what it would change…"));
    try {
      const report = await post("undo", { commit_id, force: force.checked, dry_run: true });
      if (turn !== latest) return;
      reviewed = report.looked_at;
      const changes = countsTable(report.tables);
      const rejects = "The load's own rejects no longer hold up a close, and any that it mended are open again.";
      fill(
        preview,
        element("p", {}, changes ? "It would change:" : "It would change no rows."),
        changes,
        remarks(report),
        remark(`${AFTERWARDS} ${rejects}`),
      );
      go.disabled = false;
    } catch (fault) {
      if (turn !== latest) return;
      const said = faultInFormWords(fault);
      forcing.hidden &&= !said.hint?.includes("Force");
      fill(preview, refusal(said));
    }
  }

  /** @param {Event} event */
  async function run(event) {
    event.preventDefault();
    inputs.disabled = go.disabled = true;
    leave.textContent = "Hide";
    fill(outcome, notice("plain", "Undoing. It goes on if you leave."));
    try {
      const report = await post("undo", {
        commit_id,
        force: force.checked,
        reason: reason.value.trim() || null,
        reviewed,
      });
      forgetUpload(commit_id);
      fill(preview, countsTable(report.tables));
      fill(
        outcome,
        notice("good", `Commit ${report.commit_id} undoes commit ${commit_id}. Build to bring the cells into step.`),
      );
      inputs.hidden = go.hidden = true;
      leave.textContent = "Done";
    } catch (fault) {
      fill(outcome, refusal(faultInFormWords(fault)));
      inputs.disabled = false;
      leave.textContent = "Cancel";
      look();
    }
    announceChange();
    // A failure must not go unseen because the dialog was hidden.
    if (!dialog.open && document.querySelector("nav")) present();
    leave.focus();
  }

  function present() {
    document.body.append(dialog);
    dialog.showModal();
  }

  const subject = element("p", { class: "covers" }, message, element("span", { class: "muted" }, ` · ${author}`));
  const footer = element("footer", { class: "tools" }, leave, go);
  fill(
    dialog,
    element(
      "form",
      { class: "stack", onsubmit: run },
      element("h2", {}, title),
      subject,
      preview,
      inputs,
      outcome,
      footer,
    ),
  );
  present();
  look();
}
