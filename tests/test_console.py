"""The console that the binary serves, in a real browser."""

import re
import zipfile

from playwright.sync_api import expect

from browser import WRITE_BUTTONS, correct
from conftest import HEADER, ROOT


def test_the_binary_has_every_file(project):
    server, folder = project.serve(), ROOT / "crates/ruleoff-server/console"
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".ts":
            assert server.http("GET", f"/{path.relative_to(folder).as_posix()}").content == path.read_bytes(), path


def test_login_and_logout(console):
    page = console.open()
    console.expect_cursor("GROWTH on 2024-02-01: fresh")
    page.reload()
    console.button("Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_a_wrong_password_is_refused(console, project):
    console.refusals = [401]
    project.add_user("maria", "admin")
    console.go()
    console.log_in("maria", "wrong horse")
    expect(console.page.get_by_role("alert")).to_contain_text("password")
    expect(console.page.get_by_role("navigation")).to_have_count(0)


def test_the_printed_link_logs_in_and_loses_its_secret(console, project):
    console.server = project.serve()
    console.page.goto(console.server.link)
    console.expect_cursor("GROWTH on 2024-02-01: fresh")
    assert console.server.secret not in console.page.url


def test_a_login_that_has_ended_leads_to_the_form(console, project):
    console.refusals = [401]
    page = console.open("checks")
    project.run("user", "remove", "maria")
    expect(page.get_by_label("Password")).to_be_visible()
    assert "#/checks" in page.url


def test_hostile_names_stay_text(console, project):
    fund, security, name = "<script>alert(1)</script>&a=#'", '"; drop table x; --', "=1+1<img src=x>"
    in_csv = '"' + security.replace('"', '""') + '"'
    project.load("securities_odd.csv", f"security_id,name\n{in_csv},{name}\n")
    project.load("positions_odd.csv", f"{HEADER}{fund},2024-02-01,{in_csv},1,77\n")
    project.run("build")
    page = console.open()
    console.expect_cursor(f"{fund} on 2024-02-01: fresh")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{fund} on 2024-02-01")
    expect(console.rows("Rows")).to_contain_text([security])
    console.button(name).click()
    expect(page.locator(".tree")).to_contain_text(name)
    expect(page.locator("main script, main img")).to_have_count(0)
    page.get_by_role("link", name="Open in SQL").click()
    console.button("Run").click()
    expect(console.rows("Result")).to_contain_text([fund])
    console.go("timeline", find=security)
    page.get_by_role("link", name=name).click()
    expect(console.rows("Versions")).to_contain_text([name])
    expect(page.locator("main script, main img")).to_have_count(0)


def test_an_upload_with_rejects(console, project):
    project.write("delivery.csv", HEADER + "GROWTH,2024-02-02,ACME,100,4800\nINCOME,2024-02-02,BOLT,lots,3000\n")
    page = console.open("loads")
    page.get_by_label("Files", exact=True).set_input_files(project.folder / "delivery.csv")
    page.get_by_label("Into").select_option(label="Table positions")
    console.button("Load").click()
    expect(console.rows("Rejects of this load")).to_contain_text(["delivery.csv3quantitylots"])
    page.get_by_role("link", name="1 error").click()
    expect(console.rows("Rejects")).to_contain_text(["delivery.csv3quantitylots"])
    assert project.rows("select entity_id from warehouse.positions where effective_date = '2024-02-02'") == ["GROWTH"]
    page.get_by_label("Show").select_option(label="All commits")
    expect(console.rows("Commits").nth(1)).to_contain_text("close")


def test_sql_with_charts_and_exports(console):
    query = "select effective_date, market_value from mart.fund_summary where entity_id = $1 order by 1"
    page = console.open("sql", query=query, p1="GROWTH")
    expect(page.get_by_label("Query")).to_have_value(query)
    page.keyboard.press("Control+Enter")
    expect(console.rows("Result")).to_have_text(["2024-01-304,000.00", "2024-01-316,000.00", "2024-02-014,600.00"])
    page.get_by_label("Chart", exact=True).select_option("line")
    expect(page.locator(".chart circle")).to_have_count(3)
    page.get_by_label("Chart", exact=True).select_option("bar")
    expect(page.locator(".chart .bar").nth(1)).to_have_text("market_value, 2024-01-31: 6,000.00")

    def exported(label):
        with page.expect_download() as download:
            console.button(label).click()
        return download.value.path()

    assert exported("CSV").read_text().splitlines()[:2] == ["effective_date,market_value", "2024-01-30,4000.00"]
    assert "6000.00" in exported("JSON").read_text()
    assert exported("Parquet").read_bytes().startswith(b"PAR1")
    assert "xl/workbook.xml" in zipfile.ZipFile(exported("Excel")).namelist()


def test_sql_warns_reads_the_past_and_shows_errors(console, project):
    console.refusals = [400]
    [before] = project.rows("select max(commit_id) from system.commits")
    correct(project, "GROWTH,2024-02-01,ACME,100,4700")
    page = console.open("sql", query="select count(*) from mart.fund_summary")
    console.button("Run").click()
    expect(page.locator(".notice.warning")).to_contain_text("1 stale cell")
    page.get_by_label("As known").fill(before)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text(f"commit {before}")
    expect(page.locator(".notice.warning")).to_have_count(0)
    page.get_by_label("Query").fill("select nonsense from mart.fund_summary")
    console.button("Run").click()
    expect(page.get_by_role("alert")).to_contain_text("nonsense")


def test_a_job_is_run_now(console, project):
    project.append("ruleoff.toml", '\n[jobs.yearly]\ncron = "0 0 29 2 *"\nsteps = ["build"]\n')
    correct(project, "GROWTH,2024-02-01,ACME,100,4700")
    console.open("jobs")
    console.button("Run now").click()
    expect(console.rows("Runs")).to_contain_text(["yearlysucceededstarted by maria"])
    assert project.rows("select distinct state from system.cells") == ["fresh"]


def test_a_timeline_has_a_lane_for_each_source(console, project):
    rows = "BOLT,2024-02-01,,Energy,DEFAULT\nBOLT,2024-03-01,2024-03-31,Other,OVERRIDE\n"
    project.load("securities_moved.csv", "security_id,effective_date,end_date,sector,source\n" + rows)
    page = console.open("timeline")
    page.get_by_role("link", name="BOLT").click()
    expect(page.locator(".lanes > b")).to_have_text(["DEFAULT", "OVERRIDE"])
    expect(console.rows("Versions")).to_contain_text(["always2024-01-31", "2024-02-01no end", "2024-03-012024-03-31"])
    expect(page.locator("mark")).to_have_text(["Energy"])
    for table in ["frtb.books", "fx_rates"]:
        page.get_by_label("Table").select_option(table)
        expect(page.get_by_text("There are none.")).to_be_visible()


def test_a_reader_sees_no_write_buttons(console, project):
    project.append("ruleoff.toml", '\n[jobs.yearly]\ncron = "0 0 29 2 *"\nsteps = ["build"]\n')
    page = console.open(role="reader")
    console.expect_cursor("GROWTH on 2024-02-01: fresh")
    expect(page.get_by_role("button", name=WRITE_BUTTONS)).to_have_count(0)
    cell = {"entity": "GROWTH", "date": "2024-01-31"}
    for place, state, table in [("cell", cell, "Rows"), ("loads", {}, "Commits"), ("jobs", {}, "Jobs")]:
        console.go(place, **state)
        expect(console.rows(table).first).to_be_visible()
        expect(page.get_by_role("button", name=WRITE_BUTTONS)).to_have_count(0)


def test_a_role_with_only_sql_is_at_home_there(console, project):
    project.append("ruleoff.toml", '\n[roles.client]\ncommands = ["sql"]\nentities = ["INCOME"]\n')
    page = console.open(role="client")
    console.button("fund_summary").click()
    expect(console.rows("Result")).to_have_text([re.compile("^INCOME")] * 2)
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["SQL", "Loads", "Checks", "Timeline"])
    for place in ["loads", "checks", "timeline"]:
        page.get_by_role("link", name=place).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(place.title())
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
