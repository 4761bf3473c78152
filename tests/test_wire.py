"""Real PostgreSQL clients against `serve`. Expected values are worked out by hand."""

import asyncio
import datetime
import subprocess
import threading
from decimal import Decimal

import asyncpg
import pandas
import psycopg
import pytest
import sqlalchemy

from conftest import HEADER, PASSWORD, ROOT

JANUARY = datetime.date(2024, 1, 31)
SYSTEM = "breaks cells checks closings commits packs proposals rejects restatements runs waivers"
ENDLESS = (
    "select count(*) from generate_series(1, 900000) a, generate_series(1, 900000000) b where a.value + b.value = 7"
)


@pytest.fixture
def server(project):
    project.write(
        "models/priced.toml",
        'from = "positions"\n[fields]\nvalue = { expr = "market_value", type = "decimal(18,2)" }\n',
    )
    project.load("positions.csv", HEADER + "F1,2024-01-31,A,1,10.10\nF1,2024-01-31,B,2,20.25\nF2,2024-01-31,A,3,7\n")
    project.run("build")
    project.add_user("ann", "reader")
    return project.serve()


def connect(server, **options):
    return psycopg.connect(server.dsn("ann"), autocommit=True, **options)


def one(database, query, parameters=None, **options):
    return database.execute(query, parameters, **options).fetchone()[0]


