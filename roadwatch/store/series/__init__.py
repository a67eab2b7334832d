"""Readings, forecasts, alerts and trips over time, in InfluxDB or in an embedded SQLite file."""

from pathlib import Path

from roadwatch.store.series.base import Series
from roadwatch.store.settings import StoreSettings

__all__ = ["EMBEDDED_FILE", "Series", "open_series"]

EMBEDDED_FILE = "series.sqlite"


def open_series(settings: StoreSettings, data: Path) -> Series:
    if settings.influx:
        from roadwatch.store.series.influx import InfluxSeries

        return InfluxSeries(settings)
    from roadwatch.store.series.embedded import EmbeddedSeries

    return EmbeddedSeries(data / EMBEDDED_FILE)
