"""The stored project of format 1, with its catalog in PostgreSQL and in SQLite: killed upgrades, and older programs."""

import contextlib
import random
import shutil
import sqlite3
import time

import psycopg
import pytest

from conftest import ROOT, Project, wait_until

STORED = ROOT / "crates/ruleoff/tests/stores/format-1"
# With this, every writer of format 1 takes its turn.
OLD_LOCK = "UPDATE head SET one = 1 WHERE moved = 0"
CATALOG_MOVED = 2


def stored(folder):
    return Project(shutil.copytree(STORED, folder))


def local_catalog(project):
    return contextlib.closing(sqlite3.connect(project.folder / "store/catalog.sqlite"))


def move_to_postgres(project, url):
    """As `migrate-store` of format 1 did: the same tables and rows."""
    with local_catalog(project) as old, psycopg.connect(url) as new:
        for kind, name, sql in old.execute(
            "select type, name, sql from sqlite_master where sql is not null"
        ).fetchall():
            new.execute(sql)
            if kind == "table":
                for row in old.execute(f"select * from {name}"):
                    new.execute(f"insert into {name} values ({', '.join(['%s'] * len(row))})", row)
        old.execute("update head set moved = ?", [CATALOG_MOVED])
        old.commit()
    project.append("ruleoff.toml", f'[store]\ncatalog = "{url}"\n')


def contents(catalog):
    return [sorted(catalog.execute(f"select * from {table}").fetchall()) for table in ["head", "commits", "entries"]]


def check_answers(project, every=1):
    for question in (STORED / "answers.txt").read_text().split("? ")[1::every]:
        asked, *expected = question.splitlines()
        commit, query = asked.split(" ", 1)
        assert (
            sorted(project.run("sql", query, "--format", "csv", "--as-known", commit).stdout.splitlines()) == expected
        )
    assert project.rows("select commit_id from system.commits where command = 'upgrade'") == ["23"]
    project.run("verify")


def test_an_upgrade_on_postgres_is_killed_at_each_step_and_then_gives_the_old_answers(tmp_path, postgres):
    project = stored(tmp_path / "project")
    move_to_postgres(project, postgres)
    waiting = "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
    with psycopg.connect(postgres, autocommit=True) as catalog:
        before = contents(catalog)
        # In the order in which it writes them. It may read a table that is held, and must wait to write it.
        for table in ["head", "entries", "reviews", "commits"]:
            with psycopg.connect(postgres) as holder:
                holder.execute(f"lock table {table} in share mode")
                process = project.start("upgrade")
                wait_until(lambda: catalog.execute(waiting).fetchone()[0])
                process.kill()
                process.communicate()
            assert contents(catalog) == before
            catalog.execute(OLD_LOCK)
        assert "Upgraded" in project.run("upgrade").stdout
        with pytest.raises(psycopg.errors.UndefinedColumn):
            catalog.execute(OLD_LOCK)
    check_answers(project)


def test_an_upgrade_on_sqlite_is_killed_at_random_moments(tmp_path):
    project, rng = stored(tmp_path / "timed"), random.Random(1)
    with local_catalog(project) as catalog:
        before, started = contents(catalog), time.monotonic()
        project.run("upgrade")
        seconds, after = time.monotonic() - started, contents(catalog)
        with pytest.raises(sqlite3.OperationalError, match="moved"):
            catalog.execute(OLD_LOCK)
    for number in range(30):
        project = stored(tmp_path / str(number))
        process = project.start("upgrade")
        time.sleep(rng.uniform(0, 1.2 * seconds))
        process.kill()
        process.communicate()
        with local_catalog(project) as catalog:
            head, _, entries = found = contents(catalog)
        assert found == before or (head, entries) == (after[0], after[2])
    check_answers(project, every=10)
