"""Jobs whose cost must follow their size. Each sets up a project at `scale` times its smallest size, and times it."""

from collections.abc import Callable
from pathlib import Path

from harness import Cost, Ruleoff, apart, connect
from workloads import business_days

Start = Callable[[dict[str, str]], Ruleoff]


def underlyings(start: Start, scale: int) -> Cost:
    days = business_days(400 * scale)
    lines = [f"O{key},basket,{day},U{place % 9}\n" for place, day in enumerate(days) for key in range(5)]
    header = "security_id,underlying_type,effective_date,underlying_id\n"
    return start({"underlyings.csv": header + "".join(lines)}).run("load", "underlyings.csv")


def full_lists(start: Start, scale: int) -> Cost:
    lists = {
        f"lists/securities_{day}.csv": "security_id,effective_date,name\n"
        + "".join(f"S{key},{day},Name {key}\n" for key in range(place, place + 200))
        for place, day in enumerate(business_days(50 * scale))
    }
    return start(lists).run("load", "lists", "--mode", "full")


def _positions(funds: int, days: int, quantity: int = 1) -> str:
    rows = (f"F{fund},{day},S{n},{quantity + n}\n" for day in business_days(days) for fund in range(funds) for n in range(20))
    return "entity_id,effective_date,security_id,quantity\n" + "".join(rows)


def _built(start: Start, funds: int, days: int, fields: int) -> Ruleoff:
    model = 'from = "positions"\n[lookups]\nquote = { table = "prices", on = "security_id" }\n[fields]\n'
    model += "".join(f'value_{field} = "quantity * quote.price + {field}"\n' for field in range(fields))
    prices = "".join(f"S{n},{day},2\n" for day in business_days(days) for n in range(20))
    files = {"in/positions.csv": _positions(funds, days), "in/prices.csv": "security_id,effective_date,price\n" + prices}
    ruleoff = start(files | {"models/wide.toml": model})
    ruleoff.run("load", "in")
    ruleoff.run("build")
    return ruleoff


def stale_fields(start: Start, scale: int) -> Cost:
    ruleoff = _built(start, 100, 5, 50 * scale)
    prices = ruleoff.project / "in/prices.csv"
    prices.write_text(prices.read_text().replace(",2\n", ",3\n"))
    (ruleoff.project / "in/positions.csv").write_text(_positions(50, 5, 2))
    ruleoff.run("load", "in")
    return ruleoff.run("status") + ruleoff.run("build")


def verifying(start: Start, scale: int) -> Cost:
    return _built(start, 500 * scale, 5, 3).run("verify", "--rebuild")


def _write(query: str, file: Path) -> None:
    connect(file.with_suffix(".duckdb")).execute(f"copy ({query}) to '{file}'")


def _loading(table: str, columns: str) -> Callable[[Start, int], Cost]:
    def load(start: Start, scale: int) -> Cost:
        ruleoff = start({})
        days = f"(select date '2015-01-01' + day::int as effective_date from range({100 * scale}) a(day))"
        query = f"select effective_date, {columns} from {days}, range(10000) b(n) order by effective_date"
        apart(_write, query, ruleoff.project / f"{table}.csv")
        return ruleoff.run("load", f"{table}.csv")

    return load


JOBS = {
    "Loading underlyings: 2,000 periods of five keys": underlyings,
    "`load --mode full`: 50 daily lists": full_lists,
    "A stale `status` and the rebuild: 50 fields": stale_fields,
    "`verify --rebuild`: 500 funds": verifying,
    "Loading a million trades": _loading(
        "trades", "'F' || n % 200 as entity_id, effective_date || '/' || n as trade_id, 'S' || n as security_id, n as amount"
    ),
    "Loading a million prices": _loading("prices", "'S' || n as security_id, 1 + hash(n, effective_date) % 999 as price"),
}
