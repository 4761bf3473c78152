"""A catalog in PostgreSQL and files on S3: moving there, working from two folders, and failing by name."""

import os
import random
import shutil
import socket
import time

import psycopg
import pytest

from conftest import HEADER, PASSWORD, Project, cargo_test, free_port

STATE = [
    "select * from system.commits",
    "select * from system.cells",
    "select * from warehouse.positions",
    "select * from position_details",
]


def deliver(project, value, dates=("2024-01-30", "2024-01-31")):
    project.load("positions.csv", HEADER + "".join(f"F1,{date},A,1,{value}\n" for date in dates))


def state(project):
    """Now, and as it was after the first build."""
    words = [["sql", query, "--format", "csv", *when] for query in STATE for when in [[], ["--as-known", "3"]]]
    return [sorted(project.run(*command).stdout.splitlines()) for command in words]


@pytest.fixture
def used(project):
    """The first date is closed at 10, and the warehouse now says 20."""
    deliver(project, 10)
    project.run("build")
    project.run("close", "--through", "2024-01-30")
    deliver(project, 20)
    project.run("build")
    return project


def values(project):
    return project.rows("select market_value from position_details order by effective_date")


def test_the_scenarios_and_the_simulation_pass_on_postgres(postgres):
    cargo_test("scenarios", "simulation", TEST_POSTGRES=postgres, SEEDS="8")


def test_a_moved_store_keeps_its_history_and_closed_dates(used, postgres, bucket, tmp_path_factory):
    before = state(used)
    settings = (used.folder / "ruleoff.toml").read_text()
    used.keep_store_in(postgres, bucket)
    assert "migrate-store" in used.run("status", code=1).stderr
    used.run("migrate-store")
    assert "already" in used.run("migrate-store").stdout

    host = tmp_path_factory.mktemp("host") / "project"
    other = Project(shutil.copytree(used.folder, host, ignore=shutil.ignore_patterns("store")))
    assert state(other) == before
    deliver(other, 30)
    used.run("build")
    assert values(other) == ["10.00", "30.00"]
    other.run("verify", "--rebuild")

    other.run("backup", "copy")
    assert values(Project(other.folder / "copy")) == ["10.00", "30.00"]
    # What was left behind would show old numbers.
    used.write("ruleoff.toml", settings)
    assert "has been moved" in used.run("status", code=1).stderr


@pytest.mark.parametrize("section", ['catalog = "{postgres}"', 'files = "s3://{bucket}"', 'files = "elsewhere"'])
def test_one_part_moves_alone(used, postgres, bucket, section):
    before = state(used)
    used.append("ruleoff.toml", f"[store]\n{section.format(postgres=postgres, bucket=bucket.name)}\n")
    used.run("migrate-store")
    if "files" in section:
        shutil.rmtree(used.folder / "store/files")
    else:
        (used.folder / "store/catalog.sqlite").unlink()
    assert state(used) == before
    used.run("verify")


def test_a_move_that_is_killed_can_be_run_again(used, postgres, bucket):
    before, rng, seconds = state(used), random.Random(1), 0.02
    used.keep_store_in(postgres, bucket)
    while True:
        process = used.start("migrate-store")
        time.sleep(seconds := seconds * rng.uniform(1, 1.3))
        process.kill()
        if process.wait() == 0:
            break
        assert process.returncode < 0
        # It shows all, or refuses.
        shown = used.run("sql", "select count(*) from position_details", "--format", "csv", code=(0, 1))
        assert shown.stdout.endswith("\n2\n") or "migrate-store" in shown.stderr
    assert state(used) == before
    used.run("verify", "--rebuild")


def test_a_move_overwrites_no_other_store(used, postgres, bucket, tmp_path_factory):
    other = Project(tmp_path_factory.mktemp("other"))
    other.run("init")
    other.keep_store_in(postgres, bucket)
    deliver(other, 7)
    used.keep_store_in(postgres, bucket)
    assert "has commits that this store lacks" in used.run("migrate-store", code=1).stderr
    assert other.rows("select sum(market_value) = 14 from warehouse.positions") == ["true"]


def test_a_catalog_that_cannot_be_used_is_named(project, postgres, bucket):
    settings = (project.folder / "ruleoff.toml").read_text()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for catalog, password, why in [
            (f"postgres://reports@127.0.0.1:{free_port()}/none", PASSWORD, "refused"),
            (f"postgres://reports@127.0.0.1:{silent.getsockname()[1]}/none", PASSWORD, "does not answer"),
            (postgres + "_other", PASSWORD, "does not exist"),
            (postgres, "not the password", "authentication failed"),
        ]:
            project.write("ruleoff.toml", settings)
            project.keep_store_in(catalog, bucket)
            said = project.run("status", code=1, env={"PGPASSWORD": password}).stderr
            assert catalog in said and why in said and password not in said


@pytest.mark.parametrize("fault", ["no server", "wrong secret", "wrong key", "no bucket"])
def test_a_bucket_that_cannot_be_used_is_named_and_nothing_is_committed(project, postgres, bucket, fault):
    project.keep_store_in(postgres, bucket)
    deliver(project, 10)
    env = {
        "no server": {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"},
        "wrong secret": {"AWS_SECRET_ACCESS_KEY": "a-mistyped-secret"},
        "wrong key": {"AWS_ACCESS_KEY_ID": "a-mistyped-key"},
    }.get(fault, {})
    if fault == "no bucket":
        bucket.objects.delete()
        bucket.delete()
    project.write("positions.csv", HEADER + "F2,2024-01-31,A,1,1\n")
    for words in [["build"], ["load", "positions.csv"]]:
        said = project.run(*words, code=1, env=env).stderr
        assert f"s3://{bucket.name}/ruleoff" in said and "a-mistyped" not in said
    with psycopg.connect(postgres) as database:
        assert database.execute("select count(*) from commits").fetchone() == (1,)


def test_no_credential_is_stored(project, postgres, bucket):
    project.keep_store_in(postgres, bucket)
    deliver(project, 10)
    with psycopg.connect(postgres) as database:
        stored = b"".join(row[0] for row in database.execute("select packed from projects"))
        stored += repr(database.execute("select * from commits").fetchall()).encode()
    assert b"positions.csv" in stored and postgres.encode() in stored
    assert PASSWORD.encode() not in stored and os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in stored

    with_password = postgres.replace("@", ":hunter2@")
    project.write("ruleoff.toml", f'[store]\ncatalog = "{with_password}"\n')
    said = project.run("load", "positions.csv", code=2).stderr
    assert "PGPASSWORD" in said and "hunter2" not in said
