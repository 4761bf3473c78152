// The list of tables beside the editor. The chosen one opens to its columns.

import { button } from "../controls.js";
import { element } from "../dom.js";
import { spelledName } from "./schema.js";

const SCHEMAS = ["mart", "warehouse", "system", "frtb"];

/** @param {import("./schema.js").Relation[]} relations @param {(path: string) => void} peek @param {(text: string) => void} insert */
export function tableList(relations, peek, insert) {
  const columns = element("div", { class: "columns", role: "group", "aria-label": "Columns" });

  /** @param {import("./schema.js").Relation} relation */
  function entry(relation) {
    const column = (/** @type {{ name: string, type: string }} */ { name, type }) =>
      element(
        "button",
        { type: "button", class: "bare", onclick: () => insert(spelledName(name)) },
        name,
        element("span", { class: "muted" }, ` ${type}`),
      );
    const open = () => {
      columns.replaceChildren(...relation.columns.map(column));
      node.after(columns);
      peek(relation.path);
    };
    const node = button(relation.name, open, "bare");
    return node;
  }

  return SCHEMAS.map((schema) => {
    const entries = relations.filter((relation) => relation.schema === schema).map(entry);
    return (
      entries.length > 0 &&
      element("details", { class: "schema", open: schema !== "frtb" }, element("summary", {}, schema), entries)
    );
  });
}
