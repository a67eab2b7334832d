"""The forecaster's features: a station's own history, its neighbours', and the sun over the next 24 hours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from roadwatch.models.pavement.arrays import Values, mean_of, or_zero
from roadwatch.models.pavement.conditions import DRY, FROZEN_STATES, rain_and_snow, state_is
from roadwatch.models.pavement.neighbours import REGION_KM, UPWIND_KM, UPWIND_REACH_KM
from roadwatch.models.pavement.network import STEPS_PER_HOUR, Window
from roadwatch.models.pavement.network_state import WEEK_HOURS
from roadwatch.models.pavement.sun import place_like, sunny_day
from roadwatch.telemetry.fields import SURFACE_STATES

WATER = "water."  # these features are for the water model, and not for the temperature's
_DAY_WEIGHTS = (0.8 ** np.arange(7)).astype(np.float32)
_WETNESS_OF = {"dry": 0, "moist": 1, "ice_watch": 1, "wet": 2, "salted": 2}
_WETNESS = np.array([_WETNESS_OF.get(state, 3) for state in SURFACE_STATES] + [np.nan], np.float32)
# These are also averaged over the neighbours.
_AVERAGED = (
    *("surface.slope", "surface.1h", "surface.3h", "surface.24h", "surface.over_mean", "surface.range"),
    *("surface.unusual_3h", "surface.over_usual", "gain.3h", "gain.day", "wetness"),
    *("air_temp.gap", "air_temp.1h", "air_temp.3h", "air_temp.24h", "air_temp.now", "air_temp.range"),
    *("dew_point.spread", "dew_point.3h", "wind_speed.now"),
)
# These are also compared with the stations upwind, whose weather is on its way.
_ADVECTED = ("air_temp.now", "air_temp.3h", "air_temp.gap", "dew_point.spread", "surface.unusual_3h", "wetness")
# These are both averaged and compared.
_WATER_AROUND = (
    *("water.now", "water.2h", "water.8h", "water.change", "water.frozen"),
    *("water.falling", "water.fell_2h", "water.fell_8h", "water.haze"),
)
_AN_HOUR_ON = np.roll(np.arange(24), -1)
_MEMORY_HOURS = (2, 8, 30)
_FADING = np.exp(-np.arange(WEEK_HOURS + 1) / np.array([*_MEMORY_HOURS, np.inf])[:, None]).astype(np.float32)


@dataclass
class Features:
    """`state` has a value for each case, and `ahead` a row of them for each lead.

    A name that starts with a weather factor ("dew_point.3h") is used only if that factor is key.
    """

    state: dict[str, Values]
    ahead: dict[str, Values]

    def __len__(self) -> int:
        return len(self.state["surface.now"])

    def measured(self) -> list[str]:
        """The names in `state` that enough cases have a value for."""
        return [name for name, values in self.state.items() if (~np.isnan(values)).mean() > 0.1]

    @classmethod
    def concat(cls, parts: Sequence["Features"]) -> "Features":
        return cls(
            {name: np.concatenate([part.state[name] for part in parts]) for name in parts[0].state},
            {name: np.concatenate([part.ahead[name] for part in parts], axis=1) for name in parts[0].ahead},
        )

    def __getitem__(self, cases: NDArray[np.intp] | NDArray[np.bool_]) -> "Features":
        return Features(
            {name: values[cases] for name, values in self.state.items()},
            {name: values[:, cases] for name, values in self.ahead.items()},
        )


def wetness_of(states: Values) -> Values:
    """1 where a road is not dry, 0 where it is, and NaN where no sensor tells."""
    return np.where(np.isnan(states), states, states != DRY)


def darkness(sun_height: Values) -> Values:
    return np.asarray(1 / (1 + np.exp(25 * sun_height)))


def _range_of(values: Values) -> Values:
    """Over the first axis. NaN where more than half of the values are missing."""
    spread: Values = np.fmax.reduce(values) - np.fmin.reduce(values)
    return np.where((~np.isnan(values)).sum(axis=0) >= len(values) // 2, spread, np.nan)


def _rises(hourly: Values) -> Values:
    """Each hour's rise over the past week, as [days ago, hour of the day counted from now, station]."""
    return (hourly[:-1] - hourly[1:]).reshape(7, 24, -1)[:, ::-1]


def _daily_shape(rises: Values) -> Values:
    """The usual change from now to each lead, less the week's trend, so that it is 0 after 24 hours."""
    usual = mean_of(rises, _DAY_WEIGHTS)
    shape: Values = np.cumsum(or_zero(usual - mean_of(usual)), axis=0)
    return np.where((~np.isnan(usual)).sum(axis=0) >= 18, shape, np.nan)


