"""Replay a recording inside your own tests.

>>> drive = [{"time": 1_768_316_400 + second, "device": "van-1", "speed": 100} for second in range(900)]
>>> result = replay(drive, settings={"driving": {"speed_limit": "80 km/h"}})
>>> [alert.message for alert in result.alerts]
['Speeding: 100 km/h where the limit is 80 km/h']
>>> result.scores["van-1"].coach
'speeding'

It runs the engine that `roadwatch serve` runs, and reads neither `roadwatch.toml` nor the environment.
"""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from roadwatch.app import recordings
from roadwatch.app.arguments import DEFAULT_GROUP, seconds
from roadwatch.models.driving.score import DriverScore
from roadwatch.models.driving.standings import ranked_standings
from roadwatch.models.settings import GroupSettings
from roadwatch.readers.column_maps import MapSource, load_map
from roadwatch.settings import Settings, read_settings_file, settings_from
from roadwatch.store.group_settings import resolve
from roadwatch.stream.replay import BATCH_ROWS, Replay
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import Alert, Forecast, StationStatus, Trip
from roadwatch.telemetry.readings import Readings

__all__ = ["Result", "replay"]

_READINGS_FILE = "readings.jsonl"
_Path = Path | str
_Source = _Path | Iterable[_Path] | Iterable[Mapping[str, Any]] | pd.DataFrame


@dataclass(frozen=True)
class Result:
    """What a replay found. The module's docstring has an example."""

    alerts: list[Alert]  # the last revision of each, in order of start
    forecasts: list[Forecast]
    trips: list[Trip]
    revisions: list[Alert]  # every revision of every alert, as MQTT would carry them
    statuses: list[StationStatus]  # each station's outlook at each step, in order
    scores: dict[str, DriverScore]  # by driver, or by vehicle where nobody is named; best first


def replay(
    path_or_frame: _Source | Readings,
    map: MapSource | None = None,
    models: _Path | None = None,
    settings: Mapping[str, Any] | _Path | None = None,
    *,
    stations: _Path | None = None,
    osm: _Path | None = None,
    weather: _Path | None = None,
    group: str = DEFAULT_GROUP,
    device: str | None = None,
    since: str | datetime | None = None,
    until: str | datetime | None = None,
    arrival_order: bool = False,
    batch_rows: int = BATCH_ROWS,
) -> Result:
    """`settings` is a settings file, or a dict like that file or like one group's table in it.

    Times with no offset are in the settings' `timezone`, unless a map gives one for its readings.
    `arrival_order` takes the readings as they are listed, as a live worker would have had them, and not by time.
    """
    group_settings, station_list = _group_settings(settings, group), Path(stations) if stations else None
    zone = group_settings.timezone
    first, last = seconds(since, -math.inf, zone), seconds(until, math.inf, zone)
    with TemporaryDirectory() as folder:
        if isinstance(path_or_frame, Readings):
            in_order = path_or_frame if arrival_order else path_or_frame.in_time_order()
            readings = recordings.admitted(in_order, last, arrival_order)
            recording = recordings.Recording(readings, resolve(group_settings, map, station_list))
        else:
            files, map = _as_files(path_or_frame, Path(folder)), _with_zone(map, group_settings)
            try:
                recording = recordings.load_recording(
                    files, group_settings, map, station_list, device, last, arrival_order
                )
            except InputError as error:  # the caller has never seen our file
                message = str(error).replace(f"{Path(folder) / _READINGS_FILE}, line", "reading")
                raise InputError(message.replace(f"{folder}{os.sep}", "")) from None
    if extract := osm or group_settings.osm:
        recording = recording.on_road_map(Path(_scratch().name), Path(extract))
    bundles = recordings.live_bundles(Path(models) if models else None, group, named=bool(models))
    run = Replay(group, recording.resolved, bundles, first, recordings.retrainer(recording.resolved.settings))
    outputs = recordings.replayed(run, recording, Path(weather) if weather else None, batch_rows)
    events = [event for out in outputs for event in out.events]
    revisions = [event for event in events if isinstance(event, Alert)]
    trips = {event.id: event for event in events if isinstance(event, Trip)}
    standings = ranked_standings(trips.values(), run.warm_up_alerts + revisions, first)
    return Result(
        alerts=sorted({alert.id: alert for alert in revisions}.values(), key=lambda alert: (alert.start, alert.id)),
        forecasts=[event for event in events if isinstance(event, Forecast)],
        trips=sorted(trips.values(), key=lambda trip: (trip.start, trip.id)),
        revisions=revisions,
        statuses=[event for event in events if isinstance(event, StationStatus)],
        scores={standing.driver: standing.score for standing in standings},
    )


@cache
def _scratch() -> TemporaryDirectory[str]:
    """It lasts as long as the process, so that a run of tests reads each extract once."""
    return TemporaryDirectory(prefix="roadwatch-")


def _group_settings(settings: Mapping[str, Any] | _Path | None, group: str) -> GroupSettings:
    if isinstance(settings, Path | str):
        values, source = read_settings_file(Path(settings)), str(settings)
    else:
        given, source = settings or {}, "settings"
        values = dict(given) if given.keys() & Settings.model_fields else {"defaults": given}
    whole = settings_from(values, source)
    # With none of its settings in force, a test that expects no alert would pass whatever the recording holds.
    if whole.groups and group not in whole.groups and not values.get("defaults"):
        raise InputError(f"{source}: nothing applies to group {group!r}. Give group= as one of {sorted(whole.groups)}")
    return whole.group(group)


def _with_zone(map: MapSource | None, settings: GroupSettings) -> MapSource | None:
    if "timezone" not in settings.model_fields_set:
        return map
    return load_map(map or settings.map or {}, settings.timezone).tables


def _as_files(source: _Source, folder: Path) -> list[_Path]:
    """Frames and dicts go through a file, so that they are read by the very rules that a file is."""
    if isinstance(source, pd.DataFrame):
        source.to_csv(folder / "frame.csv", index=source.index.name is not None)
        return [folder / "frame.csv"]
    if isinstance(source, Mapping):
        raise InputError("give the readings as a list with a dict for each, or as a DataFrame")
    items = [source] if isinstance(source, Path | str) else list(source)
    if not items:
        raise InputError("the recording has no readings")
    if len(paths := [item for item in items if isinstance(item, Path | str)]) == len(items):
        return paths
    (folder / _READINGS_FILE).write_bytes(msgspec.json.Encoder(enc_hook=_plain).encode_lines(items))
    return [folder / _READINGS_FILE]


def _plain(value: Any) -> Any:
    """The values of numpy and pandas, as `DataFrame.to_dict` gives them."""
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, date | np.datetime64):
        return pd.Timestamp(value).isoformat()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise InputError(f"a reading holds a {type(value).__name__}: give numbers, text or times")
