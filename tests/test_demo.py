"""The demo's net assets, worked out from its input files with fractions and nothing of the engine's."""

import csv
from collections import defaultdict
from fractions import Fraction
from math import floor

from conftest import Project


def read(folder, name):
    """The rows of a table's files, in the order that the demo loads them."""
    paths = [path for part in ["daily", "late", "correction"] for path in sorted((folder / part).glob(f"{name}*.csv"))]
    return [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]


def cents(amount):
    return Fraction(floor(abs(amount) * 100 + Fraction(1, 2)), 100) * (1 if amount >= 0 else -1)


class Market:
    def __init__(self, folder, day):
        self.day = day
        self.securities = read(folder, "securities")
        self.prices = [row for row in read(folder, "prices") if row["effective_date"] <= day]
        rates = [row for row in read(folder, "fx_rates") if row["effective_date"] == day]
        self.dollars = {row["from_currency"]: Fraction(row["rate"]) for row in rates} | {"USD": 1}
        self.dollars["GBp"] = self.dollars["GBP"] / 100

    def security(self, name, day):
        return [row for row in self.securities if row["security_id"] == name and row["effective_date"] <= day][-1]

    def price(self, name):
        quotes = [row for row in self.prices if row["security_id"] == name]
        overrides = [row for row in quotes if row.get("end_date", "") >= self.day]
        quote = (overrides or sorted(quotes, key=lambda row: row["effective_date"]))[-1]
        then, now = (
            Fraction(self.security(name, day)["split_factor"] or 1) for day in [quote["effective_date"], self.day]
        )
        return Fraction(quote["price"]) * then / now, quote["currency"]

    def total_value(self, position):
        security = self.security(position["security_id"], self.day)
        kind, rate = security["asset_class"], self.dollars[security["currency"]]
        quantity = Fraction(position["quantity"]) * (-1 if position["side"] == "S" else 1)
        if kind in ["FX Forward", "Future"]:
            return Fraction(position["market_value"] or 0)
        if kind == "Cash":
            return cents(quantity * rate)
        price, currency = self.price(position["security_id"])
        multiplier = Fraction(security["price_multiplier"] or {"Equity": "1", "Bond": "0.01"}[kind])
        accrued = Fraction(position["accrued_income_local"] or 0)
        return cents(cents(quantity * price * multiplier) * self.dollars[currency]) + cents(accrued * rate)


def test_net_assets_reconcile_to_the_cent(tmp_path):
    story = Project(tmp_path).run("demo")
    demo = Project(tmp_path / "ruleoff-demo")
    folder = demo.folder / "input"
    stated = {(row["entity_id"], row["effective_date"]): row for row in read(folder, "nav")}
    positions = defaultdict(Fraction)
    for position in read(folder, "positions"):
        value = Market(folder, position["effective_date"]).total_value(position)
        for entity in [position["entity_id"], "FAMILY"]:
            positions[entity, position["effective_date"]] += value

    assert len(stated) == 6
    for place, nav in stated.items():
        assert positions[place] + Fraction(nav["other_net_assets"]) == Fraction(nav["net_assets"])
    query = "select entity_id, effective_date, positions, difference from mart.nav_reconciliation"
    reported = [line.split(",") for line in demo.rows(query)]
    assert {(entity, day): Fraction(total) for entity, day, total, _ in reported} == positions
    assert {difference for *_, difference in reported} == {"0.00"}

    for reason in ["`ties`", "`usual_source`", "reject"]:
        assert reason in story.stderr[story.stderr.index("cannot close") :]
    assert demo.rows("select distinct state, closed from system.cells") == ["fresh,true"]
    assert demo.rows("select count(*) from system.commits where command = 'waive' or message like '%as is%'") == ["0"]


def test_a_new_project_names_its_folder_plainly(tmp_path_factory):
    demo, own = Project(tmp_path_factory.mktemp("demo")), Project(tmp_path_factory.mktemp("own"))
    assert "The project is in this folder, and its input in input." in demo.run("demo", "--files-only", ".").stdout
    assert "Started a project in this folder," in own.run("init").stdout
    assert (own.folder / "packs").is_dir()
