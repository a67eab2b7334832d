"""The agent's idea of the time. A recorder with no battery starts in 1970, or at the time when it was last shut down.

The time is kept as a base, which is added to the monotonic clock. GPS sets it. Without GPS it follows the system clock,
unless the worker's time shows that to be behind. A clock that is ahead is left alone, for the worker to report: a
missing battery never does that, and the worker's own clock may be the wrong one.
"""

import logging
import threading
import time
from copy import copy
from dataclasses import replace
from typing import Literal

import numpy as np

from roadwatch.models.state import State
from roadwatch.store.boot import boot_id
from roadwatch.telemetry.gps_week import START_OF_2009
from roadwatch.telemetry.readings import Readings

log = logging.getLogger(__name__)

STEP_S = 5.0  # a smaller change is not worth dating anything again
_GPS_DELAY_S = 1.5  # a fix is up to this old when it arrives
_AGREES_S = 60.0
_SECOND_OPINION_S = 5.0  # the worker's time must hold for this long, since its clock can leap too
_ARRIVES_WITHIN_S = 30.0
_START_OF_2020 = 1_577_836_800.0  # a system clock that is earlier has never been set


class ClockState(State):
    boot: str = ""  # the bases mean nothing after the machine has restarted
    base: float = 0.0
    system_base: float = 0.0
    basis: Literal["unchecked", "system", "worker", "gps"] = "unchecked"


class AgentClock:
    """Shared by one agent's threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        base = _system_base()
        self._state = ClockState(boot_id(), base, base)
        self._last_checked: float | None = None  # the base, before the system clock stepped
        self._proposed: tuple[float, float] | None = None  # a base that the worker's time suggests, and since when
        self._former: dict[float, float] = {}  # bases that were in use lately, and until when

    def now(self) -> float:
        return self.snapshot().base + time.monotonic()

    @property
    def system_is_unset(self) -> bool:
        return _is_unset(self.snapshot().system_base)

    @property
    def awaits_second_opinion(self) -> bool:
        return self._proposed is not None

    def snapshot(self) -> ClockState:
        with self._lock:
            if abs((system_base := _system_base()) - self._state.system_base) > 1:
                self._follow_step(system_base)
            return copy(self._state)

    def restore(self, state: ClockState) -> bool:
        """Returns False, and changes nothing, if the state is from before the machine last started."""
        with self._lock:
            if is_this_boot := state.boot == self._state.boot:
                self._state = copy(state)
            return is_this_boot

    def observe(self, readings: Readings) -> None:
        """Takes the time from a receiver's last fix."""
        fixes = readings.time[~np.isnan(readings.column("lat"))]
        if len(fixes) and fixes[-1] >= START_OF_2009:
            with self._lock:
                state, base = self.snapshot(), float(fixes[-1]) - time.monotonic()
                near = [known for known in (state.system_base, state.base) if abs(known - base) <= _GPS_DELAY_S]
                self._set(state.base if state.base in near else (*near, base)[0], "gps")

    def hear_worker(self, worker_time: float | None) -> None:
        """None is for a worker too old to give its time."""
        with self._lock:
            state, now = self.snapshot(), time.monotonic()
            if state.basis in ("gps", "system"):
                return
            base = state.base if worker_time is None else self._base_given(worker_time - now)
            if _is_unset(base):
                return
            if abs(base - state.base) > _AGREES_S:
                if self._proposed is None or abs(base - self._proposed[0]) > _AGREES_S:
                    self._proposed = base, now
                if now < self._proposed[1] + _SECOND_OPINION_S:
                    return
            else:
                base = state.base
            self._set(base, "system" if base == state.system_base else "worker")

    def own_rows_dated(self, readings: Readings, base: float) -> tuple[Readings, float | None]:
        """The readings, with those that this machine has just dated moved to `base`, and the first time of those.

        A program that writes to a pipe uses the system clock, and a row can have been dated just before a change.
        """
        with self._lock:
            state, now = self.snapshot(), time.monotonic()
            self._former = {former: until for former, until in self._former.items() if now < until + _ARRIVES_WITHIN_S}
            others = {state.base, state.system_base, *self._former}
        bases = np.array([base, *(other for other in others if abs(other - base) > STEP_S)])
        ages = now + bases[:, None] - readings.time
        nearest = np.abs(ages).argmin(axis=0)
        age = ages[nearest, np.arange(len(readings))]
        own = (age > -_ARRIVES_WITHIN_S) & (age < now + _ARRIVES_WITHIN_S)  # from since the machine started
        if not own[-1] or (age[-1] > _ARRIVES_WITHIN_S and not _is_unset(bases[nearest[-1]])):
            return readings, None
        dated = readings.time + np.where(own, np.round(base - bases[nearest], 3), 0)
        return replace(readings, time=dated), float(dated[own].min())

    def _base_given(self, workers: float) -> float:
        system = self._state.system_base
        if abs(workers - system) <= _AGREES_S:
            return system
        if self._last_checked is not None and abs(workers - self._last_checked) <= _AGREES_S:
            return self._last_checked  # two clocks against one: the step was wrong
        return max(workers, system)

    def _follow_step(self, system_base: float) -> None:
        state = self._state
        self._former[state.system_base], state.system_base = time.monotonic(), system_base
        if state.basis == "gps" or (_is_unset(system_base) and not _is_unset(state.base)):
            return
        if state.basis != "unchecked":
            self._last_checked = state.base
        still_agrees = state.basis != "unchecked" and abs(system_base - state.base) <= _AGREES_S
        self._set(system_base, "system" if still_agrees else "unchecked")

    def _set(self, base: float, basis: Literal["unchecked", "system", "worker", "gps"]) -> None:
        if abs(change := base - self._state.base) > STEP_S:
            by = {"gps": "GPS", "worker": "the worker's clock"}.get(basis, "the system clock")
            log.warning("The agent's time moves by %+.0f s, to follow %s.", change, by)
            self._former[self._state.base] = time.monotonic()
        self._state.base, self._state.basis, self._proposed = base, basis, None


def _is_unset(base: float) -> bool:
    return base + time.monotonic() < _START_OF_2020


def _system_base() -> float:
    while True:
        before, system, after = time.monotonic(), time.time(), time.monotonic()
        if after - before < 0.1:  # or another thread ran in between, and that would look like a step
            return system - before
