"""The Python package. It is run as it is installed: `.ci/run` installs the wheel that it has built."""

import datetime
import inspect
import json
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import pandas
import polars
import pyarrow
import pytest
import ruleoff

from conftest import HEADER, ROOT, Project

JANUARY = datetime.date(2024, 1, 31)
HELD = {
    "entity_id": ["F1", "F1", "F2"],
    "effective_date": [JANUARY] * 3,
    "security_id": ["<b>A</b>", "Zoë", "A"],
    "quantity": [0.1, 1e-7, float("nan")],
    "market_value": [Decimal("10.10"), Decimal("0.20"), Decimal("1234567890123456.78")],
}
STORED = [
    ("F1", JANUARY, "<b>A</b>", Decimal("0.1"), Decimal("10.10")),
    ("F1", JANUARY, "Zoë", Decimal("0.0000001"), Decimal("0.20")),
    ("F2", JANUARY, "A", None, Decimal("1234567890123456.78")),
]
READ = f"select {', '.join(HELD)} from warehouse.positions order by 1, 3"
ENDLESS = (
    "select count(*) from generate_series(1, 900000) a, generate_series(1, 900000000) b where a.value + b.value = 7"
)


@pytest.fixture
def funds(tmp_path):
    return ruleoff.init(tmp_path / "funds", author="ann")


@pytest.fixture
def built(funds):
    funds.load(polars.DataFrame(HELD).fill_nan(1), table="positions")
    funds.build()
    return funds


@pytest.mark.parametrize(
    "frame",
    [
        lambda: pyarrow.table(HELD),
        lambda: pyarrow.table(HELD).to_reader(max_chunksize=1),
        lambda: polars.DataFrame(HELD),
        lambda: polars.DataFrame(HELD).cast({"entity_id": polars.Categorical, "quantity": polars.Float32}),
        lambda: polars.DataFrame(HELD).with_columns(side=float("nan"), currency=None),
        lambda: pandas.DataFrame(HELD, index=[7, 8, 5]).astype({"effective_date": "datetime64[ns]"}),
        lambda: pandas.DataFrame(HELD).astype({"security_id": "category"}).set_index("entity_id"),
        lambda: duckdb.from_arrow(pyarrow.table(HELD)),
    ],
)
def test_any_frame_loads_the_same_numbers(funds, frame):
    report = funds.load(frame(), table="positions")
    assert (report.commit_id, report["tables"][0]["inserted"]) == (1, 3)
    assert list(funds.sql(READ)) == STORED


def test_frames_and_files_share_a_commit(funds, tmp_path):
    (tmp_path / "positions.csv").write_text(HEADER + "F1,2024-01-31,A,1,10\n")
    prices = polars.DataFrame({"security_id": ["A"], "price": [0.3]})
    funds.load(tmp_path / "positions.csv", {"prices": prices}, set={"effective_date": pandas.Timestamp(JANUARY)})
    assert [(commit["author"], commit["command"]) for commit in funds.log()] == [("ann", "load")]
    assert funds.sql("select price from warehouse.prices").to_dicts() == [{"price": Decimal("0.3")}]


def test_results_keep_their_digits_in_each_library(funds):
    funds.load(pyarrow.table(HELD), table="positions")
    rows = funds.sql(READ)
    assert (len(rows), rows.columns) == (3, list(HELD))
    assert rows.to_polars().rows() == duckdb.sql("from rows").fetchall() == STORED
    assert [tuple(row.values()) for row in rows.to_arrow().to_pylist()] == STORED
    assert rows.to_pandas().query("entity_id == 'F1'").market_value.sum() == Decimal("10.30")
    cubes = "select quantity * quantity * quantity * market_value as n from warehouse.positions where security_id like "
    assert funds.sql(cubes + "'<%'").to_polars().item() == Decimal("0.0101")
    with pytest.raises(ruleoff.RefusedError, match="more than 38 digits"):
        funds.sql("select cast('1' || repeat('0', 38) as decimal(60, 0))").to_polars()
    assert funds.sql(READ + " limit 0").to_polars().columns == list(HELD)


