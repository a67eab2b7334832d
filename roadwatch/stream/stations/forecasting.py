"""Keeps a current forecast for each station of a network."""

import math
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Slots, Values, kept, padded
from roadwatch.models.pavement.conditions import state_is
from roadwatch.models.pavement.doubts import Foreseen
from roadwatch.models.pavement.features import LEADS, Features, features_of
from roadwatch.models.pavement.freezing import chance_below, hours_until
from roadwatch.models.pavement.model import PavementModel
from roadwatch.models.pavement.network import STEPS_PER_HOUR, Network
from roadwatch.models.pavement.online import Learner
from roadwatch.models.state import State
from roadwatch.stream.stations.estimating import Estimating
from roadwatch.telemetry.events import MINIMUM_HOURS, Forecast, Minimum, WeatherForecast, moment
from roadwatch.telemetry.readings import Floats, Mask
from roadwatch.telemetry.units import DAY_S, HOUR_S

_HOURS = np.arange(len(LEADS) + 1)  # the rows of a curve
_MAX_DEPARTURE = 0.4  # °C; a station further from its forecast gets a new one between the hours
_WEATHER_MAX_AGE_S = DAY_S


class Curves(NamedTuple):
    """The forecasts as [hours from now, station]. Row 0 is the latest reading where there is one."""

    surface: Values
    width: Values  # half that of the 80% interval
    estimated: Mask  # the station's present surface temperature is modelled, not measured


class StationWeather(NamedTuple):
    issued: float
    rows: Floats  # time, air temperature and cloud cover


class ForecastingState(State):
    """`curve` and `width` are as in `Curves`, but their hours count from `lag` steps before `made_at`."""

    curve: Values = field(default_factory=lambda: np.zeros((len(_HOURS), 0), np.float32))
    width: Values = field(default_factory=lambda: np.zeros((len(_HOURS), 0), np.float32))
    made_at: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    estimated: Mask = field(default_factory=lambda: np.zeros(0, bool))
    weather: dict[str, StationWeather] = {}
    lag: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # the age of a late reading


