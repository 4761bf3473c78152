"""Times a load of each format beside a Python package that only reads it, and of a PostgreSQL table beside DuckDB.

It needs the packages of format-peers.txt, and PostgreSQL's programs on the path. The slow peers get a tenth of the
file, and their time is multiplied by ten.
"""

import csv
import subprocess
import tempfile
from collections.abc import Callable
from decimal import Decimal
from importlib import import_module
from pathlib import Path

import polars as pl
import psycopg

from harness import Cost, Ruleoff, apart, arguments, connect, median, table
from interfaces import postgres
from samples import COPYBOOK, NAMES, PROJECT, SAMPLES, SPANS

SIZE = 100_000_000
ROWS = 10_000_000


def swift(path: Path) -> None:
    parser = import_module("swift_parser_py.swift_parser").SwiftParser()
    for message in path.read_text().split("-}\n")[:-1]:
        parser.process(message + "-}")


def mt940(path: Path) -> None:
    import_module("mt940").parse(str(path))


def camt(path: Path) -> None:
    import_module("pycamt.parser").Camt053Parser.from_file(str(path)).get_transactions()


def bai2(path: Path) -> None:
    import_module("bai2.bai2").parse_from_string(path.read_text())


def ibflex(path: Path) -> None:
    import_module("ibflex.parser").parse(str(path))


def leaves(path: Path) -> None:
    """No package reads these formats, so it takes the text of each record's elements."""
    for _, record in import_module("lxml.etree").iterparse(str(path), tag=["BalForAcct", "Position", "Row"]):
        _ = [(part.tag, part.text) for part in record.iter() if not len(part)]
        record.clear()


def bloomberg(path: Path) -> None:
    """No package reads it, so it takes the data's lines as typed values."""
    with path.open() as lines:
        for row in csv.reader(lines, delimiter="|"):
            _ = list(map(Decimal, row[4:-1]))


def cobol(path: Path) -> None:
    book = path.with_suffix(".cob")
    # It takes the word for a keyword, even within a name.
    book.write_text(COPYBOOK.replace("-VALUE", "-WORTH"))
    fields = import_module("coboljsonifier.copybookextractor").CopybookExtractor(str(book)).dict_book_structure
    kind = import_module("coboljsonifier.config.parser_type_enum").ParseType.BINARY_EBCDIC
    parser = import_module("coboljsonifier.parser").Parser(fields, kind).build()
    with path.open("rb") as records:
        while record := records.read(parser.size):
            parser.parse(record)
            _ = parser.value


def fixed(path: Path) -> None:
    spans = [(start - 1, start - 1 + length) for start, length in SPANS]
    import_module("pandas").read_fwf(path, colspecs=spans, names=NAMES)


def json(path: Path) -> None:
    pl.read_json(path)


# Each with how many times smaller its file is.
PEERS: dict[str, tuple[str, Callable[[Path], None], int]] = {
    "MT535": ("swift-parser-py", swift, 10),
    "MT536": ("swift-parser-py", swift, 10),
    "MT940": ("mt-940", mt940, 10),
    "semt.002": ("lxml", leaves, 1),
    "camt.053": ("pycamt", camt, 10),
    "BAI2": ("bai2", bai2, 10),
    "Flex": ("ibflex", ibflex, 10),
    "FundsXML": ("lxml", leaves, 1),
    "Bloomberg": ("csv", bloomberg, 1),
    "Copybook": ("coboljsonifier", cobol, 10),
    "Fixed width": ("pandas", fixed, 1),
    "JSON": ("Polars", json, 1),
    "XML spreadsheet": ("lxml", leaves, 1),
}


def loads(binary: Path, scratch: Path, runs: int, words: list[str], loaded: str, cents: int) -> Cost:
    """Each run has an empty store, and what it stores must add up."""
    (name, column), costs = loaded.split("."), []
    for _ in range(runs):
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            costs.append(Ruleoff.start(binary, Path(folder), PROJECT).run("load", *words))
            query = [str(binary), "sql", f"select abs(sum({column})) from warehouse.{name}", "--format", "csv"]
            total = subprocess.run(query, cwd=folder, check=True, capture_output=True, text=True).stdout.split()[-1]
            if Decimal(total) * 100 != cents:
                raise SystemExit(f"{loaded} adds up to {total}, and the file to {cents} cents")
    return median(costs)


def duckdb_copy(address: str, path: Path) -> None:
    database = connect(":memory:")
    import_module("duckdb_extensions").import_extension("postgres_scanner", con=database)
    database.execute(f"attach '{address}' as books (type postgres); copy books.held to '{path}'")


def from_database(binary: Path, scratch: Path, runs: int) -> list[object]:
    with postgres() as address:
        with psycopg.connect(address, autocommit=True) as database:
            database.execute(f"""
                create table held as select 'F' || n / 500 % 1000 as entity_id,
                    date '2024-01-01' + n / 500000 as effective_date, 'S' || n % 500 * 7 as security_id,
                    (n % 99991)::numeric(18, 4) as quantity, (n * 0.37)::numeric(18, 2) as market_value
                from generate_series(0, {ROWS - 1}) n""")
            database.execute("vacuum analyze held")
        words = [address, "--query", "select * from held", "--table", "positions"]
        ours = loads(binary, scratch, runs, words, "positions.market_value", 37 * ROWS * (ROWS - 1) // 2)
        theirs = median([apart(duckdb_copy, address, scratch / "held.parquet")[1] for _ in range(runs)]).seconds
    return ["PostgreSQL", ours, "DuckDB", f"{theirs:.1f} s", f"{theirs / ours.seconds:.1f}"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("formats", nargs="*", default=[*SAMPLES, "PostgreSQL"])
    options = parser.parse_args()
    rows: list[list[object]] = [["format", "Ruleoff", "peer", "its time", "times as fast"]]
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        scratch, path = Path(folder), Path(folder) / "sent"
        for name in options.formats:
            if name == "PostgreSQL":
                rows.append(from_database(options.ruleoff, scratch, options.runs))
                continue
            sample, (peer, read, share) = SAMPLES[name], PEERS[name]
            cents, _ = apart(sample.write, path, SIZE)
            ours = loads(options.ruleoff, scratch, options.runs, [str(path), *sample.words], sample.loaded, cents)
            if share > 1:
                apart(sample.write, path, SIZE // share)
            theirs = apart(read, path)[1].seconds * share
            rows.append([name, ours, peer, f"{theirs:.1f} s", f"{theirs / ours.seconds:.1f}"])
    print(table(rows))


if __name__ == "__main__":
    main()
