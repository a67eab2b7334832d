"""Outside weather forecasts, from a file or from Open-Meteo. Reading blocks, so it is done outside the engine."""

from collections import defaultdict
from pathlib import Path

import msgspec
import numpy as np
import requests

from roadwatch.models.pavement.settings import WeatherSettings
from roadwatch.readers.tables import read_table
from roadwatch.readers.times.column import read_times
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import WeatherForecast, moment
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.lists import Station

PLACES_PER_REQUEST = 50
MAX_ANSWER_BYTES = 5_000_000
TIMEOUT_S = 30
_LIMITS = {"air_temp": (FIELDS["air_temp"].low, FIELDS["air_temp"].high), "cloud_cover": (0.0, 100.0)}


class _Hourly(msgspec.Struct):
    time: list[float]
    temperature_2m: list[float | None]
    cloud_cover: list[float | None]


class _Place(msgspec.Struct):
    hourly: _Hourly


def fetch_weather(
    settings: WeatherSettings, stations: dict[str, Station], now: float, group: str = ""
) -> list[WeatherForecast]:
    """The latest forecast for each station that had been issued by `now`."""
    if settings.file:
        issued = (forecast for forecast in read_weather(settings.file, group) if forecast.issued.timestamp() <= now)
        return list({forecast.station: forecast for forecast in issued}.values())
    if not stations:
        raise InputError("a weather forecast from a server needs the stations' coordinates: give a station list")
    ids = list(stations)
    return [
        WeatherForecast(
            group=group,
            station=station,
            issued=moment(now),
            time=hourly.time,
            air_temp=_in_range("air_temp", hourly.temperature_2m),
            cloud_cover=_in_range("cloud_cover", hourly.cloud_cover),
        )
        for part in (ids[start : start + PLACES_PER_REQUEST] for start in range(0, len(ids), PLACES_PER_REQUEST))
        for station, hourly in zip(part, _request(settings, [stations[station] for station in part]), strict=True)
    ]


def read_weather(path: Path, group: str = "") -> list[WeatherForecast]:
    """From a table of `station`, `issued`, `time`, `air_temp` and, if known, `cloud_cover`; in order of issue."""
    table = read_table(path)
    table.require_all_rows_valid()
    if absent := [name for name in ("station", "issued", "time", "air_temp") if name not in table]:
        raise InputError(f"{table.source}: a weather forecast needs the column {absent[0]!r}")
    values = {name: table.numbers(name) for name in _LIMITS if name in table}
    for name, column in values.items():
        low, high = _LIMITS[name]
        if len(bad := np.flatnonzero((column < low) | (column > high))):
            raise InputError(f"{table.where(bad[0])}: {name} {column[bad[0]]:g} is outside {low:g} to {high:g}")
    issued, time = (read_times(table, name, None) for name in ("issued", "time"))
    rows = defaultdict(list)
    for row, station in enumerate(table.texts("station")):
        if station is None or np.isnan(issued[row] + time[row]):
            raise InputError(f"{table.where(row)}: station, issued and time must all be given")
        rows[float(issued[row]), station].append(row)
    return [
        WeatherForecast(
            group=group,
            station=station,
            issued=moment(at),
            time=time[own].tolist(),
            air_temp=_in_range("air_temp", values["air_temp"][own].tolist()),
            cloud_cover=_in_range("cloud_cover", values["cloud_cover"][own].tolist()) if len(values) > 1 else [],
        )
        for (at, station), own in sorted(rows.items())
    ]


def _in_range(name: str, values: list[float | None]) -> list[float | None]:
    low, high = _LIMITS[name]
    return [value if value is not None and low <= value <= high else None for value in values]


def _request(settings: WeatherSettings, places: list[Station]) -> list[_Hourly]:
    query = {
        "latitude": ",".join(f"{place.lat:.3f}" for place in places),
        "longitude": ",".join(f"{place.lon:.3f}" for place in places),
        "hourly": "temperature_2m,cloud_cover",
        "timeformat": "unixtime",
        "forecast_days": "3",
        "apikey": settings.api_key.get_secret_value() if settings.api_key else None,
    }
    server = f"the weather server {settings.url and settings.url.host}"
    try:
        with requests.get(str(settings.url), query, timeout=TIMEOUT_S, stream=True, allow_redirects=False) as answer:
            if answer.status_code != 200:
                raise RoadwatchError(f"{server} answered {answer.status_code} {answer.reason}")
            body = bytearray()
            for piece in answer.iter_content(65536):
                body += piece
                if len(body) > MAX_ANSWER_BYTES:
                    raise RoadwatchError(f"{server} sent more than {MAX_ANSWER_BYTES:,} bytes")
        found = msgspec.json.decode(body, type=_Place | list[_Place])
    except requests.RequestException as error:
        # The error's own text has the URL, and with it the key.
        raise RoadwatchError(f"{server} could not be reached: {type(error).__name__}") from None
    except msgspec.DecodeError as error:
        raise RoadwatchError(f"{server} did not answer as Open-Meteo does: {error}") from None
    hours = [place.hourly for place in (found if isinstance(found, list) else [found])]
    if len(hours) != len(places) or any(not len(h.time) == len(h.temperature_2m) == len(h.cloud_cover) for h in hours):
        raise RoadwatchError(f"{server} did not answer for every station and hour")
    return hours
