"""Times each page of the console in Chromium, with 5,000 funds and ten years.

It needs `chromium` on the path. With --project, the project is kept there, and a later run uses it again.
"""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import date
from itertools import groupby
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import Browser, Page, sync_playwright

from harness import Ruleoff, arguments, table
from interfaces import served
from workloads import business_days

SECURITIES, HOLDINGS = 1000, 5
DAYS = business_days(2606)
MONTHS = [list(days) for _, days in groupby(DAYS, lambda day: (day.year, day.month))]
POSITIONS = "entity_id,effective_date,security_id,quantity"
PRICES = "security_id,effective_date,price"
FLAGS = ["--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
# Polled at each frame: the selector matches, and nothing is still loading, but for what `others` matches.
IS_READY = """([selector, others]) => document.querySelector(selector) &&
    [...document.querySelectorAll('[aria-busy=true]')].every((part) => others && part.matches(others))"""


def load(ruleoff: Ruleoff, **files: list[str]) -> None:
    for name, lines in files.items():
        (ruleoff.project / f"{name}.csv").write_text("\n".join(lines) + "\n")
    ruleoff.run("load", *(f"{name}.csv" for name in files))


def positions(funds: range, days: list[date], quantity: int) -> list[str]:
    held = [(f"F{fund:04}", f"S{(fund + 7 * n) % SECURITIES}") for fund in funds for n in range(HOLDINGS)]
    return [POSITIONS, *(f"{fund},{day},{security},{quantity}" for day in days for fund, security in held)]


def make(ruleoff: Ruleoff, funds: int, is_daily: bool) -> None:
    """A load for each month. The last comes after the others are closed, and a correction makes some cells stale."""
    ruleoff.run("init")
    load(
        ruleoff,
        securities=[
            "security_id,name,asset_class,sector",
            *(f"S{n},Name {n},Equity,Sector {n % 11}" for n in range(SECURITIES)),
        ],
    )
    for number, days in enumerate(MONTHS):
        if days is MONTHS[-1]:
            ruleoff.run("build")
            ruleoff.run("close", "--through", str(MONTHS[-2][-1]))
        prices = [f"S{n},{day},{1 + (n + day.toordinal()) % 90}" for day in days for n in range(SECURITIES)]
        held = positions(range(funds), days if is_daily else days[-1:], 1 + number)
        load(ruleoff, positions=held, prices=[PRICES, *prices])
    ruleoff.run("build")
    load(ruleoff, positions=positions(range(0, funds, 50), DAYS[-1:], 1000))


def seconds(page: Page, act: Callable[[], object], selector: str, others: str = "") -> float:
    start = time.perf_counter()
    act()
    page.wait_for_function(IS_READY, arg=[selector, others])
    return time.perf_counter() - start


def visit(browser: Browser, address: str, token: str) -> Iterator[tuple[str, float]]:
    page = browser.new_page(viewport={"width": 1400, "height": 850})
    page.set_default_timeout(300_000)
    page.goto(f"{address}#token={token}")
    page.wait_for_function(IS_READY, arg=["nav", ""])

    def open_page(place: str, selector: str, others: str = "", **state: object) -> float:
        page.goto("about:blank")
        return seconds(page, lambda: page.goto(f"{address}#/{place}?{urlencode(state)}"), selector, others)

    def dialog(label: str) -> float:
        button = page.get_by_role("button", name=label, exact=True).first
        button.wait_for()
        taken = seconds(page, lambda: button.dispatch_event("click"), "dialog :is(.covers:has(b), table, .notice)")
        page.keyboard.press("Escape")
        return taken

    yield "Grid", open_page("grid", ".legend b", ".region")
    page.wait_for_function(IS_READY, arg=["nav", ""])
    yield "Grid, with its list of what needs attention", open_page("grid", ".region .entries")
    yield "Month end", open_page("month-end", "[aria-label=Funds] td", "", date=DAYS[-1])
    yield "The dialog of Build", dialog("Build…")
    yield "The dialog of Close", dialog("Close…")
    cell = {"model": "position_details", "entity": "F0050", "date": str(DAYS[-1])}
    yield "A stale cell, with its diff and history", open_page("cell", "[aria-label=Rows] td", "", **cell)
    open_page("sql", "textarea", query="select * from fund_summary where entity_id = 'F0050' order by effective_date")
    run = page.get_by_role("button", name="Run", exact=True)
    yield "SQL: one fund's ten years", seconds(page, lambda: run.dispatch_event("click"), "[aria-label=Result] td")
    yield "Loads", open_page("loads", "[aria-label=Commits] td")
    open_page("loads", "dl.commit", commit=len(MONTHS))
    yield "The dialog of Undo, for a closed month's load", dialog("Undo…")
    yield "Checks", open_page("checks", ".region")
    yield "Packs", open_page("packs", "select option")
    yield "Jobs", open_page("jobs", ".region")
    price = {"table": "prices", "key.security_id": "S42"}
    winners = "[aria-label='Winning values'] td"
    yield "Timeline: a year of a price", open_page("timeline", winners, "", **price)
    yield "Timeline: ten years of a price", open_page("timeline", winners, "", **price, **{"from": str(DAYS[0])})
    page.close()


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--funds", type=int, default=5000)
    parser.add_argument("--daily", action="store_true", help="positions on each business day, and not each month end")
    parser.add_argument("--project", type=Path)
    args = parser.parse_args()
    times: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        ruleoff = Ruleoff(args.ruleoff, args.project or Path(scratch))
        if not (ruleoff.project / "store").exists():
            ruleoff.project.mkdir(parents=True, exist_ok=True)
            make(ruleoff, args.funds, args.daily)
        with served(ruleoff) as (address, token, _), sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            for _run in range(args.runs):
                for name, taken in visit(browser, address, token):
                    times.setdefault(name, []).append(taken)
    rows = [[name, f"{statistics.median(each):.2f} s", f"{max(each):.2f} s"] for name, each in times.items()]
    print(table([["page", "median", "slowest"], *rows]))
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
