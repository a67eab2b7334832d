"""What a network's stations learn together, with river's learners, as the outcomes of their forecasts come in.

That is how far to trust the model beside the naive answers and the weather forecast, where the night's minimum lies,
and how often ice really came. Stations share their weather, so a few of them each hour teach as much as all would.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import field
from numpy.typing import NDArray
from river import linear_model, optim
from scipy.special import expit, logit

from roadwatch.models.pavement import night
from roadwatch.models.pavement.arrays import Slots, Values, or_zero
from roadwatch.models.pavement.conditions import DRY
from roadwatch.models.pavement.features import Features, darkness
from roadwatch.models.pavement.leads import ANCHORS, AT_ANCHORS, BETWEEN_ANCHORS, LEADS
from roadwatch.models.pavement.network import STEPS_PER_HOUR, Network
from roadwatch.models.pavement.weather_ahead import WeatherAhead
from roadwatch.models.state import State
from roadwatch.telemetry.events import MINIMUM_HOURS
from roadwatch.telemetry.readings import Floats, Mask

_STATIONS_AN_HOUR = 6
# Each regressor's weight at +1, +6, +12 and +24 h before anything is learned.
_FIRST_BLEND = {
    "no change": (0, 0, 0, 0),
    "no trend, on the starter": (0, 0, 0.1, 0.4),
    "yesterday's course": (0, 0, 0, 0),
    "the week's course": (0, 0, 0, 0),
    "unusual air": (0.05, 0.3, 0.5, 0.6),
    "air": (0, 0, 0, 0),
    "clear sky": (0, 0, 0, 0),
    "sunshine": (0, 0, 0, 0),
    "calm clear night": (0, 0, 0, 0),
}
_FIRST_ICE = {
    "log odds": 1.0,
    "constant": 0.0,
    "wet now": 0.0,
    "frozen now": 0.0,
    "forecast dry": 0.0,
    "forecast wet": 0.0,
}
_BLEND_RATE, _NIGHT_RATE, _ICE_RATE = 0.02, 0.01, 0.02
_EXCESS_PER_SUN = 15  # °C by which overhead sunshine warms a road more than the air, on a day of mixed cloud
_LEAST_CHANCE = 0.002  # a lesser chance of ice teaches nothing, and is not calibrated
_LEAD_STEPS = np.array(ANCHORS) * STEPS_PER_HOUR
_NIGHT_ANCHOR = ANCHORS.index(MINIMUM_HOURS)

# A forecast that waits for its outcome. `unblended` and `lowest` are the temperatures that the regressors add to.
_LESSON = np.dtype(
    [
        *(("step", "i8"), ("slot", "i8"), ("weight", "f4")),
        *(("lowest", "f4"), ("night", "f4", len(night.FIRST_WEIGHTS))),
        *((name, "f4", len(ANCHORS)) for name in ("unblended", "width")),
        *(("blend", "f4", (len(ANCHORS), len(_FIRST_BLEND))), ("ice", "f4", (len(ANCHORS), len(_FIRST_ICE)))),
    ]
)


def _first_blend() -> Floats:
    return np.array([np.interp(ANCHORS, [1, 6, 12, 24], weights) for weights in _FIRST_BLEND.values()]).T.copy()


class SharedLearningState(State):
    """The weights have a row for each anchor; the night's have one."""

    lessons: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, _LESSON))
    blend: Floats = field(default_factory=_first_blend)
    night: Floats = field(default_factory=lambda: np.array([list(night.FIRST_WEIGHTS.values())]))
    ice: Floats = field(default_factory=lambda: np.tile(list(_FIRST_ICE.values()), (len(ANCHORS), 1)))


class _Saved(optim.initializers.Initializer):
    """River's learners can only be pickled, but they take their first weights from one of these."""

    def __init__(self, weights: Iterable[float]) -> None:
        self.weights = iter(weights)

    def __call__(self, shape: int = 1) -> float:
        return next(self.weights)


class _Learners:
    """One of river's linear learners for each row of `weights`, which is kept up to date with it."""

    def __init__(self, weights: Floats, kind: Any, **options: Any) -> None:
        self._weights = weights
        self._models = [kind(initializer=_Saved(row), intercept_lr=0, **options) for row in weights.tolist()]
        for model in self._models:
            model.learn_one(dict.fromkeys(range(weights.shape[1]), 0.0), 0)

    def learn(self, row: int, regressors: list[float], outcome: float, weight: float) -> None:
        self._models[row].learn_one(dict(enumerate(regressors)), outcome, weight)
        self._weights[row] = list(self._models[row].weights.values())


