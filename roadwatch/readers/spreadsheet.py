"""CSV that a spreadsheet can open safely."""

from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: Any) -> Any:
    """Puts an apostrophe before a text that a spreadsheet would run as a formula. Numbers pass unchanged."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell
