"""Retrains a group's models on its stored history when a worker asks, and makes live those that are better."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import NamedTuple, get_args

import numpy as np

from roadwatch.app.recordings import retrainer
from roadwatch.app.train import Promotion, promote
from roadwatch.broker.topics import checked_id
from roadwatch.models.bundle import Bundle, BundleKind
from roadwatch.models.driving.risk_trees.settings import HISTORY_DAYS as FLEET_HISTORY_DAYS
from roadwatch.models.driving.risk_trees.trees import FleetTrees
from roadwatch.models.settings import ResolvedSettings
from roadwatch.progress import progress
from roadwatch.readers.recordings import located
from roadwatch.readers.report import ReadReport
from roadwatch.settings import Settings
from roadwatch.store.backups import upkeep_lock
from roadwatch.store.bundles import Bundles
from roadwatch.store.group_settings import resolve
from roadwatch.store.privacy import Privacy
from roadwatch.store.series import Series, open_existing_series
from roadwatch.store.series.base import LATEST
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import Training, Trip, moment
from roadwatch.telemetry.readings import Column, Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S
from roadwatch.trainer.verdict import Verdict

log = logging.getLogger(__name__)

MAX_STATIONS = 150


class Retrained(NamedTuple):
    training: Training
    promotion: Promotion | None


class _Job(NamedTuple):
    settings: Settings
    group: str
    resolved: ResolvedSettings
    series: Series
    newest: float  # the time of the group's last stored reading
    privacy: Privacy
    present: Bundle | None


def retrain_group(settings: Settings, group: str) -> Iterator[Retrained]:
    """Retrain each kind of model that the group's stored history is for."""
    with closing(open_existing_series(settings.store, settings.data)) as series:
        newest = _newest(series, checked_id(group, "group"))
        has_trips = any(series.records(Trip, group, None, newest - FLEET_HISTORY_DAYS * DAY_S, LATEST))
        has_stations = any(part.has_any("station").any() for part in series.readings(group, since=newest - HOUR_S))
    if has_stations or not has_trips:
        yield retrain(settings, "pavement", group)
    if has_trips:
        yield retrain(settings, "drivers", group)


def retrain(settings: Settings, kind: BundleKind, group: str) -> Retrained:
    """Leaves a note of what happened, for the console, also if it fails."""
    store, group = Bundles(settings.models_folder), checked_id(group, "group")

    def note(message: str) -> Training:
        training = Training(group=group, kind=kind, time=moment(time.time()), message=message)
        store.note_training(training)
        return training

    try:
        verdict, promotion = _retrain(settings, kind, group)
    except Exception as error:  # only our own messages are sure to name no driver
        note(f"Training failed: {error if isinstance(error, RoadwatchError) else 'the log says why.'}")
        raise
    return Retrained(note(verdict.message), promotion)


def _retrain(settings: Settings, kind: BundleKind, group: str) -> tuple[Verdict, Promotion | None]:
    with closing(open_existing_series(settings.store, settings.data)) as series:
        newest, privacy = _newest(series, group), Privacy(settings.data)
        present = Bundles(settings.models_folder).live(kind, group)
        job = _Job(settings, group, resolve(settings.group(group)), series, newest, privacy, present)
        verdict = _TRAINERS[kind](job)
    if verdict.bundle is None:
        return verdict, None
    # An erasure holds this lock while it takes the name out of the bundles, so none can slip in after it.
    with upkeep_lock(settings.data):
        if Privacy(settings.data).erasures != privacy.erasures:
            raise RoadwatchError("A driver was erased during training, so its result was thrown away.")
        return verdict, promote(verdict.bundle, settings.models_folder, group)


def _newest(series: Series, group: str) -> float:
    if (newest := series.newest(group)) is None:
        raise InputError(f"the store has no readings of group {group}")
    return newest


def _retrain_pavement(job: _Job) -> Verdict:
    from roadwatch.trainer.pavement.training import HISTORY_DAYS

    with progress("Reading history", None):
        history = _station_history(job.series.readings(job.group, since=job.newest - HISTORY_DAYS * DAY_S))
    better = retrainer(job.resolved.settings)(located(history, job.resolved.stations, ReadReport()), job.present)
    if better is None:
        return Verdict(None, "The pavement model stays: no new one beat it on recent data.")
    return Verdict(better, "A new pavement model beat the one before on recent data, and went live.")


def _retrain_drivers(job: _Job) -> Verdict:
    from roadwatch.app.stored_driving import StoredDriving
    from roadwatch.trainer.drivers import training

    with progress("Reading history", None):
        stored = StoredDriving(job.settings, job.series, job.privacy, job.group, job.resolved)
        history = stored.hours(job.newest, FleetTrees.from_bundle(job.present).usual if job.present else ())
    return training.retrain(history, job.present, job.resolved.settings)


_TRAINERS: dict[BundleKind, Callable[[_Job], Verdict]] = {"pavement": _retrain_pavement, "drivers": _retrain_drivers}


def _station_history(chunks: Iterable[Readings]) -> Readings:
    """Keep the readings of at most `MAX_STATIONS`, which bounds the trainer's memory however large the network."""
    chosen: set[str] = set()
    parts = []
    for chunk in chunks:
        devices = chunk.device.tolist()
        newcomers = sorted(set(chunk.device[chunk.has_any("station")].tolist()) - chosen)
        chosen.update(newcomers[: MAX_STATIONS - len(chosen)])
        columns = {name: _interned(column) for name, column in chunk.columns.items() if name != "flags"}
        parts.append(Readings(chunk.time, _interned(chunk.device), columns)[np.array([d in chosen for d in devices])])
    return Readings.concat(parts).in_time_order()


def _interned(column: Column) -> Column:
    """Save memory with one string object for each distinct text. The store gives one for each row."""
    if column.dtype != object:
        return column
    return np.array([text and sys.intern(text) for text in column.tolist()], dtype=object)


def retrain_due(settings: Settings) -> Iterator[Retrained]:
    """Retrain each model for which a worker has asked."""
    store = Bundles(settings.models_folder)
    for kind in get_args(BundleKind):
        for group in store.due(kind):
            with store.answering(kind, group):
                try:
                    yield retrain(settings, kind, group)
                except InputError as error:  # trying again on the same data would not help
                    log.warning("Group %s was not retrained: %s", group, error)


def keep_retraining(settings: Settings, stop: threading.Event) -> Iterator[Retrained]:
    """Repeat `retrain_due` until `stop` is set."""
    log.info("The trainer is waiting for workers to ask for retraining.")
    while not stop.wait(2):
        try:
            yield from retrain_due(settings)
        except RoadwatchError as error:
            log.warning("%s Trying again in a minute.", error)
            stop.wait(60)
