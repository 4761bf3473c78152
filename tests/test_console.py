"""The console that the binary serves, in a real browser."""

import os
import re
import subprocess

from playwright.sync_api import expect

from browser import WRITE_BUTTONS, correct
from conftest import HEADER, ROOT


def test_the_binary_has_every_file(project):
    server, folder = project.serve(), ROOT / "crates/ruleoff-server/console"
    for path in folder.rglob("*"):
        if path.is_file() and path.suffix != ".ts":
            assert server.http("GET", f"/{path.relative_to(folder).as_posix()}").content == path.read_bytes(), path


def test_login_and_logout(console):
    # A request may be on its way when the login ends.
    console.refusals = [401]
    page = console.open()
    console.expect_cursor("GROWTH on 2024-02-01: fresh")
    page.reload()
    console.log_out()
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
    expect(page.get_by_text("Your login has ended")).to_be_visible()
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
    page.get_by_label("Query", exact=True).fill("select nonsense from mart.fund_summary")
    console.button("Run").click()
    expect(page.get_by_role("alert")).to_contain_text("nonsense")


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
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(
        ["SQL", "Loads", "Checks", "Packs", "Timeline"]
    )
    for place in ["loads", "checks", "timeline"]:
        page.get_by_role("link", name=place).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(place.title())
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        expect(page.get_by_role("alert")).to_have_count(0)
    console.go("loads")
    expect(page.get_by_text("It may not see the log")).to_be_visible()


def upload(console, *names):
    console.page.get_by_label("Files", exact=True).set_input_files([console.project.folder / name for name in names])
    console.button("Load").click()


def test_an_upload_shows_its_options_and_does_not_keep_them(console, project):
    project.write("positions_a.csv", HEADER + "GROWTH,2024-02-02,ACME,100,4800\n")
    project.write("positions_b.csv", HEADER + "GROWTH,2024-02-05,ACME,100,4900\n")
    page = console.open("loads")
    page.get_by_text("More options").click()
    page.get_by_label("Constants").fill("entity_id=INCOME")
    page.get_by_text("More options").click()
    expect(page.locator(".option")).to_have_text(["Constants: entity_id=INCOME"])
    upload(console, "positions_a.csv")
    expect(console.rows("Rows by table")).to_contain_text(["positionsINCOME2024-02-02"])
    upload(console, "positions_b.csv")
    expect(console.rows("Rows by table")).to_contain_text(["positionsGROWTH2024-02-05"])
    page.get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="Loads").click()
    expect(page.get_by_role("status")).to_contain_text("Loaded, as commit")
    later = "select entity_id, effective_date from warehouse.positions where effective_date > '2024-02-01' order by 2"
    assert project.rows(later) == ["INCOME,2024-02-02", "GROWTH,2024-02-05"]


def test_a_reject_is_shown_with_its_batch_until_it_is_mended(console, project):
    rows = "GROWTH,2024-02-02,ACME,100,4800\nINCOME,2024-02-02,BOLT,lots,3000\nINCOME,2024-02-02,ACME,1,48\n"
    project.write("delivery.csv", HEADER + rows)
    page = console.open("loads")
    page.get_by_label("Into").select_option(label="Table positions")
    upload(console, "delivery.csv")
    expect(console.rows("Rejects of this load")).to_contain_text(["delivery.csv3quantitylots"])
    expect(page.get_by_text("Only the first error of each batch is listed")).to_be_visible()
    page.get_by_role("link", name="1 open").click()
    expect(console.rows("Rejects")).to_contain_text(["2 rows: the batch of positions for INCOME on 2024-02-02"])

    page.get_by_label("Files", exact=True).set_input_files(project.folder / "delivery.csv")
    project.write("delivery.csv", HEADER + rows.replace("lots", "100"))
    os.utime(project.folder / "delivery.csv", (0, 1))
    console.button("Load").click()
    expect(page.get_by_role("alert")).to_contain_text("delivery.csv has changed")
    page.get_by_label("Into").select_option(label="Table positions")
    upload(console, "delivery.csv")
    expect(page.get_by_role("list", name="Remarks")).to_contain_text("Mended 1 open reject.")
    expect(page.get_by_role("link", name="1 mended")).to_be_visible()
    expect(console.rows("Rejects")).to_contain_text(["mended"])


