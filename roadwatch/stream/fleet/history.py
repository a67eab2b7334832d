"""A recording as stints, for the trainer."""

import numpy as np

from roadwatch.models.driving.stint import Stint
from roadwatch.models.settings import ResolvedSettings
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.readings import Readings, is_present


def stints_of(readings: Readings, settings: ResolvedSettings) -> list[Stint]:
    """Runs the worker's own monitor, so the trainer sees the same zones and the same checked positions and speeds."""
    driver = readings.column("driver")
    # The engine has already named the drivers, so a blank must not continue the driver before it.
    named = readings.with_columns({"driver": np.where(is_present(driver), driver, readings.device)}).in_time_order()
    stints: list[Stint] = []
    monitor, out = FleetMonitor("", settings, stints.append), Outputs()
    monitor.process(Arrivals(named, named.time, np.zeros(len(named), np.int8), np.ones(len(named), bool)), out)
    monitor.finish(sorted(set(named.device.tolist())), out)
    return stints
