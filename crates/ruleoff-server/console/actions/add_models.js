// Adds the ready-made models that a pack reads.

import { post } from "../api.js";
import { notice } from "../controls.js";
import { element } from "../dom.js";
import { counted, listed } from "../words.js";
import { ask } from "./dialog.js";

/** @param {Session} session @param {string[]} models */
export function addModels(session, models) {
  async function look() {
    /** @type {{ files: string[] }} */
    const { files } = await post("add-model", { models, dry_run: true });
    const content = element(
      "div",
      { class: "covers" },
      element("p", {}, element("b", {}, `This will add ${listed(models, 12)}, with the models that they read.`)),
      element("p", {}, `That is ${counted(files.length, "new file")} in the project: ${files.join(", ")}.`),
      element("p", {}, "No stored number changes. Build next, to give the new models their cells."),
      element("p", {}, "Their checks count from then on, and may hold up a close."),
    );
    return { content, request: { models } };
  }
  const tell = () => notice("good", "The models are added. Build them next.");
  ask(
    { name: "add-model", label: "Add", title: "Add models", inputs: null, reason: () => "none", look, tell },
    session,
  );
}
