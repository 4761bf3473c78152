"""A catalog in PostgreSQL and files on S3: moving there, working from two folders, and failing by name."""

import os
import random
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress

import psycopg
import pytest

from conftest import HEADER, PASSWORD, RULEOFF, Project, cargo_test, free_port, wait_until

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
    for name in ["scenarios", "simulation"]:
        cargo_test(name, TEST_POSTGRES=postgres, SEEDS="3")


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


def test_a_profile_is_refused_by_name(project, bucket):
    project.append("ruleoff.toml", f'[store]\nfiles = "s3://{bucket.name}/ruleoff"\n')
    assert "AWS_PROFILE is set" in project.run("status", code=1, env={"AWS_PROFILE": "reporting"}).stderr
    assert not list(bucket.objects.all())


def test_a_large_file_goes_up_in_parts_and_comes_back_whole(project, bucket):
    project.append("ruleoff.toml", f'[store]\nfiles = "s3://{bucket.name}/ruleoff"\n')
    rng = random.Random(1)
    project.load(
        "positions.csv", HEADER + "".join(f"F1,2024-01-31,{rng.randbytes(900).hex()},1,2\n" for _ in range(10_000))
    )
    largest = max(bucket.objects.all(), key=lambda file: file.size)
    # Such a tag ends in the number of parts, each of 5 MB.
    assert largest.size > 16 << 20 and largest.e_tag.endswith('-4"')
    project.run("verify")
    assert project.rows("select count(distinct security_id), sum(market_value) = 20000 from warehouse.positions") == [
        "10000,true"
    ]


class Relay:
    """Passes connections on to a port on loopback, until one sends `word`. Then that one goes silent, or all do."""

    def __init__(self, port, word, silences_all):
        self.port, self.word, self.silences_all, self.is_silent = port, word, silences_all, False
        self.listener, self.sockets = socket.create_server(("127.0.0.1", 0)), []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                ends = [self.listener.accept()[0], socket.create_connection(("127.0.0.1", self.port))]
                self.sockets += ends
                for pair in [ends, ends[::-1]]:
                    threading.Thread(target=self.carry, args=pair, daemon=True).start()

    def carry(self, source, sink):
        with suppress(OSError):
            while (sent := source.recv(1 << 16)) and self.word not in sent and not self.is_silent:
                sink.sendall(sent)
            self.is_silent |= bool(sent) and self.silences_all


@pytest.mark.parametrize("silences_all", [True, False])
def test_a_catalog_that_goes_silent_is_given_up(project, postgres, silences_all):
    port = postgres.rsplit(":", 1)[1].split("/")[0]
    relay = Relay(int(port), b"INSERT INTO commits", silences_all)
    project.append(
        "ruleoff.toml", f'[store]\ncatalog = "{postgres.replace(port, str(relay.listener.getsockname()[1]), 1)}"\n'
    )
    project.write("positions.csv", HEADER + "F1,2024-01-31,A,1,1\n")
    ran = subprocess.run(
        [RULEOFF, "load", "positions.csv"], cwd=project.folder, capture_output=True, text=True, timeout=120
    )
    for end in [relay.listener, *relay.sockets]:
        end.close()
    assert ran.returncode == 1 and "it does not answer" in ran.stderr


def test_a_command_that_only_waits_for_its_turn_is_not_given_up(project, postgres):
    project.append("ruleoff.toml", f'[store]\ncatalog = "{postgres}"\n')
    deliver(project, 10)
    waited = """select 1 from pg_stat_activity where application_name like 'ruleoff%' and wait_event_type = 'Lock'
                and query_start < now() - interval '17 seconds'"""
    with psycopg.connect(postgres) as rival, psycopg.connect(postgres, autocommit=True) as onlooker:
        rival.execute("update head set one = 1")
        build = project.start("build")
        wait_until(lambda: build.poll() is not None or onlooker.execute(waited).fetchone())
    assert build.wait() == 0


def test_a_step_that_outlives_its_runner_holds_the_job_on_every_host(project, postgres, tmp_path_factory):
    project.append("ruleoff.toml", f'[store]\ncatalog = "{postgres}"\n')
    project.append("ruleoff.toml", "[jobs.slow]\nsteps = [\"sql 'select 1' --output gate\"]\n")
    other = Project(shutil.copytree(project.folder, tmp_path_factory.mktemp("host") / "project"))
    os.mkfifo(project.folder / "gate")
    first, runs = project.start("run", "slow"), "select state from system.runs order by run_id"
    locks = """select count(*) from pg_locks join pg_stat_activity using (pid)
               where locktype = 'advisory' and datname = current_database()
               and state_change < now() - interval '2 seconds'"""
    with psycopg.connect(postgres, autocommit=True) as database:
        wait_until(lambda: database.execute(locks).fetchone() == (2,))
        first.kill()
        wait_until(lambda: database.execute(locks).fetchone() == (1,))
    second = subprocess.Popen([RULEOFF, "run", "slow"], cwd=other.folder, stderr=subprocess.PIPE, text=True)
    is_waiting, states = "waiting" in second.stderr.readline(), other.rows(runs)
    (project.folder / "gate").read_text()
    assert is_waiting and states == ["running"]
    assert second.wait() == 0 and other.rows(runs) == ["interrupted", "succeeded"]
