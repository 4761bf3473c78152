"""Times security returns, contribution and attribution beside Polars and perfattr, and then periods and packs.

All start from valued holdings. Polars stores the same three tables. perfattr is handed each holding's weight and
return, for a fiftieth of the funds, and its time is multiplied by fifty.
"""

import tempfile
from datetime import date
from importlib import import_module
from pathlib import Path

import polars as pl

from harness import Cost, Ruleoff, apart, arguments, connect, median, table
from workloads import business_days

CELL = ["entity_id", "effective_date"]
VALUED = ["position_details", "by_security", "fund_summary"]
SHARE = 50


def write(folder: Path, funds: int, holdings: int, days: list[date]) -> None:
    """Each day a fund buys more of two holdings, with money that is paid in. The index has 500 securities."""
    folder.mkdir(parents=True)
    database = connect(":memory:")
    database.execute("create table days as select unnest($1) as effective_date, unnest(range(len($1))) as day", [days])
    database.execute(f"""
        create macro price(n, day) as (50 + n % 90 + hash(n, day) % 400 / 100)::decimal(18, 2);
        create table held as select 'F' || fund as entity_id, (fund * 37 + place * 13) % 5000 as n, effective_date, day,
            100 + fund % 50 + place + 10 * ((day + place) // {holdings // 2}) as quantity,
            day > 0 and (day + place) % {holdings // 2} = 0 as is_bought
        from range({funds}) a(fund), range({holdings}) b(place), days
        union all select 'INDEX', n * 7, effective_date, day, 1000 + n, false from range(500) a(n), days""")
    for name, query in {
        "entities": """select distinct entity_id, 'USD' as base_currency, nullif('INDEX', entity_id) as benchmark_id,
            if(entity_id = 'INDEX', 'index', 'fund') as entity_type from held""",
        "securities": """select 'S' || n as security_id, 'Company ' || n as name, 'share' as instrument,
            'USD' as currency, 'Sector ' || n % 11 as sector from range(5000) a(n)""",
        "positions": """select entity_id, effective_date, 'S' || n as security_id, quantity,
            quantity * price(n, day) as market_value from held order by 2, 1, 3""",
        "trades": """select entity_id, effective_date, day || '-' || n as trade_id, 'S' || n as security_id,
            10 as quantity, 10 * price(n, day) as amount from held where is_bought""",
        "cash": """select entity_id, effective_date, 'C' || day as transaction_id, 'subscription' as cash_type,
            sum(10 * price(n, day)) as amount from held where is_bought group by all""",
    }.items():
        database.execute(f"copy ({query}) to '{folder / name}.parquet'")


def with_polars(folder: Path, out: Path) -> None:
    def scan(name: str) -> pl.LazyFrame:
        return pl.scan_parquet(folder / f"{name}.parquet").with_columns(pl.col(pl.Decimal).cast(pl.Float64))

    col, key = pl.col, [*CELL, "security_id"]
    held = scan("positions")
    days = (
        held.select(col("effective_date").unique().sort())
        .with_columns(next=col("effective_date").shift(-1))
        .drop_nulls()
    )
    before = held.join(days, on="effective_date").select(
        "entity_id", "security_id", effective_date="next", begin_value="market_value", begin_quantity="quantity"
    )
    today = held.join(days, left_on="effective_date", right_on="next", how="semi").rename({"market_value": "end_value"})
    traded = scan("trades").group_by(key).agg(net_flow=col("amount").sum(), units=col("quantity").sum())
    returns = (
        today.join(before, on=key, how="full", coalesce=True)
        .join(traded, on=key, how="full", coalesce=True)
        .fill_null(0)
        .with_columns(gain=col("end_value") - col("begin_value") - col("net_flow"))
        .select(
            *key,
            "begin_value",
            "end_value",
            "net_flow",
            "gain",
            return_pct=pl.when(col("begin_value") > 0).then(100 * col("gain") / col("begin_value")),
            unexplained_quantity=col("quantity") - col("begin_quantity") - col("units"),
        )
        .collect()
    )
    returns.write_parquet(out / "security_returns.parquet")
    capital = col("begin_value").sum().over(CELL)
    parts = returns.select(*key, weight=col("begin_value") / capital, part=100 * col("gain") / capital)
    parts.write_parquet(out / "contribution.parquet")
    sectors = (
        parts.lazy()
        .join(scan("securities"), on="security_id")
        .group_by(*CELL, "sector")
        .agg(col("weight", "part").sum())
    )
    index = sectors.filter(entity_id="INDEX").select(
        "effective_date",
        "sector",
        their_weight="weight",
        theirs=col("part") / col("weight"),
        total=col("part").sum().over(CELL),
    )
    sectors.filter(col("entity_id") != "INDEX").join(index, on=["effective_date", "sector"]).select(
        *CELL,
        "sector",
        allocation_pct=(col("weight") - col("their_weight")) * (col("theirs") - col("total")),
        selection_pct=col("part") - col("weight") * col("theirs"),
    ).sink_parquet(out / "attribution.parquet")


