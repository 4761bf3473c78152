const TOKEN = "ruleoff.token";
const LOGIN_END = "ruleoff.login-end";

export class Refusal extends Error {
  /** @param {number} status 0, if there was no answer. @param {string} message @param {Value} [hint] */
  constructor(status, message, hint) {
    super(message);
    this.status = status;
    this.hint = hint;
  }
}

export const token = {
  /** Whether the last login ended without the user's asking. */
  hasLapsed: false,
  get: () => localStorage.getItem(TOKEN),
  /** @param {string} secret @param {number} [seconds] How long it is good for. */
  set(secret, seconds) {
    token.drop();
    if (seconds) localStorage.setItem(LOGIN_END, String(Date.now() + seconds * 1000));
    localStorage.setItem(TOKEN, secret);
  },
  drop() {
    token.hasLapsed = false;
    [TOKEN, LOGIN_END].forEach((name) => localStorage.removeItem(name));
  },
  minutesLeft: () => (Number(localStorage.getItem(LOGIN_END) ?? Infinity) - Date.now()) / 60_000,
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

/** @param {Response} response @param {Value} secret That it was asked with. */
async function accepted(response, secret) {
  if (response.ok) return response;
  if (response.status === 401 && secret && secret === token.get()) {
    token.drop();
    token.hasLapsed = true;
    announceChange();
  }
  const said = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw new Refusal(response.status, said.error, said.hint);
}

/** @param {string} method @param {string} path @param {object | string} [body] Text is JSON already. @param {AbortSignal} [signal] */
export async function send(method, path, body, signal) {
  const secret = token.get();
  const headers = new Headers(secret ? { authorization: `Bearer ${secret}` } : {});
  if (body) headers.set("content-type", "application/json");
  const json = typeof body === "object" ? JSON.stringify(body) : body;
  const response = await fetch(`api/${path}`, { method, headers, body: json, signal }).catch(() => {
    throw new Refusal(0, "The server does not answer.", "what it had already started goes on to its end");
  });
  return accepted(response, secret);
}

/** Posts a form. `fetch` cannot tell how much of it has gone. @param {string} path @param {FormData} form @param {(share: number) => void} watch */
export async function upload(path, form, watch) {
  const [secret, request] = [token.get(), new XMLHttpRequest()];
  request.open("POST", `api/${path}`);
  request.setRequestHeader("authorization", `Bearer ${secret}`);
  request.upload.onprogress = ({ loaded, total }) => watch(loaded / total);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(form);
  });
  if (request.status === 0) {
    const hint =
      "a file may have changed since you chose it, or be too large; see in the log whether the load landed, and if not choose the files again";
    throw new Refusal(0, "The upload broke off.", hint);
  }
  return (await accepted(new Response(request.responseText, { status: request.status }), secret)).json();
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
