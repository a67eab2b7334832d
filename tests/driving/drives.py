"""Simulated drives, and the two ways to watch them."""

from collections import Counter
from datetime import UTC, datetime

import numpy as np

from roadwatch.models.driving.detector import Detector
from roadwatch.models.driving.state import G
from roadwatch.models.settings import GroupSettings
from roadwatch.store.group_settings import resolve
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, Hazard, Trip, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import METRES_PER_DEGREE

START = datetime(2026, 1, 13, 9, tzinfo=UTC).timestamp()
LAT, LON = 54.7, 25.3
DAY = 86_400


def place(north=0.0, east=0.0):
    return LAT + north / METRES_PER_DEGREE, LON + east / METRES_PER_DEGREE / np.cos(np.radians(LAT))


def drive(
    *legs, speed=50.0, rate=1, start=START, device="van", north=0.0, east=0.0, heading=0.0, sensor=False, **columns
):
    """Each leg is seconds, or (seconds, forward g), or (seconds, forward g, left g). GPS is at `rate`, or at 1 Hz
    beside an upright accelerometer with x forward."""
    legs = [np.pad(np.array(leg, float, ndmin=1), (0, 3))[:3] for leg in legs]
    forward, left = (np.concatenate([np.full(round(leg[0] * 100), leg[axis]) for leg in legs]) for axis in (1, 2))
    velocity = np.maximum(speed / 3.6 + np.cumsum(forward) * G / 100, 0)
    turning = left * G / np.maximum(velocity, 1)
    course = np.radians(heading) - np.cumsum(turning) / 100
    lat, lon = place(
        north + np.cumsum(velocity * np.cos(course)) / 100, east + np.cumsum(velocity * np.sin(course)) / 100
    )
    ticks = np.arange(len(forward))
    found = {"lat": lat, "lon": lon, "speed": velocity * 3.6, "heading": np.degrees(course) % 360}
    if sensor:
        found = {name: np.where(ticks % 100, np.nan, values) for name, values in found.items()}
        x, y, z = np.array([forward * G, left * G, np.full(len(ticks), G)]) + np.random.default_rng(1).normal(
            0, 0.6, (3, len(ticks))
        )
        found |= {"accel_x": x, "accel_y": y, "accel_z": z}
    kept = ticks[:: round(100 / rate)]
    return Readings.of(start + kept / 100, device, **{name: values[kept] for name, values in found.items()} | columns)


def changed(readings, rows, **values):
    """A copy in which these rows have other values; `time` too."""
    columns = {name: readings.column(name).copy() for name in values.keys() - {"time"}} | {"time": readings.time.copy()}
    for name, value in values.items():
        columns[name][rows] = value
    return Readings(columns.pop("time"), readings.device, readings.columns | columns)


def without(readings, *names):
    return Readings(readings.time, readings.device, {n: c for n, c in readings.columns.items() if n not in names})


def acceleration(readings):
    return np.array([readings.column(f"accel_{axis}") for axis in "xyz"])


def with_acceleration(readings, values):
    return readings.with_columns(dict(zip(("accel_x", "accel_y", "accel_z"), values, strict=True)))


def arriving(readings, now=None, lane=0, detected=False):
    count = len(readings)
    now = np.maximum.accumulate(np.full(count, readings.time if now is None else now, float))
    return Arrivals(readings, now, np.full(count, lane, np.int8), np.full(count, detected, bool))


def monitor(**driving):
    return FleetMonitor("fleet", resolve(GroupSettings(driving=driving)))


def restored(old, new):
    """Gives `new` the state of `old`, by way of bytes."""
    state = old.snapshot()
    new.restore(typed(unpack(pack(state)), type(state)))
    return new


class Seen:
    def __init__(self, events):
        self.events = events
        self.revisions = [event for event in events if isinstance(event, Alert)]
        self.alerts = list({alert.id: alert for alert in self.revisions}.values())
        self.kinds = [alert.kind for alert in self.alerts]
        self.trips = list({trip.id: trip for trip in events if isinstance(trip, Trip)}.values())
        self.km = sum(trip.distance_km for trip in self.trips)
        self.measured = sum((Counter(trip.measured_km) for trip in self.trips), Counter())


def watch(readings, *notices, now=None, lane=0, detected=False, **driving):
    """Through the worker's monitor, to the end."""
    fleet, out = monitor(**driving), Outputs()
    arrivals = arriving(readings, now, lane, detected)
    for notice in notices:
        fleet.inform(notice, arrivals.now[0], out)
    fleet.process(arrivals, out)
    fleet.finish(sorted(set(readings.device)), out)
    return Seen(out.events)


def detector(**driving):
    resolved = resolve(GroupSettings(driving=driving))
    return Detector("fleet", resolved.settings.driving, zones=resolved.zones)


def detect(readings, **driving):
    """Through the agent's detectors, to the end."""
    agent = detector(**driving)
    return Seen(agent.process(readings) + agent.finish())


def seconds(when):
    return when.timestamp() - START


def hazard(north, east=0.0, station="bridge", issued=START, lasts=3600):
    lat, lon = place(north, east)
    return Hazard(
        group="roads",
        alert_id=f"icing-{station}",
        station=station,
        name=station.title(),
        lat=float(lat),
        lon=float(lon),
        severity="warning",
        mechanism="wet_road",
        issued=moment(issued),
        expires=moment(issued + lasts),
    )
