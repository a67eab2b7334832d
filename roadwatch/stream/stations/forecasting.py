"""Keeps a current forecast for each station of a network."""

from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import NDArray

from roadwatch.models.jit import cached_jit
from roadwatch.models.pavement.arrays import Slots, Values, kept, or_zero, padded
from roadwatch.models.pavement.conditions import DRY
from roadwatch.models.pavement.curves import Curves
from roadwatch.models.pavement.doubts import Foreseen
from roadwatch.models.pavement.features import Features, features_of
from roadwatch.models.pavement.leads import LEADS
from roadwatch.models.pavement.mechanisms import WET_ROAD
from roadwatch.models.pavement.model import Models
from roadwatch.models.pavement.network import STEPS_PER_HOUR, Network
from roadwatch.models.pavement.online import Learner
from roadwatch.models.pavement.shared_learning import SharedLearning
from roadwatch.models.pavement.weather_ahead import StationWeather, WeatherAhead
from roadwatch.models.state import State
from roadwatch.stream.stations.curve_making import Request, make_curves
from roadwatch.stream.stations.estimating import Estimating
from roadwatch.telemetry.events import WeatherForecast
from roadwatch.telemetry.readings import Floats, Mask
from roadwatch.telemetry.units import DAY_S

_ROWS = len(LEADS) + 1  # of a curve: now, and each lead
_MAX_DEPARTURES = 0.4, 1.5  # °C from the forecast, where ice is an open question and where it is not
_NEAR_FROST = 2.0  # °C
_WEATHER_MAX_AGE_S = DAY_S


def _no_curves(dtype: Any = np.float32) -> Any:
    return field(default_factory=lambda: np.zeros((_ROWS, 0), dtype))


class ForecastingState(State):
    """The curves are as in `Curves`, but their hours count from `lag` steps before `made_at`."""

    curve: Values = _no_curves()
    width: Values = _no_curves()
    made_at: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    estimated: Mask = field(default_factory=lambda: np.zeros(0, bool))
    weather: dict[str, StationWeather] = {}
    lag: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))  # the age of a late reading
    wet_if_frozen: Values = _no_curves()
    mechanism: NDArray[np.int8] = _no_curves(np.int8)
    rain: Values = _no_curves()
    snow: Values = _no_curves()
    outdated: Mask = field(default_factory=lambda: np.zeros(0, bool))  # made before the latest weather forecast


# What a new slot holds. Slots are the last axis of each.
_BLANKS = {"curve": np.nan, "width": np.nan, "wet_if_frozen": 1, "mechanism": WET_ROAD, "rain": np.nan, "snow": np.nan}
_BLANKS |= {"made_at": 0, "estimated": False, "lag": 0, "outdated": True}


