"""What a query gives."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Callable

from . import _engine, _html

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


def _moment(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


# By how the name of an Arrow type starts. Values of other types stay text.
_READERS: dict[str, Callable[[str], object]] = {
    "Decimal": Decimal,
    "Int8": int,
    "Int16": int,
    "Int32": int,
    "Int64": int,
    "UInt": int,
    "Float": float,
    "Boolean": "true".__eq__,
    "Date32": date.fromisoformat,
    "Timestamp": _moment,
    "List(Float": json.loads,
}


class Rows:
    """A query's whole result. Any library that reads Arrow streams takes it as it is. Iterating gives tuples."""

    def __init__(self, table: _engine.Table) -> None:
        self._table = table

    @property
    def columns(self) -> list[str]:
        """Their names."""
        return [name for name, _ in self._table.columns()]

    def __len__(self) -> int:
        return len(self._table)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> pyarrow.Table:
        """As a table of PyArrow."""
        import pyarrow

        return pyarrow.table(self._table.with_plain_text())

    def to_polars(self) -> polars.DataFrame:
        """As a frame of Polars. A decimal that needs more than its 38 digits is refused."""
        import polars

        return polars.DataFrame(self._table.with_narrow_decimals())

    def to_pandas(self) -> pandas.DataFrame:
        """As a frame of pandas. Its columns have Arrow's types, so decimals and whole numbers keep every digit."""
        import pandas

        return self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype)

    def to_dicts(self) -> list[dict[str, Any]]:
        """As Python's own values, for which no library is needed."""
        names = self.columns
        return [dict(zip(names, row)) for row in self]

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        columns = []
        for (_, kind), texts in zip(self._table.columns(), self._table.texts(len(self))):
            read = next((read for start, read in _READERS.items() if kind.startswith(start)), str)
            columns.append([None if text is None else read(text) for text in texts])
        return iter(zip(*columns))

    def __repr__(self) -> str:
        columns = zip(self.columns, self._table.texts(_html.ROWS_SHOWN))
        shown = [[repr(text or "")[1:-1] for text in [name, *texts]] for name, texts in columns]
        padded = [[text.ljust(max(map(len, texts))) for text in texts] for texts in shown]
        return "\n".join(
            [*("  ".join(row).rstrip() for row in zip(*padded)), f"[{len(self):,} row{'s' * (len(self) != 1)}]"]
        )

    def _repr_html_(self) -> str:
        return _html.table(self.columns, list(zip(*self._table.texts(_html.ROWS_SHOWN))), len(self))
