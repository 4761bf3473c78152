"""Measures how Ruleoff's costs grow with history, small loads, cores and the memory that it is given."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import Cost, Ruleoff, apart, arguments, median, table
from mart import take_step
from tenfold import JOBS
from workloads import HOLDINGS, generate
from years import days_work

Comparison = tuple[str, Cost, Cost]


def loaded(binary: Path, folder: Path, funds: int, days: int, rows: int, securities: int) -> Ruleoff:
    apart(generate, HOLDINGS, folder / "files", funds, days, rows, securities)
    ruleoff = Ruleoff.start(binary, folder / "project", HOLDINGS.project())
    take_step(ruleoff, HOLDINGS, folder / "files", "load")
    return ruleoff


def first_build(ruleoff: Ruleoff, runs: int, *options: str) -> Cost:
    return median([ruleoff.copy(ruleoff.project.with_name("copy")).run("build", *options) for _ in range(runs)])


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
    months, years = (days_work(binary, folder / str(days), days, 3 * runs) for days in [65, 2610])
    for name in months:
        yield f"{name}: after three months, and after ten years", months[name], years[name]


def tenfold(binary: Path, folder: Path, runs: int) -> Iterator[Comparison]:
    for place, (name, job) in enumerate(JOBS.items()):
        small, large = (
            median(
                [job(partial(Ruleoff.start, binary, folder / f"{place}-{scale}-{run}"), scale) for run in range(runs)]
            )
            for scale in [1, 10]
        )
        yield f"{name}, and ten times as many", small, large


def small_loads(binary: Path, folder: Path, runs: int) -> Iterator[Comparison]:
    for name, header, line in [
        ("prices", "security_id,effective_date,price", "S{0},2024-01-31,{0}.5"),
        ("positions", "entity_id,effective_date,security_id,quantity", "F{0},2024-01-31,S{0},{0}"),
    ]:
        lines, costs = [line.format(number) for number in range(1000)], []
        for loads in [["\n".join(lines)], lines]:
            ruleoff = Ruleoff.start(binary, folder / f"{name}{len(loads)}", HOLDINGS.project())
            for rows in loads:
                (ruleoff.project / f"{name}.csv").write_text(f"{header}\n{rows}\n")
                ruleoff.run("load", f"{name}.csv")
            query = f"select count(distinct security_id), sum({header.split(',')[-1]}) from warehouse.{name}"
            costs.append(median([ruleoff.run("sql", query) for _ in range(5 * runs)]))
        yield f"A query of 1,000 {name}: loaded at once, and one by one", costs[0], costs[1]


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
    measures = {measure.__name__: measure for measure in [more_days, ten_years, tenfold, small_loads, resources]}
    parser = arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=measures, default=measures)
    args = parser.parse_args()
    rows: list[list[object]] = [["", "first", "second", "ratio of times"]]
    for measure in map(measures.__getitem__, args.only):
        with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
            for name, a, b in measure(args.ruleoff, Path(scratch).resolve(), args.runs):
                rows.append([name, a, b, f"{b.seconds / a.seconds:.1f}"])
    print(table(rows))


if __name__ == "__main__":
    main()
