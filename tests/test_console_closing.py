"""The month end in the console: the grid, a cell, the dialogs that rule off, proposals and packs."""

import re
import zipfile
from datetime import date, timedelta

from playwright.sync_api import expect

from browser import correct
from conftest import HEADER, Project

MODEST = '\n[checks]\nmodest = "market_value < 1000"\n'
CLOSED = "select entity_id, max(effective_date) from system.cells where closed group by 1 order by 1"
TOTALS = "select entity_id, market_value from mart.fund_summary where effective_date = '2024-01-31' order by 1"


def dialog(console):
    return console.page.get_by_role("dialog")


def carry_out(console, label, reason=None):
    """Presses an open dialog's button once its dry run has come, and leaves the dialog."""
    if reason:
        dialog(console).get_by_label("Reason").fill(reason)
    dialog(console).get_by_role("button", name=label, exact=True).click()
    console.button("Done").click()


def on_top(console, label):
    """The page's own button, and not a row's."""
    return console.page.locator(".heading").get_by_role("button", name=label, exact=True)


def fund(console, name):
    return console.rows("Funds").filter(has=console.page.get_by_role("link", name=name, exact=True))


def change_user(console, name, role="admin"):
    console.project.add_user(name, role)
    console.log_out()
    console.log_in(name)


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
    expect(dialog(console)).to_contain_text("That is 3 cells of 1 fund, 2024-01-31. Of those, 2 follow on")
    expect(console.rows("fund_summary for GROWTH on 2024-01-31")).to_contain_text(["6,000.006,250.00+250.00"])
    page.get_by_label("Reason").fill("The custodian corrected Acme")
    console.button("Restate").click()
    console.button("Done").click()
    expect(page.get_by_role("region", name="State")).to_contain_text("freshclosed")
    history = page.get_by_role("list", name="History").get_by_role("listitem")
    expect(history).to_contain_text(["restate by maria", "close by tester", "build by tester"])
    expect(history.first).to_contain_text("Reason: The custodian corrected Acme")
    history.first.get_by_text("The values").click()
    expect(history.first).to_contain_text("market_value4,500.004,750.00+250.00")
    expect(console.rows("Rows").first).to_contain_text("4,750.00")
    assert project.rows(TOTALS) == ["GROWTH,6250.00", "INCOME,3000.00"]
    assert project.rows("select distinct author from system.commits where message like '%corrected Acme%'") == ["maria"]


def test_a_failed_check_is_found_and_waived(console, project):
    project.append("models/position_details.toml", '\n[checks]\nmodest = "market_value < 1000000"\n')
    project.run("build")
    page = console.open("checks")
    expect(console.rows("Failing cells")).to_have_text([re.compile("INCOME2024-02-01position_detailsmodest")])
    page.get_by_role("link", name="INCOME").first.click()
    expect(page.get_by_role("region", name="State")).to_contain_text("modest fails in 1 row")
    console.button("Waive…").click()
    page.get_by_label("Reason").fill("It is a large fund")
    console.button("Waive").click()
    console.button("Done").click()
    expect(page.get_by_role("region", name="State")).to_contain_text("modest fails in 1 row, waived")


def test_a_refused_close_says_why_and_can_go_on_as_it_stands(console, project):
    correct(project, "GROWTH,2024-02-01,ACME,100,4700")
    page = console.open()
    console.expect_cursor("GROWTH on 2024-02-01: stale")
    console.button("Close…").click()
    expect(page.get_by_role("alert")).to_contain_text("3 stale cells")
    expect(console.rows("In the way")).to_have_text([re.compile("^GROWTH2024-02-01")] * 3)
    expect(console.button("Close")).to_be_disabled()
    page.get_by_label("as they stand").check()
    expect(dialog(console)).to_contain_text("That is 6 cells of 2 funds")
    page.get_by_label("Reason").fill("Sent already")
    console.button("Close").click()
    expect(dialog(console)).to_contain_text("Closed 6 cells through 2024-02-01, 3 of them as they stand")
    console.button("Done").click()
    console.expect_cursor("GROWTH on 2024-02-01: stale, closed")