class Forecasting:
    def __init__(self, network: Network, learner: Learner, shared: SharedLearning, estimating: Estimating) -> None:
        self.network, self.learner, self.shared, self.estimating = network, learner, shared, estimating
        self.state = ForecastingState()

    def snapshot(self) -> ForecastingState:
        return self.state

    def restore(self, state: ForecastingState) -> None:
        self.state = state

    def keep(self, wanted: Mask) -> None:
        for name in _BLANKS:
            setattr(self.state, name, kept(getattr(self.state, name), wanted, axis=-1))

    def add_weather(self, forecast: WeatherForecast) -> None:
        state, previous = self.state, self.state.weather.get(forecast.station)
        if forecast.time and (previous is None or forecast.issued.timestamp() >= previous.issued):
            state.weather[forecast.station] = StationWeather.of(forecast)
            slots = self.network.slots.of_station.get(forecast.station, [])
            state.outdated[[slot for slot in slots if slot < len(state.outdated)]] = True

    def step(self, models: Models, in_use: Mask) -> Mask:
        """Makes the curves that are due. Returns the stations to issue a forecast for."""
        network, state = self.network, self.state
        for name, blank in _BLANKS.items() if len(state.outdated) < network.size else ():
            setattr(state, name, padded(getattr(state, name), network.size, blank, axis=-1))
        on_the_hour, surface = network.step % STEPS_PER_HOUR == 0, network.now("surface_temp")
        at_reading = self._elapsed() - self._lag() / STEPS_PER_HOUR
        expected, width = (_shifted(rows, at_reading, 1)[0] for rows in (state.curve, state.width))
        self.foreseen = Foreseen(np.where(state.estimated, np.nan, expected), width)
        measured, age = ~np.isnan(surface), network.step - state.made_at
        # A reading that is no longer fresh starts no new curve while the last one can be shifted to the present.
        due = network.newly_measured() & (on_the_hour | (age >= STEPS_PER_HOUR) | self._is_overtaken(expected))
        due |= measured & (state.estimated | state.outdated | np.isnan(expected) | (age > STEPS_PER_HOUR + 1))
        reporting = network.time - network.slots.over_station(np.maximum, network.state.heard) <= network.max_age()
        wanted = ~measured & in_use & reporting & (on_the_hour | ~state.estimated | state.outdated | np.isnan(expected))
        estimates = self.estimating.surfaces(models, wanted)
        network.put("estimate", estimates.surface)
        estimated = ~np.isnan(estimates.surface)
        lost = ~measured & ~estimated & (on_the_hour | ~state.estimated)
        state.curve[:, lost], state.estimated[lost | due] = np.nan, False
        state.estimated |= estimated
        if (due | estimated).any():
            self._make_curves(models, np.flatnonzero(due), np.flatnonzero(estimated), estimates.width)
        issuing: Mask = due | estimated | (on_the_hour & ~np.isnan(state.curve[0]))
        return self._one_for_each_station(issuing, in_use)

    def curves(self) -> Curves:
        state, elapsed, reading = self.state, self._elapsed(), self.network.now("surface_temp")
        surface, width, wet = (
            _shifted(rows, elapsed, _ROWS) for rows in (state.curve, state.width, state.wet_if_frozen)
        )
        surface[0] = np.where(np.isnan(reading), surface[0], reading)
        # The weather is laid on the hours from the curve's making, however late its reading was.
        since_made = elapsed - state.lag / STEPS_PER_HOUR
        rain, snow = (_shifted(rows, since_made, _ROWS) for rows in (state.rain, state.snow))
        hour_reached = (np.arange(_ROWS)[:, None] + np.ceil(since_made).astype(np.intp)).clip(0, _ROWS - 1)
        mechanism = state.mechanism[hour_reached, np.arange(len(elapsed))]
        return Curves(surface, width, wet, mechanism, rain, snow, state.estimated)

    def with_iciest_sensor(self, curves: Curves, in_use: Mask) -> Curves:
        """Gives each sensor its station's greatest chance of ice, since the coldest one may be the dry one."""
        slots = self.network.slots
        if not slots.has_shared_stations:
            return curves
        (p_freeze, p_ice), wet, mechanism = curves.chances(), curves.wet_if_frozen.copy(), curves.mechanism.copy()
        p_ice = np.where(in_use, or_zero(p_ice), -1)
        for own in (own for own in slots.of_station.values() if len(own) > 1):
            iciest = np.array(own)[p_ice[:, own].argmax(axis=1)]
            wet[1:, own] = (p_ice[LEADS - 1, iciest, None] / np.maximum(p_freeze[:, own], 1e-6)).clip(0, 1)
            mechanism[1:, own] = curves.mechanism[LEADS, iciest, None]
        return curves._replace(wet_if_frozen=wet, mechanism=mechanism)

    def _lag(self) -> NDArray[np.int64]:
        """The age in steps of each surface reading that is no longer fresh, and otherwise 0."""
        steps = or_zero(self.network.now("age")) * STEPS_PER_HOUR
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

    def _elapsed(self) -> Floats:
        """The hours since row 0 of each curve."""
        return (self.network.step - self.state.made_at + self.state.lag) / STEPS_PER_HOUR

    def _is_overtaken(self, expected: Values) -> Mask:
        """Which stations need a new forecast between the hours. That takes less where ice is an open question."""
        network = self.network
        surface, (state, state_before) = network.now("surface_temp"), network.past("surface_state", 1)
        departure, is_dry = surface - expected, state == DRY
        is_near_frost = self.state.curve[:7].min(axis=0) + np.minimum(departure, 0) < _NEAR_FROST
        is_open = is_near_frost & (is_dry | (surface > -_NEAR_FROST))
        starts_to_fall = np.greater(*network.past("precipitation_type", 1))
        has_turned = (is_dry != (state_before == DRY)) | (is_dry & starts_to_fall)
        return np.asarray((np.abs(departure) > np.where(is_open, *_MAX_DEPARTURES)) | (is_near_frost & has_turned))

    def _make_curves(self, models: Models, measured: Slots, estimated: Slots, estimate_widths: Floats) -> None:
        state, stations, lag = self.state, np.concatenate([measured, estimated]), self._lag()
        features, weather = self._features(measured, estimated, lag), self._weather(stations)
        start_width = or_zero(estimate_widths[stations]).astype(np.float32)
        request = Request(stations, len(measured), features, weather, start_width)
        new = make_curves(request, models, self.learner, self.shared)
        for rows, present, ahead in (
            (state.curve, features.state["surface.now"], new.surface),
            (state.width, np.maximum(new.width[0] / 3, start_width), new.width),
            (state.wet_if_frozen, new.wet_if_frozen[0], new.wet_if_frozen),
            (state.mechanism, new.mechanism[0], new.mechanism),
            (state.rain, 0 * weather.rain[0], weather.rain),
            (state.snow, 0 * weather.snow[0], weather.snow),
        ):
            rows[0, stations], rows[1:, stations] = present, ahead
        state.made_at[stations], state.lag[stations], state.outdated[stations] = self.network.step, lag[stations], False

    def _features(self, measured: Slots, estimated: Slots, lag: NDArray[np.int64]) -> Features:
        window = self.network.window()
        # A late reading's history is late as a whole. The sun of its time now stands 15° further west each hour, so
        # the station is put that far west.
        window.lon = window.lon - 15 * lag / STEPS_PER_HOUR
        parts = [features_of(window)[measured]] if len(measured) else []
        if len(estimated):
            # A second pass, so that a measured station's neighbours hold only readings, as they did in training.
            estimates, surface = window.hourly["estimate"], window.hourly["surface_temp"]
            surface[:, estimated] = np.nan
            surface[: len(estimates), estimated] = estimates[:, estimated]
            parts.append(features_of(window)[estimated])
        return parts[0] if len(parts) == 1 else Features.concat(parts)

    def _weather(self, stations: Slots) -> WeatherAhead:
        network, state, now = self.network, self.state, self.network.time
        state.weather = {name: kept for name, kept in state.weather.items() if now - kept.issued <= _WEATHER_MAX_AGE_S}
        forecasts = [state.weather.get(network.slots.stations[slot]) for slot in stations.tolist()]
        return WeatherAhead.of(forecasts, now, network.now("air_temp")[stations], network.now("dew_point")[stations])


@cached_jit
def _shifted(rows: Values, hours: Floats, count: int) -> Values:
    """The first `count` rows of curves that start `hours` later. Beyond its end, a curve keeps its last value."""
    shifted = np.empty((count, rows.shape[1]), np.float32)
    for row in range(count):
        for slot in range(rows.shape[1]):
            position = min(max(row + hours[slot], 0), len(rows) - 1)
            below = min(int(position), len(rows) - 2)
            shifted[row, slot] = rows[below, slot] + (position - below) * (rows[below + 1, slot] - rows[below, slot])
    return shifted