def psql(server, *commands):
    words = [word for command in commands for word in ("-c", command)]
    ran = subprocess.run(["psql", "-XAt", server.dsn("ann"), *words], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout.splitlines()


def test_psql_lists_and_describes(server):
    assert "mart|fund_summary|table" in "\n".join(psql(server, r"\dt"))
    assert [line.split("|")[1] for line in psql(server, r"\dt system.*")] == SYSTEM.split()
    assert "warehouse|positions|table" in "\n".join(psql(server, r"\d"))
    columns = ["entity_id|text", "effective_date|date", "security_id|text", "side|text", "value|numeric(18,2)"]
    for command in [r"\d priced", r"\d mart.priced", r"\d+ mart.priced"]:
        assert ["|".join(line.split("|")[:2]) for line in psql(server, command)] == columns
    assert [line.split("|")[0] for line in psql(server, r"\dn")] == ["frtb", "mart", "system", "warehouse"]
    assert [line.split("|")[0] for line in psql(server, r"\l")] == ["ruleoff"]
    assert psql(server, r"\df", r"\du", "select 7 / 2; select 0.1 + 0.2") == ["3.5", "0.3"]


@pytest.mark.parametrize("binary", [False, True])
def test_values_arrive_whole(server, binary):
    wide = "12345678901234567890123456789012.345678"
    expected = {
        f"{wide}": Decimal(wide),
        f"-{wide}": Decimal("-" + wide),
        "0.00001": Decimal("0.00001"),
        "0.00": Decimal(0),
        "10000.0": Decimal(10000),
        "2.00 / 3.00": Decimal("0.666666666666666667"),
        "(select max(value) from priced)": Decimal("20.25"),
        "9223372036854775807": 2**63 - 1,
        "row_number() over ()": 1,
        "cast(-1.5 as double)": -1.5,
        "cast('-inf' as double)": float("-inf"),
        "1 < 2": True,
        "date '1999-12-31'": datetime.date(1999, 12, 31),
        "timestamp '2024-01-31 01:02:03.000004'": datetime.datetime(2024, 1, 31, 1, 2, 3, 4),
        "cast(null as text)": None,
        "'é \\ '' \"'": "é \\ ' \"",
        "['a,\"b', null, 'NULL', '']": ['a,"b', None, "NULL", ""],
        "[cast(1.5 as double), cast(2 as double)]": [1.5, 2.0],
    }
    with connect(server) as database:
        assert {text: one(database, f"select {text}", binary=binary) for text in expected} == expected


def test_answers_equal_the_command_line(server, project):
    query = "select entity_id, security_id, weight, market_value / 3 as third from position_details order by 1, 2"
    assert psql(server, query) == [row.replace(",", "|") for row in project.rows(query)]


@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_parameters_are_values_and_keep_their_digits(server, mark):
    with connect(server) as database:
        for value in ["'; drop table priced; --", "''", "\\", "$1", Decimal("-0.000012300"), 2**40, JANUARY, True, 1.5]:
            assert one(database, f"select {mark}", [value]) == value
        count = "select count(*) from priced where "
        assert one(database, f"{count} value > {mark}", [Decimal("10.095")]) == 2
        assert one(database, f"{count} value = {mark}", [Decimal("10.101")]) == 0
        assert one(database, f"{count} entity_id = any({mark})", [["F2", "x,'\"y"]]) == 1
        assert one(database, f"{count} effective_date = {mark} and entity_id = {mark}", [JANUARY, "F1"]) == 2
        assert one(database, f"{count} entity_id = {mark}", [None]) == 0
        assert one(database, f"select count(*) from as_of('securities', {mark})", [JANUARY]) == 0


def test_text_in_place_of_a_number_is_not_rounded(server):
    with connect(server) as database:
        assert one(database, "select count(*) from priced where value = %s", ["10.101"]) == 0
        assert one(database, "select count(*) from priced where value = '10.101'") == 0


def test_pandas_reads_through_sqlalchemy(server):
    engine = sqlalchemy.create_engine(f"postgresql+psycopg://ann:{PASSWORD}@127.0.0.1:{server.pg_port}/ruleoff")
    query = sqlalchemy.text("select security_id, value from priced where entity_id = :fund order by 1")
    frame = pandas.read_sql(query, engine, params={"fund": "F1"}, coerce_float=False)
    assert frame.to_dict("list") == {"security_id": ["A", "B"], "value": [Decimal("10.10"), Decimal("20.25")]}
    assert "priced" in sqlalchemy.inspect(engine).get_table_names(schema="mart")
    engine.dispose()


def test_a_client_that_prepares_everything(server):
    async def fetch():
        database = await asyncpg.connect(
            host="127.0.0.1", port=server.pg_port, user="ann", password=PASSWORD, database="ruleoff"
        )
        query = "select value from priced where effective_date = $1 and value > $2 and entity_id = $3"
        rows = await database.fetch(query, JANUARY, Decimal("10.101"), "F1")
        await database.close()
        return [row["value"] for row in rows]

    assert asyncio.run(fetch()) == [Decimal("20.25")]


def test_jdbc_browses_and_prepares(server):
    url = f"jdbc:postgresql://127.0.0.1:{server.pg_port}/ruleoff"
    command = ["java", "-cp", "/usr/share/java/postgresql.jar", ROOT / "tests/Browse.java", url, "ann", PASSWORD]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 0 and "FAILED" not in ran.stdout, ran.stdout + ran.stderr
    found = dict(line.split(": ", 1) for line in ran.stdout.splitlines())
    assert {"numeric", "date", "text"} <= set(found.pop("types").split(", "))
    assert found == {
        "product": "PostgreSQL mart",
        "valid": "true 2",
        "catalogs": "ruleoff",
        "schemas": "frtb, information_schema, mart, pg_catalog, system, warehouse",
        "tables": "by_sector, fund_summary, position_details, priced",
        "columns": "entity_id text 1, effective_date date 2, market_value numeric 3, holdings int8 4, "
        "accrued_income numeric 5, total_value numeric 6, cash numeric 7, unknown_exposures int8 8, "
        "long_exposure numeric 9, short_exposure numeric 10",
        "digits": "18 2",
        "keywords": "true 63",
        **dict.fromkeys(["keys", "imported", "exported", "indexes", "functions", "procedures", "privileges"], ""),
        **{f"run {run}": "numeric, A 15.150 2024-01-31, B 30.375 2024-01-31" for run in range(8)},
    }


def test_information_schema_has_postgres_types(server):
    query = """select data_type, numeric_precision, numeric_scale from information_schema.columns
               where table_schema = 'mart' and table_name = 'priced' and ordinal_position in (2, 5) order by 1"""
    assert psql(server, query) == ["date||", "numeric|18|2"]
    with connect(server) as database, pytest.raises(psycopg.Error, match="both the catalog and data"):
        database.execute("select count(*) from mart.priced, pg_namespace")


def test_settings_belong_to_a_connection(server, project):
    project.load("positions.csv", HEADER + "F2,2024-01-31,A,3,8\n")
    total = "select sum(market_value) from warehouse.positions"
    with connect(server) as past, connect(server) as present, connect(server, options="-c ruleoff.as_known=1") as early:
        past.execute("set ruleoff.as_known = 1")
        assert [one(database, total) for database in (past, present, early)] == [
            Decimal(n) for n in ("37.35", "38.35", "37.35")
        ]
        assert [one(database, "show ruleoff.as_known") for database in (past, present)] == ["1", ""]
        past.execute("reset ruleoff.as_known")
        assert one(past, total) == Decimal("38.35")
        for wrong in ["set ruleoff.asknown = 1", "set ruleoff.as_known = 99", "set ruleoff.as_known = 'soon'"]:
            with pytest.raises(psycopg.Error):
                past.execute(wrong)
        with past.transaction():
            past.execute("select set_config('ruleoff.as_known', %s, true)", ["1"])
            assert one(past, total) == Decimal("37.35")
        past.execute("set search_path = warehouse")
        assert one(past, "select sum(market_value) from positions") == Decimal("38.35")


def test_repeatable_read_stays_at_one_commit(server, project):
    total = "select sum(market_value) from warehouse.positions"
    with connect(server) as pinned, connect(server) as usual:
        pinned.execute("begin isolation level repeatable read")
        usual.execute("begin")
        assert one(pinned, total) == one(usual, total) == Decimal("37.35")
        project.load("positions.csv", HEADER + "F2,2024-01-31,A,3,8\n")
        assert (one(pinned, total), one(usual, total)) == (Decimal("37.35"), Decimal("38.35"))
        pinned.execute("commit")
        assert one(pinned, total) == Decimal("38.35")


def test_stale_cells_are_warned_of(server, project):
    project.load("positions.csv", HEADER + "F2,2024-01-31,A,3,8\n")
    with connect(server) as database:
        notices = []
        database.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        database.execute("select * from priced where entity_id = 'F1'")
        assert notices == []
        database.execute("select * from priced")
        assert len(notices) == 1 and "1 stale cell" in notices[0]


def test_nothing_can_be_written_or_read_from_a_path(server, project):
    statements = [
        "delete from priced",
        "create table t as select 1",
        "select 1 into t",
        "select 1 into t from pg_class",
        "copy (select 1) to 'out.csv'",
        "copy (select 1 from pg_class) to 'out.csv'",
        "create external table t stored as csv location 'positions.csv'",
        "select * from 'positions.csv'",
        "select * from pg_class, 'positions.csv'",
        "set datafusion.execution.batch_size = 1",
    ]
    with connect(server) as database:
        for statement in statements:
            with pytest.raises(psycopg.Error):
                database.execute(statement)
        assert one(database, "select count(*) from priced") == 3
    assert not (project.folder / "out.csv").exists()


def test_a_refusal_says_what_to_do_in_the_clients_terms(server):
    remedies = {
        "update priced set value = 1": "begin with SELECT",
        "savepoint a": "send BEGIN first",
        "set datestyle = 'German'": "leave this setting out",
        "begin; select nothing": None,
        "select 1": "send ROLLBACK",
    }
    with connect(server) as database:
        for statement, remedy in remedies.items():
            with pytest.raises(psycopg.Error) as refusal:
                database.execute(statement)
            assert not remedy or remedy in refusal.value.diag.message_hint


def test_a_login_is_needed_and_can_be_taken_away(server, project):
    refusals = []
    for user, password in [("ann", "wrong"), ("nobody", PASSWORD), ("postgres", "x"), ("ruleoff", "x")]:
        with pytest.raises(psycopg.OperationalError) as refusal:
            psycopg.connect(server.dsn(user, password))
        refusals.append(str(refusal.value))
    assert len(set(refusals)) == 1 and "the name or the password is wrong" in refusals[0]
    assert PASSWORD.encode() not in b"".join(file.read_bytes() for file in project.folder.glob("store/catalog*"))
    with connect(server) as database:
        assert one(database, "select current_user") == "ann"
        project.run("user", "remove", "ann")
        with pytest.raises(psycopg.OperationalError):
            database.execute("select 1")


def test_limits_refuse_a_query_and_the_connection_goes_on(server, project):
    project.append("ruleoff.toml", '[serve]\nquery_seconds = 2\nquery_memory = "20MB"\n')
    refusals = {
        ENDLESS: "past its limit of 2s",
        "select count(distinct repeat('x', 1000) || value) from generate_series(1, 100000000)": "more memory",
        "select repeat('x', 2000000000)": "more memory",
        "select range(0, 10000000000)": "more memory",
        "select 1" + " + 1" * 100_000: "more than 5,000 operators",
        "select " + "(" * 1000 + "1" + ")" * 1000: "ecursion",
    }
    with connect(server) as database:
        for query, refusal in refusals.items():
            with pytest.raises(psycopg.Error, match=refusal):
                database.execute(query)
            assert one(database, "select count(*) from priced") == 3


def test_a_query_can_be_cancelled(server):
    with connect(server) as database:
        ended = threading.Event()

        def keep_cancelling():
            while not ended.wait(0.3):
                database.cancel()

        canceller = threading.Thread(target=keep_cancelling)
        canceller.start()
        with pytest.raises(psycopg.errors.QueryCanceled, match="cancelled"):
            database.execute(ENDLESS)
        ended.set()
        canceller.join()
        assert one(database, "select 1") == 1


def test_a_prepared_statement_never_gets_its_columns_in_another_order(server, project):
    model = 'from = "positions"\n[fields]\n{}value = "market_value"\n'
    project.write("models/both.toml", model.format('units = "quantity"\n'))
    project.run("build")
    with connect(server) as database:
        query = "select * from mart.both where entity_id = 'F2'"
        assert database.execute(query, prepare=True).fetchone()[-2:] == (3, 7)
        project.write("models/both.toml", model.format(""))
        with pytest.raises(psycopg.Error, match="columns have changed"):
            database.execute(query, prepare=True)


def test_a_setting_is_undone_with_its_savepoint_or_its_message(server):
    with connect(server) as database:
        database.execute(
            "begin; set ruleoff.as_known = 2; savepoint s; set ruleoff.as_known = 1; rollback to s; commit"
        )
        assert one(database, "show ruleoff.as_known") == "2"
        with pytest.raises(psycopg.Error):
            database.execute("set ruleoff.as_known = 1; select nothing")
        assert one(database, "show ruleoff.as_known") == "2"


@pytest.mark.parametrize("sent", ["2024-01-31T00:00:00.000+01:00", "2024-01-31T20:00:00.000-05:00"])
def test_a_date_with_a_zone_is_the_day_that_is_written(server, sent):
    """node-postgres sends a date as untyped text, as psycopg does a string."""
    query = "select count(*) from (values (date '2024-01-31')) as days (day) where day = %s and %s::date = day"
    with connect(server) as database:
        assert database.execute(query, [sent, sent]).fetchone() == (1,)
