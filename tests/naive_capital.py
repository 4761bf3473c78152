"""FRTB capital, worked out as the standard writes it: every pair of risk factors, with its own correlation.

It shares no table and no short cut with the engine. `amounts` turns the rows of the files into amounts on risk factors,
and `capital` turns the amounts of one desk into charges. Numbers in brackets are paragraphs of the Basel Framework.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date
from math import exp, sqrt
from typing import NamedTuple

NON_SEC, CTP, NON_CTP = CREDIT = "CSR non-Sec", "CSR Sec CTP", "CSR Sec non-CTP"
SCENARIOS = {"low": lambda x: max(2 * x - 1, 0.75 * x), "medium": lambda x: x, "high": lambda x: min(1.25 * x, 1)}

FIVE = [0.5, 1, 3, 5, 10]
TEN = [0.25, 0.5, 1, 2, 3, 5, 10, 15, 20, 30]
VERTICES = {"GIRR": TEN, "Commodity": [0, *TEN], NON_SEC: FIVE, CTP: FIVE, NON_CTP: FIVE}

# The tables are in per cent, and by Basel's buckets from 1 up.
GIRR_WEIGHTS = dict(zip(TEN, [1.7, 1.7, 1.6, 1.3, 1.2, 1.1, 1.1, 1.1, 1.1, 1.1], strict=True))
SENIOR = [0.9, 1.5, 2, 2, 0.8, 1.2, 1.2, 1.4]
WEIGHTS = {
    NON_SEC: [0.5, 1, 5, 3, 3, 2, 1.5, 2.5, 2, 4, 12, 7, 8.5, 5.5, 5, 12, 1.5, 5],
    CTP: [4, 4, 8, 5, 4, 3, 2, 6, 13, 13, 16, 10, 12, 12, 12, 13],
    NON_CTP: [*(weight * times for times in [1, 1.25, 1.75] for weight in SENIOR), 3.5],
    "Equity": [55, 60, 45, 55, 30, 35, 40, 50, 70, 50, 70, 15, 25],
    "Commodity": [30, 35, 60, 80, 40, 45, 20, 35, 25, 35, 50],
}
NAME_RHO = {
    NON_SEC: [35] * 15 + [None, 80, 80],
    CTP: [35] * 15 + [None],
    NON_CTP: [40] * 24 + [None],
    "Equity": [15, 15, 15, 15, 25, 25, 25, 25, 7.5, 12.5, None, 80, 80],
    "Commodity": [55, 95, 40, 80, 60, 65, 55, 45, 15, 40, 15],
}
TENOR_RHO = {NON_SEC: 65, CTP: 65, NON_CTP: 80, "Commodity": 99}
BASIS_RHO = {NON_SEC: 99.9, CTP: 99, NON_CTP: 99.9, "Equity": 99.9, "Commodity": 99.9}
SECTOR_GAMMA = [
    [100, 75, 10, 20, 25, 20, 15, 10],
    [75, 100, 5, 15, 20, 15, 10, 10],
    [10, 5, 100, 5, 15, 20, 5, 20],
    [20, 15, 5, 100, 20, 25, 5, 5],
    [25, 20, 15, 20, 100, 25, 5, 15],
    [20, 15, 20, 25, 25, 100, 5, 20],
    [15, 10, 5, 5, 5, 5, 100, 5],
    [10, 10, 20, 5, 15, 20, 5, 100],
]
EU_CREDIT_BUCKETS = [1, 1, 2, 3, 4, 5, 6, 7, 8, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18]
LIQUID_RATES = "EUR USD GBP AUD JPY SEK CAD".split()
LIQUID_FX = "USD EUR JPY GBP AUD CAD CHF MXN CNY NZD RUB HKD SGD TRY KRW SEK ZAR INR NOK BRL".split()

RATINGS = {"AAA": 0.5, "AA": 2, "A": 3, "BBB": 6, "BB": 15, "B": 30, "CCC": 50, "Unrated": 15, "Defaulted": 100}
STEPS = {"CQS1": 0.5, "CQS2": 3, "CQS3": 6, "CQS4": 15, "CQS5": 30, "CQS6": 50}
LGD = {"Covered": 25, "Senior": 75, "Non-senior": 100, "Equity": 100}


@dataclass(frozen=True)
class Settings:
    currency: str = "USD"
    rules: str = "basel"
    girr_sqrt2: bool = False
    fx_sqrt2: bool = False
    covered_bonds: bool = False


class Factor(NamedTuple):
    """`kind` is a type of curve, a place of delivery, a side of curvature or a seniority."""

    name: str = ""
    kind: str = ""
    tenor: float | None = None
    underlying_tenor: float | None = None
    drc_weight: float | None = None


class Amount(NamedTuple):
    """In the reporting currency. Delta and vega are weighted, and a jump to default is scaled for its maturity."""

    trade: str
    risk_class: str
    measure: str
    bucket: str
    factor: Factor
    value: float


@dataclass
class Capital:
    """The rows of one desk, and the classes, measures and scenarios in which it needed the fallback."""

    charges: dict = field(default_factory=dict)
    buckets: dict = field(default_factory=dict)
    fallbacks: set = field(default_factory=set)

    def parts(self):
        total = self.charges["ALL", "total"]
        parts = {"sbm": max(total[scenario] for scenario in SCENARIOS), "capital": total["capital"]}
        for kind in ["drc", "rrao"]:
            parts[kind] = sum(row["capital"] for (_, measure), row in self.charges.items() if measure == kind)
        return parts


def basel_bucket(settings, risk_class, bucket):
    number = int(bucket.rstrip("ab"))
    return EU_CREDIT_BUCKETS[number - 1] if settings.rules == "eu" and risk_class in (NON_SEC, CTP) else number


def delta_weight(settings, risk_class, bucket, kind="", tenor=None, rating=""):
    is_eu = settings.rules == "eu"
    if risk_class == "GIRR":
        is_divided = settings.girr_sqrt2 and bucket in [*LIQUID_RATES, settings.currency]
        return (GIRR_WEIGHTS[tenor] if kind == "Yield" else 1.6) / (sqrt(2) if is_divided else 1) / 100
    if risk_class == "FX":
        if is_eu and {bucket, settings.currency} == {"EUR", "DKK"}:
            return 0.0225
        return 0.15 / (sqrt(2) if settings.fx_sqrt2 and {bucket, settings.currency} <= set(LIQUID_FX) else 1)
    of_the_eu = {(NON_SEC, "9"): 0.01, (CTP, "9"): 0.03, ("Commodity", "3a"): 0.4}
    if is_eu and (risk_class, bucket) in of_the_eu:
        return of_the_eu[risk_class, bucket]
    number = basel_bucket(settings, risk_class, bucket)
    if (risk_class, number) == (NON_SEC, 8) and (is_eu or settings.covered_bonds):
        if rating in ["AAA", "AA+", "AA", "AA-", "CQS1"]:
            return 0.015
    return WEIGHTS[risk_class][number - 1] / (10_000 if kind == "Repo" else 100)


def vega_weight(risk_class, bucket):
    days = {"GIRR": 60, "FX": 40, "Equity": 60 if bucket in ["9", "10", "11"] else 20}.get(risk_class, 120)
    return min(0.55 * sqrt(days / 10), 1)


def curvature_weight(settings, risk_class, bucket):
    """The highest weight of the bucket's delta (21.99)."""
    return delta_weight(settings, risk_class, bucket, *(["Yield", 0.25] if risk_class == "GIRR" else []))


