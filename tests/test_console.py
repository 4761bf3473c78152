"""The console that the binary serves, in a real browser."""

import re
import zipfile
from datetime import date, timedelta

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


def test_the_grid_by_keyboard(console, project):
    correct(project, "INCOME,2024-01-31,BOLT,100,3100")
    page = console.open()
    console.expect_cursor("GROWTH on 2024-02-01: fresh")
    for key, told in [
        ("ArrowLeft", "GROWTH on 2024-01-31: fresh, closed"),
        ("Home", "GROWTH on 2024-01-30: fresh, closed"),
        ("ArrowDown", "INCOME on 2024-01-30: no cell"),
        ("ArrowDown", "INCOME on 2024-01-30: no cell"),
        ("End", "INCOME on 2024-02-01: fresh"),
        ("n", "INCOME on 2024-01-31: stale, closed"),
    ]:
        page.keyboard.press(key)
        console.expect_cursor(told)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("INCOME on 2024-01-31")
    page.go_back()
    console.expect_cursor("INCOME on 2024-01-31: stale, closed")


def test_the_grid_pages_through_dates(console, project):
    days = [date(2024, 2, 2) + timedelta(count) for count in range(250)]
    project.load("positions_later.csv", HEADER + "".join(f"GROWTH,{day},ACME,1,1\n" for day in days))
    console.open("grid", entity="INCOME", date="2024-01-31")
    console.expect_cursor("INCOME on 2024-01-31: fresh, closed")
    console.button("Later ›").click()
    console.expect_cursor(f"INCOME on {days[-2]}: no cell")
    console.button("Later ›").click()
    expect(console.button("Later ›")).to_be_disabled()
    console.button("‹ Earlier").click()
    console.expect_cursor("GROWTH on 2024-02-01: fresh")


def test_the_grid_follows_commits_and_keeps_what_is_typed(console, project):
    page = console.open()
    page.get_by_label("Funds", exact=True).fill("inc")
    console.expect_cursor("INCOME on 2024-02-01: fresh")
    correct(project, "INCOME,2024-02-01,BOLT,100,3100")
    console.expect_cursor("INCOME on 2024-02-01: stale")
    expect(page.get_by_label("Funds", exact=True)).to_be_focused()
    expect(page.get_by_label("Funds", exact=True)).to_have_value("inc")
    assert "funds=inc" in page.url


def test_build_covers_only_the_funds_shown(console, project):
    correct(project, "GROWTH,2024-02-01,ACME,100,4700\nINCOME,2024-02-01,BOLT,100,3100")
    page = console.open("grid", funds="growth")
    console.expect_cursor("GROWTH on 2024-02-01: stale")
    console.button("Build…").click()
    expect(page.get_by_role("dialog")).to_contain_text("of every model, for GROWTH, on every date")
    expect(page.get_by_role("dialog")).to_contain_text("that is 3 cells")
    console.button("Build").click()
    expect(page.get_by_role("dialog")).to_contain_text("Built 3 cells.")
    assert project.rows("select distinct entity_id from system.cells where state = 'stale'") == ["INCOME"]


def test_a_refused_close_says_why_and_can_go_on_as_it_stands(console, project):
    console.refusals = [422]
    correct(project, "GROWTH,2024-02-01,ACME,100,4700")
    page = console.open()
    console.expect_cursor("GROWTH on 2024-02-01: stale")
    console.button("Close…").click()
    expect(page.get_by_role("dialog")).to_contain_text("through 2024-02-01, for all funds")
    console.button("Close").click()
    expect(page.get_by_role("alert")).to_contain_text("Hint:")
    page.get_by_label("as they stand").check()
    page.get_by_label("Reason").fill("Sent already")
    console.button("Close").click()
    expect(page.get_by_role("dialog")).to_contain_text("Closed 6 cells through 2024-02-01, 3 of them as they stand")
    console.button("Done").click()
    console.expect_cursor("GROWTH on 2024-02-01: stale, closed")


