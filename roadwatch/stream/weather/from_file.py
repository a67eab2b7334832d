"""Gives one group the forecasts of a file that another program keeps up to date."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from roadwatch.models.pavement.settings import WeatherSettings
from roadwatch.readers.weather.table import WeatherTable
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import WeatherForecast

log = logging.getLogger(__name__)

LOOK_EVERY_S = 10  # whether the file has changed


class FromFile:
    def __init__(
        self, group: str, settings: WeatherSettings, path: Path, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._group, self.settings, self._path, self._clock = group, settings, path, clock
        self._table: WeatherTable | None = None
        self._given = 0  # how many of its forecasts
        self._version: tuple[float, int] | None = None
        self._looked_at = self._read_at = -math.inf

    def poll(self, stations: Collection[str], now: float) -> Iterator[WeatherForecast]:
        """Each station's latest forecast that has been issued by `now`, if it is new."""
        if self._clock() >= self._looked_at + LOOK_EVERY_S:
            self._read_if_due(stations)
        if table := self._table:
            end = int(table.issued.searchsorted(now, "right"))
            latest, self._given = {table.stations[index]: index for index in range(self._given, end)}, end
            yield from (table.forecast(index, self._group) for index in latest.values())

    def _read_if_due(self, stations: Collection[str]) -> None:
        """A file that cannot be read leaves the last one in use."""
        self._looked_at, version = self._clock(), None
        with suppress(OSError):  # reading it says why
            version = self._path.stat().st_mtime, self._path.stat().st_size
        if version == self._version and self._looked_at < self._read_at + self.settings.poll_minutes * 60:
            return
        self._version, self._read_at = version, self._looked_at
        try:
            self._table, self._given = WeatherTable(self._path), 0
        except (RoadwatchError, OSError) as error:
            log.warning("Group %s goes on without a new weather forecast: %s", self._group, error)
        else:
            self._table.warn_of_strangers(stations)
