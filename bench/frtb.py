"""Loads shuffled single-tenor delta rows and nets them by bucket and vertex, with Ruleoff and with DuckDB."""

import csv
import math
import shutil
import tempfile
from pathlib import Path

from harness import Cost, Ruleoff, apart, arguments, connect, median, table

Nets = dict[tuple[str, str, float], float]

DATE = "2025-03-31"
RATES = {"USD": 1.0, "EUR": 1.0815, "GBP": 1.2918, "JPY": 0.006668, "CHF": 1.1309}
VERTICES = {
    "GIRR": [0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30],
    "CSR non-Sec": [0.5, 1, 3, 5, 10],
    "Commodity": [0, 0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30],
}
TENORS = ["1M", "3M", "6M", "9M", "1Y", "18M", "2Y", "3Y", "4Y", "5Y", "7Y", "10Y", "12Y", "15Y", "20Y", "25Y", "40Y"]


def generate(folder: Path, rows: int) -> None:
    """Each trade has four vectors of eight rows: two on 200 curves, one on 4,000 issuers and one on 120 commodities."""
    folder.mkdir()
    rates = "".join(f"{currency},USD,{rate},{DATE}\n" for currency, rate in RATES.items() if currency != "USD")
    (folder / "fx.csv").write_text("BaseCurrency,CounterCurrency,Rate,AsOfDate\n" + rates)
    connect(folder.parent / "generating.duckdb").execute(f"""
        copy (
            with shuffled as (select i, i // 32 as trade, i // 8 % 4 as leg from range({rows}) t(i) order by hash(i)),
            drawn as (
                select *, (hash(trade, leg) % 4000)::int as draw,
                    ['GIRR', 'GIRR', 'CSR non-Sec', 'Commodity'][leg + 1] as class,
                    case when leg < 2 then draw % 100 * 2 + leg when leg = 2 then draw else draw % 120 end as n,
                    {list(RATES)}[n % 5 + 1] as currency,
                    case leg when 2 then 'Issuer ' when 3 then 'Commodity ' else currency || ' curve ' end || n as name
                from shuffled)
            select '{DATE}' as AsOfDate, 'T' || lpad(trade::text, 9, '0') as TradeId, currency as DeltaCcy,
                ((hash(i, 1) % 20000001)::bigint - 10000000)::decimal(18, 0) * 0.01 as DeltaSensitivities,
                class as RiskClass, {TENORS}[(draw + i % 8 * 2) % {len(TENORS)} + 1] as SensitivityDates,
                name as RiskFactor, ['Yield', 'Yield', 'Bond', null][leg + 1] as Type,
                if(leg < 2, currency, null) as GIRRCcy, name as Underlying,
                if(leg = 2, ['IG', 'HY'][n % 2 + 1], null) as CSRQuality,
                if(leg = 3, 'Rotterdam', null) as CommodityLocation,
                if(leg < 2, currency, (n % if(leg = 2, 18, 11) + 1)::text) as Bucket
            from drawn
        ) to '{folder}/delta.csv'""")


def with_ruleoff(ruleoff: Ruleoff, files: Path) -> tuple[Nets, Cost]:
    (ruleoff.project / "ruleoff.toml").write_text("")
    netting = """
        select risk_class, bucket, unnest(vertices) as vertex, unnest(net) as net from (
            select risk_class, bucket, vertices, vector_sum(fx(sensitivities, currency, 'USD', effective_date)) as net
            from frtb.delta_details group by risk_class, bucket, vertices)"""
    cost = ruleoff.run("load", "--feed", "frtb", files) + ruleoff.run("sql", netting, "--output", "net.csv")
    with (ruleoff.project / "net.csv").open() as lines:
        rows = list(csv.reader(lines))[1:]
    return {(risk_class, bucket, float(vertex)): float(net) for risk_class, bucket, vertex, net in rows}, cost


def with_duckdb(folder: Path, files: Path, as_vectors: bool) -> Nets:
    """It adds up by tenor first, so that only some thousands of sums are interpolated."""
    db = connect(folder / "risk.duckdb").execute("set preserve_insertion_order = false")
    sent = f"read_csv('{files}/delta.csv', types = {{'DeltaSensitivities': 'double', 'Bucket': 'text'}})"
    if as_vectors:
        db.execute(f"""
            create temp table sent as from {sent};
            create table factors as
                select distinct AsOfDate, RiskClass, RiskFactor, Type, GIRRCcy, Underlying, CSRQuality,
                    CommodityLocation, Bucket
                from sent;
            create table delta as
                select AsOfDate, TradeId, RiskClass, RiskFactor, DeltaCcy,
                    list(SensitivityDates) as tenors, list(DeltaSensitivities) as amounts
                from sent group by all;
            drop table sent;
            create temp view points as
                select RiskClass, Bucket, DeltaCcy, unnest(tenors) as SensitivityDates,
                    unnest(amounts) as DeltaSensitivities
                from delta join factors using (AsOfDate, RiskClass, RiskFactor)""")
    else:
        db.execute(f"create table points as from {sent}")
    grid = ", ".join(f"('{name}', {vertex}::double)" for name, vertices in VERTICES.items() for vertex in vertices)
    nets = db.execute(f"""
        checkpoint;
        with by_tenor as (
            select RiskClass, Bucket, DeltaCcy, SensitivityDates as tenor, sum(DeltaSensitivities) as amount
            from points group by all),
        in_years as (
            select RiskClass, Bucket, amount * coalesce(Rate, 1) as amount,
                tenor[:-2]::double / if(tenor[-1] = 'M', 12, 1) as t
            from by_tenor left join '{files}/fx.csv' on BaseCurrency = DeltaCcy),
        grid as (
            select *, lag(v) over w as before, lead(v) over w as after
            from (values {grid}) g(RiskClass, v) window w as (partition by RiskClass order by v))
        select RiskClass, Bucket, v, sum(amount * case
            when t <= v then if(before is null, 1, greatest(0, (t - before) / (v - before)))
            else if(after is null, 1, greatest(0, (after - t) / (after - v))) end)
        from in_years join grid using (RiskClass) group by all""").fetchall()
    return {(risk_class, bucket, vertex): net for risk_class, bucket, vertex, net in nets}


def check(ours: Nets, theirs: Nets) -> None:
    if not ours or ours.keys() != theirs.keys():
        raise SystemExit("the buckets or vertices differ")
    for key, net in ours.items():
        if not math.isclose(net, theirs[key], rel_tol=1e-9, abs_tol=1e-4):
            raise SystemExit(f"{key}: Ruleoff has {net}, and DuckDB {theirs[key]}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    args = parser.parse_args()
    costs: dict[str, list[Cost]] = {"Ruleoff": [], "DuckDB": [], "DuckDB, with the rows left flat": []}
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        files, folder = Path(scratch, "input").resolve(), Path(scratch, "run")
        apart(generate, files, args.rows)
        print(f"{args.rows:,} rows in {(files / 'delta.csv').stat().st_size >> 20:,} MB")
        for _ in range(args.runs):
            for name, runs in costs.items():
                folder.mkdir()
                if name == "Ruleoff":
                    ours, cost = with_ruleoff(Ruleoff(args.ruleoff, folder), files)
                else:
                    theirs, cost = apart(with_duckdb, folder, files, name == "DuckDB")
                    check(ours, theirs)
                runs.append(cost)
                shutil.rmtree(folder)
    print(table([["", "load and net"], *([name, median(runs)] for name, runs in costs.items())]))
    print(f"All {len(ours):,} nets agree.")


if __name__ == "__main__":
    main()
