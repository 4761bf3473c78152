"""What a command gives."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from . import _html


class Report:
    """What the command prints with `--json`, as `data`. Its parts are items and attributes too: `report.commit_id`."""

    def __init__(self, data: Any, lines: list[str]) -> None:
        self.data, self._lines = data, lines

    def __getitem__(self, key: str | int) -> Any:
        return self.data[key]

    def __getattr__(self, name: str) -> Any:
        data = vars(self).get("data")
        if isinstance(data, dict) and name in data:
            return data[name]
        raise AttributeError(f"the report has no `{name}`; its `data` has all that it says")

    def __dir__(self) -> list[str]:
        return ["data", *(self.data if isinstance(self.data, dict) else [])]

    def __iter__(self) -> Iterator[Any]:
        yield from self.data

    def __len__(self) -> int:
        return len(self.data or ())

    def __repr__(self) -> str:
        return "\n".join(self._lines)

    def _repr_html_(self) -> str:
        """The command line's words. Where those have a table, the records that it is made from."""
        records: Any = (
            (self.data.get("models") or self.data.get("tables")) if isinstance(self.data, dict) else self.data
        )
        if not _are_records(records) or not self._lines or "\n" not in self._lines[0]:
            return _html.paragraph(repr(self))
        rows = [_flat(record) for record in records[: _html.ROWS_SHOWN]]
        names = list(dict.fromkeys(name for row in rows for name in row))
        table = _html.table(names, [map(row.get, names) for row in rows], len(records))
        return table + _html.paragraph("\n".join(self._lines[1:]))


def _are_records(part: Any) -> bool:
    return isinstance(part, list) and len(part) > 0 and isinstance(part[0], dict)


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Without its lists, and with the parts of its parts."""
    flat: dict[str, Any] = {}
    for name, value in record.items():
        flat.update(_flat(value) if isinstance(value, dict) else {} if isinstance(value, list) else {name: value})
    return flat
