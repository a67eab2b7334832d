"""Writes stored readings, forecasts, alerts and trips as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime
from functools import lru_cache
from itertools import count, repeat
from typing import Any, TextIO

import msgspec
import numpy as np

from roadwatch.settings import Settings
from roadwatch.store.series import open_existing_series
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.fields import FIELDS
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.text import as_text

FORECAST_COLUMNS = (
    *("station", "issued", "lead_h", "surface_temp", "low", "high", "p_freeze", "estimated", "group"),
    *("p_ice", "mechanism"),
)
# `sensor` is the newest field. It comes last, so that programs which count columns keep working.
_EXPORTED_FIELDS = (*(name for name in FIELDS if name != "sensor"), "sensor")
READING_COLUMNS = ("time", "group", "device", *_EXPORTED_FIELDS)
ALERT_COLUMNS = (
    *("id", "group", "device", "driver", "kind", "detail", "severity", "start", "end", "revision", "late"),
    *("lat", "lon", "message", "evidence"),
)
TRIP_COLUMNS = ("id", "group", "device", "driver", "start", "end", "distance_km", "driving_s", "max_speed")
COLUMNS = {"readings": READING_COLUMNS, "alerts": ALERT_COLUMNS, "forecasts": FORECAST_COLUMNS, "trips": TRIP_COLUMNS}
_RECORD_TYPES: dict[str, Any] = {"alerts": Alert, "forecasts": Forecast, "trips": Trip}


def write_csv(
    settings: Settings, what: str, file: TextIO, group: str | None, device: str | None, span: tuple[float, float]
) -> None:
    """Write one of the series in `COLUMNS`. A group or device of None stands for all."""
    with closing(open_existing_series(settings.store, settings.data)) as series:
        groups = [group] if group else series.groups()
        writer = csv_writer(file, COLUMNS[what])
        for name in groups:
            if what == "readings":
                for chunk in series.readings(name, device, *span):
                    writer.writerows(reading_rows(name, chunk))
            else:
                for record in series.records(_RECORD_TYPES[what], name, device, *span):
                    if what == "forecasts":
                        file.write(forecast_lines(record))
                    else:
                        writer.writerow(record_row(record))


def csv_writer(file: TextIO, columns: Iterable[str]) -> Any:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(columns)
    return writer


def _iso(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def forecast_lines(forecast: Forecast) -> str:
    """A line for each lead. A winter has millions, which the `csv` module would be slow over."""
    start = f"{_quoted(forecast.station)},{_iso(forecast.issued)}"
    numbers = [map(_number, row) for row in (forecast.surface_temp, forecast.low, forecast.high, forecast.p_freeze)]
    middle = repeat(f"{forecast.estimated},{_quoted(forecast.group)}")
    ice = (map(_number, forecast.p_ice), forecast.mechanism) if forecast.p_ice else (repeat(""), repeat(""))
    rows = zip(repeat(start), map(str, count(1)), *numbers, middle, *ice, strict=False)
    return "\n".join(map(",".join, rows)) + "\n"


@lru_cache(20_000)
def _number(value: float) -> str:
    return str(value + 0.0)  # which turns -0.0 into 0.0; the cache takes them for the same


@lru_cache(20_000)
def _quoted(text: str) -> str:
    csv.writer(line := io.StringIO(), lineterminator="\r\n").writerow([as_text(text)])
    return line.getvalue().removesuffix("\r\n")


def record_row(record: Alert | Trip) -> list[Any]:
    def cell(value: Any) -> Any:
        if isinstance(value, dict):
            return msgspec.json.encode(value).decode()
        return _iso(value) if isinstance(value, datetime) else as_text(value)

    return [cell(getattr(record, name)) for name in (ALERT_COLUMNS if isinstance(record, Alert) else TRIP_COLUMNS)]


def reading_rows(group: str, readings: Readings) -> Iterator[tuple[Any, ...]]:
    def cells(name: str) -> list[Any]:
        if name not in readings.columns:
            return [None] * len(readings)
        column = readings.columns[name]
        if FIELDS[name].text:
            return list(map(as_text, column.tolist()))
        values: list[Any] = np.where(np.isnan(column), np.array(None), column).tolist()
        return values

    micros = np.rint(readings.time * 1e6).astype("datetime64[us]")
    times = np.datetime_as_string(micros, "us" if (readings.time % 1).any() else "s", "UTC").tolist()
    devices = map(as_text, readings.device.tolist())
    return zip(times, [as_text(group)] * len(readings), devices, *map(cells, _EXPORTED_FIELDS), strict=True)