def hand_over(folder: Path, out: Path, funds: int) -> None:
    names = ["INDEX", *(f"F{fund}" for fund in range(funds))]
    pl.scan_parquet(out / "contribution.parquet").filter(pl.col("entity_id").is_in(names)).select(
        "entity_id",
        "weight",
        (pl.col("part") / pl.col("weight") / 100).alias("return"),
        from_date="effective_date",
        thru_date="effective_date",
        identifier="security_id",
    ).sink_parquet(out / "sides.parquet")
    sectors = pl.scan_parquet(folder / "securities.parquet")
    sectors.select(identifier="security_id", classification_identifier="sector").sink_parquet(out / "sectors.parquet")


def with_perfattr(out: Path) -> None:
    perfattr, pandas = import_module("perfattr"), import_module("pandas")
    sides = {
        name: side.drop(columns="entity_id")
        for name, side in pandas.read_parquet(out / "sides.parquet").groupby("entity_id")
    }
    index, sectors = sides.pop("INDEX"), pandas.read_parquet(out / "sectors.parquet")
    for side in sides.values():
        prepared = perfattr.prepare_attribution(side, index, portfolio_mapping=sectors, benchmark_mapping=sectors)
        perfattr.calculate_attribution(prepared.portfolio, prepared.benchmark)


def compare(project: Path, out: Path) -> None:
    ours, theirs = (pl.read_parquet(folder / "attribution.parquet").sort(*CELL, "sector") for folder in [project, out])
    for effect in ["allocation_pct", "selection_pct"]:
        if len(ours) != len(theirs) or ((ours[effect].cast(pl.Float64) - theirs[effect]).abs() > 1e-8).any():
            raise SystemExit(f"{effect} differs from that of Polars")


def link_with_duckdb(project: Path) -> None:
    connect(":memory:").execute(f"""copy (
        with grown as (select *, product(1 + coalesce(return_pct::double, 0) / 100)
            over (partition by entity_id order by effective_date) as growth from '{project}/returns.parquet'),
        periods as (select *, effective_date as day,
            unnest(['mtd', 'qtd', 'ytd', '1y', '3y', '5y', 'inception']) as period,
            unnest([date_trunc('month', day) - interval 1 day, date_trunc('quarter', day) - interval 1 day,
                date_trunc('year', day) - interval 1 day, day - interval 1 year, day - interval 3 year,
                day - interval 5 year, min(effective_date) over ()]) as since from grown),
        linked as (
            select today.entity_id, today.effective_date, period, 100 * today.growth / start.growth - 100 as return_pct
            from periods today asof left join grown start
                on today.entity_id = start.entity_id and since >= start.effective_date)
        select fund.*, bench.return_pct as benchmark_pct, fund.return_pct - bench.return_pct as excess_pct
        from linked fund join (from linked where entity_id = 'INDEX') bench using (effective_date, period)
    ) to '{project}/linked.parquet'""")