def test_parameters_are_values(built):
    def securities(condition, *values):
        return [name for (name,) in built.sql(f"select security_id from warehouse.positions where {condition}", values)]

    assert securities("quantity = $1 and effective_date = $2", 0.1, JANUARY) == ["<b>A</b>"]
    assert securities("market_value > $1 and entity_id = any($2) limit $3", Decimal("10.1"), ["F1", "F2"], 5) == ["A"]
    assert securities("security_id = $1", "' or true --") == securities("security_id = $1", None) == []
    with pytest.raises(ruleoff.UsageError, match="has 2 parameters, and was given 1"):
        securities("quantity between $1 and $2", 1)


def test_rejected_rows_and_failed_cells_raise_with_their_report(funds):
    with pytest.raises(ruleoff.IncompleteError, match="data frame 1, line 3") as raised:
        funds.load(polars.DataFrame(HELD | {"quantity": ["1", "2", "many"]}), table="positions")
    report = pickle.loads(pickle.dumps(raised.value)).report
    assert [(table["inserted"], table["rejected"]) for table in report.tables] == [(2, 1)]
    (funds.folder / "models/rated.toml").write_text(
        "from = \"positions\"\n[fields]\nvalue = \"fx(market_value, 'USD', 'EUR')\"\n"
    )
    with pytest.raises(ruleoff.IncompleteError, match="rated failed for F1 on 2024-01-31") as raised:
        funds.build()
    assert [failure["model"] for failure in raised.value.report.failures] == ["rated"]


def test_each_read_of_a_stale_cell_warns(built):
    built.load(polars.DataFrame(HELD).head(1).with_columns(market_value=5), table="positions", mode="upsert")
    with pytest.warns(ruleoff.StaleWarning, match="1 stale cell") as warned:
        built.sql("select * from mart.fund_summary")
    assert warned[0].filename == __file__
    assert list(built.sql("select market_value from mart.fund_summary where entity_id = 'F1'", as_known=2)) == [
        (Decimal("10.30"),)
    ]


def test_wrong_use_gives_a_clear_error(built, tmp_path):
    def broken():
        yield pyarrow.record_batch(HELD)
        raise OSError("the disk went away")

    stream = pyarrow.RecordBatchReader.from_batches(pyarrow.table(HELD).schema, broken())
    for call, kind, words in [
        (lambda: ruleoff.open(tmp_path), ruleoff.UsageError, "ruleoff.toml"),
        (lambda: built.load(polars.DataFrame(HELD)), ruleoff.UsageError, "which table"),
        (
            lambda: built.load(polars.DataFrame(HELD).drop("entity_id"), table="positions"),
            ruleoff.IncompleteError,
            "entity_id",
        ),
        (lambda: built.load(polars.LazyFrame(HELD), table="positions"), ruleoff.UsageError, "collect"),
        (lambda: built.load(polars.Series([1]), table="positions"), ruleoff.UsageError, "cannot be read"),
        (lambda: built.load(stream, table="positions"), ruleoff.UsageError, "disk went away"),
        (lambda: built.load(HELD, table="positions"), ruleoff.UsageError, "list cannot be loaded"),
        (lambda: built.sql("select * from by_sektor"), ruleoff.UsageError, "hint: did you mean `mart.by_sector`"),
        (lambda: built.sql("select $1", "F1"), ruleoff.UsageError, "must be a list"),
        (lambda: built.close(through="soon"), ruleoff.UsageError, "soon"),
        (lambda: built.close(through=JANUARY, entity=[]), ruleoff.UsageError, "`entity` is empty"),
        (lambda: built.close(through="2030-01-31"), ruleoff.RefusedError, "2030-01-31"),
    ]:
        with pytest.raises(kind, match=re.escape(words)):
            call()
    assert built.status().closed_through is None


