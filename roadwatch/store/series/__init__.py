"""Readings, forecasts, alerts and trips over time, in InfluxDB or in an embedded SQLite file."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from roadwatch.store.series.base import Series
from roadwatch.store.settings import StoreSettings
from roadwatch.telemetry.errors import InputError

__all__ = ["EMBEDDED_FILE", "Series", "open_all_series", "open_existing_series", "open_series"]

EMBEDDED_FILE = "series.sqlite"


def open_series(settings: StoreSettings, data: Path) -> Series:
    if settings.influx:
        from roadwatch.store.series.influx import InfluxSeries

        return InfluxSeries(settings)
    from roadwatch.store.series.embedded import EmbeddedSeries

    return EmbeddedSeries(data / EMBEDDED_FILE)


@contextmanager
def open_all_series(settings: StoreSettings, data: Path) -> Iterator[list[Series]]:
    """Those that exist: the points that InfluxDB has refused, and the store itself."""
    from roadwatch.store.series.embedded import EmbeddedSeries
    from roadwatch.store.series.refused import REFUSED_FILE

    with ExitStack() as stack:
        stores: list[Series] = []
        if (data / REFUSED_FILE).exists():
            stores.append(stack.enter_context(closing(EmbeddedSeries(data / REFUSED_FILE))))
        if settings.influx or (data / EMBEDDED_FILE).exists():
            stores.append(stack.enter_context(closing(open_series(settings, data))))
        yield stores


def open_existing_series(settings: StoreSettings, data: Path) -> Series:
    """For commands that only read, to which a mistyped folder must not look like an empty store."""
    if not settings.influx and not (data / EMBEDDED_FILE).exists():
        raise InputError(f"{data} holds no series: give the --data or --influx that `roadwatch serve` uses")
    return open_series(settings, data)
