"""Each way to install gives a `ruleoff` that works outside the checkout.

All are built without optimization and into the checkout's `target`, so that the dependencies are not compiled again.
"""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from conftest import ROOT


def run(*command, cwd, **variables):
    ran = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The address of a copy of the checkout, with all of it committed."""
    folder = tmp_path_factory.mktemp("source")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for words in [
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
    ]:
        run("git", *words, cwd=folder)
    return folder.as_uri()


def check_package(wanted, folder, **variables):
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    run(folder / "venv/bin/pip", "install", wanted, cwd=folder, **variables)
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    assert "72000.00" in run(folder / "venv/bin/python", "-c", example, cwd=folder)
    query = ["-C", "funds", "--json", "sql", "select market_value from mart.fund_summary"]
    assert json.loads(run(folder / "venv/bin/ruleoff", *query, cwd=folder)) == [{"market_value": 72000}]


def test_the_wheel(tmp_path):
    """The one that `.ci/run` has built."""
    [wheel] = (ROOT / "target/wheels").glob("ruleoff-*-abi3-*.whl")
    check_package(wheel, tmp_path)


def test_pip_install_from_git(repository, tmp_path):
    check_package(
        f"git+{repository}", tmp_path, CARGO_TARGET_DIR=str(ROOT / "target"), MATURIN_PEP517_ARGS="--profile dev"
    )


def test_cargo_install_from_git(repository, tmp_path):
    options = ["--locked", "--debug", "--target-dir", ROOT / "target", "--root", tmp_path]
    run("cargo", "install", "--git", repository, *options, "ruleoff", cwd=tmp_path)
    run(tmp_path / "bin/ruleoff", "demo", "--frtb", cwd=tmp_path)
    assert "fresh" in run(tmp_path / "bin/ruleoff", "-C", "ruleoff-frtb-demo", "status", cwd=tmp_path)


def test_completions_and_schemas_are_printed(project):
    script = project.run("completions", "bash").stdout
    complete = 'COMP_WORDS=(ruleoff res); COMP_CWORD=1; _ruleoff ruleoff res ruleoff; echo "${COMPREPLY[@]}"'
    assert subprocess.run("bash", input=f"{script}\n{complete}", capture_output=True, text=True).stdout == "restate\n"
    assert "group_by" in json.loads(project.run("json-schema", "model").stdout)["properties"]
