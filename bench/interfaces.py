"""Times results through each interface beside PostgreSQL, and the commands of a month end, on the holdings mart.

It starts a PostgreSQL of its own on loopback, and needs its programs on the path, with `psql` and `curl`.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

from growth import loaded
from harness import Ruleoff, arguments, table
from workloads import LATE_FUND, business_days

DAYS = business_days(20)
MERGED = ["S00001", "S00002"]
LARGE = f"select * from details where effective_date <= '{DAYS[3]}'"
ONE_CELL = f"select * from details where entity_id = '{LATE_FUND}' and effective_date = '{DAYS[10]}'"


@contextmanager
def postgres() -> Iterator[str]:
    """It refuses to run as root."""
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        probe.close()
        if user:
            shutil.chown(folder, user)

        def run(*words: str) -> None:
            subprocess.run(words, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-D", "data", "-U", "reports", "-A", "trust", "-E", "UTF8", "--no-locale")
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c shared_buffers=2GB"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start")
        try:
            yield f"postgres://reports@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@contextmanager
def served(ruleoff: Ruleoff) -> Iterator[tuple[str, str, str]]:
    """The API's address and token, and the database's address."""
    words = [str(ruleoff.binary), "serve", "--http", "127.0.0.1:0", "--pg", "127.0.0.1:0"]
    with subprocess.Popen(words, cwd=ruleoff.project, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            [(api, token, database)] = re.findall(
                r"(http\S+)#token=(\S+).*(postgres:\S+)", server.stdout.readline() + server.stdout.readline(), re.DOTALL
            )
            yield api, token, database
        finally:
            server.terminate()


def seconds(runs: int, *words: str | Path) -> str:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return f"{sorted(times)[runs // 2]:.2f} s"


def one_cell(database: str) -> tuple[str, list[tuple[object, ...]]]:
    with psycopg.connect(database, autocommit=True, prepare_threshold=None) as connection:
        times = []
        for _ in range(51):
            start = time.perf_counter()
            rows = connection.execute(ONE_CELL).fetchall()
            times.append(time.perf_counter() - start)
    return f"{sorted(times)[25] * 1000:.1f} ms", sorted(rows)


def results(ruleoff: Ruleoff, theirs: str, runs: int) -> list[list[object]]:
    with served(ruleoff) as (api, token, ours):
        psql = [seconds(runs, "psql", "-X", "--csv", "-c", LARGE, database) for database in (theirs, ours)]
        copy = seconds(runs, "psql", "-X", "-c", f"copy ({LARGE}) to stdout csv", theirs)
        binary = [
            seconds(runs, "psql", "-X", "-c", "copy (select * from details) to stdout (format binary)", database)
            for database in (theirs, ours)
        ]
        command = seconds(runs, ruleoff.binary, "-C", ruleoff.project, "sql", LARGE, "--format", "csv")
        body = json.dumps({"sql": LARGE, "format": "csv"})
        http = seconds(runs, "curl", "-sf", "-H", f"Authorization: Bearer {token}", "--json", body, f"{api}api/query")
        (their_time, their_rows), (our_time, our_rows) = one_cell(theirs), one_cell(ours)
    if their_rows != our_rows or not our_rows:
        raise SystemExit("the published cell differs from the served one")
    return [
        ["", "PostgreSQL", "Ruleoff"],
        ["A fifth of the rows as CSV: `COPY`, and `ruleoff sql`", copy, command],
        ["The same: `COPY`, and the HTTP API", copy, http],
        ["The same by `psql`", *psql],
        ["All rows by binary `COPY`", *binary],
        ["One cell of 500 rows by psycopg", their_time, our_time],
    ]


def commands(ruleoff: Ruleoff, late: Path) -> Iterator[list[object]]:
    yield ["`publish` to a folder", ruleoff.run("publish", "folder")]
    yield ["`publish` to PostgreSQL", ruleoff.run("publish", "database")]
    yield ["`close --dry-run`", ruleoff.run("close", "--through", str(DAYS[-1]), "--dry-run")]
    yield ["`close`", ruleoff.run("close", "--through", str(DAYS[-1]))]
    ruleoff.run("load", late)
    yield ["`diff`, after a late batch and a late change of sector", ruleoff.run("diff")]
    yield ["`waive --dry-run`", ruleoff.run("waive", "--dry-run")]
    yield ["`restate --dry-run`", ruleoff.run("restate", "--dry-run")]
    yield ["`restate`", ruleoff.run("restate", "--reason", "late files")]
    record = f"select * from system.restatements where entity_id = '{LATE_FUND}'"
    yield ["One fund's `system.restatements`", ruleoff.run("sql", record, "--format", "csv")]
    yield ["`history` of a cell", ruleoff.run("history", "details", "--entity", LATE_FUND, "--date", str(DAYS[10]))]
    yield ["`reopen --dry-run`", ruleoff.run("reopen", "--from", str(DAYS[0]), "--dry-run")]
    yield ["`publish` to PostgreSQL again", ruleoff.run("publish", "database")]
    yield ["`verify`", ruleoff.run("verify")]
    yield ["`verify --rebuild`", ruleoff.run("verify", "--rebuild")]
    yield ["`backup`", ruleoff.run("backup", "../backup")]
    copy = Ruleoff(ruleoff.binary, ruleoff.project.parent / "backup")
    yield ["`merge-security`", copy.run("merge-security", *MERGED, "--reason", "one company")]
    yield ["`purge` of half the dates", copy.run("purge", "--before", str(DAYS[10]), "--reason", "retention", "--yes")]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--funds", type=int, default=1000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch, postgres() as theirs:
        folder = Path(scratch).resolve()
        ruleoff = loaded(args.ruleoff, folder, args.funds, len(DAYS), 500, 50_000)
        targets = {"folder": folder / "published", "database": theirs}
        (ruleoff.project / "ruleoff.toml").write_text(
            "".join(f'[publish.{name}]\nto = "{to}"\nmodels = ["details"]\n' for name, to in targets.items())
        )
        print(table([["", "Ruleoff"], ["`build`", ruleoff.run("build")], *commands(ruleoff, folder / "files/late")]))
        subprocess.run(["psql", "-Xqc", "vacuum analyze", theirs], check=True)
        print(table(results(ruleoff, theirs, args.runs)))


if __name__ == "__main__":
    main()
