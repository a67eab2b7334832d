"""A group's history into the journal and the series store, past MQTT and the notifications."""

import time

from roadwatch.app.recordings import DAY_S, Recording, live_bundles, replayed
from roadwatch.broker.events import event_batches
from roadwatch.settings import Settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.journal import Changes, Journal
from roadwatch.store.packing import pack
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import open_series
from roadwatch.stream.outlets import for_console, without_superseded
from roadwatch.stream.replay import Replay
from roadwatch.stream.series_writer import SeriesWriter, series_item
from roadwatch.telemetry.events import Alert, Event, Trip, moment
from roadwatch.telemetry.text import counted

HINDCAST_DAYS = 2  # forecasts are made for the end of the history only, so that the console has some to show


def import_history(settings: Settings, journal: Journal, group: str, recording: Recording) -> None:
    privacy, series = Privacy(settings.data), open_series(settings.store, settings.data)
    if (kept := privacy.kept(group, recording.readings)) is not None:
        recording = recording._replace(readings=recording.readings[kept])
    readings = recording.readings
    if not len(readings):
        print("Nothing was imported: all of it is of erased drivers.")
        return
    of_stations = bool(readings.has_any("station").any())
    since = readings.time[-1] - HINDCAST_DAYS * DAY_S if of_stations else readings.time[0]
    bundles = live_bundles(settings.models_folder, group, named=False)
    replay = Replay(group, recording.resolved, bundles, since)
    writer = SeriesWriter(journal, series, privacy, settings.store.retention_days)
    events: list[Event] = []
    for out in replayed(replay, recording):
        journal.commit(Changes(queued=[("series", item)] if (item := series_item(group, out)) else []))
        while writer.write_some():
            pass
        events = without_superseded([*events, *out.events]) if of_stations else events + out.events
    series.close()

    changes, is_new = Changes(), group not in journal.groups()
    if is_new:
        changes.snapshots[group] = pack(replay.engine.snapshot())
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
    print(f"Imported {counted(len(readings), 'reading')} into group {group}.")
    print("Its models are warm." if is_new else "Its live state is kept.", end=" ")
    print("`serve` will retrain on this history." if of_stations else "")
    days = settings.store.retention_days
    if expired := int((readings.time < (time.time() if live else readings.time[-1]) - days * DAY_S).sum()):
        print(
            f"Once new data comes, `serve` will delete {counted(expired, 'reading')} of these, as older than "
            f"store.retention_days ({days:g}). Raise it to keep them."
        )
