"""Times the FRTB capital of each desk and of the whole bank, with Ruleoff and with ultibi, and then one large bucket.

ultibi 0.7.0 pins an old Polars, so it needs an environment of its own, which --ultibi-python names. It gets the book in
its own layout, which is less work to read: a row for each trade and risk factor, with a column for each tenor, and with
the desk filled in. It neither converts currencies nor interpolates, so all amounts are in dollars and on the vertices.
"""

import csv
import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import MEGABYTE, Cost, Ruleoff, apart, arguments, connect, median, table

# The low, medium and high charge of each desk, risk class and measure.
Charges = dict[tuple[str, str, str], list[float]]

DATE = "2025-03-31"
# The won is left out, since ultibi counts its FX delta and curvature twice.
CURRENCIES = "USD EUR GBP JPY CHF CAD AUD SEK NOK NZD CNY HKD SGD TWD INR MXN BRL ZAR PLN CZK".split()
TENORS = [0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30]
MATURITIES = [0.5, 1, 3, 5, 10]
# Each class's per cent of the trades, deltas to a trade, names, buckets, first desk and number of desks.
CLASSES = {
    "GIRR": (35, 8, len(CURRENCIES), 0, 0, 50),
    "CSR non-Sec": (22, 3, 18_000, 18, 12, 12),
    "CSR Sec CTP": (2, 3, 500, 16, 24, 2),
    "CSR Sec non-CTP": (3, 3, 1_500, 25, 26, 3),
    "Equity": (20, 2, 10_000, 13, 29, 12),
    "Commodity": (6, 3, 110, 11, 41, 5),
    "FX": (12, 1, len(CURRENCIES) - 1, 0, 0, 50),
}
# Where ultibi departs from the standard.
DEPARTURES = {
    "CSR Sec CTP": "bucket 16 has a correlation, and bonds and swaps correlate at 99.9%, not 99%",
    "CSR Sec non-CTP": "two tranches correlate at 99.9%, not 40%, bucket 9 weighs 1.25%, and 25 is under the root",
    "Commodity curvature": "only the delta at the tenor 0 is taken off",
}
SETTINGS = '[frtb]\ncurrency = "USD"\nrules = "basel"\n'


