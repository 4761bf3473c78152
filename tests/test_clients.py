"""The clients that analysts and dashboards use, against `serve`. Each must read what the command line prints."""

import datetime
import json
import os
import subprocess
from decimal import Decimal

import adbc_driver_postgresql.dbapi as adbc
import connectorx
import duckdb
import duckdb_extensions
import psycopg
import pyarrow.parquet
import pyodbc
import pytest

from conftest import HEADER, PASSWORD, ROOT

JANUARY = datetime.date(2024, 1, 31)
MODEL = """from = "positions"
[fields]
value = { expr = "market_value", type = "decimal(18,2)" }
units = { expr = "quantity", type = "integer" }
is_large = "quantity > 1"
"""
HELD = r"""F1,2024-01-31,Zoë,1,10.10
F1,2024-01-31,"a,""b""\c",2,-0.05
F2,2024-01-31,A,3,1234567890123.45
F2,2024-01-31,B,4,
F3,2024-02-01,A,5,0
"""
COLUMNS = ["entity_id", "effective_date", "security_id", "value", "units", "is_large"]
QUERY = f"select {', '.join(COLUMNS)} from mart.priced"


@pytest.fixture
def server(project):
    project.write("models/priced.toml", MODEL)
    project.load("positions.csv", HEADER + HELD)
    project.run("build", "--model", "priced")
    project.add_user("ann", "reader")
    server = project.serve()
    server.address = f"postgresql://ann:{PASSWORD.replace(' ', '%20')}@127.0.0.1:{server.pg_port}/ruleoff"
    printed = json.loads(project.run("sql", QUERY, "--format", "json").stdout, parse_float=Decimal)
    server.rows = plain(row.values() for row in printed)
    assert server.rows[0] == ["F1", "2024-01-31", "Zoë", Decimal("10.10"), 1, False] and len(server.rows) == 5
    return server


def plain(rows):
    return sorted(
        [entity, str(day)[:10], security, value and Decimal(value), int(units), is_large]
        for entity, day, security, value, units, is_large in rows
    )


def of_arrow(table):
    return plain(row.values() for row in table.to_pylist())


def test_adbc(server):
    with adbc.connect(server.address) as database, database.cursor() as cursor:
        cursor.execute(QUERY)
        assert of_arrow(cursor.fetch_arrow_table()) == server.rows
        cursor.execute(QUERY + " where entity_id = $1", ["F2"])
        assert of_arrow(cursor.fetch_arrow_table()) == server.rows[2:4]
        cursor.execute(QUERY + " where false")
        assert cursor.fetch_arrow_table().schema.names == COLUMNS
        assert database.adbc_get_table_schema("priced", db_schema_filter="mart").names[:2] == COLUMNS[:2]


@pytest.mark.parametrize("protocol", ["binary", "csv", "cursor"])
def test_connectorx(server, protocol):
    table = connectorx.read_sql(server.address, QUERY, return_type="arrow", protocol=protocol)
    assert of_arrow(table) == server.rows


def test_duckdb(server):
    database = duckdb.connect()
    duckdb_extensions.import_extension("postgres_scanner", con=database)
    database.execute(f"attach '{server.address}' as r (type postgres, read_only)")
    query = QUERY.replace("mart.", "r.mart.")
    assert plain(database.execute(query).fetchall()) == server.rows
    narrowed = query + " where entity_id in ('F2', 'F9') and effective_date = '2024-01-31' and value > 1"
    assert plain(database.execute(narrowed).fetchall()) == server.rows[2:3]
    assert database.execute("select count(*) from r.mart.priced").fetchall() == [(5,)]


@pytest.mark.parametrize("paging", ["", "UseDeclareFetch=1;Fetch=2"])
def test_odbc(server, paging):
    driver = ROOT / "target/conda/lib/psqlodbcw.so"
    place = f"Server=127.0.0.1;Port={server.pg_port};Database=ruleoff;Uid=ann;Pwd={PASSWORD}"
    cursor = pyodbc.connect(f"Driver={driver};{place};BoolsAsChar=0;{paging}").cursor()
    assert plain(cursor.execute(QUERY).fetchall()) == server.rows
    narrowed = cursor.execute(
        QUERY + " where effective_date = ? and value > ? and security_id <> ?", JANUARY, Decimal("10.09"), "A"
    )
    assert plain(narrowed.fetchall()) == server.rows[:1]
    assert ("mart", "priced", "TABLE") in [tuple(table)[1:4] for table in cursor.tables()]
    columns = {column.column_name: column for column in cursor.columns("priced", schema="mart")}
    assert [columns[name].type_name for name in COLUMNS] == ["text", "date", "text", "numeric", "int8", "bool"]
    assert (columns["value"].column_size, columns["value"].decimal_digits) == (18, 2)
    for of_table in [cursor.primaryKeys, cursor.foreignKeys, cursor.statistics, cursor.rowIdColumns]:
        assert of_table("priced", schema="mart").fetchall() == []


