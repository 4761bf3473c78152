"""Python's values as the words of a command, and as the parameters of a query."""

from __future__ import annotations

import math
import numbers
import os
import sys
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timezone
from decimal import Decimal
from typing import Any

from ._errors import UsageError

# It starts the command, as a job does for each step. `-m ruleoff` would take a folder of that name for the package.
PROGRAM = (sys.executable, [os.path.join(os.path.dirname(os.path.abspath(__file__)), "__main__.py")])

_DAYS = {"date", "from_", "to", "through", "before", "at", "effective_date"}


def word(value: object, name: str = "") -> str:
    if isinstance(value, datetime):
        # pandas has no dates, only midnights.
        return (value.date() if name in _DAYS and value.time() == time() else value).isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, (str, date, numbers.Number)):
        return str(value)
    raise UsageError(f"{value!r} is no text, number, date or path")


def flags(keywords: Mapping[str, Any]) -> list[str]:
    """`as_is=True` is `--as-is`, and a list gives its flag once for each item."""
    words = []
    for name, value in keywords.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if value is None or isinstance(value, bool):
            words += [flag] if value else []
        elif isinstance(value, Mapping):
            words += [f"{flag}={column}={word(constant, column)}" for column, constant in value.items()]
        elif isinstance(value, str) or not isinstance(value, Iterable):
            words.append(f"{flag}={word(value, name)}")
        elif not (items := [word(item, name) for item in value]):
            # Without the flag, the command would act on all of them.
            raise UsageError(f"`{name}` is empty", "name at least one, or leave it out")
        else:
            words += [flag, *items] if name == "between" else [f"{flag}={item}" for item in items]
    return words


def parameter(value: Any) -> Any:
    """The name of its SQL type and its text, or a list of those."""
    if isinstance(value, (list, tuple, set, frozenset)):
        return [parameter(item) for item in value]
    if value is None or isinstance(value, (float, Decimal)) and math.isnan(value):
        return "null", ""
    if isinstance(value, bool):
        return "boolean", str(value)
    if isinstance(value, numbers.Integral) and abs(int(value)) < 1 << 63:
        return "bigint", str(value)
    if isinstance(value, (numbers.Real, Decimal)):
        return "decimal", str(value)
    if isinstance(value, datetime):
        return "timestamp", str(value.astimezone(timezone.utc).replace(tzinfo=None) if value.tzinfo else value)
    if isinstance(value, (date, str)):
        return "date" if isinstance(value, date) else "text", str(value)
    raise UsageError(f"a parameter cannot be {type(value).__name__}", "give text, a number, a date, None or a list")
