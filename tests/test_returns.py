"""Random portfolios, beside perfattr, pyxirr and empyrical."""

import io
import random
from datetime import date, timedelta

import empyrical
import pandas as pd
import perfattr
import pytest
import pyxirr

SECTORS = ["Energy", "Health", "Banks"]
DAYS = [date(2023, 12, 29), *pd.bdate_range("2024-01-01", "2024-01-19").date]
CHANGE = DAYS[7]


def frame(project, query):
    return pd.read_csv(io.StringIO(project.run("sql", query, "--format", "csv").stdout))


def load(project, tables):
    for name, rows in tables.items():
        project.write(f"in/{name}.csv", pd.DataFrame(rows).to_csv(index=False))
    project.run("load", "in")
    project.run("build")


def sector(number, day):
    """The last security moves to another sector."""
    return SECTORS[0] if number == 8 and day >= CHANGE else SECTORS[number % 3]


@pytest.mark.parametrize("seed", range(3))
def test_attribution_and_contribution_are_perfattrs(project, seed):
    """S0 to S2 are always held, S5 is short, and the rest come and go. Each third security is in euros."""
    rng, numbers = random.Random(seed), range(9)
    tables = {name: [] for name in ["prices", "fx_rates", "positions", "trades", "cash"]}
    tables["entities"] = [
        {"entity_id": "F", "entity_type": "fund", "base_currency": "USD", "benchmark_id": "I"},
        {"entity_id": "I", "entity_type": "index", "base_currency": "USD", "benchmark_id": None},
    ]
    currency = ["EUR" if n % 3 == 1 else "USD" for n in numbers]
    tables["securities"] = [
        {"security_id": f"S{n}", "effective_date": day, "instrument": "share", "currency": currency[n]}
        | {"sector": sector(n, day)}
        for n in numbers
        for day in [DAYS[0], CHANGE]
    ]
    sides, before = {"F": [], "I": []}, None
    for place, day in enumerate(DAYS):
        rate, dated = rng.randint(105, 115) / 100, {"effective_date": day}
        tables["fx_rates"].append(dated | {"from_currency": "EUR", "to_currency": "USD", "rate": rate})
        quotes = [rng.randint(95, 105) for _ in numbers]
        tables["prices"] += [dated | {"security_id": f"S{n}", "price": quotes[n]} for n in numbers]
        price = [quote * (rate if currency[n] == "EUR" else 1) for n, quote in enumerate(quotes)]
        held = {
            "F": [
                -rng.randint(1, 50) if n == 5 else rng.randint(100, 200) * (n < 3 or rng.random() < 0.6)
                for n in numbers
            ],
            "I": [rng.randint(100, 200) for _ in numbers],
        }
        for entity, quantities in held.items():
            own = dated | {"entity_id": entity}
            tables["positions"] += [
                own | {"security_id": f"S{n}", "quantity": q} for n, q in enumerate(quantities) if q
            ]
            if before:
                values = [quantity * was for quantity, was in zip(before[0][entity], before[1], strict=True)]
                period = {"from_date": DAYS[place - 1] + timedelta(1), "thru_date": day}
                sides[entity] += [
                    period
                    | {"security": f"S{n}", "identifier": sector(n, day), "weight": value / sum(values)}
                    | {"contribution": value / sum(values) * (price[n] / before[1][n] - 1)}
                    for n, value in enumerate(values)
                ]
        if before:
            own = dated | {"entity_id": "F"}
            bought = {n: held["F"][n] - before[0]["F"][n] for n in numbers if held["F"][n] != before[0]["F"][n]}
            tables["trades"] += [
                own | {"trade_id": f"{day} {n}", "security_id": f"S{n}", "quantity": q, "price": quotes[n]}
                for n, q in bought.items()
            ]
            paid = round(sum(q * price[n] for n, q in bought.items()), 2)
            tables["cash"].append(own | {"transaction_id": day, "cash_type": "transfer", "amount": paid})
        before = held, price
    project.run("model", "add", "ytd_attribution")
    load(project, tables)

    def by_sector(rows):
        sums = pd.DataFrame(rows).groupby(["from_date", "thru_date", "identifier"])[["weight", "contribution"]].sum()
        return sums.assign(**{"return": sums.contribution / sums.weight}).drop(columns="contribution").reset_index()

    prepared = perfattr.prepare_attribution(by_sector(sides["F"]), by_sector(sides["I"]))
    theirs = perfattr.calculate_attribution(prepared.portfolio, prepared.benchmark)
    effects = (
        "select allocation_pct, selection_pct from mart.{} where entity_id = 'F' {} order by effective_date, sector"
    )
    daily, linked = (
        theirs.period_detail.sort_values(["thru_date", "identifier"]),
        theirs.overall_detail.sort_values("identifier"),
    )
    ours = frame(project, effects.format("attribution", ""))
    ours_linked = frame(project, effects.format("ytd_attribution", f"and effective_date = '{DAYS[-1]}'"))
    for effect in ["allocation", "selection"]:
        assert list(ours[f"{effect}_pct"]) == pytest.approx(list(100 * daily[f"{effect}_effect"]), abs=1e-7)
        assert list(ours_linked[f"{effect}_pct"]) == pytest.approx(
            list(100 * linked[f"linked_{effect}_effect"]), abs=1e-7
        )
    parts = frame(project, "select * from mart.contribution where entity_id = 'F' and abs(contribution_pct) > 1e-9")
    assert {(row.effective_date, row.security_id): row.contribution_pct for row in parts.itertuples()} == pytest.approx(
        {
            (str(row["thru_date"]), row["security"]): 100 * row["contribution"]
            for row in sides["F"]
            if row["contribution"]
        },
        abs=1e-7,
    )


