"""The month end in the console: the grid, a cell, the dialogs that rule off, proposals and packs."""

import re
from datetime import date, timedelta

from playwright.sync_api import expect

from browser import correct
from conftest import HEADER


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
