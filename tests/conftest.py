"""Runs the real binary, and servers on loopback, for the tests that need more than Rust."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import boto3
import psycopg
import pytest
import requests

pytest_plugins = ["browser"]
# A shell's background job ignores Ctrl-C, and so would each process that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).resolve().parent.parent
RULEOFF = os.environ.get("RULEOFF", str(ROOT / "target/debug/ruleoff"))
PASSWORD = "correct horse"
HEADER = "entity_id,effective_date,security_id,quantity,market_value\n"


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.processes = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def append(self, name, text):
        self.write(name, (self.folder / name).read_text() + text)

    def run(self, *words, code=0, stdin="", env=None):
        command = [RULEOFF, *map(str, words)]
        env = {**os.environ, "RULEOFF_AUTHOR": "tester", **(env or {})}
        ran = subprocess.run(command, cwd=self.folder, input=stdin, env=env, capture_output=True, text=True)
        assert ran.returncode in (code if isinstance(code, tuple) else [code]), ran.stdout + ran.stderr
        return ran

    def load(self, name, text, *words, code=0):
        self.write(name, text)
        return self.run("load", name, *words, code=code)

    def rows(self, query):
        """As lines of CSV, without the header."""
        return self.run("sql", query, "--format", "csv", "--verbatim").stdout.splitlines()[1:]

    def add_user(self, name, role):
        self.run("user", "add", name, "--role", role, stdin=PASSWORD + "\n")

    def keep_store_in(self, catalog, bucket):
        self.append("ruleoff.toml", f'[store]\ncatalog = "{catalog}"\nfiles = "s3://{bucket.name}/ruleoff"\n')

    def start(self, *words, prefix=()):
        process = subprocess.Popen([*prefix, RULEOFF, *words], cwd=self.folder, stdout=subprocess.PIPE, text=True)
        self.processes.append(process)
        return process

    def serve(self, *words, prefix=()):
        process = self.start("serve", "--json", "--http", "127.0.0.1:0", "--pg", "127.0.0.1:0", *words, prefix=prefix)
        return Server(process, first_json(process))

    def stop(self):
        for process in self.processes:
            process.terminate()
            process.communicate()


def first_json(process):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if line.startswith("}"):
            break
    return json.loads("".join(lines))


def cargo_test(name, **variables):
    """Runs some of the Rust tests again, with these variables set."""
    command, env = ["cargo", "test", "--test", "it", "--test", "scenarios", name], {**os.environ, **variables}
    ran = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert ran.returncode == 0 and "... ok" in ran.stdout, ran.stdout + ran.stderr


class Server:
    def __init__(self, process, listening):
        self.process = process
        self.link = listening["link"]
        self.url = self.link.split("/#")[0].rstrip("/")
        self.secret = listening["secret"]
        self.connection_string = listening["connection_string"]
        self.pg_port = int(listening["pg"].rsplit(":", 1)[1])

    def dsn(self, user, password=PASSWORD):
        return f"host=127.0.0.1 port={self.pg_port} dbname=ruleoff user={user} password='{password}'"

    def http(self, method, path, user=None, **options):
        """Without a user, as the administrator that a server makes while there are none."""
        auth = (user, PASSWORD) if user else ("ruleoff", self.secret)
        return requests.request(method, self.url + path, auth=auth, timeout=120, **options)


@pytest.fixture
def project(tmp_path):
    """The starter project, with no data."""
    project = Project(tmp_path)
    project.run("init")
    yield project
    project.stop()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    """The time is only there to end a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


@pytest.fixture(scope="session")
def postgres_server():
    """A real PostgreSQL on loopback, which takes passwords. It refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        port, options = free_port(), {"user": user, "cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        start = ["-U", "reports", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run([programs / "initdb", "-D", "data", *start], **options)
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c max_connections=300"
        subprocess.run([programs / "pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start"], **options)
        yield f"postgres://reports@127.0.0.1:{port}"
        subprocess.run([programs / "pg_ctl", "-D", "data", "-m", "immediate", "stop"], **options)


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """The URL of an empty database, whose password is in the environment."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_server}/postgres", autocommit=True) as database:
        database.execute(f"create database {name}")
    return f"{postgres_server}/{name}"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """SeaweedFS on loopback. It gives the variables with which to reach it."""
    folder, ports = tmp_path_factory.mktemp("s3"), {}
    for part in ["master", "volume", "filer", "s3"]:
        ports |= {f"{part}.port": free_port(), f"{part}.port.grpc": free_port()}
    keys = {"accessKey": "tester", "secretKey": "a-secret-of-the-test"}
    identity = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [shutil.which("weed") or ROOT / "target/conda/bin/weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += [f"-dir={folder}", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=200"]
    command += ["-master.volumeSizeLimitMB=64", "-master.telemetry=false"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    variables = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": keys["accessKey"],
        "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
        "AWS_DEFAULT_REGION": "us-east-1",
    }

    def is_up():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0

    wait_until(is_up)
    yield variables
    process.kill()
    process.wait()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """An empty bucket, with the keys to it in the environment."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return boto3.Session().resource("s3").create_bucket(Bucket=f"test-{uuid.uuid4().hex}")
