"""The JSON Schemas for editors say of a project's files what `ruleoff check` says."""

import json
import re

import pytest
import tomllib
from jsonschema import Draft7Validator

from conftest import ROOT

CRATE = ROOT / "crates/ruleoff-schema"
FILES = {
    "ruleoff": "ruleoff.toml",
    "table": "tables/sample.toml",
    "feed": "feeds/sample.toml",
    "model": "models/sample.toml",
    "eagleml": "eagleml.toml",
    "pack": "packs/sample.toml",
}
SCHEMAS = {kind: json.loads((CRATE / f"json/{kind}.json").read_text()) for kind in FILES}
SHIPPED = sorted(
    [
        CRATE / "eagleml.toml",
        *CRATE.glob("tables/*.toml"),
        *CRATE.glob("feeds/*.toml"),
        *CRATE.glob("packs/*.toml"),
        *(path for path in ROOT.glob("crates/*/templates/**/*.toml") if "[expect]" not in path.read_text()),
    ]
)

# Valid beginnings, which the cases below add a line to.
TABLE = 'kind = "reference"\nkey = "code"\ncolumns.code = "text"\n'
SIGN = 'kind = "snapshot"\nkey = "side"\nadditive = "units"\ncolumns = { side = "text", units = "integer" }\n'
SIGN += '[sign]\ncolumn = "side"\nnegative = "short"\nquantity = "units"\n'
NAV = 'publish.nav = { entity_id = "fund", effective_date = "day", net_assets = "total" }\n'
PUBLISH = '[publish.nav]\nentity_id = "fund"\neffective_date = "day"\n'
MODEL = 'from = "positions"\nfields.quantity = "quantity"\n'
QUERY = 'sql = "select security_id, quantity from held"\nkey = "security_id"\ninputs.held.from = "positions"\n'
JOB = '[jobs.nightly]\nsteps = "build"\n'
RECORD = "[warehouseNAV.nav]\n"
SECTION = 'title = "{entity.name}"\n[[section]]\ntitle = "Units"\nsql = "select entity_id, units from warehouse.nav"\n'

ACCEPTED = [
    ("ruleoff", ""),
    ("ruleoff", 'sources = { positions = "CUSTODY", "frtb.delta" = ["A", "B"] }'),
    ("ruleoff", JOB + 'cron = "30 22 * * MON-FRI"\ntimezone = "Europe/Oslo"\non_failure = ["say", "no", "no"]'),
    ("ruleoff", JOB + 'on = "change"\nquiet_seconds = 0\non_failure = "alert"'),
    ("ruleoff", 'jobs.In-box = { on = "files", folder = "in", steps = ["load", "build", "build"] }'),
    ("ruleoff", 'roles.a = { commands = "sql", entities = "GROWTH" }\nroles.b.commands = ["sql", "sql"]'),
    ("ruleoff", 'publish.lake = { to = "out", models = [] }'),
    ("ruleoff", 'serve = { query_seconds = 1, query_memory = "1.5 GiB", upload_size = "512m" }'),
    ("ruleoff", 'sources.trades = [{ source = "A", through = 2024-01-31, occasional = true }, "B"]'),
    ("table", TABLE + 'columns.a = { type = "text", follows = "code", values = { x = ["y"] }, one_of = "x" }'),
    ("model", MODEL + 'lookups.total.table = "nav"'),
    ("table", TABLE + 'columns.a = "Decimal (18, 2)"\ncolumns.b = "decimal(38)"\ncolumns.c = "TIME STAMP"'),
    ("table", TABLE + 'columns.a = { type = "date", default = 2024-01-31 }'),
    ("table", TABLE + 'columns.a = { type = "double", default = 1.5 }\nadditive = "a"\nmoney = ["a"]'),
    ("table", TABLE + 'columns.a = { type = "boolean", default = true }\nmax_age_days = 0'),
    ("table", 'kind = "snapshot"\nkey = []'),
    ("feed", NAV + 'files = "*.csv"\nnull_values = "-"\nwhere = true\nsection = 2\ndefine.one = 1'),
    ("feed", NAV + 'section = "2"\nchecks = { a = true, b = "total > 0" }'),
    *[("feed", NAV + f"delimiter = {text}") for text in ["'tab'", r"'\t'", r'"\t"', "';'", "'|'", "'\\'", "'~'"]],
    *[("feed", NAV + f'decimal = "{mark}"') for mark in SCHEMAS["feed"]["properties"]["decimal"]["enum"]],
    ("feed", '[publish.nav]\nonce = true\nentity_id = "file.name"\neffective_date = 2024-01-31\nunits = 1.5'),
    ("model", MODEL + "where = true\nsince = 2024-01-31\nfields.one = 1\nfields.day = { expr = 2024-01-31 }"),
    ("model", MODEL + 'since = "2024-1-31"\ncurrencies = "eur"\nchecks.always = true'),
    ("model", 'from = "positions"\ngroup_by = "side"\nfields.holdings = "count(*)"'),
    ("model", MODEL + 'lookups.s = { table = "securities", on = ["security_id"], at = 2024-01-31 }'),
    ("model", QUERY + 'inputs.held.period = "year_to_date"\ninputs.held.at = "run_date"'),
    ("pack", 'color = "#aa00FF"\n' + SECTION + 'chart = "bar"\nformats.units = "0.0"\nhide_if_empty = true'),
    ("eagleml", ""),
    ("eagleml", 'tags.f16 = "parOrShares"\ndefine.one = 1\n' + RECORD + 'units = 1\neach = "class"'),
]

