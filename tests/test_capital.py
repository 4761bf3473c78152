"""FRTB capital of random books, beside a calculator that goes through every pair of risk factors."""

import csv
import io
import random
from collections import defaultdict
from dataclasses import asdict
from datetime import date, timedelta
from functools import cache

import pytest

import naive_capital as naive
from conftest import Project
from naive_capital import CREDIT, CTP, NON_CTP, NON_SEC, Settings

DATE = date(2025, 3, 31)
DESKS = ["Credit", "Macro", "Small", "Hedged"]
CLASSES = ["GIRR", *CREDIT, "Equity", "Commodity", "FX"]
CURRENCIES = ["USD", "EUR", "GBP", "DKK", "PLN", "CHF"]
TENORS = [0.1, 0.25, 0.5, 0.75, 1, 2, 3, 4.2, 5, 7, 10, 12.5, 15, 20, 30, 40]
KEYS = {
    "frtb_capital": ["desk", "risk_class", "measure"],
    "frtb_buckets": ["desk", "risk_class", "measure", "bucket"],
    "frtb_allocation": ["desk", "trade_id"],
}
SHARES = ["sbm", "drc", "rrao", "capital"]
CASES = {
    "basel": Settings(),
    "girr_sqrt2": Settings("PLN", girr_sqrt2=True),
    "fx_sqrt2": Settings(fx_sqrt2=True),
    "covered_bonds": Settings(covered_bonds=True),
    "eu": Settings("EUR", "eu", girr_sqrt2=True, fx_sqrt2=True),
    "uk": Settings("GBP", "uk", girr_sqrt2=True, fx_sqrt2=True, covered_bonds=True),
}