@pytest.mark.parametrize("seed", range(3))
def test_risk_is_empyricals_and_the_money_weighted_return_pyxirrs(project, seed):
    rng, ends = random.Random(seed), pd.date_range("2020-12-31", "2023-12-31", freq="ME").date
    values = {entity: [round(rng.uniform(900, 1100), 2) for _ in ends] for entity in "FI"}
    flows = [round(rng.uniform(-40, 40), 2) for _ in ends[1:]]
    paid_on = [end - timedelta(rng.randint(0, 20)) for end in ends[1:]]
    project.run("model", "add", "period_returns", "risk")
    load(
        project,
        {
            "entities": {"entity_id": ["F", "I"], "entity_type": ["fund", "index"], "benchmark_id": ["I", None]},
            "nav": [
                {"entity_id": entity, "effective_date": end, "net_assets": value}
                for entity in values
                for end, value in zip(ends, values[entity], strict=True)
            ],
            "cash": {"entity_id": "F", "effective_date": paid_on, "transaction_id": paid_on}
            | {"cash_type": "transfer", "amount": flows},
        },
    )
    months = zip(ends, ends[1:], values["F"], values["F"][1:], flows, paid_on, strict=False)
    fund = pd.Series(
        (last - first - flow) / (first + flow * ((end - day) / (end - begin)))
        for begin, end, first, last, flow, day in months
    )
    index = pd.Series(values["I"]).pct_change().dropna().reset_index(drop=True)
    own = "entity_id = 'F' and effective_date = '2023-12-31' and period = '3y'"
    [risk] = frame(project, f"select * from mart.risk where {own}").itertuples()
    [linked] = frame(project, f"select * from mart.period_returns where {own}").itertuples()
    rate = pyxirr.xirr([ends[0], *paid_on, ends[-1]], [values["F"][0], *flows, -values["F"][-1]])
    for ours, theirs in [
        (linked.return_pct, empyrical.annual_return(fund, period="monthly")),
        (linked.benchmark_pct, empyrical.annual_return(index, period="monthly")),
        (linked.money_weighted_pct, rate),
        (risk.volatility_pct, empyrical.annual_volatility(fund, period="monthly")),
        (risk.tracking_error_pct, empyrical.annual_volatility(fund - index, period="monthly")),
        (abs(risk.max_drawdown_pct), -empyrical.max_drawdown(fund)),
        (100 * risk.beta, empyrical.beta(fund, index)),
    ]:
        assert ours == pytest.approx(100 * theirs, abs=1e-6)
