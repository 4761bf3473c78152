"""Eight processes load, build, close, compact and back up at once. The log must then replay to what is stored."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from conftest import HEADER

FUNDS, DATES = ["F1", "F2", "F3"], [f"2024-01-{day}" for day in range(15, 19)]
VALUES = "select entity_id, effective_date, sum(market_value) from {} group by 1, 2"


def values(project, table, commit):
    rows = project.run("sql", VALUES.format(table), "--format", "csv", "--as-known", commit).stdout.splitlines()[1:]
    return {(fund, date): float(total) for fund, date, total in (row.split(",") for row in rows)}


@pytest.mark.parametrize("store", ["local", "postgres and s3"])
def test_rivals_end_as_some_serial_order_would(project, store, request):
    if store != "local":
        project.keep_store_in(request.getfixturevalue("postgres"), request.getfixturevalue("bucket"))
    sent, closings = {}, {}

    def work(worker):
        rng = random.Random(worker)
        for turn in range(4):
            name, value = f"positions_{worker}_{turn}.csv", 100 * worker + turn + 1
            places = [(fund, date) for fund in FUNDS for date in DATES if turn == 0 or rng.random() < 0.4] or [
                ("F1", DATES[0])
            ]
            rows = "".join(f"{fund},{date},A,1,{value}\n" for fund, date in places)
            commit = json.loads(project.load(name, HEADER + rows, "--json").stdout)["commit_id"]
            sent[commit] = dict.fromkeys(places, value)
            project.run("build")
            fund, through = rng.choice(FUNDS), DATES[min(turn, 2)]
            closing = ["close", "--json", "--entity", fund, "--through", through]
            closed = json.loads(project.run(*closing, code=(0, 1)).stdout)
            assert "error" not in closed or any(why in closed["error"] for why in ["cannot close", "never moves back"])
            closings[closed.get("commit_id")] = (fund, through)
            project.run(*(["backup", f"copy{turn}"] if worker == 0 else ["compact"]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    project.run("build")
    closings[
        json.loads(project.run("close", "--json", "--entity", "F1", "--through", DATES[-1]).stdout)["commit_id"]
    ] = ("F1", DATES[-1])

    log = sorted(commit["commit_id"] for commit in json.loads(project.run("log", "--json").stdout))
    assert log == list(range(1, len(log) + 1)) and len(sent) == 32
    warehouse, reported = {}, {}
    for commit in log:
        warehouse |= sent.get(commit, {})
        fund, through = closings.get(commit, (None, ""))
        reported = {
            place: value for place, value in warehouse.items() if place[0] == fund and place[1] <= through
        } | reported
    assert values(project, "warehouse.positions", log[-1]) == warehouse
    for model in ["position_details", "fund_summary"]:
        assert values(project, model, log[-1]) == warehouse | reported
    project.run("verify", "--rebuild")
    for turn in range(4):
        project.run("-C", f"copy{turn}", "verify", "--rebuild")
