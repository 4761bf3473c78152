"""Two marts, each written three ways, and the invented files that they are built from."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from harness import connect

SECURITIES = 50_000
LATE_FUND = "F0007"
LATE_SECURITY = "S00042"
LOOKUPS = """[lookups]
security = { table = "securities", on = "security_id" }
quote = { table = "prices", on = "security_id" }
"""


@dataclass(frozen=True)
class Workload:
    table: str
    # The base table's other columns, of a fund's row `n`, which holds the security `s`.
    columns: str
    # In each engine, the security's columns, its price and its rate to the dollar are at hand.
    fields: str
    sql: str
    frame: Callable[[pl.LazyFrame], pl.LazyFrame]
    group_by: tuple[str, ...]

    def project(self) -> dict[str, str]:
        total = '[fields]\nvalue = "sum(value)"\nlines = "count(*)"\n'
        return {
            "tables/securities.toml": '[columns]\nscore = "integer"\n',
            "models/details.toml": f'from = "{self.table}"\n{LOOKUPS}[fields]{self.fields}',
            "models/groups.toml": f'from = "details"\ngroup_by = {list(self.group_by)}\n{total}',
            "models/summary.toml": f'from = "details"\ngroup_by = []\n{total}',
        }


def _holdings(rows: pl.LazyFrame) -> pl.LazyFrame:
    rows = rows.with_columns(local_value=(pl.col("quantity") * pl.col("price")).round(2))
    rows = rows.with_columns(value=(pl.col("local_value") * pl.col("rate")).round(2))
    weight = (pl.col("value") / pl.col("value").sum().over("entity_id")).round(10)
    shown = ["name", "sector", "country", "rating", "quantity", "local_value", "value"]
    return rows.select("entity_id", "effective_date", "security_id", *shown, weight=weight)


HOLDINGS = Workload(
    table="positions",
    columns="100 + hash(fund, n, day) % 90000 as quantity",
    fields="""
        name = "security.name"
        sector = "security.sector"
        country = "security.country"
        rating = "security.rating"
        quantity = { expr = "quantity", type = "decimal(18,0)" }
        local_value = { expr = "quantity * quote.price", type = "decimal(18,2)" }
        value = { expr = "fx(local_value, security.currency, 'USD')", type = "decimal(18,2)" }
        weight = { expr = "value / sum(value) over ()", type = "decimal(18,10)" }
    """,
    sql="""
        security_id, name, sector, country, rating, quantity, (quantity * price)::decimal(18, 2) as local_value,
        (local_value * rate)::decimal(18, 2) as value, value / sum(value) over (partition by entity_id) as weight""",
    frame=_holdings,
    group_by=("sector",),
)


def _dealing(rows: pl.LazyFrame) -> pl.LazyFrame:
    is_in, gross = pl.col("trade_type").is_in(["BUY", "COVER"]), pl.col("quantity") * pl.col("price")
    size = pl.when(gross >= 5e6).then(pl.lit("block")).when(gross >= 1e5).then(pl.lit("round")).otherwise(pl.lit("odd"))
    return rows.select(
        "entity_id",
        "effective_date",
        "trade_id",
        "security_id",
        "sector",
        "country",
        "rating",
        direction=pl.when(is_in).then(pl.lit("in")).otherwise(pl.lit("out")),
        size=size,
        venue=pl.col("trade_id").str.slice(0, 4),
        label=pl.col("name").str.slice(0, 12).str.to_uppercase() + " " + pl.col("trade_type").str.to_lowercase(),
        value=(pl.when(is_in).then(gross).otherwise(-gross) * pl.col("rate")).round(2),
    )


DEALING = Workload(
    table="trades",
    columns="""
        ['XNYS', 'XLON', 'XETR'][n % 3 + 1] || '-' || (day * 1000 + n) as trade_id,
        ['BUY', 'SELL', 'SHORT', 'COVER'][(hash(n, fund, day) % 4)::int + 1] as trade_type,
        100 + hash(fund, n, day) % 90000 as quantity""",
    fields="""
        security_id = "security_id"
        sector = "security.sector"
        country = "security.country"
        rating = "security.rating"
        direction = "case when trade_type in ('BUY', 'COVER') then 'in' else 'out' end"
        size = '''case when quantity * quote.price >= 5000000 then 'block'
            when quantity * quote.price >= 100000 then 'round' else 'odd' end'''
        venue = "left(trade_id, 4)"
        label = "upper(left(security.name, 12)) || ' ' || lower(trade_type)"
        value = { type = "decimal(18,2)", expr = '''fx(quantity * quote.price
            * case when direction = 'in' then 1 else -1 end, security.currency, 'USD')''' }
    """,
    sql="""
        trade_id, security_id, sector, country, rating, if(trade_type in ('BUY', 'COVER'), 'in', 'out') as direction,
        case when quantity * price >= 5000000 then 'block' when quantity * price >= 100000 then 'round' else 'odd' end
            as size,
        left(trade_id, 4) as venue, upper(left(name, 12)) || ' ' || lower(trade_type) as label,
        ((quantity * price)::decimal(15, 4) * if(direction = 'in', rate, -rate))::decimal(18, 2) as value""",
    frame=_dealing,
    group_by=("sector", "direction", "size"),
)

WORKLOADS = {"holdings": HOLDINGS, "dealing": DEALING}


def business_days(count: int) -> list[date]:
    days = (date(2015, 1, 5) + timedelta(offset) for offset in range(count * 2))
    return [day for day in days if day.weekday() < 5][:count]


def generate(workload: Workload, folder: Path, funds: int, days: int, rows: int, securities: int = SECURITIES) -> None:
    """Writes `input`, with `rows` for each fund and day, and in `late` a corrected batch and a change of sector."""
    (folder / "input").mkdir(parents=True)
    (folder / "late").mkdir()
    db, dates = connect(folder / "generating.duckdb"), business_days(days)
    db.execute("create table days as select unnest($1) as effective_date, unnest(range($2)) as day", [dates, days])
    db.execute(f"""
        create macro id(s) as 'S' || lpad(s::text, 5, '0');
        create macro pick(list, seed) as list[(hash(seed) % len(list))::int + 1];
        create table master as
            select id(s) as security_id, if(version = 0, '2000-01-01', '{dates[days // 3]}')::date as effective_date,
                pick(['Alder', 'Birch', 'Cedar', 'Hazel', 'Larch'], s) || ' ' || s || ' Holdings' as name,
                'Sector ' || hash(s, version) % 11 as sector, pick(['US', 'GB', 'DE', 'JP', 'CH'], s + 1) as country,
                pick(['AAA', 'AA', 'A', 'BBB', 'BB'], s + 2) as rating, pick(['USD', 'EUR', 'GBP'], s + 3) as currency,
                hash(s) % 100 as score
            from range({securities}) a(s), range(2) b(version) where version = 0 or s % 20 = 0;
        copy master to '{folder}/input/securities.csv';
        copy (select * replace (date '{dates[days // 2]}' as effective_date, 'Moved' as sector) from master
            where security_id = '{LATE_SECURITY}') to '{folder}/late/securities.csv';
        copy (select id(s) as security_id, effective_date, (50000 + hash(s, day) % 2000000)::int * 0.0001 as price
            from days, range({securities}) a(s) order by day, s) to '{folder}/input/prices.csv';
        copy (select currency as from_currency, 'USD' as to_currency, effective_date,
                (1100000 + hash(currency, day) % 200000)::int * 0.000001 as rate
            from days, (values ('EUR'), ('GBP')) t(currency)) to '{folder}/input/fx_rates.csv';
        create macro rows_of(wanted) as table
            select printf('F%04d', fund) as entity_id, effective_date,
                id((hash(fund) % {securities} + n * 7919) % {securities}) as security_id, {workload.columns}
            from days, range({funds}) a(fund), range({rows}) b(n) where day = wanted order by fund, n;
        copy (select * replace (quantity + 1 as quantity) from rows_of({days // 2}) where entity_id = '{LATE_FUND}')
            to '{folder}/late/{workload.table}.csv'""")
    for day, stamp in enumerate(dates):
        db.execute(f"copy (from rows_of({day})) to '{folder}/input/{workload.table}_{stamp}.csv'")
