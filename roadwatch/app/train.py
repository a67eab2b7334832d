"""Runs the trainers, and makes their bundles live."""

import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roadwatch.app.arguments import Inputs
from roadwatch.app.recordings import Recording, replayed, retrainer
from roadwatch.app.replay import load_inputs
from roadwatch.broker.topics import checked_id
from roadwatch.models.bundle import REPORT_FILE, Bundle, BundleKind
from roadwatch.progress import progress
from roadwatch.readers.recordings import located
from roadwatch.readers.report import ReadReport
from roadwatch.settings import Settings
from roadwatch.store.bundles import Bundles
from roadwatch.store.group_settings import resolve
from roadwatch.store.series import open_existing_series
from roadwatch.stream.replay import Replay
from roadwatch.telemetry.errors import InputError, RoadwatchError
from roadwatch.telemetry.events import Alert, Trip
from roadwatch.telemetry.readings import Column, Readings
from roadwatch.telemetry.units import DAY_S

log = logging.getLogger(__name__)

MAX_STATIONS = 150


class Promotion(NamedTuple):
    bundle: Bundle
    folder: Path
    groups_with_own: list[str]  # for a bundle that is live for all groups: those that keep their own instead
    report: Path | None


def train_and_promote(settings: Settings, kind: BundleKind, inputs: Inputs, group: str | None) -> Promotion:
    """Fit a bundle on a recording, and make it live for `group`, or for all groups if that is None."""
    recording, _ = load_inputs(settings, inputs)
    return promote(fit(kind, recording, inputs.group), settings.models_folder, group)


def fit(kind: BundleKind, recording: Recording, group: str) -> Bundle:
    if kind == "pavement":
        from roadwatch.trainer.pavement import training as pavement

        return pavement.train(recording.readings, recording.resolved.settings)
    from roadwatch.stream.fleet.history import stints_of
    from roadwatch.trainer.drivers import training as drivers

    # The trees learn from the same alerts that the worker would have raised.
    replay = Replay(group, recording.resolved)
    readings: list[Readings] = []
    alerts: dict[str, Alert] = {}
    trips: dict[str, Trip] = {}
    for out in replayed(replay, recording):
        readings += out.readings
        alerts |= {event.id: event for event in out.events if isinstance(event, Alert)}
        trips |= {event.id: event for event in out.events if isinstance(event, Trip)}
    with progress("Summing up each driver's hours", None):
        stints = stints_of(Readings.concat(readings), recording.resolved)
    return drivers.train(stints, list(alerts.values()), list(trips.values()), recording.resolved.settings)


def promote(bundle: Bundle, models: Path, group: str | None) -> Promotion:
    store = Bundles(models)
    folder = store.promote(bundle, group)
    own = [] if group else [name for name in store.groups(bundle.kind) if store.history(bundle.kind, name)]
    return Promotion(bundle, folder, own, folder / REPORT_FILE if REPORT_FILE in bundle.files else None)


def retrain(settings: Settings, group: str) -> Promotion | None:
    """Refit a group's pavement model on its stored series. Return None if the present model is better."""
    from roadwatch.trainer.pavement.training import HISTORY_DAYS

    checked_id(group, "group")
    with closing(open_existing_series(settings.store, settings.data)) as series, progress("Reading history", None):
        newest = series.newest(group)
        if newest is None:
            raise InputError(f"the store has no readings of group {group}")
        history = _station_history(series.readings(group, since=newest - HISTORY_DAYS * DAY_S))
    resolved = resolve(settings.group(group))
    history = located(history, resolved.stations, ReadReport())
    present = Bundles(settings.models_folder).live("pavement", group)
    better = retrainer(resolved.settings)(history, present)
    return promote(better, settings.models_folder, group) if better else None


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


def retrain_due(settings: Settings) -> Iterator[tuple[str, Promotion | None]]:
    """Retrain each group for which a worker has asked. Yield the group and the result of `retrain`."""
    store = Bundles(settings.models_folder)
    for group in store.due("pavement"):
        try:
            yield group, retrain(settings, group)
        except InputError as error:  # trying again on the same data would not help
            log.warning("Group %s was not retrained: %s", group, error)
        store.clear_due("pavement", group)


def keep_retraining(settings: Settings, stop: threading.Event) -> Iterator[tuple[str, Promotion | None]]:
    """Repeat `retrain_due` until `stop` is set."""
    log.info("The trainer is waiting for workers to ask for retraining.")
    while not stop.wait(2):
        try:
            yield from retrain_due(settings)
        except RoadwatchError as error:
            log.warning("%s Trying again in a minute.", error)
            stop.wait(60)