class Book:
    """Random rows for each kind of file. There are few names, so that trades meet on their risk factors."""

    def __init__(self, case):
        self.settings, self.rng = CASES[case], random.Random(case)
        self.files, self.desks = defaultdict(list), {}
        own = self.settings.currency
        self.foreign = [currency for currency in CURRENCIES if currency != own]
        self.paid_in = [own, *self.foreign[:2]]
        for currency in self.paid_in[1:]:
            self.add("fx", BaseCurrency=currency, CounterCurrency=own, Rate=self.rng.randint(5000, 15000) / 10000)
        for desk in DESKS:
            self.add("books", Name=desk, Parent="", FRTBDesk="Y")
            self.add("books", Name=f"{desk} book", Parent=desk, FRTBDesk="N")
        self.add("books", Name="Loose book", Parent="", FRTBDesk="N")
        for desk, trades in [("Credit", 130), ("Macro", 130), ("Small", 6), (None, 30)]:
            for _ in range(trades):
                self.random_trade(desk)
        self.hedges()

    def add(self, file, **cells):
        self.files[file].append({"AsOfDate": str(DATE), **cells})

    def amount(self, size=100_000):
        return round(self.rng.uniform(-size, size), 2)

    def trade(self, desk):
        trade = f"T{len(self.desks)}"
        self.desks[trade] = desk
        value = {"PresentValue": self.amount(5000), "PVCcy": self.rng.choice(self.paid_in)}
        book = f"{desk} book" if desk else self.rng.choice(["Loose book", ""])
        self.add("trades", TradeId=trade, Book=book, **value)
        return {"TradeId": trade}

    def random_trade(self, desk):
        rng, trade = self.rng, self.trade(desk)
        for risk_class in rng.sample(CLASSES, rng.choice([1, 1, 2])):
            described = trade | self.underlying(risk_class)
            for measure, chance in [(self.delta, 0.85), (self.vega, 0.4), (self.curvature, 0.5)]:
                if rng.random() < chance:
                    measure(described)
        if rng.random() < 0.5:
            self.default(trade)
        if rng.random() < 0.1:
            flags = {"ExoticUnderlying": rng.choice("YN"), "OtherResidualRiskType": rng.choice("YYN")}
            self.add("rrao", **trade, **flags, Notional=self.amount(1e6), NotionalCcy=rng.choice(self.paid_in))

    def underlying(self, risk_class, bucket=None, number=None):
        rng, rules, described = self.rng, self.settings.rules, {"RiskClass": risk_class}
        if risk_class == "GIRR":
            return described | {"GIRRCcy": rng.choice(CURRENCIES)}
        if risk_class == "FX":
            return described | {"Underlying": rng.choice(self.foreign), "FxCounterCcy": self.settings.currency}
        last = len(naive.WEIGHTS[risk_class]) + 2 * (rules == "eu" and risk_class in (NON_SEC, CTP))
        shift = 2 * (rules == "eu")
        # The buckets with rules of their own are drawn more often.
        special = {NON_SEC: [8 + shift, 8 + shift, 16 + shift], CTP: [last], NON_CTP: [25], "Equity": [11]}
        bucket = str(bucket or rng.choice(special.get(risk_class, [3]) if rng.random() < 0.3 else range(1, last + 1)))
        number = rng.randrange(4) if number is None else number
        if (risk_class, bucket) == ("Commodity", "3") and rules != "basel":
            bucket = ["3a", "3b"][number % 2]
        if risk_class == NON_SEC:
            ratings = ["CQS1", "CQS2"] if rules == "eu" else ["AA-", "A+", "AAA", "BBB"]
            described["CSRRating"] = ratings[number % len(ratings)]
        return described | {"Underlying": f"{risk_class} {bucket} name {number}", "Bucket": bucket}

    def curves(self, described, count):
        """Some of the risk factors of an underlying's delta."""
        risk_class = described["RiskClass"]
        if risk_class == "GIRR":
            types = ["Yield", "Yield", "Yield", "Inflation", "Inflation", "Basis", "Basis"]
            name = described["GIRRCcy"]
            choices = [{"Underlying": f"{name} curve {n}", "Type": kind} for n, kind in enumerate(types)]
        elif risk_class == "Commodity":
            choices = [{"CommodityLocation": place} for place in ["Rotterdam", "Houston", "Singapore"]]
        else:
            types = {"Equity": ["Spot", "Repo"], "FX": [""]}.get(risk_class, ["Bond", "CDS"])
            choices = [{"Type": kind} for kind in types]
        return [described | choice for choice in self.rng.sample(choices, min(count, len(choices)))]

    def delta(self, described):
        rng, risk_class = self.rng, described["RiskClass"]
        for curve in self.curves(described, rng.randint(1, 4 if risk_class == "GIRR" else 2)):
            has_tenors = risk_class in naive.VERTICES and curve.get("Type") not in ["Inflation", "Basis"]
            tenors, currency = [0, *TENORS] if risk_class == "Commodity" else TENORS, rng.choice(self.paid_in)
            for tenor in rng.choices(tenors if has_tenors else [""], k=rng.randint(1, 3)):
                self.add("delta", **curve, SensitivityDates=tenor, DeltaSensitivities=self.amount(), DeltaCcy=currency)

    def vega(self, described):
        rng, currency = self.rng, self.rng.choice(self.paid_in)
        if described["RiskClass"] == "GIRR":
            [described] = self.curves(described, 1)
        if described["RiskClass"] == "FX":
            described = described | dict(
                zip(["Underlying", "FxCounterCcy"], rng.sample(CURRENCIES[:4], 2), strict=True)
            )
        for option in rng.sample(TENORS[1:12], rng.randint(1, 3)):
            underlying = rng.choice(TENORS[1:12]) if described.get("Type") == "Yield" else ""
            tenors = {"OptionMaturity": option, "UnderlyingMaturity": underlying}
            self.add("vega", **described, **tenors, VegaSensitivities=self.amount(10_000), VegaCcy=currency)

    def curvature(self, described):
        rng, factors = self.rng, [{}]
        if described["RiskClass"] == "GIRR":
            name = described["GIRRCcy"]
            factors = [{"Underlying": f"{name} curve {n}", "Type": "Yield"} for n in range(rng.choice([1, 1, 2]))]
        for factor in factors:
            weights = rng.choice([[], [], [0.001, 0.9], [0.001, 0.02, 0.3, 0.9]])
            cells = {"RiskWeight": ";".join(map(str, weights)), "PV Applied": rng.choice("YYN")}
            for column in ["Shift_Up_PV", "Shift_Down_PV"]:
                cells[column] = ";".join(str(self.amount(10_000)) for _ in weights or [None])
            self.add("curvature", **described, **factor, **cells, CurvatureCcy=rng.choice(self.paid_in))

    def default(self, trade):
        rng, number = self.rng, self.rng.randrange(9)
        ratings = list(naive.STEPS if self.settings.rules == "eu" else naive.RATINGS)
        rated = {"Rating": ratings[number % len(ratings)]}
        tranche = {"Tranche": f"Tranche {number % 3}", "RiskWeight": [1, 0.36, 0.012][number % 3]}
        category = rng.choice(["Corporates", "Corporates", "Sovereigns", "Local governments"])
        pool, index = rng.choice(["1", "2", "7"]), rng.choice(["CDX.NA.IG", "iTraxx Europe", "CDX.NA.HY"])
        non_sec = {"RiskClass": "DRC non-Sec", "ObligorId": f"{category} {number}", "ObligorCategory": category}
        non_ctp = {"RiskClass": "DRC Sec non-CTP", "ObligorId": f"Pool {pool}.{number // 6}", "Bucket": pool}
        ctp = {"RiskClass": "DRC Sec CTP", "ObligorId": f"{index} {number // 3}", "Bucket": index}
        described = rng.choice([non_sec | rated] * 2 + [non_ctp | tranche, ctp | (tranche if number % 3 else rated)])
        for days in rng.sample([20, 91, 92, 200, 365, 2000], rng.randint(1, 2)):
            # Longs outweigh shorts, or the floor of correlation trading would hide most of its charge.
            notional = round(self.amount() + 20_000, 2)
            sized = {"Notional": notional, "MarketValue": round(notional * rng.uniform(0.5, 1.2), 2)}
            cells = rng.choice([sized, {"GrossJTD": notional}]) | {"Direction": "long" if notional > 0 else "short"}
            if "ObligorCategory" in described:
                cells["Seniority"] = rng.choice(list(naive.LGD))
            self.add("drc", **trade, **described, **cells, Maturity=str(DATE + timedelta(days)), Ccy=self.paid_in[1])

    def hedges(self):
        """Many long names in one bucket, and as many short ones in a bucket that moves with it, need the fallback.

        They are large, so that the whole entity needs it too.
        """
        own = self.settings.currency

        def size(sign, weight):
            return round(sign * self.rng.uniform(0.8, 1.2) * 200_000 / weight, 2)

        for number in range(6):
            for sign, bucket, currency in [(1, "1", "USD"), (-1, "2", "GBP")]:
                for risk_class in [NON_SEC, CTP]:
                    described = self.trade("Hedged") | self.underlying(risk_class, bucket, number)
                    delta = size(sign, naive.delta_weight(self.settings, risk_class, bucket))
                    amounts = {"SensitivityDates": self.rng.choice(TENORS), "DeltaSensitivities": delta}
                    self.add("delta", **described, **amounts, Type="CDS", DeltaCcy=own)
                    self.add("vega", **described, OptionMaturity=1, VegaSensitivities=size(sign, 1), VegaCcy=own)
                basis = {"RiskClass": "GIRR", "GIRRCcy": currency, "Underlying": f"{currency} basis {number}"}
                amounts = {"DeltaSensitivities": size(sign, 0.016), "DeltaCcy": own}
                self.add("delta", **self.trade("Hedged"), **basis, **amounts, Type="Basis")

    def build(self, folder, *words, shuffled=False):
        """Each table's rows by their keys, with the cells as Ruleoff prints them."""
        project = Project(folder)
        project.run("init")
        lines = [f"{name} = {value!r}" for name, value in asdict(self.settings).items()]
        project.append(
            "ruleoff.toml", "\n[frtb]\n" + "\n".join(lines).replace("True", "true").replace("False", "false")
        )
        for name, rows in self.files.items():
            text = io.StringIO()
            writer = csv.DictWriter(text, sorted({column for row in rows for column in row}))
            writer.writeheader()
            writer.writerows(random.Random(0).sample(rows, len(rows)) if shuffled else rows)
            project.write(f"in/{name}.csv", text.getvalue())
        project.run("model", "add", *KEYS)
        project.run("load", "--feed", "frtb", "in")
        project.run("build", *words)
        tables = {}
        for table, keys in KEYS.items():
            printed = project.run("sql", f"select * from mart.{table}", "--format", "csv", "--verbatim").stdout
            rows = list(csv.DictReader(io.StringIO(printed)))
            columns = ["low", "medium", "high", "sum_low", "sum_medium", "sum_high", *SHARES]
            tables[table] = {tuple(row[k] for k in keys): {c: row[c] for c in columns if row.get(c)} for row in rows}
            assert len(tables[table]) == len(rows), f"{table} has a key twice"
        return tables


