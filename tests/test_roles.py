"""A user who is limited to one fund finds no trace of another.

All that belongs to the other fund is marked: its name has ZETA, and its numbers have 7777.
"""

import json
import re

import psycopg
import pytest

from conftest import HEADER

DATE = "2024-01-31"
COMMANDS = '["sql", "status", "diff", "explain", "load", "build", "close", "restate", "waive", "reopen", "run"]'
# A pack whose queries forget to keep to its entity.
EVERYTHING = """title = "{entity.name}"
section = [
    { title = "Totals", sql = "select * from mart.fund_summary" },
    { title = "Names", sql = "select name from warehouse.entities" },
]
"""


@pytest.fixture
def server(project):
    for model in ["active_weights", "look_through", "security_details"]:
        project.run("model", "add", model)
    fields = "[fields]\ncap = \"case when entity_id = 'ZETA' then 7777 else quantity end\"\n"
    project.write("models/capped.toml", f'from = "positions"\n{fields}[checks]\nsmall = "quantity < 0"\n')
    lookups = '[lookups]\nown = { table = "entities", on = "entity_id" }\n'
    lookups += 'other = { table = "entities", on = "own.benchmark_id" }\n'
    project.write("models/compared.toml", f'from = "positions"\n{lookups}[fields]\nagainst = "other.name"\n')
    project.append(
        "ruleoff.toml",
        f'[roles.one]\ncommands = {COMMANDS}\nentities = ["OWN", "ZETB"]\n[jobs.ZETA]\nsteps = ["status"]\n',
    )
    project.write(
        "ZETA/entities.csv", "entity_id,name,benchmark_id\nOWN,Ours,ZETA\nZETA,ZETA Fund,\nZETA_ALL,ZETA family,\n"
    )
    project.write("ZETA/composite_members.csv", "entity_id,member_id\nZETA_ALL,OWN\nZETA_ALL,ZETA\n")
    rows = f"OWN,{DATE},A,1,10\nZETA,{DATE},ZETA_STOCK,7777,7777\nZETA,2024-02-07,ZETA_STOCK,7777,7777\n"
    project.write("ZETA/positions.csv", HEADER + rows)
    project.write(
        "ZETA/trades.csv", f"entity_id,effective_date,trade_id,security_id,quantity\nZETA,{DATE},ZETA1,A,7777\n"
    )
    project.run("load", "ZETA", env={"RULEOFF_AUTHOR": "ZETA's clerk"})
    project.run("build", code=1)
    project.run("close", "--through", DATE, "--as-is", "--reason", "ZETA is late")
    project.run("close", "--through", "2024-02-07", "--entity", "ZETA", "--as-is", "--reason", "ZETA asked")
    project.load(
        "positions_ZETA.csv",
        HEADER + f"OWN,{DATE},A,1,11\nZETA,{DATE},ZETA_STOCK,7777,77771\nZETA,2024-02-08,A,ZETA,1\n",
        code=1,
    )
    project.write("packs/all.toml", EVERYTHING)
    project.run("pack", "all", "--date", DATE, "--draft", "--output", str(project.folder / "{entity}.html"))
    project.run("run", "ZETA")
    project.add_user("olga", "one")
    project.add_user("root", "admin")
    return project.serve()


def has_trace(text):
    return "ZETA" in text or "7777" in text or "2024-02-07" in text


