"""Several sensors of one vehicle as one stream in time order."""

import logging
from collections.abc import Sequence
from copy import copy

import numpy as np

from roadwatch.models.state import Pseudonymise, State
from roadwatch.telemetry.readings import Readings, blank_column, is_present

log = logging.getLogger(__name__)

_HOLD_S = 0.4  # the longest wait that still lets an alert reach the cab within a second
_SKEW_S = 2.0  # a row that is later than this keeps its own time
_HANDOVER_S = 3.0  # a field passes to the next source once a preferred one has lacked it for this long


def with_pseudonyms(readings: Readings, pseudonymise: Pseudonymise) -> Readings:
    if "driver" not in readings.columns:
        return readings
    drivers = [name and pseudonymise(name) for name in readings.columns["driver"]]
    return readings.with_columns({"driver": np.array(drivers, object)})


class MergerState(State):
    held: Readings
    released: float = -np.inf  # the time of the last row that was given out
    reached: dict[str, float] = {}  # each source's latest time
    last_given: dict[str, dict[str, float]] = {}  # field -> source -> time

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        self.held = with_pseudonyms(self.held, pseudonymise)


class Merger:
    """Rows wait briefly for the other sources. One that comes later still, as a GPS fix can, takes the present time.

    A field comes from the first source that has lately given it, because the small steady difference between GPS
    and wheel speed would read as violent acceleration if the two alternated.
    """

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = sources
        self._state = MergerState(Readings.concat([]))
        self._warned = False

    def merge(self, arrived: dict[str, Readings], *, flush: bool) -> Readings:
        if len(self._sources) == 1:
            return Readings.concat(list(arrived.values()))
        parts = [self._without_ceded_fields(name, arrived[name]) for name in self._sources if name in arrived]
        rows = self._retime_late_rows(Readings.concat([self._state.held, *parts]).in_time_order())
        if not len(rows):
            return rows
        self._state.reached |= {name: float(readings.time[-1]) for name, readings in arrived.items()}
        newest = rows.time[-1]
        awaited = [time for time in self._state.reached.values() if time > newest - _HOLD_S and not flush]
        cut = int(np.searchsorted(rows.time, min(awaited, default=newest), side="right"))
        self._state.held = rows[cut:]
        if cut:
            self._state.released = float(rows.time[cut - 1])
        return rows[:cut]

    def _retime_late_rows(self, rows: Readings) -> Readings:
        behind = self._state.released - rows.time
        if len(rows) and behind[0] > _SKEW_S and not self._warned:
            self._warned = True
            log.warning("The sources are %.0f s apart: readings are kept, but alerts may be missed.", behind[0])
        late = (behind >= 0) & (behind <= _SKEW_S)
        if not late.any():
            return rows
        time = rows.time.copy()
        time[late] = self._state.released + 1e-3 * np.arange(1, late.sum() + 1) / late.sum()
        return Readings(time, rows.device, rows.columns).in_time_order()

    def _without_ceded_fields(self, source: str, readings: Readings) -> Readings:
        preferred = self._sources[: self._sources.index(source)]
        ceded = {}
        named = is_present(readings.column("sensor"))  # each pavement sensor has values of its own
        for name, column in readings.columns.items():
            if name in ("adas_alert", "alarm") or not (present := is_present(column) & ~named).any():
                continue
            given = self._state.last_given.setdefault(name, {})
            given[source] = float(readings.time[present][-1])
            if any(abs(given[source] - given.get(other, np.inf)) < _HANDOVER_S for other in preferred):
                ceded[name] = np.where(named, column, blank_column(name, len(readings)))
        return readings.with_columns(ceded)

    def snapshot(self) -> MergerState:
        return copy(self._state)

    def restore(self, state: MergerState) -> None:
        self._state = state