def generate(folder: Path, rows: int) -> None:
    """One trade in five is an option, with two vegas and a curvature. The first names of a class are traded most."""
    for contender in ["ruleoff", "ultibi"]:
        (folder / contender).mkdir(parents=True)
    slots = [(name, *shape) for name, (share, *shape) in CLASSES.items() for _ in range(share)]
    classes = ", ".join(str((slot, *shape)) for slot, shape in enumerate(slots))
    db = connect(folder / "generating.duckdb")
    db.execute(f"""
        create macro draw(n, a, b) as (hash(a::text || ' ' || b) % n)::int;
        create macro amount(size, a, b) as ((draw(2000001, a, b) - 980000) * size / 1e6)::decimal(18, 2);
        create temp table trades as
            with drawn as (
                select *, draw(5, trade, 'option') = 0 as is_option, deltas + 3 * is_option::int as legs,
                    floor(names * (draw(1000000, trade, 'name') / 1e6) ** 2)::int as n
                from range({rows // 4}) t(trade)
                join (values {classes}) c(slot, class, deltas, names, buckets, first_desk, desks)
                    on slot = draw(100, trade, 'class'))
            select *, 'T' || lpad(trade::text, 9, '0') as TradeId,
                'Desk ' || (first_desk + draw(desks, trade, 'desk')) as desk,
                sum(legs) over (order by trade) - legs as rows_before
            from drawn qualify rows_before < {rows};
        create temp table legs as
            with numbered as (select *, unnest(range(least(legs, {rows} - rows_before)::int)) as leg from trades),
            described as (
                select *, case when leg < deltas then 'delta' when leg < deltas + 2 then 'vega' else 'curvature' end
                        as measure,
                    {CURRENCIES}[n + if(class = 'FX', 2, 1)] as currency,
                    if(class = 'GIRR', draw(3, trade, 'curve') + 3 * (leg between 4 and 7)::int, null) as curve
                from numbered)
            select '{DATE}' as AsOfDate, TradeId, class as RiskClass, desk, measure, leg, is_option,
                case class when 'GIRR' then currency || ' curve ' || curve when 'FX' then currency
                    else class || ' ' || n end as Underlying,
                case when class = 'GIRR' then case curve when 4 then 'Inflation' when 5 then 'Basis' else 'Yield' end
                    when measure != 'delta' then null
                    when class = 'Equity' then ['Spot', 'Repo'][leg + 1]
                    when class like 'CSR%' then ['Bond', 'CDS'][draw(2, trade, 'type') + 1] end as Type,
                if(buckets = 0, currency, (n % buckets + 1)::text) as Bucket,
                if(class = 'Commodity' and measure = 'delta', 'Port ' || draw(3, trade, 'port'), null)
                    as CommodityLocation,
                if(class = 'FX', 'USD', null) as FxCounterCcy,
                case when measure = 'vega' then {MATURITIES}[draw(4, trade, 'expiry') + leg - deltas + 1]
                    when measure = 'curvature' or Type in ('Inflation', 'Basis') then null
                    when class like 'CSR%' then {MATURITIES}[draw(3, trade, 'tenor') + leg + 1]
                    when class in ('GIRR', 'Commodity') then {TENORS}[draw(7, trade, 'tenor') + leg % 4 + 1]
                    end::double as tenor,
                if(class = 'GIRR' and measure = 'vega', {MATURITIES}[draw(5, trade, 'swap') + 1], null)::double
                    as underlying_tenor,
                amount(if(measure = 'delta', 1e6, 1e5), trade, leg) as amount, amount(1e5, trade, 'down') as down
            from described""")
    shared = "AsOfDate, TradeId, RiskClass, Underlying, Type, Bucket, CommodityLocation, FxCounterCcy"
    for measure, columns in {
        "delta": "tenor as SensitivityDates, amount as DeltaSensitivities, 'USD' as DeltaCcy",
        "vega": """tenor as OptionMaturity, underlying_tenor as UnderlyingMaturity, amount as VegaSensitivities,
            'USD' as VegaCcy""",
        "curvature": """amount as Shift_Up_PV, down as Shift_Down_PV, 'Y' as "PV Applied", 'USD' as CurvatureCcy""",
    }.items():
        query = f"select {shared}, {columns} from legs where measure = '{measure}' order by TradeId, leg"
        db.execute(f"copy ({query}) to '{folder}/ruleoff/{measure}.csv'")
    by_tenor = ", ".join(
        f"sum(amount) filter (tenor = {tenor}) as Sensitivity_{str(tenor).replace('.', '')}Y" for tenor in TENORS
    )
    db.execute(f"""
        copy (select '{DATE}' as AsOfDate, TradeId, desk as Book from trades order by trade)
            to '{folder}/ruleoff/trades.csv';
        copy (select distinct '{DATE}' as AsOfDate, desk as Name, null as Parent, 'Y' as FRTBDesk from trades)
            to '{folder}/ruleoff/books.csv';
        -- ultibi takes off only the deltas whose rows have shifted values, so each has them, if only 0.
        copy (
            with placed as (
                select *,
                    is_option and measure = 'delta' and coalesce(Type, '') not in ('Inflation', 'Basis', 'Repo')
                        as is_taken_off,
                    sum(amount) filter (measure = 'curvature') over trade as up,
                    sum(down) filter (measure = 'curvature') over trade as trades_down
                from legs window trade as (partition by TradeId) qualify measure != 'curvature')
            select TradeId, desk as Desk, if(measure = 'vega', 'Vega', 'Delta') as RiskCategory,
                replace(replace(placed.RiskClass, ' ', '_'), '-', '') as RiskClass,
                Underlying || coalesce(FxCounterCcy, '') as RiskFactor,
                case Type when 'Spot' then 'EqSpot' when 'Repo' then 'EqRepo' when 'Basis' then 'XCCY' else Type end
                    as RiskFactorType,
                CommodityLocation, replace(underlying_tenor || 'Y', '.0', '') as GirrVegaUnderlyingMaturity,
                Bucket || coalesce(FxCounterCcy, '') as BucketBCBS,
                sum(up * (leg = 0)::int) filter (is_taken_off) as PnL_Up,
                sum(trades_down * (leg = 0)::int) filter (is_taken_off) as PnL_Down,
                sum(amount) filter (measure = 'delta' and tenor is null) as SensitivitySpot, {by_tenor}
            from placed group by all order by TradeId
        ) to '{folder}/ultibi/book.csv'""")
    db.close()


