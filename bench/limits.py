"""Measures each limited kind of input at a usual size, and at ten times that."""

import gzip
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from harness import Cost, Ruleoff, arguments, median, table

HEADER = "entity_id,effective_date,security_id,quantity"
MODEL = 'from = "positions"\n[fields]\n'
XML = "<r><entity_id>F{0}</entity_id><effective_date>2024-01-31</effective_date><security_id>S{1}</security_id>{2}</r>"
JSON = '{{"entity_id":"F{0}","effective_date":"2024-01-31","security_id":"S{1}","quantity":1}}'


def write(path: Path, *parts: Iterable[str]) -> Path:
    path.parent.mkdir(exist_ok=True)
    with gzip.open(path, "wt", 1) if path.suffix == ".gz" else path.open("w") as file:
        file.writelines(f"{line}\n" for part in parts for line in part)
    return path


def positions(folder: Path, rows: int, name: str = "positions.csv", key: str = "S", more_columns: int = 0) -> Path:
    lines = (f"F{row // 500},2024-01-31,{key}{row % 50_000},1{',1' * more_columns}" for row in range(rows))
    return write(folder / name, [HEADER + "".join(f",c{column}" for column in range(more_columns))], lines)


def xml(folder: Path, rows: int, depth: int) -> Path:
    records = (XML.format(row // 500, row, "<a>" * depth + "1" + "</a>" * depth) for row in range(rows))
    return write(folder / "positions.xml", ["<all>"], records, ["</all>"])


def json_lines(folder: Path, rows: int) -> Path:
    return write(folder / "positions.jsonl", (JSON.format(row // 500, row) for row in range(rows)))


def load(make: Callable[[Path, int], Path]) -> Callable[[Ruleoff, int], Cost]:
    return lambda ruleoff, size: ruleoff.run("load", make(ruleoff.project, size))


def build(ruleoff: Ruleoff, fields: Iterable[str], rows: int = 100_000) -> Cost:
    write(ruleoff.project / "models/m.toml", [MODEL], fields)
    ruleoff.run("load", positions(ruleoff.project, rows))
    return ruleoff.run("build")


def composites(ruleoff: Ruleoff, depth: int) -> Cost:
    members = (f"C{level},{f'C{level - 1}' if level else 'F0'}" for level in range(depth))
    ruleoff.run("load", write(ruleoff.project / "composite_members.csv", ["entity_id,member_id"], members))
    return build(ruleoff, ['x = "quantity"'], 500)


MEASURES: list[tuple[str, int, Callable[[Ruleoff, int], Cost]]] = [
    ("Rows of gzipped CSV", 1_000_000, load(lambda folder, size: positions(folder, size, "positions.csv.gz"))),
    ("Bytes in a field, of 1,000 rows", 10_000, load(lambda folder, size: positions(folder, 1000, key="S" * size))),
    ("Columns, of 10,000 rows", 1000, load(lambda folder, size: positions(folder, 10_000, more_columns=size))),
    ("Lines of JSON", 100_000, load(json_lines)),
    ("Records of XML", 100_000, load(lambda folder, size: xml(folder, size, 1))),
    ("Depth of XML, in 100,000 records", 9, load(lambda folder, size: xml(folder, 100_000, size))),
    (
        "Terms of a sum, built for 100,000 rows",
        19,
        lambda ruleoff, size: build(ruleoff, [f'x = "1{"+quantity" * size}"']),
    ),
    ("Fields of a model", 50, lambda ruleoff, size: build(ruleoff, (f'x{n} = "quantity + {n}"' for n in range(size)))),
    ("Composites within one another", 9, composites),
]


def main() -> None:
    args = arguments(__doc__).parse_args()

    def once(measure: Callable[[Ruleoff, int], Cost], size: int) -> Cost:
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            return measure(Ruleoff(args.ruleoff, write(Path(folder).resolve() / "ruleoff.toml").parent), size)

    rows: list[list[object]] = [["what grows", "size", "at that", "at ten times", "ratio of times"]]
    for name, size, measure in MEASURES:
        a, b = (median([once(measure, times * size) for _ in range(args.runs)]) for times in (1, 10))
        rows.append([name, f"{size:,}", a, b, f"{b.seconds / a.seconds:.1f}"])
    print(table(rows))


if __name__ == "__main__":
    main()