def test_a_close_takes_exact_ids_and_no_match_is_not_all(console, project):
    project.load("positions_more.csv", HEADER + "F1,2024-02-01,ACME,1,10\nF10,2024-02-01,ACME,1,20\n")
    project.run("build")
    page = console.open("grid", funds="nothing like it")
    console.expect_cursor("No fund to show.")
    console.button("Close…").click()
    page.get_by_label("Through").fill("2024-02-01")
    expect(dialog(console)).to_contain_text("No fund is named")
    expect(console.button("Close")).to_be_disabled()
    page.keyboard.press("Escape")
    page.get_by_label("Funds", exact=True).fill("F1")
    console.button("Close…").click()
    expect(dialog(console)).to_contain_text("The funds are F1 and F10.")
    page.get_by_label("Fund ids").fill("F1")
    expect(dialog(console)).to_contain_text("That is 3 cells of 1 fund")
    carry_out(console, "Close")
    assert project.rows(CLOSED) == ["F1,2024-02-01", "GROWTH,2024-01-31", "INCOME,2024-01-31"]


def test_a_restatement_does_no_more_than_it_showed(console, project):
    console.refusals = [422]
    correct(project, "GROWTH,2024-01-31,ACME,100,4750")
    page = console.open()
    console.button("Restate…").click()
    expect(dialog(console)).to_contain_text("The fund is GROWTH.")
    correct(project, "INCOME,2024-01-31,BOLT,100,3100")
    page.get_by_label("Reason").fill("Acme")
    console.button("Restate").click()
    expect(dialog(console)).to_contain_text("Restate failed.")
    expect(page.get_by_role("alert")).to_contain_text("INCOME")
    expect(console.button("Restate")).to_be_disabled()
    assert project.rows(TOTALS) == ["GROWTH,6000.00", "INCOME,3000.00"]
    assert project.rows("select count(*) from system.commits where command = 'restate'") == ["0"]
    page.keyboard.press("Enter")
    expect(dialog(console)).to_contain_text("The funds are GROWTH and INCOME.")
    carry_out(console, "Restate")
    assert project.rows(TOTALS) == ["GROWTH,6250.00", "INCOME,3100.00"]


def test_a_waiver_starts_from_the_cell_at_the_cursor_and_shows_what_it_leaves(console, project):
    correct(project, "GROWTH,2024-01-30,ACME,100,4010\nGROWTH,2024-01-31,ACME,100,4750\nINCOME,2024-01-31,BOLT,100,1")
    console.open("grid", entity="GROWTH", date="2024-01-30")
    console.expect_cursor("GROWTH on 2024-01-30: stale, closed")
    console.button("Waive…").click()
    expect(console.rows("fund_summary for GROWTH on 2024-01-30")).to_contain_text(["4,000.004,010.00+10.00"])
    carry_out(console, "Waive", "Not material")
    console.expect_cursor("GROWTH on 2024-01-30: waived, closed")
    waived = "select distinct entity_id, effective_date from system.cells where waived"
    assert project.rows(waived) == ["GROWTH,2024-01-30"]


def test_failing_rows_are_marked_and_one_is_waived_alone(console, project):
    project.append("models/position_details.toml", MODEST)
    correct(project, "GROWTH,2024-02-01,BOLT,1,30\nGROWTH,2024-02-01,CORE,1,2000")
    project.run("build")
    console.open("cell", model="position_details", entity="GROWTH", date="2024-02-01")
    expect(console.rows("Rows")).to_have_text([re.compile(start) for start in ["^modestACME", "^BOLT", "^modestCORE"]])
    console.rows("Breaks").filter(has_text="market_value = 2000.00").get_by_role("button").click()
    expect(console.rows("Cells")).to_have_text([re.compile("in the row CORE")])
    carry_out(console, "Waive", "It is a large holding")
    expect(console.rows("Rows").last).to_contain_text("modest, waivedCORE")
    waived = "select entity_id, values_read from system.breaks where waived"
    assert project.rows(waived) == ["GROWTH,market_value = 2000.00"]


def test_a_build_from_a_cell_takes_in_the_models_that_read_it(console, project):
    correct(project, "GROWTH,2024-02-01,ACME,100,4700\nINCOME,2024-02-01,BOLT,100,3100")
    console.open("cell", model="position_details", entity="GROWTH", date="2024-02-01")
    console.button("Build…").click()
    carry_out(console, "Build")
    assert project.rows("select entity_id, count(*) from system.cells where state = 'stale' group by 1") == ["INCOME,3"]


def test_a_build_whose_cells_fail_is_shown_as_failed(console, project):
    project.write("models/odd.toml", 'from = "positions"\n[fields]\nodd = "cast(security_id as integer)"\n')
    page = console.open("cell", model="odd", entity="GROWTH", date="2024-02-01")
    console.button("Build…").click()
    console.button("Build").click()
    expect(dialog(console).get_by_role("alert")).to_have_text("1 cell failed.")
    expect(console.rows("Failures")).to_contain_text(["ACME"])
    expect(page.locator("dialog .notice.good")).to_have_count(0)


