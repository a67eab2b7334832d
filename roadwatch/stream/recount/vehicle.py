"""Counts one vehicle's trips and alerts again, from its stored readings and any imported ones."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import compress, pairwise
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
from roadwatch.stream.recount.comparison import (
    Cluster,
    clusters,
    heirs,
    keep_what_an_agent_measured,
    outdated,
    sparing_devices_own,
)
from roadwatch.stream.recount.drivers import ANONYMOUS, Drivers
from roadwatch.stream.recount.outcome import Outcome
from roadwatch.stream.recount.stored import StoredPast, reach_of, read_past
from roadwatch.stream.recount.union import Union
from roadwatch.stream.series_items import Clearing
from roadwatch.telemetry.alert_kinds import ADVICE_KINDS, DEVICE_KINDS
from roadwatch.telemetry.events import Alert, Revised, Trip, last_revisions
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
        if (implied := self._privacy.implied(self._group, readings)).any():
            readings = readings[~implied]
        return self._recount(device, past, readings, covered, covered)

    def after_backlog(self, device: str, span: Span) -> Outcome:
        """Readings or a device's own alerts have been stored for this span, which had been imported."""
        return self._recount(device, self._read(device, span, with_sequel=True), _NO_READINGS, [span], [span])

    def after_correction(self, device: str, span: Span) -> Outcome:
        """The roster has changed for this span. Its alerts are judged again only where a driver took over."""
        past = self._read(device, span, with_sequel=False)
        trips = sorted(reach_of(trip, self._gap_s) for trip in past.trips)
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
        """Trips and alerts in those spans are replaced even if the detectors would have found the same before."""
        # 1. Join the readings. Those of a trip that is under way are set aside, since the live engine is counting it.
        stored = merged([past.readings]) if len(past.readings) else past.readings
        whole = Union.of(stored, self._drivers.as_sent(device, stored), imported)
        under_way = joined(reach_of(trip, self._gap_s) for trip in past.trips if trip.end is None)
        is_live = within(whole.readings.time, under_way)
        union, erased = self._with_erased_drives_continued(device, whole.taking(~is_live)), np.empty(0)

        # 2. Run the detectors. Only then is it known which rows are an erased driver's.
        found = self._detect(device, union.readings)
        if (kept := self._privacy.kept(self._group, found.readings)) is not None:
            after_erasure = kept & self._is_under_key(found.readings)
            if after_erasure.any() or not kept.all():
                erased = union.readings.time[~kept & union.is_stored]
                union = union.naming(after_erasure, ANONYMOUS).taking(kept)
                found = self._detect(device, union.readings)

        # 3. In InfluxDB a reading under another driver is another point, so the span of those is written afresh.
        repeated = np.setdiff1d(_shared_times(past.readings), _shared_times(stored))
        times = np.concatenate([union.relabelled(found.readings), erased, repeated])
        cleared = _covering(times[within(times, [past.window])].tolist())
        readings = found.readings[union.is_imported]
        if cleared:
            set_aside = whole.taking(is_live & within(whole.readings.time, [cleared])).as_stored()
            rewritten = found.readings[union.is_imported | within(found.readings.time, [cleared])]
            readings = Readings.concat([rewritten, set_aside])

        # 4. Choose what to replace. Nothing can differ that was over before the last reading that is as it was.
        asked = hull(for_trips)
        unchanged = stored.time[stored.time < hull([asked, cleared or asked]).first]
        since = max(past.window.first, unchanged.max(initial=-np.inf) - HANDOVER_S)
        before = cache(lambda: self._detect(device, _all_named(stored[~within(stored.time, under_way)])))
        trips = self._settled([trip for trip in past.trips if trip.end], found.trips, past, since)
        new_trips = list(outdated(trips, for_trips, found.trips, lambda: before().trips))
        for trip_cluster in new_trips if "accel_x" in stored.columns else ():
            keep_what_an_agent_measured(trip_cluster, lambda: before().trips)
        alerts = self._settled(past.alerts, found.alerts, past, since)
        new_alerts = [
            sparing_devices_own(cluster, found.readings)
            for cluster in outdated(alerts, for_alerts, found.alerts, lambda: before().alerts)
        ]
        replaced: list[Cluster[Alert] | Cluster[Trip]] = [*new_trips, *new_alerts]
        gone = {record.id for cluster in replaced for record in cluster.stored}
        changed: list[Alert | Trip] = [record for cluster in replaced for record in cluster.found]

        # 5. Give the alerts that stay to their present drivers.
        staying = [alert for alert in past.alerts if alert.id not in gone and alert.end]
        starts = np.array([alert.start.timestamp() for alert in staying])
        movable = compress(staying, within(starts, [past.window]) & ~within(starts, under_way))
        changed += self._moved(device, movable, union, found.readings)

        records: list[Alert | Trip] = [*past.alerts, *past.trips]
        records_cleared, neighbours = _cleared_for(changed, gone, records)
        changing = {record.id for record in changed}  # those may have another driver by the time they are looked up
        namesakes = sorted(records, key=lambda record: record.id not in changing)
        correction = Correction(
            self._group,
            heirs={id: old for cluster in new_alerts for id, old in heirs(cluster)},
            named_like={r.driver: r.id for r in namesakes if r.driver and is_stand_in(r.driver)},
            withdrawn=sorted(gone - changing),
        )
        nearby = asked.widened(HANDOVER_S)
        ends = [span.last for trip in found.trips if (span := reach_of(trip, 0)).overlaps(nearby)]
        return Outcome(
            clearing=Clearing(device, cleared, records_cleared),
            readings=readings,
            stored=[*changed, *neighbours],
            changed=changed,
            correction=correction,
            imported=int(union.is_imported.sum()),
            left_open=[
                r for r in records if not r.end and _has_driver(r) and reach_of(r, self._gap_s).overlaps(nearby)
            ],
            loose_end=found.readings.time[-1] if ends and found.readings.time[-1] - max(ends) < HANDOVER_S else None,
        )

    def _with_erased_drives_continued(self, device: str, union: Union) -> Union:
        """A drive can go on past its last stored reading, and the row that named its driver has been erased."""
        times = union.readings.time
        for end, key in self._privacy.ends_of_named_drives(self._group, device):
            row = int(times.searchsorted(end, "right"))
            follows = row < len(times) and times[row] - end <= self._gap_s and not union.is_stored[row]
            if follows and union.readings.column("driver")[row] is None:
                union = union.naming(row, key)
        return union

    def _is_under_key(self, watched: Readings) -> Mask:
        return np.fromiter(map(self._privacy.is_key, watched.column("driver").tolist()), bool, len(watched))

    def _settled(
        self, stored: list[Revised], found: list[Revised], past: StoredPast, since: float
    ) -> Iterator[Cluster[Revised]]:
        """The clusters that reach past `since`, and whose stored records have ended within the readings at hand."""
        first, last = past.readings.time.min(initial=past.window.first), past.window.last
        for cluster in clusters(stored, found, self._gap_s):
            spans = (reach_of(record, self._gap_s) for record in cluster.stored)
            if cluster.span.overlaps(Span(since, last)) and all(first <= s.first and s.last <= last for s in spans):
                yield cluster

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

    def _moved(self, device: str, alerts: Iterable[Alert], union: Union, watched: Readings) -> Iterator[Alert]:
        """An alert follows the readings on either side of it, unless it names somebody else than they did."""
        times, had, drivers = watched.time, union.labels.column("driver"), self._drivers
        for alert in filter(_has_driver, alerts):
            start = alert.start.timestamp()
            following = int(times.searchsorted(start, "right"))
            near = [
                r for r in (following - 1, following) if 0 <= r < len(times) and abs(times[r] - start) <= self._gap_s
            ]
            rows = [row for row in near if had[row] == alert.driver]
            named = [row for row in rows if not drivers.is_rostered(device, watched, row)]
            if rows and (driver := drivers.at(device, start, watched, (named or rows)[0])) != alert.driver:
                yield from self._privacy.cleared([replace(alert, driver=driver)])


def _has_driver(record: Alert | Trip) -> bool:
    return isinstance(record, Trip) or record.kind not in _NOT_THE_ROSTERS


def _all_named(stored: Readings) -> Readings:
    """Where nobody drove, the device stands in, since a blank would continue the driver before it."""
    drivers = stored.column("driver")
    return stored.with_columns({"driver": np.where(is_present(drivers), drivers, stored.device)})


def _cleared_for(
    changed: list[Alert | Trip], gone: set[str], stored: list[Alert | Trip]
) -> tuple[Span | None, list[Alert | Trip]]:
    """The span of the stored records that are out of date, and the sound ones in it, which must be written again."""
    new = {record.id: record for record in changed}
    touched = gone | new.keys()
    span = _covering([old.start.timestamp() for old in stored if old.id in touched and new.get(old.id) != old])
    sound = (old for old in stored if old.id not in touched)
    return span, [old for old in sound if span and span.first <= old.start.timestamp() <= span.last]


def _shared_times(readings: Readings) -> Floats:
    return np.compress(np.diff(readings.time) == 0, readings.time[1:])


def _covering(times: list[float]) -> Span | None:
    return Span(min(times), max(times)) if times else None
