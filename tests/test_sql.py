"""Random queries and fields must give PostgreSQL's answer, or be refused. `QUERIES` and `SEED` choose them."""

import itertools
import os
import random
from collections import Counter
from decimal import Decimal

import psycopg

FIRST, COUNT = int(os.environ.get("SEED", 0)), int(os.environ.get("QUERIES", 400))
TABLE = """kind = "snapshot"
key = ["id"]
[columns]
id = "integer"
n = "integer"
v = "decimal(8,2)"
s = "text"
d = "date"
"""
VALUES = {
    "n": ["0", "1", "2", "3", "-2"],
    "v": ["0.00", "1.00", "1.25", "2.50", "-2.55"],
    "s": ["'F1'", "'a'", "'b'", "'ab'"],
    "d": ["date '2024-01-31'", "date '2024-02-29'", "date '2024-03-01'"],
}
COLUMNS = {"n": ["n"], "v": ["v", "n"], "s": ["s", "entity_id"], "d": ["d", "effective_date"]}
FORMS = {
    "n": ["({n} + {n})", "({n} * {n})", "cast({v} as bigint)", "abs({n})", "length({s})"],
    "v": [
        "({v} - {v})",
        "({v} * {v})",
        "(- {v})",
        "round({v} * 1.0, 1)",
        "cast({v} as decimal(12,1))",
        "floor({v} * 1.0)",
        "{n}",
        "1.254",
        "1.3",
    ],
    "s": ["({s} || {s})", "substr({s}, 1, 1)", "lower({s})"],
    "d": ["({d} + 1)", "cast(date_trunc('month', {d}) as date)"],
}
CHOICES = ["coalesce({x}, {x})", "nullif({x}, {x})", "greatest({x}, {x})", "case when {p} then {x} else {x} end"]
TESTS = [
    "{x} {op} {x}",
    "{x} {op} {x}",
    "{x} is {not} null",
    "{x} is {not} distinct from {x}",
    "{x} {not} in ({x}, {x})",
    "{x} {not} between {x} and {x}",
]
LOGIC = ["{p} and {p}", "{p} or {p}", "not {p}", "not ({p})", "({p})", "({p}) is {not} true", "({p}) is {not} null"]
TOTALS = ["count(*)", "count({v})", "count(distinct {v})", "sum({v})", "sum({v}) filter (where {p})", "max({v})"]
FRAMES = [
    "",
    "rows 1 preceding",
    "rows between 1 following and 2 following",
    "groups between 1 preceding and current row",
]
JOINS = ["join", "left join", "right join", "full join"]


class Writer:
    """Fills in a form's gaps, with the columns of some tables."""

    def __init__(self, chance, tables=(), depth=2, names=None):
        self.chance, self.tables, self.depth = chance, tables, depth
        self.names = names or (f"t{number}" for number in itertools.count())

    def over(self, tables, depth=None):
        return Writer(self.chance, tables, self.depth if depth is None else depth, self.names)

    def fill(self, forms, kind=None):
        kind, deeper = kind or self.chance.choice("nvvsd"), self.over(self.tables, self.depth - 1)
        first, *parts = self.chance.choice(forms).split("{")
        for part in parts:
            gap, text = part.split("}")
            first += deeper.gap(kind if gap == "x" else gap) + text
        return first

    def gap(self, gap):
        pick, goes_on = self.chance.choice, self.depth > 0 and self.chance.random() < 0.5
        if gap in ("op", "not"):
            return pick(["=", "=", "<>", "<", ">="] if gap == "op" else ["", "not"])
        if gap == "p":
            return self.fill(LOGIC if goes_on else TESTS)
        if goes_on:
            return self.fill(FORMS[gap] + CHOICES, gap)
        return pick(VALUES[gap]) if self.chance.random() < 0.25 else f"{pick(self.tables)}.{pick(COLUMNS[gap])}"

    def subquery_test(self):
        name, kind = next(self.names), self.chance.choice("nvs")
        inner, outer = self.over([name], 1), self.over(self.tables, 1)
        link = f"{name}.{self.chance.choice('nv')} = {outer.tables[0]}.n"
        where = self.chance.choice([link, f"{link} and ({inner.gap('p')})", inner.gap("p"), inner.gap("p")])
        rest, value, total = f"from warehouse.b {name} where {where}", inner.gap(kind), inner.fill(TOTALS)
        forms = [
            f"{{x}} {{not}} in (select {value} {rest})",
            f"{{x}} {{op}} {self.chance.choice(['any', 'all'])} (select {value} {rest})",
            f"{{not}} exists (select {self.chance.choice([value, value, total])} {rest})",
            f"{{v}} {{op}} (select {total} {rest})",
            f"{{v}} {{not}} in (select {total} {rest} {self.chance.choice(['', f'group by {name}.s'])})",
        ]
        test = outer.fill(forms, kind)
        return outer.fill([test, test, f"{test} or {{p}}", f"not ({test})", f"({test}) is null"])

    def derived(self):
        """A subquery with a table's columns."""
        (name,), pick = (tables := [next(self.names)]), self.chance.choice
        writer, places = self.over(tables, 1), "entity_id, effective_date"
        columns = ", ".join(f"{writer.gap(kind)} as {kind}" for kind in "nvsd")
        totals = f"min(id) as id, count({writer.gap('v')}) as n, {writer.fill(TOTALS)} as v, max(s) as s, min(d) as d"
        rest = f"from warehouse.b {name} where {writer.gap('p')}"
        forms = [
            f"select {places}, id, {columns} {rest} {pick(['', 'order by id desc limit 4'])}",
            f"select distinct on (entity_id) {places}, id, {columns} {rest} order by entity_id, id",
            f"select {places}, {totals} {rest} group by {places} {pick(['', 'having count(*) > 1'])}",
        ]
        return f"({pick(forms)})"

    def source(self):
        """What follows `from`, and a writer for its columns."""
        pick, names = self.chance.choice, [next(self.names) for _ in range(self.chance.choice([1, 1, 2, 3]))]
        text = f"warehouse.a {names[0]}"
        for place, name in enumerate(names[1:], 1):
            key, more = pick(["n", "v", "s", "entity_id"]), self.over(names[: place + 1], 1).gap("p")
            link = f"{pick(names[:place])}.{key} = {name}.{key}"
            table = pick(["warehouse.a", "warehouse.b", "warehouse.b", self.derived()])
            more = pick([more, more, f"{name}.s = 'a'", f"{name}.entity_id = 'F1'"])
            text += f" {pick(JOINS)} {table} {name} on {pick([link, f'{link} and ({more})'])}"
        writer = self.over(names)
        return f"{text} where {pick(['true', writer.gap('p'), writer.subquery_test()])}", writer

    def rows(self):
        """A query with the columns `s` and `v`."""
        (source, writer), pick = self.source(), self.chance.choice
        text, number, total = writer.gap("s"), writer.gap("v"), writer.fill(TOTALS)
        key, ids = f"{pick(writer.tables)}.{pick(COLUMNS['s'])}", ", ".join(f"{name}.id" for name in writer.tables)
        order = f"order by {writer.tables[0]}.v {pick(['', 'desc', 'nulls first'])}"
        window = pick([total.replace("distinct", ""), f"lag({number})"])
        forms = [
            f"select {pick(['', 'distinct'])} {text} as s, {number} as v from {source}",
            f"select {key} as s, {total} as v from {source} group by {pick([key, f'rollup ({key})'])}",
            f"select min({text}) as s, {total} as v from {source}",
            f"select {key} as s, {window} over (partition by {key} {order}, {ids} {pick(FRAMES)}) as v from {source}",
            f"select {key} as s, rank() over ({order}) as v from {source}",
        ]
        return pick(forms)

    def query(self):
        pick, first = self.chance.choice, self.rows()
        forms = [
            first,
            f"({first}) {pick(['union', 'intersect', 'except'])} {pick(['', 'all'])} ({self.rows()})",
            f"select * from ({first}) q where {pick(['v > 1', 'v = 1.3', 'v is null', 's is null', 's = chr(97)'])}",
            f"select * from (select * from ({first}) p order by v desc, s) q limit 3",
        ]
        return pick(forms)


