"""Does the hindcast again for a station network that only imports have fed, from all that they have brought."""

import time
from collections.abc import Iterator, Sequence
from math import inf

import numpy as np
from msgspec.structs import replace

from roadwatch.broker.events import Correction
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.series import Series
from roadwatch.store.series.base import EARLIEST, LATEST
from roadwatch.store.series.embedded.repeats import merged
from roadwatch.stream.engine import STATIONS, Engine, EngineState
from roadwatch.stream.recount.comparison import clusters, heirs
from roadwatch.stream.recount.outcome import Outcome
from roadwatch.stream.series_items import Clearing
from roadwatch.telemetry.events import Alert, last_revisions, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.spans import Span
from roadwatch.telemetry.units import DAY_S

HINDCAST_S = 2 * DAY_S  # forecasts are made for the end of the history only, so that the console has some to show
_LAST_IMPORTED = "hindcast "  # with the group, the name of a note in the journal


def mark_imported(group: str, state: EngineState, changes: Changes) -> None:
    """Call it before saving a state whose stations have only been imported."""
    if stations := state.monitors.get(STATIONS):
        stations.await_live_readings(time.time())
        changes.notes[_LAST_IMPORTED + group] = stations.times.arrival


def imported_until(engine: Engine, journal: Journal) -> float | None:
    """The time of the stations' last reading, or None if any has reported live. With no reading it is -inf."""
    stations = engine.snapshot().monitors.get(STATIONS)
    last: float = stations.times.arrival if stations else -inf
    return last if last in (-inf, journal.note(_LAST_IMPORTED + engine.group)) else None


class EarlierImports:
    """What the imports before this one have left of a network. The last of their readings is at `until`."""

    def __init__(self, group: str, stores: Sequence[Series], stations: set[str], until: float) -> None:
        self._group, self._stores, self._until = group, stores, until
        self.stations = sorted(stations)

    def joined_with(self, imported: Readings) -> Readings:
        """With the stored readings that the models still remember at the end. The imported values win."""
        from roadwatch.models.pavement.site_offsets import SAMPLED_S  # the longest of their memories

        since = max(self._until, float(imported.time[-1])) - HINDCAST_S - SAMPLED_S
        parts, is_joined = [], np.zeros(len(imported), bool)
        for station in self.stations:
            stored = [rows for store in self._stores for rows in store.readings(self._group, station, since)]
            if stored:
                is_joined |= (own := imported.device == station)
                parts.append(merged([*stored, imported[own]]))
        rows = Readings.concat([*parts, imported[~is_joined]]).in_time_order()
        return Readings(rows.time, rows.device, {name: rows.columns[name] for name in rows.columns if name != "flags"})

    def alerts(self) -> list[Alert]:
        """Those of the last hindcast, and any that a worker has raised since then for want of readings."""
        since = max(self._until - HINDCAST_S, EARLIEST)
        return last_revisions(
            alert
            for station in self.stations
            for store in self._stores
            for alert in store.records(Alert, self._group, station, since, LATEST)
        )

    def withdrawal(self, old: list[Alert], new: list[Alert]) -> Iterator[Outcome]:
        """Removes the `old` alerts from the series store, and from the console those that are not among the `new`."""
        for station in self.stations:
            if not (stored := [alert for alert in old if alert.device == station]):
                continue
            found = [alert for alert in new if alert.device == station]
            starts = [alert.start.timestamp() for alert in stored]
            correction = Correction(
                self._group,
                heirs={id: ids for cluster in clusters(stored, found, 0) for id, ids in heirs(cluster)},
                withdrawn=sorted({alert.id for alert in stored} - {alert.id for alert in found}),
            )
            clearing = Clearing(station, None, Span(min(starts), max(starts)))
            yield Outcome(clearing, Readings.concat([]), [*found], [*found], correction, 0, [], None)

    def endings(self, old: list[Alert], new: list[Alert]) -> list[Alert]:
        """A last revision for each `old` alert that is open and is not among the `new`."""
        found, until = {alert.id for alert in new}, self._until
        return [
            replace(alert, end=max(moment(until), alert.start), revision=alert.revision + 1)
            for alert in old
            if not alert.end and alert.id not in found
        ]

    def was_published(self, alert: Alert) -> bool:
        """A worker has raised it, and not an import."""
        return alert.start.timestamp() > self._until
