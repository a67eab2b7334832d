"""A fleet's recent driving from the series store, as the drivers' hours, in bounded memory and time.

Who drove, and which alerts they had, come from the stored trips and alerts. Agents detect at a higher rate than they
send, so detecting again would find other alerts. The readings give only the circumstances.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from math import inf

from msgspec.structs import replace

from roadwatch.console.database import CONSOLE_FILE, Database
from roadwatch.models.driving.risk_trees.hours import PastHour
from roadwatch.models.driving.risk_trees.settings import HISTORY_DAYS
from roadwatch.models.settings import ResolvedSettings, RoadMap
from roadwatch.settings import Settings
from roadwatch.store.journal import JOURNAL_FILE, Journal
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import Series
from roadwatch.stream.fleet.history import stints_in
from roadwatch.stream.recovery import StateLog
from roadwatch.telemetry.events import Alert, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S
from roadwatch.trainer.drivers.history import HourBook
from roadwatch.trainer.drivers.outlines import TripOutline, bare_stints, within_trips

MAX_HOURS = 150_000  # a larger fleet's history is cut to its latest days
MAX_READINGS = 20_000_000  # the remaining vehicles' hours come from their trips alone
_WINDOW_S = 4 * HOUR_S  # of one vehicle, read at once
_LEAST_WINDOW_COST = 4000  # readings; this bounds the queries, and the hours that hold positions


class StoredDriving:
    def __init__(
        self, settings: Settings, series: Series, privacy: Privacy, group: str, resolved: ResolvedSettings
    ) -> None:
        self._data, self._series, self._privacy = settings.data, series, privacy
        self._group, self._resolved = group, resolved
        self._resolved = replace(resolved, road_map=self._workers_road_map())
        self._readings_left = MAX_READINGS
        self._read_until = -inf  # of the vehicle that is being read

    def hours(self, newest: float, known_names: Iterable[str] = ()) -> dict[str, list[PastHour]]:
        """Without dismissed alerts, and without erased drivers, whose rows an unreachable store may still hold."""
        book, dismissed = HourBook(self._resolved.settings), self._dismissed()
        for device, trips in sorted(self._trips(newest, {*known_names, *self._names()}).items()):
            since, until = min(trip.start for trip in trips), max(trip.end for trip in trips)
            stints = list(within_trips(stints_in(self._readings(device, trips), self._resolved), trips))
            stints += [stint for trip in trips for stint in bare_stints(trip, self._read_until)]
            stored = self._series.records(Alert, self._group, device, since - HOUR_S, until + HOUR_S)
            book.add(stints, (a for a in stored if a.id not in dismissed and not self._privacy.is_erased(a)))
        return book.history()

    def _trips(self, newest: float, known_names: set[str]) -> dict[str, list[TripOutline]]:
        """By vehicle, a day at a time from the newest back. A driver with no known name has long since left."""
        names = {self._privacy.key(self._group, name): name for name in known_names}
        trips, hours = defaultdict(list), set[tuple[str, int]]()
        for age in range(HISTORY_DAYS):
            until = newest + 1 - age * DAY_S
            for trip in self._series.records(Trip, self._group, None, until - DAY_S, until):
                if (trip.driver is None or trip.driver in names) and not self._privacy.is_erased(trip):
                    trips[trip.device].append(outline := TripOutline.of(trip, trip.driver and names[trip.driver]))
                    hours.update((trip.driver or trip.device, hour) for hour in _slots(outline, HOUR_S))
            if len(hours) >= MAX_HOURS:
                break
        return trips

    def _readings(self, device: str, trips: list[TripOutline]) -> Iterator[Readings]:
        for window in sorted({window for trip in trips for window in _slots(trip, _WINDOW_S)}):
            self._read_until = since = window * _WINDOW_S
            if self._readings_left <= 0:
                return
            readings = Readings.concat(list(self._series.readings(self._group, device, since, since + _WINDOW_S)))
            self._readings_left -= max(len(readings), _LEAST_WINDOW_COST)
            self._read_until = since + _WINDOW_S
            yield readings

    def _names(self) -> set[str]:
        """The series hold only keys, so the names come from the roster, the console and the worker's state."""
        names = {*self._resolved.roster.drivers, *self._from_console("SELECT DISTINCT driver FROM trips WHERE grp = ?")}
        if (self._data / JOURNAL_FILE).exists():
            with closing(Journal(self._data / JOURNAL_FILE)) as journal:
                engine = StateLog(self._group, journal).recover(lambda: self._resolved, lambda kind, bundle_id: None)
            names |= engine.driver_names()
        return names

    def _workers_road_map(self) -> RoadMap | None:
        """The one that the trees will be applied with, which `serve --osm` may have given."""
        if not (self._data / JOURNAL_FILE).exists():
            return None
        with closing(Journal(self._data / JOURNAL_FILE)) as journal:
            stored = StateLog(self._group, journal).stored().settings
        return stored.road_map if stored else None

    def _dismissed(self) -> set[str]:
        return self._from_console("SELECT id FROM alerts WHERE grp = ? AND state = 'dismissed'")

    def _from_console(self, query: str) -> set[str]:
        if not (self._data / CONSOLE_FILE).exists():
            return set()
        with closing(Database(self._data).sql) as sql:
            return {value for (value,) in sql.execute(query, [self._group])}


def _slots(trip: TripOutline, seconds: float) -> range:
    return range(int(trip.start // seconds), int(trip.end // seconds) + 1)