def name_rho(settings, risk_class, bucket):
    """None for a bucket of other sectors."""
    if risk_class in ["GIRR", "FX"]:
        return 1
    rho = NAME_RHO[risk_class][basel_bucket(settings, risk_class, bucket) - 1]
    return rho and rho / 100


def decay(speed, t, u):
    return exp(-speed * abs(t - u) / min(t, u))


def girr_rho(measure, k, m):
    kinds = {k.kind, m.kind}
    if measure == "vega":
        if kinds == {"Yield"}:
            return decay(0.01, k.tenor, m.tenor) * decay(0.01, k.underlying_tenor, m.underlying_tenor)
        return decay(0.01, k.tenor, m.tenor) * (1 if len(kinds) == 1 else 0 if "Basis" in kinds else 0.4)
    if kinds == {"Yield"}:
        return max(decay(0.03, k.tenor, m.tenor), 0.4) * (1 if k.name == m.name else 0.999)
    return 0 if "Basis" in kinds else 0.999 if kinds == {"Inflation"} else 0.4


def rho(risk_class, measure, between_names, k, m):
    """Of two different risk factors of one bucket."""
    if risk_class == "GIRR":
        return girr_rho(measure, k, m)
    names = 1 if k.name == m.name else between_names
    if measure == "curvature":
        return names**2
    if measure == "vega":
        return names * decay(0.01, k.tenor, m.tenor)
    tenors = 1 if k.tenor == m.tenor else TENOR_RHO[risk_class] / 100
    return names * tenors * (1 if k.kind == m.kind else BASIS_RHO[risk_class] / 100)


