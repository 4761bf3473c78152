"""A store that cannot be written can still be read, and a command that is cut off leaves nothing in the way."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from conftest import HEADER, RULEOFF, Project, wait_until

TOTAL = ["sql", "select market_value from fund_summary", "--format", "csv"]


@pytest.fixture
def project(project):
    project.load("positions.csv", HEADER + "F1,2024-01-31,A,1,7\n")
    project.run("build")
    project.write("positions.csv", HEADER + "F2,2024-01-31,A,1,1\n")
    return project


def with_room(project, room, *words, is_killed=False):
    """No file may grow past `room`. A write past it fails, or else kills the process."""

    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)

    return subprocess.run([RULEOFF, *words], cwd=project.folder, preexec_fn=cap, capture_output=True, text=True)


def test_a_read_only_store_is_read_and_backed_up(project):
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        place.chmod(0o777)
        program, folder = shutil.copy(RULEOFF, place), shutil.copytree(project.folder, place / "project")
        subprocess.run(["chmod", "-R", "a=rX", folder], check=True)

        def run(*words):
            user = "nobody" if os.geteuid() == 0 else None
            return subprocess.run([program, *words], cwd=folder, user=user, capture_output=True, text=True)

        for words in [["status"], ["verify", "--rebuild"], ["diff"], ["backup", place / "copy"]]:
            assert (ran := run(*words)).returncode == 0, ran.stderr
        assert run(*TOTAL).stdout.split()[1:] == ["7.00"]
        for words in [["load", "positions.csv"], ["close", "--through", "2024-01-31"]]:
            assert "the store is read-only" in run(*words).stderr
        assert Project(place / "copy").run(*TOTAL).stdout.split()[1:] == ["7.00"]


def test_a_store_with_no_room_is_read(project):
    for words in [["status"], ["verify"], TOTAL]:
        assert (ran := with_room(project, 0, *words)).returncode == 0, ran.stderr
    assert ran.stdout.split()[1:] == ["7.00"]
    assert "its folder cannot be written" in with_room(project, 0, "load", "positions.csv").stderr


def test_models_are_added_all_or_none(project):
    project.run("model", "add", "by_security", "daily_change")
    added = [project.folder / f"models/{name}.toml" for name in ["by_security", "daily_change"]]
    first, second = (file.stat().st_size for file in added)
    assert first < second
    for file in added:
        file.unlink()
    before = sorted((project.folder / "models").iterdir())
    for room in [0, first]:
        assert with_room(project, room, "model", "add", "daily_change").returncode == 1
        assert sorted((project.folder / "models").iterdir()) == before
    project.run("model", "add", "daily_change")


def test_a_backup_that_was_cut_off_can_be_run_again(project):
    assert with_room(project, 40_000, "backup", "copy", is_killed=True).returncode < 0
    assert (project.folder / "copy/store").exists()
    project.run("-C", "copy", "status", code=2)
    with open(project.folder / "copy/ruleoff.toml.unfinished") as rival:
        fcntl.flock(rival, fcntl.LOCK_EX)
        assert "another backup" in project.run("backup", "copy", code=1).stderr
    project.run("backup", "copy")
    project.run("-C", "copy", "verify", "--rebuild")
    assert "not an empty folder" in project.run("backup", "copy", code=1).stderr
    assert with_room(project, 40_000, "backup", "other").returncode == 1
    assert not list((project.folder / "other").iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_trial_stays_behind(project, tmp_path_factory, monkeypatch, how):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path_factory.mktemp("temporary")))
    # It waits with its trial open until someone reads the report.
    os.mkfifo(project.folder / "gate")
    report = project.start("report", "fund_summary", "--date", "2024-01-31", "--output", "gate")
    wait_until(lambda: list(temporary.glob("*/store/files")))
    project.run("verify", "--rebuild")
    assert len(list(temporary.iterdir())) == 1
    report.send_signal(how)
    assert report.wait() != 0
    if how == signal.SIGKILL:
        project.run("verify", "--rebuild")
    assert not list(temporary.iterdir())
