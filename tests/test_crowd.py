"""Fifty clients query for a minute while loads and builds commit."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg

from conftest import HEADER

SECONDS = int(os.environ.get("RULEOFF_CROWD_SECONDS", 60))
FUNDS, HOLDINGS, DATES = 10, 5, ["2024-01-29", "2024-01-30", "2024-01-31"]
# In load N every holding is worth N. So a date is whole if all its funds and both models show one N.
QUERY = """select count(*), min(market_value), max(market_value), (select sum(market_value) from fund_summary
           where effective_date = '{0}') from position_details where effective_date = '{0}'"""


def deliver(project, value):
    rows = [
        f"F{fund},{date},S{holding},1,{value}\n"
        for date in DATES
        for fund in range(FUNDS)
        for holding in range(HOLDINGS)
    ]
    project.load("positions.csv", HEADER + "".join(rows))
    project.run("build")


def test_no_error_and_no_half_built_date(project):
    deliver(project, 1)
    server = project.serve()
    end = time.monotonic() + SECONDS

    def read(client):
        query, seen = QUERY.format(DATES[client % len(DATES)]), []
        with psycopg.connect(server.connection_string, autocommit=True) as database:
            while time.monotonic() < end or len(set(seen)) < 2:
                if client % 5:
                    row = database.execute(query).fetchone()
                else:
                    row = server.http("POST", "/api/query", json={"sql": query}).json()["rows"][0]
                count, least, most, total = map(float, row)
                assert (count, most, total) == (FUNDS * HOLDINGS, least, least * FUNDS * HOLDINGS)
                seen.append(least)
        assert seen == sorted(seen), "an answer went back in time"
        return len(seen)

    with ThreadPoolExecutor(50) as pool:
        clients, value = [pool.submit(read, client) for client in range(50)], 1
        while not all(client.done() for client in clients):
            value += 1
            deliver(project, value)
    print(f"{sum(client.result() for client in clients)} queries over {value} loads")
