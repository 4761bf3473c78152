"""The same mart by hand in DuckDB and in Polars, as a Parquet file for each table and date.

Neither validates, syncs or keeps history, and each is told which dates a change touches. Polars computes in floats.
"""

from abc import ABC, abstractmethod
from datetime import date
from pathlib import Path

import polars as pl

from harness import connect
from workloads import LATE_FUND, LATE_SECURITY, Workload

REFERENCES = ["securities", "prices", "fx_rates"]
EXPOSURE = "select sector, country, rating, sum(value) as value, max(score) as score from {} group by 1, 2, 3"
HISTORY = f"select * from {{}} where entity_id = '{LATE_FUND}'"


class Peer(ABC):
    def __init__(self, workload: Workload, files: Path, folder: Path, dates: list[date]) -> None:
        self.workload, self.files, self.folder, self.dates = workload, files, folder, dates

    def file(self, name: str, day: date | str | None = None) -> Path:
        return self.folder / (f"{name}_{day}.parquet" if day else f"{name}.parquet")

    def step(self, step: str) -> None:
        table, later = self.workload.table, self.dates[len(self.dates) // 2 :]
        if step == "load":
            for name in REFERENCES:
                self.load(self.files / f"input/{name}.csv", self.file(name))
            for day in self.dates:
                self.load(self.files / f"input/{table}_{day}.csv", self.file(table, day))
        elif step == "build":
            for day in self.dates:
                self.build(day, None)
        elif step == "back-fill":
            for day in self.dates:
                self.back_fill(day)
        elif step == "late batch":
            self.load(self.files / f"late/{table}.csv", self.file(table, later[0]), [LATE_FUND])
            self.build(later[0], [LATE_FUND])
        elif step == "late reference":
            self.load(self.files / "late/securities.csv", self.file("securities"), [])
            for day in later:
                if holders := self.holders(day):
                    self.build(day, holders)
        else:
            self.read()

    def holders(self, day: date) -> list[str]:
        held = pl.scan_parquet(self.file(self.workload.table, day)).filter(security_id=LATE_SECURITY)
        return held.select("entity_id").collect().to_series().to_list()

    @abstractmethod
    def load(self, source: Path, target: Path, replacing: list[str] | None = None) -> None:
        """With `replacing`, the stored rows stay, but for those funds'."""

    @abstractmethod
    def build(self, day: date, funds: list[str] | None) -> None:
        """With `funds`, just their rows, which by then have the back-filled field."""

    @abstractmethod
    def back_fill(self, day: date) -> None: ...

    @abstractmethod
    def read(self) -> None: ...


class DuckDB(Peer):
    def __init__(self, workload: Workload, files: Path, folder: Path, dates: list[date]) -> None:
        super().__init__(workload, files, folder, dates)
        self.db = connect(":memory:")

    def write(self, query: str, target: Path, replacing: list[str] | None = None) -> None:
        if replacing is not None:
            others = f"where not list_contains({replacing}, entity_id)" if replacing else ""
            query = f"from '{target}' {others} union all by name {query}"
        self.db.execute(f"copy ({query}) to '{target}'")

    def typed(self, source: Path) -> str:
        exact = {"prices": {"price": "decimal(9, 4)"}, "fx_rates": {"rate": "decimal(8, 6)"}, "securities": {}}
        types = exact.get(source.stem, {"quantity": "decimal(9, 0)"})
        return f"from read_csv('{source}', types = {types})" if types else f"from '{source}'"

    def securities(self, day: date) -> str:
        return f"""(select distinct on (security_id) * exclude (effective_date) from '{self.file("securities")}'
            where effective_date <= '{day}' order by security_id, effective_date desc)"""

    def load(self, source: Path, target: Path, replacing: list[str] | None = None) -> None:
        self.write(self.typed(source), target, replacing)

    def build(self, day: date, funds: list[str] | None) -> None:
        score, chosen = (", score", f"where list_contains({funds}, entity_id)") if funds else ("", "")
        self.db.execute(f"""
            create or replace temp table details as
            with quoted as (
                select * exclude (rate), coalesce(rate, 1)::decimal(8, 6) as rate from {self.securities(day)}
                join (select security_id, price from '{self.file("prices")}' where effective_date = '{day}')
                    using (security_id)
                left join (select from_currency as currency, rate from '{self.file("fx_rates")}'
                    where effective_date = '{day}') using (currency))
            select entity_id, effective_date, {self.workload.sql} {score}
            from '{self.file(self.workload.table, day)}' join quoted using (security_id) {chosen}""")
        self.write("from details", self.file("details", day), funds)
        for name, keys in [("groups", self.workload.group_by), ("summary", ())]:
            columns = ", ".join(["entity_id", "effective_date", *keys])
            totals = f"select {columns}, sum(value) as value, count(*) as lines from details group by all"
            self.write(totals, self.file(name, day), funds)

    def back_fill(self, day: date) -> None:
        details = self.file("details", day)
        self.write(f"select d.*, score from '{details}' d join {self.securities(day)} using (security_id)", details)

    def read(self) -> None:
        for name, query in [("exposure", EXPOSURE), ("history", HISTORY)]:
            self.write(query.format(f"'{self.file('details', '*')}'"), self.file(name))


class Polars(Peer):
    def write(self, rows: pl.DataFrame, target: Path, replacing: list[str] | None = None) -> None:
        if replacing is not None:
            stored = pl.read_parquet(target)
            rows = pl.concat([stored.filter(~pl.col("entity_id").is_in(replacing)) if replacing else stored, rows])
        rows.write_parquet(target, compression="snappy")

    def securities(self, day: date) -> pl.LazyFrame:
        versions = pl.scan_parquet(self.file("securities")).filter(pl.col("effective_date") <= day)
        return versions.sort("effective_date").unique("security_id", keep="last").drop("effective_date")

    def typed(self, source: Path) -> pl.DataFrame:
        return pl.read_csv(source, schema_overrides={"effective_date": pl.Date})

    def load(self, source: Path, target: Path, replacing: list[str] | None = None) -> None:
        self.write(self.typed(source), target, replacing)

    def build(self, day: date, funds: list[str] | None) -> None:
        prices, rates = (pl.scan_parquet(self.file(name)).filter(effective_date=day) for name in REFERENCES[1:])
        quoted = self.securities(day).join(prices.select("security_id", "price"), "security_id")
        quoted = quoted.join(rates.select("rate", currency="from_currency"), "currency", "left")
        quoted = quoted.with_columns(pl.col("rate").fill_null(1))
        base = pl.scan_parquet(self.file(self.workload.table, day))
        base = base.filter(pl.col("entity_id").is_in(funds)) if funds else base
        rows = self.workload.frame(base.join(quoted, "security_id"))
        details = (rows.join(quoted.select("security_id", "score"), "security_id") if funds else rows).collect()
        self.write(details, self.file("details", day), funds)
        for name, keys in [("groups", self.workload.group_by), ("summary", ())]:
            totals = details.group_by("entity_id", "effective_date", *keys).agg(pl.col("value").sum(), lines=pl.len())
            self.write(totals, self.file(name, day), funds)

    def back_fill(self, day: date) -> None:
        scores, details = self.securities(day).select("security_id", "score"), self.file("details", day)
        self.write(pl.scan_parquet(details).join(scores, "security_id").collect(), details)

    def read(self) -> None:
        context = pl.SQLContext(details=pl.scan_parquet(self.file("details", "*")))
        for name, query in [("exposure", EXPOSURE), ("history", HISTORY)]:
            self.write(context.execute(query.format("details"), eager=True), self.file(name))
