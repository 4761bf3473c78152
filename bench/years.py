"""A range of small funds with a calendar, a composite, trades and a dropped field, and a day's work on it."""

import shutil
from datetime import date
from pathlib import Path

from harness import Cost, Ruleoff, apart, connect, median
from workloads import business_days

FUNDS = 60
HOLDINGS = """from = "positions"
[lookups]
quote = { table = "prices", on = "security_id" }
[fields]
value = { expr = "quantity * quote.price", type = "decimal(18,2)" }
"""
PROJECT = {
    "models/holdings.toml": HOLDINGS + 'units = "quantity"\n',
    "models/totals.toml": 'from = "holdings"\ngroup_by = []\n[fields]\nvalue = "sum(value)"\n',
    "models/turnover.toml": 'from = "trades"\ngroup_by = ["trade_type"]\n[fields]\namount = "sum(amount)"\n',
    "past/entities.csv": "entity_id,effective_date,base_currency,calendar\nALL,2000-01-01,USD,NYSE\n"
    + "".join(f"F{fund},2000-01-01,USD,NYSE\n" for fund in range(FUNDS)),
    "past/composite_members.csv": "entity_id,member_id,effective_date\n"
    + "".join(f"ALL,F{fund},2000-01-01\n" for fund in range(FUNDS)),
    "past/holidays.csv": "calendar,effective_date,name\nNYSE,2014-12-25,Christmas\n",
}


def write_days(folder: Path, deliveries: dict[str, list[date]]) -> None:
    db = connect(folder / "generating.duckdb")
    for name, dates in deliveries.items():
        (folder / name).mkdir(exist_ok=True)
        db.execute("create or replace table days as select unnest($1) as effective_date", [dates])
        db.execute(f"""
            copy (select 'F' || fund as entity_id, effective_date, 'S' || (fund + 7 * n) as security_id,
                    1 + hash(fund, n, effective_date) % 900 as quantity
                from days, range({FUNDS}) a(fund), range(5) b(n) order by all) to '{folder}/{name}/positions.csv';
            copy (select 'F' || fund as entity_id, effective_date,
                    strftime(effective_date, 'T%Y%m%d-') || n as trade_id, 'S' || (fund + 7 * n) as security_id,
                    ['BUY', 'SELL'][n + 1] as trade_type, 1 + hash(fund, effective_date) % 900 as amount
                from days, range({FUNDS}) a(fund), range(2) b(n) order by all) to '{folder}/{name}/trades.csv';
            copy (select 'S' || s as security_id, effective_date, 1 + hash(s, effective_date) % 90 as price
                from days, range(100) a(s) order by effective_date, s) to '{folder}/{name}/prices.csv'""")


def days_work(binary: Path, folder: Path, days: int, runs: int) -> dict[str, Cost]:
    """What each command costs on each of `runs` more days, after `days` that are closed."""
    dates, ruleoff = business_days(days + 1 + runs), Ruleoff.start(binary, folder, PROJECT)
    apart(write_days, folder, {"past": dates[:days]} | {str(day): [day] for day in dates[days:]})
    ruleoff.run("load", "past")
    ruleoff.run("build")
    (folder / "models/holdings.toml").write_text(HOLDINGS)
    ruleoff.run("drop-field", "holdings", "units")
    ruleoff.run("build")
    ruleoff.run("close", "--through", str(dates[days - 1]))
    costs: dict[str, list[Cost]] = {}
    for day in map(str, dates[days:]):
        for name, words in {
            "Load a day of positions, trades and prices": ["load", day],
            "`build`": ["build"],
            "`status`": ["status"],
            "`close`": ["close", "--through", day],
            "`explain`": ["explain", "holdings", "value", "--entity", "F1", "--date", day, "--key", "S8"],
            "A query of one date": ["sql", f"select * from holdings where effective_date = '{day}'"],
        }.items():
            costs.setdefault(name, []).append(ruleoff.run(*words))
        shutil.rmtree(folder / day)
    return {name: median(each[1:]) for name, each in costs.items()}