REFUSED = [
    ("ruleoff", "sources.positions = 1"),
    ("ruleoff", 'sources.positions = ["A", "A"]'),
    ("ruleoff", 'jobs."every night".steps = "build"'),
    ("ruleoff", "jobs.nightly.steps = []"),
    ("ruleoff", 'jobs.nightly.on = "change"'),
    ("ruleoff", JOB + 'on = "change"\ncron = "0 0 * * *"'),
    ("ruleoff", JOB + 'on = "change"\nfolder = "in"'),
    ("ruleoff", JOB + 'timezone = "UTC"'),
    ("ruleoff", JOB + "quiet_seconds = 1"),
    ("ruleoff", 'jobs.inbox = { on = "files", steps = "load" }'),
    ("ruleoff", 'roles.admin.commands = "sql"'),
    ("ruleoff", 'publish.lake.to = "out"'),
    ("ruleoff", "serve.query_seconds = 0"),
    ("ruleoff", 'store.catalog = "catalog.sqlite"'),
    ("ruleoff", 'serve.query_memory = "512"'),
    ("table", TABLE + 'columns.Score = "text"'),
    ("table", TABLE + 'columns.mode = "text"'),
    ("table", TABLE + 'columns.a = "varchar"'),
    ("table", TABLE + 'columns.a = "decimal(39,2)"'),
    ("table", TABLE + "columns.a = { default = 1 }"),
    ("table", TABLE + "max_age_days = -1"),
    ("table", TABLE + 'exclusive = "yes"'),
    ("table", TABLE + 'rolls_up_into = "positions"'),
    ("table", TABLE + 'derived = "code"'),
    ("table", 'kind = "snapshot"\nkey = []\nmerge = "row"'),
    ("feed", NAV + 'date_format = "MM/DD/YYYY"'),
    ("feed", NAV + 'delimiter = "comma"'),
    ("feed", NAV + "section = 0"),
    ("feed", NAV + 'unpivot = { keep = "day" }'),
    ("feed", PUBLISH + 'units = ["units"]'),
    ("feed", PUBLISH + 'each = "class"'),
    ("model", 'fields.quantity = "quantity"'),
    ("model", MODEL + 'fields.where = "quantity > 0"'),
    ("model", MODEL + 'fields.a = { type = "text" }'),
    ("model", MODEL + 'lookups.s.table = "securities"'),
    ("model", MODEL + 'since = "31/01/2024"'),
    ("model", MODEL + 'currencies = "EUR, GBP"'),
    ("model", MODEL + 'key = "security_id"'),
    ("model", MODEL + 'reclass = { key = "security_id", attributes = "side", amounts = "quantity" }'),
    ("model", QUERY + 'from = "positions"'),
    ("model", QUERY + 'period = "year_to_date"'),
    ("model", QUERY + 'inputs.b = { from = "nav", period = "year_to_date", at = "previous" }'),
    ("model", QUERY + 'inputs.b = { from = "nav", period = "year_to_date", max_age_days = 1 }'),
    ("pack", 'title = "No sections"'),
    ("pack", 'color = "red"\n' + SECTION),
    ("pack", SECTION + "formats.units = 2"),
    ("eagleml", "tags.F16 = 16"),
    ("eagleml", 'warehouseNAV.net_assets = "total"'),
    ("eagleml", RECORD + "once = true"),
]

