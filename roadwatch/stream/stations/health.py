"""Alerts for sensors that fail their checks and for stations that fall silent."""

from datetime import datetime
from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement import checks
from roadwatch.models.pavement.arrays import kept, padded
from roadwatch.models.pavement.checks import CHECKED, FAULTS, TEMPERATURES, Faults
from roadwatch.models.pavement.network import OF_SENSOR, STEPS_PER_HOUR
from roadwatch.models.pavement.rhythm import overdue_after
from roadwatch.models.state import State
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.episodes import Episodes
from roadwatch.telemetry.events import Alert, Severity, moment
from roadwatch.telemetry.fields import SURFACE_STATES
from roadwatch.telemetry.readings import Floats, Mask

# A sensor gains strikes with each bad step and loses one with each good step, so an intermittent fault is one alert.
_STRIKES_PER_FAULT, _STRIKES_TO_ALERT, _MAX_STRIKES = 4, 12, 6 * STEPS_PER_HOUR
_OF_SENSOR, _TEMPERATURE_COUNT = OF_SENSOR[: len(CHECKED)], len(TEMPERATURES)


class HealthState(State):
    strikes: NDArray[np.int64] = field(default_factory=lambda: np.zeros((0, len(CHECKED)), np.int64))
    # The open alerts: `device_silent` first, then `sensor_fault` for each of `CHECKED`.
    open: list[dict[str, Alert]] = field(default_factory=lambda: [{} for _ in range(1 + len(CHECKED))])


class Health:
    """`overdue`, `awaited` and `faults` are the findings of the last step, for the statuses."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.restore(HealthState())

    def snapshot(self) -> HealthState:
        return self.state

    def restore(self, state: HealthState) -> None:
        self.state, (silences, *failures) = state, state.open
        self.silences = Episodes(self.context, silences, "device_silent")
        self.failures = [Episodes(self.context, failures[i], "sensor_fault", name) for i, name in enumerate(CHECKED)]

    def keep(self, wanted: Mask) -> None:
        self.state.strikes = kept(self.state.strikes, wanted)

    def step(self, listening_since: float, in_use: Mask, out: Outputs) -> None:
        """No station is called silent for the time before `listening_since`."""
        network, self._listening_since = self.context.network, listening_since
        patience = overdue_after(network.state.rhythm, self.context.settings.pavement.silent_minutes * 60)
        late = network.time - network.state.heard > patience
        self.overdue: Mask = network.slots.over_station(np.minimum, late)
        has_had_time = network.time - listening_since > patience
        self.awaited: Mask = self.overdue & ~has_had_time
        self._check_silence(has_had_time, out)
        self._check_sensors(patience, in_use, out)

    def _is_current(self, alert: Alert | None) -> bool:
        """An alert from imported history notified nobody, so it is revised once if live data bears it out."""
        if alert is None:
            return False
        said = datetime.fromisoformat(alert.evidence.get("as_of", alert.start.isoformat())).timestamp()
        return not said < self._listening_since <= self.context.network.time

    def _check_silence(self, has_had_time: Mask, out: Outputs) -> None:
        slots, heard = self.context.network.slots, self.context.heard()
        for slot in self.overdue.nonzero()[0].tolist():
            is_silent = has_had_time[slot] and slots.is_home[slot] and heard[slot] > -np.inf
            if is_silent and not self._is_current(self.silences.open.get(slots.stations[slot])):
                evidence = {"last_reading": moment(heard[slot]).isoformat()}
                self.silences.report(slots.stations[slot], "warning", evidence, out)
        for station in [station for station in self.silences.open if not self.overdue[slots.of_station[station][0]]]:
            self.silences.close(station, "It reports again.", out)

    def _check_sensors(self, patience: Floats, in_use: Mask, out: Outputs) -> None:
        network, slots, state = self.context.network, self.context.network.slots, self.context.network.state
        self.faults: Faults = _faults(state.faults, state.verdicts, state.raw_time, self.context.heard() - patience)
        watched = np.where(_OF_SENSOR, in_use[:, None], slots.is_home[:, None])
        strikes = self.state.strikes = padded(self.state.strikes, network.size, 0)
        due = _count_strikes(strikes, self.faults, watched, slots.over_station(np.maximum, network.has_news()))
        for slot, quantity in zip(*(cells.tolist() for cells in due.nonzero()), strict=True):
            self._report_fault(slot, quantity, out)
        for quantity, failures in enumerate(self.failures):
            for key in list(failures.open):
                slot = slots.state.by_key[key] if _OF_SENSOR[quantity] else slots.of_station[key][0]
                if not strikes[slot, quantity]:
                    why = "It passes its checks again." if watched[slot, quantity] else "It is no longer expected."
                    failures.close(key, why, out)

    def _report_fault(self, slot: int, quantity: int, out: Outputs) -> None:
        network, name, fault = self.context.network, CHECKED[quantity], int(self.faults[slot, quantity])
        key = (network.slots.keys if _OF_SENSOR[quantity] else network.slots.stations)[slot]
        alert = self.failures[quantity].open.get(key)
        # One broken sensor can fail several checks by turns. Only its going or coming back makes the text untrue.
        is_still_true = alert and (alert.evidence["check"] == "missing") == (fault == checks.MISSING)
        if is_still_true and self._is_current(alert):
            return
        evidence: dict[str, Any] = {"sensor": name, "check": FAULTS[fault]}
        if fault != checks.MISSING:
            value = float(network.state.raw[slot, quantity])
            evidence[name] = SURFACE_STATES[int(value)] if quantity == checks.STATE else value
        severity: Severity = "warning" if quantity in (checks.SURFACE, checks.STATE) else "info"
        self.failures[quantity].report(key, severity, evidence, out)


@cached_jit
def _faults(on_arrival: Faults, verdicts: Faults, last_given: Floats, missing_before: Floats) -> Faults:
    faults = on_arrival.copy()
    for slot, quantity in np.ndindex(faults.shape):
        # The other quantities come and go with the weather: a dry road has no freezing point.
        if quantity < _TEMPERATURE_COUNT and -np.inf < last_given[slot, quantity] < missing_before[slot]:
            faults[slot, quantity] = checks.MISSING
        elif faults[slot, quantity] == checks.GOOD:
            faults[slot, quantity] = verdicts[slot, quantity]
    return faults


@cached_jit
def _count_strikes(strikes: NDArray[np.int64], faults: Faults, watched: Mask, has_news: Mask) -> Mask:
    """Updates `strikes`, and returns the sensors that have just failed and have enough for an alert."""
    due = np.zeros(strikes.shape, np.bool_)
    for slot, quantity in np.ndindex(strikes.shape):
        cell = slot, quantity
        if not watched[cell]:
            strikes[cell] = 0
        # Only a new reading counts, or one spike from an hourly station would count at four steps.
        elif has_news[slot]:
            count = int(strikes[cell]) + (_STRIKES_PER_FAULT if faults[cell] else -1)
            strikes[cell] = min(max(count, 0), _MAX_STRIKES)
            due[cell] = faults[cell] != checks.GOOD and strikes[cell] >= _STRIKES_TO_ALERT
    return due
