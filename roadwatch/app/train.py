"""Runs the trainers, and makes their bundles live."""

import logging
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np

from roadwatch.app.recordings import DAY_S, Recording, replayed, retrainer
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

log = logging.getLogger(__name__)

MAX_STATIONS = 150


def fit(kind: BundleKind, recording: Recording, group: str) -> Bundle:
    if kind == "pavement":
        from roadwatch.trainer.pavement import training as pavement

        return pavement.train(recording.readings, recording.resolved.settings)
    from roadwatch.stream.fleet.history import stints_of
    from roadwatch.trainer.drivers import training as drivers

    # The trees learn from the very alerts that the worker would have raised.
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


def promote(bundle: Bundle, models: Path, group: str | None) -> None:
    store = Bundles(models)
    folder = store.promote(bundle, group)
    for score in bundle.scores:
        print(f"{score.name}: {score.value:.3g} ({score.baseline_name}: {score.baseline:.3g}; {score.cases:,} cases)")
    own = [] if group else [name for name in store.groups(bundle.kind) if store.history(bundle.kind, name)]
    but = f" but {', '.join(own)}, which have their own" if own else ""
    print(f"Live for {f'group {group}' if group else f'all groups{but}'}: {folder}")
    if REPORT_FILE in bundle.files:
        print(f"Report: {folder / REPORT_FILE}")


def retrain(settings: Settings, group: str) -> None:
    from roadwatch.trainer.pavement.training import HISTORY_DAYS

    with closing(open_existing_series(settings.store, settings.data)) as series, progress("Reading history", None):
        newest = series.newest(group)
        if newest is None:
            raise InputError(f"the store has no readings of group {group}")
        history = _station_history(series.readings(group, since=newest - HISTORY_DAYS * DAY_S))
    resolved = resolve(settings.group(group))
    history = located(history, resolved.stations, ReadReport())
    present = Bundles(settings.models_folder).live("pavement", group)
    if better := retrainer(resolved.settings)(history, present):
        promote(better, settings.models_folder, group)
    else:
        print(f"Group {group} keeps its pavement model: no new one beat it on recent data.")


def _station_history(chunks: Iterable[Readings]) -> Readings:
    """Of at most `MAX_STATIONS`, which bounds the trainer's memory however large the network."""
    chosen: set[str] = set()
    parts = []
    for chunk in chunks:
        devices = chunk.device.tolist()
        newcomers = sorted(set(chunk.device[chunk.has_any("station")].tolist()) - chosen)
        chosen.update(newcomers[: MAX_STATIONS - len(chosen)])
        columns = {name: _shared(column) for name, column in chunk.columns.items() if name != "flags"}
        parts.append(Readings(chunk.time, _shared(chunk.device), columns)[np.array([d in chosen for d in devices])])
    return Readings.concat(parts).in_time_order()


def _shared(column: Column) -> Column:
    """With one string object for each distinct text, where the store gives one for each row."""
    if column.dtype != object:
        return column
    return np.array([text and sys.intern(text) for text in column.tolist()], dtype=object)


def retrain_due(settings: Settings) -> None:
    store = Bundles(settings.models_folder)
    for group in store.due("pavement"):
        try:
            retrain(settings, group)
        except InputError as error:  # trying again on the same data would not help
            log.warning("Group %s was not retrained: %s", group, error)
        store.clear_due("pavement", group)


def keep_retraining(settings: Settings, stop: threading.Event) -> None:
    resume_at = 0.0
    log.info("The trainer is waiting for workers to ask for retraining.")
    while not stop.wait(2):
        try:
            if time.monotonic() >= resume_at:
                retrain_due(settings)
        except RoadwatchError as error:
            log.warning("%s Trying again in a minute.", error)
            resume_at = time.monotonic() + 60