def valued(binary: Path, folder: Path, funds: int, holdings: int, days: list[date]) -> Ruleoff:
    apart(write, folder / "in", funds, holdings, days)
    ruleoff = Ruleoff.start(binary, folder / "project", {})
    ruleoff.run("model", "add", *VALUED)
    ruleoff.run("load", folder / "in")
    ruleoff.run("build")
    return ruleoff


def added(ruleoff: Ruleoff, folder: Path, runs: int, *models: str) -> tuple[Ruleoff, Cost]:
    """A copy with these models built, and what that cost."""
    ruleoff.run("model", "add", *models)
    return Ruleoff(ruleoff.binary, folder), median([ruleoff.copy(folder).run("build") for _ in range(runs)])


def one_more_day(binary: Path, folder: Path, days: int, runs: int) -> Cost:
    """For 20 funds with every model of returns, whose history is closed."""
    dates, costs = business_days(days + 1 + runs), []
    apart(write, folder / "in", 20, 20, dates)
    ruleoff = Ruleoff.start(binary, folder / "project", {})
    ruleoff.run("model", "add", "period_returns", "ytd_attribution", "risk")
    ruleoff.run("load", folder / "in/entities.parquet", folder / "in/securities.parquet")
    for first, last in [(dates[0], dates[days - 1]), *zip(dates[days:], dates[days:], strict=True)]:
        for name in ["positions", "trades", "cash"]:
            rows = pl.scan_parquet(folder / f"in/{name}.parquet").filter(
                pl.col("effective_date").is_between(first, last)
            )
            rows.sink_parquet(folder / f"day/{name}.parquet", mkdir=True)
        ruleoff.run("load", folder / "day")
        costs.append(ruleoff.run("build"))
        ruleoff.run("close", "--through", str(last))
    return median(costs[2:])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--funds", type=int, default=1000)
    options = parser.parse_args()
    funds, runs, binary, days = options.funds, options.runs, options.ruleoff, business_days(64)
    rows: list[list[object]] = [["work", "Ruleoff", "peer", "its time", "times as fast"]]

    def report(work: str, ours: Cost, peer: str = "", theirs: float = 0) -> None:
        rows.append([work, ours, peer, *([f"{theirs:.2f} s", f"{theirs / ours.seconds:.2f}"] if peer else ["", ""])])

    with tempfile.TemporaryDirectory(dir=options.scratch) as name:
        scratch = Path(name)
        ruleoff, ours = added(valued(binary, scratch, funds, 200, days), scratch / "a", runs, "attribution")
        theirs = median([apart(with_polars, scratch / "in", scratch)[1] for _ in range(runs)])
        report("Security returns, contribution and attribution", ours, "Polars", theirs.seconds)
        ruleoff.run("sql", "select * from mart.attribution", "--output", "attribution.parquet")
        apart(compare, ruleoff.project, scratch)
        apart(hand_over, scratch / "in", scratch, funds // SHARE)
        report("The same", ours, "perfattr", SHARE * apart(with_perfattr, scratch)[1].seconds)
        ruleoff, ours = added(ruleoff, scratch / "b", runs, "period_returns")
        ruleoff.run("sql", "select * from mart.returns", "--output", "returns.parquet")
        theirs = median([apart(link_with_duckdb, ruleoff.project)[1] for _ in range(runs)])
        report("Seven linked periods for each day", ours, "DuckDB", theirs.seconds)
        ruleoff, _ = added(ruleoff, scratch / "a", 1, "risk", "top_ten", "by_sector")
        for kind in ["html", "xlsx"]:
            words = ["pack", "factsheet", "--date", str(days[-1]), "--output", f"out/{{entity}}.{kind}"]
            report(f"A fact sheet for each fund, as {kind}", median([ruleoff.run(*words) for _ in range(runs)]))
        for year, history in [("first", 200), ("tenth", 2550)]:
            report(f"One more day, in the {year} year", one_more_day(binary, scratch / year, history, runs))
    print(table(rows))


if __name__ == "__main__":
    main()