class SharedLearning:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.restore(SharedLearningState())

    def snapshot(self) -> SharedLearningState:
        return self.state

    def restore(self, state: SharedLearningState) -> None:
        self.state, regression, loss = state, linear_model.LinearRegression, optim.losses.Huber(0.5)
        self._blend = _Learners(state.blend, regression, optimizer=optim.SGD(_BLEND_RATE), loss=loss)
        self._night = _Learners(state.night, regression, optimizer=optim.SGD(_NIGHT_RATE), loss=loss)
        self._ice = _Learners(state.ice, linear_model.LogisticRegression, optimizer=optim.SGD(_ICE_RATE))

    def keep(self, wanted: Mask) -> None:
        self.state.lessons = self.state.lessons[wanted[self.state.lessons["slot"]]]
        self.state.lessons["slot"] = (np.cumsum(wanted) - 1)[self.state.lessons["slot"]]

    def blend(self, regressors: Values) -> Values:
        """What to add to the model's change. `regressors` is from `blend_regressors`."""
        return np.asarray(np.einsum("kls,lk->ls", regressors, BETWEEN_ANCHORS @ self.state.blend), np.float32)

    def night_shift(self, regressors: Values) -> Values:
        return np.asarray(regressors @ self.state.night[0], np.float32)

    def chance_of_ice(self, regressors: Values) -> Values:
        """`regressors` is from `ice_regressors`."""
        return np.asarray(expit(np.einsum("kls,lk->ls", regressors, BETWEEN_ANCHORS @ self.state.ice)), np.float32)

    def remember(self, stations: Slots, can_teach: Mask, lowest: Values, night: Values, **by_lead: Values) -> None:
        """Keeps some of these forecasts to learn from. The keywords are the other fields of `_LESSON`."""
        step, size = self.network.step, self.network.size
        stride = math.ceil(size / _STATIONS_AN_HOUR)
        chosen = np.flatnonzero(can_teach & ((stations + step // STEPS_PER_HOUR) % stride == 0))
        lessons = np.zeros(len(chosen), _LESSON)
        lessons["step"], lessons["slot"], lessons["weight"] = step, stations[chosen], stride / size
        lessons["lowest"], lessons["night"] = lowest[chosen], night[chosen]
        for name, values in by_lead.items():
            lessons[name] = values[..., chosen][..., AT_ANCHORS, :].T
        waiting = self.state.lessons
        self.state.lessons = np.concatenate([waiting[waiting["step"] > step - _LEAD_STEPS[-1]], lessons])

    def learn(self) -> None:
        network, lessons = self.network, self.state.lessons
        rows, anchors = np.nonzero(network.step - lessons["step"][:, None] == _LEAD_STEPS)
        if not len(rows):
            return
        slots, leads, weights = lessons["slot"][rows], np.array(ANCHORS)[anchors], lessons["weight"][rows]
        surface, state = (
            network.past(name, _LEAD_STEPS[-1], STEPS_PER_HOUR)[:, slots] for name in ("surface_temp", "surface_state")
        )
        since_issue = np.arange(len(surface))[:, None] < leads
        # In half widths, and with a smaller step for larger regressors, so that one wild day cannot undo the rest.
        width, paced = lessons["width"][rows, anchors], weights / np.sqrt(leads)
        blend = lessons["blend"][rows, anchors] / width[:, None]
        missed = (surface[0] - lessons["unblended"][rows, anchors]) / width
        _teach(self._blend, anchors, blend, missed, paced / (1 + (blend**2).sum(axis=1)))

        known = (~np.isnan(surface) & since_issue).sum(axis=0)
        lowest = np.fmin.reduce(np.where(since_issue, surface, np.nan)) - lessons["lowest"][rows]
        is_night = (anchors == _NIGHT_ANCHOR) & (known >= MINIMUM_HOURS - 2)
        _teach(self._night, 0 * anchors, lessons["night"][rows], lowest, weights * is_night)

        ice, is_icy = lessons["ice"][rows, anchors], (surface <= 0) & (state != DRY)
        is_told = ~(np.isnan(surface + state) & since_issue).any(axis=0)
        was_open = (ice[:, 0] > logit(_LEAST_CHANCE)) & ~is_icy[leads, np.arange(len(rows))]
        _teach(self._ice, anchors, ice, (is_icy & since_issue).any(axis=0), paced * (is_told & was_open))


def _teach(learners: _Learners, rows: Slots, regressors: Values, outcomes: NDArray[Any], weights: NDArray[Any]) -> None:
    for row, values, outcome, weight in zip(*(a.tolist() for a in (rows, regressors, outcomes, weights)), strict=True):
        if weight and not math.isnan(outcome):
            learners.learn(row, values, outcome, weight)


def blend_regressors(features: Features, change: Values, weather: WeatherAhead, is_starter: bool) -> Values:
    """[regressor, lead, station], as in `_FIRST_BLEND`: how far other answers lie from the model's `change`."""
    ahead, regressors = features.ahead, np.zeros((len(_FIRST_BLEND), *change.shape), np.float32)
    # Whether tomorrow will be warmer than today is what a model from elsewhere knows least.
    trend = is_starter * change[-1] * LEADS[:, None] / len(LEADS)
    regressors[:4] = -change, -trend, ahead["shape.yesterday"] - change, ahead["shape.week"] - change
    if weather.has_temperature.any():
        regressors[:4] *= ~weather.has_temperature  # it knows more than any naive answer
        # The sun moves a road more than it moves the air, and the past week tells by how much.
        excess, dark = ahead["shape.week"] - ahead["air_temp.shape"], darkness(ahead["sun.height_then"])
        by_day = or_zero(ahead["sun.warming"]) * _EXCESS_PER_SUN
        clearness, calm = 1 - 2 * weather.cloud, np.exp(-weather.wind_speed / 3)
        regressors[4:] = (
            weather.air_change + np.where(np.isnan(excess), by_day, excess) - change,
            weather.air_change - change,
            *(clearness, 10 * ahead["sun.warmth_then"] * clearness, 2 * dark * calm * (1 - weather.cloud)),
        )
    return or_zero(regressors)


def ice_regressors(features: Features, chance: Values, weather: WeatherAhead) -> Values:
    """[regressor, lead, station], as in `_FIRST_ICE`."""
    regressors = np.ones((len(_FIRST_ICE), *chance.shape), np.float32)
    regressors[0], regressors[2] = logit(chance.clip(1e-6, 0.999)), features.state["water.now"] > 0
    fallen = weather.rain + weather.snow
    regressors[3], regressors[4], regressors[5] = features.state["surface.now"] <= 0, fallen == 0, fallen > 0
    return regressors
