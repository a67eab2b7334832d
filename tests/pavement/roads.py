"""Simulated station readings, and a monitor to run them through."""

import numpy as np

from roadwatch.models.settings import GroupSettings, ResolvedSettings
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.stations.monitor import StationMonitor, StationMonitorState
from roadwatch.telemetry.events import Alert, StationStatus
from roadwatch.telemetry.readings import Readings

HOUR, DAY = 3600, 86_400
EVENING = 1_768_320_000.0  # 2026-01-13 16:00 UTC, after dark in Lithuania


def road(hours, surface, device="a", minutes=15, start=EVENING, **fields):
    """A pair of numbers is a steady change, and a function is called with the hours gone. The air is dry by default."""
    gone = np.arange(0, hours + 1e-9, minutes / 60)

    def course(value):
        if isinstance(value, tuple):
            return np.interp(gone, [0, hours], value).round(2)
        return value(gone) if callable(value) else value

    level = course(surface if surface is not None else (2.0, 1.0))
    weather = {"air_temp": level + 0.5 + 0.1 * np.sin(gone), "dew_point": level - 4 + 0.1 * np.cos(gone)}
    columns = {**weather, "surface_temp": surface, "lat": 55.0, "lon": 24.0, **fields}
    columns = {name: course(value) for name, value in columns.items() if value is not None}
    return Readings.of(start + (gone * HOUR).round(), device, **columns)


def together(*parts):
    return Readings.concat(parts).in_time_order()


def monitor_for(stations=None, **settings):
    return StationMonitor("roads", ResolvedSettings(GroupSettings.model_validate(settings), stations=stations or {}))


def restarted(monitor, stations=None, **settings):
    """A new monitor with the state of this one, as after a restart or a change of settings."""
    new = monitor_for(stations, **settings)
    new.restore(typed(unpack(pack(monitor.snapshot())), StationMonitorState))
    return new


def watch(readings, monitor=None, until=None):
    monitor, out = monitor or monitor_for(), Outputs()
    monitor.process(Arrivals.on_time(readings), out)
    monitor.advance(until or readings.time[-1] + 61, out)
    return out


def of_type(out, kind):
    return [event for event in out.events if isinstance(event, kind)]


def alerts(out, kind):
    return [alert for alert in of_type(out, Alert) if alert.kind == kind]


def flags(out):
    return Readings.concat(out.readings).column("flags")


def hours_in(time):
    return (time.timestamp() - EVENING) / HOUR


SAFE = {"clear", "cold_dry"}


def outlooks(out, station="a", after=-np.inf):
    """By the hours gone."""
    statuses = (status for status in of_type(out, StationStatus) if status.station == station)
    return {hours_in(status.time): status.outlook for status in statuses if hours_in(status.time) >= after}


def measured(course, resolution=0.1, noise=0.05, seed=0):
    """What a sensor makes of a course of (hours, degrees)."""

    def read(hours):
        true = np.interp(hours, *zip(*course, strict=True)) + np.random.default_rng(seed).normal(0, noise, len(hours))
        return (np.round(true / resolution) * resolution).round(2)

    return read


def delivered(readings, arrival, monitor=None, until=None):
    """Like `watch`, for readings that arrive at other times than their own."""
    monitor, out, count = monitor or monitor_for(), Outputs(), len(readings)
    arrivals = Arrivals(readings, np.asarray(arrival, float), np.zeros(count, np.int8), np.zeros(count, bool))
    monitor.process(arrivals[np.argsort(arrival, kind="stable")], out)
    monitor.advance(until or max(arrival) + 61, out)
    return out
