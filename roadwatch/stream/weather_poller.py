"""Fetches outside weather forecasts on a thread of its own, since a slow server must not hold up alerts."""

import logging
import threading
import time

from roadwatch.stream.groups import Groups
from roadwatch.telemetry.errors import RoadwatchError

log = logging.getLogger(__name__)


def poll_weather(groups: Groups, stop: threading.Event) -> None:
    last: dict[str, tuple[object, float]] = {}  # what each group last asked for, and when
    while not stop.wait(1):
        for group in groups:
            engine, source = group.engine, group.version.resolved.settings.pavement.weather
            if not (source and engine and engine.station_ids):
                continue
            request, (last_request, asked_at) = (source, engine.resolved.stations), last.get(group.name, (None, 0.0))
            if request != last_request or time.monotonic() >= asked_at + source.poll_minutes * 60:
                from roadwatch.stream.stations.weather import fetch_weather

                last[group.name] = request, time.monotonic()
                try:
                    for forecast in fetch_weather(*request, engine.now, group.name):
                        group.weather.put(forecast)
                except (RoadwatchError, OSError) as error:
                    log.warning("Group %s goes on without a new weather forecast: %s", group.name, error)
