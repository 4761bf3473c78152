"""Runs the real binary, and servers on loopback, for the tests that need more than Rust."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import requests

ROOT = Path(__file__).resolve().parent.parent
RULEOFF = os.environ.get("RULEOFF", str(ROOT / "target/debug/ruleoff"))
PASSWORD = "correct horse"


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
        assert ran.returncode == code, ran.stdout + ran.stderr
        return ran

    def load(self, name, text, *words, code=0):
        self.write(name, text)
        return self.run("load", name, *words, code=code)

    def rows(self, query):
        """As lines of CSV, without the header."""
        return self.run("sql", query, "--format", "csv", "--verbatim").stdout.splitlines()[1:]

    def add_user(self, name, role):
        self.run("user", "add", name, "--role", role, stdin=PASSWORD + "\n")

    def serve(self, *words):
        command = [RULEOFF, "serve", "--json", "--http", "127.0.0.1:0", "--pg", "127.0.0.1:0", *words]
        process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        self.processes.append(process)
        lines = []
        for line in process.stdout:
            lines.append(line)
            if line.startswith("}"):
                break
        return Server(process, json.loads("".join(lines)))

    def stop(self):
        for process in self.processes:
            process.terminate()
            process.communicate()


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
