"""A file's weather forecasts, for a replay."""

from pathlib import Path

from roadwatch.readers.weather.table import WeatherTable
from roadwatch.telemetry.events import WeatherForecast


def read_weather(path: Path, group: str = "") -> list[WeatherForecast]:
    return list(WeatherTable(path).forecasts(group))
