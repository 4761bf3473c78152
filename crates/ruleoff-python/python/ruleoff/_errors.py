"""The exceptions, and the warning."""

from __future__ import annotations

import warnings

from ._report import Report


class Error(Exception):
    """Any error of Ruleoff's. `hint` says what mends it, where that is known."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message, self.hint = message, hint

    def __str__(self) -> str:
        return self.message + (f"\nhint: {self.hint}" if self.hint else "")


class UsageError(Error):
    """The call, its SQL or a file of the project is wrong."""


class RefusedError(Error):
    """The call was understood, and was refused or could not be carried out."""


class IncompleteError(RefusedError):
    """Rows were rejected, cells failed or the like. What could be done was done, and `report` has both."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.args, self.report = (message, report), report


class TooLargeError(Error):
    """The work is past one of the limits."""


class BrokenError(Error):
    """The fault is not the caller's: the store cannot be reached, say, or is damaged."""


class StaleWarning(UserWarning):
    """A result rests on cells that are stale, failed or missing."""


# By default Python tells of a warning once for each line, so the second fund of a loop would pass for fresh.
warnings.filterwarnings("always", category=StaleWarning, append=True)
