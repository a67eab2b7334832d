"""Replay a recording inside your own tests.

>>> drive = pd.DataFrame({"time": range(1_768_316_400, 1_768_316_430), "device": "van-1", "speed": 100})
>>> result = replay(drive, settings={"driving": {"speed_limit": 80}})
>>> [alert.message for alert in result.alerts]
['Speeding: 100 km/h where the limit is 80 km/h']

It runs the engine that `roadwatch serve` runs, and reads neither `roadwatch.toml` nor the environment.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from roadwatch.app import recordings
from roadwatch.app.arguments import DEFAULT_GROUP, seconds
from roadwatch.models.settings import GroupSettings
from roadwatch.settings import Settings, read_settings_file, settings_from
from roadwatch.store.group_settings import resolve
from roadwatch.stream.replay import BATCH_ROWS, Replay
from roadwatch.telemetry.events import Alert, Forecast, StationStatus, Trip
from roadwatch.telemetry.readings import Readings

__all__ = ["Result", "replay"]

_Path = Path | str


@dataclass(frozen=True)
class Result:
    """What a replay found. The module's docstring has an example."""

    alerts: list[Alert]  # the last revision of each, in order of start
    forecasts: list[Forecast]
    trips: list[Trip]
    revisions: list[Alert]  # every revision of every alert, as MQTT would carry them
    statuses: list[StationStatus]  # each station's outlook at each step, in order


def replay(
    path_or_frame: _Path | Iterable[_Path] | pd.DataFrame | Readings,
    map: _Path | None = None,
    models: _Path | None = None,
    settings: Mapping[str, Any] | _Path | None = None,
    *,
    stations: _Path | None = None,
    group: str = DEFAULT_GROUP,
    device: str | None = None,
    since: str | None = None,
    until: str | None = None,
    batch_rows: int = BATCH_ROWS,
) -> Result:
    """`settings` is a settings file, or a dict like that file or like one group's table in it."""
    group_settings, station_list = _group_settings(settings, group), Path(stations) if stations else None
    last = seconds(until, math.inf)
    with TemporaryDirectory() as folder:
        if isinstance(path_or_frame, Readings):
            readings = recordings.admitted(path_or_frame.in_time_order(), last)
            recording = recordings.Recording(readings, resolve(group_settings, map, station_list))
        else:
            files = _as_files(path_or_frame, Path(folder))
            recording = recordings.load_recording(files, group_settings, map, station_list, device, last)
    bundles = recordings.live_bundles(Path(models) if models else None, group, named=bool(models))
    first, retrain = seconds(since, -math.inf), recordings.retrainer(recording.resolved.settings)
    run = Replay(group, recording.resolved, bundles, first, retrain)
    events = [event for out in recordings.replayed(run, recording, batch_rows=batch_rows) for event in out.events]
    revisions = [event for event in events if isinstance(event, Alert)]
    trips = {event.id: event for event in events if isinstance(event, Trip)}
    return Result(
        alerts=sorted({alert.id: alert for alert in revisions}.values(), key=lambda alert: (alert.start, alert.id)),
        forecasts=[event for event in events if isinstance(event, Forecast)],
        trips=sorted(trips.values(), key=lambda trip: (trip.start, trip.id)),
        revisions=revisions,
        statuses=[event for event in events if isinstance(event, StationStatus)],
    )


def _group_settings(settings: Mapping[str, Any] | _Path | None, group: str) -> GroupSettings:
    if isinstance(settings, Path | str):
        return settings_from(read_settings_file(Path(settings)), str(settings)).group(group)
    values = settings or {}
    return settings_from(values if values.keys() & Settings.model_fields else {"defaults": values}).group(group)


def _as_files(source: _Path | Iterable[_Path] | pd.DataFrame, folder: Path) -> list[_Path]:
    if isinstance(source, pd.DataFrame):
        # Through a file, so that a frame is read by the very rules that a file is.
        source.to_csv(folder / "frame.csv", index=source.index.name is not None)
        return [folder / "frame.csv"]
    return [source] if isinstance(source, Path | str) else list(source)
