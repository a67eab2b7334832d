"""What one cell says: a number, a text, a code or a device id, however people and spreadsheets spell it."""

import hashlib
import math
import re
import unicodedata
from functools import lru_cache
from typing import Any

from roadwatch.readers.spreadsheet import FORMULA_STARTS
from roadwatch.telemetry.units import unit_named

MAX_TEXT = 200
MAX_ID = 64

_NO_NUMBER = frozenset({"", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none"})
_TRUTHS = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[,. '])\d{3}((?P=mark)\d{3})*(?P<fraction>(?!(?P=mark))[.,]\d+)?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[+-]?\d+([.,])\d+")
_IN_BRACKETS = re.compile(r"\(\d[\d.,]*\)")
_WITH_UNIT = re.compile(r"(.*\d) ?([^\d\s].*)")
_INVISIBLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff\ufeff]+")
_ID = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_ID}}}")
_ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d\d")


class UnreadableError(ValueError):
    """A cell that says nothing we can use. The message continues a sentence that starts with the cell."""


class AmbiguousError(UnreadableError):
    """A number such as 1,234, which has two meanings."""


def shown(cell: Any) -> str:
    """A cell as it may appear in a message: short, and with nothing that a terminal would act on."""
    text = "a list or object" if isinstance(cell, list | dict) else repr(cell)
    return text if len(text) <= 60 else f"{text[:57]}..."


def tidy(text: str) -> str:
    return _INVISIBLE.sub(" ", unicodedata.normalize("NFC", text)).strip()


def name_key(name: str) -> str:
    """Names match whatever their case, and whether words are joined by a space, a hyphen or an underscore."""
    return _name_key(name[:MAX_TEXT])


@lru_cache(maxsize=1024)
def _name_key(name: str) -> str:
    return re.sub(r"[ _-]+", "_", tidy(unicodedata.normalize("NFKC", name)).casefold())


def read_text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return tidy(cell[1:] if cell[:1] == "'" and cell.startswith(FORMULA_STARTS, 1) else cell) or None
    if isinstance(cell, list | dict):
        raise UnreadableError("is not a single value")
    if cell is None or cell != cell:
        return None
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def read_number(cell: Any, decimal: str | None = None, unit: str | None = None, truth: float | None = None) -> float:
    """NaN for a blank. `decimal` settles 1,234 and 1.234; the cell may end in `unit`; `truth` is what yes means."""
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
    if _EITHER_WAY.fullmatch(text):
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
    """The mark that the cells show beyond doubt, as 12,5 does and 1,250 does not."""
    texts = {cell.strip() for cell in cells if isinstance(cell, str)}
    marks = {found[1] for text in texts if (found := _FRACTION.fullmatch(text)) and not _EITHER_WAY.fullmatch(text)}
    return marks.pop() if len(marks) == 1 else None


def code_key(cell: Any) -> str | float | None:
    """One key for 3, "3" and "3.0", and one for "Freezing rain" and "freezing_rain"."""
    text = read_text(cell)
    if text is None:
        return None
    number = text.replace(",", ".")
    return float(number) if len(text) < 16 and _PLAIN.fullmatch(number) else name_key(text)


def device_id(cell: Any) -> str | None:
    """An id that is fit for a topic. One that had to change ends in a hash of the original, so no two merge."""
    if isinstance(cell, str) and _ID.fullmatch(cell):
        return cell
    text = read_text(cell)
    if text is None or _ID.fullmatch(text):
        return text
    if re.fullmatch(r"[0-9]{1,15}\.0", text):  # a column of ids that passed through floating point
        return text[:-2]
    if _ROUNDED_ID.fullmatch(text):
        raise UnreadableError("is an id that a spreadsheet has rounded: export that column as text")
    letters = unicodedata.normalize("NFKD", text[:MAX_TEXT]).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", letters).strip("-")[: MAX_ID - 11] or "id"
    return f"{stem}-{hashlib.blake2s(text.encode(), digest_size=5).hexdigest()}"
