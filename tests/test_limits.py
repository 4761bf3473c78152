"""Input past a stated limit is refused by name, under a cap on memory and processor time. Input at the limit works."""

import gzip
import io
import os
import resource
import subprocess
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlwt

from conftest import HEADER, RULEOFF

MB = 1 << 20
ROW = "F1,2024-01-31,A,1,1\n"
XML_ROW = "<entity_id>F1</entity_id><effective_date>2024-01-31</effective_date><security_id>A</security_id>"


def capped(project, *words, file_bytes=resource.RLIM_INFINITY):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        resource.setrlimit(resource.RLIMIT_DATA, (4096 * MB, 4096 * MB))
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = ["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh", RULEOFF, *words]
    with subprocess.Popen(command, cwd=project.folder, preexec_fn=cap, **piped) as process:
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    # A child's peak starts at its parent's size.
    assert usage.ru_maxrss < 400 * 1024 + resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return os.waitstatus_to_exitcode(status), said[-2000:]


def workbook(change):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(HEADER.strip().split(","))
    change(book.active)
    book.save(content)
    return content.getvalue()


def swollen_workbook():
    content = io.BytesIO(workbook(lambda sheet: None))
    with zipfile.ZipFile(content, "a", zipfile.ZIP_DEFLATED) as archive, archive.open("xl/more.xml", "w") as part:
        for _ in range(200):
            part.write(b" " * MB)
    return content.getvalue()


def old_workbook(sheets, cells):
    book, content = xlwt.Workbook(), io.BytesIO()
    for nth in range(sheets):
        sheet = book.add_sheet(f"Sheet {nth}")
        for cell in cells:
            sheet.write(*cell)
    book.save(content)
    return content.getvalue()


def repeated_in_old_workbook():
    """The text that repeats stands behind others that run over the ends of records."""
    others = [(0, 1 + nth, letter * 9000) for nth, letter in enumerate("a\u0416b")]
    long = "x" * 32_000
    return old_workbook(1, others + [(row, 0, long) for row in range(40_000)])


def parquet(**columns):
    content = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), content, store_schema=False, dictionary_pagesize_limit=64 * MB)
    return content.getvalue()


def repeated_text():
    long = pyarrow.DictionaryArray.from_arrays([0] * 5000, ["x" * 8 * MB])
    return parquet(entity_id=["F1"] * 5000, effective_date=["2024-01-31"] * 5000, security_id=long)


