// Chooses the page, and keeps it in step with the store.

import { get, token } from "./api.js";
import { heading, remark } from "./controls.js";
import { element } from "./dom.js";
import { frame, showFault } from "./frame.js";
import { cellPage } from "./pages/cell.js";
import { checksPage } from "./pages/checks.js";
import { homePage } from "./pages/home.js";
import { jobsPage } from "./pages/jobs.js";
import { loadsPage } from "./pages/loads.js";
import { showLogin } from "./pages/login.js";
import { monthEndPage } from "./pages/month_end.js";
import { packsPage } from "./pages/packs.js";
import { sqlPage } from "./pages/sql.js";
import { timelinePage } from "./pages/timeline.js";
import { route } from "./route.js";
import { applyTheme } from "./theme.js";

const POLL_MS = 3000;

/** A role's home is the first that it may see. `oversees` is for roles that see all entities. */
const PLACES = [
  { name: "grid", label: "Grid", needs: "status", make: homePage },
  { name: "month-end", label: "Month end", needs: "status", make: monthEndPage },
  { name: "sql", label: "SQL", needs: "sql", make: sqlPage },
  { name: "loads", label: "Loads", needs: "sql load undo", make: loadsPage },
  { name: "checks", label: "Checks", needs: "sql", make: checksPage },
  { name: "packs", label: "Packs", needs: "sql", make: packsPage },
  { name: "jobs", label: "Jobs", needs: "status run", oversees: true, make: jobsPage },
  { name: "timeline", label: "Timeline", needs: "sql", make: timelinePage },
  { name: "cell", label: "", needs: "sql", make: cellPage },
];

/** @type {{ session: Session, frame: ReturnType<typeof frame>, page?: Page, isBehind?: boolean } | null} */
let shown = null;
let isRefreshing = false;

/** @param {Session} session */
function placesOf({ commands, entities }) {
  return PLACES.filter(
    ({ needs, oversees }) => needs.split(" ").some((need) => commands.includes(need)) && !(oversees && entities),
  );
}

function openPage() {
  if (!shown) return;
  document.querySelector("dialog")?.close();
  const { name, state } = route();
  const place = placesOf(shown.session).find((place) => !name || place.name === name);
  const nowhere = element(
    "div",
    { class: "page" },
    heading("Nothing here"),
    remark("There is no such page, or your role may not see it."),
  );
  shown.page = place?.make(state, shown.session) ?? { title: "Nothing here", node: nowhere, refresh: async () => {} };
  shown.frame.show(place?.name === "cell" ? "grid" : (place?.name ?? ""), shown.page);
  shown.page.refresh();
}

/** All but what only changes the data: when this changes, so do the pages and their controls. @param {Session} session */
const outline = (session) => JSON.stringify({ ...session, commit_id: 0, definition: "" });

/** @param {Session} session */
async function follow(session) {
  if (!shown || outline(session) !== outline(shown.session)) {
    shown = {
      session,
      frame: frame(
        session,
        placesOf(session).filter(({ label }) => label),
      ),
    };
    openPage();
  }
  shown.frame.beat(session.commit_id);
  shown.isBehind ||= session.commit_id !== shown.session.commit_id || shown.page?.isRestless;
  shown.isBehind ||= session.definition !== shown.session.definition;
  Object.assign(shown.session, { commit_id: session.commit_id, definition: session.definition });
  // A long build commits all the time, and refreshes must not pile up on the server.
  if (!shown.isBehind || isRefreshing) return;
  [shown.isBehind, isRefreshing] = [false, true];
  await shown.page?.refresh().finally(() => (isRefreshing = false));
}

async function poll() {
  const secret = token.get();
  if (!secret) {
    shown = null;
    return showLogin();
  }
  try {
    const session = await get("session");
    if (secret === token.get()) await follow(session);
  } catch (fault) {
    if (secret !== token.get()) return;
    const refusal = /** @type {import("./api.js").Refusal} */ (fault);
    if (!shown) return showFault(refusal);
    shown.frame.falter(refusal);
    shown.isBehind = true;
  }
}

/** The link that `serve` prints carries a secret, which must not stay in the address bar. */
function takeToken() {
  const secret = /^#token=(\w+)/.exec(location.hash)?.[1];
  if (!secret) return false;
  token.set(secret);
  history.replaceState(null, "", "#/");
  shown = null;
  return true;
}

addEventListener("hashchange", () => (takeToken() ? poll() : openPage()));
addEventListener("ruleoff-change", poll);
addEventListener("storage", poll);
document.addEventListener("visibilitychange", () => document.hidden || poll());
setInterval(() => document.hidden || poll(), POLL_MS);
applyTheme();
takeToken();
poll();
