"""Text on its way in and out: normalised, counted in messages, and escaped for spreadsheets."""

import re
import unicodedata
from typing import Any

from roadwatch.telemetry.errors import UnreadableError
from roadwatch.telemetry.units import DAY_S, HOUR_S

MAX_TEXT = 200
_INVISIBLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff]+")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_text(cell: Any) -> Any:
    """Puts an apostrophe before a text that a spreadsheet would run as a formula. Numbers pass unchanged."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def tidy(text: str) -> str:
    """Normalise Unicode, and collapse white space and control characters to single spaces."""
    return _INVISIBLE.sub(" ", unicodedata.normalize("NFC", text)).strip()


def read_text(cell: Any) -> str | None:
    """A cell as tidy text, or None for a blank. This undoes `as_text`."""
    if isinstance(cell, str):
        return tidy(cell[1:] if cell[:1] == "'" and cell.startswith(FORMULA_STARTS, 1) else cell) or None
    if isinstance(cell, list | dict):
        raise UnreadableError("is not a single value")
    if cell is None or cell != cell:
        return None
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 0):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / HOUR_S:.0f} h" if seconds < 2 * DAY_S else f"{seconds / DAY_S:,.0f} days"