def test_each_row_behind_a_total_opens_to_what_the_total_read(console, project):
    many = "".join(f"GROWTH,2024-02-01,S{number:02},1,{number}\n" for number in range(1, 25))
    correct(project, many.strip())
    project.run("build")
    correct(project, "GROWTH,2024-02-01,S24,1,999")
    project.run("build", "--model", "position_details")
    page = console.open("cell", model="fund_summary", entity="GROWTH", date="2024-02-01", field="market_value")
    expect(page.locator(".tree .step").first).to_have_text("market_value4,900.00")
    console.button("Show more of the other 5 rows").click()
    for security, value, file in [("S24", "24.00", "positions_corrected.csv"), ("ACME", "4,600.00", "positions.csv")]:
        row = page.locator(".tree li:has(> button.step)").filter(has_text=security)
        row.get_by_role("button").press("Enter")
        expect(row.locator("ul .step").first).to_have_text(f"position_details.market_value{value}")
        expect(row).to_contain_text(f"file {file}")
        expect(row.get_by_role("button")).to_be_focused()


def test_a_wrong_close_is_reopened(console, project):
    console.open("cell", entity="INCOME", date="2024-01-31")
    console.button("Reopen…").click()
    expect(dialog(console)).to_contain_text("This will reopen INCOME from 2024-01-31.")
    carry_out(console, "Reopen", "Closed too early")
    assert project.rows(CLOSED) == ["GROWTH,2024-01-31"]


def test_from_loaded_data_to_an_approved_close_and_a_pack(console, project):
    project.append("ruleoff.toml", '\n[approval]\ncommands = ["close"]\n')
    project.append("models/position_details.toml", '\n[checks]\nlong = "quantity > 0"\n')
    project.run("restate", "--reason", "The new check", "--fields", "long")
    total = "select market_value from mart.fund_summary where entity_id = $entity and effective_date = $date"
    project.write("packs/total.toml", f'title = "{{entity}}"\n[[section]]\ntitle = "Total"\nsql = "{total}"\n')
    rows = "GROWTH,2024-02-29,ACME,-1,4800\nINCOME,2024-02-29,BOLT,100,3200\nSPARE,2024-02-29,BOLT,lots,1\n"
    project.load("positions_february.csv", HEADER + rows, code=1)
    page = console.open("month-end")
    expect(page.get_by_label("Date")).to_have_value("2024-02-29")
    expect(fund(console, "SPARE")).to_contain_text("Rows were rejected")
    expect(fund(console, "INCOME")).to_contain_text("positions DEFAULT, 1 row")
    console.rows("Open rejects").filter(has_text="lots").get_by_role("button").click()
    expect(dialog(console)).to_contain_text("The fund is SPARE.")
    carry_out(console, "Waive", "It is not our fund")

    expect(page.get_by_text("Next: Build the cells.")).to_be_visible()
    on_top(console, "Build…").click()
    carry_out(console, "Build")
    expect(fund(console, "INCOME")).to_contain_text("Ready to close")
    fund(console, "GROWTH").get_by_role("link", name="See the break").click()
    console.button("Waive long for GROWTH…").click()
    carry_out(console, "Waive", "It is a short")
    page.go_back()

    expect(console.rows("Funds")).to_contain_text(["Ready to close"] * 2)
    on_top(console, "Close…").click()
    carry_out(console, "Propose", "February")
    expect(console.rows("Funds")).to_contain_text(["Awaits approval"] * 2)
    console.rows("Proposals").get_by_role("button", name="Review…").click()
    expect(dialog(console)).to_contain_text("another person must approve it")
    expect(console.button("Approve")).to_be_disabled()
    page.keyboard.press("Escape")
    assert project.rows(CLOSED) == ["GROWTH,2024-01-31", "INCOME,2024-01-31"]

    change_user(console, "carl")
    console.rows("Proposals").get_by_role("button", name="Review…").click()
    expect(dialog(console)).to_contain_text("The reason: February")
    carry_out(console, "Approve")
    signed = "select distinct author, approver from system.closings where closed_through = '2024-02-29'"
    assert project.rows(signed) == ["maria,carl"]

    fund(console, "INCOME").get_by_role("link", name="Make its pack").click()
    expect(page.get_by_label("Pack", exact=True)).to_have_value("total")
    page.keyboard.press("Enter")
    pack = page.frame_locator("iframe.pack").frame_locator("iframe")
    expect(pack.get_by_role("cell")).to_have_text("3,200.00")
    expect(pack.locator("header")).to_have_css("color", "rgb(255, 255, 255)")
    with page.expect_download() as download:
        console.button("Download workbook").click()
    assert download.value.suggested_filename == "total-INCOME-2024-02-29.xlsx"
    assert "xl/workbook.xml" in zipfile.ZipFile(download.value.path()).namelist()

    correct(project, "INCOME,2024-02-29,BOLT,100,3300")
    project.run("restate", "--reason", "Late", "--entity", "INCOME")
    console.button("View as it was").click()
    expect(console.rows("Packs made")).to_have_count(3)
    expect(pack.get_by_role("cell")).to_have_text("3,200.00")
    console.button("View").click()
    expect(pack.get_by_role("cell")).to_have_text("3,300.00")


