"""Loads, builds, corrects and reads one mart with Ruleoff, DuckDB and Polars, and checks that they agree."""

import os
import shutil
import tempfile
from pathlib import Path

from harness import Cost, Ruleoff, apart, arguments, connect, median, table
from peers import EXPOSURE, HISTORY, DuckDB, Peer, Polars
from workloads import WORKLOADS, Workload, business_days, generate

STEPS = ["load", "build", "back-fill", "late batch", "late reference", "read"]
PEERS: dict[str, type[Peer]] = {"DuckDB": DuckDB, "Polars": Polars}


def take_step(ruleoff: Ruleoff, workload: Workload, files: Path, step: str) -> Cost:
    if step == "load":
        return ruleoff.run("load", files / "input")
    if step == "build":
        return ruleoff.run("build")
    if step == "back-fill":
        with (ruleoff.project / "models/details.toml").open("a") as model:
            model.write('\nscore = "security.score"\n')
        return ruleoff.run("build", "--fields", "score")
    if step == "read":
        exposure = ruleoff.run("sql", EXPOSURE.format("mart.details"), "--output", "exposure.parquet")
        return exposure + ruleoff.run("sql", HISTORY.format("mart.details"), "--output", "history.parquet")
    late = workload.table if step == "late batch" else "securities"
    return ruleoff.run("load", files / f"late/{late}.csv") + ruleoff.run("build")


def peer_step(name: str, workload: Workload, files: Path, folder: Path, days: int, step: str) -> None:
    PEERS[name](workload, files, folder, business_days(days)).step(step)


def check(folder: Path) -> None:
    """Every row equals DuckDB's but for its weights, which are floats there. Polars's total is near that."""
    db = connect(folder / "checking.duckdb")
    for name in ["details", "groups", "summary", "exposure"]:
        theirs = f"'{folder}/DuckDB/{name}*.parquet'"
        columns = ", ".join(column for column in db.sql(f"from {theirs}").columns if column != "weight")
        a, b = (f"(select {columns} from {file})" for file in [f"'{folder}/Ruleoff/{name}.parquet'", theirs])
        if db.sql(f"({a} except all {b}) union all ({b} except all {a}) limit 1").fetchall():
            raise SystemExit(f"{name} differs from DuckDB's")
    totals = "select sum(abs(value))::double from '{}/{}/details_*.parquet'"
    exact, floats = (db.sql(totals.format(folder, peer)).fetchall()[0][0] for peer in PEERS)
    if abs(exact - floats) > 1e-8 * exact:
        raise SystemExit(f"the peers' totals differ: {exact} and {floats}")


def megabytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*")) >> 20


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--funds", type=int, default=1000)
    parser.add_argument("--days", type=int, default=20)
    args = parser.parse_args()
    workload = WORKLOADS[args.workload]
    costs: dict[str, dict[str, list[Cost]]] = {step: {name: [] for name in [*PEERS, "Ruleoff"]} for step in STEPS}
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        files, folder = Path(scratch, "files").resolve(), Path(scratch, "run").resolve()
        apart(generate, workload, files, args.funds, args.days, 500)
        print(f"{args.funds * args.days * 500:,} rows of {workload.table}, {megabytes(files / 'input')} MB of CSV")
        for run in range(args.runs):
            ruleoff = Ruleoff.start(args.ruleoff, folder / "Ruleoff", workload.project())
            for step in STEPS:
                for name in PEERS:
                    (folder / name).mkdir(exist_ok=True)
                    os.sync()
                    costs[step][name].append(apart(peer_step, name, workload, files, folder / name, args.days, step)[1])
                os.sync()
                costs[step]["Ruleoff"].append(take_step(ruleoff, workload, files, step))
            if run == 0:
                print(", ".join(f"{name} keeps {megabytes(folder / name)} MB" for name in costs["load"]))
                for model in ["details", "groups", "summary"]:
                    ruleoff.run("sql", f"select * from mart.{model}", "--output", f"{model}.parquet")
                apart(check, folder)
            shutil.rmtree(folder)
    rows: list[list[object]] = [["step", *PEERS, "Ruleoff", "over the faster"]]
    for step, by_name in costs.items():
        *peers, ours = (median(runs) for runs in by_name.values())
        fastest = min(peer.seconds for peer in peers)
        rows.append([step, *(f"{peer.seconds:.2f} s" for peer in peers), ours, f"{fastest / ours.seconds:.1f}×"])
    print(table(rows))


if __name__ == "__main__":
    main()
