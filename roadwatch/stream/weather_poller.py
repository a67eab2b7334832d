"""Fetches outside weather forecasts on a thread of its own, since a slow server must not hold up alerts."""

import logging
import threading
import time
from queue import SimpleQueue

from roadwatch.stream.engine import Engine
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import WeatherForecast

log = logging.getLogger(__name__)


class WeatherPoller:
    def __init__(self, engines: dict[str, Engine]) -> None:
        self.fetched: SimpleQueue[tuple[str, WeatherForecast]] = SimpleQueue()
        self._engines = engines
        self._due: dict[str, float] = {}

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(1):
            for group, engine in list(self._engines.items()):
                source = engine.settings.pavement.weather
                if source and engine.station_ids and time.monotonic() >= self._due.get(group, 0):
                    from roadwatch.stream.stations.weather import fetch_weather

                    self._due[group] = time.monotonic() + source.poll_minutes * 60
                    try:
                        for forecast in fetch_weather(source, engine.stations, engine.now, group):
                            self.fetched.put((group, forecast))
                    except RoadwatchError as error:
                        log.warning("Group %s goes on without a new weather forecast: %s", group, error)
