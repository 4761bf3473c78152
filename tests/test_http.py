"""The HTTP API: logins, rights, limits, TLS and other sites' pages."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import openapi_spec_validator
import psycopg
import pytest
import requests

from conftest import HEADER, PASSWORD

ROWS = HEADER + "F1,2024-01-31,A,1,10.10\nF1,2024-01-31,B,2,20.25\n"
TOTAL = {"sql": "select market_value from fund_summary"}


def upload(server, text, user=None, name="positions.csv", **options):
    return server.http("POST", "/api/load", user, files={"file": (name, text)}, params=options)


def test_a_month_end_by_requests(project):
    project.add_user("ann", "admin")
    server = project.serve()

    def post(path, **body):
        return server.http("POST", path, "ann", json=body)

    assert upload(server, ROWS, "ann", name="../../positions.csv").json()["files"][0]["file"] == "positions.csv"
    assert "missing cells" in post("/api/close", through="2024-01-31").json()["error"]
    assert post("/api/build").json()["failures"] == []
    assert post("/api/close", through="2024-01-31").json()["cells"] == 3
    assert upload(server, HEADER + "F1,2024-01-31,B,2,21.25\n", "ann", mode="upsert").json()["changed"]
    assert server.http("GET", "/api/grid", "ann").json()["states"] == ["S"]
    assert [model["stale"] for model in server.http("GET", "/api/status", "ann").json()["models"]] == [1, 1, 1]
    diff = server.http("GET", "/api/diff?model=fund_summary", "ann").json()
    assert diff["cells"][0]["rows"][0]["fields"] == [
        {"field": field, "old": "30.35", "new": "31.35"} for field in ["market_value", "total_value"]
    ]
    assert post("/api/query", **TOTAL).json()["warnings"] != []
    assert post("/api/restate", reason=" ").status_code == 400
    assert post("/api/restate", reason="x", entity="F9").status_code == 400
    assert post("/api/waive", reason="Too small").json()["cells"] == 3
    assert post("/api/restate", reason="Not too small", waived=True).status_code == 200
    assert post("/api/query", **TOTAL).json()["rows"] == [["31.35"]]
    assert post("/api/query", **TOTAL, as_known="2", format="csv").text == "market_value\n30.35\n"
    assert post("/api/query", sql="select $1 + 1, $2", parameters=[0.1, "'"]).json()["rows"] == [["1.1", "'"]]
    why = server.http("GET", "/api/explain?model=fund_summary&field=market_value&entity=F1&date=2024-01-31", "ann")
    assert why.json()["value"] == "31.35"
    assert project.rows("select distinct author from system.commits") == ["ann"]
    assert 'ruleoff_cells{model="by_sector",state="fresh"} 1' in server.http("GET", "/metrics", "ann").text


def test_every_request_needs_a_login_and_its_right(project):
    project.append("ruleoff.toml", "[roles.nothing]\ncommands = []\n[approval]\ncommands = ['close']\n")
    project.load("positions.csv", HEADER + "F1,2024-01-31,A,1,1\n")
    project.run("close", "--through", "2024-01-31", "--as-is", "--reason", "To be approved")
    project.add_user("nora", "nothing")
    server = project.serve()
    assert server.secret is None
    described = requests.get(server.url + "/openapi.json").json()
    openapi_spec_validator.validate(described)
    paths = {path.replace("{commit}", "1"): next(iter(methods)) for path, methods in described["paths"].items()}
    assert requests.get(server.url + "/health").text == "ok\n"
    fitting = {"/api/query": {"json": TOTAL}, "/api/close": {"json": {"through": "2024-01-31"}}}
    fitting["/api/explain"] = {"params": {"model": "m", "field": "f", "entity": "e", "date": "2024-01-31"}}
    fitting["/api/history"] = {"params": {"model": "m", "entity": "e", "date": "2024-01-31"}}
    bodies = {"reopen": {"from": "2024-01-31"}, "purge": {"before": "2024-01-31"}, "drop-model": {"model": "m"}}
    bodies |= {"approve": {"proposal_id": 1}, "reject": {"proposal_id": 1, "reason": "x"}}
    bodies["add-model"] = {"models": ["top_ten"]}
    bodies["pack"] = {"name": "factsheet", "entity": "F1"}
    bodies |= {"undo": {"commit_id": 1}, "timeline": {"table": "prices", "key": ["A"]}}
    bodies["chart"] = {"kind": "line", "width": 400, "places": [], "series": [], "from_zero": False}
    fitting["/api/keys"] = {"params": {"table": "prices"}}
    names = {"old": "a", "new": "b"}
    bodies |= {"rename-model": names, "merge-security": names, "rename-field": {"model": "m", **names}}
    fitting |= {f"/api/{name}": {"json": body} for name, body in bodies.items()}
    guarded = paths.keys() - {"/health", "/api/login", "/api/logout"}
    assert len(guarded) == 36
    for path in guarded:
        options = fitting.get(path, {"json": {}})
        assert requests.request(paths[path], server.url + path, **options).status_code == 401, path
        expected = 200 if path == "/api/session" else 403
        assert server.http(paths[path], path, "nora", **options).status_code == expected, path
    with pytest.raises(psycopg.OperationalError, match="may not use `sql`"):
        psycopg.connect(server.dsn("nora"))


def test_tokens_end_with_a_logout_or_a_new_password(project):
    server = project.serve()

    def status(token):
        return requests.get(server.url + "/api/session", headers={"Authorization": f"Bearer {token}"}).status_code

    def log_in(password):
        return requests.post(server.url + "/api/login", json={"user": "ann", "password": password})

    assert (status(server.secret), status("wrong"), status("")) == (200, 401, 401)
    assert psycopg.connect(server.connection_string).execute("select 1").fetchall() == [(1,)]
    project.add_user("ann", "reader")
    assert log_in("wrong").status_code == 401
    first, second = (log_in(PASSWORD).json()["token"] for _ in range(2))
    lasting = project.run("user", "token", "ann").stdout.strip()
    requests.post(server.url + "/api/logout", headers={"Authorization": f"Bearer {first}"})
    assert (status(first), status(second), status(lasting)) == (401, 200, 200)
    project.run("user", "password", "ann", stdin="another\n")
    assert (status(second), status(lasting), log_in("another").status_code) == (401, 401, 200)


def test_other_sites_cannot_drive_it(project):
    server = project.serve()
    foreign = [
        {"Origin": "https://example.com"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "example.com"},
    ]
    for headers in foreign:
        assert server.http("POST", "/api/build", json={}, headers=headers).status_code == 403, headers
    assert server.http("POST", "/api/build", json={}, headers={"Origin": server.url}).status_code == 200
    page = requests.get(server.url, headers={"Sec-Fetch-Site": "cross-site"})
    assert page.status_code == 200 and "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert not page.cookies


def test_what_is_too_large_is_refused_and_the_server_goes_on(project):
    project.append("ruleoff.toml", '[serve]\nupload_size = "1KB"\nquery_memory = "1MB"\n')
    server = project.serve()
    assert "larger than 1,024 bytes" in upload(server, ROWS * 50).json()["error"]
    form = requests.Request("POST", server.url, files={"file": ("positions.csv", ROWS * 50)}).prepare()
    unannounced = server.http(
        "POST", "/api/load", data=iter([form.body]), headers={"Content-Type": form.headers["Content-Type"]}
    )
    assert unannounced.status_code == 413
    assert (
        server.http("POST", "/api/query", json={"sql": "select * from generate_series(1, 1000000)"}).status_code == 413
    )
    assert upload(server, ROWS).json()["commit_id"] == 1
    assert list(project.folder.glob("store/files/_scratch/*")) == []


def test_a_fault_in_the_project_closes_the_server_until_it_is_mended(project):
    project.add_user("ann", "reader")
    server = project.serve()
    project.write("ruleoff.toml", "[roles.secret_plan]\n")
    refusal = server.http("GET", "/api/status", "ann")
    assert refusal.status_code == 500 and "secret_plan" not in refusal.text and "commands" not in refusal.text
    assert requests.get(server.url + "/health").status_code == 503
    project.write("ruleoff.toml", "")
    assert server.http("GET", "/api/status", "ann").status_code == 200


def test_with_tls_there_is_no_plain_text(project):
    # This address is for documentation, and is refused before anything is opened.
    assert "needs TLS" in project.run("serve", "--http", "192.0.2.1:7433", code=2).stderr
    project.write("bad.pem", "not a certificate")
    assert "bad.pem" in project.run("serve", "--tls-cert", "bad.pem", "--tls-key", "bad.pem", code=1).stderr
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*make.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=project.folder, check=True, capture_output=True
    )
    project.add_user("ann", "reader")
    server, certificate = (
        project.serve("--tls-cert", "cert.pem", "--tls-key", "key.pem"),
        str(project.folder / "cert.pem"),
    )
    assert server.http("GET", "/api/status", "ann", verify=certificate).status_code == 200
    with pytest.raises(requests.ConnectionError):
        requests.get(server.url.replace("https", "http") + "/health")
    with psycopg.connect(server.dsn("ann"), sslmode="verify-full", sslrootcert=certificate) as database:
        assert database.execute("select 1").fetchall() == [(1,)]
    with pytest.raises(psycopg.OperationalError, match="only TLS"):
        psycopg.connect(server.dsn("ann"), sslmode="disable")


def test_a_store_that_was_replaced_is_served_no_longer(project):
    server = project.serve()
    assert server.http("GET", "/api/status").status_code == 200
    project.run("backup", "copy")
    (project.folder / "store").rename(project.folder / "old")
    (project.folder / "copy/store").rename(project.folder / "store")
    assert server.http("GET", "/api/status").status_code >= 400


def test_no_request_sees_only_some_of_the_models_that_are_being_added(project):
    server = project.serve()
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(server.http, "POST", "/api/add-model", json={"models": ["period_returns", "risk"]})
        statuses = set()
        while not adding.done():
            statuses.add(server.http("GET", "/api/session").status_code)
    assert (adding.result().status_code, statuses) == (200, {200})