def test_a_shared_link_opens_its_rows_after_the_login(console):
    page = console.open("cell", model="position_details", entity="GROWTH", date="2024-01-31")
    expect(console.rows("Rows")).to_have_text([re.compile(r"ACME.*4,500\.00"), re.compile(r"BOLT.*1,500\.00")])
    console.button("quantity").click()
    console.button("quantity ↓").click()
    expect(console.rows("Rows")).to_contain_text(["BOLT", "ACME"])
    page.get_by_label("Find rows").fill("util")
    expect(console.rows("Rows")).to_have_text([re.compile("BOLT")])
    page.get_by_role("link", name="fund_summary").click()
    expect(console.rows("Rows")).to_contain_text(["6,000.00"])


def test_a_number_keeps_digits_that_a_float_would_lose(console, project):
    correct(project, "INCOME,2024-02-01,BOLT,100,9007199254740993.04")
    console.open("cell", model="fund_summary", entity="INCOME", date="2024-02-01")
    expect(console.rows("Rows")).to_contain_text(["9,007,199,254,740,993.01"])
    expect(console.rows("Diff")).to_contain_text(["9,007,199,254,740,993.04+0.03"])


def test_a_value_opens_to_its_explanation(console):
    page = console.open("cell", model="position_details", entity="GROWTH", date="2024-01-31")
    console.button("0.750000").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".tree .step").first).to_have_text("weight0.250000")
    page.reload()
    expect(page.locator(".tree")).to_contain_text("market_value / sum(coalesce(market_value, 0)) over ()")
    expect(page.locator(".tree")).to_contain_text("file positions.csv")


def test_a_row_whose_key_is_null_is_explained(console, project):
    correct(project, "GROWTH,2024-02-01,UNKNOWN,1,77")
    project.run("build")
    page = console.open("cell", model="by_sector", entity="GROWTH", date="2024-02-01")
    console.button("77.00").click()
    expect(page.locator(".tree .step").first).to_have_text("market_value77.00")


def test_from_a_stale_closed_cell_through_its_diff_to_a_restatement(console, project):
    correct(project, "GROWTH,2024-01-31,ACME,100,4750\nINCOME,2024-01-31,BOLT,100,3100")
    page = console.open()
    page.get_by_role("link", name=re.compile("stale cells.*position_details")).first.click()
    expect(page.get_by_role("region", name="State")).to_contain_text("staleclosed")
    expect(console.rows("Diff").first).to_contain_text("market_value4,500.004,750.00+250.00")
    console.button("Restate…").click()
    expect(page.get_by_role("dialog")).to_contain_text("of position_details, for GROWTH, on 2024-01-31")
    page.get_by_label("Reason").fill("The custodian corrected Acme")
    console.button("Restate").click()
    console.button("Done").click()
    expect(page.get_by_role("region", name="State")).to_contain_text("freshclosed")
    expect(console.rows("Rows").first).to_contain_text("4,750.00")
    totals = "select entity_id, market_value from mart.fund_summary where effective_date = '2024-01-31' order by 1"
    assert project.rows(totals) == ["GROWTH,6250.00", "INCOME,3000.00"]
    assert project.rows("select distinct author from system.commits where message like '%corrected Acme%'") == ["maria"]


def test_a_failed_check_is_found_and_waived(console, project):
    project.append("models/position_details.toml", '\n[checks]\nmodest = "market_value < 1000000"\n')
    project.run("build")
    page = console.open("checks")
    expect(console.rows("Failing cells")).to_have_text([re.compile("INCOME2024-02-01position_detailsmodest")])
    page.get_by_role("link", name="INCOME").click()
    expect(page.get_by_role("region", name="State")).to_contain_text("modest fails in 1 row")
    console.button("Waive…").click()
    page.get_by_label("Reason").fill("It is a large fund")
    console.button("Waive").click()
    console.button("Done").click()
    expect(page.get_by_role("region", name="State")).to_contain_text("modest fails in 1 row, waived")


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
