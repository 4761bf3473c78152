import { actionButtons } from "../actions/commands.js";
import { get } from "../api.js";
import { button, card, choice, field, refusal, remark, ticked } from "../controls.js";
import { element, fill } from "../dom.js";
import { attentionList } from "../grid/attention.js";
import { gridView, needsAttention } from "../grid/view.js";
import { MARKS, badge, ruledOff } from "../marks.js";
import { region } from "../region.js";
import { link, remember } from "../route.js";
import { counted, grouped, span } from "../words.js";

/** The last grid is shown at once on the way back from a cell. @type {WeakMap<Session, { view: string, grid: Grid }>} */
const kept = new WeakMap();

/** The legend, which also counts. @param {{ states: string }[]} lines */
function legend(lines) {
  const tally = new Uint32Array(128);
  for (const { states } of lines) for (let at = 0; at < states.length; at++) tally[states.charCodeAt(at)]++;
  const closed = (/** @type {string} */ letter) => tally[letter.toUpperCase().charCodeAt(0)];
  const count = (/** @type {number} */ cells, /** @type {string} */ label) => [
    element("b", {}, grouped(cells)),
    ` ${label}`,
  ];
  return [
    MARKS.map(({ letter, name, label }) => badge(name, count(tally[letter.charCodeAt(0)] + closed(letter), label))),
    ruledOff(
      count(
        MARKS.reduce((sum, { letter }) => sum + closed(letter), 0),
        "closed, left of the line",
      ),
    ),
  ];
}

/** @param {URLSearchParams} state @param {Session} session @returns {Page} */
export function homePage(state, session) {
  const model = choice([["", "All, worst first"], ...session.models.map(({ name }) => name)], state.get("model"));
  const funds = element("input", { type: "search", placeholder: "Part of an id", value: state.get("funds") });
  const troubled = element("input", { type: "checkbox", checked: state.has("attention") });
  const [counts, extent, news] = [
    element("div", { class: "legend" }),
    element("span", { class: "muted" }),
    element("div", {}, remark("Loading…")),
  ];
  const [earlier, later] = [
    button("‹ Earlier", () => turnTo(grid?.earlier)),
    button("Later ›", () => turnTo(grid?.later)),
  ];
  let [to, latest] = [state.get("to"), 0];
  /** @type {Grid | undefined} */
  let grid;
  /** @type {Status | undefined} */
  let status;

  const view = gridView({ entity: state.get("entity") ?? "", date: state.get("date") ?? "" }, (spot) => {
    // So that Back comes to the same cell.
    remember(node, spot);
    location.hash = link("cell", { model: model.value, ...spot });
  });

  function lines() {
    const parts = funds.value
      .toLowerCase()
      .split(",")
      .map((part) => part.trim())
      .filter(Boolean);
    const { entities = [], states = [], dates = [] } = grid ?? {};
    const closings = new Map(Object.entries(status?.entities_closed_through ?? {}));
    return entities
      .map((entity, row) => {
        // The capitals give the line until the status has come, which also knows it where a fund has no cells.
        const known = [dates[states[row].search(/[A-Z][^A-Z]*$/)], status?.closed_through, closings.get(entity)];
        return { entity, states: states[row], closedThrough: known.map((date) => date ?? "").sort()[2] };
      })
      .filter(({ entity }) => !parts.length || parts.some((part) => entity.toLowerCase().includes(part)))
      .filter(({ states }) => !troubled.checked || needsAttention(states));
  }

  function show() {
    if (!grid) return;
    const [{ dates }, shown] = [grid, lines()];
    fill(news, !dates.length && remark("There are no cells yet. Load some files, and they appear here."));
    fill(counts, legend(shown));
    fill(
      extent,
      counted(shown.length, "fund"),
      dates.length > 0 && ` · ${span({ first: dates[0], last: dates[dates.length - 1] })}`,
    );
    [earlier.disabled, later.disabled] = [!grid.earlier, !grid.later];
    earlier.hidden = later.hidden = !grid.earlier && !grid.later;
    view.show(dates, shown);
  }

  const reasons = region(
    async () => {
      /** @type {Status} */
      const read = await get("status", { model: model.value });
      status = read;
      show();
      return { ...read, commit_id: 0 };
    },
    attentionList,
    "scroll",
  );

  /** Whether a link's date lies before a window. @param {Grid} window */
  const isBefore = ({ earlier }) => earlier && (state.get("date") ?? "9999") <= earlier;

  /** @returns {Promise<void>} */
  async function refresh() {
    const turn = ++latest;
    const [last, wanted] = [kept.get(session), JSON.stringify([model.value, to])];
    if (!grid && last?.view === wanted && !isBefore(last.grid)) {
      grid = last.grid;
      show();
    }
    board.ariaBusy = "true";
    try {
      const read = await get("grid", { model: model.value, to });
      if (turn !== latest) return;
      if (turn === 1 && isBefore(read)) return turnTo(state.get("date"));
      grid = read;
      kept.set(session, { view: wanted, grid: read });
      show();
      // The last window follows new dates as they come.
      if (to && !read.later) remember(node, { to: (to = null) });
    } catch (fault) {
      fill(news, refusal(fault), element("p", { class: "remark" }, button("Try again", refresh)));
    }
    if (turn === latest) board.ariaBusy = "false";
    // Only now, so that the two do not compete for the server.
    await reasons.refresh();
  }

  /** @param {Value | undefined} date */
  function turnTo(date) {
    remember(node, { to: (to = date ?? null) });
    view.node.focus();
    return refresh();
  }

  /** A waiver starts from the cell at the cursor, and the rest from the funds in view. @param {string} command @returns {Offer} */
  function offer(command) {
    const spot = view.spot();
    const narrowed = funds.value.trim() || troubled.checked ? lines().map(({ entity }) => entity) : null;
    const entities = command !== "waive" ? narrowed : spot ? [spot.entity] : [];
    return { entities, model: model.value, from: "", to: "", date: spot?.date ?? "" };
  }

  const narrow = () => {
    remember(node, { model: model.value, funds: funds.value, attention: troubled.checked });
    show();
  };
  funds.oninput = troubled.onchange = narrow;
  model.onchange = () => {
    narrow();
    refresh();
  };
  earlier.hidden = later.hidden = true;

  const filters = [field("Model", model), field("Funds", funds), ticked("Only funds that need attention", troubled)];
  const actions = element("div", { class: "tools" }, actionButtons(session, offer));
  const keys = element(
    "span",
    { class: "muted keys" },
    [
      ["←↑↓→", "move"],
      ["N", "next to attend to"],
      ["Enter", "open"],
    ].map(([key, does]) => [element("kbd", {}, key), does]),
  );
  const top = element("header", {}, counts);
  const board = element(
    "section",
    { class: "card board" },
    top,
    news,
    view.node,
    element("footer", {}, view.description, keys, extent),
  );
  const bar = element(
    "header",
    { class: "heading" },
    element("h1", { class: "unseen" }, "Grid"),
    element("div", { class: "tools inline" }, filters, element("div", { class: "tools" }, earlier, later)),
    actions,
  );
  const node = element(
    "div",
    { class: "page full" },
    bar,
    element("div", { class: "beside home" }, board, card("Needs attention", null, reasons.node)),
  );
  return { title: "Grid", node, refresh };
}