def everything(server, user):
    """Each table and each endpoint, with what it answers."""
    answers = {}
    with psycopg.connect(server.dsn("root"), autocommit=True) as database:
        tables = [
            row[0]
            for row in database.execute("select table_schema || '.' || table_name from information_schema.tables")
        ]
    queries = [f"select * from {table}" for table in tables]
    queries += [f"select * from as_of('{table}', date '{DATE}')" for table in ["entities", "composite_members"]]
    queries += ["select name from warehouse.entities", f"select name from as_of('entities', date '{DATE}')"]
    queries += [
        "select sum(market_value), max(quantity) from warehouse.positions",
        "select max(market_value) from fund_summary",
    ]
    queries += ["select cast(security_id as int) from warehouse.positions where security_id <> 'A'"]
    queries += ["select * from fund_summary where entity_id in ('OWN', 'ZE' || 'TA')"]
    with psycopg.connect(server.dsn(user), autocommit=True) as database:
        for as_known in ["", "3"]:
            database.execute("select set_config('ruleoff.as_known', %s, false)", [as_known])
            for query in queries:
                try:
                    answers[query, as_known] = "\n".join(",".join(map(str, row)) for row in database.execute(query))
                except psycopg.Error as error:
                    answers[query, as_known] = str(error)
    paths = [
        "/api/session",
        "/api/status",
        "/api/grid",
        "/api/month-end",
        "/api/diff",
        "/api/jobs",
        "/api/runs",
        "/api/log",
        "/api/log/1",
        "/api/keys?table=entities",
        "/api/packs",
        "/metrics",
        "/api/status?entity=ZETB",
    ]
    for model in server.http("GET", "/api/session", "root").json()["models"]:
        paths += [f"/api/{kind}?model={model['name']}" for kind in ["status", "grid", "diff"]]
        paths += [
            f"/api/explain?model={model['name']}&field={field}&entity=OWN&date={DATE}" for field in model["fields"]
        ]
        paths.append(f"/api/history?model={model['name']}&entity=OWN&date={DATE}")
    paths.append("/api/diff?between=1," + str(server.http("GET", "/api/diff", "root").json()["looked_at"]))
    answers |= {path: server.http("GET", path, user).text for path in paths}
    for path, body in [
        ("close", {"through": "2024-02-09"}),
        ("close", {"through": "2024-02-01", "dry_run": True}),
        ("reopen", {"from": DATE, "dry_run": True}),
        ("waive", {"dry_run": True, "differences": True}),
        ("build", {"dry_run": True}),
        ("pack", {"name": "all", "entity": "OWN", "date": DATE}),
        ("pack", {"name": "all", "entity": "OWN", "date": DATE, "draft": True}),
        ("restate", {"reason": "x", "dry_run": True, "differences": True}),
    ]:
        answers[path, str(body)] = server.http("POST", f"/api/{path}", user, json=body).text
    # Times of day have digits of their own.
    return {asked: re.sub(r"\d\d:\d\d:\d\d\.\d+", "", answer) for asked, answer in answers.items()}


def test_no_table_endpoint_or_error_tells_of_another_fund(server):
    assert sum(map(has_trace, everything(server, "root").values())) > 60
    answers = everything(server, "olga")
    assert {asked: answer for asked, answer in answers.items() if has_trace(answer)} == {}
    assert answers["select * from mart.fund_summary", ""] == f"OWN,{DATE},10.00,1,0.00,10.00,0.00,1,None,None"
    assert answers["select name from warehouse.entities", ""] == "Ours"
    assert "<td>Ours</td>" in answers["pack", str({"name": "all", "entity": "OWN", "date": DATE, "draft": True})]
    assert json.loads(answers["/api/diff?model=fund_summary"])["cells"][0]["rows"][0]["fields"][0]["new"] == "11.00"
    assert (
        json.loads(answers[f"/api/explain?model=fund_summary&field=market_value&entity=OWN&date={DATE}"])["value"]
        == "10.00"
    )


def test_the_record_tells_of_no_other_fund(server, project):
    project.run("restate", "--reason", "ZETA was corrected", code=(0, 1))
    project.run("waive", "--reason", "ZETA is too large")
    project.append("ruleoff.toml", '[approval]\ncommands = ["reopen"]\n')
    for entities in [["--entity", "ZETA"], []]:
        project.run("reopen", "--from", DATE, *entities, "--reason", "ZETA was closed too soon")
    project.run("reopen", "--from", DATE, "--entity", "OWN", "--reason", "Ours")
    whole, own = everything(server, "root"), everything(server, "olga")
    for table in ["closings", "restatements", "waivers", "breaks", "proposals"]:
        assert (
            has_trace(whole[f"select * from system.{table}", ""]) and "OWN" in own[f"select * from system.{table}", ""]
        )
    assert {asked: answer for asked, answer in own.items() if has_trace(answer)} == {}
    for proposal in [1, 2]:
        answer = server.http("POST", "/api/approve", "olga", json={"proposal_id": proposal})
        assert answer.status_code in (403, 422) and not has_trace(answer.text)


