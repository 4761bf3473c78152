"""An investment data warehouse and data mart: exact, versioned, and ruled off.

project = ruleoff.init("funds")
project.load(frame, table="positions")
project.build()
project.sql("select * from mart.by_sector where entity_id = $1", ["GROWTH"]).to_polars()
"""

from ._engine import VERSION as __version__
from ._errors import BrokenError, Error, IncompleteError, RefusedError, StaleWarning, TooLargeError, UsageError
from ._project import Project, init, open
from ._report import Report
from ._rows import Rows

__all__ = [
    "BrokenError",
    "Error",
    "IncompleteError",
    "Project",
    "RefusedError",
    "Report",
    "Rows",
    "StaleWarning",
    "TooLargeError",
    "UsageError",
    "__version__",
    "init",
    "open",
]