def gamma(settings, risk_class, b, c):
    """Of two different buckets, for delta and vega."""
    if risk_class == "GIRR":
        return 0.8 if settings.rules == "eu" and {b, c} == {"EUR", "DKK"} else 0.5
    if risk_class == "FX":
        return 0.6
    b, c = sorted(basel_bucket(settings, risk_class, bucket) for bucket in [b, c])
    if risk_class == "Commodity":
        return 0 if c == 11 else 0.2
    if risk_class == "Equity":
        return 0 if 11 in (b, c) else 0.15 if c <= 10 else 0.75 if b == 12 else 0.45
    if risk_class == NON_CTP or 16 in (b, c):
        return 0
    grades = 1 if (b <= 8 or b == 17) == (c <= 8 or c == 17) else 0.5
    if c >= 17:
        return (0.75 if b == 17 else 0.45) * (1 if settings.rules == "basel" else grades)
    return SECTOR_GAMMA[(b - 1) % 8][(c - 1) % 8] / 100 * grades


def numbers(cell):
    return [float(entry) for entry in str(cell).split(";")]


def shares(tenor, vertices):
    """How an amount at this tenor is shared between the vertices."""
    tenor = min(max(float(tenor), vertices[0]), vertices[-1])
    below, above = max(v for v in vertices if v <= tenor), min(v for v in vertices if v >= tenor)
    if below == above:
        return {below: 1}
    return {below: (above - tenor) / (above - below), above: (tenor - below) / (above - below)}