class Case:
    """A book, with what the calculator makes of it."""

    def __init__(self, name):
        self.name, self.book = name, Book(name)
        amounts, desks = naive.amounts(self.book.settings, self.book.files), self.book.desks
        self.amounts = {desk: [a for a in amounts if desks[a.trade] == desk] for desk in DESKS} | {"ALL": amounts}
        self.capital = {desk: naive.capital(self.book.settings, own) for desk, own in self.amounts.items()}

    def slope(self, desk, trade, step=1e-5):
        """How fast each part of a desk's capital grows with the size of one trade."""
        up, down = (
            naive.capital(
                self.book.settings,
                [a._replace(value=a.value * scale) if a.trade == trade else a for a in self.amounts[desk]],
            ).parts()
            for scale in [1 + step, 1 - step]
        )
        return {part: (up[part] - down[part]) / (2 * step) for part in SHARES}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Gives a case and Ruleoff's tables for it, which are built only once."""

    @cache
    def build(name):
        case = Case(name)
        return case, case.book.build(tmp_path_factory.mktemp(name))

    return build


def cells(rows):
    """By their keys and columns, in any case."""
    return {
        " | ".join([*key, column]).lower(): float(cell) for key, row in rows.items() for column, cell in row.items()
    }


@pytest.mark.parametrize("name", CASES)
def test_the_books_reach_every_charge_and_the_fallback(name):
    capital = Case(name).capital
    assert len(capital["ALL"].charges) == 7 * 3 + 3 + 1 + 1
    for desk in ["Hedged", "ALL"]:
        fallbacks = {(risk_class, measure) for risk_class, measure, _ in capital[desk].fallbacks}
        assert fallbacks >= {("GIRR", "delta"), (NON_SEC, "delta"), (NON_SEC, "vega"), (CTP, "delta")}


