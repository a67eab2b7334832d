"""Takes a driver out of everything in a data folder. It works from keys, since a restore knows no names."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from roadwatch.app.driver_search import DriverSearch
from roadwatch.broker.events import EventBatch, event_batches
from roadwatch.console.database import CONSOLE_FILE, Database
from roadwatch.console.erasure import erase_drivers, mentions
from roadwatch.models.driving.risk_trees.trees import TREES_FILE, FleetTrees
from roadwatch.progress import progress
from roadwatch.readers.column_maps import load_map
from roadwatch.settings import Settings
from roadwatch.store.backups import remove_leftovers, upkeep_lock
from roadwatch.store.bundles import Bundles, load_bundle, save_bundle
from roadwatch.store.database import DamagedFileError
from roadwatch.store.group_settings import resolve
from roadwatch.store.journal import JOURNAL_FILE, Changes, Journal, Queue
from roadwatch.store.later_changes import tell_backups
from roadwatch.store.locks import exclusive
from roadwatch.store.privacy import ERASURES_FILE, KEY_FILE, Erasure, Privacy, read_erasures
from roadwatch.store.series import open_all_series
from roadwatch.store.series.base import LATEST, StoreUnavailableError
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.engine import FLEET, Engine
from roadwatch.stream.held_messages import without_erased
from roadwatch.stream.inputs import Finished
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.outgoing import mqtt_items
from roadwatch.stream.recovery import StateLog
from roadwatch.stream.roster_changes import corrections_to, with_followed_roster
from roadwatch.stream.series_items import SeriesItem
from roadwatch.stream.series_writer import series_item
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import Alert, Event, Forecast, Quarantined, Trip

log = logging.getLogger(__name__)


@contextmanager
def at_rest(data: Path) -> Iterator[None]:
    """Keeps `serve` and backups off the folder."""
    try:
        with (
            exclusive(data / "worker.lock", "`roadwatch serve`"),
            exclusive(data / "console.lock", "`roadwatch serve`"),
            upkeep_lock(data),
        ):
            yield
    except sqlite3.Error as error:
        raise RoadwatchError(
            f"a database in {data} cannot be changed ({error}): mend that, and run this again"
        ) from None


class Erased(NamedTuple):
    console_records: int
    unreached_backups: list[Path]  # folders whose list of erasures could not be brought up to date
    series_problem: str | None  # why the series could not be erased now; `serve` will do it


def erase_driver(settings: Settings, group: str, driver: str, *, even_if_unknown: bool = False) -> Erased:
    data = settings.data
    if not any((data / name).exists() for name in (KEY_FILE, CONSOLE_FILE)):
        raise InputError(f"{data} holds no data: give the --data that `roadwatch serve` uses")
    with at_rest(data):
        privacy = Privacy(data)
        with progress("Searching", None):
            search = DriverSearch(settings, privacy, group, driver)
        if not even_if_unknown:
            search.require_found()
        erasure = search.erasure(time.time())
        privacy.record([erasure])
        unreached = tell_backups(data)
        with progress("Erasing", None):
            records = scrub(settings, privacy, [erasure])
            remove_leftovers(data)
            try:
                erase_series(settings, [erasure], whatever_the_date=True)
            except StoreUnavailableError as error:
                return Erased(records, unreached, str(error))
    return Erased(records, unreached, None)


def erase_again(settings: Settings) -> int:
    """Repeats every erasure in the series store, and returns their number."""
    file = settings.data / ERASURES_FILE
    erase_series(settings, erasures := read_erasures(file) if file.exists() else [])
    return len(erasures)


def erase_series(settings: Settings, erasures: Sequence[Erasure], *, whatever_the_date: bool = False) -> None:
    """`whatever_the_date` is for series that hold nothing newer than the erasures, but perhaps rows dated ahead."""
    with open_all_series(settings.store, settings.data) as stores:
        for store, erasure in product(stores, erasures):
            store.erase(erasure.group, erasure.driver_key, LATEST if whatever_the_date else erasure.until)


def scrub(settings: Settings, privacy: Privacy, erasures: Sequence[Erasure]) -> int:
    """All that holds names, for erasures that `privacy` has recorded. Returns the console's count of records."""
    scrubber = _Scrubber(privacy, erasures)
    scrubber.journal(settings)
    scrubber.bundles(Bundles(settings.models_folder))
    records = scrubber.console(settings.data)
    for name in (JOURNAL_FILE, CONSOLE_FILE):
        if (settings.data / name).exists():
            # Deleted rows stay in freed pages, in the slack of used ones, and in the write-ahead log.
            with closing(sqlite3.connect(settings.data / name, timeout=30)) as database:
                database.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    return records