def test_hints_name_the_form_and_remarks_are_said_once(console, project):
    names = [f"positions_{day}.csv" for day in (13, 14, 15)]
    for day, name in zip((13, 14, 15), names, strict=True):
        project.write(name, HEADER.replace("\n", ",colour\n") + f"GROWTH,2024-02-{day},ACME,1,1,red\n")
    project.write("positions_unclear.csv", HEADER + "GROWTH,03/04/2024,ACME,1,1\n")
    page = console.open("loads")
    upload(console, *names, "positions_unclear.csv")
    expect(page.get_by_role("list", name="Remarks")).to_have_text("Columns not used in 3 files: colour.")
    expect(console.rows("Rejects of this load")).to_contain_text(["“Date format”"])
    for label, wanted, found in [
        ("Find", "_14.CSV", 1),
        ("Fund", "INCOME", 0),
        ("Find", "", 1),
        ("Date", "2024-02-14", 0),
    ]:
        page.get_by_label(label, exact=True).fill(wanted)
        expect(console.rows("Commits")).to_have_count(found)


def test_unused_lines_are_counted_and_an_untouched_table_has_no_row(console, project):
    feed = 'files = "day_*.csv"\n[publish.positions]\nentity_id = "fund"\neffective_date = "day"\nsecurity_id = "id"\n'
    project.write(
        "feeds/day.toml", feed + 'quantity = "units"\n[publish.securities]\nwhere = "false"\nsecurity_id = "id"\n'
    )
    for day in (13, 14):
        project.write(f"day_{day}.csv", f"Holdings\nfund,day,id,units\nGROWTH,2024-02-{day},ACME,1\n")
    page = console.open("loads")
    upload(console, "day_13.csv", "day_14.csv")
    remarks = page.get_by_role("list", name="Remarks")
    expect(remarks).to_have_text("Not used: 2 lines in 2 files, such as line 1 of day_13.csv.")
    expect(console.rows("Rows by table")).to_have_text([re.compile("^positionsGROWTH")])
    project.write("stray.csv", HEADER + "GROWTH,2024-02-15,ACME,1,1\n")
    upload(console, "day_14.csv", "stray.csv")
    expect(remarks).to_have_text("Not used in day_14.csv: line 1.")
    expect(console.rows("Rejects of this load")).to_contain_text(["say where it goes with “Into”, which lists"])


def test_a_section_picks_one_of_a_files_tables(console, project):
    tables = [HEADER + f"GROWTH,2024-02-02,{security},1,1\n" for security in ("ACME", "BOLT")]
    project.write("positions_two.csv", "\nLooked through\n".join(tables))
    page = console.open("loads")
    upload(console, "positions_two.csv")
    expect(console.rows("Rejects of this load")).to_contain_text(["choose one with “Section”"])
    page.get_by_text("More options").click()
    page.get_by_label("Section").fill("2")
    upload(console, "positions_two.csv")
    expect(page.get_by_role("status")).to_contain_text("Loaded, as commit")
    assert project.rows("select security_id from warehouse.positions where effective_date = '2024-02-02'") == ["BOLT"]


def test_a_copybook_among_the_files_describes_the_others(console, project):
    fields = ["SECURITY-ID PIC X(4)", "EFFECTIVE-DATE PIC X(10)", "PRICE PIC S9(3)V99 COMP-3"]
    project.write("quote.cpy", "01 QUOTE.\n" + "".join(f"   05 {field}.\n" for field in fields))
    (project.folder / "QUOTES.DAT").write_bytes("ACME2024-02-02".encode("cp037") + b"\x12\x34\x5c")
    page = console.open("loads")
    page.get_by_label("Into").select_option(label="Table prices")
    page.get_by_text("More options").click()
    page.get_by_label("Copybook").fill("quote.cpy")
    upload(console, "QUOTES.DAT", "quote.cpy")
    expect(page.get_by_role("status")).to_contain_text("Loaded, as commit")
    assert project.rows("select security_id, effective_date, price from warehouse.prices") == ["ACME,2024-02-02,123.45"]


