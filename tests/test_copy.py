"""`COPY`, cursors and encodings. A real PostgreSQL is given the same statements, and must send the same bytes."""

import asyncio
import datetime
import subprocess
import threading

import asyncpg
import psycopg
import pytest

from conftest import HEADER, PASSWORD

VALUES = """select * from (values
    (cast(1 as bigint), 'plain', cast(10.50 as decimal(18,2)), date '2024-01-31', true),
    (2, 'a,b|"c" \\ é', cast(-0.05 as decimal(18,2)), date '1999-12-31', false),
    (3, 'tab' || chr(9) || 'line' || chr(10) || chr(13), cast(100000000 as decimal(18,2)), null, null),
    (4, '', cast(0 as decimal(18,2)), null, true),
    (5, null, null, null, true),
    (6, 'NULL', cast(9999.99 as decimal(18,2)), null, true)) as sent (n, words, amount, day, truth) order by n"""
ENDLESS = (
    "select a.value from generate_series(1, 900000) a, generate_series(1, 900000000) b where a.value + b.value = 1"
)


@pytest.fixture
def server(project):
    project.append("ruleoff.toml", '[roles.client]\ncommands = ["sql"]\nentities = ["F1"]\n')
    project.load("positions.csv", HEADER + "F1,2024-01-31,A,1,10\nF1,2024-01-31,B,2,20\nF2,2024-01-31,Zoë,3,7\n")
    project.add_user("ann", "reader")
    project.add_user("bob", "client")
    return project.serve()


def connect(server, user="ann", **options):
    return psycopg.connect(server.dsn(user), autocommit=True, **options)


def copied(database, statement):
    with database.cursor().copy(statement) as copy:
        return [bytes(message) for message in copy]


def test_copy_sends_what_postgresql_sends(server, postgres):
    with connect(server) as ours, psycopg.connect(postgres, autocommit=True) as theirs:
        for options in [
            "",
            "(format binary)",
            "with binary",
            "(format csv, header)",
            "(FORMAT 'csv', HEADER false, force_quote *)",
            "(format csv, force_quote (n, day), quote '''', escape '\\', null 'NULL')",
            "with delimiter as '|' null as 'x' csv header",
            "(delimiter '|', header on)",
            "(format csv, delimiter E'\\t', encoding 'latin1')",
        ]:
            for query in [VALUES, f"select * from ({VALUES}) as none where n < 0"]:
                statement = f"copy ({query}) to stdout {options}"
                assert copied(ours, statement) == copied(theirs, statement), statement


def test_copy_obeys_roles_and_reaches_no_file(server, tmp_path):
    with connect(server, "bob") as database:
        assert copied(database, "copy warehouse.positions (entity_id, security_id) to stdout") == [
            b"F1\tA\n",
            b"F1\tB\n",
        ]
        for statement in [
            f"copy warehouse.positions to '{tmp_path}/out'",
            f"copy (select 1) to program 'touch {tmp_path}/out'",
            f"copy warehouse.positions from '{tmp_path}/positions.csv'",
            "copy warehouse.positions from stdin",
            "copy (delete from warehouse.positions) to stdout",
            f"copy (copy (select 1) to '{tmp_path}/out') to stdout",
            "declare c cursor with hold for delete from warehouse.positions",
        ]:
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                database.execute(statement)
    assert not (tmp_path / "out").exists()


def test_psql_copies_to_its_own_file(server, tmp_path):
    command = f"\\copy (select security_id from warehouse.positions order by 1) to '{tmp_path}/out.csv' csv header"
    subprocess.run(["psql", "-X", server.dsn("ann"), "-c", command], check=True)
    assert (tmp_path / "out.csv").read_text() == "security_id\nA\nB\nZoë\n"


@pytest.mark.parametrize(
    "statement", [f"copy ({ENDLESS}) to stdout", f"declare c cursor with hold for {ENDLESS}; fetch c"]
)
def test_they_stop_as_a_query_does(server, statement):
    with connect(server) as database:

        def run():
            return copied(database, statement) if statement.startswith("copy") else database.execute(statement)

        database.execute("set statement_timeout = '1s'")
        with pytest.raises(psycopg.errors.QueryCanceled, match="ran past its limit"):
            run()
        database.execute("reset statement_timeout")
        threading.Timer(2, database.cancel).start()
        with pytest.raises(psycopg.errors.QueryCanceled, match="cancelled"):
            run()
        assert database.execute("select 7").fetchall() == [(7,)]