def generate_bucket(folder: Path, factors: int) -> None:
    """One desk's delta in one bucket of credit. Each issuer has ten risk factors: five tenors of bonds and of swaps."""
    folder.mkdir(parents=True)
    connect(":memory:").execute(f"""
        copy (
            select '{DATE}' as AsOfDate, 'T' || i // 5 as TradeId, 'CSR non-Sec' as RiskClass, '3' as Bucket,
                'Issuer ' || i // 10 as Underlying, ['Bond', 'CDS'][i // 5 % 2 + 1] as Type,
                {MATURITIES}[i % 5 + 1] as SensitivityDates,
                (hash(i) % 2000001)::bigint - 980000 as DeltaSensitivities, 'USD' as DeltaCcy
            from range({factors}) t(i)
        ) to '{folder}/delta.csv'""")


def with_ruleoff(binary: Path, folder: Path, files: Path) -> tuple[Charges, Cost, Cost]:
    """The charges, what they cost from the files, and what they cost once the files are loaded."""
    ruleoff = Ruleoff.start(binary, folder, {"ruleoff.toml": SETTINGS})
    ruleoff.run("model", "add", "frtb_capital")
    load, build = ruleoff.run("load", "--feed", "frtb", files), ruleoff.run("build")
    query = "select desk, risk_class, measure, low, medium, high from mart.frtb_capital"
    ruleoff.run("sql", query, "--output", "capital.csv")
    with (folder / "capital.csv").open() as lines:
        rows = list(csv.reader(lines))[1:]
    shutil.rmtree(folder)
    return {(row[0], row[1], row[2]): [float(cell) for cell in row[3:]] for row in rows}, load + build, build


def with_ultibi(python: str, files: Path) -> tuple[Charges, Cost, Cost]:
    script = Path(__file__).with_name("capital_ultibi.py")
    ran = subprocess.run([python, script, files / "book.csv"], capture_output=True, text=True)
    if ran.returncode != 0:
        raise SystemExit(f"{ran.stderr}ultibi failed, with the status {ran.returncode}")
    found = json.loads(ran.stdout)
    charges = {(desk, risk_class, measure): values for desk, risk_class, measure, values in found["charges"]}
    peak = found["peak"] // MEGABYTE
    return charges, Cost(found["prepare"] + found["compute"], peak), Cost(found["compute"], peak)


def compare(ours: Charges, theirs: Charges) -> int:
    """How many charges agree. ultibi has a 0 where a desk has no such sensitivities."""
    if not ours or ours.keys() - theirs.keys():
        raise SystemExit("the desks or charges differ")
    compared = [key for key in theirs if not {key[1], f"{key[1]} {key[2]}"} & DEPARTURES.keys()]
    for key in compared:
        own = ours.get(key, [0, 0, 0])
        if not all(math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-4) for a, b in zip(own, theirs[key], strict=True)):
            raise SystemExit(f"{key}: Ruleoff has {own}, and ultibi {theirs[key]}")
    return sum(key in ours for key in compared)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--ultibi-python", default=sys.executable, help="a Python that has ultibi 0.7.0")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        files, folder = Path(scratch, "input").resolve(), Path(scratch, "run")
        apart(generate, files, args.rows)
        results = {
            "Ruleoff": [with_ruleoff(args.ruleoff, folder, files / "ruleoff") for _ in range(args.runs)],
            "ultibi": [with_ultibi(args.ultibi_python, files / "ultibi") for _ in range(args.runs)],
        }
        rows: list[list[object]] = [[f"{args.rows:,} sensitivities", "CSV", "from the files", "once loaded"]]
        for name, runs in results.items():
            size = sum(path.stat().st_size for path in (files / name.lower()).iterdir())
            rows.append([name, f"{size >> 20:,} MB", median([r[1] for r in runs]), median([r[2] for r in runs])])
        print(table(rows), end="\n\n")
        rows = [["risk factors in one bucket", "from the files", "once loaded"]]
        for factors in [5_000, 50_000]:
            apart(generate_bucket, files / str(factors), factors)
            runs = [with_ruleoff(args.ruleoff, folder, files / str(factors)) for _ in range(args.runs)]
            rows.append([f"{factors:,}", median([r[1] for r in runs]), median([r[2] for r in runs])])
        print(table(rows), end="\n\n")
    ours = {key: charges for key, charges in results["Ruleoff"][0][0].items() if key[2] != "total"}
    agreed = compare(ours, results["ultibi"][0][0])
    print(f"{agreed:,} of {len(ours):,} charges agree in all three scenarios. These are not compared, since in ultibi:")
    for charges, reason in DEPARTURES.items():
        print(f"- {charges}: {reason}")


if __name__ == "__main__":
    main()
