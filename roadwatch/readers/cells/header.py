"""Finds a table's header among the titles, notes and units that exports put around it."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

from roadwatch.readers.cells.parsing import name_key, shown
from roadwatch.readers.column_maps import shipped_map_for
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.text import read_text
from roadwatch.telemetry.units import unit_named

MAX_PREAMBLE = 200
MAX_COLUMNS = 5000

Row = Sequence[Any]
_NUMBER_OR_TIME = re.compile(r"[+-]?\d[\d.,:/ TZ+-]*")


class NotARecordingError(InputError):
    """A file of some other kind. In a folder it is passed over, and reported."""


def names_in(row: Row) -> list[str]:
    names = [_text(cell) for cell in row]
    while names and not names[-1]:
        names.pop()
    return names


def is_blank(row: Row) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in row)


def is_header(row: Row, keys: Sequence[str]) -> bool:
    """Whether the row has one of the keys and is mostly words. A note such as `Time, 2024-01-05` is half data."""
    wanted = {name_key(key) for key in keys}
    if not any(isinstance(cell, str) and name_key(cell) in wanted for cell in row):
        return False
    names = [name for name in names_in(row) if name]
    return len(names) > 1 and 2 * _count_data(names) < len(names)


def keyed_header(rows: Sequence[Row], keys: Sequence[str]) -> int | None:
    """The index of the first header. A two-cell note such as `Time, local` yields to a wider header close below."""
    places = [place for place, row in enumerate(rows) if is_header(row, keys)][:2]
    if len(places) == 2 and len(names_in(rows[places[0]])) == 2 < len(names_in(rows[places[1]])):
        return places[1] if places[1] - places[0] < 20 else places[0]
    return places[0] if places else None


def is_data(row: Row) -> bool:
    return _count_data(names_in(row)) >= 2


def likeliest_header(rows: Sequence[Row]) -> int | None:
    """The index of the first row that fills nearly all of the columns, for a table whose names are unknown."""
    named = [names_in(row) for row in rows]
    if len(named) > 1 and named[0][:1] == ["TOA5"] and named[1]:
        return 1
    widths = Counter(len(names) for names in named if names)
    if not widths:
        return None
    width = max(widths, key=lambda width: widths[width] * width)
    filled = [sum(map(bool, names)) for names in named]
    enough = min(max(filled), width if width < 4 else 0.75 * width)
    return next(place for place, count in enumerate(filled) if count >= enough)


def stated_units(names: list[str], row: Row) -> dict[str, str]:
    """The units in a row just below the header, by column. Empty if that row is data."""
    cells = [text.strip("()[]") for text in names_in(row)]
    # Alone, these are as likely to be a sex or a grade.
    known = [cell for cell in cells if unit_named(cell) and cell.lower() not in ("m", "f", "c", "k", "g")]
    if not known or _count_data(cells):
        return {}
    return {name_key(name): cell for name, cell in zip(names, cells, strict=False)}


def is_total(row: Row) -> bool:
    first = next((name for name in names_in(row) if name), "")
    return name_key(first).rstrip(":") in ("total", "totals", "grand_total", "sum")


def is_words_over_numbers(row: Row, below: Row) -> bool:
    """Recognises a row of units that we do not know, such as `years`: every cell is a word above a number."""
    pairs = [(text, _text(cell)) for text, cell in zip(names_in(row), below, strict=False) if text]
    return bool(pairs) and all(
        _NUMBER_OR_TIME.fullmatch(cell) and not _NUMBER_OR_TIME.fullmatch(text) for text, cell in pairs
    )


def no_header_error(
    source: str, keys: Sequence[str], rows: Sequence[Row], paths: Container[str] = ()
) -> NotARecordingError:
    if (place := likeliest_header(rows)) is None:
        return NotARecordingError(f"{source} is empty")
    return unknown_names_error(f"{source}, line {place + 1}: no column {keys[0]!r}", names_in(rows[place]), paths)


def unknown_names_error(fault: str, names: list[str], paths: Container[str] = ()) -> NotARecordingError:
    shipped = shipped_map_for(lambda name: name in names or name in paths)
    advice = f"`--map {shipped}` seems to fit" if shipped else "`roadwatch inspect FILE` drafts one"
    return NotARecordingError(
        f"{fault} among {', '.join(map(shown, names[:40]))}. A map gives foreign names their meaning, and {advice}"
    )


def _text(cell: Any) -> str:
    return "" if isinstance(cell, list | dict) else read_text(cell) or ""


def _count_data(cells: list[str]) -> int:
    return sum(bool(_NUMBER_OR_TIME.fullmatch(cell)) for cell in cells)