FILES = {
    "a long line": (lambda: HEADER + ROW + "x" * 40 * MB, "longer than 16 MB"),
    "a long first line": (lambda: "x" * 40 * MB, "longer than 16 MB"),
    "a long field": (lambda: HEADER + ROW.replace("A", "A" * 2 * MB), "longer than 1 MB"),
    "many columns": (lambda: HEADER.strip() + "".join(f",c{n}" for n in range(200_000)) + "\n", "16,384 columns"),
    "a gzip bomb": (
        lambda: gzip.compress((HEADER + ROW).encode()) + gzip.compress(b" " * 999_999 + b"\n") * 10_000,
        "250 times",
    ),
    "deep XML": (lambda: "<a>" * 1_000_000, "more than 100 deep"),
    "a long XML text": (lambda: f"<all><row>{XML_ROW}<side>" + "x" * 40 * MB, "longer than 16 MB"),
    "a long XML record": (lambda: "<all><row>" + f"<a>{'x' * 1000}</a>" * 40_000, "longer than 16 MB"),
    "a long XML name": (lambda: f"<all><{'n' * MB}>" + "<a/>" * 100_000, "longer than 4 KB"),
    "many attributes": (
        lambda: "<all><row " + "".join(f'a{n}="" ' for n in range(200_000)) + "/></all>",
        "1,000 attributes",
    ),
    "a JSON line that flattens wide": (
        lambda: '{"' + "k" * MB + '":{' + '"a":1,' * 100_000 + '"b":1}}\n',
        "longer than 16 MB",
    ),
    "a stray cell": (lambda: workbook(lambda sheet: sheet.cell(1_048_576, 16_384, "x")), "50 million cells"),
    "stray cells in xls": (lambda: old_workbook(4, [(0, 0, "x"), (65_535, 255, "x")]), "50 million cells"),
    "a text repeated in xls": (repeated_in_old_workbook, "1 GB of text"),
    "a zip bomb": (swollen_workbook, "250 times"),
    "a long value in a dictionary": (repeated_text, "longer than 1 MB"),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_past_a_limit_is_refused(project, kind):
    make, refusal = FILES[kind]
    content = make()
    (project.folder / "positions.dat").write_bytes(content.encode() if isinstance(content, str) else content)
    code, said = capped(project, "load", "positions.dat")
    assert code == 1 and refusal in said, said
    assert project.rows("select count(*) from warehouse.positions") == ["0"]


def test_a_file_at_the_limits_loads(project):
    more = 16_384 - 5
    header = HEADER.strip() + "".join(f",{'c' * 40}{n}" for n in range(more))
    project.write("positions.csv", f"{header}\n{ROW.strip().replace('A', 'A' * MB)}{',' * more}\n")
    assert capped(project, "load", "positions.csv")[0] == 0
    assert project.rows("select length(security_id) from warehouse.positions") == [str(MB)]


def model(expression):
    return f'from = "positions"\n[fields]\nx = "{expression}"\n'


DOUBLING = "".join(f'd{n + 1} = "d{n} + d{n}"\n' for n in range(60))
PROJECT_FILES = {
    "a deep expression": ("models/m.toml", model("quantity" + " + 1" * 300), "more than 200 deep"),
    "a long expression": ("models/m.toml", model("quantity" + "+1" * 400_000), "5,000 operators"),
    "deep brackets": ("models/m.toml", model("(" * 100_000 + "1" + ")" * 100_000), "ecursion"),
    "a long query": (
        "models/m.toml",
        f'sql = "select 1{"+1" * 400_000} as x"\nkey = []\n[inputs]\np.from = "positions"',
        "5,000 operators",
    ),
    "definitions that double": (
        "feeds/f.toml",
        f'[define]\nd0 = "q"\n{DOUBLING}[publish.positions]\nquantity = "d60"',
        "50,000 parts",
    ),
    "deep TOML": ("ruleoff.toml", "a = " + "[" * 100_000 + "]" * 100_000, "not valid TOML"),
    "a large file": ("ruleoff.toml", "#" * 2 * MB, "larger than 1 MB"),
}


@pytest.mark.parametrize("kind", PROJECT_FILES)
def test_a_project_file_past_a_limit_is_refused(project, kind):
    name, text, refusal = PROJECT_FILES[kind]
    project.write(name, text)
    code, said = capped(project, "check", "--json")
    assert code == 2 and refusal in said, said


def test_an_expression_at_the_limit_is_built(project):
    project.write("models/m.toml", model("quantity" + " + 1" * 199))
    project.load("positions.csv", HEADER + ROW)
    assert capped(project, "build")[0] == 0
    assert project.rows("select x from m") == ["200"]


def test_composites_past_their_depth_fail_their_cells(project):
    members = "".join(f"C{n},C{n + 1}\n" for n in range(150))
    project.load("composite_members.csv", f"entity_id,member_id\n{members}C150,F1\n")
    project.load("positions.csv", HEADER + ROW)
    assert capped(project, "build")[0] == 1
    cells = "system.cells where model = 'position_details' and entity_id in ('C0', 'C60')"
    states = f"select state, reason like '%100 deep%' from {cells}"
    assert project.rows(f"{states} order by entity_id") == ["failed,true", "fresh,"]


@pytest.mark.parametrize("room", [0, 2_000, 40_000])
def test_a_write_that_does_not_fit_changes_nothing(project, room):
    """No file may grow past `room`, so the data file or SQLite's own log runs out of space."""
    project.load("positions.csv", HEADER + ROW)
    project.write("positions.csv", HEADER + "".join(f"F{n},2024-01-31,S{n * 7919},{n},1\n" for n in range(2, 9000)))
    code, said = capped(project, "load", "positions.csv", file_bytes=room)
    assert code == 1 and "cannot use" in said, said
    assert project.rows("select count(*) from warehouse.positions") == ["1"]
    project.run("verify")
    project.run("load", "positions.csv")
