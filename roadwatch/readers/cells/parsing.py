"""Parses one cell as a number, a code or a column name, however people and spreadsheets spell it."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import Any

from roadwatch.telemetry.errors import UnreadableError
from roadwatch.telemetry.text import MAX_TEXT, read_text, tidy
from roadwatch.telemetry.units import unit_named

_NO_NUMBER = frozenset({"", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none"})
_TRUTHS = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[,. '])\d{3}((?P=mark)\d{3})*(?P<fraction>(?!(?P=mark))[.,]\d+)?")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[+-]?\d+([.,])\d+")
_IN_BRACKETS = re.compile(r"\(\d[\d.,]*\)")
_WITH_UNIT = re.compile(r"(.*\d) ?([^\d\s].*)")


class AmbiguousError(UnreadableError):
    """A number such as 1,234, which has two meanings."""


def shown(cell: Any) -> str:
    """A cell as it may appear in a message: short, and with nothing that a terminal would act on."""
    text = "a list or object" if isinstance(cell, list | dict) else repr(cell)
    return text if len(text) <= 60 else f"{text[:57]}..."


def name_key(name: str) -> str:
    """Names match whatever their case, and whether words are joined by a space, a hyphen or an underscore."""
    return _name_key(name[:MAX_TEXT])


@lru_cache(maxsize=1024)
def _name_key(name: str) -> str:
    return re.sub(r"[ _-]+", "_", tidy(unicodedata.normalize("NFKC", name)).casefold())


def read_number(cell: Any, decimal: str | None = None, unit: str | None = None, truth: float | None = None) -> float:
    """Read a number, or NaN for a blank.

    `decimal` is the decimal mark, which settles 1,234 and 1.234. The cell may end in `unit`. If `truth` is given, it is
    the value of "yes", "true" and "on".

    >>> read_number("1.234,5"), read_number("−3 °C", unit="C")
    (1234.5, -3.0)
    """
    if isinstance(cell, float):
        return cell
    if isinstance(cell, str) and decimal != "," and len(cell) < 30 and _PLAIN.fullmatch(cell):
        return float(cell)
    if isinstance(cell, int) and not isinstance(cell, bool):
        return float(cell) if abs(cell) < 1e300 else math.inf
    text = unicodedata.normalize("NFKC", read_text(cell) or "").lower().replace("−", "-")
    if text in _NO_NUMBER:
        return math.nan
    if truth and text in _TRUTHS:
        return truth * _TRUTHS[text]
    if len(text) > MAX_TEXT:
        raise UnreadableError("is not a number")
    if unit and (suffixed := _WITH_UNIT.fullmatch(text)) and unit_named(suffixed[2]) == unit:
        text = suffixed[1]
    if _IN_BRACKETS.fullmatch(text):
        raise AmbiguousError("may be negative or merely doubtful: write negative numbers with a minus")
    if text.endswith("-"):
        text = f"-{text[:-1]}"
    if _AMBIGUOUS.fullmatch(text):
        if "," in text and decimal is None:
            raise AmbiguousError('has a comma for decimals or for thousands: set decimal = "," or "." in a map')
        if (decimal or ".") not in text:
            text = re.sub("[.,]", "", text)
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["mark"], "")
    text = text.replace(",", ".")
    if not _PLAIN.fullmatch(text):
        raise UnreadableError("is not a number")
    return float(text)


def decimal_mark(cells: list[Any]) -> str | None:
    """The decimal mark, if the cells show it beyond doubt: 12,5 does, and 1,250 does not."""
    texts = {cell.strip() for cell in cells if isinstance(cell, str)}
    marks = {found[1] for text in texts if (found := _FRACTION.fullmatch(text)) and not _AMBIGUOUS.fullmatch(text)}
    return marks.pop() if len(marks) == 1 else None


def without_zero_fraction(name: str) -> str:
    """An id that passed through a column of floating point numbers: "1.0" is "1"."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", name)


def code_key(cell: Any) -> str | float | None:
    """One key for 3, "3" and "3.0", and one for "Freezing rain" and "freezing_rain"."""
    text = read_text(cell)
    if text is None:
        return None
    number = text.replace(",", ".")
    return float(number) if len(text) < 16 and _PLAIN.fullmatch(number) else name_key(text)
