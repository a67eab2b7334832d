"""A file of weather forecasts, with a row for each station, time of issue and hour."""

import logging
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from roadwatch.readers.cells.parsing import name_key, shown
from roadwatch.readers.cells.table import Table
from roadwatch.readers.column_maps import Map
from roadwatch.readers.files import find_files
from roadwatch.readers.formats.registry import tables_in
from roadwatch.readers.times.column import read_times
from roadwatch.readers.values import choice_named
from roadwatch.readers.weather.hours import KIND, NUMBERS, Hours, is_impossible
from roadwatch.telemetry.errors import InputError, UnreadableError
from roadwatch.telemetry.events import WeatherForecast
from roadwatch.telemetry.fields import PRECIPITATION_TYPES
from roadwatch.telemetry.ids import device_id
from roadwatch.telemetry.readings import Column, Floats, is_present
from roadwatch.telemetry.text import read_text
from roadwatch.telemetry.units import CONVERSIONS, unit_named

log = logging.getLogger(__name__)

MAX_ROWS = 20_000_000
_KEYS = ("station", "issued", "time")
_KNOWN = (*_KEYS, *NUMBERS, KIND)


class WeatherTable:
    """The whole file is checked at once. It stays in columns, since as events it would take several times the memory.

    `stations` and `issued` have an item for each forecast, in order of issue.
    """

    def __init__(self, path: Path) -> None:
        self._path, columns = path, _read_columns(path)
        names = sorted(set(columns["station"].tolist()))
        ranks = {name: rank for rank, name in enumerate(names)}
        station = np.fromiter(map(ranks.__getitem__, columns.pop("station")), np.int32)
        order = np.lexsort((columns["time"], station, columns["issued"]))
        for name in columns:
            columns[name] = columns[name][order]
        station, lines, issued, time = station[order], columns.pop("line"), columns.pop("issued"), columns.pop("time")
        is_first = np.append(True, (np.diff(issued) != 0) | (np.diff(station) != 0))
        is_repeat = ~is_first & (np.diff(time, prepend=np.nan) == 0)
        self._refuse_conflicts(columns, np.flatnonzero(is_repeat), lines)
        self._hours = Hours.cleaned(time, columns).rows(~is_repeat if is_repeat.any() else slice(None))
        self._starts = np.flatnonzero(np.append(is_first[~is_repeat], True))
        self.stations: list[str] = [names[rank] for rank in station[is_first].tolist()]
        self.issued: Floats = issued[is_first]

    def forecast(self, index: int, group: str = "") -> WeatherForecast:
        hours = self._hours.rows(slice(self._starts[index], self._starts[index + 1]))
        return hours.as_forecast(group, self.stations[index], self.issued[index])

    def forecasts(self, group: str = "") -> Iterator[WeatherForecast]:
        return (self.forecast(index, group) for index in range(len(self.stations)))

    def warn_of_strangers(self, known: Collection[str]) -> None:
        """A forecast under a mistyped id would otherwise go unused in silence."""
        if strangers := sorted(set(self.stations).difference(known)):
            log.warning("%s has forecasts for unknown stations: %d; first %s", self._path, len(strangers), strangers[0])

    def _refuse_conflicts(self, columns: dict[str, Column], repeats: Column, lines: Column) -> None:
        for name, column in columns.items():
            before, again = column[repeats - 1], column[repeats]
            if len(rows := repeats[(before != again) & (is_present(before) | is_present(again))]):
                raise InputError(
                    f"{self._path}, line {lines[rows[0]]}: line {lines[rows[0] - 1]} has another {name} for the same "
                    "station, issue and time"
                )


def _read_columns(path: Path) -> dict[str, Column]:
    files = find_files(path)
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} files: name one")
    pieces: list[dict[str, Column]] = []
    rows, unread = 0, set()
    for table in tables_in(files[0], Map(), _KEYS):
        table.require_all_rows_valid()
        if (rows := rows + len(table)) > MAX_ROWS:
            raise InputError(f"{path}: a file of weather forecasts may have at most {MAX_ROWS:,} rows")
        if len(table):
            pieces.append(_columns_of(table))
            unread.update(table.unread(set(map(name_key, _KNOWN))))
    if not pieces:
        raise InputError(f"{path}: it has no weather forecasts")
    if unread:
        log.warning("%s: columns not read: %s", path, ", ".join(map(shown, sorted(unread)[:20])))
    sizes, names = [len(piece["time"]) for piece in pieces], dict.fromkeys(name for piece in pieces for name in piece)
    return {
        name: np.concatenate(
            [
                piece.pop(name) if name in piece else np.full(size, None if name == KIND else np.nan)
                for piece, size in zip(pieces, sizes, strict=True)
            ]
        )
        for name in names
    }


def _columns_of(table: Table) -> dict[str, Column]:
    if absent := [name for name in (*_KEYS, "air_temp") if name not in table]:
        raise InputError(f"{table.source}: a weather forecast needs the column {absent[0]!r}")
    columns: dict[str, Column] = {name: read_times(table, name, None) for name in ("issued", "time")}
    columns["station"], columns["line"] = table.texts("station", device_id), np.array(table.lines, np.int32)
    if len(blank := np.flatnonzero(~is_present(columns["station"]) | np.isnan(columns["issued"] + columns["time"]))):
        raise InputError(f"{table.where(blank[0])}: station, issued and time must all be given")
    columns |= {name: _numbers(table, name) for name in NUMBERS if name in table}
    return columns | ({KIND: table.texts(KIND, _kind)} if KIND in table else {})


def _numbers(table: Table, name: str) -> Floats:
    values, field = table.numbers(name), NUMBERS[name]
    # A row below the header may state the units.
    factor, offset = CONVERSIONS[field.unit].get(unit_named(table.units.get(name_key(name), "")) or "", (1, 0))
    values = (values * factor + offset).round(6)
    if len(bad := np.flatnonzero(is_impossible(name, values))):
        limits = f"{field.low:g} to {field.high:g} {field.unit}"
        raise InputError(f"{table.where(bad[0])}: {name} {values[bad[0]]:g} is outside {limits}")
    return values


def _kind(cell: object) -> str | None:
    text = read_text(cell)
    if text is not None and (text := choice_named(KIND, text)) is None:
        raise UnreadableError(f"is not {', '.join(PRECIPITATION_TYPES)}")
    return text