# Each has an unknown key or value, to which the parser answers with all those that it knows.
UNKNOWN = [
    ("ruleoff", "approval = { commands = [], zzzz = 1 }"),
    ("ruleoff", 'approval.commands = ["zzzz"]'),
    ("ruleoff", "zzzz = 1"),
    *[
        ("ruleoff", f"{at}.zzzz = 1")
        for at in ["fx", "returns", "frtb", "store", "serve", "jobs.a", "roles.a", "publish.a"]
    ],
    *[
        ("ruleoff", f'{at} = "zzzz"')
        for at in ["returns.flows", "frtb.day_count", "frtb.interpolation", "frtb.rules", "roles.a.commands"]
    ],
    ("ruleoff", JOB + 'on = "zzzz"'),
    ("ruleoff", 'sources.trades = [{ source = "A", zzzz = 1 }]'),
    ("model", 'calculation = "zzzz"'),
    ("table", "zzzz = 1"),
    *[("table", SIGN + f"{at} = 1") for at in ["zzzz", "quantity_only.zzzz"]],
    ("table", 'kind = "zzzz"'),
    ("table", TABLE + 'merge = "zzzz"'),
    ("table", TABLE + 'columns.a = "zzzz"'),
    ("table", TABLE + "columns.a.zzzz = 1"),
    ("table", TABLE + 'columns.a = { type = "text", case = "zzzz" }'),
    *[("feed", NAV + f"{at} = 1") for at in ["zzzz", "unpivot.zzzz"]],
    *[("feed", NAV + f'{at} = "zzzz"') for at in ["mode", "duplicates", "unresolved", "format", "floats"]],
    *[("feed", PUBLISH + f'{at} = "zzzz"') for at in ["mode", "duplicates", "unresolved"]],
    *[("model", MODEL + f"{at} = 1") for at in ["zzzz", "lookups.a.zzzz", "fields.a.zzzz", "checks.a.zzzz"]],
    *[("model", MODEL + f'{at} = "zzzz"') for at in ["dates", "period", "scope", "checks.a.blocks"]],
    ("model", MODEL + 'fields.a = { expr = 1, type = "zzzz" }'),
    ("model", MODEL + 'period = "year_to_date"\nreclass.zzzz = 1'),
    ("pack", "zzzz = 1\n" + SECTION),
    *[("pack", SECTION + f'{at} = "zzzz"') for at in ["zzzz", "chart", "rows", "width"]],
    *[("model", QUERY + f'inputs.held.{at} = "zzzz"') for at in ["zzzz", "at", "period"]],
    *[("eagleml", RECORD + f'{at} = "zzzz"') for at in ["mode", "duplicates", "unresolved"]],
]


def errors(kind, document):
    """JSON has no dates, so editors validate them as text."""
    return list(Draft7Validator(SCHEMAS[kind]).iter_errors(json.loads(json.dumps(document, default=str))))


def check(project, kind, text, valid):
    project.write(FILES[kind], text + "\n")
    return project.run("check", code=0 if valid else 2).stderr


def parser_choices(project, kind, text):
    complaint = check(project, kind, text, valid=False)
    hint = re.search(r"choose from (.*)", complaint)
    assert hint, complaint
    return set(hint[1].split(", "))


