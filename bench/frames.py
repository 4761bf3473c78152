"""Times the Python module: loading frames beside loading Parquet, and queries to frames beside DuckDB.

It needs the module, built with optimization: `pip install .`
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

import polars as pl

from harness import arguments, connect, table

QUERIES = {
    "all rows": "select {} from HELD",
    "one fund": "select {} from HELD where entity_id = 'F7'",
    "totals": "select entity_id, effective_date, sum(market_value) market_value from HELD group by 1, 2",
}
COLUMNS = "entity_id, effective_date, security_id, quantity, market_value"


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def line(work: str, ours: float, peer: str, theirs: float) -> list[object]:
    return [work, f"{ours:.3f} s", peer, f"{theirs:.3f} s", f"{theirs / ours:.2f}"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--funds", type=int, default=1000)
    options, ruleoff, database = parser.parse_args(), import_module("ruleoff"), connect(":memory:")
    rows: list[list[object]] = [["work", "Ruleoff", "beside", "its time", "times as fast"]]
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        path = Path(scratch) / "held.parquet"
        database.execute(f"""copy (
            select 'F' || fund as entity_id, date '2024-01-01' + day::integer as effective_date,
                'S' || (fund * 37 + place * 97) % 50000 as security_id,
                (hash(fund, place) % 99991)::decimal(18, 4) as quantity,
                (hash(fund, place, day) % 1000000000 * 0.01)::decimal(18, 2) as market_value
            from range(20) a(day), range({options.funds}) b(fund), range(500) c(place) order by 2, 1, 3) to '{path}'""")

        def load(data: object) -> tuple[Any, float]:
            projects = [ruleoff.init(tempfile.mkdtemp(dir=scratch)) for _ in range(options.runs)]
            return projects[0], median(timed(partial(project.load, data, table="positions")) for project in projects)

        frame, (_, of_file) = pl.read_parquet(path), load(path)
        for name, data in [
            ("pandas, with floats", frame.cast({pl.Decimal: pl.Float64}).to_pandas()),
            ("Polars", frame),
        ]:
            project, seconds = load(data)
            rows.append(line(f"Load a frame of {name}", seconds, "Ruleoff from Parquet", of_file))
        for name, query in QUERIES.items():
            ours, theirs = (
                query.format(COLUMNS).replace("HELD", held) for held in ["warehouse.positions", f"'{path}'"]
            )
            if project.sql(ours).to_polars()["market_value"].sum() != database.sql(theirs).pl()["market_value"].sum():
                raise SystemExit(f"{name} differs from DuckDB's")
            for library, our_way, their_way in [("Polars", "to_polars", "pl"), ("Arrow", "to_arrow", "to_arrow_table")]:
                times = [
                    median(timed(partial(answer, *how)) for _ in range(options.runs))
                    for how in [(project, ours, our_way), (database, theirs, their_way)]
                ]
                rows.append(line(f"To {library}: {name}", times[0], "DuckDB", times[1]))
    rows.append(line("`import`", imported("ruleoff"), "DuckDB", imported("duckdb")))
    print(table(rows))


def answer(engine: Any, query: str, way: str) -> object:  # noqa: ANN401
    return getattr(engine.sql(query), way)()


def imported(module: str) -> float:
    script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return median(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))


if __name__ == "__main__":
    main()