def test_a_fund_that_exists_is_refused_as_one_that_does_not(server):
    asked = [f"/api/{kind}?entity=" for kind in ["status", "diff"]]
    for path in [*asked, f"/api/explain?model=fund_summary&field=holdings&date={DATE}&entity="]:
        real, unreal = (server.http("GET", path + name, "olga") for name in ["ZETA", "NONE"])
        assert (real.status_code, real.text.replace("ZETA", "NONE")) == (403, unreal.text)


def test_a_limited_role_changes_only_its_own_fund(server, project):
    assert server.http("POST", "/api/load", "olga", files={"file": ("positions.csv", HEADER)}).status_code == 403
    assert server.http("POST", "/api/jobs/ZETA/run", "olga").status_code == 403
    assert server.http("POST", "/api/restate", "olga", json={"reason": "x", "entities": ["ZETA"]}).status_code == 403
    for path in ["restate", "build", "waive"]:
        answer = server.http("POST", f"/api/{path}", "olga", json={} if path == "build" else {"reason": "Corrected"})
        assert answer.status_code == 200 and not has_trace(answer.text), answer.text
    totals = project.rows(
        f"select entity_id, market_value from fund_summary where effective_date = '{DATE}' order by 1"
    )
    assert totals == ["OWN,11.00", "ZETA,7777.00", "ZETA_ALL,7787.00"]


def test_a_shared_model_shows_its_rows_and_no_reasons(server, project):
    text = (project.folder / "ruleoff.toml").read_text()
    project.write("ruleoff.toml", text.replace("[jobs", 'shared_models = ["active_weights"]\n[jobs'))
    with psycopg.connect(server.dsn("olga")) as database:
        assert database.execute("select distinct entity_id, count(*) from active_weights group by 1").fetchall() == [
            ("OWN", 2)
        ]
        reasons = database.execute("select reason from system.cells where model = 'active_weights'").fetchall()
        assert reasons == [("withheld, as it may tell of other entities",)]


def test_a_model_that_once_read_another_fund_stays_hidden(server, project):
    project.write("models/compared.toml", 'from = "positions"\n[fields]\nunits = "quantity"\n')
    assert project.rows("select against from compared where entity_id = 'OWN'") == ["ZETA Fund"]
    with psycopg.connect(server.dsn("olga"), autocommit=True) as database:
        with pytest.raises(psycopg.Error, match="there is no table"):
            database.execute("select * from compared")


def test_a_limited_role_sees_and_waives_only_its_own_rejects(server, project):
    trades = "entity_id,effective_date,trade_id,amount\nOWN,2024-02-01,T1,ZETA\n,2024-02-01,T2,7777\n"
    project.load("trades_ZETA.csv", trades, code=1)
    with psycopg.connect(server.dsn("olga")) as connection:
        rows = connection.execute("select * from system.rejects").fetchall()
    assert [(row[7], row[10]) for row in rows] == [("OWN", "open")] and not has_trace(str(rows))
    # The trade of no known fund may be hers, and may be another's.
    assert server.http("GET", "/api/status", "olga").json()["open_rejects"] == 2
    assert server.http("POST", "/api/waive", "olga", json={"rejects": []}).status_code == 400
    assert server.http("POST", "/api/build", "olga", json={"rejects": []}).status_code == 400
    assert server.http("POST", "/api/waive", "olga", json={"rejects": [], "reason": "Void"}).json()["rejects"] == 1
    others = project.rows("select reject_id from system.rejects where state = 'open'")
    assert server.http("POST", "/api/waive", "olga", json={"rejects": others, "reason": "Void"}).status_code == 422
    assert server.http("POST", "/api/waive", "root", json={"rejects": others, "reason": "Void"}).json()["rejects"] == 2
