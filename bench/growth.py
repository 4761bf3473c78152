"""Measures how Ruleoff's costs grow with history, small loads, cores and the memory that it is given."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Cost, Ruleoff, apart, arguments, median, table
from mart import start, take_step
from workloads import HOLDINGS, generate

Comparison = tuple[str, Cost, Cost]


def loaded(binary: Path, folder: Path, funds: int, days: int, rows: int, securities: int) -> Ruleoff:
    apart(generate, HOLDINGS, folder / "files", funds, days, rows, securities)
    ruleoff = start(binary, HOLDINGS, folder / "project")
    take_step(ruleoff, HOLDINGS, folder / "files", "load")
    return ruleoff


def first_build(ruleoff: Ruleoff, runs: int, *options: str) -> Cost:
    costs = []
    for _ in range(runs):
        copy = Ruleoff(ruleoff.binary, shutil.copytree(ruleoff.project, ruleoff.project.with_name("copy")))
        costs.append(copy.run("build", *options))
        shutil.rmtree(copy.project)
    return median(costs)


def more_days(binary: Path, folder: Path, runs: int) -> Iterator[Comparison]:
    builds, corrections = [], []
    for days in [20, 200]:
        ruleoff, costs = loaded(binary, folder / str(days), 200, days, 500, 10_000), []
        builds.append(first_build(ruleoff, runs))
        ruleoff.run("build")
        for _ in range(runs):
            costs.append(take_step(ruleoff, HOLDINGS, folder / f"{days}/files", "late batch"))
            ruleoff.run("load", *sorted(folder.glob(f"{days}/files/input/positions*"))[days // 2 :][:1])
            ruleoff.run("build")
        corrections.append(median(costs))
    yield "Building 200 funds: 20 days, and 200", builds[0], builds[1]
    yield "A late batch in those", corrections[0], corrections[1]


def ten_years(binary: Path, folder: Path, runs: int) -> Iterator[Comparison]:
    month, years = (loaded(binary, folder / str(days), 100, days, 5, 100) for days in [22, 2610])
    for ruleoff in (month, years):
        ruleoff.run("build")
    for command in ["status", "build"]:
        a, b = (median([ruleoff.run(command) for _ in range(5 * runs)]) for ruleoff in (month, years))
        yield f"`{command}` with nothing to do for 100 small funds: a month, and ten years", a, b


def small_loads(binary: Path, folder: Path, runs: int) -> Iterator[Comparison]:
    for name, header, line in [
        ("prices", "security_id,effective_date,price", "S{0},2024-01-31,{0}.5"),
        ("positions", "entity_id,effective_date,security_id,quantity", "F{0},2024-01-31,S{0},{0}"),
    ]:
        lines, costs = [line.format(number) for number in range(3000)], []
        for loads in [["\n".join(lines)], lines]:
            ruleoff = start(binary, HOLDINGS, folder / f"{name}{len(loads)}")
            for rows in loads:
                (ruleoff.project / f"{name}.csv").write_text(f"{header}\n{rows}\n")
                ruleoff.run("load", f"{name}.csv")
            query = f"select count(distinct security_id), sum({header.split(',')[-1]}) from warehouse.{name}"
            costs.append(median([ruleoff.run("sql", query) for _ in range(5 * runs)]))
        yield f"A query of 3,000 {name}: loaded at once, and one by one", costs[0], costs[1]


def resources(binary: Path, folder: Path, runs: int) -> Iterator[Comparison]:
    ruleoff = loaded(binary, folder, 1000, 20, 500, 50_000)
    usual = first_build(ruleoff, runs)
    yield (
        "Building 10 million positions: on all cores, and `--jobs 1`",
        usual,
        first_build(ruleoff, runs, "--jobs", "1"),
    )
    yield "The same: by default, and with `--memory 256MB`", usual, first_build(ruleoff, runs, "--memory", "256MB")


def main() -> None:
    args = arguments(__doc__).parse_args()
    rows: list[list[object]] = [["", "first", "second", "ratio of times"]]
    for measure in [more_days, ten_years, small_loads, resources]:
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            for name, a, b in measure(args.ruleoff, Path(scratch).resolve(), args.runs):
                rows.append([name, a, b, f"{b.seconds / a.seconds:.1f}"])
    print(table(rows))


if __name__ == "__main__":
    main()