def parts(schema):
    """A schema and all those within it, but for the conditions that tie one key to another."""
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("definitions", {}).values(), *schema.get("anyOf", [])]
    for part in [*inner, schema.get("items"), schema.get("additionalProperties")]:
        if isinstance(part, dict):
            yield from parts(part)


def refusing_part(kind, text):
    """The object with fixed keys, or the enum, that refuses `zzzz`."""
    found = errors(kind, tomllib.loads(text))
    while found:
        error = found.pop()
        found.extend(error.context)
        is_key = error.validator == "additionalProperties" and "zzzz" in error.instance
        if is_key or (error.validator == "enum" and error.instance == "zzzz"):
            return error.schema
    pytest.fail(f"{kind}.json does not refuse zzzz in {text}")


@pytest.mark.parametrize("kind", FILES)
def test_a_schema_is_valid_and_describes_every_key(kind):
    Draft7Validator.check_schema(SCHEMAS[kind])
    for part in parts(SCHEMAS[kind]):
        for key, value in part.get("properties", {}).items():
            assert value.get("description"), key


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: str(path.relative_to(ROOT)))
def test_built_in_files_and_templates_validate(path):
    kind = path.stem if path.name in FILES.values() else path.parent.name.removesuffix("s")
    document = tomllib.loads(path.read_text(encoding="utf-8"))
    if path.parent == CRATE / "tables":
        # Only built-in tables may have these.
        for key in ["derived", "money_in", "made_by_feed", "calculated", "comes_in_parts"]:
            document.pop(key, None)
    assert not errors(kind, document)


def test_there_are_shipped_files_to_validate():
    assert {"tables", "feeds", "models", "starter"} <= {path.parent.name for path in SHIPPED}


def test_a_file_that_extends_a_built_in_table_needs_no_kind_or_key(project):
    text = 'max_age_days = 3\ncolumns.yield = "double"\n'
    project.write("tables/prices.toml", text)
    project.run("check")
    assert not errors("table", tomllib.loads(text))


@pytest.mark.parametrize(("kind", "text"), ACCEPTED)
def test_schema_and_parser_accept_every_form(project, kind, text):
    check(project, kind, text, valid=True)
    assert not errors(kind, tomllib.loads(text))


@pytest.mark.parametrize(("kind", "text"), REFUSED)
def test_schema_and_parser_refuse_a_slip(project, kind, text):
    assert FILES[kind] in check(project, kind, text, valid=False)
    assert errors(kind, tomllib.loads(text))


@pytest.mark.parametrize(("kind", "text"), UNKNOWN)
def test_schema_and_parser_offer_the_same_choices(project, kind, text):
    part = refusing_part(kind, text)
    assert set(part.get("enum") or part["properties"]) == parser_choices(project, kind, text)


@pytest.mark.parametrize(("kind", "text"), [("feed", PUBLISH), ("eagleml", RECORD)])
def test_a_publishing_section_has_the_parsers_keys_beside_its_columns(project, kind, text):
    [section] = [part for part in parts(SCHEMAS[kind]) if "negated" in part.get("properties", {})]
    own = tomllib.loads((CRATE / "tables/nav.toml").read_text())["columns"]
    columns = {*own, "entity_id", "effective_date", "source", "procedure_mode"}
    assert set(section["properties"]) == parser_choices(project, kind, text + "zzzz = 1") - columns


def test_the_decimal_marks_are_those_that_the_parser_names(project):
    named = re.search(r"no decimal mark: (.*)", check(project, "feed", NAV + 'decimal = "zzzz"', valid=False))[1]
    assert set(SCHEMAS["feed"]["properties"]["decimal"]["enum"]) == {*re.findall(r"`(.+?)`", named), ".", ","}


@pytest.mark.parametrize("kind", FILES)
def test_every_list_of_choices_is_compared_with_the_parser(kind):
    compared = [refusing_part(kind, text) for of, text in UNKNOWN if of == kind]
    compared.append(SCHEMAS["feed"]["properties"]["decimal"])
    for part in parts(SCHEMAS[kind]):
        if "enum" in part or part.get("additionalProperties") is False:
            assert any(part is other for other in compared), part