def test_an_undo_does_only_what_its_preview_showed(console, project):
    console.refusals = [422]
    project.append("ruleoff.toml", '\n[roles.clerk]\ncommands = ["load", "undo"]\n')
    wrong = "GROWTH,2024-02-02,ACME,1,1\nINCOME,2024-02-02,BOLT,1,1"
    correct(project, wrong)
    [commit] = project.rows("select max(commit_id) from system.commits")
    held = "select entity_id from warehouse.positions where effective_date = '2024-02-02' order by 1"
    page = console.open("loads", role="clerk", commit=commit)
    console.button("Undo…").click()
    expect(console.rows("Rows by table")).to_have_text(["positionsGROWTH and INCOME2024-02-0200200"])
    assert project.rows(held) == ["GROWTH", "INCOME"]
    # A row that is sent again outlives the undo of its first load.
    project.load("positions_again.csv", HEADER + "INCOME,2024-02-02,BOLT,1,1\n", "--mode", "upsert")
    console.button("Undo").click()
    expect(page.get_by_role("alert")).to_contain_text("would no longer do")
    assert project.rows(held) == ["GROWTH", "INCOME"]
    expect(console.rows("Rows by table")).to_contain_text(["00100"])
    page.get_by_role("dialog").get_by_label("Reason").fill("The wrong day")
    console.button("Undo").click()
    console.button("Done").click()
    expect(page.get_by_text("This is no longer in force")).to_be_visible()
    expect(page.get_by_role("link", name="Undone by commit")).to_be_visible()
    assert project.rows(held) == ["INCOME"]
    assert project.rows("select author, reason from system.commits where command = 'undo'") == ["maria,The wrong day"]


def test_who_may_undo(project):
    roles = '[roles.loader]\ncommands = ["load"]\n[roles.clerk]\ncommands = ["undo"]\n'
    project.append("ruleoff.toml", f'\n{roles}[roles.client]\ncommands = ["undo", "sql"]\nentities = ["F1"]\n')
    project.load("positions.csv", HEADER + "F1,2024-01-31,A,1,1\nF1,2024-01-31,B,1,1\n")
    project.run("merge-security", "A", "B", "--reason", "One bond")
    assert "It would change the positions of F1, 2024-01-31." in project.run("undo", 2, "--dry-run").stdout
    for role in ["loader", "clerk", "client"]:
        project.add_user(role, role)
    server = project.serve()
    for user, commit in [("loader", 1), ("client", 1), ("clerk", 2)]:
        assert server.http("POST", "/api/undo", user, json={"commit_id": commit}).status_code == 403
    assert [server.http("GET", "/api/log", user).status_code for user in ["loader", "client", "clerk"]] == [
        403,
        403,
        200,
    ]
    assert project.rows("select max(commit_id) from system.commits") == ["2"]


def test_a_chart_reads_exact_values_and_stops_at_a_null(console):
    query = "select * from (values (date '2024-01-01', 1.5), (date '2024-01-02', 2.5), (date '2024-01-03', null), "
    query += "(date '2024-01-04', 3.5), (date '2024-01-05', 1234.57)) t(day, nav)"
    page = console.open("sql", query=query, chart="line")
    console.button("Run").click()
    expect(page.locator('.picture polyline[stroke="#000001"]')).to_have_count(2)
    expect(page.locator("figcaption")).to_have_text("2024-01-05nav 1,234.57")
    page.locator(".picture").press("ArrowLeft")
    page.locator(".picture").press("ArrowLeft")
    expect(page.locator("figcaption")).to_have_text("2024-01-03nav no value")
    page.get_by_label("Chart", exact=True).select_option("bar")
    expect(page.locator('.picture rect[fill="#000001"]')).to_have_count(4)
    page.set_viewport_size({"width": 380, "height": 800})
    expect(page.locator(".picture svg")).to_have_attribute("width", re.compile(r"^[23]\d\d$"))
    page.get_by_label("Along", exact=True).select_option("nav")
    expect(page.get_by_text("A chart needs a column of numbers")).to_be_visible()


