"""Counts one vehicle's trips and alerts again, from its stored readings and any imported ones."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from roadwatch.broker.events import Correction
from roadwatch.models.driving.kinds import ABOUT_THE_VEHICLE
from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.privacy import Privacy, is_stand_in
from roadwatch.store.series import Series
from roadwatch.store.series.embedded.repeats import merged
from roadwatch.stream.fleet.monitor import FleetMonitor
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.recount.comparison import Cluster, clusters, heirs, outdated
from roadwatch.stream.recount.drivers import ANONYMOUS, Drivers
from roadwatch.stream.recount.outcome import Outcome
from roadwatch.stream.recount.stored import StoredPast, read_past, span_of, without_repeats
from roadwatch.stream.series_items import Clearing
from roadwatch.telemetry.alert_kinds import ADVICE_KINDS, DEVICE_KINDS
from roadwatch.telemetry.events import Alert, Trip, last_revisions
from roadwatch.telemetry.group_faults import GROUP_FAULTS
from roadwatch.telemetry.readings import Floats, Mask, Readings, is_present
from roadwatch.telemetry.spans import Span, hull, joined, runs, within

HANDOVER_S = 60.0  # a trip that follows another so soon was parted from it by a change of driver
_NOT_THE_ROSTERS = frozenset({*ABOUT_THE_VEHICLE, *ADVICE_KINDS, *DEVICE_KINDS, *GROUP_FAULTS})
_NO_READINGS = Readings.concat([])


class _Found(NamedTuple):
    readings: Readings  # with their drivers
    alerts: list[Alert]
    trips: list[Trip]


class _Union(NamedTuple):
    """The stored and the imported readings as the device sent them, and for each row where it is from."""

    readings: Readings
    is_imported: Mask
    is_stored: Mask
    stored: Readings  # only the driver and the flags that the store has for it

    def taking(self, rows: Mask) -> "_Union":
        return _Union(self.readings[rows], self.is_imported[rows], self.is_stored[rows], self.stored[rows])


class Recounter:
    """For one group under one version of its settings. It reads `stores`, so nothing may wait to be written to them."""

    def __init__(
        self,
        group: str,
        resolved: ResolvedSettings,
        stores: Sequence[Series],
        privacy: Privacy,
        names: Iterable[str] = (),
    ) -> None:
        """`names` are those of drivers who may be in the store, besides the roster's."""
        self._group, self._resolved, self._stores, self._privacy = group, resolved, stores, privacy
        self._gap_s = resolved.settings.driving.trip_gap_s
        self._drivers = Drivers(group, resolved.roster, privacy, names)
        self._monitors: list[tuple[FleetMonitor, set[str]]] = []  # each with the devices that it has seen

    def after_import(self, readings: Readings, stale: Iterable[str] = ()) -> Outcome:
        """One device's readings, in time order. `stale` are the ids of open trips that no engine will end."""
        readings = Readings(readings.time.round(6), readings.device, readings.columns)
        device, covered = readings.device[0], runs(readings.time, self._gap_s)
        past = self._read(device, hull(covered), with_sequel=True)
        for trip in (trip for trip in past.trips if trip.id in stale):
            trip.end = trip.start
        readings = readings[~implied] if (implied := self._privacy.implied(self._group, readings)).any() else readings
        return self._recount(device, past, readings, covered, covered)

    def after_correction(self, device: str, span: Span) -> Outcome:
        """The roster has changed for this span. Its alerts are judged again only where a driver took over."""
        past = self._read(device, span, with_sequel=False)
        trips = sorted(span_of(trip, self._gap_s) for trip in past.trips)
        handovers = [
            Span(*sorted((one.last, other.first)))
            for one, other in pairwise(trips)
            if abs(other.first - one.last) < HANDOVER_S
        ]
        nearby = span.widened(HANDOVER_S)
        return self._recount(
            device, past, _NO_READINGS, [span], joined(each for each in handovers if each.overlaps(nearby))
        )

    def _read(self, device: str, span: Span, *, with_sequel: bool) -> StoredPast:
        past = read_past(self._stores, self._group, device, span, self._gap_s, with_sequel=with_sequel)
        named = self._drivers.named_records
        return StoredPast(
            past.window, self._drivers.named_readings(past.readings), named(past.alerts), named(past.trips)
        )

    def _recount(
        self, device: str, past: StoredPast, imported: Readings, for_trips: list[Span], for_alerts: list[Span]
    ) -> Outcome:
        # 1. Join the readings, but for those of a trip that is under way, which the live engine is counting.
        stored = without_repeats(past.readings)
        whole = self._union(device, stored, imported)
        under_way = joined(span_of(trip, self._gap_s) for trip in past.trips if trip.end is None)
        is_live = within(whole.readings.time, under_way)
        union = whole.taking(~is_live) if is_live.any() else whole

        # 2. Run the detectors. Only then is it known which rows are an erased driver's.
        found = self._detect(device, union.readings)
        if (kept := self._privacy.kept(self._group, found.readings)) is not None and not kept.all():
            union = union.taking(kept)
            found = self._detect(device, union.readings)

        @cache
        def before() -> _Found:
            """Where nobody was named, a blank would continue the driver before it."""
            rows = stored[~within(stored.time, under_way)]
            drivers = np.where(is_present(rows.column("driver")), rows.column("driver"), device)
            return self._detect(device, Readings(rows.time, rows.device, rows.columns | {"driver": drivers}))

        # 3. Choose what to replace, and give the alerts that stay to their present drivers.
        def is_settled(cluster: Cluster[Alert] | Cluster[Trip]) -> bool:
            ends = (span_of(record, self._gap_s).last for record in cluster.stored)
            is_read = cluster.span.overlaps(past.window) and max(ends, default=0) <= past.window.last
            return is_read and all(record.end for record in cluster.stored)

        trips = filter(is_settled, clusters([trip for trip in past.trips if trip.end], found.trips, self._gap_s))
        new_trips = list(outdated(trips, for_trips, found.trips, lambda: before().trips))
        alerts = filter(is_settled, clusters(past.alerts, found.alerts, self._gap_s))
        new_alerts = [
            cluster
            for cluster in outdated(alerts, for_alerts, found.alerts, lambda: before().alerts)
            if all(_could_be_found(alert, cluster, found.readings) for alert in cluster.stored)
        ]
        replaced: list[Cluster[Alert] | Cluster[Trip]] = [*new_trips, *new_alerts]
        gone = {record.id for cluster in replaced for record in cluster.stored}
        staying = [alert for alert in past.alerts if alert.id not in gone and alert.end]
        staying = (
            [alert for alert in staying if not within(np.array(alert.start.timestamp()), under_way)]
            if under_way
            else staying
        )
        changed: list[Alert | Trip] = [record for cluster in replaced for record in cluster.found]
        changed += self._moved(device, staying, past.window, union, found.readings)

        # 4. Work out what the stores must delete and write.
        readings_span, readings = self._readings_to_store(past, whole, is_live, union, found.readings)
        records: list[Alert | Trip] = [*past.alerts, *past.trips]
        new = {record.id: record for record in changed}
        obsolete = [old for old in records if (old.id in gone or old.id in new) and new.get(old.id) != old]
        records_span = _covering([record.start.timestamp() for record in obsolete])
        neighbours = [
            record
            for record in records
            if records_span and records_span.first <= record.start.timestamp() <= records_span.last
            if record.id not in gone and record.id not in new
        ]
        correction = Correction(
            self._group,
            heirs={id: old for cluster in new_alerts for id, old in heirs(cluster)},
            named_like={record.driver: record.id for record in records if record.driver and is_stand_in(record.driver)},
            withdrawn=sorted(gone - new.keys()),
        )
        asked = hull(for_trips).widened(HANDOVER_S)
        left_open: list[Alert | Trip] = [
            *(a for a in past.alerts if not a.end and a.kind not in _NOT_THE_ROSTERS and span_of(a, 0).overlaps(asked)),
            *(trip for trip in past.trips if not trip.end and span_of(trip, self._gap_s).overlaps(asked)),
        ]
        ends = [span.last for trip in found.trips if (span := span_of(trip, 0)).overlaps(asked)]
        may_go_on = bool(ends) and found.readings.time[-1] - max(ends) < HANDOVER_S
        clearing, count = Clearing(device, readings_span, records_span), int(union.is_imported.sum())
        return Outcome(clearing, readings, [*changed, *neighbours], changed, correction, count, left_open, may_go_on)

    def _union(self, device: str, stored: Readings, imported: Readings) -> _Union:
        """Where both have a value, the imported one wins."""
        if not len(stored):
            everywhere = np.ones(len(imported), bool)
            return _Union(imported, everywhere, ~everywhere, Readings(imported.time, imported.device))

        def marked(rows: Readings, source: str, drivers: Readings) -> Readings:
            notes = {name: np.full(len(rows), 1.0 if name == source else np.nan) for name in ("_stored", "_imported")}
            return rows.with_columns(notes | {"_driver": drivers.column("driver"), "flags": drivers.column("flags")})

        as_sent = stored.with_columns({"driver": self._drivers.as_sent(device, stored)})
        blank = Readings(imported.time, imported.device)
        both = merged([marked(as_sent, "_stored", stored), marked(imported, "_imported", blank)])
        columns = dict(both.columns)
        is_imported, is_stored = is_present(columns.pop("_imported")), is_present(columns.pop("_stored"))
        labels = Readings(both.time, both.device, {"driver": columns.pop("_driver"), "flags": columns.pop("flags")})
        return _Union(Readings(both.time, both.device, columns), is_imported, is_stored, labels)

    def _detect(self, device: str, readings: Readings) -> _Found:
        if not len(readings):
            return _Found(readings, [], [])
        # A monitor is costly to make, and gives out no alert twice, so each serves many vehicles once.
        if (unused := next((pair for pair in self._monitors if device not in pair[1]), None)) is None:
            unused = FleetMonitor(self._group, self._resolved, on_stint=lambda stint: None), set()
            self._monitors = [*self._monitors[-2:], unused]
        (monitor, seen), out = unused, Outputs()
        seen.add(device)
        monitor.process(Arrivals.on_time(readings), out)
        monitor.forget([device], out)
        records = [event for event in out.events if isinstance(event, Alert | Trip)]
        for record in records:
            record.driver = None if record.driver == ANONYMOUS else record.driver
        records = self._privacy.cleared(records)
        return _Found(
            self._drivers.for_storing(device, Readings.concat(out.readings)),
            last_revisions(record for record in records if isinstance(record, Alert)),
            last_revisions(record for record in records if isinstance(record, Trip)),
        )

    def _moved(
        self, device: str, alerts: list[Alert], window: Span, union: _Union, watched: Readings
    ) -> Iterator[Alert]:
        """An alert follows the readings on either side of it, unless it names somebody else than they did."""
        times, had, drivers = watched.time, union.stored.column("driver"), self._drivers
        for alert in alerts:
            start = alert.start.timestamp()
            if alert.kind in _NOT_THE_ROSTERS or not window.first <= start <= window.last:
                continue
            following = int(times.searchsorted(start, "right"))
            near = [
                r for r in (following - 1, following) if 0 <= r < len(times) and abs(times[r] - start) <= self._gap_s
            ]
            rows = [row for row in near if had[row] == alert.driver]
            named = [row for row in rows if not drivers.is_rostered(device, watched, row)]
            if rows and (driver := drivers.at(device, start, watched, (named or rows)[0])) != alert.driver:
                yield from self._privacy.cleared([replace(alert, driver=driver)])

    def _readings_to_store(
        self, past: StoredPast, whole: _Union, is_live: Mask, union: _Union, watched: Readings
    ) -> tuple[Span | None, Readings]:
        """In InfluxDB a reading with another driver is another point, so the span of those is cleared first."""
        if not len(past.readings):
            return None, watched
        differs = np.any([union.stored.column(name) != watched.column(name) for name in ("driver", "flags")], axis=0)
        repeated = np.setdiff1d(_shared_times(past.readings), _shared_times(whole.readings))
        erased = np.setdiff1d(whole.readings.time[whole.is_stored & ~is_live], watched.time)
        times = np.concatenate([watched.time[differs & union.is_stored], repeated, erased])
        if (span := _covering(times[within(times, [past.window])].tolist())) is None:
            return None, watched[union.is_imported]
        untouched = whole.readings.with_columns(whole.stored.columns)[is_live & whole.is_stored]
        parts = [watched[union.is_imported | within(watched.time, [span])], untouched[within(untouched.time, [span])]]
        return span, Readings.concat(parts)


def _shared_times(readings: Readings) -> Floats:
    return np.compress(np.diff(readings.time) == 0, readings.time[1:])


def _covering(times: list[float]) -> Span | None:
    return Span(min(times), max(times)) if times else None


def _could_be_found(alert: Alert, cluster: Cluster[Alert], readings: Readings) -> bool:
    """Whether these readings can overrule a stored alert. An agent sends one reading a second of its accelerometer."""
    source, start = alert.evidence.get("source"), alert.start.timestamp()
    if source == "accelerometer":
        near = readings[slice(*readings.time.searchsorted([start - 2, start + 2]))]
        found_alike = any(other.evidence.get("source") == source for other in cluster.found)
        return found_alike or int(is_present(near.column("accel_x")).sum()) > 6
    return bool(cluster.found) or alert.kind in ABOUT_THE_VEHICLE or source not in (None, "station")