def test_node_postgres(server):
    query = QUERY + " where entity_id = any($1) and effective_date = $2::date"
    command, east = ["node", "tests/node-postgres.js", server.address, query], {**os.environ, "TZ": "Asia/Tokyo"}
    ran = subprocess.run(command, cwd=ROOT / "crates/ruleoff-server", env=east, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert plain(json.loads(ran.stdout)) == server.rows[:4]


def test_postgres_fdw(server, postgres):
    with psycopg.connect(postgres, autocommit=True) as database:
        database.execute(f"""
            create extension postgres_fdw;
            create server r foreign data wrapper postgres_fdw
                options (host '127.0.0.1', port '{server.pg_port}', dbname 'ruleoff', fetch_size '2');
            create user mapping for current_user server r options (user 'ann', password '{PASSWORD}');
            create schema mart;
            import foreign schema mart from server r into mart""")
        for condition, rows in [
            ("true", server.rows),
            ("entity_id in ('F2', 'F3') and effective_date = '2024-01-31'", server.rows[2:4]),
            ("value not in (10.10, 0) and security_id like 'a%%'", server.rows[1:2]),
            ("security_id in ('a,\"b\"\\c', 'Zoë')", server.rows[:2]),
            ("units = (select 5)", server.rows[4:]),
        ]:
            assert plain(database.execute(f"{QUERY} where {condition}", []).fetchall()) == rows
        totals = database.execute("select entity_id, count(*), sum(value) from mart.priced group by 1 order by 1")
        assert totals.fetchone() == ("F1", 2, Decimal("10.05"))


def test_the_statements_of_grafanas_query_builder(server):
    path = "string_to_array(current_setting('search_path'),',')"
    is_on_path = f"""quote_ident(table_schema) IN (
        SELECT CASE WHEN trim(s[i]) = '"$user"' THEN user ELSE trim(s[i]) END
        FROM generate_series(array_lower({path},1), array_upper({path},1)) as i, {path} s)"""
    tables = f"""SELECT CASE WHEN {is_on_path} THEN quote_ident(table_name)
            ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
        FROM information_schema.tables WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog')
        ORDER BY CASE WHEN {is_on_path} THEN 0 ELSE 1 END, 1"""
    columns = f"""SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
        WHERE CASE WHEN array_length(parse_ident('NAME'),1) = 2
            THEN quote_ident(table_schema) = (parse_ident('NAME'))[1]
                AND quote_ident(table_name) = (parse_ident('NAME'))[2]
            ELSE quote_ident(table_name) = 'NAME' AND {is_on_path} END"""
    with psycopg.connect(server.dsn("ann"), autocommit=True) as database:

        def rows(query):
            return database.execute(query).fetchall()

        assert rows("SELECT current_setting('server_version_num')::int/100 as version") == [(1500,)]
        assert rows("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'") == []
        names = [name for (name,) in rows(tables)]
        assert names[:4] == ["by_sector", "fund_summary", "position_details", "priced"] and "warehouse.nav" in names
        for name in ["priced", "mart.priced"]:
            assert rows(columns.replace("NAME", name))[:2] == [("entity_id", "text"), ("effective_date", "date")]
        assert ("net_assets", "numeric") in rows(columns.replace("NAME", "warehouse.nav"))
        # What its macros for a time range become.
        panel = """SELECT floor(extract(epoch from effective_date)/86400)*86400 AS "time", sum(value) FROM priced
            WHERE effective_date BETWEEN '2024-02-01T00:00:00Z' AND '2024-02-02T09:30:00.5Z' GROUP BY 1 ORDER BY 1"""
        assert rows(panel) == [(1706745600, 0)]


def test_parquet_has_no_timestamps_that_spark_refuses(project):
    query = "select now() as a, to_timestamp(1706659200) as b, to_timestamp_seconds(1706659200) as c"
    project.run("sql", query, "--output", "times.parquet")
    table = pyarrow.parquet.read_table(project.folder / "times.parquet")
    assert [field.type.unit for field in table.schema] == ["us"] * 3
    assert [table[name][0].as_py().replace(tzinfo=None) for name in "bc"] == [datetime.datetime(2024, 1, 31)] * 2