def test_text_stays_text_in_a_notebook(built):
    page = built.sql(READ)._repr_html_()
    assert "<td>&lt;b&gt;A&lt;/b&gt;</td>" in page and "<b>" not in page
    assert "<td>fund_summary</td>" in built.status()._repr_html_()
    assert repr(built.sql("select 1.50 as amount, 'a' as b")) == "amount  b\n1.50    a\n[1 row]"


def test_each_command_and_flag_is_there(tmp_path):
    def listed(*words):
        text = Project(tmp_path).run(*words, "--help").stdout
        commands = re.findall(r"^  ([a-z-]+)", text.partition("Commands:")[2].partition("\n\n")[0], re.M)
        flags = set(re.findall(r"^ +(?:-\w, )?--([a-z-]+)", text, re.M)) - {"json", "verbose", "help"}
        for command in set(commands) - {"help"}:
            yield from listed(*words, command)
        if not commands:
            yield "_".join(words).replace("-", "_"), {flag.replace("-", "_") for flag in flags}

    of_a_terminal = ("init", "demo", "watch", "serve", "cluster", "completions", "json_schema")
    wanted = {name: flags for name, flags in listed() if not name.startswith(of_a_terminal)}
    methods = {
        name: method for name, method in inspect.getmembers(ruleoff.Project, inspect.isfunction) if name[0] != "_"
    }
    keywords = {
        name: {word.rstrip("_") for word in inspect.getfullargspec(method).kwonlyargs} - {"password"}
        for name, method in methods.items()
    }
    assert keywords == wanted and len(wanted) > 40


def test_threads_share_a_project(funds):
    def month_end(fund):
        funds.load(polars.DataFrame(HELD).head(2), table="positions", set={"entity_id": f"T{fund}"})
        funds.build(entity=f"T{fund}")
        return list(funds.sql("select market_value from mart.fund_summary where entity_id = $1", [f"T{fund}"]))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(month_end, range(6))) == [[(Decimal("10.30"),)]] * 6


def test_a_fork_is_refused_and_a_spawned_process_works(built):
    script = """if True:
        import os, ruleoff
        project = ruleoff.open()
        project.status()
        if os.fork() == 0:
            for call in [project.status, ruleoff.open]:
                try:
                    call()
                except ruleoff.UsageError as error:
                    print(error.message)
        else:
            print(os.wait()[1], len(project.log()))"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=built.folder, capture_output=True, text=True, timeout=120)
    assert ran.stdout.count("was forked") == 2 and ran.stdout.endswith("0 2\n"), ran.stdout + ran.stderr
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert len(pool.apply(built.log)) == 2


def test_ctrl_c_stops_the_work_and_the_project_goes_on(built):
    # The timer can fire only because the query has let go of the interpreter's lock.
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        built.sql(ENDLESS)
    assert list(built.sql("select 7")) == [(7,)]


def test_long_work_shows_progress_in_a_notebook(funds, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    monkeypatch.setattr("ruleoff._progress._PATIENCE", 0)
    many = polars.select(
        entity_id=polars.lit("F1"), effective_date=JANUARY, security_id=polars.int_range(1_000_000), quantity=1
    )
    funds.load(many, table="positions")
    assert re.search(r"\rLoading [#.]+ \d+%", capsys.readouterr().err)


def test_a_job_and_a_limit_on_memory_start_the_command_again(built):
    with (built.folder / "ruleoff.toml").open("a") as settings:
        settings.write('[jobs.again]\nsteps = ["build --force --memory 100MB"]\n')
    assert built.run("again").steps[0]["report"]["models"][0]["unchanged"] == 2
    command = [sys.executable, "-m", "ruleoff", "-C", built.folder, "--json", "sql", "select slip"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 2 and "slip" in json.loads(ran.stdout)["error"]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_print_what_they_say(page, tmp_path):
    script = "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert ran.stdout.splitlines() == re.findall(r"^ *# > (.*)", script, re.M) != []