@pytest.mark.parametrize("name", CASES)
def test_charges_and_buckets_are_the_calculators(built, name):
    case, tables = built(name)
    for table, part in [("frtb_buckets", "buckets"), ("frtb_capital", "charges")]:
        rows = {(desk, *key): row for desk, own in case.capital.items() for key, row in getattr(own, part).items()}
        ours, expected = cells(tables[table]), cells(rows)
        assert not ours.keys() ^ expected.keys()
        assert ours == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_the_trades_shares_add_up_to_their_desks_capital(built, name):
    case, tables = built(name)
    sums = {desk: dict.fromkeys(SHARES, 0) for desk in case.capital}
    for (desk, trade), row in tables["frtb_allocation"].items():
        shares = {part: float(row[part]) for part in SHARES}
        assert desk in ["ALL", case.book.desks[trade]]
        assert shares["capital"] == pytest.approx(shares["sbm"] + shares["drc"] + shares["rrao"], rel=1e-9, abs=1e-9)
        sums[desk] = {part: sums[desk][part] + shares[part] for part in SHARES}
    for desk, capital in case.capital.items():
        assert sums[desk] == pytest.approx(capital.parts(), rel=1e-9, abs=1e-6), desk


@pytest.mark.parametrize("name", ["basel", "eu"])
def test_a_trades_share_is_how_fast_capital_grows_with_it(built, name):
    """Each desk is tried with a trade for each of its charges, and the whole entity with one for each measure."""
    case, tables = built(name)
    for desk in ["Credit", "Hedged", "Small", "ALL"]:
        tried = {(a.risk_class * (desk != "ALL"), a.measure): a.trade for a in case.amounts[desk]}
        for trade in sorted(set(tried.values())):
            shares = {part: float(share) for part, share in tables["frtb_allocation"][desk, trade].items()}
            assert shares == pytest.approx(case.slope(desk, trade), rel=1e-6, abs=1e-3), (desk, trade)


def test_the_order_of_the_rows_changes_no_bit(built, tmp_path):
    case, tables = built("basel")
    assert case.book.build(tmp_path, shuffled=True) == tables


def test_the_number_of_cores_changes_no_bit(built, tmp_path):
    case, tables = built("basel")
    assert case.book.build(tmp_path, "--jobs", "1") == tables
