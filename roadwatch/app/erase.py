"""Takes a driver out of everything in a data folder. It works from keys, since a restore knows no names."""

import logging
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from roadwatch.broker.events import EventBatch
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
from roadwatch.store.packing import pack, unpack
from roadwatch.store.privacy import ERASURES_FILE, KEY_FILE, Erasure, Privacy, read_erasures
from roadwatch.store.series import EMBEDDED_FILE, open_series
from roadwatch.store.series.base import LATEST, Series, Stored, StoreUnavailableError
from roadwatch.store.series.embedded import EmbeddedSeries
from roadwatch.store.series.refused import REFUSED_FILE
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.engine import FLEET
from roadwatch.stream.held_messages import without_erased
from roadwatch.stream.inputs import readings_state
from roadwatch.stream.recovery import StateLog
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import Event, Forecast, Quarantined
from roadwatch.telemetry.readings import Readings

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


def erase_driver(settings: Settings, group: str, driver: str) -> Erased:
    data = settings.data
    if not any((data / name).exists() for name in (KEY_FILE, CONSOLE_FILE)):
        raise InputError(f"{data} holds no data: give the --data that `roadwatch serve` uses")
    with at_rest(data):
        privacy = Privacy(data)
        erasure = Erasure(group, privacy.key(group, driver), time.time())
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
    with ExitStack() as stack:
        stores: list[Series] = []
        if (settings.data / REFUSED_FILE).exists():
            stores.append(stack.enter_context(closing(EmbeddedSeries(settings.data / REFUSED_FILE))))
        if settings.store.influx or (settings.data / EMBEDDED_FILE).exists():
            stores.append(stack.enter_context(closing(open_series(settings.store, settings.data))))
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
            changes = Changes()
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
                for erased_in in self._groups:  # groups can share a roster, and each holds a copy
                    engine.resolved.forget_driver(partial(self._pseudonymise, erased_in))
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
            journal.commit(changes)
            maps = {group: load_map(settings.group(group).map) for group in self._groups}
            journal.rewrite_held(partial(without_erased, maps=maps, is_erased=self._covers))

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
        group, columns, stored = unpack(body)
        readings = Readings(*columns)
        # All that waits was received before the erasure, whatever its date.
        drivers = readings.column("driver").tolist()
        erased = {driver for driver in set(drivers) if self._covers(group, driver)}
        readings = readings[np.array([driver not in erased for driver in drivers], bool)]
        records = [
            record
            for record in msgspec.convert(stored, list[Stored])
            if isinstance(record, Forecast)
            or not (self._covers(group, record.driver) or self._privacy.is_erased(record))
        ]
        return pack([group, readings_state(readings), records])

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