def test_an_export_has_the_rows_in_view(console, project, tmp_path):
    correct(project, "GROWTH,2024-02-01,ACME,100,4700")
    query = "select 'Société' as name, market_value from mart.fund_summary where entity_id = $1 order by effective_date"
    page = console.open("sql", query=query, p1="GROWTH")
    console.button("Run").click()
    expect(console.rows("Result")).to_contain_text(["4,000.00", "6,000.00", "4,600.00"])
    project.run("build")
    page.get_by_label("Query", exact=True).fill("select 1")

    def exported(label):
        with page.expect_download() as download:
            console.button(label).click()
        path = tmp_path / "saved" / download.value.suggested_filename
        download.value.save_as(path)
        return path

    def opened(path):
        """The spreadsheet program is told a CSV file's comma and quote, and nothing of its encoding."""
        words = ["soffice", f"-env:UserInstallation={(tmp_path / 'office').as_uri()}", "--headless"]
        words += ["--infilter=CSV:44,34", "--convert-to"] if path.suffix == ".csv" else ["--convert-to"]
        subprocess.run([*words, "fods", "--outdir", tmp_path / path.suffix[1:], path], check=True, capture_output=True)
        return (tmp_path / path.suffix[1:] / f"{path.stem}.fods").read_text()

    assert exported("CSV").read_text(encoding="utf-8").splitlines()[::3] == [
        "\ufeffname,market_value",
        "Société,4600.00",
    ]
    expect(page.locator(".notice.good")).to_contain_text("Saved all rows")
    expect(page.locator(".notice.warning")).to_contain_text("1 stale cell")
    assert "4600.00" in exported("JSON").read_text()
    assert exported("Parquet").read_bytes().startswith(b"PAR1")
    for sheet in [opened(exported("CSV")), opened(exported("Excel"))]:
        assert "<text:p>Société</text:p>" in sheet and 'office:value="4600"' in sheet


def test_the_editor_completes_names_and_keeps_its_draft(console):
    page = console.open("sql")
    editor = page.get_by_label("Query", exact=True)
    expect(console.button("fund_summary")).to_be_visible()
    editor.press_sequentially("select $1 + 1 from mart.fund_s")
    editor.press("Tab")
    editor.press_sequentially(" where entity_")
    editor.press("Tab")
    editor.press_sequentially(" = 'INCOME'")
    draft = "select $1 + 1 from mart.fund_summary where entity_id = 'INCOME'"
    console.button("positions").click()
    expect(console.rows("Result")).to_have_count(6)
    expect(page.get_by_role("group", name="Columns")).to_contain_text("entity_id text")
    page.get_by_role("link", name="Jobs").click()
    page.get_by_role("link", name="SQL").click()
    expect(editor).to_have_value(draft)
    page.get_by_label("$1", exact=True).fill("9007199254740993.01")
    page.keyboard.press("Enter")
    expect(console.rows("Result")).to_have_text(["9,007,199,254,740,994.01"] * 2)


def test_a_query_is_cancelled(console, project):
    project.append("ruleoff.toml", "\n[serve]\nquery_seconds = 100000\n")
    page = console.open("sql", query="select max(value % 7) from generate_series(1, 1000000000000000)")
    console.button("Run").click()
    console.button("Cancel").click()
    expect(page.get_by_text("The query was cancelled.")).to_be_visible()
    expect(console.button("CSV")).to_be_disabled()


