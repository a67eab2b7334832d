"""Tables of cells as a file or message holds them, before any map gives them a meaning."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadwatch.readers.cells.lists import EVERY, Selector, items_in, selector_in
from roadwatch.readers.cells.parsing import code_key, decimal_mark, name_key, read_number, shown
from roadwatch.telemetry.errors import InputError, UnreadableError
from roadwatch.telemetry.readings import Column, Floats, Texts
from roadwatch.telemetry.text import read_text

Indices = NDArray[np.intp]

MAX_ITEMS = 100  # of a JSON list, that a path can reach

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEETS_24_00 = (timedelta(days=1), datetime(1900, 1, 1))  # noqa: DTZ001
_NOTHING = type(None)
_NO_ROWS: Indices = np.empty(0, dtype=np.intp)


class Parsed(NamedTuple):
    """A column's values, the rows that could not be read, and a function that gives such a row's error."""

    values: Column
    bad_rows: Indices = _NO_ROWS
    fault: Callable[[int], UnreadableError] = lambda _: UnreadableError()


class Cells:
    """One column. `numbers` and `instants` are fast paths: they return None unless `parse` would give the same."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = values
        self._types = set(map(type, values))

    def tolist(self) -> Sequence[Any]:
        return self._values

    def __getitem__(self, rows: int | slice) -> Any:
        return self._values[rows]

    def take(self, rows: Indices) -> "Cells":
        return Cells([self._values[row] for row in rows.tolist()])

    def numbers(self, decimal: str | None) -> Floats | None:
        try:
            return np.array(self._values, dtype=np.float64) if self._types <= {float, int, _NOTHING} else None
        except OverflowError:
            return None

    def instants(self, formats: list[str]) -> tuple[Floats, bool] | None:
        """Epoch seconds, and whether they are local times that still need their zone."""
        if formats or self._types != {str} or min(map(len, self._values)) < len("2024-01-01T00Z"):
            return None
        try:
            seconds = [(time - EPOCH).total_seconds() for time in map(datetime.fromisoformat, self._values)]
        except (TypeError, ValueError):
            return None
        return np.array(seconds), False

    def joined(self, others: Sequence["Cells"]) -> "Cells":
        """Join this column and others with spaces, for a time that is spread over several."""
        parts = [cells.parse(_time_part, object).values.tolist() for cells in (self, *others)]
        return Cells([" ".join(row) if all(row) else None for row in zip(*parts, strict=True)])

    def distinct(self) -> tuple[Sequence[Any], Indices]:
        """The different cells, and each row's place among them."""
        # True equals 1, and lists have no hash, so only a column of one simple type can be deduplicated.
        if not any(self._types <= {kind, _NOTHING} for kind in (str, int, bool)):
            return self._values, np.arange(len(self._values))
        places = {value: place for place, value in enumerate(dict.fromkeys(self._values))}
        return list(places), np.fromiter(map(places.__getitem__, self._values), np.intp, len(self._values))

    def parse(self, read: Callable[[Any], Any], dtype: Any) -> Parsed:
        """Call `read` once for each different cell. Equal texts then share one object."""
        cells, places = self.distinct()
        values, faults = [], {}
        for place, cell in enumerate(cells):
            try:
                values.append(read(cell))
            except UnreadableError as fault:
                values.append(None if dtype is object else math.nan)
                faults[place] = type(fault)(f"{shown(cell)} {fault}")
        column = np.array(values, dtype=dtype)[places]
        if not faults:
            return Parsed(column)
        return Parsed(column, np.flatnonzero(np.isin(places, list(faults))), lambda row: faults[int(places[row])])


def _time_part(cell: Any) -> str | None:
    """A spreadsheet gives a date as its midnight, and an export may write hour 7 as 7.0."""
    text = read_text(cell)
    if cell in _SPREADSHEETS_24_00:
        return "24:00:00"
    if isinstance(cell, datetime):
        return text and text.removesuffix(" 00:00:00")
    return text and (text if ":" in text else text.removesuffix(".0"))


