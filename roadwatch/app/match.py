"""Matches a recording to the road map, and writes each reading's road as CSV."""

import logging
from typing import TextIO

import numpy as np
import pandas as pd

from roadwatch.app.arguments import Inputs
from roadwatch.app.export import csv_writer, reading_rows
from roadwatch.app.recordings import load_recording
from roadwatch.broker.topics import checked_id
from roadwatch.models.road_policy import limit_policy, vehicle_class_of
from roadwatch.models.roads.matcher import Matcher
from roadwatch.models.roads.network import NONE, RoadNetwork
from roadwatch.models.settings import ResolvedSettings
from roadwatch.progress import progress
from roadwatch.settings import Settings
from roadwatch.store.group_settings import roads_folder
from roadwatch.store.road_maps import RoadMaps
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.text import as_text, counted

log = logging.getLogger(__name__)

COLUMNS = ("time", "device", "way_id", "road", "speed_limit")
_BATCH_ROWS = 65_536
_KEYS = ["track", "time"]


def write_matches(settings: Settings, inputs: Inputs, file: TextIO) -> None:
    """One row for each device and time, in order of time. What is unknown is blank."""
    group = settings.group(checked_id(inputs.group, "group"))
    if (extract := inputs.osm or group.osm) is None:
        raise InputError("there is no road map: give --osm EXTRACT, or set the group's `osm`")
    readings, resolved = load_recording(inputs.files, group, inputs.map, device=inputs.device)
    if not (np.isfinite(readings.column("lat")) & np.isfinite(readings.column("lon"))).any():
        raise InputError("the recording has no positions: it needs `lat` and `lon`, or a --map that names them")
    maps = RoadMaps(roads_folder(settings.data))
    network = maps.open(maps.add(extract))
    table = _matched(readings, network, resolved)
    ways = table["way"].unique().tolist()
    cells = {way: (network.arrays.ways[way]["id"], as_text(network.name(way))) for way in ways if way != NONE}
    writer = csv_writer(file, COLUMNS)
    for first in range(0, len(table), _BATCH_ROWS):
        part = table[first : first + _BATCH_ROWS]
        rows = reading_rows(inputs.group, Readings(part["time"].to_numpy(), part["device"].to_numpy(object)))
        writer.writerows(
            (time, device, *cells.get(way, (None, None)), f"{round(limit, 1):g}" if limit < np.inf else None)
            for (time, _, device, *_), way, limit in zip(rows, part["way"], part["limit"], strict=True)
        )
    on_road = int((table["way"] != NONE).sum())
    log.info("Matched %s of %s. Map data © OpenStreetMap contributors", f"{on_road:,}", counted(len(table), "reading"))


def _matched(readings: Readings, network: RoadNetwork, resolved: ResolvedSettings) -> pd.DataFrame:
    tracks, devices = pd.factorize(readings.device)
    classes = np.array([vehicle_class_of(device, resolved.settings.driving) for device in devices])[tracks]
    columns = [tracks, readings.time, *map(readings.column, ("lat", "lon", "speed", "heading")), classes]
    matcher, parts, wanted = Matcher(network, limit_policy(resolved)), [], [*_KEYS, "way", "limit"]
    with progress("Matching", len(readings)) as advance:
        for first in range(0, len(readings), _BATCH_ROWS):
            current, settled = matcher.match(*(column[first : first + _BATCH_ROWS] for column in columns))
            parts.append(pd.DataFrame(settled[wanted]))
            advance(len(current))
    parts.append(pd.DataFrame(matcher.finish(np.arange(len(devices)))[wanted]))
    table = pd.DataFrame({"track": tracks, "time": readings.time, "device": readings.device}).drop_duplicates(_KEYS)
    return table.merge(pd.concat(parts), "left", _KEYS).fillna({"way": NONE}).astype({"way": int})
