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


def _master(columns: int, value: int) -> str:
    header = ",".join(f"score_{column}" for column in range(columns))
    return f"security_id,{header}\n" + "".join(f"S{n}{f',{value}' * columns}\n" for n in range(20))


def _built(start: Start, funds: int, fields: int) -> Ruleoff:
    """Each field reads a column of its own from the master."""
    names = [f"score_{field}" for field in range(fields)]
    rows = (f"F{fund},{day},S{n},{1 + n}\n" for day in business_days(5) for fund in range(funds) for n in range(20))
    lookup = 'from = "positions"\nlookups.security = { table = "securities", on = "security_id" }\n'
    ruleoff = start(
        {
            "tables/securities.toml": "".join(f'columns.{name} = "integer"\n' for name in names),
            "models/wide.toml": lookup + "".join(f'fields.{name} = "quantity * security.{name}"\n' for name in names),
            "positions.csv": "entity_id,effective_date,security_id,quantity\n" + "".join(rows),
            "securities.csv": _master(fields, 1),
        }
    )
    ruleoff.run("load", "positions.csv", "securities.csv")
    ruleoff.run("build")
    return ruleoff


def stale_fields(start: Start, scale: int) -> Cost:
    ruleoff = _built(start, 100, 50 * scale)
    (ruleoff.project / "securities.csv").write_text(_master(50 * scale, 2))
    ruleoff.run("load", "securities.csv")
    return ruleoff.run("status") + ruleoff.run("build")


def verifying(start: Start, scale: int) -> Cost:
    return _built(start, 500 * scale, 3).run("verify", "--rebuild")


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
        "trades",
        "'F' || n % 200 as entity_id, effective_date || '/' || n as trade_id, 'S' || n as security_id, n as amount",
    ),
    "Loading a million prices": _loading(
        "prices", "'S' || n as security_id, 1 + hash(n, effective_date) % 999 as price"
    ),
}
