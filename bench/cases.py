"""The loads, models and queries of a month end on the holdings mart, each as Ruleoff and as DuckDB are given it."""

from dataclasses import dataclass, field
from pathlib import Path

from harness import connect
from workloads import LATE_FUND, SECURITIES, business_days


@dataclass(frozen=True)
class Case:
    command: list[str]
    theirs: str
    files: dict[str, str] = field(default_factory=dict)
    # A query of what the command stored.
    result: str = ""
    ending: str = "parquet"


def write_files(folder: Path, funds: int) -> None:
    """Adds last year's dealing and the ISINs to `input`, and writes the files that are loaded on top of that."""
    db = connect(folder / "generating.duckdb")
    db.execute(f"""
        create table past as select day::date as effective_date, row_number() over (order by day) as number
            from range(date '2014-01-01', date '2015-01-01', interval 1 day) a(day) where isodow(day) < 6;
        create macro dealt(book, lines) as table
            select printf('F%04d', fund) as entity_id, effective_date,
                printf('%s%07d', book, number * lines + n) as trade_id,
                id((hash(fund) % {SECURITIES} + hash(number, n) % 900 * 7919) % {SECURITIES}) as security_id,
                pick(['BUY', 'SELL'], hash(fund, number) + n) as trade_type,
                (hash(fund, number, n) % 2000000)::int * 0.01 as amount
            from past, range({funds}) a(fund), range(lines) b(n) order by number, fund, n;
        create table held as select * exclude (quantity), 'REGISTRAR' as source, quantity * 1.5 as quantity
            from '{folder}/input/positions_*.csv';
        copy (from dealt('E', 8)) to '{folder}/input/trades.csv';
        copy (from dealt('X', 32)) to '{folder}/trades.csv';
        copy (select 'ISIN' as id_type, 'XS00000' || id(s)[2:] as id, id(s) as security_id
            from range({SECURITIES}) a(s)) to '{folder}/input/identifiers.csv';
        copy (select id(s) as security_id, effective_date, (1 + hash(s, number) % 900000)::int * 0.001 as price
            from past, range({funds * 32}) a(s) order by number, s) to '{folder}/prices.csv';
        copy (select * exclude (security_id), 'XS00000' || security_id[2:] as isin from held)
            to '{folder}/positions_isin.csv';
        copy held to '{folder}/positions.parquet';
        copy (select entity_id as fund, strftime(effective_date, '%d.%m.%Y') as day, security_id as line,
            format('{{:,.1f}}', quantity) as units from held) to '{folder}/register.csv'""")


def _load(file: str, theirs: str, result: str, files: dict[str, str] | None = None) -> Case:
    return Case(["load", f"../files/{file}"], theirs, files or {}, f"select * from warehouse.{result}")


def _model(text: str, theirs: str) -> Case:
    return Case(["build", "--model", "timed"], theirs, {"models/timed.toml": text}, "select * from timed")


def _query(sql: str, ending: str = "parquet") -> Case:
    return Case(["sql", sql.replace(" trades ", " warehouse.trades ")], sql, ending=ending)


REGISTER = """files = "register.csv"
date_format = "%d.%m.%Y"
[publish.positions]
source = "'REGISTRAR'"
entity_id = "fund"
effective_date = "day"
security_id = "line"
quantity = "units"
"""
HELD = "positions where source = 'REGISTRAR'"
PERIOD = "from = 'trades'\ndates = 'business_day'\nwhere = \"event_date < date '2015-01-01'\"\n"

CASES = {
    "Load a year of trades beside stored ones": _load(
        "trades.csv", "from read_csv('trades.csv', types = {amount: 'decimal(18,2)'})", "trades where trade_id > 'X'"
    ),
    "Load a year of prices": _load(
        "prices.csv",
        "from read_csv('prices.csv', types = {price: 'decimal(18,3)'})",
        "prices where effective_date < '2015-01-01'",
    ),
    "Load positions by ISIN": _load(
        "positions_isin.csv",
        """select entity_id, effective_date, security_id, quantity
        from 'positions_isin.csv' join 'input/identifiers.csv' on id = isin""",
        HELD,
    ),
    "Load positions through a feed": _load(
        "register.csv",
        """select fund as entity_id, strptime(day, '%d.%m.%Y')::date as effective_date, line as security_id,
        replace(units, ',', '')::decimal(18, 1) as quantity from read_csv('register.csv', all_varchar = true)""",
        HELD,
        {"feeds/register.toml": REGISTER},
    ),
    "Load positions from Parquet": _load("positions.parquet", "from 'positions.parquet'", HELD),
    "Model: weights against another fund's": _model(
        f"""key = ["security_id"]
        sql = '''select security_id, coalesce(own.weight, 0) - coalesce(peer.weight, 0) as gap
            from own full join peer using (security_id)'''
        inputs.own.from = "details"
        inputs.peer = {{ from = "details", entity = "'{LATE_FUND}'" }}""",
        f"""select entity_id, effective_date, security_id, coalesce(own.weight, 0) - coalesce(peer.weight, 0) as gap
        from details own full join (
            select funds.entity_id, effective_date, security_id, weight
            from (select distinct entity_id from details) funds, details where details.entity_id = '{LATE_FUND}'
        ) peer using (entity_id, effective_date, security_id)""",
    ),
    "Model: moves since the day before": _model(
        """key = ["security_id"]
        sql = "select security_id, now.value - past.value as move from now join past using (security_id)"
        inputs.now.from = "details"
        inputs.past = { from = "details", at = "previous", optional = true }""",
        """select entity_id, effective_date, security_id, now.value - past.value as move
        from details now join (
            select * replace (effective_date + if(isodow(effective_date) = 5, 3, 1) as effective_date) from details
        ) past using (entity_id, effective_date, security_id)""",
    ),
    "Model: each fund's 20 largest holdings": _model(
        "from = 'details'\nwhere = 'rank() over (order by value desc) <= 20'\nfields.value = 'value'",
        """select entity_id, effective_date, security_id, value from details
        qualify rank() over (partition by entity_id, effective_date order by value desc) <= 20""",
    ),
    "Model: turnover to date, for each day of a year": _model(
        PERIOD + "period = 'year_to_date'\ngroup_by = []\nfields.turnover = 'sum(amount)'",
        """select entity_id, effective_date,
        sum(sum(amount)) over (partition by entity_id order by effective_date) as turnover
        from trades group by entity_id, effective_date""",
    ),
    "Query: one cell": _query(
        f"select * from details where entity_id = '{LATE_FUND}' and effective_date = '{business_days(9)[-1]}'"
    ),
    "Query: who holds some securities": _query("select entity_id, value from details where security_id like 'S0004%'"),
    "Query: totals by two columns": _query(
        "select country, rating, sum(value) as total, count(distinct entity_id) as funds from details group by 1, 2"
    ),
    "Query: a window over each holding's days": _query("""
        select effective_date, sum(abs(bought)) as units from (
            select effective_date, quantity - lag(quantity, 1, 0)
                over (partition by entity_id, security_id order by effective_date) as bought from details
        ) steps group by 1"""),
    "Query: trades joined to holdings": _query("""
        select rating, sum(amount) as dealt from trades t
        join details d on t.entity_id = d.entity_id and t.security_id = d.security_id group by 1"""),
    "Query: all rows as CSV": _query("select entity_id, effective_date, security_id, name, value from details", "csv"),
}
