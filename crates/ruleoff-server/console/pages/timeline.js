import { get, post } from "../api.js";
import { afterTyping, card, choice, field, heading, remark } from "../controls.js";
import { element, fill } from "../dom.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { story } from "../timeline/story.js";

/** The field whose winner changes most often. @param {KeyTimeline} timeline */
function liveliest({ fields, periods }) {
  const counts = fields.map((_, index) => new Set(periods.map(({ values }) => values[index]?.value)).size);
  return Math.max(0, counts.indexOf(Math.max(...counts)));
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function timelinePage(state, session) {
  const wanted = state.get("table") ?? "securities";
  const outline = session.reference_tables.find(({ name }) => name === wanted) ?? session.reference_tables[0];
  const tables = choice(
    session.reference_tables.map(({ name }) => name),
    outline.name,
  );
  const find = element("input", {
    type: "search",
    placeholder: "Id or name",
    value: state.get("find"),
    "data-first": !state.has("table"),
  });
  const keyName = (/** @type {string} */ column) => `key.${column}`;
  let key = outline.key.some((column) => state.has(keyName(column)))
    ? outline.key.map((column) => state.get(keyName(column)) ?? "")
    : null;
  const title = element("span");
  const named = (/** @type {string[]} */ values) => ({
    table: outline.name,
    ...Object.fromEntries(outline.key.map((column, index) => [keyName(column), values[index]])),
  });

  const [from, to] = ["from", "to"].map((name) => element("input", { type: "date", value: state.get(name) }));
  const fields = element("select");
  let chosenField = state.get("field") ?? "";

  /** @param {[KeyTimeline | null, string]} read */
  function draw([timeline, wanted]) {
    choices.hidden = !timeline;
    if (!timeline) return remark("Choose a key to see which value wins on each day, and what each source said.");
    const shown = timeline.fields.includes(wanted) ? timeline.fields.indexOf(wanted) : liveliest(timeline);
    fill(
      fields,
      timeline.fields.map((name, index) => element("option", { selected: index === shown }, name)),
    );
    const limit =
      timeline.from &&
      !from.value &&
      remark(`These are the days from ${timeline.from}. Choose From to see earlier ones.`);
    if (timeline.versions.length || timeline.corrections.length) return [limit, story(timeline, shown)];
    return [limit, remark("This key has no rows on these days, or your role may not see them.")];
  }

  const read = async () =>
    key && post("timeline", { table: outline.name, key, from: from.value || null, to: to.value || null });
  const versions = region(() => Promise.all([read(), chosenField]), draw);
  const choices = element(
    "div",
    { class: "tools inline", hidden: true },
    field("Field", fields),
    field("From", from),
    field("To", to),
  );
  fields.oninput = () => (chosenField = fields.value);
  choices.onchange = afterTyping(() => {
    remember(node, { field: chosenField, from: from.value, to: to.value });
    versions.refresh();
  });

  function show() {
    title.textContent = key?.join(" · ") ?? "Timeline";
    markKey();
    return versions.refresh();
  }

  function markKey() {
    const href = key && link("timeline", named(key));
    keys.node
      .querySelectorAll("a")
      .forEach((anchor) => (anchor.ariaCurrent = anchor.getAttribute("href") === href ? "true" : null));
  }

  /** @param {{ key: string[], name: Value }} found */
  function entry({ key: values, name }) {
    const onclick = (/** @type {MouseEvent} */ event) => {
      if (event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      remember(node, named((key = values)));
      show();
    };
    const top = element("span", { class: "title" }, values.join(" · "));
    return element("li", {}, element("a", { href: link("timeline", named(values)), onclick }, top, name));
  }

  const keys = region(
    () => get("keys", { table: outline.name, text: find.value.trim() }),
    ({ keys, has_more }) => [
      keys.length
        ? element("ul", { class: "entries" }, keys.map(entry))
        : remark(
            find.value
              ? "No key matches. Try less of the id or name."
              : "This table has no rows yet. Load a file into it.",
          ),
      has_more && remark("There are more. Find narrows them."),
    ],
    "scroll",
  );

  // Choosing a table makes the page anew, and the focus stays with the choice.
  tables.toggleAttribute("data-first", state.has("table"));
  tables.onchange = () => (location.hash = link("timeline", { table: tables.value }));
  find.oninput = afterTyping(() => {
    remember(node, { find: find.value });
    refresh();
  });
  const refresh = () => Promise.all([keys.refresh().then(markKey), show()]);
  const side = element(
    "section",
    { class: "card" },
    element("div", { class: "stack padded" }, field("Table", tables), field("Find", find)),
    keys.node,
  );
  const node = element(
    "div",
    { class: "page full" },
    heading("Timeline"),
    element("div", { class: "beside led" }, side, card(title, choices, versions.node)),
  );
  return { title: "Timeline", node, refresh };
}
