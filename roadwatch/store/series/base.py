"""The interface of a series store."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Protocol, TypeVar

from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.readings import Readings

Stored = Alert | Forecast | Trip
R = TypeVar("R", Alert, Forecast, Trip)
EARLIEST, LATEST = 0.0, 9e9  # InfluxDB's nanoseconds end in 2262
CHUNK_ROWS = 20_000


class StoreUnavailableError(RoadwatchError):
    """The store cannot take or give data now. Nothing is wrong with the data, so a write is to be tried again."""


def key_of(record: Stored) -> tuple[str, datetime]:
    """The device and the time under which a record is stored."""
    return (record.station, record.issued) if isinstance(record, Forecast) else (record.device, record.start)


class Series(Protocol):
    """Safe to share between threads. Spans are epoch seconds, from `since` up to but not including `until`.

    Results are in time order within each device. Writing the same thing again changes nothing.
    """

    def write(self, group: str, readings: Readings, records: Sequence[Stored] = ()) -> list[str]:
        """Returns the store's reasons for refusing some points. If there are any, no point is surely stored."""

    def readings(
        self, group: str, device: str | None = None, since: float = EARLIEST, until: float = LATEST
    ) -> Iterator[Readings]:
        """In chunks; `Readings.concat(list(...))` joins them."""

    def records(self, kind: type[R], group: str, device: str | None, since: float, until: float) -> Iterator[R]:
        """Forecasts that were issued in the span, or the last revision of alerts or trips that started in it."""

    def forecasts(
        self, group: str, station: str | None = None, since: float = EARLIEST, until: float = LATEST
    ) -> Iterator[Forecast]:
        """Only those issued at a whole hour are stored."""
        return self.records(Forecast, group, station, since, until)

    def alerts(self, group: str, device: str | None = None) -> Iterator[Alert]:
        return self.records(Alert, group, device, EARLIEST, LATEST)

    def trips(self, group: str, device: str | None = None) -> Iterator[Trip]:
        return self.records(Trip, group, device, EARLIEST, LATEST)

    def groups(self) -> list[str]: ...

    def newest(self, group: str, until: float = LATEST) -> float | None:
        """The time of the latest reading before `until`, or else of any in the last minute before it."""

    def erase(self, group: str, driver_key: str, until: float) -> None:
        """Deletes one driver's readings, alerts and trips."""

    def of_driver(self, group: str, driver_key: str) -> Iterator[Readings]:
        """The times of one driver's readings, in chunks of one device and in no order."""

    def delete_readings(self, group: str, device: str | None, since: float, until: float) -> None: ...

    def delete_alerts_and_trips(self, group: str, device: str, since: float, until: float) -> None:
        """Those that started in the span."""

    def prune(self, group: str, before: float) -> None: ...

    def upkeep(self) -> None:
        """Does a moment's work on bringing an earlier release's data up to date, if there is any."""

    def check(self) -> None:
        """Reads a little more of what is stored. Raises `StoreUnavailableError` for as long as it knows of damage."""

    def close(self) -> None: ...
