"""One location's weather forecast as columns, whatever its source."""

from typing import Any, NamedTuple

import numpy as np

from roadwatch.telemetry.events import WeatherForecast, moment
from roadwatch.telemetry.fields import FIELDS, Field
from roadwatch.telemetry.moisture import dew_point_from
from roadwatch.telemetry.readings import Column, Floats, Mask, filled, is_present

KIND = "precipitation_type"
NUMBERS = {name: FIELDS[name] for name in ("air_temp", "dew_point", "humidity", "wind_speed", "precipitation")}
NUMBERS["cloud_cover"] = Field("station", "%", 0, 100)


def is_impossible(name: str, values: Floats) -> Mask:
    return (values < NUMBERS[name].low) | (values > NUMBERS[name].high)


class Hours(NamedTuple):
    """Times ascend. `columns` has some of `NUMBERS` and `KIND`, which mean what they do in a `WeatherForecast`."""

    time: Floats
    columns: dict[str, Column]

    @classmethod
    def cleaned(cls, time: Floats, columns: dict[str, Column]) -> "Hours":
        """Impossible values are blanked, and the humidity gives the dew point where there is none."""
        columns = {
            name: np.where(is_impossible(name, column), np.nan, column) if name in NUMBERS else column
            for name, column in columns.items()
        }
        if (humidity := columns.pop("humidity", None)) is not None:
            from_humidity = dew_point_from(columns["air_temp"], humidity).round(2)
            columns["dew_point"] = filled(columns.get("dew_point"), from_humidity)
        return cls(time, columns)

    def rows(self, rows: slice | Mask) -> "Hours":
        return Hours(self.time[rows], {name: column[rows] for name, column in self.columns.items()})

    def as_forecast(self, group: str, station: str, issued: float) -> WeatherForecast:
        lists = {name: _with_nones(column) for name, column in self.columns.items()}
        return WeatherForecast(
            group=group, station=station, issued=moment(issued), time=self.time.tolist(), **{"cloud_cover": [], **lists}
        )

    def has_air_after(self, time: float) -> bool:
        return bool((is_present(self.columns["air_temp"]) & (self.time > time)).any())


def _with_nones(column: Column) -> list[Any]:
    return [value if value == value else None for value in column.tolist()]