@dataclass(eq=False)
class Table:
    """Named columns. Names match whatever their case and spacing."""

    source: str
    names: list[str]
    lines: Sequence[int]  # of each row in its file
    column_at: Callable[[int], Cells]
    units: dict[str, str] = field(default_factory=dict)  # as a row below the header states them
    skipped: list[tuple[int, str]] = field(default_factory=list)  # line and cause, of rows that are not in the table
    decimal: str | None = None
    notes: dict[str, list[int]] = field(default_factory=dict)  # for the user, each with the lines that it is about
    needs_no_map: bool = False  # NMEA and GPX fix their own names, units and zone
    sheet: str | None = None  # where a workbook has several

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: Any) -> bool:
        return name_key(name) in self._places

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(name_key(name), []).append(place)
        return places

    def where(self, row: int) -> str:
        return f"{self.source}, line {self.lines[row]}"

    def require_all_rows_valid(self) -> None:
        """Raise an InputError for the first row that was left out, in a table where every row matters."""
        if self.skipped:
            line, cause = self.skipped[0]
            raise InputError(f"{self.source}, line {line}: {cause}")

    def cells(self, name: str) -> Cells:
        places = self._places.get(name_key(name))
        if not places:
            raise InputError(f"{self.source}: no column {name!r}; it has {', '.join(map(shown, self.names[:60]))}")
        first, *others = map(self.column_at, [place for place in places if self.names[place] == name] or places)
        if any(other.tolist() != first.tolist() for other in others):
            raise InputError(f"{self.source}: two columns are named {name!r}: rename one")
        return first

    def texts(self, name: str, read: Callable[[Any], str | None] = read_text) -> Texts:
        """Normalised text, with None for a blank. An unreadable cell is an InputError."""
        return self.valid_values(name, self.cells(name).parse(read, object))

    def numbers(self, name: str) -> Floats:
        """NaN for a blank; any other cell that is no number is an InputError."""
        cells = self.cells(name)
        decimal = self.decimal or self.evident_decimal(self.names)
        if (plain := cells.numbers(decimal)) is not None:
            return plain
        return self.valid_values(name, cells.parse(lambda cell: read_number(cell, decimal, "%", 1), float))

    def evident_decimal(self, names: list[str]) -> str | None:
        """The decimal mark, if the first rows of these columns leave no doubt."""
        places = [place for name in names for place in self._places.get(name_key(name), [])]
        return decimal_mark([cell for place in places for cell in self.column_at(place)[:100]])

    def unread(self, used: set[str]) -> list[str]:
        return [name for name in self.names if name and name_key(name) not in used]

    def valid_values(self, name: str, parsed: Parsed) -> Column:
        """The parsed values, or an InputError for the first cell that could not be read."""
        if len(parsed.bad_rows):
            row = parsed.bad_rows[0]
            raise InputError(f"{self.where(row)}: {name} {parsed.fault(row)}")
        return parsed.values


def table_of_rows(source: str, names: list[str], rows: dict[int, list[Any]], **details: Any) -> Table:
    """`rows` holds each row by its line number."""
    return Table(source, names, list(rows), lambda place: Cells([row[place] for row in rows.values()]), **details)


