// The tables and columns that a query can name.

import { query, quoted } from "../api.js";

const COLUMNS = `select table_schema, table_name, column_name, data_type from information_schema.columns
where table_schema <> 'information_schema' order by table_schema, table_name, ordinal_position`;

/** @type {[RegExp, string][]} */
const TYPES = [
  [/^(Large)?Utf8(View)?$|^Dictionary\(/, "text"],
  [/^U?Int\d+$/, "integer"],
  [/^Float\d+$/, "double"],
  [/^Date\d+$/, "date"],
  [/^Timestamp\(/, "timestamp"],
  [/^Boolean$/, "boolean"],
  [/^(Large|FixedSize)?List\(/, "list"],
];

/** SQL's word for a type that the engine names as Arrow does. @param {string} name */
export function typeInWords(name) {
  return (
    TYPES.find(([pattern]) => pattern.test(name))?.[1] ??
    name.replace(/^Decimal\d+\((\d+), ?(\d+)\)$/, "decimal($1,$2)")
  );
}

/** @param {string} name */
export const spelledName = (name) => (/^[a-z_][a-z0-9_]*$/.test(name) ? name : quoted(name));

/** @typedef {{ schema: string, name: string, path: string, columns: { name: string, type: string }[] }} Relation */

/** @returns {Promise<Relation[]>} */
export async function readRelations() {
  /** @type {Map<string, Relation>} */
  const relations = new Map();
  for (const row of (await query(COLUMNS)).rows) {
    const [schema, name, column, type] = row.map(String);
    const path = `${schema}.${spelledName(name)}`;
    const relation = relations.get(path) ?? { schema, name, path, columns: [] };
    relation.columns.push({ name: column, type: typeInWords(type) });
    relations.set(path, relation);
  }
  return [...relations.values()];
}