def test_whoever_runs_a_job_sees_how_it_ended(console, project):
    jobs = '[jobs.yearly]\ncron = "30 22 29 2 *"\nsteps = ["build"]\n[jobs.broken]\nsteps = ["load absent.csv"]\n'
    project.append("ruleoff.toml", f'\n{jobs}[roles.operator]\ncommands = ["run"]\n')
    page = console.open(role="operator")
    expect(console.rows("Jobs").last).to_contain_text(re.compile("22:30.*February"))
    console.button("Run now").first.click()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("Run 1 of broken failed.*absent.csv"))
    expect(page.locator(".notice.good")).to_have_count(0)
    console.button("Run now").last.click()
    expect(page.locator(".notice.good")).to_contain_text("Run 2 of yearly succeeded")
    page.get_by_role("link", name="broken").click()
    expect(console.rows("Runs")).to_have_text([re.compile("^1brokenfailedstarted by maria.*absent.csv")])


def test_a_timeline_says_which_price_wins_and_why(console, project):
    settings = (project.folder / "ruleoff.toml").read_text()
    project.write("ruleoff.toml", settings.replace("[sources]", '[sources]\nprices = ["OVERRIDE", "VENDOR"]'))
    header = "security_id,effective_date,price,source\n"
    project.load(
        "prices.csv", header + "BOLT,2024-03-01,30,VENDOR\nBOLT,2024-03-01,31,OVERRIDE\nBOLT,2024-03-04,99,VENDOR\n"
    )
    project.load("prices_more.csv", header + "BOLT,2024-03-04,32,VENDOR\nBOLT,2024-03-20,33,A\nBOLT,2024-03-20,34,B\n")
    page = console.open("timeline", table="prices")
    page.get_by_role("link", name="BOLT").click()
    expect(console.rows("Winning values")).to_contain_text(
        [
            "2024-03-28no endgap",
            "2024-03-202024-03-27disputed",
            "2024-03-122024-03-19gap",
            "2024-03-092024-03-1132VENDOR is the only source",
            "2024-03-042024-03-0832VENDOR has a later row than OVERRIDE's of 2024-03-01prices_more.csv",
            "2024-03-012024-03-0331OVERRIDE ranks before VENDORprices.csv",
        ]
    )
    expect(console.rows("Corrections")).to_contain_text(["VENDOR2024-03-04price: 99 → 32"])
    page.get_by_label("Table").select_option("frtb.books")
    expect(page.get_by_text("This table has no rows yet.")).to_be_visible()


def test_a_timeline_keeps_other_funds_from_a_limited_role(project):
    project.append("ruleoff.toml", '\n[roles.client]\ncommands = ["sql"]\nentities = ["OWN"]\n')
    project.load("entities.csv", "entity_id,name,benchmark_id\nOWN,Ours,ZETA\nZETA,Theirs,\n")
    project.add_user("olga", "client")
    server = project.serve()
    own, other, absent = (
        server.http("POST", "/api/timeline", "olga", json={"table": "entities", "key": [key]}).text
        for key in ["OWN", "ZETA", "NONE"]
    )
    assert "Ours" in own and "ZETA" not in own and "entities.csv" not in own
    assert other == absent
    assert server.http("GET", "/api/keys?table=entities", "olga").json()["keys"] == [{"key": ["OWN"], "name": "Ours"}]


def test_a_fault_is_told_in_the_servers_words_with_a_way_out(console, project):
    console.refusals = [403, 500]
    settings = (project.folder / "ruleoff.toml").read_text()
    project.append("ruleoff.toml", '\n[roles.analyst]\ncommands = ["sql"]\n')
    page = console.open(role="analyst")
    project.append("ruleoff.toml", "[[[")
    expect(page.locator(".banner")).to_contain_text("the project's files have a fault")
    project.write("ruleoff.toml", settings)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("the role `analyst`")
    console.log_out()
    expect(page.get_by_label("Password")).to_be_visible()