class ObjectTable(Table):
    """JSON objects as a table. A name with dots is a path: `position.speed`, `values[id=3].value`, `axes.0`."""

    def __init__(self, source: str, lines: Sequence[int], rows: Sequence[dict[str, Any]], **details: Any) -> None:
        names = sorted(name for name in set().union(*rows) if isinstance(name, str))
        super().__init__(source, names, lines, lambda place: Cells([row.get(names[place]) for row in rows]), **details)
        self.rows = rows
        self._inner: dict[str, ObjectTable] = {}
        self._items: dict[tuple[str, str], ItemTable] = {}

    def __contains__(self, name: str) -> bool:
        if selector := self._selector(name):
            return selector.list in self and any(value is not None for value in self._values(name))
        outer, dot, rest = name.partition(".")
        return super().__contains__(name) or bool(dot and super().__contains__(outer) and rest in self.inside(outer))

    def inside(self, name: str) -> "ObjectTable":
        if name not in self._inner:
            self._inner[name] = ObjectTable(self.source, self.lines, [_members(value) for value in self._values(name)])
        return self._inner[name]

    def items(self, path: str, key: str) -> "ItemTable":
        """The items of the lists at `path`, whose member `key` is their id."""
        if (path, key) not in self._items:
            self._items[path, key] = ItemTable(self, path, key)
        return self._items[path, key]

    def cells(self, name: str) -> Cells:
        return Cells(self._values(name))

    def _selector(self, name: str) -> Selector | None:
        return selector_in(name) if "=" in name and name_key(name) not in self._places else None

    def _values(self, name: str) -> list[Any]:
        if selector := self._selector(name):
            return self.items(selector.list, selector.key).selected(selector.id, selector.rest)
        spellings = [self.names[place] for place in self._places.get(name_key(name), [])]
        if len(spellings) > 1:  # the exact spelling wins, then the first in the row
            keys = [name if name in row else next((key for key in row if key in spellings), name) for row in self.rows]
            values = list(map(dict.get, self.rows, keys))
        else:
            values = list(map(dict.get, self.rows, repeat(spellings[0]))) if spellings else [None] * len(self)
        outer, dot, rest = name.partition(".")
        if not dot:
            return values
        nested = self.inside(outer)._values(rest)
        return [inner if v is None else v for v, inner in zip(values, nested, strict=True)] if spellings else nested

    def evident_decimal(self, names: list[str]) -> None:
        """Always None: how one message is read must not depend on the others in its batch."""

    def unread(self, used: set[str]) -> list[str]:
        return super().unread(used | {re.split(r"[.\[]", name)[0] for name in used})


class ItemTable(Table):
    """A row for each item of a list. `values[id=*].value` is the item's, and any other column its owner's."""

    def __init__(self, owner: ObjectTable, path: str, key: str) -> None:
        lists = [items_in(value) for value in owner.cells(path).tolist()]
        self.owners: Indices = np.repeat(np.arange(len(owner)), np.fromiter(map(len, lists), np.intp))
        lines = [owner.lines[row] for row in self.owners.tolist()]
        self.members = ObjectTable(owner.source, lines, [item for items in lists for item in items])
        super().__init__(owner.source, self.members.names, lines, self.members.column_at)
        self._owner, self._path, self._key = owner, path, key

    def __contains__(self, name: str) -> bool:
        member = self._member(name)
        return member in self.members if member else name in self._owner

    def cells(self, name: str) -> Cells:
        if member := self._member(name):
            return self.members.cells(member)
        return self._owner.cells(name).take(self.owners)

    def _member(self, name: str) -> str | None:
        selector = selector_in(name)
        return selector.rest if selector and selector[:3] == (self._path, self._key, EVERY) else None

    @cached_property
    def _ids(self) -> Column:
        return self.members.cells(self._key).parse(code_key, object).values

    def selected(self, id: str, member: str) -> list[Any]:
        """For each owner, the member of its item with this id. If several differ, a list, which is no single value."""
        places = np.arange(len(self)) if id == EVERY else np.flatnonzero(self._ids == code_key(id))
        items = [self.members.rows[place] for place in places.tolist()]
        found = ObjectTable(self.source, range(len(items)), items).cells(member).tolist() if member else items
        values: list[Any] = [None] * len(self._owner)
        for row, value in zip(self.owners[places].tolist(), found, strict=True):
            if value is not None:
                values[row] = value if values[row] in (None, value) else [value]
        return values


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {str(place): item for place, item in enumerate(value[:MAX_ITEMS])} if isinstance(value, list) else {}