def test_cursors_page_as_in_postgresql(server, postgres):
    def told(database, statement):
        try:
            cursor = database.execute(statement)
        except psycopg.Error:
            return "refused"
        return cursor.statusmessage, cursor.description and cursor.fetchall()

    script = f"""declare a cursor for select 1; begin; declare a cursor for {VALUES}
        ; declare "B" no scroll cursor with hold for {VALUES}; fetch a; fetch 2 from a; move forward 1 in a
        ; fetch next from "B"; fetch all a; fetch a; commit; fetch a; fetch forward 2 from "B"; close "B"; close "B"
        ; begin; declare a cursor for select 1; declare a cursor for select 2
        ; fetch a; rollback; close all; show timezone"""
    with connect(server) as ours, psycopg.connect(postgres, autocommit=True, options="-c timezone=UTC") as theirs:
        for statement in script.split(";"):
            assert told(ours, statement) == told(theirs, statement), statement
        with ours.transaction(), ours.cursor("paged", binary=True) as cursor:
            cursor.itersize = 5000
            cursor.execute("select value from generate_series(1, 20000) where value > %s", [10])
            assert [value for (value,) in cursor] == list(range(11, 20001))
        ours.execute("declare s scroll cursor with hold for select 1")
        with pytest.raises(psycopg.Error, match="only goes forward"):
            ours.execute("fetch prior from s")


def test_a_cursor_keeps_its_commit_and_ends_with_its_users_rights(server, project):
    with connect(server) as database:
        database.execute("declare c cursor with hold for select quantity from warehouse.positions order by 1")
        project.load("positions.csv", HEADER + "F1,2024-01-31,A,100,10\n", "--mode", "upsert")
        assert database.execute("fetch 2 from c").fetchall() == [(1,), (2,)]
        project.run("user", "role", "ann", "client")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            database.execute("fetch c")


@pytest.mark.parametrize("encoding", ["LATIN1", "WIN1252"])
def test_a_clients_encoding_is_honoured_both_ways(server, encoding):
    with connect(server, client_encoding=encoding) as database:
        query = "select security_id as \"é\", length('é') from warehouse.positions where security_id = "
        for binary in [False, True]:
            for cursor in [
                database.execute(query + "'Zoë'", binary=binary),
                database.execute(query + "%b", ["Zoë"], binary=binary),
            ]:
                assert (cursor.description[0].name, cursor.fetchall()) == ("é", [("Zoë", 1)])
        assert copied(database, "copy (select chr(235)) to stdout") == [b"\xeb\n"]
        with pytest.raises(psycopg.Error, match=f"{encoding} has no character U\\+65E5"):
            database.execute("select chr(26085)")
        with pytest.raises(psycopg.Error, match="no table `mart.zoë`"):
            database.execute("select * from mart.zoë")
        database.execute("set client_encoding = 'utf-8'")
        assert database.execute("select chr(26085)").fetchall() == [("日",)]
        with pytest.raises(psycopg.Error, match="not UTF8"):
            database.execute(b"select 'Zo\xeb'")


def test_a_cast_or_a_limit_gives_a_parameter_its_type(server):
    async def read():
        database = await asyncpg.connect(
            host="127.0.0.1", port=server.pg_port, user="ann", password=PASSWORD, database="ruleoff"
        )
        statement = await database.prepare("""select security_id from warehouse.positions
            where effective_date = $1::date
            and quantity > cast($2 as numeric) and entity_id = any($3::text[]) order by 1 limit $4 offset $5""")
        assert [ty.name for ty in statement.get_parameters()] == ["date", "numeric", "text[]", "int8", "int8"]
        return [name for (name,) in await statement.fetch(datetime.date(2024, 1, 31), 0, ["F1", "F2"], 1, 1)]

    assert asyncio.run(read()) == ["B"]
