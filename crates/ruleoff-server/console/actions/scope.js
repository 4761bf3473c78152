// The fields with which a dialog says which cells it is about.

import { choice, field } from "../controls.js";
import { element } from "../dom.js";

/** Ids are exact. An empty list means all to the API, so all funds is a choice of its own. @param {string[] | null} offered */
export function fundsField(offered) {
  const which = choice(
    [
      ["named", "Only those listed"],
      ["all", "All funds"],
    ],
    offered ? "named" : "all",
  );
  const ids = element("textarea", { rows: Math.min(Math.max(offered?.length ?? 0, 2), 4), spellcheck: "false" });
  ids.value = (offered ?? []).join("\n");
  const list = field("Fund ids, one a line", ids);
  list.hidden = !offered;
  which.oninput = () => (list.hidden = which.value === "all");
  return {
    nodes: [field("Funds", which), list],
    /** As the API takes them, or null while none is named. */
    entities() {
      if (which.value === "all") return [];
      const named = new Set(ids.value.split("\n").map((id) => id.trim()));
      named.delete("");
      return named.size ? [...named] : null;
    },
  };
}

/** @param {string} value */
export const dateInput = (value) => element("input", { type: "date", value });

/** @param {Session} session @param {Offer} offer */
export function cellsFields(session, offer) {
  const funds = fundsField(offer.entities);
  const model = choice([["", "All models"], ...session.models.map(({ name }) => name)], offer.model);
  const [from, to] = [dateInput(offer.from), dateInput(offer.to)];
  return {
    node: element(
      "div",
      { class: "fields scope" },
      funds.nodes,
      field("Model", model),
      field("From", from),
      field("To", to),
    ),
    /** The request's fields, or else what the user has yet to give. @returns {Cells | string} */
    read() {
      const entities = funds.entities();
      if (!entities) return NO_FUND;
      // A date that is half typed reads as none, which would mean every date.
      if (from.validity.badInput || to.validity.badInput) return "Finish the date, or clear it.";
      return { entities, models: model.value ? [model.value] : [], from: from.value || null, to: to.value || null };
    },
  };
}

export const NO_FUND = "No fund is named. List the ids, or choose all funds.";
