const TOKEN = "ruleoff.token";

export class Refusal extends Error {
  /** @param {number} status 0, if there was no answer. @param {string} message @param {Value} [hint] */
  constructor(status, message, hint) {
    super(message);
    this.status = status;
    this.hint = hint;
  }
}

export const token = {
  get: () => localStorage.getItem(TOKEN),
  /** @param {string} secret */
  set: (secret) => localStorage.setItem(TOKEN, secret),
  drop: () => localStorage.removeItem(TOKEN),
};

/** Has the console look at the session now, and not at its next poll. */
export function announceChange() {
  dispatchEvent(new Event("ruleoff-change"));
}

/** @typedef {Record<string, string | boolean | null | undefined>} Options Those that are empty are left out. */

/** @param {Options} options */
export function searchOf(options) {
  const given = Object.entries(options).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} method @param {string} path @param {object} [body] */
export async function send(method, path, body) {
  const secret = token.get();
  const headers = new Headers(secret ? { authorization: `Bearer ${secret}` } : {});
  const isJson = body && !(body instanceof FormData);
  if (isJson) headers.set("content-type", "application/json");
  const response = await fetch(`api/${path}`, { method, headers, body: isJson ? JSON.stringify(body) : body }).catch(
    () => {
      throw new Refusal(0, "The server does not answer.", "what it had already started goes on to its end");
    },
  );
  if (response.ok) return response;
  if (response.status === 401 && secret && secret === token.get()) {
    token.drop();
    announceChange();
  }
  const said = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new Refusal(response.status, said.error, said.hint);
}

/** @param {string} path @param {Options} options */
export async function get(path, options = {}) {
  return (await send("GET", path + searchOf(options))).json();
}

/** @param {string} path @param {object} body */
export async function post(path, body) {
  return (await send("POST", path, body)).json();
}

/** @param {string} sql @param {(Value | boolean)[]} parameters @param {number} [limit] @returns {Promise<Result>} */
export async function query(sql, parameters = [], limit) {
  // Without its commit, a result is the same for as long as its rows are, and so is not drawn again.
  const { columns, rows, is_cut_short, warnings } = await post("query", { sql, parameters, limit });
  return { columns, rows, is_cut_short, warnings };
}

/** @param {string} name */
export function quoted(name) {
  return `"${name.replaceAll('"', '""')}"`;
}

/** @param {Rows} result @returns {Record<string, Value>[]} */
export function records({ columns, rows }) {
  return rows.map((row) => Object.fromEntries(columns.map(({ name }, index) => [name, row[index]])));
}