def _gain(rises: Values, warming: Values, shrinkage: float) -> Values:
    """Degrees gained for each unit of clear-sky warmth: high under a clear sky, low under cloud or in shade."""
    known = ~np.isnan(rises)
    gain: Values = (np.where(known, rises, 0) * warming).sum(axis=0) / ((known * warming**2).sum(axis=0) + shrinkage)
    return np.where(known.sum(axis=0) >= len(rises) // 2, gain, np.nan)


def _slope(values: Values, age: Values, steps: int) -> Values:
    """The change per hour over the last `steps` steps, by the readings' own times."""
    hours = steps / STEPS_PER_HOUR + age[steps] - age[0]
    slope: Values = (values[0] - values[steps]) / np.where(hours > 0.05, hours, np.nan)
    return slope


def _weather(window: Window) -> dict[str, Values]:
    hourly = window.hourly
    surface, air, dew = hourly["surface_temp"], hourly["air_temp"], hourly["dew_point"]
    gap, spread = surface[:25] - air[:25], air[:25] - dew
    bearing = np.radians(hourly["wind_direction"][:3])
    return {
        "air_temp.now": air[0],
        "air_temp.slope": _slope(window.recent["air_temp"], window.recent["age"], 2),
        **{f"air_temp.{hours}h": air[0] - air[hours] for hours in (1, 3, 6, 24)},
        "air_temp.over_mean": air[0] - mean_of(air[:24]),
        "air_temp.range": _range_of(air[:24]),
        "air_temp.gap": gap[0],
        "air_temp.gap_mean": mean_of(gap[:24]),
        "air_temp.gap_24h": gap[0] - gap[24],
        "dew_point.gap": surface[0] - dew[0],
        "dew_point.spread": spread[0],
        "dew_point.spread_mean": mean_of(spread[:24]),
        "dew_point.spread_24h": spread[0] - spread[24],
        **{f"dew_point.{hours}h": dew[0] - dew[hours] for hours in (1, 3, 12)},
        "humidity.now": hourly["humidity"][0],
        "humidity.3h": hourly["humidity"][0] - hourly["humidity"][3],
        **{f"pressure.{hours}h": hourly["pressure"][0] - hourly["pressure"][hours] for hours in (3, 12)},
        "wind_speed.now": mean_of(hourly["wind_speed"][:2]),
        "wind_speed.6h": hourly["wind_speed"][0] - mean_of(hourly["wind_speed"]),
        "wind_speed.east": mean_of(np.sin(bearing) * hourly["wind_speed"][:3]),
        "wind_speed.north": mean_of(np.cos(bearing) * hourly["wind_speed"][:3]),
        "precipitation.3h": mean_of(np.sqrt(hourly["precipitation"][:3])),
        "visibility.now": np.minimum(hourly["visibility"][0], 2000) / 1000,
    }


def _water(window: Window, is_wet: Values) -> dict[str, Values]:
    hourly = window.hourly
    states, kinds, amounts = (hourly[name] for name in ("surface_state", "precipitation_type", "precipitation"))
    is_frozen = is_wet * state_is(states, *FROZEN_STATES)
    rain, snow = rain_and_snow(kinds, amounts, hourly["air_temp"][: len(kinds)])
    falling = np.where(np.isnan(kinds) & np.isnan(amounts), kinds, rain | snow)
    drying = (hourly["surface_temp"][:25] - hourly["dew_point"]).clip(-2, 8)
    found = {
        "now": is_wet[0],
        "moist": is_wet[0] * state_is(states[0], "moist", "ice_watch"),
        "change": is_wet[0] - is_wet[2],
        **{span: mean_of(is_wet, weights) for span, weights in zip(("2h", "8h", "30h", "week"), _FADING, strict=True)},
        "frozen": is_frozen[0],
        "snow": is_wet[0] * state_is(states[0], "snow", "slush"),
        "frozen_30h": mean_of(is_frozen, _FADING[2]),
        "grip": hourly["grip"][0].clip(0.6, 0.85),
        "falling": falling[0],
        **{f"fell_{hours}h": np.sqrt(mean_of(falling, _FADING[row])) for row, hours in enumerate(_MEMORY_HOURS)},
        "drying": drying[0],
        "drying_8h": mean_of(drying, _FADING[1]),
        "haze": -np.log(hourly["visibility"][0].clip(200, 2000) / 2000),
    }
    return {WATER + name: values for name, values in found.items()}


def _neighbourhood(window: Window, state: dict[str, Values]) -> dict[str, Values]:
    neighbours, averaged, advected = window.neighbours, _AVERAGED + _WATER_AROUND, _ADVECTED + _WATER_AROUND
    values = np.array([state[name] for name in (*averaged, "water.week", "wind_speed.east", "wind_speed.north")])
    near, region = neighbours.mean(values, neighbours.near), neighbours.mean(values, neighbours.region)
    wind = region[-2:]
    east, north = or_zero(wind) * UPWIND_KM / (or_zero(np.hypot(*wind)) + 0.7)
    moving = [averaged.index(name) for name in advected]
    upwind, west = (
        neighbours.mean(values[moving], weights) - near[moving]
        for weights in (neighbours.around(UPWIND_REACH_KM, east, north), neighbours.west)
    )
    # A lone station's own value is far noisier than a mean, and must not be trusted as one.
    alone = (neighbours.km < 2 * REGION_KM).sum(axis=1) < 3
    found: dict[str, Values] = {}
    for label, names, means in (
        *(("near", averaged, near), ("region", averaged, region)),
        *(("upwind", advected, upwind), ("west", advected, west)),
    ):
        means[:, alone] = np.nan
        found |= {f"{name}.{label}": row for name, row in zip(names, means, strict=False)}
    found["air_temp.local"] = state["air_temp.now"] - found.pop("air_temp.now.near")
    found["air_temp.regional"] = state["air_temp.now"] - found.pop("air_temp.now.region")
    found["wind_speed.east"], found["wind_speed.north"] = wind
    found["water.site"] = state["water.week"] - region[-3]
    return found


def features_of(window: Window) -> Features:
    surface, air = window.hourly["surface_temp"], window.hourly["air_temp"]
    rises = _rises(surface)
    shape, lat, lon = _daily_shape(rises), window.lat, window.lon
    if np.isnan(lat).all():
        lat, lon = (np.full(len(lat), part) for part in place_like(window.time, mean_of(shape.T)))
    height, warmth = sunny_day(window.time, lat, lon)
    warmth_ahead = warmth[_AN_HOUR_ON]
    warming = warmth_ahead - warmth
    week_mean = mean_of(surface[:-1], (0.99 ** np.arange(len(surface) - 1)).astype(np.float32))
    is_wet = wetness_of(window.hourly["surface_state"])
    usually_wet = mean_of(is_wet[:-1].reshape(7, 24, -1)[:, ::-1], _DAY_WEIGHTS**2)
    state = {
        "surface.now": surface[0],
        "surface.slope": _slope(window.recent["surface_temp"], window.recent["age"], 1),
        "surface.slope_30": _slope(window.recent["surface_temp"], window.recent["age"], 2),
        **{f"surface.{hours}h": surface[0] - surface[hours] for hours in (1, 2, 3, 6, 12, 24)},
        "surface.over_mean": surface[0] - mean_of(surface[:24]),
        "surface.over_week": surface[0] - week_mean,
        "surface.over_usual": surface[0] - mean_of(surface[24::24], _DAY_WEIGHTS),
        "surface.over_low": surface[0] - np.fmin.reduce(surface[:24]),
        "surface.range": _range_of(surface[:24]),
        "surface.usual_range": shape.max(axis=0) - shape.min(axis=0),
        "surface.unusual_1h": surface[0] - surface[1] + shape[22],
        "surface.unusual_3h": surface[0] - surface[3] + shape[20],
        "subsurface.gap": surface[0] - window.hourly["subsurface_temp"][0],
        "wetness": _WETNESS[np.fmin(window.hourly["surface_state"][0], len(_WETNESS) - 1).astype(np.intp)],
        "sun.height": height[0],
        "sun.rising": height[1] - height[-1],
        "sun.up": 1 / (1 + np.exp(2 - 25 * height[0])),
        "sun.warmth": warmth[0],
        "gain.3h": _gain(rises[0, -3:], warming[-3:], 0.002),
        "gain.day": _gain(rises[0], warming, 0.002),
        "gain.week": _gain(mean_of(rises, _DAY_WEIGHTS), warming, 0.002),
        **_weather(window),
        **_water(window, is_wet),
    }
    state |= _neighbourhood(window, state)
    # Sunshine relative to the past week's. Adding a constant keeps the ratio stable through a dull week.
    usual, lately = np.maximum(state["gain.week"], 0) + 5, state["gain.3h.near"]
    lately = np.where(np.isnan(lately), state["gain.3h"], lately)
    state["gain.now_share"] = ((lately + 5) / usual).clip(0, 3) * state["sun.up"]
    state["gain.day_share"] = ((state["gain.day"] + 5) / usual).clip(0, 3)
    ahead = {
        "sun.height_then": height[_AN_HOUR_ON],
        "sun.warmth_then": warmth_ahead,
        "sun.warming": warmth_ahead - warmth[0],
        "shape.week": shape,
        "shape.near": window.neighbours.mean(shape, window.neighbours.region),
        "shape.yesterday": surface[23::-1] - surface[24],
        "air_temp.shape": _daily_shape(_rises(air)),
        "water.usual": usually_wet,
        "water.usual.near": window.neighbours.mean(usually_wet, window.neighbours.near),
    }
    return Features(state, ahead)
