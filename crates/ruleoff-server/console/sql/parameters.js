// The values of `$1`, `$2` and so on. Each is text or a number, and which it is can be seen and changed.

import { choice, field } from "../controls.js";
import { element } from "../dom.js";

const MOST = 20;
/** As JSON writes one, so `007` is none. */
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?$/;

/** @param {URLSearchParams} state @param {() => string} sql */
export function parameterFields(state, sql) {
  const all = Array.from({ length: MOST }, (_, index) => {
    const name = `$${index + 1}`;
    const input = element("input", { size: 12, value: state.get(`p${index + 1}`) });
    const kind = choice(["text", "number"], state.get(`t${index + 1}`));
    let isChosen = state.has(`t${index + 1}`);
    const guess = () => isChosen || (kind.value = NUMBER.test(input.value.trim()) ? "number" : "text");
    [kind.ariaLabel, kind.onchange, input.oninput] = [`Type of ${name}`, () => (isChosen = true), () => void guess()];
    guess();
    const node = field(name, input);
    node.append(kind);
    return { name, input, kind, node };
  });

  function used() {
    const places = [
      ...sql()
        .replace(/'[^']*'|--.*/g, "")
        .matchAll(/\$(\d+)/g),
    ].map(([, number]) => Number(number));
    return all.slice(0, Math.max(0, ...places));
  }

  return {
    nodes: all.map(({ node }) => node),
    show() {
      const count = used().length;
      all.forEach(({ node }, index) => (node.hidden = index >= count));
    },
    /** For the URL. */
    state() {
      const count = used().length;
      const pairs = all.flatMap(({ input, kind }, index) => [
        [`p${index + 1}`, index < count && input.value],
        [`t${index + 1}`, index < count && input.value && kind.value],
      ]);
      return Object.fromEntries(pairs);
    },
    /** A list in JSON. It is written by hand, since a number must not pass through a float. */
    json() {
      const values = used().map(({ name, input, kind }) => {
        if (kind.value === "text") return JSON.stringify(input.value);
        if (NUMBER.test(input.value.trim())) return input.value.trim();
        throw new Error(`${name} is not a number such as -1234.5. Correct it, or make its type text.`);
      });
      return `[${values.join(",")}]`;
    },
  };
}
