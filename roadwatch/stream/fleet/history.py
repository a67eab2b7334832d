"""Past readings as stints, for the trainer."""

from collections.abc import Iterable

import numpy as np

from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import ResolvedSettings
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.readings import Readings, is_present


def stints_of(readings: Readings, settings: ResolvedSettings) -> list[Stint]:
    return stints_in([readings], settings)


def stints_in(parts: Iterable[Readings], settings: ResolvedSettings) -> list[Stint]:
    """Runs the worker's own monitor, so the trainer sees the same zones and the same checked positions and speeds.

    Each part is later than the one before.
    """
    stints: list[Stint] = []
    monitor, devices = None, set()
    for readings in filter(len, parts):
        driver = readings.column("driver")
        # The engine has already named the drivers, so a blank must not continue the driver before it.
        named = readings.with_columns({"driver": np.where(is_present(driver), driver, readings.device)}).in_time_order()
        monitor = monitor or FleetMonitor("", settings, stints.append)
        live, detected = np.zeros(len(named), np.int8), np.ones(len(named), bool)
        monitor.process(Arrivals(named, named.time, live, detected), Outputs())
        devices.update(named.device.tolist())
    if monitor:
        monitor.finish(sorted(devices), Outputs())
    return stints
