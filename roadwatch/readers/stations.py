"""The list of stations, with their names and coordinates."""

import math
from pathlib import Path

from roadwatch.readers.cells.parsing import shown
from roadwatch.readers.cells.table import Table
from roadwatch.readers.column_maps import FieldSource, Map
from roadwatch.readers.tables import read_table
from roadwatch.readers.values import ValueReader
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Column

_USUAL_NAMES = {
    "device": ["device", "station", "station_id", "id"],
    "lat": ["lat", "latitude"],
    "lon": ["lon", "longitude", "long", "lng"],
}


def read_stations(path: Path | str | None, map: Map | None = None) -> dict[str, Station]:
    """The stations by device id. One listed with no coordinates is left out; any other fault is an InputError."""
    if path is None:
        return {}
    map = map or Map()
    table = read_table(path, map, [source.column or "" for source in _sources("lat", map)])
    table.require_all_rows_valid()
    devices, lats, lons = (_column(table, name, map).tolist() for name in _USUAL_NAMES)
    names = table.texts(map.stations.name) if map.stations.name in table else [None] * len(table)
    stations: dict[str, Station] = {}
    for row, (device, name, lat, lon) in enumerate(zip(devices, names, lats, lons, strict=True)):
        if (math.isnan(lat) and math.isnan(lon)) or lat == lon == 0:
            continue
        if device is None:
            raise InputError(f"{table.where(row)}: the station has no id")
        if math.isnan(lat) or math.isnan(lon):
            raise InputError(f"{table.where(row)}: station {device} has only one of its coordinates")
        if not (abs(lat) <= 90 and abs(lon) <= 180):
            raise InputError(f"{table.where(row)}: {lat:g}, {lon:g} is not a latitude and a longitude in degrees")
        if stations.setdefault(device, Station(name or device, lat, lon))[1:] != (lat, lon):
            raise InputError(f"{table.where(row)}: station {device} is listed twice, at different places")
    return stations


def _sources(name: str, map: Map) -> list[FieldSource]:
    """The list's own column if the map names one; else the readings' column, or a usual name."""
    if own := getattr(map.stations, name):
        return [FieldSource(own)]
    return [source for source in map.fields.get(name, []) if source.column] + [
        FieldSource(n) for n in _USUAL_NAMES[name]
    ]


def _column(table: Table, name: str, map: Map) -> Column:
    sources = _sources(name, map)
    source = next((source for source in sources if source.column and source.column in table), None)
    if source is None:
        names = ", ".join(shown(found) for found in table.names[:40])
        raise InputError(f"{table.source}: no column {sources[0].column!r} among {names}: set stations.{name} in a map")
    reader = ValueReader(name, source, map.missing)
    # No coordinate reaches a thousand, so a comma in one is a decimal mark.
    commas = any(isinstance(cell, str) and "," in cell for cell in reader.cells(table).tolist())
    return table.valid_values(name, reader.read(table, "," if commas and not source.pattern else "."))
