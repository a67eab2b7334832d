"""Fetches outside weather forecasts, on a thread for each group: a slow server must hold up nothing else."""

import logging
import math
import threading
import time

from roadwatch.models.pavement.settings import WeatherSettings
from roadwatch.stream.engine import Engine
from roadwatch.stream.group import GroupRuntime
from roadwatch.stream.groups import Groups
from roadwatch.stream.weather.allowance import Allowance

log = logging.getLogger(__name__)

AFTER_FAULT_S = 600
STOP_WAIT_S = 1


def poll_weather(groups: Groups, stop: threading.Event) -> None:
    allowances: dict[str, Allowance] = {}
    pollers: dict[GroupRuntime, _Poller] = {}
    while not stop.wait(1):
        before, pollers = pollers, {}
        for group in groups:
            engine, settings = group.engine, group.version.resolved.settings.pavement.weather
            if settings and engine and engine.station_ids:
                poller = before.get(group)
                pollers[group] = (
                    poller if poller and poller.settings == settings else _Poller(group, settings, allowances)
                )
                pollers[group].start(engine)
        for group, poller in before.items():
            poller.is_wanted = pollers.get(group) is poller
    deadline = time.monotonic() + STOP_WAIT_S
    for poller in pollers.values():
        poller.is_wanted = False
        poller.thread.join(max(deadline - time.monotonic(), 0))


class _Poller:
    thread: threading.Thread

    def __init__(self, group: GroupRuntime, settings: WeatherSettings, allowances: dict[str, Allowance]) -> None:
        # Imported here, since most groups have no weather forecast.
        from roadwatch.stream.weather.from_file import FromFile
        from roadwatch.stream.weather.from_server import FromServer

        self._group, self.settings, self.is_wanted, self._due = group, settings, True, 0.0
        self._source = (
            FromFile(group.name, settings, settings.file)
            if settings.file
            else FromServer(group.name, settings, allowances)
        )

    def start(self, engine: Engine) -> None:
        """Unless the last round is still going on."""
        if time.monotonic() >= self._due:
            self._due = math.inf
            self.thread = threading.Thread(target=self._poll, args=(engine,), name="weather", daemon=True)
            self.thread.start()

    def _poll(self, engine: Engine) -> None:
        try:
            stations = dict.fromkeys(engine.station_ids.copy()) | engine.station_locations()
            for forecast in self._source.poll(stations, engine.now):
                if not self.is_wanted:
                    break
                self._group.weather.put(forecast)
            self._due = 0.0
        except Exception:
            log.exception("Group %s goes on without a new weather forecast", self._group.name)
            self._due = time.monotonic() + AFTER_FAULT_S
