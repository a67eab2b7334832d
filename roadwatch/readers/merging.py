"""Merges the pieces of a recording into time order, with one reading for each device, time and sensor."""

import numpy as np

from roadwatch.readers.cells.table import Cells, Indices
from roadwatch.readers.report import ReadReport
from roadwatch.readers.sensors import ROAD_FIELDS, keep_worst
from roadwatch.telemetry.readings import Column, Readings, blank_column, is_present


def merged(parts: list[Readings], report: ReadReport) -> Readings:
    """A repeated row fills the first row's gaps, and replaces only what it says worse of the road.

    This empties `parts` as it goes, to save memory.
    """
    if not parts:
        return Readings.concat([])
    time = np.concatenate([part.time for part in parts])
    device = np.concatenate([part.device for part in parts])
    # Ties in time go by device, so that the order does not depend on how rows were spread over files.
    keys = [_ranks(device), time]
    _remove_sensors_of_vehicles(parts)
    for name in ("sensor", "adas_alert"):
        if any(name in part.columns for part in parts):
            keys.insert(0, _ranks(np.concatenate([part.column(name) for part in parts])))
    order = np.arange(len(time)) if (np.diff(time) > 0).all() else np.lexsort(keys)
    is_first = np.ones(len(time), dtype=bool)
    is_first[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    firsts, repeats = order[is_first], order[~is_first]
    targets = (np.cumsum(is_first) - 1)[~is_first]
    conflicting = np.zeros(len(repeats), dtype=bool)
    about_road = np.zeros(len(repeats), dtype=bool)
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        whole = np.concatenate(
            [part.columns.pop(name) if name in part.columns else blank_column(name, len(part)) for part in parts]
        )
        column, offered = whole[firsts], whole[repeats]
        gaps = np.flatnonzero(is_present(offered) & ~is_present(column[targets]))[::-1]
        column[targets[gaps]] = offered[gaps]
        differs = is_present(offered) & (offered != column[targets])
        if name not in ROAD_FIELDS:
            conflicting |= differs
        elif differs.any():
            about_road |= differs
            keep_worst(name, column, targets[differs], offered[differs])
        if is_present(column[:100]).any() or is_present(column).any():
            columns[name] = column
    report.repeats += len(repeats)
    report.conflicts += int(conflicting.sum())
    if len(disagreeing := repeats[about_road]):
        report.disagreed(device[disagreeing[0]], time[disagreeing[0]], len(disagreeing))
    return Readings(time[firsts], device[firsts], columns)


def unmerged(parts: list[Readings]) -> Readings:
    _remove_sensors_of_vehicles(parts)
    return Readings.concat(parts)


def _remove_sensors_of_vehicles(parts: list[Readings]) -> None:
    """A row from a vehicle's thermometer looks like a station's, until the vehicle's other rows are seen."""
    named = [part for part in parts if "sensor" in part.columns]
    vehicles = {device for part in parts for device in part.device[part.has_any("vehicle")]} if named else set()
    for part in named if vehicles else ():
        part.columns["sensor"][[device in vehicles for device in part.device]] = None


def _ranks(texts: Column) -> Indices:
    """Numbers that sort as the texts do."""
    distinct, places = Cells(texts.tolist()).distinct()
    return np.argsort(np.argsort(np.array([text or "" for text in distinct], dtype=object)))[places]