def test_from_deliveries_with_two_faults_to_the_fact_sheet_with_no_command_line(console, project, tmp_path_factory):
    console.refusals = [400, 422]
    console.project = Project(tmp_path_factory.mktemp("new"))
    console.project.processes, project = project.processes, console.project
    project.run("init")
    project.append("ruleoff.toml", '[approval]\ncommands = ["close"]\n')
    page = console.open("loads")

    def deliver(**files):
        for name, text in files.items():
            project.write(f"{name}.csv", text)
        page.get_by_role("link", name="Loads", exact=True).click()
        page.get_by_label("Files", exact=True).set_input_files([project.folder / f"{name}.csv" for name in files])
        console.button("Load").click()
        expect(page.get_by_role("status")).to_contain_text(f"{min(files)}.csv")
        page.get_by_role("link", name="Month end", exact=True).click()
        expect(console.rows("Funds")).to_have_count(2)

    def refused_pack():
        page.get_by_role("link", name="Packs", exact=True).click()
        expect(page.get_by_label("Pack", exact=True)).to_have_value("factsheet")
        page.get_by_label("Fund").fill("GROWTH")
        console.button("View").click()
        return page.get_by_role("alert")

    held = "GROWTH,2024-01-31,ACME,1200,\nGROWTH,2024-01-31,BOLT,300,\nINCOME,2024-01-31,ACME,1OO,\n"
    prices = "security_id,effective_date,price\n"
    securities = "security_id,name,asset_class\nACME,Acme,Equity\nBOLT,Bolt,Equity\n"
    deliver(positions=HEADER + held, prices=prices + "ACME,2024-01-31,45\n", securities=securities)
    expect(fund(console, "INCOME")).to_contain_text("Rows were rejected")
    expect(refused_pack()).to_contain_text("first choose “Close…” on the Month end page, or name the pack's date under")

    deliver(positions=HEADER + held.replace("1OO", "100"))
    on_top(console, "Build…").click()
    console.button("Build").click()
    expect(dialog(console)).to_contain_text("the check “valued” fails in 1 row, and holds up the close.")
    console.button("Done").click()
    fund(console, "GROWTH").get_by_role("link", name="See the break").click()
    expect(console.rows("Breaks")).to_contain_text(["BOLT"])

    deliver(prices=prices + "BOLT,2024-01-31,60\n")
    on_top(console, "Build…").click()
    carry_out(console, "Build")
    on_top(console, "Close…").click()
    carry_out(console, "Propose")
    expect(refused_pack()).to_contain_text("ask another author to choose “Review…” on the Month end page")

    change_user(console, "carl")
    page.get_by_role("link", name="Month end", exact=True).click()
    console.rows("Proposals").get_by_role("button", name="Review…").click()
    carry_out(console, "Approve")
    expect(refused_pack()).to_contain_text("Hint: choose “Add the models…”")
    console.button("Add the models…").click()
    console.button("Add").click()
    expect(dialog(console)).to_have_count(0)
    expect(refused_pack()).to_contain_text("choose “Build…”, or make a marked copy by ticking “A marked draft”")
    on_top(console, "Build…").click()
    expect(dialog(console)).to_contain_text("2 of top_ten")
    expect(dialog(console)).not_to_contain_text("0 of")
    carry_out(console, "Build")
    console.button("View").click()
    # 1,200 at 45 and 300 at 60 are 54,000 and 18,000.
    sheet = page.frame_locator("iframe.pack").frame_locator("iframe")
    expect(sheet.get_by_role("row", name="Bolt")).to_have_text(re.compile(r"18,000\s*25.00%"))
    assert project.rows("select distinct author, approver from system.closings") == ["maria,carl"]


