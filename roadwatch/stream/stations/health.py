"""Alerts for sensors that fail their checks and for stations that fall silent."""

from typing import Any

import numpy as np

from roadwatch.models.pavement import checks
from roadwatch.models.pavement.checks import FAULTS, SENSORS, Faults
from roadwatch.models.pavement.network import STEP_S, STEPS_AN_HOUR
from roadwatch.models.pavement.saved import widened
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.episodes import Episodes, Sites
from roadwatch.telemetry.events import moment

SENSOR_NAMES = ("surface temperature", "air temperature", "dew point")
FAULT_WORDS = {
    checks.RANGE: "is out of range",
    checks.STEP: "jumps further than weather can",
    checks.STUCK: "is stuck",
    checks.ABOVE_AIR: "is above the air temperature",
    checks.COPIES_AIR: "only copies the air temperature",
    checks.NEIGHBOURS: "disagrees with the stations nearby",
    checks.MISSING: "is no longer reported",
}
# A count that rises with each bad step and falls with each good one, so that a flickering sensor is one alert.
_BAD_STEP, _RAISED_AT, _CEILING = 4, 12, 6 * STEPS_AN_HOUR


class Health:
    def __init__(self, sites: Sites) -> None:
        self.sites = sites
        self.silent = np.zeros(0, bool)
        self.faults: Faults = np.zeros((0, len(SENSORS)), np.int8)
        self._strikes = np.zeros((0, len(SENSORS)), np.int64)
        self._silences = Episodes(sites, "device_silent")
        self._failures = [Episodes(sites, "sensor_fault", sensor) for sensor in SENSORS]

    def step(self, out: Outputs) -> None:
        network = self.sites.network
        ids, patience = list(network.slots), self.sites.settings.pavement.silent_minutes * 60
        self.silent = np.isfinite(network.heard) & (network.time - network.heard > patience)
        for slot in np.flatnonzero(self.silent).tolist():
            if ids[slot] not in self._silences.open:
                heard = float(network.heard[slot])
                message = f"no reading since {self.sites.clock(heard)}. The state of the road is unknown."
                self._silences.report(ids[slot], "warning", message, {"last_reading": moment(heard).isoformat()}, out)
        for station in [station for station in self._silences.open if not self.silent[network.slots[station]]]:
            self._silences.close(station, "It reports again.", out)

        last_value = network.raw_time
        missing = np.isfinite(last_value) & (last_value < network.heard[:, None] - patience)
        self.faults = np.where(network.faults, network.faults, network.outlier[: network.size] * checks.NEIGHBOURS)
        self.faults[missing] = checks.MISSING
        # Only a new reading is evidence: one spike from an hourly station must not count four times.
        judged = (network.time - network.heard < STEP_S)[:, None]
        change = np.where(self.faults, _BAD_STEP, -1) * judged
        self._strikes = (widened(self._strikes, network.size, 0) + change).clip(0, _CEILING)
        for sensor, failures in enumerate(self._failures):
            for slot in np.flatnonzero((self._strikes[:, sensor] >= _RAISED_AT) & (change[:, sensor] > 0)).tolist():
                if ids[slot] not in failures.open:
                    self._raise(ids[slot], slot, sensor, out)
            for station in [station for station in failures.open if not self._strikes[network.slots[station], sensor]]:
                failures.close(station, "It passes its checks again.", out)

    def _raise(self, station: str, slot: int, sensor: int, out: Outputs) -> None:
        fault = int(self.faults[slot, sensor])
        evidence: dict[str, Any] = {"sensor": SENSORS[sensor], "check": FAULTS[fault]}
        if fault != checks.MISSING:
            evidence[SENSORS[sensor]] = float(self.sites.network.raw[slot, sensor])
        message = f"the {SENSOR_NAMES[sensor]} {FAULT_WORDS[fault]}. Forecasts do without it."
        self._failures[sensor].report(
            station, "warning" if sensor == checks.SURFACE else "info", message, evidence, out
        )

    def snapshot(self) -> dict[str, Any]:
        return {"strikes": self._strikes, "open": [part.snapshot() for part in (self._silences, *self._failures)]}

    def restore(self, state: dict[str, Any]) -> None:
        self._strikes = state["strikes"]
        for part, saved in zip((self._silences, *self._failures), state["open"], strict=True):
            part.restore(saved)