def amounts(settings, files):
    """`files` has the rows of each kind of file, under its name. A cell that is left out is empty."""
    files = defaultdict(list, {name: [defaultdict(str, row) for row in rows] for name, rows in files.items()})
    rates = {settings.currency: 1} | {row["BaseCurrency"]: float(row["Rate"]) for row in files["fx"]}
    trades, found = {row["TradeId"]: row for row in files["trades"]}, []

    def sent_bucket(row):
        return row["Bucket"] or row["GIRRCcy"] or row["Underlying"]

    def add(row, measure, factor, value, bucket=None):
        bucket = bucket or sent_bucket(row)
        if settings.rules == "eu" and row["RiskClass"] == "Commodity":
            bucket = bucket.rstrip("ab")
        found.append(Amount(row["TradeId"], row["RiskClass"], measure, bucket, factor, value))

    def curvature_key(row):
        return row["TradeId"], row["RiskClass"], row["GIRRCcy"] or row["Underlying"]

    deltas = defaultdict(float)
    for row in files["delta"]:
        risk_class, kind = row["RiskClass"], row["Type"] or row["CommodityLocation"]
        value = float(row["DeltaSensitivities"]) * rates[row["DeltaCcy"]]
        if kind not in ["Inflation", "Basis", "Repo"]:
            deltas[curvature_key(row)] += value
        tenors = shares(row["SensitivityDates"], VERTICES[risk_class]) if row["SensitivityDates"] != "" else {None: 1}
        for tenor, share in tenors.items():
            weight = delta_weight(settings, risk_class, sent_bucket(row), kind, tenor, row["CSRRating"])
            add(row, "delta", Factor(row["Underlying"], kind, tenor), weight * share * value)

    for row in files["vega"]:
        risk_class = row["RiskClass"]
        value = float(row["VegaSensitivities"]) * rates[row["VegaCcy"]] * vega_weight(risk_class, row["Bucket"])
        pair = "/".join(sorted([row["Underlying"], row["FxCounterCcy"]])) if risk_class == "FX" else None
        name, kind = ("", row["Type"]) if risk_class == "GIRR" else (pair or row["Underlying"], "")
        underlying = shares(row["UnderlyingMaturity"], FIVE) if row["UnderlyingMaturity"] else {None: 1}
        for tenor, share in shares(row["OptionMaturity"], FIVE).items():
            for underlying_tenor, part in underlying.items():
                add(row, "vega", Factor(name, kind, tenor, underlying_tenor), share * part * value, pair)

    for row in files["curvature"]:
        weight, trade = curvature_weight(settings, row["RiskClass"], sent_bucket(row)), trades.get(row["TradeId"])
        base = float(trade["PresentValue"]) * rates[trade["PVCcy"]] if row["PV Applied"] == "N" else 0
        # A trade may have rows for several curves of one currency, and its delta comes off only once.
        key = curvature_key(row)
        delta = deltas.pop(key, 0)
        for side, column, sign in [("up", "Shift_Up_PV", 1), ("down", "Shift_Down_PV", -1)]:
            weights = numbers(row["RiskWeight"] or weight)
            values = dict(zip(weights, numbers(row[column]), strict=True))
            shifted = sum(values[sent] * share for sent, share in shares(weight, sorted(weights)).items())
            change = shifted * rates[row["CurvatureCcy"]] - base
            add(row, "curvature", Factor(key[2], side), -(change - sign * weight * delta))

    for row in files["drc"]:
        if row["GrossJTD"] != "":
            jump = float(row["GrossJTD"])
        elif row["RiskClass"] == "DRC non-Sec":
            notional = float(row["Notional"])
            jump = LGD[row["Seniority"]] / 100 * notional + float(row["MarketValue"]) - notional
            jump = max(jump, 0) if notional > 0 else min(jump, 0)
        else:
            jump = float(row["MarketValue"])
        years = (date.fromisoformat(row["Maturity"]) - date.fromisoformat(row["AsOfDate"])).days / 365
        weight = float(row["RiskWeight"]) if row["RiskWeight"] != "" else (RATINGS | STEPS)[row["Rating"]] / 100
        factor = Factor(f"{row['ObligorId']} {row['Tranche']}", row["Seniority"], drc_weight=weight)
        value = jump * rates[row["Ccy"]] * min(max(years, 0.25), 1)
        add(row, "drc", factor, value, row["Bucket"] or row["ObligorCategory"])

    for row in files["rrao"]:
        if "Y" in [row["ExoticUnderlying"], row["OtherResidualRiskType"]]:
            bucket, weight = ("exotic", 0.01) if row["ExoticUnderlying"] == "Y" else ("other", 0.001)
            value = weight * abs(float(row["Notional"])) * rates[row["NotionalCcy"]]
            found.append(Amount(row["TradeId"], "RRAO", "rrao", bucket, Factor(), value))
    return found


def cross_terms(values, correlation, is_curvature):
    """The sum over all ordered pairs. In curvature a pair of two negative values counts for nothing."""
    return sum(
        correlation(k, m) * x * y
        for k, x in values.items()
        for m, y in values.items()
        if k != m and not (is_curvature and x < 0 and y < 0)
    )


def within(settings, risk_class, measure, bucket, nets, scenario):
    """K_b and S_b (21.4, 21.5)."""
    between_names, is_curvature = name_rho(settings, risk_class, bucket), measure == "curvature"

    def of(values):
        own = [max(x, 0) if is_curvature else abs(x) for x in values.values()]
        if between_names is None:
            return sum(own), sum(values.values())
        cross = cross_terms(values, lambda k, m: scenario(rho(risk_class, measure, between_names, k, m)), is_curvature)
        return sqrt(max(0, sum(x * x for x in own) + cross)), sum(values.values())

    if is_curvature:
        # The larger K_b wins, and on a tie the larger sum.
        return max(of({k: x for k, x in nets.items() if k.kind == side}) for side in ["down", "up"])
    return of(nets)