class _Scrubber:
    def __init__(self, privacy: Privacy, erasures: Sequence[Erasure]) -> None:
        self._privacy = privacy
        self._groups = {erasure.group for erasure in erasures}
        self._keys = {erasure.driver_key for erasure in erasures}

    def journal(self, settings: Settings) -> None:
        if not (settings.data / JOURNAL_FILE).exists():
            return
        with closing(Journal(settings.data / JOURNAL_FILE)) as journal:
            changes, ends = Changes(), []
            # A snapshot takes the place of the inputs since the last, which hold the driver's readings.
            bundles = BundleCache(Bundles(settings.models_folder))
            for group in journal.groups():
                state_log = StateLog(group, journal)
                try:
                    engine = state_log.recover(partial(resolve, settings.group(group)), bundles.load)
                except RoadwatchError as error:
                    if group in self._groups:
                        raise
                    log.warning("Group %s was not searched for the name: %s", group, error)
                    continue
                ends += self._end_drives(engine, settings.worker.name)
                # Any group's roster may name them, since groups can share one.
                devices = {row[0] for row in journal.devices(group)}
                resolved = with_followed_roster(engine, engine.resolved, self._privacy, devices)
                # A shift of theirs that only the file had, and that was put down to somebody else, is yet to go.
                before = engine.resolved.roster
                before.drivers = [self._pseudonymise(group, name) for name in before.drivers]
                changes.corrections += corrections_to(engine, resolved.roster)
                engine.resolved = resolved
                state = engine.snapshot()
                state.forget_driver(partial(self._pseudonymise, group))
                state_log.save(state, changes)
            filters: dict[Queue, Callable[[bytes], bytes]] = {
                "series": self._series_item,
                "console": self._event_batch,
                "mqtt": self._messages,
            }
            for queue, filtered in filters.items():
                done = 0
                while items := journal.waiting(queue, done, 100):
                    changes.queued += [(queue, filtered(body)) for _, body in items]
                    journal.mark_done(queue, done := items[-1][0])
            changes.queued += ends
            journal.commit(changes)
            maps = {group: load_map(settings.group(group).map) for group in self._groups}
            journal.rewrite_held(partial(without_erased, maps=maps, is_erased=self._covers))

    def _end_drives(self, engine: Engine, worker: str) -> list[tuple[Queue, bytes]]:
        """Ends the erased drivers' trips and episodes. If their vehicles drive on, that is a new trip, and nobody's."""
        if FLEET not in engine.kinds:
            return []
        trial, ended, out = engine.copy(), Outputs(), Outputs()
        trial.apply(Finished(engine.now, engine.snapshot().monitors[FLEET].vehicles.tracks.devices), ended)
        theirs = [e for e in ended.events if isinstance(e, Trip) and self._covers(engine.group, e.driver)]
        if theirs:
            engine.apply(Finished(engine.now, sorted({trip.device for trip in theirs})), out)
        # What names nobody is about the vehicle, and its end is news.
        others = [e for e in out.events if isinstance(e, Alert | Trip) and not self._covers(engine.group, e.driver)]
        if not (item := series_item(engine.group, Outputs(events=[*others]))):
            return []
        queued: list[tuple[Queue, bytes]] = [("series", item)]
        queued += [("console", body) for body in event_batches(worker, {}, [*others], live=True, quiet=True)]
        return queued + [("mqtt", body) for body in mqtt_items(others)]

    def bundles(self, store: Bundles) -> None:
        """A bundle keeps its folder, so pointers and saved states stay good. Its report cannot be edited, and goes."""
        owners = {group: store.history(FLEET, group) for group in (None, *store.groups(FLEET))}
        for folder in filter(Path.is_dir, sorted((store.root / FLEET).glob("*"))):
            for draft in folder.glob(".*"):  # of a write that was killed
                draft.unlink()
            users = {group for group, history in owners.items() if folder.name in history}
            groups = self._groups & users if users and None not in users else self._groups
            try:
                bundle = load_bundle(folder)
            except DamagedFileError:
                shutil.rmtree(folder)  # of no use, and there is no telling whom it names
                continue
            trees = FleetTrees.from_bundle(bundle)
            names = {name for name in (*trees.drivers, *trees.usual) for group in groups if self._covers(group, name)}
            for name in names:
                trees.drivers.pop(name, None)
                trees.usual.pop(name, None)
            if names:
                save_bundle(replace(bundle, files={TREES_FILE: msgspec.json.encode(trees)}), folder)
                for name in bundle.files.keys() - {TREES_FILE}:
                    (folder / Path(name).name).unlink()

    def console(self, data: Path) -> int:
        if not (data / CONSOLE_FILE).exists():
            return 0
        database = Database(data)
        with closing(database.sql):
            return sum(erase_drivers(database, group, partial(self._covers, group)) for group in self._groups)

    def _covers(self, group: str, name: str | None) -> bool:
        return bool(name) and self._privacy.key(group, name) in self._keys

    def _pseudonymise(self, group: str, name: str) -> str:
        return self._privacy.key(group, name) if self._covers(group, name) else name

    def _series_item(self, body: bytes) -> bytes:
        item = SeriesItem.unpacked(body)
        group, readings = item.group, item.readings
        # All that waits was received before the erasure, whatever its date.
        drivers = readings.column("driver").tolist()
        erased = {driver for driver in set(drivers) if self._covers(group, driver)}
        readings = readings[np.array([driver not in erased for driver in drivers], bool)]
        records = [
            record
            for record in item.records
            if isinstance(record, Forecast)
            or not (self._covers(group, record.driver) or self._privacy.is_erased(record))
        ]
        return item._replace(readings=readings, records=records).packed()

    def _event_batch(self, body: bytes) -> bytes:
        event_batch = msgspec.json.decode(body, type=EventBatch)
        event_batch.events = [
            event for event in event_batch.events if not (self._privacy.is_erased(event) or self._names_erased(event))
        ]
        for event in event_batch.events:
            if isinstance(event, Quarantined):
                event.sample = ""
        return msgspec.json.encode(event_batch)

    def _names_erased(self, event: Event) -> bool:
        return isinstance(event, Quarantined) and any(
            mentions(f"{event.device} {event.reason}", partial(self._covers, group)) for group in self._groups
        )

    def _messages(self, body: bytes) -> bytes:
        messages = msgspec.msgpack.decode(body)
        return msgspec.msgpack.encode(
            [(topic, text) for topic, text in messages if not self._privacy.is_erased(_decode_event(text))]
        )


_decode_event = msgspec.json.Decoder(Event).decode
