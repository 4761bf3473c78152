"""The real binary, killed at random moments. `KILLS=500` sets how many times.

Version N of the data gives every holding the value N, so what a store shows must be one whole version.
"""

import collections
import json
import os
import random
import signal
import subprocess
import time

from conftest import HEADER, RULEOFF, Project

KILLS = int(os.environ.get("KILLS", 25))
CLOSED, OPEN = ["2024-01-29", "2024-01-30"], ["2024-01-31", "2024-02-01"]
ROWS_A_DATE = 3 * 40
SUMMARY = (
    """select effective_date, count(*), min(market_value), max(market_value), sum(market_value) from {} group by 1"""
)


def version(number):
    places = [f"F{fund},{date},S{holding}" for date in CLOSED + OPEN for fund in range(3) for holding in range(40)]
    return HEADER + "".join(f"{place},1,{number}\n" for place in places)


def versions_shown(project):
    """By date: of the warehouse, and of the mart."""
    tables = ["warehouse.positions", "mart.position_details", "mart.fund_summary"]
    query = " union all ".join(f"select '{table}', * from ({SUMMARY.format(table)})" for table in tables)
    shown = collections.defaultdict(dict)
    for table, date, *numbers in (row.split(",") for row in project.rows(query)):
        count, least, most, total = map(float, numbers)
        assert least == most and (count == ROWS_A_DATE or table == "mart.fund_summary"), (table, date, numbers)
        shown[table][date] = total / ROWS_A_DATE
    assert shown["mart.position_details"] == shown["mart.fund_summary"], "a date is half built"
    assert len(shown["warehouse.positions"]) == len(shown["mart.fund_summary"]) == 4
    return shown["warehouse.positions"], shown["mart.fund_summary"]


def test_a_kill_at_any_moment_loses_nothing(project):
    project.append(
        "ruleoff.toml", '[jobs.inbox]\non = "files"\nfolder = "in"\nquiet_seconds = 0\nsteps = ["load", "build"]\n'
    )
    project.load("positions.csv", version(1))
    project.run("build")
    project.run("close", "--through", CLOSED[-1])
    commands = {
        "load": ["positions.csv"],
        "build": [],
        "restate": ["--reason", "Test"],
        "compact": [],
        "run": ["inbox"],
    }
    rng, number, dropped = random.Random(1), 1, []
    usual_seconds, kills = dict.fromkeys(commands, 0.05), collections.Counter()
    while kills.total() < KILLS:
        name, number = rng.choice(list(commands)), number + 2
        # Each command is given something to do.
        project.load("positions.csv", version(number - 1))
        project.write("positions.csv", version(number))
        if name == "run":
            dropped += [f"positions_{number}_a.csv", f"positions_{number}_b.csv"]
            project.write(f"in/{dropped[-2]}", version(-number))
            project.write(f"in/{dropped[-1]}", version(number))
        _, before = versions_shown(project)

        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(
            [RULEOFF, name, *commands[name]], cwd=project.folder, start_new_session=True, **quiet
        )
        time.sleep(rng.uniform(0, usual_seconds[name]))
        # A job's step may outlive its runner, or die with it.
        (os.killpg if rng.random() < 0.7 else os.kill)(process.pid, signal.SIGKILL)
        code = process.wait()
        assert code in (0, -signal.SIGKILL)
        kills[name] += code != 0
        usual_seconds[name] *= 1.1 if code else 0.7

        if name == "run":
            project.run("run", "inbox")
        loaded, built = versions_shown(project)
        has_loaded = name == "run" or name == "load" and code == 0
        allowed = [{number}] if has_loaded else [{number - 1}, {number}] if name == "load" else [{number - 1}]
        assert set(loaded.values()) in allowed
        may_move = {"build": OPEN, "run": OPEN, "restate": CLOSED}.get(name, [])
        for date, shown in built.items():
            must_move = date in may_move and (code == 0 or name == "run")
            assert (
                shown == loaded[date]
                if must_move
                else shown == before[date] or date in may_move and shown == loaded[date]
            )
        if kills.total() % 10 == 0:
            project.run("verify")

    log = json.loads(project.run("log", "--json").stdout)
    by_job = [
        commit["message"].split()[1].rstrip(",")
        for commit in log
        if commit["author"].startswith("job") and commit["command"] == "load"
    ]
    assert sorted(by_job) == sorted(dropped) == sorted(path.name for path in project.folder.glob("in/loaded/*"))
    project.run("restate", "--reason", "Test")
    project.run("build")
    project.run("compact")
    assert "Compared 36 cells" in project.run("verify", "--rebuild").stdout
    print(dict(kills))


def test_a_purge_that_is_killed_is_whole_or_changes_nothing(project, tmp_path_factory):
    project.load("positions.csv", version(1))
    project.run("build")
    project.run("close", "--through", CLOSED[-1])
    dates = "select count(distinct effective_date), count(*) from {}"
    rng, seconds, kills = random.Random(1), 0.05, 0
    while kills < KILLS // 5:
        copy = Project(tmp_path_factory.mktemp("purged") / "copy")
        project.run("backup", copy.folder)
        words = [RULEOFF, "purge", "--before", OPEN[0], "--reason", "Retention", "--yes"]
        process = subprocess.Popen(words, cwd=copy.folder, stdout=subprocess.DEVNULL)
        time.sleep(rng.uniform(seconds / 2, seconds))
        process.kill()
        was_killed = process.wait() != 0
        kills, seconds = kills + was_killed, seconds * (1.3 if was_killed else 0.8)
        shown = {copy.rows(dates.format(table))[0] for table in ["warehouse.positions", "mart.position_details"]}
        assert shown in ({f"4,{4 * ROWS_A_DATE}"}, {f"2,{2 * ROWS_A_DATE}"})
        copy.run("verify", "--rebuild")
