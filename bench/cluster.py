"""Measures a build on a cluster against a local one, and the costs from which a large deployment can be sized."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from growth import first_build, loaded
from harness import Cost, Ruleoff, arguments, table


@contextmanager
def cluster(binary: Path) -> Iterator[str]:
    """A scheduler, and two executors that each have one core. Gives the address."""
    listen = ["cluster", "scheduler", "--listen", "127.0.0.1:0", "--json"]
    processes = [subprocess.Popen([binary, *listen], stdout=subprocess.PIPE)]
    try:
        said = processes[0].stdout
        assert said is not None
        address: str = json.loads(b"".join(said.readline() for _ in range(3)))["scheduler"]
        for core in sorted(os.sched_getaffinity(0))[:2]:
            work = ["cluster", "executor", "--scheduler", address, "--jobs", "1"]
            processes.append(subprocess.Popen([binary, *work], preexec_fn=partial(os.sched_setaffinity, 0, {core})))
        time.sleep(3)
        with urllib.request.urlopen(f"http://{address}/readyz") as ready:
            assert b"2 executors" in ready.read()
        yield address
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def against_local(binary: Path, folder: Path, runs: int) -> Iterator[tuple[str, object]]:
    ruleoff = loaded(binary, folder, 1000, 20, 500, 50_000)
    local = first_build(ruleoff, runs, "--jobs", "2")
    with cluster(binary) as address:
        remote = first_build(ruleoff, runs, "--jobs", "2", "--cluster", address)
    yield "Building 10 million positions on two cores", local
    yield "The same on two executors", f"{remote.seconds:.2f} s, or {remote.seconds / local.seconds:.2f} times as long"


def many_funds(binary: Path, folder: Path, runs: int) -> Iterator[tuple[str, object]]:
    funds, days, holdings = 50_000, 2, 100
    ruleoff = loaded(binary, folder, funds, days, holdings, 50_000)
    yield "Building 50,000 funds of 100 holdings for two days, on one core", first_build(ruleoff, runs, "--jobs", "1")
    with cluster(binary) as address:
        before = os.times()
        cost, after = first_build(ruleoff, runs, "--cluster", address), os.times()
    busy = (after.children_user + after.children_system - before.children_user - before.children_system) / runs
    yield "The same on two executors", f"{cost.seconds:.2f} s"
    yield "The coordinator's processor time in that, and its peak", Cost(busy, cost.megabytes)
    ruleoff.run("build")
    files = size(ruleoff.project / "store/files")
    yield "Data files, for each position", f"{files / (funds * days * holdings):.0f} bytes"
    yield "Catalog, for each fund and date", f"{(size(ruleoff.project / 'store') - files) / (funds * days):.0f} bytes"


def commits(binary: Path, folder: Path, store: str | None) -> Iterator[tuple[str, object]]:
    days = 500
    ruleoff = loaded(binary, folder, 10, days, 1, 100)
    copy = Ruleoff(binary, shutil.copytree(ruleoff.project, folder / "shared"))
    yield "A commit of one small date, locally", f"{1000 * ruleoff.run('build').seconds / days:.1f} ms"
    if store:
        (copy.project / "ruleoff.toml").write_text(f"store = {{ {store} }}")
        copy.run("migrate-store")
        yield "The same in the shared store", f"{1000 * copy.run('build').seconds / days:.1f} ms"


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--store", help="""an empty one, as "catalog = 'postgres://...', files = 's3://...'" """)
    args = parser.parse_args()
    rows: list[tuple[str, object]] = [("what", "measured")]
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        folder = Path(scratch).resolve()
        rows += against_local(args.ruleoff, folder / "a", args.runs)
        rows += many_funds(args.ruleoff, folder / "b", args.runs)
        rows += commits(args.ruleoff, folder / "c", args.store)
    print(table(rows))


if __name__ == "__main__":
    main()
