"""Who has been heard from, and where each device last was."""

import numpy as np

from roadwatch.stream.checks import MAX_AHEAD_S
from roadwatch.telemetry.cleaning import with_speed
from roadwatch.telemetry.events import DeviceStatus, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.wire import Status, is_feed


class Presence:
    """Gathers one group's contacts between reports, so that a device costs one event a report, not one a message."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._statuses: dict[str, DeviceStatus] = {}
        self._changed: set[str] = set()
        self._last_rows: list[tuple[Readings, float]] = []

    def saw(self, readings: Readings, now: float) -> None:
        readings = with_speed(readings)
        ends_run = np.append(readings.device[1:] != readings.device[:-1], True)
        wanted = {name: readings.column(name) for name in ("lat", "lon", "speed", "driver")}
        self._last_rows.append((Readings(readings.time, readings.device, wanted)[ends_run], now))

    def heard(self, device: str, status: Status, now: float) -> None:
        known = self._status(device, now)
        known.online, known.backlog = status.online, status.backlog  # a last will cannot know it, and says 0
        if status.online:
            known.last_contact = moment(now)

    def forget(self, devices: list[str]) -> None:
        gone = set(devices)
        self._statuses = {device: status for device, status in self._statuses.items() if device not in gone}
        self._changed -= gone
        self._last_rows = [
            (rows[np.array([d not in gone for d in rows.device], bool)], now) for rows, now in self._last_rows
        ]

    def report(self, station_ids: set[str]) -> list[DeviceStatus]:
        latest: dict[str, tuple[Readings, float, int]] = {}
        for readings, now in self._last_rows:
            latest.update((device, (readings, now, row)) for row, device in enumerate(readings.device.tolist()))
        for device, (readings, now, row) in latest.items():
            known, time = self._status(device, now), moment(readings.time.item(row))
            known.last_contact = moment(now)
            # A backlog must not move it back, but a clock that has been mended must.
            if known.last_reading is None or not time < known.last_reading <= moment(now + MAX_AHEAD_S):
                lat, lon, speed, driver = (column.item(row) for column in readings.columns.values())
                known.last_reading, known.speed, known.driver = time, speed if speed == speed else None, driver
                if lat == lat and lon == lon and (lat or lon):
                    known.lat, known.lon = lat, lon
        report = [self._statuses[device] for device in self._changed]
        for status in report:
            status.source = "station" if status.device in station_ids else status.source
        self._changed, self._last_rows = set(), []
        return report

    def _status(self, device: str, now: float) -> DeviceStatus:
        self._changed.add(device)
        if device not in self._statuses:
            self._statuses[device] = DeviceStatus(
                group=self._group,
                device=device,
                source="feed" if is_feed(device) else "vehicle",
                last_contact=moment(now),
            )
        return self._statuses[device]
