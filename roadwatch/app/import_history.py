"""Stores a group's history in the journal and the series store. Nobody is notified.

A vehicle's readings join those that are stored, and its trips and alerts are counted from them all. The same goes for
a station network until it reports live. So it does not matter how the history is cut into files, nor how often or in
what order they are imported.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from roadwatch.app.recordings import Recording, live_bundles, load_recording, replayed
from roadwatch.broker.events import Correction, event_batches
from roadwatch.progress import progress
from roadwatch.readers.cells.table import Cells
from roadwatch.settings import Settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import Changes, Journal, owned_journal
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import Series, open_series
from roadwatch.store.series.base import EARLIEST, LATEST
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.engine import FLEET, STATIONS, Engine
from roadwatch.stream.imported_times import ImportedTimes
from roadwatch.stream.inputs import Finished
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.outgoing import for_console, mqtt_items, without_superseded
from roadwatch.stream.recount.outcome import Outcome, queued
from roadwatch.stream.recount.stations import HINDCAST_S, EarlierImports, imported_until, mark_imported
from roadwatch.stream.recount.stored import CONTEXT_S, reach_of
from roadwatch.stream.recovery import StateLog
from roadwatch.stream.replay import Replay
from roadwatch.stream.roster_changes import corrections_to, with_followed_roster
from roadwatch.stream.series_writer import SeriesWriter, series_item
from roadwatch.telemetry.alert_kinds import ADVICE_KINDS
from roadwatch.telemetry.events import (
    Alert,
    DeviceRemoved,
    Event,
    Forecast,
    ModelStatus,
    StationStatus,
    Trip,
    last_revisions,
    moment,
)
from roadwatch.telemetry.readings import Mask, Readings
from roadwatch.telemetry.spans import runs
from roadwatch.telemetry.units import DAY_S

if TYPE_CHECKING:
    from roadwatch.stream.recount.vehicle import Recounter

ROWS_A_COMMIT = 100_000


class Imported(NamedTuple):
    readings: int
    has_warmed: bool = False  # the group's models, from this history; otherwise its live state is kept
    will_retrain: bool = False
    past_retention: int = 0  # readings that `serve` will delete


def import_history(
    settings: Settings,
    group: str,
    files: list[Path],
    map: Path | None,
    stations: Path | None,
    device: str | None,
    osm: Path | None = None,
) -> Imported:
    with owned_journal(settings.data) as journal:
        recording = load_recording(files, settings.group(group), map, stations, device).on_road_map(settings.data, osm)
        with closing(open_series(settings.store, settings.data)) as series:
            return _Import(settings, journal, series, group, recording).run()


class _Import:
    def __init__(self, settings: Settings, journal: Journal, series: Series, group: str, recording: Recording) -> None:
        self._settings, self._journal, self._group, self._recording = settings, journal, group, recording
        self._privacy, self._log = Privacy(settings.data), StateLog(group, journal)
        self._writer = SeriesWriter(journal, series, self._privacy, settings.store.retention_days)
        self._live = settings.worker.clock == "live"
        self._is_new = group not in journal.groups()
        bundles = BundleCache(Bundles(settings.models_folder))
        self._engine = self._log.recover(lambda: recording.resolved, bundles.load)
        self._reached, self._names_in_state = self._engine.now, self._engine.driver_names()
        devices = {*recording.readings.device.tolist(), *(row[0] for row in journal.devices(group))}
        self._resolved = with_followed_roster(self._engine, recording.resolved, self._privacy, devices)

    def run(self) -> Imported:
        readings = self._recording.readings
        if not len(allowed := self._privacy.without_erased(self._group, readings)):
            return Imported(0)
        self._commit(Changes())  # what a killed command has left
        if not self._is_new:
            self._bring_state_up_to_date()
        has_stations = bool(allowed.has_any("station").any())
        earlier = self._earlier_imports() if has_stations and not self._is_new else None
        station_ids = self._replay(allowed, has_stations, earlier) if self._is_new or has_stations else set()
        of_stations = _of_stations(readings, station_ids)
        count = int(of_stations.sum()) + self._count_vehicles(readings[~of_stations] if station_ids else readings)
        will_retrain = self._ask_to_retrain(has_stations, has_vehicles=not of_stations.all())
        oldest_kept = (time.time() if self._live else readings.time[-1]) - self._settings.store.retention_days * DAY_S
        has_warmed = self._is_new or earlier is not None
        return Imported(count, has_warmed, will_retrain, min(int((allowed.time < oldest_kept).sum()), count))

    def _ask_to_retrain(self, has_stations: bool, has_vehicles: bool) -> bool:
        """Returns whether `serve` will do it."""
        wanted = {STATIONS: has_stations, FLEET: has_vehicles and self._resolved.settings.trees.retrain_days > 0}
        for kind in (kinds := [kind for kind in wanted if wanted[kind]]):
            Bundles(self._settings.models_folder).mark_due(kind, self._group)
        return bool(kinds) and self._settings.worker.retrain

    def _bring_state_up_to_date(self) -> None:
        """With the roster that this import goes by. `serve` applies its corrections to whatever is not imported."""
        engine, changes = self._engine, Changes()
        if not engine.station_ids:  # a station's steps must not be skipped
            engine.now = max(engine.now, min(float(self._recording.readings.time[-1]), time.time()))
        changes.corrections += corrections_to(engine, self._resolved.roster)
        engine.use_settings(replace(engine.resolved, roster=self._resolved.roster))
        self._log.save(engine.snapshot(), changes)
        self._queue_for_console([], changes, engine)
        self._commit(changes)

    def _stores(self) -> list[Series]:
        return [store for store in self._writer.stores() if self._group in store.groups()]

    def _earlier_imports(self) -> EarlierImports | None:
        """None if the stations have a live state to keep."""
        if (until := imported_until(self._engine, self._journal)) is None:
            return None
        return EarlierImports(self._group, self._stores(), self._engine.station_ids, until)

    def _replay(self, imported: Readings, has_stations: bool, earlier: EarlierImports | None) -> set[str]:
        """Warms the models that have no live state, and stores what concerns stations. Returns the ids of those."""
        readings = earlier.joined_with(imported) if earlier else imported
        since = readings.time[-1] - HINDCAST_S if has_stations else readings.time[0]
        bundles = live_bundles(self._settings.models_folder, self._group, named=False)
        replay = Replay(self._group, self._resolved, bundles, since)
        events: list[Event] = []
        station_ids: set[str] = set()
        for out in replayed(replay, Recording(readings, self._resolved)):
            station_ids |= replay.engine.station_ids
            own = [event for event in out.events if not _is_counted_again(event, station_ids)]
            events = without_superseded([*events, *own]) if has_stations else events + own
            if station_ids:
                rows = Readings.concat(out.readings)
                rows = rows[(imported.time[0] <= rows.time) & (rows.time <= imported.time[-1])]
                forecasts: list[Event] = [event for event in own if isinstance(event, Forecast)]
                self._commit(self._for_series(Outputs([rows[_of_stations(rows, station_ids)]], forecasts)))

        if earlier:
            self._replace_hindcast(earlier, replay.engine, events)
            return station_ids
        events = self._privacy.cleared(self._worth_keeping(events))
        changes = self._for_series(Outputs(events=[event for event in events if isinstance(event, Alert)]))
        if self._is_new:
            mark_imported(self._group, state := replay.engine.snapshot(), changes)
            self._log.save(state, changes)
            self._engine = replay.engine
        self._queue_for_console(events, changes, replay.engine if self._is_new else None)
        self._commit(changes)
        return station_ids

    def _replace_hindcast(self, earlier: EarlierImports, warmed: Engine, events: list[Event]) -> None:
        """Takes the stations' state and events from `warmed`. Any vehicles of the group keep their own."""
        state, changes, worker = self._engine.snapshot(), Changes(), self._settings.worker.name
        state.monitors[STATIONS] = warmed.snapshot().monitors[STATIONS]
        mark_imported(self._group, state, changes)
        state.station_ids, state.now = sorted(warmed.station_ids), max(state.now, warmed.now)
        self._engine.restore(state)
        self._log.save(state, changes)

        revisions = [event for event in events if isinstance(event, Alert) and event.device in warmed.station_ids]
        old, new = earlier.alerts(), last_revisions(revisions)
        ends = earlier.endings(old, new)
        self._queue_for_console([*ends], changes)  # one that has been handled stays, and must not stay open
        changes.queued += [("mqtt", item) for item in mqtt_items([*filter(earlier.was_published, ends)])]
        changes.queued += queued(self._group, list(earlier.withdrawal(old, new)), worker, self._live)
        changes.queued += self._for_series(Outputs(events=[*new])).queued
        # The console keeps every revision, as each alert's history.
        batches = event_batches(worker, {}, [*revisions], self._live, quiet=True, correction=Correction(self._group))
        changes.queued += [("console", body) for body in batches]
        news: list[Event] = [event for event in events if isinstance(event, StationStatus | Forecast | ModelStatus)]
        news += [DeviceRemoved(group=self._group, device=id) for id in earlier.stations if id not in warmed.station_ids]
        self._queue_for_console(news, changes, self._engine)
        self._commit(changes)

    def _worth_keeping(self, events: list[Event]) -> list[Event]:
        ended = {event.id: event for event in events if isinstance(event, Alert) and event.end}
        # Advice that has lapsed was given to nobody, and would depend on where the import began.
        unwanted = {id for id, alert in ended.items() if alert.kind in ADVICE_KINDS}
        if not self._is_new:
            # The live state knows nothing of these episodes, so it would never end them or supersede these statuses.
            events = [alert for alert in ended.values() if not self._is_told_already(alert)]
        return [event for event in events if not (isinstance(event, Alert) and event.id in unwanted)]

    def _is_told_already(self, alert: Alert) -> bool:
        """An episode that the edge of a file has cut starts at another time, and so has another id."""
        span = reach_of(alert, 0)
        since = max(span.first - CONTEXT_S, EARLIEST)
        stored = (
            old
            for store in self._writer.stores()
            for old in store.records(Alert, self._group, alert.device, since, LATEST)
        )
        return any(
            (old.kind, old.detail) == (alert.kind, alert.detail) and reach_of(old, 0).overlaps(span) for old in stored
        )

    def _count_vehicles(self, readings: Readings) -> int:
        """Returns how many readings were taken."""
        if not len(readings):
            return 0
        from roadwatch.stream.recount.vehicle import Recounter  # a station network never loads numba

        names = set(readings.column("driver").tolist()) - {None}
        recounter = Recounter(self._group, self._resolved, self._stores(), self._privacy, names | self._names_in_state)
        imported, gap_s = ImportedTimes(self._group, self._journal), self._resolved.settings.driving.trip_gap_s
        latest = time.time() if self._live else LATEST  # a row that is dated ahead must not hold up live alerts
        outcomes: list[Outcome] = []
        changes = Changes()
        taken = uncommitted = 0
        with progress("Storing", len(readings)) as advance:
            for own in _by_vehicle(readings):
                outcomes.append(self._count(recounter, own))
                imported.add(own.device[0], runs(own.time[own.time <= latest], gap_s), changes)
                taken, uncommitted = taken + outcomes[-1].imported, uncommitted + len(own)
                if uncommitted >= ROWS_A_COMMIT:
                    self._commit_outcomes(outcomes, changes)
                    outcomes, changes, uncommitted = [], Changes(), 0
                advance(len(own))
            self._commit_outcomes(outcomes, changes)
        return taken

    def _count(self, recounter: "Recounter", readings: Readings) -> Outcome:
        outcome = recounter.after_import(readings)
        if not (under_way := [record for record in outcome.left_open if isinstance(record, Trip)]):
            return outcome
        self._end_live_trip(readings, under_way)
        return recounter.after_import(readings, stale={trip.id for trip in under_way})

    def _end_live_trip(self, readings: Readings, under_way: list[Trip]) -> None:
        """The live engine sees the rest of it, so that it will not count the vehicle's backlog a second time."""
        device, engine, out = readings.device[0], self._engine, Outputs()
        rest = readings[readings.time >= min(trip.start for trip in under_way).timestamp()]
        rest = self._privacy.without_erased(self._group, rest)
        latest, engine.now = engine.now, self._reached  # or time would pass for the other vehicles
        engine.apply(
            Arrivals(rest, np.full(len(rest), engine.now), np.zeros(len(rest), np.int8), np.zeros(len(rest), bool)), out
        )
        engine.apply(Finished(engine.now, [device]), out)
        engine.now = latest
        events = self._privacy.cleared(out.events)
        opened_here = {event.id for event in events if isinstance(event, Alert) and not event.revision}
        ends = [event for event in events if isinstance(event, Alert) and event.end and event.id not in opened_here]
        changes = self._for_series(Outputs(events=events))
        changes.queued += [("mqtt", item) for item in mqtt_items(ends)]  # subscribers have heard them open
        self._queue_for_console(events, changes)
        self._log.save(engine.snapshot(), changes)
        self._commit(changes)

    def _for_series(self, out: Outputs) -> Changes:
        return Changes(queued=[("series", item)] if (item := series_item(self._group, out)) else [])

    def _queue_for_console(self, events: list[Event], changes: Changes, clock_of: Engine | None = None) -> None:
        clocks = {self._group: moment(clock_of.now)} if clock_of and clock_of.now else {}
        batches = event_batches(
            self._settings.worker.name, clocks, for_console(events, behind=False), self._live, quiet=True
        )
        changes.queued += [("console", body) for body in batches]

    def _commit_outcomes(self, outcomes: list[Outcome], changes: Changes) -> None:
        changes.queued += queued(self._group, outcomes, self._settings.worker.name, self._live)
        self._commit(changes)

    def _commit(self, changes: Changes) -> None:
        """Leaves the series store with all that the journal had for it."""
        self._journal.commit(changes)
        self._writer.write_all()
        self._journal.commit(Changes())


def _is_counted_again(event: Event, station_ids: set[str]) -> bool:
    """Warnings of ice are not, since they take a station, nor is advice, which takes the whole fleet."""
    if isinstance(event, Alert):
        return not (
            event.device in station_ids or event.kind in ADVICE_KINDS or event.evidence.get("source") == "station"
        )
    return isinstance(event, Trip)


def _of_stations(readings: Readings, station_ids: set[str]) -> Mask:
    if not station_ids:
        return np.zeros(len(readings), bool)
    is_station: Mask = np.array([device in station_ids for device in readings.device.tolist()], bool)
    return is_station & ~readings.has_any("vehicle")


def _by_vehicle(readings: Readings) -> Iterator[Readings]:
    """Each one's readings in time order. They are parted at long gaps, so that what is stored in those is not read."""
    _, places = Cells(readings.device.tolist()).distinct()
    order = np.argsort(places, kind="stable")
    is_cut = (np.diff(places[order]) != 0) | (np.diff(readings.time[order]) > 3 * CONTEXT_S)
    for start, end in pairwise([0, *(np.flatnonzero(is_cut) + 1).tolist(), len(order)]):
        yield readings[order[start:end]]