def sensitivities_charge(settings, risk_class, measure, buckets, result):
    charges, power = {}, 2 if measure == "curvature" else 1
    for name, scenario in SCENARIOS.items():
        k, s = {}, {}
        for bucket, nets in buckets.items():
            k[bucket], s[bucket] = within(settings, risk_class, measure, bucket, nets, scenario)
        outside = "25" if risk_class == NON_CTP else None
        squares = sum(k[bucket] ** 2 for bucket in buckets if bucket != outside)

        def correlation(b, c, scenario=scenario):
            return scenario(gamma(settings, risk_class, b, c) ** power)

        total = squares + cross_terms(s, correlation, measure == "curvature")
        if total < 0 and measure != "curvature":
            result.fallbacks.add((risk_class, measure, name))
            s = {bucket: max(min(s[bucket], k[bucket]), -k[bucket]) for bucket in buckets}
            total = squares + cross_terms(s, correlation, False)
        charges[name] = sqrt(max(0, total)) + k.get(outside, 0)
        for bucket in buckets:
            row = result.buckets.setdefault((risk_class, measure, bucket), {})
            row |= {name: k[bucket], f"sum_{name}": s[bucket]}
    return charges | {"capital": max(charges.values())}


def longs_and_shorts(nets):
    """Each obligor's or tranche's weight, net long and net short. A short offsets no long of a lower rank (22.19)."""
    found = []
    for name, weight in dict.fromkeys((factor.name, factor.drc_weight) for factor in nets):
        ranks = [nets.get(Factor(name, rank, drc_weight=weight), 0) for rank in [*LGD, ""]]
        long = short = 0
        for downwards, upwards in zip(ranks, reversed(ranks), strict=True):
            long, short = max(long + downwards, 0), min(short + upwards, 0)
        found.append((weight, long, -short))
    return found


def default_charge(risk_class, buckets, result):
    netted, is_ctp = {bucket: longs_and_shorts(nets) for bucket, nets in buckets.items()}, risk_class == "DRC Sec CTP"
    total = 0
    for bucket, own in netted.items():
        hedged = [each for others in netted.values() for each in others] if is_ctp else own
        longs, shorts = sum(long for _, long, _ in hedged), sum(short for _, _, short in hedged)
        ratio = longs / (longs + shorts) if longs else 0
        charge = sum(weight * (long - ratio * short) for weight, long, short in own)
        result.buckets[risk_class, "drc", bucket] = {"capital": charge}
        total += max(charge, 0) + (0.5 * min(charge, 0) if is_ctp else 0)
    return max(total, 0)


def capital(settings, amounts):
    nets, result = defaultdict(lambda: defaultdict(lambda: defaultdict(float))), Capital()
    for amount in amounts:
        nets[amount.risk_class, amount.measure][amount.bucket][amount.factor] += amount.value
    sums, beyond_sbm = dict.fromkeys(SCENARIOS, 0), 0
    for (risk_class, measure), buckets in nets.items():
        if measure == "drc":
            row = {"capital": default_charge(risk_class, buckets, result)}
        elif measure == "rrao":
            result.buckets |= {("RRAO", "rrao", bucket): {"capital": net[Factor()]} for bucket, net in buckets.items()}
            row = {"capital": sum(net[Factor()] for net in buckets.values())}
        else:
            row = sensitivities_charge(settings, risk_class, measure, buckets, result)
        result.charges[risk_class, measure] = row
        sums = {name: so_far + row.get(name, 0) for name, so_far in sums.items()}
        beyond_sbm += row["capital"] if measure in ["drc", "rrao"] else 0
    result.charges["ALL", "total"] = sums | {"capital": max(sums.values()) + beyond_sbm}
    return result
