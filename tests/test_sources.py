"""Loads from a real PostgreSQL, and from S3."""

import gzip
import io
import zipfile

import psycopg
import pytest

from conftest import HEADER, PASSWORD

NAV = "entity_id,effective_date,net_assets\n"
MANY = "select 'F' as entity_id, date '2024-01-31' as effective_date, 'S' || n as security_id, n as quantity"


def load(project, address, query, *words, code=0):
    return project.run("load", address, "--query", query, *(words or ["--table", "positions"]), code=code)


def test_a_query_comes_typed_and_exact(project, postgres):
    with psycopg.connect(postgres) as database:
        database.execute("""
            create table held (entity_id varchar(8), effective_date date, security_id text, quantity bigint,
                price float8, market_value numeric, currency char(3), note jsonb);
            insert into held values
                ('F', '2024-01-31', '007', 9007199254740993, 0.1, 12345678901234567.8901, 'usd', '{}'),
                ('F', '2024-01-31', 'Zürich, "B"', -2, null, -0.0001, null, null),
                ('F', '1999-12-31', 'C', 0, 1e-5, 10000, 'EUR', null)""")
    load(project, postgres, "select * from held;")
    columns = "effective_date, security_id, quantity, price, market_value, currency"
    assert project.rows(f"select {columns} from warehouse.positions order by 1, 2") == [
        "1999-12-31,C,0,0.00001,10000,EUR",
        "2024-01-31,007,9007199254740993,0.1,12345678901234567.8901,USD",
        '2024-01-31,"Zürich, ""B""",-2,,-0.0001,',
    ]


def test_a_feed_maps_a_query(project, postgres):
    feed = """[publish.nav]\nentity_id = "fund"\neffective_date = "day"\nnet_assets = "thousands * 1000"\n"""
    project.write("feeds/books.toml", feed)
    load(project, postgres, "select 'F' fund, date '2024-01-31' as day, 1.5 thousands", "--feed", "books")
    assert project.rows("select entity_id, net_assets from warehouse.nav") == ["F,1500"]


def test_the_record_has_the_query_and_no_password(project, postgres, monkeypatch):
    monkeypatch.delenv("PGPASSWORD")
    address = postgres.replace("reports@", f"reports:{PASSWORD.replace(' ', '%20')}@")
    good = load(project, address, f"{MANY} from generate_series(1, 3) n")
    bad = load(project, address, "select * from missing", code=1)
    assert "generate_series(1, 3)" in project.run("log", "--json").stdout
    assert "horse" not in good.stdout + good.stderr + bad.stdout + bad.stderr
    assert not [path for path in project.folder.rglob("*") if path.is_file() and b"horse" in path.read_bytes()]


@pytest.mark.parametrize("fault", ["pg_terminate_backend(pg_backend_pid())", "1 / (n - n) = 1"])
def test_a_result_that_breaks_off_loads_nothing(project, postgres, fault):
    project.load("positions.csv", HEADER + "F,2024-01-31,S1,5,5\n")
    query = f"{MANY} from generate_series(1, 400000) n where case when n = 300000 then {fault} else true end"
    load(project, postgres, query, "--table", "positions", "--mode", "upsert", code=1)
    assert project.rows("select security_id, quantity from warehouse.positions") == ["S1,5"]


def test_a_query_changes_nothing_in_the_database(project, postgres):
    with psycopg.connect(postgres) as database:
        database.execute("create sequence numbers")
    ran = load(project, postgres, f"{MANY} from nextval('numbers') n", code=1)
    assert "read-only" in ran.stdout + ran.stderr


def test_a_number_that_is_none_is_a_bad_row(project, postgres):
    load(project, postgres, f"{MANY} from unnest(array[1, 'NaN']::numeric[]) n", code=1)
    assert project.rows("select * from warehouse.positions") == []


def test_a_prefix_loads_as_a_folder_and_an_object_as_a_file(project, bucket):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("positions.csv", HEADER + "F,2024-01-31,S1,5,5\n")
    objects = {
        "day/nav_9.csv": (NAV + "F,2024-01-31,1\n").encode(),
        "day/nav_10.csv.gz": gzip.compress((NAV + "F,2024-01-31,2\n").encode()),
        "day/more/all.zip": archive.getvalue(),
        "day/notes.pdf": b"?",
        "day two/nav #1.csv": (NAV + "F,2024-02-01,3\n").encode(),
    }
    for key, body in objects.items():
        bucket.put_object(Key=key, Body=body)
    assert "notes.pdf" in project.run("load", f"s3://{bucket.name}/day").stdout
    assert project.rows("select net_assets, (select quantity from warehouse.positions) from warehouse.nav") == ["2,5"]
    project.run("load", f"s3://{bucket.name}/day two/nav #1.csv")
    assert project.rows("select max(net_assets) from warehouse.nav") == ["3"]
    assert "no such object" in project.run("load", f"s3://{bucket.name}/night", code=2).stderr
