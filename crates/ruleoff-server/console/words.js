// Numbers, lists and times as people read them. A number from the store is text, and never passes through a float.

const NUMBER = /^(-?)(\d+)(?:\.(\d+))?$/;

/** @param {string | number} number Other text is left as it is. */
export function grouped(number) {
  const text = String(number);
  return NUMBER.test(text) ? text.replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ",")) : text;
}

/** Where the type is not known, digits alone may be an identifier. @param {string} text */
export function groupedIfAmount(text) {
  return /^-?[1-9]\d*\.\d+$/.test(text) ? grouped(text) : text;
}

/** Exactly, with its sign. @param {Value} before @param {Value} after @returns {Value} Null, unless both are numbers. */
export function difference(before, after) {
  const [from, to] = [NUMBER.exec(before ?? ""), NUMBER.exec(after ?? "")];
  if (!from || !to) return null;
  const scale = Math.max(from[3]?.length ?? 0, to[3]?.length ?? 0);
  const [first, second] = [from, to].map(([, sign, whole, part = ""]) =>
    BigInt(sign + whole + part.padEnd(scale, "0")),
  );
  const digits = String(second > first ? second - first : first - second).padStart(scale + 1, "0");
  return (second < first ? "-" : "+") + grouped(scale ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits);
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string[]} names @param {number} most */
export function listed(names, most = 3) {
  if (names.length > most) return `${names.slice(0, most).join(", ")} and ${grouped(names.length - most)} more`;
  return names.length > 1 ? `${names.slice(0, -1).join(", ")} and ${names.at(-1)}` : names.join("");
}

/** @param {DateRange} dates */
export function span({ first, last }) {
  return first === last ? first : `${first} to ${last}`;
}

/** To the second. @param {Value} timestamp */
export function moment(timestamp) {
  return timestamp && timestamp.slice(0, 19).replace("T", " ");
}