def load_both(project, database, chance):
    database.execute("create schema warehouse")
    for table in "ab":
        rows = [
            [chance.choice(["'F1'", "'F2'"]), chance.choice(VALUES["d"]), str(row)]
            + [chance.choice([*values, "null"]) for values in VALUES.values()]
            for row in range(12)
        ]
        columns = "entity_id text, effective_date date, id bigint, n bigint, v decimal(8,2), s text, d date"
        database.execute(f"create table warehouse.{table} ({columns})")
        database.execute(
            f"insert into warehouse.{table} values {', '.join('(' + ', '.join(row) + ')' for row in rows)}"
        )
        lines = "\n".join(",".join(row) for row in rows).replace("date ", "").replace("'", "").replace("null", "")
        project.write(f"tables/{table}.toml", TABLE)
        project.load(f"{table}.csv", f"entity_id,effective_date,id,n,v,s,d\n{lines}\n")


def answer(database, query):
    try:
        return Counter((s, v if v is None else Decimal(v)) for s, v in database.execute(query))
    except psycopg.Error:
        assert not database.closed, query
        return None


def test_answers_are_those_of_postgres(project, postgres):
    wrong, compared = [], 0
    with psycopg.connect(postgres, autocommit=True) as theirs:
        load_both(project, theirs, random.Random(FIRST))
        with psycopg.connect(project.serve().connection_string, autocommit=True) as ours:
            for seed in range(FIRST, FIRST + COUNT):
                query = Writer(random.Random(seed)).query()
                found, expected = answer(ours, query), answer(theirs, query)
                if found is not None and expected is not None:
                    compared += 1
                    wrong += [f"{query}\n  more: {found - expected}\n  less: {expected - found}"] * (found != expected)
    print(f"{compared} of {COUNT} compared, {len(wrong)} wrong", *sorted(wrong, key=len)[:20], sep="\n")
    assert not wrong and compared > COUNT * 0.8


def test_fields_are_those_of_postgres(project, postgres):
    """A model has an evaluator of its own."""
    with psycopg.connect(postgres, autocommit=True) as theirs:
        load_both(project, theirs, random.Random(FIRST))
        server = project.serve()
        for start in range(FIRST, FIRST + COUNT // 2, 100):
            writers = [Writer(random.Random(seed), ["t"], 3) for seed in range(start, start + 100)]
            fields = [writer.gap(writer.chance.choice("nvvsdpp")).replace("t.", "") for writer in writers]
            lines = "".join(f'f{nth} = "{field}"\n' for nth, field in enumerate(fields))
            project.write(f"models/m{start}.toml", f'from = "a"\n[fields]\n{lines}')
            project.run("build")
            names = ", ".join(f"f{nth}" for nth in range(100))
            with psycopg.connect(server.connection_string) as ours:
                found = zip(*ours.execute(f"select {names} from m{start} order by id"), strict=True)
            expected = zip(*theirs.execute(f"select {', '.join(fields)} from warehouse.a order by id"), strict=True)
            assert [field for field, a, b in zip(fields, found, expected, strict=True) if a != b] == []
            (project.folder / f"models/m{start}.toml").unlink()