def test_a_proposal_that_was_overtaken_can_only_be_rejected(console, project):
    project.append("ruleoff.toml", '\n[approval]\ncommands = ["restate"]\n')
    correct(project, "GROWTH,2024-01-31,ACME,100,4750")
    project.run("restate", "--reason", "Acme")
    page = console.open("month-end")
    fund(console, "GROWTH").get_by_role("button", name="Review…").click()
    expect(console.rows("fund_summary for GROWTH on 2024-01-31")).to_contain_text(["6,250.00"])
    page.keyboard.press("Escape")
    correct(project, "GROWTH,2024-01-31,ACME,100,4760")
    fund(console, "GROWTH").get_by_role("button", name="Review…").click()
    expect(page.get_by_role("alert")).to_contain_text("has changed since")
    expect(console.button("Approve")).to_be_disabled()
    page.keyboard.press("Escape")
    console.button("Reject…").click()
    carry_out(console, "Reject", "Overtaken")
    expect(console.rows("Funds")).to_contain_text(["Changed since the close", "Closed"])
    console.button("Month after ›").click()
    expect(fund(console, "GROWTH")).to_contain_text(re.compile("Ready to close.*3 closed cells not fresh"))
    assert project.rows("select state, rejected_by from system.proposals") == ["rejected,maria"]
    assert project.rows(TOTALS) == ["GROWTH,6000.00", "INCOME,3000.00"]


def test_the_month_end_pages_many_funds_from_one_request(console, project):
    project.load("positions_many.csv", HEADER + "".join(f"F{n:03},2024-02-29,ACME,1,1\n" for n in range(150)))
    page = console.open("month-end")
    expect(console.rows("Funds")).to_have_count(100)
    console.button("Next ›").click()
    expect(console.rows("Funds")).to_have_count(52)
    page.get_by_role("button", name="Nothing for this date").click()
    expect(console.rows("Funds")).to_contain_text(["GROWTH", "INCOME"])
    assert sum("/api/month-end" in url for url in console.requests) == 1
    page.get_by_label("Find funds").fill("F001")
    expect(page.get_by_text("No fund matches.")).to_be_visible()
    on_top(console, "Close…").click()
    expect(dialog(console)).to_contain_text("No fund is named")
    page.keyboard.press("Escape")
    page.get_by_label("Date").fill("2023-12-31")
    expect(page.get_by_text("No fund has data by 2023-12-31")).to_be_visible()


def test_a_limited_role_sees_only_its_own_funds_at_the_month_end(console, project):
    role = '[roles.client]\ncommands = ["status", "restate"]\nentities = ["INCOME"]\n'
    project.append("ruleoff.toml", f'\n{role}[approval]\ncommands = ["reopen"]\n')
    project.run("reopen", "--from", "2024-01-31", "--entity", "GROWTH", "--reason", "Secret")
    rows = "GROWTH,2024-02-02,ACME,secret,1\nINCOME,2024-02-02,BOLT,secret,1\n"
    project.load("positions_bad.csv", HEADER + rows, code=1)
    correct(project, "INCOME,2024-01-31,BOLT,100,3100")
    console.open("month-end", role="client", date="2024-02-02")
    expect(console.rows("Funds")).to_have_text([re.compile("^INCOMERows were rejected")])
    expect(console.rows("Open rejects")).to_contain_text(["Your role may not see the error."])
    answer = console.server.http("GET", "/api/month-end?date=2024-02-02", "maria").text
    assert "GROWTH" not in answer and "secret" not in answer.lower()
    tried = console.server.http("POST", "/api/restate", "maria", json={"dry_run": True, "differences": True}).json()
    assert tried["changes_anything"] and "differences" not in tried


def test_the_month_end_and_its_dialogs_fit_a_phone(console, project):
    correct(project, "GROWTH,2024-01-31,ACME,100,4750")
    console.page.set_viewport_size({"width": 375, "height": 700})
    page = console.open("month-end")
    step = fund(console, "GROWTH").get_by_role("button", name="Restate…")
    expect(step).to_be_visible()
    assert page.evaluate("[...document.querySelectorAll('main, .listing')].every(n => n.scrollWidth <= n.clientWidth)")
    step.click()
    expect(console.button("Restate")).to_be_enabled()
    expect(console.button("Restate")).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Reason")).to_be_in_viewport(ratio=1)


