"""A range of small funds with a calendar, a composite, trades and a dropped field, and a day's work on it."""

from datetime import date
from pathlib import Path

from harness import Cost, Ruleoff, median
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


def deliver(folder: Path, number: int, day: date) -> None:
    funds = range(FUNDS)
    for name, lines in {
        "positions": ["entity_id,security_id,quantity"]
        + [f"F{fund},S{fund + 7 * n},{1 + (number + fund * n) % 900}" for fund in funds for n in range(5)],
        "trades": ["entity_id,trade_id,trade_type,amount"]
        + [f"F{fund},T{2 * number + n},{side},{1 + fund}" for fund in funds for n, side in enumerate(["BUY", "SELL"])],
        "prices": ["security_id,price"] + [f"S{security},{1 + (number + security) % 90}" for security in range(100)],
    }.items():
        dated = [f"{lines[0]},effective_date", *(f"{line},{day}" for line in lines[1:])]
        (folder / f"{name}.csv").write_text("\n".join(dated) + "\n")


def days_work(binary: Path, folder: Path, days: int, runs: int) -> dict[str, Cost]:
    """What each command costs on each of `runs` more days, after `days` that came one by one and are closed."""
    dates, ruleoff = business_days(days + 1 + runs), Ruleoff.start(binary, folder, PROJECT)
    ruleoff.run("load", "past")
    (folder / "day").mkdir()
    for number, past in enumerate(dates[:days]):
        deliver(folder / "day", number, past)
        ruleoff.run("load", "day")
        if (days - 1 - number) % 20 == 0:
            ruleoff.run("build")
    (folder / "models/holdings.toml").write_text(HOLDINGS)
    ruleoff.run("drop-field", "holdings", "units")
    ruleoff.run("build")
    ruleoff.run("close", "--through", str(dates[days - 1]))
    costs: dict[str, list[Cost]] = {}
    for number in range(days, len(dates)):
        deliver(folder / "day", number, dates[number])
        day = str(dates[number])
        for name, words in {
            "Load a day of positions, trades and prices": ["load", "day"],
            "`build`": ["build"],
            "`status`": ["status"],
            "`close`": ["close", "--through", day],
            "`explain`": ["explain", "holdings", "value", "--entity", "F1", "--date", day, "--key", "S8"],
            "A query of one date": ["sql", f"select * from holdings where effective_date = '{day}'"],
        }.items():
            costs.setdefault(name, []).append(ruleoff.run(*words))
    return {name: median(each[1:]) for name, each in costs.items()}
