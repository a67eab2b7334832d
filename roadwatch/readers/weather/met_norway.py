"""Answers of MET Norway's Locationforecast 2.0, `complete` or `compact`."""

import math
from datetime import datetime
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from roadwatch.readers.weather.hours import KIND, Hours
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Column

_NAMES = {
    "air_temp": "air_temperature",
    "dew_point": "dew_point_temperature",
    "humidity": "relative_humidity",
    "cloud_cover": "cloud_area_fraction",
    "wind_speed": "wind_speed",
}


class _Summary(Struct):
    symbol_code: str = ""


class _Span(Struct):
    details: dict[str, float | None] = {}
    summary: _Summary = field(default_factory=_Summary)


class _Data(Struct):
    instant: _Span
    next_1_hours: _Span | None = None
    next_6_hours: _Span | None = None


class _Step(Struct):
    time: Annotated[datetime, Meta(tz=True)]
    data: _Data


class _Properties(Struct):
    timeseries: list[_Step]


class _Answer(Struct):
    properties: _Properties


def read_met_norway(answer: bytes) -> Hours:
    try:
        steps = msgspec.json.decode(answer, type=_Answer).properties.timeseries
    except (ValueError, RecursionError) as error:
        raise InputError(f"not an answer of MET Norway's: {error}") from None
    time = np.array([step.time.timestamp() for step in steps])
    if not (len(time) and (np.diff(time) > 0).all()):
        raise InputError("its times do not ascend")
    columns: dict[str, Column] = {
        name: np.array([step.data.instant.details.get(key) for step in steps], float) for name, key in _NAMES.items()
    }
    rates, kinds = zip(*(_precipitation(step.data) for step in steps), strict=True)
    return Hours.cleaned(time, columns | {"precipitation": np.array(rates), KIND: np.array(kinds, object)})


def _precipitation(data: _Data) -> tuple[float, str | None]:
    """In mm/h, with its kind. The steps are an hour apart at first, and later six."""
    span, hours = (data.next_1_hours, 1) if data.next_1_hours else (data.next_6_hours, 6)
    if span is None or (amount := span.details.get("precipitation_amount")) is None:
        return math.nan, None
    symbol = span.summary.symbol_code  # such as "lightsleetshowers_day"; there is none for freezing rain
    if amount <= 0:
        return amount, "fog" if symbol == "fog" else "none"
    return round(amount / hours, 3), next((kind for kind in ("sleet", "snow", "rain") if kind in symbol), "unspecified")
