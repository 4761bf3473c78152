"""Four eyes, and the commands of later years, through the server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from conftest import HEADER, PASSWORD, wait_until

DATE, EARLIER = "2024-01-31", "2023-12-29"
VALUE = f"select market_value from mart.fund_summary where effective_date = '{DATE}'"


@pytest.fixture
def server(project):
    """January is closed at 10, and a correction to 11 has come."""
    project.load("positions.csv", HEADER + f"F1,{EARLIER},A,1,9\nF1,{DATE},A,1,10\n")
    project.run("build")
    project.run("close", "--through", DATE)
    project.load("positions.csv", HEADER + f"F1,{DATE},A,1,11\n", "--reason", "A late price")
    project.append(
        "ruleoff.toml",
        '[approval]\ncommands = ["restate", "reopen"]\n[roles.clerk]\ncommands = ["restate", "run"]\n'
        '[jobs.mend]\nsteps = ["restate --reason Nightly"]\n',
    )
    for user, role in [("maker", "clerk"), ("first", "admin"), ("second", "admin"), ("viewer", "reader")]:
        project.add_user(user, role)
    return project.serve()


def post(server, user, path, status=200, **body):
    answer = server.http("POST", f"/api/{path}", user, json=body)
    assert answer.status_code == status, answer.text
    return answer.json()


def test_two_approvers_at_once_carry_it_out_once(server, project):
    proposal = post(server, "maker", "restate", reason="Corrected")["proposal_id"]
    assert project.rows(VALUE) == ["10.00"]
    with ThreadPoolExecutor() as pool:
        answers = pool.map(
            lambda user: server.http("POST", "/api/approve", user, json={"proposal_id": proposal}),
            ["first", "second"] * 3,
        )
    assert sorted(answer.status_code for answer in answers) == [200] + [422] * 5
    assert project.rows(VALUE) == ["11.00"]
    assert project.rows("select author, reason from system.commits where approver is not null") == ["maker,Corrected"]


def test_the_proposer_cannot_approve_by_another_token_or_through_a_job(server, project):
    post(server, "maker", "restate", reason="Corrected")
    login = requests.post(f"{server.url}/api/login", json={"user": "maker", "password": PASSWORD}, timeout=60)
    header = {"Authorization": f"Bearer {login.json()['token']}"}
    again = requests.post(f"{server.url}/api/approve", json={"proposal_id": 1}, headers=header, timeout=60)
    assert again.status_code == 403
    post(server, "viewer", "approve", 403, proposal_id=1)
    post(server, "maker", "reject", proposal_id=1, reason="The job will do it")
    assert server.http("POST", "/api/jobs/mend/run", "maker").status_code == 202
    wait_until(lambda: project.rows("select count(*) from system.proposals") == ["2"])
    post(server, "maker", "approve", 403, proposal_id=2)
    assert project.rows("select author, state from system.proposals") == ["maker,rejected", "job mend for maker,open"]
    assert project.rows(VALUE) == ["10.00"]


def test_nothing_else_removes_a_closed_number_without_approval(server, project):
    post(server, "maker", "reopen", 403, reason="No right", **{"from": DATE})
    assert post(server, "first", "reopen", reason="A slip", **{"from": DATE})["needs_approval"]
    assert post(server, "first", "drop-model", model="fund_summary", reason="Done with")["needs_approval"]
    assert post(server, "first", "purge", before=DATE, yes=True, reason="Retention")["needs_approval"]
    assert project.rows("select market_value from mart.fund_summary") == ["9.00", "10.00"]
    post(server, "second", "approve", proposal_id=3)
    assert project.rows("select market_value from mart.fund_summary") == ["10.00"]


def test_the_record_and_the_upkeep_commands(server, project):
    def get(path):
        return server.http("GET", f"/api/{path}", "first").json()

    seen = get("diff")["looked_at"]
    project.load("positions.csv", HEADER + f"F1,{DATE},A,1,12\n")
    assert "since commit" in post(server, "first", "restate", 422, reason="Corrected", reviewed=seen)["error"]
    post(server, "first", "restate", reason="Corrected")
    post(server, "second", "approve", proposal_id=1)
    versions = get(f"history?model=fund_summary&entity=F1&date={DATE}")["versions"]
    assert [version["approver"] for version in versions if version["command"] == "restate"] == ["second"]
    [_, cell] = get(f"diff?between={seen},{get('diff')['looked_at']}&model=fund_summary")["cells"]
    assert {"field": "market_value", "old": "10.00", "new": "12.00"} in cell["rows"][0]["fields"]

    post(server, "maker", "rename-field", 403, model="fund_summary", old="holdings", new="lines")
    post(server, "first", "rename-field", model="fund_summary", old="holdings", new="lines")
    assert project.rows("select sum(lines) from mart.fund_summary") == ["2"]
    project.append("models/fund_summary.toml", 'twice = "market_value * 2"\n')
    assert "models/fund_summary.toml" in get("plan")["files"]
    assert len(post(server, "first", "test")) == 1
    project.load("positions.csv", HEADER + "F1,2024-02-01,A,1,1\nF1,2024-02-01,B,2,2\n")
    post(server, "first", "merge-security", old="B", new="A", reason="One company")
    assert project.rows("select quantity from warehouse.positions where effective_date = '2024-02-01'") == ["3"]
