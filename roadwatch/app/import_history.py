"""Stores a group's history in the journal and the series store. Nothing is published, and nobody is notified."""

import time
from pathlib import Path
from typing import NamedTuple

from roadwatch.app.recordings import Recording, live_bundles, load_recording, replayed
from roadwatch.broker.events import event_batches
from roadwatch.settings import Settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import Changes, Journal, owned_journal
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import open_series
from roadwatch.store.snapshots import pack_snapshot
from roadwatch.stream.engine import STATIONS
from roadwatch.stream.outgoing import for_console, without_superseded
from roadwatch.stream.replay import Replay
from roadwatch.stream.series_writer import SeriesWriter, series_item
from roadwatch.telemetry.events import Alert, Event, Trip, moment
from roadwatch.telemetry.units import DAY_S

HINDCAST_DAYS = 2  # forecasts are made for the end of the history only, so that the console has some to show


class Imported(NamedTuple):
    readings: int
    is_new_group: bool = False  # so its models are warm from this history; otherwise its live state is kept
    has_stations: bool = False
    past_retention: int = 0  # readings that `serve` will delete


def import_history(
    settings: Settings, group: str, files: list[Path], map: Path | None, stations: Path | None, device: str | None
) -> Imported:
    with owned_journal(settings.data) as journal:
        return _import(settings, journal, group, load_recording(files, settings.group(group), map, stations, device))


def _import(settings: Settings, journal: Journal, group: str, recording: Recording) -> Imported:
    privacy, series = Privacy(settings.data), open_series(settings.store, settings.data)
    readings = privacy.without_erased(group, recording.readings)
    if not len(readings):
        return Imported(0)
    of_stations = bool(readings.has_any("station").any())
    since = readings.time[-1] - HINDCAST_DAYS * DAY_S if of_stations else readings.time[0]
    bundles = live_bundles(settings.models_folder, group, named=False)
    replay = Replay(group, recording.resolved, bundles, since)
    writer = SeriesWriter(journal, series, privacy, settings.store.retention_days)
    events: list[Event] = []
    for out in replayed(replay, recording._replace(readings=readings)):
        journal.commit(Changes(queued=[("series", item)] if (item := series_item(group, out)) else []))
        while writer.write_some():
            pass
        events = without_superseded([*events, *out.events]) if of_stations else events + out.events
    series.close()

    changes, is_new = Changes(), group not in journal.groups()
    if is_new:
        state = replay.engine.snapshot()
        if STATIONS in state.monitors:
            state.monitors[STATIONS].await_live_readings(time.time())
        changes.snapshots[group] = pack_snapshot("group", state)
    else:
        # The live state knows nothing of these episodes, so it would never end them or supersede these statuses.
        events = [event for event in events if isinstance(event, Alert | Trip) and event.end]
    events = [event for event in for_console(events, behind=False) if not privacy.is_erased(event)]
    clocks = {group: moment(replay.engine.now)} if is_new else {}
    live = settings.worker.clock == "live"
    changes.queued = [
        ("console", body) for body in event_batches(settings.worker.name, clocks, events, live, quiet=True)
    ]
    journal.commit(changes)
    if of_stations:
        Bundles(settings.models_folder).mark_due("pavement", group)
    oldest_kept = (time.time() if live else readings.time[-1]) - settings.store.retention_days * DAY_S
    return Imported(len(readings), is_new, of_stations, int((readings.time < oldest_kept).sum()))
