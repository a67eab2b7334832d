"""Alerts for sensors that fail their checks and for stations that fall silent."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.pavement import checks
from roadwatch.models.pavement.arrays import padded
from roadwatch.models.pavement.checks import FAULTS, SENSORS, Faults
from roadwatch.models.pavement.network import STEP_S, STEPS_PER_HOUR
from roadwatch.models.state import State
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.episodes import Episodes
from roadwatch.telemetry.events import Alert, moment

# A sensor gains strikes with each bad step and loses one with each good step, so an intermittent fault is one alert.
_STRIKES_PER_FAULT, _STRIKES_TO_ALERT, _MAX_STRIKES = 4, 12, 6 * STEPS_PER_HOUR


class HealthState(State):
    strikes: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, len(SENSORS)), np.int64))
    # The open alerts by station: `device_silent` first, then `sensor_fault` for each sensor.
    open: list[dict[str, Alert]] = field(default_factory=lambda: [{} for _ in range(1 + len(SENSORS))])


class Health:
    """`silent` and `faults` are the findings of the last step, for the statuses."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.restore(HealthState())

    def snapshot(self) -> HealthState:
        return self.state

    def restore(self, state: HealthState) -> None:
        self.state, (silences, *failures) = state, state.open
        self.silences = Episodes(self.context, silences, "device_silent")
        self.failures = [Episodes(self.context, failures[i], "sensor_fault", name) for i, name in enumerate(SENSORS)]

    def step(self, out: Outputs) -> None:
        timeout = self.context.settings.pavement.silent_minutes * 60
        self._check_silence(timeout, out)
        self._check_sensors(timeout, out)

    def _check_silence(self, timeout: float, out: Outputs) -> None:
        network = self.context.network
        ids, heard = list(network.slots), network.state.heard
        self.silent = np.isfinite(heard) & (network.time - heard > timeout)
        for slot in np.flatnonzero(self.silent).tolist():
            if ids[slot] not in self.silences.open:
                evidence = {"last_reading": moment(heard[slot]).isoformat()}
                self.silences.report(ids[slot], "warning", evidence, out)
        for station in [station for station in self.silences.open if not self.silent[network.slots[station]]]:
            self.silences.close(station, "It reports again.", out)

    def _check_sensors(self, timeout: float, out: Outputs) -> None:
        network, sensors = self.context.network, self.context.network.state
        self.faults: Faults = np.where(sensors.faults, sensors.faults, sensors.outlier * checks.NEIGHBOURS)
        missing = np.isfinite(sensors.raw_time) & (sensors.raw_time < sensors.heard[:, None] - timeout)
        self.faults[missing] = checks.MISSING
        # Only a new reading counts, or one spike from an hourly station would count at four steps.
        has_new_reading = (network.time - sensors.heard < STEP_S)[:, None]
        change = np.where(self.faults, _STRIKES_PER_FAULT, -1) * has_new_reading
        strikes = self.state.strikes = (padded(self.state.strikes, network.size, 0) + change).clip(0, _MAX_STRIKES)
        ids = list(network.slots)
        for sensor, failures in enumerate(self.failures):
            for slot in np.flatnonzero((strikes[:, sensor] >= _STRIKES_TO_ALERT) & (change[:, sensor] > 0)).tolist():
                if ids[slot] not in failures.open:
                    self._report_fault(ids[slot], slot, sensor, out)
            for station in [station for station in failures.open if not strikes[network.slots[station], sensor]]:
                failures.close(station, "It passes its checks again.", out)

    def _report_fault(self, station: str, slot: int, sensor: int, out: Outputs) -> None:
        fault = int(self.faults[slot, sensor])
        evidence: dict[str, Any] = {"sensor": SENSORS[sensor], "check": FAULTS[fault]}
        if fault != checks.MISSING:
            evidence[SENSORS[sensor]] = float(self.context.network.state.raw[slot, sensor])
        self.failures[sensor].report(station, "warning" if sensor == checks.SURFACE else "info", evidence, out)
