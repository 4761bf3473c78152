"""Times the rest of a month end beside DuckDB, and checks that both give the same rows."""

import os
import tempfile
from pathlib import Path

from cases import CASES, Case, write_files
from harness import Cost, Ruleoff, apart, arguments, connect, median, table
from mart import take_step
from workloads import HOLDINGS, generate

# What DuckDB reads, as Parquet of its own making.
TABLES = {"details": "mart.details", "trades": "warehouse.trades", "positions": "warehouse.positions"}


def convert(folder: Path) -> None:
    db = connect(folder / "converting.duckdb")
    for name in TABLES:
        db.execute(f"copy (from '{folder}/base/{name}.parquet') to '{folder}/{name}.parquet'")


def by_duckdb(case: Case, folder: Path) -> None:
    db = connect(":memory:")
    db.execute(f"set file_search_path = '{folder}/files'")
    for name in TABLES:
        if name in case.theirs:
            db.execute(f"create view {name} as from '{folder}/{name}.parquet'")
    db.execute(f"copy ({case.theirs}) to '{folder}/theirs.{case.ending}'")


def by_ruleoff(case: Case, base: Ruleoff, folder: Path) -> tuple[Ruleoff, Cost]:
    if case.command[0] == "sql":
        return base, base.run(*case.command, "--output", folder / f"ours.{case.ending}")
    ruleoff = Ruleoff.start(base.binary, base.copy(folder / "copy").project, case.files)
    return ruleoff, ruleoff.run(*case.command)


def check(name: str, ending: str, folder: Path) -> None:
    """DuckDB multiplies and divides in floats, so numbers are compared to six places."""
    db, files = connect(folder / "checking.duckdb"), [f"'{folder}/{whose}.{ending}'" for whose in ["theirs", "ours"]]
    rows = db.sql(f"from {files[0]}")
    is_float = [str(kind) == "DOUBLE" for kind in rows.types]
    columns = ", ".join(f"{c}::decimal(28, 6)" if f else c for c, f in zip(rows.columns, is_float, strict=True))
    a, b = (f"(select {columns} from {file})" for file in files)
    if (
        not rows.limit(1).fetchall()
        or db.sql(f"({a} except all {b}) union all ({b} except all {a}) limit 1").fetchall()
    ):
        raise SystemExit(f"{name}: the rows differ from DuckDB's")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--funds", type=int, default=250)
    parser.add_argument("--only", default="", help="just the cases with this in their names")
    args = parser.parse_args()
    rows: list[list[object]] = [["", "DuckDB", "Ruleoff", "over DuckDB"]]
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder = Path(scratch).resolve()
        apart(generate, HOLDINGS, folder / "files", args.funds, 20, 500)
        apart(write_files, folder / "files", args.funds)
        base = Ruleoff.start(args.ruleoff, folder / "base", HOLDINGS.project())
        for step in ["load", "build"]:
            take_step(base, HOLDINGS, folder / "files", step)
        for name, stored in TABLES.items():
            base.run("sql", f"select * from {stored}", "--output", f"{name}.parquet")
        apart(convert, folder)
        for name in TABLES:
            (base.project / f"{name}.parquet").unlink()
        for name, case in ((name, case) for name, case in CASES.items() if args.only in name):
            os.sync()
            theirs = median([apart(by_duckdb, case, folder)[1] for _ in range(args.runs)])
            runs = [by_ruleoff(case, base, folder) for _ in range(args.runs)]
            if case.result:
                runs[-1][0].run("sql", case.result, "--output", folder / "ours.parquet")
            apart(check, name, case.ending, folder)
            ours = median([cost for _, cost in runs])
            rows.append([name, f"{theirs.seconds:.3f} s", ours, f"{theirs.seconds / ours.seconds:.2f}×"])
    print(table(rows))


if __name__ == "__main__":
    main()
