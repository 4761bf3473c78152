// The commands that change cells or closings: what each asks for, and what it sends.

import { post } from "../api.js";
import { button, field, notice, ticked } from "../controls.js";
import { element } from "../dom.js";
import { link } from "../route.js";
import { counted, grouped, listed, span } from "../words.js";
import { ask } from "./dialog.js";
import { built, ruling } from "./outcome.js";
import { dryRun } from "./preview.js";
import { NO_FUND, cellsFields, dateInput, fundsField } from "./scope.js";

/** @typedef {(session: Session, offer: Offer) => Omit<import("./dialog.js").Command, "name" | "label">} Form */

/** @param {string} what */
const lacking = async (what) => ({ content: notice("plain", what), request: null });

/** @param {Cells} cells */
function where({ entities, models, from, to }) {
  const dates =
    from && from === to ? `on ${from}` : [from && `from ${from}`, to && `through ${to}`].filter(Boolean).join(" ");
  return `of ${models[0] ?? "every model"}, for ${listed(entities, 12) || "all funds"}, ${dates || "on every date"}`;
}

/** @param {Cells} cells */
async function forecast(cells) {
  /** @type {BuildReport} */
  const { estimate } = await post("build", { ...cells, dry_run: true });
  // A role that is limited to some funds gets no estimate.
  const models = Object.entries(estimate?.cells_by_model ?? {})
    .filter(([, count]) => count > 0)
    .map(([name, count]) => `${grouped(count)} of ${name}`);
  const dates = estimate?.date_range ? `, ${span(estimate.date_range)}` : "";
  const lines = [
    element("b", {}, `This will build the open cells that are not fresh, ${where(cells)}.`),
    estimate?.cells === 0 && "As things stand, there is nothing to compute.",
    estimate &&
      estimate.cells > 0 &&
      `As things stand, that is ${counted(estimate.cells, "cell")}${dates}: ${listed(models, 8)}.`,
    "The cells that they are built from come along, and a new model gets its first cells. No closed number changes.",
  ];
  const content = lines.map((line) => line && element("p", {}, line));
  return { content: element("div", { class: "covers" }, content), request: cells };
}

/** @type {Form} */
function build(session, offer) {
  // With one model, those that read it would be left stale.
  const scope = cellsFields(session, { ...offer, model: "" });
  return {
    inputs: scope.node,
    reason: () => "none",
    look() {
      const cells = scope.read();
      return typeof cells === "string" ? lacking(cells) : forecast(cells);
    },
    tell: (report) => built("Built", report),
  };
}

/** @type {Form} */
function close(session, offer) {
  const [funds, through] = [fundsField(offer.entities), dateInput(offer.date)];
  const asIs = element("input", { type: "checkbox" });
  return {
    inputs: [
      element("div", { class: "fields scope" }, funds.nodes, field("Through", through)),
      ticked("Close over whatever is in the way, and leave the cells as they stand", asIs),
    ],
    reason: () => (asIs.checked ? "required" : "optional"),
    look() {
      const entities = funds.entities();
      if (!entities || !through.value) return lacking(entities ? "Give the last date to close." : NO_FUND);
      const monthEnd = element("a", { href: link("month-end", { date: through.value }) }, "The month end");
      return dryRun(
        "close",
        { entities, through: through.value, as_is: asIs.checked },
        {
          idle: `That is closed through ${through.value} already.`,
          note: !entities.length && !session.entities && "It also covers any fund that is loaded later.",
          wayOn: [monthEnd, " has the next step for each fund. Or tick the box above, and give a reason."],
        },
      );
    },
    tell: ruling,
  };
}

/** @type {Form} */
function restate(session, offer) {
  const [scope, waived] = [cellsFields(session, offer), element("input", { type: "checkbox" })];
  return {
    inputs: [scope.node, ticked("Take in the cells whose differences were waived", waived)],
    reason: () => "required",
    look() {
      const cells = scope.read();
      if (typeof cells === "string") return lacking(cells);
      const words = { idle: `No closed cell needs restating ${where(cells)}.`, note: "It changes reported numbers." };
      return dryRun("restate", { ...cells, waived: waived.checked }, words);
    },
    tell: ruling,
  };
}

/** @type {Form} */
function waive(session, offer) {
  const scope = cellsFields(session, { ...offer, from: offer.from || offer.date, to: offer.to || offer.date });
  const narrowing = { check: offer.check, keys: offer.key === undefined ? [] : [offer.key] };
  return {
    title: offer.check && `Waive ${offer.check}${offer.key ? ` for ${offer.key}` : ""}`,
    inputs: scope.node,
    reason: () => "required",
    look() {
      const cells = scope.read();
      if (typeof cells === "string") return lacking(cells);
      const words = {
        idle: `There is nothing to waive ${where(cells)}.`,
        note: "The stored numbers stay as they are.",
      };
      return dryRun("waive", { ...cells, ...narrowing }, words);
    },
    tell: ruling,
  };
}

/** @type {Form} */
function reopen(_session, offer) {
  const [funds, from] = [fundsField(offer.entities), dateInput(offer.date)];
  return {
    inputs: element("div", { class: "fields scope" }, funds.nodes, field("From", from)),
    reason: () => "required",
    look() {
      const entities = funds.entities();
      if (!entities || !from.value) return lacking(entities ? "Give the first date to reopen." : NO_FUND);
      const note = "All later dates are reopened too. The next build may change their reported numbers.";
      return dryRun("reopen", { entities, from: from.value }, { idle: `${from.value} is open already.`, note });
    },
    tell: ruling,
  };
}

const FORMS = { build, close, restate, waive, reopen };

/** @typedef {keyof typeof FORMS} Name */

/**
 * Nothing, if the role may not use the command.
 * @param {Session} session @param {Name} name @param {() => Offer} offer @param {string} [look]
 */
export function actionButton(session, name, offer, look) {
  const label = name[0].toUpperCase() + name.slice(1);
  const open = () => ask({ name, label, ...FORMS[name](session, offer()) }, session);
  return session.commands.includes(name) && button(`${label}…`, open, look);
}

/** @param {Session} session @param {(name: Name) => Offer} offer */
export function actionButtons(session, offer) {
  const names = /** @type {Name[]} */ (Object.keys(FORMS));
  return names.map((name) => actionButton(session, name, () => offer(name), name === "build" ? "primary" : ""));
}

/** For one check of one cell or, with a key, one row of it. @param {Session} session @param {Cell} cell @param {string} check @param {string} [key] */
export function waiveButton(session, { model, entity, date }, check, key) {
  const hasRows = session.models.some((outline) => outline.name === model && outline.key.length > 0);
  const offer = () => ({
    entities: [entity],
    model,
    from: date,
    to: date,
    date,
    check,
    key: hasRows ? key : undefined,
  });
  const node = actionButton(session, "waive", offer, "small");
  if (node) node.ariaLabel = `Waive ${check} for ${key || entity}…`;
  return node;
}
