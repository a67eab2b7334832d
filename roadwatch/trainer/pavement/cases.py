"""Training cases, gathered by stepping through history just as the worker steps through live readings."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Slots, Values, padded
from roadwatch.models.pavement.estimator_features import SAME_PLACE_KM, estimator_features, places_of
from roadwatch.models.pavement.features import LEADS, Features, features_of
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.network import MAX_AGE_S, STEP_S, STEPS_PER_HOUR, Network, Window
from roadwatch.progress import progress
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats, Mask, Readings, is_present
from roadwatch.telemetry.units import HOUR_S

MAX_CASES = 110_000  # stations share their weather, so more cases from the same hours cost time and add little
_COLD_START_SHARE = 0.06  # of the hours are added a second time, as if the network had only just started


@dataclass
class Cases:
    """One for each station and hour with a good surface reading."""

    features: Features
    change: Values  # what then happened: a row for each lead, NaN where nothing was measured
    time: Floats
    station: NDArray[np.intp]
    cold_start: Mask  # a copy of another case, with most of its history removed

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Mask | NDArray[np.intp]) -> "Cases":
        features, change = self.features[rows], self.change[:, rows]
        return Cases(features, change, self.time[rows], self.station[rows], self.cold_start[rows])

    def before(self, time: float) -> "Cases":
        """The cases before `time`, without the outcomes that were measured from then on."""
        cases = self[self.time < time]
        cases.change[cases.time + HOUR_S * LEADS[:, None] >= time] = np.nan
        return cases


def gather(readings: Readings) -> tuple[Cases, pd.DataFrame]:
    """The cases, and their hourly rows for the choice of key factors and for the surface estimator."""
    if not is_present(readings.column("surface_temp")).any():
        raise InputError("no reading has a surface_temp to learn from: name its column in a map")
    # History is large, so it is copied only where it has to be.
    if (of_vehicle := readings.has_any("vehicle")).any():
        return gather(readings[~of_vehicle])
    if (np.diff(readings.time) < 0).any():
        return gather(readings.in_time_order())
    random, network = np.random.default_rng(0), Network()
    steps = np.ceil(readings.time / STEP_S).astype(np.int64)
    reporting = np.unique(steps)
    # A step with no reading matters only while older values still count.
    wanted = np.unique(reporting[:, None] + np.arange(MAX_AGE_S // STEP_S + 1))
    wanted = wanted[wanted <= steps[-1]]
    starts, ends = np.searchsorted(steps, wanted), np.searchsorted(steps, wanted, "right")
    quota = max(1, MAX_CASES // len(np.unique(reporting // STEPS_PER_HOUR)))
    parts, labels, weather, measured = [], [], [], {}
    with progress("Stepping through the history", len(wanted)) as advance:
        taken_hour = None
        for step, start, end in zip(wanted.tolist(), starts, ends, strict=True):
            advance(1)
            network.add(readings[start:end])
            network.step_to(step)
            fresh, surface = network.fresh(), network.now("surface_temp")
            measured[step] = np.where(fresh, surface, np.nan)
            # Once an hour, at the first step that finds most stations freshly read.
            if step // STEPS_PER_HOUR == taken_hour or 2 * fresh.sum() < max(1, (~np.isnan(surface)).sum()):
                continue
            taken_hour, stations = step // STEPS_PER_HOUR, np.sort(random.permutation(np.flatnonzero(fresh))[:quota])
            window = network.window()
            weather.append(hourly_rows(window, stations))
            for cold_start in (False, True) if random.random() < _COLD_START_SHARE else (False,):
                parts.append(features_of(_as_cold_start(window, random) if cold_start else window)[stations])
                labels.append(np.column_stack(np.broadcast_arrays(step, stations, cold_start)))
    if not parts:
        raise InputError("every surface_temp reading failed the sensor checks, so there is nothing to learn from")
    step, station, cold_start = np.concatenate(labels).T
    features = Features.concat(parts)
    parts.clear()
    change = _measured_after(measured, step, station) - features.state["surface.now"]
    cases = Cases(features, change, step * float(STEP_S), station, cold_start.astype(bool))
    return cases, table_of(weather)


def hourly_rows(window: Window, stations: Slots) -> dict[str, NDArray[Any]]:
    """Each station's surface, and what the estimator would know if the station had no surface sensor at all."""
    return {
        **estimator_features(window, stations, beyond_km=SAME_PLACE_KM),
        "surface_temp": window.hourly["surface_temp"][0, stations],
        "time": np.full(len(stations), window.time),
        "station": stations,
        "place": places_of(window.neighbours)[stations],
    }


def table_of(hours: list[dict[str, NDArray[Any]]]) -> pd.DataFrame:
    table = pd.DataFrame({name: np.concatenate([hour[name] for hour in hours]) for name in hours[0]})
    # The grid's single precision would move a reading off the edge of its grade.
    return table.assign(**table[["surface_temp", *CANDIDATES]].astype(float).round(3))


def _as_cold_start(window: Window, random: np.random.Generator) -> Window:
    """Removes most of the history, and at times the coordinates, so that the interval learns to widen without them."""
    hours = random.choice([1, 2, 4, 8, 16])
    hourly = {name: values.copy() for name, values in window.hourly.items()}
    for values in hourly.values():
        values[hours:] = np.nan
    return replace(window, hourly=hourly, lat=window.lat * random.choice([1, 1, np.nan]))


def _measured_after(measured: dict[int, Values], step: NDArray[np.int64], station: NDArray[np.intp]) -> Values:
    count = max(map(len, measured.values()))
    steps = np.array([*measured, np.iinfo(np.int64).max])
    table = np.stack([padded(values, count) for values in (*measured.values(), np.zeros(0, np.float32))])
    then = step + STEPS_PER_HOUR * LEADS[:, None]
    row = np.searchsorted(steps, then)
    return np.where(steps[row] == then, table[row, station], np.nan)
