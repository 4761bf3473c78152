"""Each way to install gives a `ruleoff` that runs the demo outside the checkout.

Both are built without optimization and into the checkout's `target`, so that the dependencies are not compiled again.
"""

import json
import shutil
import subprocess
import sys

from conftest import ROOT


def run(*command, cwd):
    ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def copy_of_checkout(folder):
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def check_demo(program, folder):
    run(program, "demo", cwd=folder)
    funds = run(
        program, "-C", "ruleoff-demo", "--json", "sql", "select count(*) as n from warehouse.entities", cwd=folder
    )
    assert json.loads(funds) == [{"n": 3}]


def test_the_wheel(tmp_path):
    build = ["build", "--profile", "dev", "--target-dir", ROOT / "target", "--out", tmp_path]
    run(sys.executable, "-m", "maturin", *build, cwd=copy_of_checkout(tmp_path / "source"))
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run(tmp_path / "venv/bin/pip", "install", "--no-index", *tmp_path.glob("*.whl"), cwd=tmp_path)
    check_demo(tmp_path / "venv/bin/ruleoff", tmp_path)


def test_cargo_install_from_git(tmp_path):
    source = copy_of_checkout(tmp_path / "source")
    for words in [
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
    ]:
        run("git", *words, cwd=source)
    options = ["--locked", "--debug", "--target-dir", ROOT / "target", "--root", tmp_path]
    run("cargo", "install", "--git", source.as_uri(), *options, "ruleoff", cwd=tmp_path)
    check_demo(tmp_path / "bin/ruleoff", tmp_path)


def test_completions_and_schemas_are_printed(project):
    script = project.run("completions", "bash").stdout
    complete = 'COMP_WORDS=(ruleoff res); COMP_CWORD=1; _ruleoff ruleoff res ruleoff; echo "${COMPREPLY[@]}"'
    assert subprocess.run("bash", input=f"{script}\n{complete}", capture_output=True, text=True).stdout == "restate\n"
    assert "group_by" in json.loads(project.run("json-schema", "model").stdout)["properties"]
