"""Keeps a forecast for each station of a network, and learns from each as its hours come."""

import math
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement.features import LEADS, features_of
from roadwatch.models.pavement.freezing import chance_below, hours_until
from roadwatch.models.pavement.key_factors import CANDIDATES
from roadwatch.models.pavement.model import PavementModel
from roadwatch.models.pavement.neighbours import Values
from roadwatch.models.pavement.network import STEPS_AN_HOUR, Network
from roadwatch.models.pavement.online import Learner
from roadwatch.models.pavement.saved import Saved, widened
from roadwatch.telemetry.events import Forecast, WeatherForecast, moment
from roadwatch.telemetry.readings import Floats, Mask

_ROWS = np.arange(len(LEADS) + 1)
_DEPARTURE = 0.4  # °C off its forecast, at which a station gets a new one between the hours
_WEATHER_HOLDS_S = 24 * 3600
_ESTIMATE_ERROR = 2.0  # °C, where the estimator has no score


class Forecasting(Saved):
    """Curves have a row for each hour from the step that they were made at, and a column for each station."""

    SAVED = ("curve", "width", "made_at", "estimated", "weather")

    def __init__(self, network: Network) -> None:
        self.network, self.learner = network, Learner()
        self.curve, self.width = np.zeros((2, len(_ROWS), 0), np.float32)
        self.made_at = np.zeros(0, np.int64)
        self.estimated = np.zeros(0, bool)
        self.weather: dict[str, list[Any]] = {}  # by station: when it was issued, and rows of time, air and cloud

    def take_weather(self, notice: WeatherForecast) -> None:
        issued = notice.issued.timestamp()
        if notice.time and issued >= self.weather.get(notice.station, [-np.inf])[0]:
            cloud = notice.cloud_cover or [None] * len(notice.time)
            rows = np.array([notice.time, notice.air_temp, cloud], float)
            self.weather[notice.station] = [issued, rows[:, np.argsort(rows[0])]]

    def make_room(self) -> None:
        network = self.network
        self.curve, self.width = (widened(rows, network.size, axis=1) for rows in (self.curve, self.width))
        self.made_at = widened(self.made_at, network.size, 0)
        self.estimated = widened(self.estimated, network.size, False)
        self.learner.make_room(network.size)

    def step(self, model: PavementModel) -> Mask:
        """Makes the curves that are due. Returns the stations to issue a forecast for."""
        network = self.network
        on_the_hour, surface = network.step % STEPS_AN_HOUR == 0, network.now("surface_temp")
        measured, expected = ~np.isnan(surface), self._shifted(self.curve)[0]
        aged = network.step - self.made_at >= STEPS_AN_HOUR
        # An hour-old reading starts no new curve: the one made when it was fresh is shifted to the hour.
        due = network.fresh() & (on_the_hour | aged | (np.abs(surface - expected) > _DEPARTURE))
        due |= measured & (self.estimated | np.isnan(expected) | (network.step - self.made_at > STEPS_AN_HOUR + 1))
        guessed = self._estimate(model, ~measured & (on_the_hour | ~self.estimated | np.isnan(expected)))
        lost = ~measured & ~guessed & (on_the_hour | ~self.estimated)
        self.curve[:, lost], self.estimated[lost | due] = np.nan, False
        self.estimated |= guessed
        if (due | guessed).any():
            self._make(model, np.flatnonzero(due), np.flatnonzero(guessed))
        issued: Mask = due | guessed | (on_the_hour & ~np.isnan(self.curve[0]))
        return issued

    def outlook(self) -> tuple[Values, Values]:
        """The curves and half widths from now on. Row 0 is the latest reading where there is one."""
        surface, reading = self._shifted(self.curve), self.network.now("surface_temp")
        surface[0] = np.where(np.isnan(reading), surface[0], reading)
        return surface, self._shifted(self.width)

    def forecasts(self, group: str, stations: Mask, surface: Values, width: Values) -> list[Forecast]:
        ids, time = list(self.network.slots), self.network.time
        surface, width = surface[:, stations].astype(float), width[1:, stations].astype(float)
        curves = (surface[1:], surface[1:] - width, surface[1:] + width, chance_below(0, surface[1:], width))
        issued = moment(time)
        return [
            Forecast(
                group=group,
                station=ids[slot],
                issued=issued,
                surface_temp=temperatures,
                low=low,
                high=high,
                p_freeze=chances,
                minimum=min(temperatures),
                first_freeze=minute_after(time, hours),
                estimated=bool(self.estimated[slot]),
            )
            for slot, hours, temperatures, low, high, chances in zip(
                np.flatnonzero(stations).tolist(),
                hours_until(0, surface).tolist(),
                *(rows.T.round(2).tolist() for rows in curves),
                strict=True,
            )
        ]

    def _shifted(self, rows: Values) -> Values:
        position = np.minimum(_ROWS[:, None] + (self.network.step - self.made_at) / STEPS_AN_HOUR, _ROWS[-1])
        below, stations = np.minimum(position.astype(np.intp), _ROWS[-2]), np.arange(rows.shape[1])
        start = rows[below, stations]
        shifted: Values = (start + (position - below) * (rows[below + 1, stations] - start)).astype(np.float32)
        return shifted

    def _estimate(self, model: PavementModel, wanted: Mask) -> Mask:
        """Notes the surface as modelled from the weather. Returns the stations that have such an estimate."""
        network, estimate = self.network, np.full(self.network.size, np.nan)
        wanted = wanted & ~np.isnan(network.now("air_temp"))
        if model.estimator and wanted.any():
            estimate[wanted] = model.estimator.predict({name: network.now(name)[wanted] for name in CANDIDATES})
            network.put("estimate", estimate)
        estimated: Mask = ~np.isnan(estimate)
        return estimated

    def _make(self, model: PavementModel, measured: NDArray[np.intp], guessed: NDArray[np.intp]) -> None:
        stations, window = np.concatenate([measured, guessed]), self.network.window()
        features = features_of(window)[measured]
        if len(guessed):
            # Apart from the measured stations, whose neighbours must hold readings only, as they did in training.
            estimates, surface = window.hourly["estimate"], window.hourly["surface_temp"]
            surface[:, guessed] = np.nan
            surface[: len(estimates), guessed] = estimates[:, guessed]
            features = features.concat([features, features_of(window)[guessed]])
        change, width = model.forecaster.predict(features)
        own = np.arange(len(measured))
        change[:, own], width[:, own] = self.learner.correct(
            self.network.step, measured, features[own], (change[:, own], width[:, own]), self._outside(measured)
        )
        doubt = np.zeros(len(stations))
        if model.estimator:
            doubt[len(measured) :] = 1.6 * np.nan_to_num(model.estimator.mae, nan=_ESTIMATE_ERROR)
        self.curve[:, stations] = features.state["surface.now"] + np.vstack([np.zeros(len(stations)), change])
        self.width[:, stations] = np.hypot(np.vstack([width[0] / 3, width]), doubt)
        self.made_at[stations] = self.network.step

    def _outside(self, stations: NDArray[np.intp]) -> Values:
        """The weather forecast's change of air temperature, and its share of cloud, at each lead."""
        outside = np.full((2, len(LEADS), len(stations)), np.nan, np.float32)
        ids, now = list(self.network.slots), self.network.time
        self.weather = {name: kept for name, kept in self.weather.items() if now - kept[0] <= _WEATHER_HOLDS_S}
        for column, slot in enumerate(stations.tolist() if self.weather else []):
            if ids[slot] in self.weather:
                time, air, cloud = self.weather[ids[slot]][1]
                air, cloud = (_sampled(now + 3600.0 * _ROWS, time, values) for values in (air, cloud))
                start = self.network.now("air_temp")[slot] if np.isnan(air[0]) else air[0]
                outside[:, :, column] = air[1:] - start, cloud[1:] / 100
        return outside


def _sampled(wanted: Floats, time: Floats, values: Floats) -> Floats:
    known = ~np.isnan(values)
    return np.interp(wanted, time[known], values[known], np.nan, np.nan) if known.any() else wanted * np.nan


def minute_after(time: float, hours: float) -> datetime | None:
    return None if math.isnan(hours) else moment(time + 60 * round(hours * 60))
