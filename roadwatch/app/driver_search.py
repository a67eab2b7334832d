"""Finds whether a data folder knows a driver, and when they drove."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from difflib import get_close_matches
from functools import partial
from math import inf
from pathlib import Path

import msgspec
import numpy as np

from roadwatch.broker.events import EventBatch
from roadwatch.console.database import CONSOLE_FILE, Database
from roadwatch.console.erasure import drivers_named, mentions, quarantined_texts, trips_of
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.readers.column_maps import load_map
from roadwatch.settings import Settings
from roadwatch.store.backups import leftovers
from roadwatch.store.bundles import Bundles
from roadwatch.store.group_settings import resolve
from roadwatch.store.journal import JOURNAL_FILE, Journal
from roadwatch.store.privacy import Erasure, Privacy
from roadwatch.store.rosters import listed_shifts
from roadwatch.store.series import open_all_series
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.stream.bundle_cache import BundleCache
from roadwatch.stream.engine import FLEET
from roadwatch.stream.held_messages import without_erased
from roadwatch.stream.recovery import StateLog
from roadwatch.stream.series_items import SeriesItem
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import Quarantined
from roadwatch.telemetry.lists import Roster, Shift
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.spans import Span, joined, runs

SAME_DRIVE_S = 60.0  # readings that are closer make one span, whatever lies between


class DriverSearch:
    """It changes nothing. The folder is at rest."""

    def __init__(self, settings: Settings, privacy: Privacy, group: str, driver: str) -> None:
        self._settings, self._privacy, self._group, self._driver = settings, privacy, group, driver
        self._key = privacy.key(group, driver)
        self._names: set[str | None] = set()  # of the group's drivers
        self._texts: list[str] = []  # in which a name may stand
        self._shifts: set[Shift] = set()
        self._driven: defaultdict[str, list[Span]] = defaultdict(list)
        self._series_problem: StoreUnavailableError | None = None
        with suppress(InputError):  # a bad roster must not hold up an erasure
            self._search_roster(resolve(settings.group(group)).roster)
        if (settings.data / JOURNAL_FILE).exists():
            with closing(Journal(settings.data / JOURNAL_FILE)) as journal:
                self._search_journal(journal)
        self._search_console()
        with suppress(RoadwatchError):  # a damaged bundle is deleted in any case
            if bundle := Bundles(settings.models_folder).live(FLEET, group):
                trees = FleetTrees.from_bundle(bundle)
                self._names |= {*trees.drivers, *trees.usual}
        try:
            with open_all_series(settings.store, settings.data) as stores:
                for rows in (rows for store in stores for rows in store.of_driver(group, self._key)):
                    self._note_driven(rows)
        except StoreUnavailableError as error:
            self._series_problem = error

    def require_found(self) -> None:
        """An erasure that has been recorded counts, so that one which was cut short can be finished."""
        driver = self._driver
        if (
            driver in self._names
            or self._driven
            or any(erasure.driver_key == self._key for erasure in self._privacy.erasures)
            or any(mentions(text, driver.__eq__) for text in self._texts if driver in text)
            or any(driver.encode() in file.read_bytes() for file in self._leftover_files())
        ):
            return
        if self._series_problem:
            raise RoadwatchError(f"{self._series_problem} {driver!r} is nowhere else, so nothing was erased.")
        names = {name.casefold(): name for name in sorted(filter(None, self._names)) if not self._privacy.is_key(name)}
        wanted = driver.casefold().strip()
        near = dict.fromkeys([*get_close_matches(wanted, names), *(name for name in names if wanted in name)])
        hint = " or ".join(repr(names[name]) for name in list(near)[:5])
        raise InputError(
            f"group {self._group} has no driver {driver!r}, so nothing was erased. "
            + (f"Did you mean {hint}? " if hint else "Check the spelling and --group. ")
            + "If only a backup or a recording has the name, give --even-if-unknown"
        )

    def erasure(self, now: float) -> Erasure:
        driven = {
            device: [Span(span.first, min(span.last, now)) for span in joined(spans, SAME_DRIVE_S) if span.first < now]
            for device, spans in sorted(self._driven.items())
        }
        shifts = [(shift.device, shift.start, shift.end if shift.end < inf else None) for shift in sorted(self._shifts)]
        return Erasure(
            self._group, self._key, now, {device: spans for device, spans in driven.items() if spans}, shifts
        )

    def _search_roster(self, roster: Roster) -> None:
        for shift in (*listed_shifts(roster), *(roster.history.dropped if roster.history else ())):
            self._names.add(shift.driver)
            if shift.driver == self._driver:
                self._shifts.add(shift)

    def _search_journal(self, journal: Journal) -> None:
        group, bundles = self._group, BundleCache(Bundles(self._settings.models_folder))
        if group in journal.groups():
            engine = StateLog(group, journal).recover(partial(resolve, self._settings.group(group)), bundles.load)
            self._search_roster(engine.resolved.roster)
            self._names |= engine.driver_names()
        for item in map(SeriesItem.unpacked, journal.all_waiting("series")):
            if item.group == group:
                drivers = item.readings.column("driver")
                self._names |= {*drivers.tolist(), *(getattr(record, "driver", None) for record in item.records)}
                self._note_driven(item.readings[drivers == self._driver])
        for body in journal.all_waiting("console"):
            for event in msgspec.json.decode(body, type=EventBatch).events:
                if isinstance(event, Quarantined):
                    self._texts += event.reason, event.sample
                elif event.group == group:
                    self._names.add(getattr(event, "driver", None))
        maps = {group: load_map(self._settings.group(group).map)}
        for _, body in (item for sender in journal.held_bytes() for item in journal.held(sender)):
            without_erased(body, maps, lambda _, name: bool(name and not self._noted(name)))

    def _search_console(self) -> None:
        if not (self._settings.data / CONSOLE_FILE).exists():
            return
        database = Database(self._settings.data)
        with closing(database.sql):
            self._names |= drivers_named(database, self._group)
            self._texts += quarantined_texts(database)
            for trip in trips_of(database, self._group, self._driver):  # for when the series store is down
                self._driven[trip.device].append(Span(trip.start.timestamp(), trip.start.timestamp() + trip.driving_s))

    def _noted(self, name: str) -> str:
        self._names.add(name)
        return name

    def _note_driven(self, rows: Readings) -> None:
        gap_s = self._settings.group(self._group).driving.trip_gap_s
        for device in set(rows.device.tolist()):
            self._driven[device] += runs(np.sort(rows.time[rows.device == device]).round(6), gap_s)

    def _leftover_files(self) -> Iterator[Path]:
        return (file for folder in leftovers(self._settings.data) for file in folder.rglob("*") if file.is_file())