def test_the_models_that_a_pack_lacks_are_added(console, project):
    page = console.open("packs")
    expect(page.get_by_text("factsheet reads models that the project lacks")).to_contain_text("top_ten")
    before = set(project.folder.glob("models/*"))
    console.button("Add the models…").click()
    expect(console.button("Add")).to_be_enabled()
    shown = set(re.findall(r"models/\w+\.toml", dialog(console).inner_text()))
    assert set(project.folder.glob("models/*")) == before
    console.button("Add").click()
    expect(console.button("Add the models…")).to_have_count(0)
    assert {f"models/{path.name}" for path in set(project.folder.glob("models/*")) - before} == shown
    console.go("month-end")
    expect(fund(console, "GROWTH")).to_contain_text("A new model lacks cells")


def test_a_page_that_fails_says_why_and_can_try_again(console):
    console.refusals = [503]
    busy = {"status": 503, "json": {"error": "the store is busy", "hint": None}}
    console.page.route("**/api/month-end*", lambda route: route.fulfill(**busy), times=1)
    page = console.open("month-end")
    expect(page.get_by_role("alert")).to_contain_text("the store is busy")
    console.button("Try again").click()
    expect(console.rows("Funds")).to_contain_text(["Closed", "Closed"])


def test_an_approved_restatement_names_the_cells_that_it_could_not_rebuild(console, project):
    project.write("models/odd.toml", 'from = "positions"\n[fields]\nodd = "cast(quantity as integer) * 2"\n')
    project.run("build")
    project.append("ruleoff.toml", '\n[approval]\ncommands = ["restate"]\n')
    project.write("models/odd.toml", 'from = "positions"\n[fields]\nodd = "cast(security_id as integer)"\n')
    correct(project, "INCOME,2024-01-31,BOLT,100,3100")
    project.run("restate", "--entity", "INCOME", "--reason", "Bolt", code=1)
    console.open("month-end")
    console.rows("Proposals").get_by_role("button", name="Review…").click()
    expect(console.rows("In the way")).to_have_text([re.compile("^INCOME2024-01-31odd")])
    console.button("Approve").click()
    expect(dialog(console).get_by_role("alert")).to_have_text("1 cell failed. Restated 3 cells.")
    assert project.rows(TOTALS) == ["GROWTH,6000.00", "INCOME,3100.00"]


def test_no_fund_is_called_ready_while_a_reject_may_bear_on_it(console, project):
    project.load("securities_moved.csv", "security_id,effective_date,sector\nBOLT,soon,Energy\n", code=1)
    page = console.open("month-end", date="2024-02-01")
    expect(console.rows("Open rejects")).to_contain_text(["Any fund that reads it"])
    expect(console.rows("Funds")).to_contain_text(["A reject may hold it up"] * 2)
    fund(console, "INCOME").get_by_role("button", name="Close…").click()
    expect(page.get_by_role("alert")).to_contain_text("1 open reject")
    page.keyboard.press("Escape")
    fund(console, "GROWTH").get_by_role("button", name="Close…").click()
    carry_out(console, "Close")
    assert project.rows(CLOSED) == ["GROWTH,2024-02-01", "INCOME,2024-01-31"]


def test_a_project_with_no_data_says_where_to_start(console, project, tmp_path_factory):
    console.project = Project(tmp_path_factory.mktemp("empty"))
    console.project.processes = project.processes
    console.project.run("init")
    page = console.open("checks")
    expect(page.get_by_text("No check fails, on any date.")).to_be_visible()
    console.go("packs")
    expect(page.get_by_text("None has been made")).to_be_visible()
    console.go("month-end")
    page.get_by_role("link", name="Load some files.").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Loads")


def test_the_grid_has_fewer_dates_where_there_are_many_funds(project):
    days = [str(date(2024, 1, 1) + timedelta(count)) for count in range(130)]
    rows = [f"F0,{day},A,1,1\n" for day in days] + [f"F{n},{days[0]},A,1,1\n" for n in range(1, 2500)]
    project.load("positions.csv", HEADER + "".join(rows))
    server = project.serve()
    latest = server.http("GET", "/api/grid").json()
    assert (latest["dates"], latest["earlier"]) == (days[30:], days[29])
    first = server.http("GET", "/api/grid", params={"to": latest["earlier"]}).json()
    assert (first["dates"], first["later"], len(first["entities"])) == (days[:30], days[-1], 2500)