class Forecasting:
    def __init__(self, network: Network, learner: Learner, estimating: Estimating) -> None:
        self.network, self.learner, self.state = network, learner, ForecastingState()
        self.estimating = estimating

    def snapshot(self) -> ForecastingState:
        return self.state

    def restore(self, state: ForecastingState) -> None:
        self.state = state

    def keep(self, wanted: Mask) -> None:
        state = self.state
        state.curve, state.width = (kept(rows, wanted, axis=1) for rows in (state.curve, state.width))
        state.made_at, state.estimated, state.lag = (
            kept(r, wanted) for r in (state.made_at, state.estimated, state.lag)
        )

    def add_weather(self, forecast: WeatherForecast) -> None:
        issued, previous = forecast.issued.timestamp(), self.state.weather.get(forecast.station)
        if forecast.time and (previous is None or issued >= previous.issued):
            cloud = forecast.cloud_cover or [None] * len(forecast.time)
            rows = np.array([forecast.time, forecast.air_temp, cloud], float)
            self.state.weather[forecast.station] = StationWeather(issued, rows[:, np.argsort(rows[0])])

    def step(self, model: PavementModel, in_use: Mask) -> Mask:
        """Makes the curves that are due. Returns the stations to issue a forecast for."""
        network, state = self.network, self.state
        state.curve, state.width = (padded(rows, network.size, axis=1) for rows in (state.curve, state.width))
        state.made_at, state.estimated = (padded(row, network.size, 0) for row in (state.made_at, state.estimated))
        state.lag, lag = padded(state.lag, network.size, 0), self._lag()
        on_the_hour, surface = network.step % STEPS_PER_HOUR == 0, network.now("surface_temp")
        expected, width = (self._from_now(rows, -lag / STEPS_PER_HOUR)[0] for rows in (state.curve, state.width))
        self.foreseen = Foreseen(np.where(state.estimated, np.nan, expected), width)
        measured, age = ~np.isnan(surface), network.step - state.made_at
        # A reading that is no longer fresh starts no new curve while the last one can be shifted to the present.
        has_departed = np.abs(surface - expected) > _MAX_DEPARTURE
        due = network.newly_measured() & (on_the_hour | (age >= STEPS_PER_HOUR) | has_departed)
        due |= measured & (state.estimated | np.isnan(expected) | (age > STEPS_PER_HOUR + 1))
        reporting = network.time - network.slots.over_station(np.maximum, network.state.heard) <= network.max_age()
        wanted = ~measured & in_use & reporting & (on_the_hour | ~state.estimated | np.isnan(expected))
        estimates = self.estimating.surfaces(model, wanted)
        network.put("estimate", estimates.surface)
        estimated = ~np.isnan(estimates.surface)
        lost = ~measured & ~estimated & (on_the_hour | ~state.estimated)
        state.curve[:, lost], state.estimated[lost | due] = np.nan, False
        state.estimated |= estimated
        if (due | estimated).any():
            self._make_curves(model, np.flatnonzero(due), np.flatnonzero(estimated), estimates.width)
        issuing: Mask = due | estimated | (on_the_hour & ~np.isnan(state.curve[0]))
        return self._one_for_each_station(issuing, in_use)

    def curves(self) -> Curves:
        surface, reading = self._from_now(self.state.curve), self.network.now("surface_temp")
        surface[0] = np.where(np.isnan(reading), surface[0], reading)
        return Curves(surface, self._from_now(self.state.width), self.state.estimated)

    def forecasts(self, group: str, stations: Mask, curves: Curves) -> list[Forecast]:
        ids, time = self.network.slots.stations, self.network.time
        surface, width = curves.surface[:, stations].astype(float), curves.width[1:, stations].astype(float)
        columns: tuple[Any, ...] = (
            surface[1:],
            surface[1:] - width,
            surface[1:] + width,
            chance_below(0, surface[1:], width),
        )
        is_dry = state_is(self.network.now("surface_state")[stations], "dry")
        columns += (columns[3] * np.where(is_dry, 0.3, 0.9),)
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
                estimated=bool(curves.estimated[slot]),
                p_ice=p_ice,
                mechanism=["wet_road" if chance >= 0.05 else "" for chance in p_ice],
                night=Minimum(*(min(values[:MINIMUM_HOURS]) for values in (temperatures, low, high))),
            )
            for slot, hours, temperatures, low, high, chances, p_ice in zip(
                np.flatnonzero(stations).tolist(),
                hours_until(0, surface).tolist(),
                *(rows.T.round(2).tolist() for rows in columns),
                strict=True,
            )
        ]

    def _lag(self) -> NDArray[np.int64]:
        """The age in steps of each surface reading that is no longer fresh, and otherwise 0."""
        steps = np.nan_to_num(self.network.now("age")) * STEPS_PER_HOUR
        return np.where(self.network.fresh(), 0, steps.round()).astype(np.int64)

    def _one_for_each_station(self, issuing: Mask, in_use: Mask) -> Mask:
        """A station's forecast is that of the sensor that will be coldest tonight, and a measured one if it has any."""
        slots, state = self.network.slots, self.state
        if not slots.has_shared_stations:
            return issuing
        has_curve = in_use & ~np.isnan(state.curve[0])
        order = np.lexsort((state.curve[:13].min(axis=0), state.estimated, ~has_curve, slots.home))
        chosen = np.zeros(len(order), bool)
        chosen[order[np.unique(slots.home[order], return_index=True)[1]]] = True
        return np.asarray(chosen & has_curve & slots.over_station(np.maximum, issuing))

    def _from_now(self, rows: Values, hours: NDArray[Any] = _HOURS[:, None]) -> Values:
        """Interpolates the rows of the state to these hours from now."""
        elapsed = (self.network.step - self.state.made_at + self.state.lag) / STEPS_PER_HOUR
        position = np.atleast_2d(hours + elapsed).clip(0, _HOURS[-1])
        below, stations = np.minimum(position.astype(np.intp), _HOURS[-2]), np.arange(rows.shape[1])
        start = rows[below, stations]
        return np.asarray(start + (position - below) * (rows[below + 1, stations] - start), np.float32)

    def _make_curves(self, model: PavementModel, measured: Slots, estimated: Slots, estimate_widths: Floats) -> None:
        stations, window = np.concatenate([measured, estimated]), self.network.window()
        lag = self._lag()
        # A late reading's history is late as a whole. The sun of its time now stands 15° further west each hour, so
        # the station is put that far west.
        window.lon = window.lon - 15 * lag / STEPS_PER_HOUR
        features = features_of(window)[measured]
        if len(estimated):
            # A second pass, so that a measured station's neighbours hold only readings, as they did in training.
            estimates, surface = window.hourly["estimate"], window.hourly["surface_temp"]
            surface[:, estimated] = np.nan
            surface[: len(estimates), estimated] = estimates[:, estimated]
            features = Features.concat([features, features_of(window)[estimated]])
        change, width = model.forecaster.predict(features)
        first = np.arange(len(measured))  # the learner corrects only the measured stations, which come first
        change[:, first], width[:, first] = self.learner.correct(
            self.network.step, measured, features[first], (change[:, first], width[:, first]), self._weather(measured)
        )
        estimate_width = np.nan_to_num(estimate_widths[stations])
        self.state.curve[:, stations] = features.state["surface.now"] + np.vstack([np.zeros(len(stations)), change])
        self.state.width[:, stations] = np.hypot(np.vstack([width[0] / 3, width]), estimate_width)
        self.state.made_at[stations], self.state.lag[stations] = self.network.step, lag[stations]

    def _weather(self, stations: Slots) -> Values:
        """The weather forecast's change of air temperature, and its share of cloud, at each lead."""
        weather = np.full((2, len(LEADS), len(stations)), np.nan, np.float32)
        state, ids, now = self.state, self.network.slots.stations, self.network.time
        state.weather = {name: kept for name, kept in state.weather.items() if now - kept.issued <= _WEATHER_MAX_AGE_S}
        for column, slot in enumerate(stations.tolist() if state.weather else []):
            if ids[slot] in state.weather:
                time, air, cloud = state.weather[ids[slot]].rows
                air, cloud = (_interpolated(now + HOUR_S * _HOURS, time, values) for values in (air, cloud))
                start = self.network.now("air_temp")[slot] if np.isnan(air[0]) else air[0]
                weather[:, :, column] = air[1:] - start, cloud[1:] / 100
        return weather


def _interpolated(wanted: NDArray[np.floating], time: Floats, values: Floats) -> Floats:
    known = ~np.isnan(values)
    return (
        np.interp(wanted, time[known], values[known], np.nan, np.nan) if known.any() else np.full(len(wanted), np.nan)
    )


def minute_after(time: float, hours: float) -> datetime | None:
    """The time `hours` later, to the minute. None if `hours` is NaN."""
    return None if math.isnan(hours) else moment(time + 60 * round(hours * 60))
