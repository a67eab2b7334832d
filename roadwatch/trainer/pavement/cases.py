"""Training cases, gathered by stepping through history just as the worker steps through live readings."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Slots, Values, padded
from roadwatch.models.pavement.estimator_features import SAME_PLACE_KM, estimator_features, places_of
from roadwatch.models.pavement.features import Features, features_of, wetness_of
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.leads import LEADS
from roadwatch.models.pavement.network import MAX_AGE_S, STEP_S, STEPS_PER_HOUR, Network, Window
from roadwatch.progress import progress
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.readings import Floats, Mask, Readings, is_present
from roadwatch.telemetry.units import HOUR_S

MAX_CASES = 70_000  # stations share their weather, so more cases from the same hours cost time and add little
_COLD_START_SHARE = 0.06  # of the hours are added a second time, as if the network had only just started


@dataclass
class Cases:
    """One for each station and hour with a good surface reading."""

    features: Features
    change: Values  # what then happened: a row for each lead, NaN where nothing was measured
    wet: Values  # the same: 1 where the road was then not dry, and 0 where it was
    time: Floats
    station: NDArray[np.intp]
    cold_start: Mask  # a copy of another case, with most of its history removed

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Mask | NDArray[np.intp]) -> "Cases":
        outcomes = self.change[:, rows], self.wet[:, rows]
        return Cases(self.features[rows], *outcomes, self.time[rows], self.station[rows], self.cold_start[rows])

    def before(self, time: float) -> "Cases":
        """The cases before `time`, without the outcomes that were measured from then on."""
        cases = self[self.time < time]
        for outcomes in (cases.change, cases.wet):
            outcomes[cases.time + HOUR_S * LEADS[:, None] >= time] = np.nan
        return cases

    def sample(self, count: int) -> "Cases":
        return self if count >= len(self) else self[np.sort(np.random.default_rng(0).permutation(len(self))[:count])]


class CaseHistory:
    """Takes a network's readings part by part, so that retraining steps through only the new ones."""

    def __init__(self) -> None:
        self._random, self._network = np.random.default_rng(0), Network()
        self._measured: dict[int, Values] = {}  # each step's fresh readings: a row of surfaces, and one of wetness
        self._hours: set[int] = set()  # that have readings
        self._taken_hour: int | None = None
        # A label is a case's step, its station, its place in that hour's draw, and whether it is a cold start.
        self._labels = np.empty((0, 4), np.int64)
        self._features: list[Features] = []
        self._weather: list[dict[str, NDArray[Any]]] = []  # a row for each case that is no cold start

    def add(self, readings: Readings, since: float = -math.inf) -> None:
        """Also forgets what came before `since`."""
        # History is large, so it is copied only where it has to be.
        if (unwanted := readings.has_any("vehicle") | (readings.time < since)).any():
            readings = readings[~unwanted]
        if (np.diff(readings.time) < 0).any():
            readings = readings.in_time_order()
        if not len(readings):
            return
        last = self._network.step
        steps = np.maximum(np.ceil(readings.time / STEP_S).astype(np.int64), last + 1)
        reporting = np.unique(steps)
        self._hours |= set((reporting // STEPS_PER_HOUR).tolist())
        self._hours = {hour for hour in self._hours if (hour + 1) * HOUR_S > since}
        self._measured = {step: values for step, values in self._measured.items() if step * STEP_S >= since}
        quota = max(1, MAX_CASES // len(self._hours))
        self._keep((self._labels[:, 0] * STEP_S >= since) & (self._labels[:, 2] < quota))
        # A step with no reading matters only while older values still count.
        wanted = np.unique(np.append(last or reporting[0], reporting)[:, None] + np.arange(MAX_AGE_S // STEP_S + 1))
        wanted = wanted[(wanted > last) & (wanted <= steps[-1])]
        starts, ends = np.searchsorted(steps, wanted), np.searchsorted(steps, wanted, "right")
        labels = [self._labels]
        with progress("Stepping through the history", len(wanted)) as advance:
            for step, start, end in zip(wanted.tolist(), starts, ends, strict=True):
                advance(1)
                self._network.add(readings[start:end])
                labels += self._step_to(step, quota)
        self._labels = np.concatenate(labels)
        if self._features:
            self._features, self._weather = [Features.concat(self._features)], [_joined(self._weather)]

    def __len__(self) -> int:
        return len(self._labels)

    def cases(self) -> tuple[Cases, pd.DataFrame]:
        """The cases, and their hourly rows for the choice of key factors and for the surface estimator."""
        (step, station, _, cold_start), [features] = self._labels.T, self._features
        surface, wet = _measured_after(self._measured, step, station)
        change, time = surface - features.state["surface.now"], step.astype(np.float64) * STEP_S
        return Cases(features, change, wet, time, station, cold_start.astype(bool)), table_of(self._weather)

    def _keep(self, wanted: Mask) -> None:
        if not wanted.all():
            [features], [weather], of_weather = self._features, self._weather, wanted[self._labels[:, 3] == 0]
            self._labels, self._features = self._labels[wanted], [features[wanted]]
            self._weather = [{name: values[of_weather] for name, values in weather.items()}]

    def _step_to(self, step: int, quota: int) -> list[NDArray[np.int64]]:
        """Returns the labels of the cases that it has added."""
        network, random = self._network, self._random
        network.step_to(step)
        fresh, surface = network.fresh(), network.now("surface_temp")
        self._measured[step] = np.where(fresh, [surface, wetness_of(network.now("surface_state"))], np.nan)
        # Once an hour, at the first step that finds most stations freshly read.
        if step // STEPS_PER_HOUR == self._taken_hour or 2 * fresh.sum() < max(1, (~np.isnan(surface)).sum()):
            return []
        self._taken_hour, drawn = step // STEPS_PER_HOUR, random.permutation(np.flatnonzero(fresh))[:quota]
        places, window = np.argsort(drawn), network.window()
        labels: list[NDArray[np.int64]] = []
        stations = drawn[places]
        self._weather.append(hourly_rows(window, stations))
        for cold_start in (False, True) if random.random() < _COLD_START_SHARE else (False,):
            self._features.append(features_of(_as_cold_start(window, random) if cold_start else window)[stations])
            labels.append(np.column_stack(np.broadcast_arrays(step, stations, places, cold_start)))
        return labels


def gather(readings: Readings) -> tuple[Cases, pd.DataFrame]:
    """`CaseHistory.cases` of these readings alone."""
    if not is_present(readings.column("surface_temp")[~readings.has_any("vehicle")]).any():
        raise InputError("no reading has a surface_temp to learn from: name its column in a map")
    history = CaseHistory()
    history.add(readings)
    if not len(history):
        raise InputError("every surface_temp reading failed the sensor checks, so there is nothing to learn from")
    return history.cases()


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
    table = pd.DataFrame(_joined(hours))
    # The grid's single precision would move a reading off the edge of its grade.
    return table.assign(**table[["surface_temp", *CANDIDATES]].astype(float).round(3))


def _joined(hours: list[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate([hour[name] for hour in hours]) for name in hours[0]}


def _as_cold_start(window: Window, random: np.random.Generator) -> Window:
    """Removes most of the history, and at times the coordinates, so that the interval learns to widen without them."""
    hours = random.choice([1, 2, 4, 8, 16])
    hourly = {name: values.copy() for name, values in window.hourly.items()}
    for values in hourly.values():
        values[hours:] = np.nan
    return replace(window, hourly=hourly, lat=window.lat * random.choice([1, 1, np.nan]))


def _measured_after(measured: dict[int, Values], step: NDArray[np.int64], station: NDArray[np.intp]) -> Values:
    count = max(values.shape[1] for values in measured.values())
    steps = np.array([*measured, np.iinfo(np.int64).max])
    table = np.stack([padded(rows, count, axis=1) for rows in (*measured.values(), np.zeros((2, 0), np.float32))], 1)
    then = step + STEPS_PER_HOUR * LEADS[:, None]
    row = np.searchsorted(steps, then)
    return np.where(steps[row] == then, table[:, row, station], np.nan)
