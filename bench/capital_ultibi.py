"""ultibi's side of capital.py, which runs it in ultibi's own environment. It prints the charges and their cost as JSON.

The book is held in memory and prepared once. Each risk class has a request of its own, which takes half as long as one
request for all classes. It is spared the totals, which only add these charges up.
"""

import json
import os
import sys
import time
from importlib import import_module
from resource import RUSAGE_SELF, getrusage

CLASSES = {
    "GIRR": "GIRR",
    "CSR non-Sec": "CSR nonSec",
    "CSR Sec CTP": "CSR Sec CTP",
    "CSR Sec non-CTP": "CSR Sec nonCTP",
    "Equity": "EQ",
    "Commodity": "Commodity",
    "FX": "FX",
}
SCENARIOS = ["Low", "Medium", "High"]
MEASURES = {
    (ours, measure): f"{theirs} {measure.title()}Charge"
    for ours, theirs in CLASSES.items()
    for measure in ["delta", "vega", "curvature"]
}
# In per cent, between each sector of credit and the later ones (MAR21.57).
SECTORS = [
    [75, 10, 20, 25, 20, 15, 10],
    [5, 15, 20, 15, 10, 10],
    [5, 15, 20, 5, 20],
    [20, 25, 5, 5],
    [25, 5, 15],
    [5, 20],
    [5],
]


def credit_gamma(b: int, c: int) -> float:
    if b == c or 16 in (b, c):
        return 0
    if max(b, c) > 16:
        return 0.75 if min(b, c) > 16 else 0.45
    first, second = sorted([(b - 1) % 8, (c - 1) % 8])
    return (1 if first == second else SECTORS[first][second - first - 1] / 100) * (1 if (b > 8) == (c > 8) else 0.5)


def parameters() -> dict[str, str]:
    """ultibi's own correlations between the buckets of credit are not the standard's, so it is given those."""
    given = {"jurisdiction": "BCBS", "reporting_ccy": "USD", "apply_fx_curv_div": "false"}
    for name, count in [("csr_nonsec", 18), ("csr_ctp", 16)]:
        for measure, power in [("delta", 1), ("vega", 1), ("curv", 2)]:
            medium = [credit_gamma(b + 1, c + 1) ** power for b in range(count) for c in range(count)]
            low, high = [max(2 * x - 1, 0.75 * x) for x in medium], [min(1.25 * x, 1) for x in medium]
            for scenario, data in {"low": low, "medium": medium, "high": high}.items():
                given[f"{name}_{measure}_gamma_{scenario}"] = json.dumps({"v": 1, "dim": [count, count], "data": data})
    return given


def main(path: str) -> None:
    # With exactly two threads its FX delta fails, on an array that is not contiguous.
    if os.cpu_count() == 2:
        os.environ.setdefault("POLARS_MAX_THREADS", "3")
    pl, ultibi = import_module("polars"), import_module("ultibi")
    start = time.perf_counter()
    with open(path) as lines:
        header = next(lines).strip().split(",")
    types = {name: pl.Float64 if name.startswith(("Sensitivity", "PnL")) else pl.String for name in header}
    # It needs the columns of the default risk charge and of the EU's rules, even where they are empty.
    unused = ["COB", "MaturityDate", "CreditQuality", "BucketCRR2"]
    book = pl.read_csv(path, schema=types).with_columns(
        *(pl.lit(None, pl.String).alias(name) for name in unused),
        FxCurvDivEligibility=False,
        Tranche=pl.col("RiskFactorType"),
        Bank=pl.lit("ALL"),
    )
    dataset = ultibi.FRTBDataSet.from_frame(book)
    del book
    dataset.prepare()
    prepared = time.perf_counter()
    charges, given = [], parameters()
    for group in ["Desk", "Bank"]:
        for risk_class in CLASSES:
            names = {key: name for key, name in MEASURES.items() if key[0] == risk_class}
            measures = [[f"{name} {scenario}", "scalar"] for name in names.values() for scenario in SCENARIOS]
            charges += [
                [row[group], *key, [row[f"{name} {scenario}"] or 0 for scenario in SCENARIOS]]
                for row in dataset.compute({"measures": measures, "groupby": [group], "calc_params": given}).to_dicts()
                for key, name in names.items()
            ]
    computed = time.perf_counter()
    cost = {"prepare": prepared - start, "compute": computed - prepared, "peak": getrusage(RUSAGE_SELF).ru_maxrss}
    json.dump({"charges": charges, **cost}, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
