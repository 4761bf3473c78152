"""Builds on a real Ballista scheduler and two executors. `RULEOFF` must name a binary with the `cluster` feature."""

import shutil
import signal

import pytest
import requests

from conftest import HEADER, RULEOFF, Project, cargo_test, first_json, free_port, wait_until

MODELS = ["position_details", "by_sector", "fund_summary"]
DATES = [f"2024-01-{day}" for day in range(22, 28)]
# Enough for several portions, and so for work on both executors.
FUNDS, HOLDINGS = 10, 3500


class Cluster:
    def __init__(self, folder):
        """Its parts stand in a folder that is no project."""
        self.parts = Project(folder)
        scheduler = self.parts.start("cluster", "scheduler", "--listen", "127.0.0.1:0", "--json")
        self.address = first_json(scheduler)["scheduler"]

    def add_executors(self):
        executors = [self.parts.start("cluster", "executor", "--scheduler", self.address, "-j", "1") for _ in "ab"]
        wait_until(lambda: "ready: 2 executors" in requests.get(f"http://{self.address}/readyz", timeout=60).text)
        return executors


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in cluster.parts.processes:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("loaded"))
    project.run("init")
    sectors = "".join(f"S{n},2024-01-01,Sector {n % 7}\n" for n in range(HOLDINGS))
    project.load("securities.csv", f"security_id,effective_date,sector\n{sectors}S1,{DATES[3]},Moved\n")
    rows = (
        f"F{fund},{date},S{n},{n},{(n + 1) * (fund + day + 1)}.{n % 100:02}\n"
        for day, date in enumerate(DATES)
        for fund in range(FUNDS)
        for n in range(HOLDINGS)
    )
    project.load("positions.csv", HEADER + "".join(rows))
    return project


def copy_of(project, folder):
    return Project(shutil.copytree(project.folder, folder))


def mart(project):
    return {model: sorted(project.rows(f"select * from mart.{model}")) for model in MODELS}


@pytest.fixture(scope="module")
def local_mart(loaded, tmp_path_factory):
    project = copy_of(loaded, tmp_path_factory.mktemp("local") / "project")
    project.run("build")
    built = mart(project)
    assert len(built["position_details"]) == len(DATES) * FUNDS * HOLDINGS
    return built


@pytest.fixture
def shared(loaded, tmp_path, postgres, bucket):
    project = copy_of(loaded, tmp_path / "project")
    project.keep_store_in(postgres, bucket)
    project.run("migrate-store")
    shutil.rmtree(project.folder / "store")
    yield project
    project.stop()


def start_build(project, cluster, bucket):
    """It returns once an executor has written a file, and before anything is committed."""
    build = project.start("build", "--cluster", cluster.address, "--jobs", "2")
    wait_until(lambda: list(bucket.objects.filter(Prefix="ruleoff/position_details/")))
    assert build.poll() is None
    return build


def test_a_build_and_a_back_fill_equal_local_ones(shared, cluster, local_mart):
    cluster.add_executors()
    shared.run("build", "--cluster", cluster.address)
    assert mart(shared) == local_mart

    shared.append("models/position_details.toml", 'twice = "2 * quantity"\n')
    shared.run("build", "--fields", "twice", "--cluster", cluster.address)
    total = len(DATES) * FUNDS * HOLDINGS * (HOLDINGS - 1)
    assert shared.rows("select cast(sum(twice) as bigint) from position_details") == [str(total)]
    shared.run("verify", "--rebuild")


@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_an_executor_is_lost_midway(shared, cluster, bucket, local_mart, loss):
    executors = cluster.add_executors()
    build = start_build(shared, cluster, bucket)
    executors[0].send_signal(loss)
    assert build.wait(300) == 0
    assert mart(shared) == local_mart
    shared.run("verify")


def test_the_coordinator_is_killed_and_run_again(shared, cluster, bucket, local_mart):
    cluster.add_executors()
    build = start_build(shared, cluster, bucket)
    build.kill()
    assert build.wait() == -signal.SIGKILL
    shared.run("build", "--cluster", cluster.address)
    assert mart(shared) == local_mart
    shared.run("verify")


def test_the_scheduler_is_killed_midway(shared, cluster, bucket):
    cluster.add_executors()
    build = start_build(shared, cluster, bucket)
    cluster.parts.processes[0].kill()
    assert build.wait(300) == 1
    assert shared.rows("select count(*) from position_details") == ["0"]


def test_the_scenarios_give_the_same_on_a_cluster(cluster):
    cluster.add_executors()
    cargo_test("scenarios", TEST_CLUSTER=cluster.address, RULEOFF=RULEOFF)


def test_a_scheduler_that_cannot_build_is_named(project, cluster):
    project.load("positions.csv", HEADER + "F1,2024-01-31,A,1,1\n")
    for address, why in [(f"127.0.0.1:{free_port()}", "refused"), (cluster.address, "it has no executor")]:
        said = project.run("build", "--cluster", address, code=1).stderr
        assert f"the scheduler at {address}" in said and why in said
    assert project.rows("select count(*) from position_details") == ["0"]


def test_an_executor_without_the_credentials_fails_the_build(shared, cluster, monkeypatch):
    with monkeypatch.context() as without:
        without.setenv("PGPASSWORD", "another")
        cluster.add_executors()
    said = shared.run("build", "--cluster", cluster.address, code=1).stderr
    assert "an executor failed" in said and "password authentication failed" in said


@pytest.mark.parametrize("words", [["scheduler", "--listen", "0.0.0.0:0"], ["executor", "--listen", "0.0.0.0"]])
def test_no_part_listens_beyond_loopback_unasked(project, words):
    assert "--beyond-loopback" in project.run("cluster", *words, code=2).stderr
