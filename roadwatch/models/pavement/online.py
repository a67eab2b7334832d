"""Online learning from each forecast's errors: corrections, interval widths and drift.

River's optimizers and losses are applied to whole arrays, so a thousand stations cost little more than one.
"""

import numpy as np
from msgspec import field
from numpy.typing import NDArray
from river import drift, optim

from roadwatch.models.pavement.arrays import Slots, Values, kept, padded
from roadwatch.models.pavement.features import Features
from roadwatch.models.pavement.forecaster import ANCHORS, AT_ANCHORS, BETWEEN_ANCHORS, SCORED_LEADS
from roadwatch.models.pavement.network import STEPS_PER_HOUR
from roadwatch.models.state import State
from roadwatch.telemetry.events import Score
from roadwatch.telemetry.readings import Floats, Mask

COVERAGE = 0.8
_LEAD_STEPS = np.array(ANCHORS)[:, None] * STEPS_PER_HOUR
_HOURS = ANCHORS[-1] + 1
_OWN, _WEATHER = 13, 4  # how many regressors describe the station, and how many the weather forecast
_CORRECTION_RATE, _WEATHER_RATE, _WIDTH_RATE = 0.1, 0.05, 0.12
_SCORE_MEMORY = 1 - 1 / (7 * 24 * STEPS_PER_HOUR)
_DRIFT_ANCHOR, _DRIFT_RESET_HOURS = ANCHORS.index(3), 60 * 24

# A forecast that is kept until its readings come. Temperatures are changes from `start`. `spread` is the
# forecaster's half width, and `width` is that after calibration.
_ENTRY = np.dtype(
    [
        *(("step", "i8"), ("start", "f4")),
        *((name, "f4", len(ANCHORS)) for name in ("issued", "spread", "width")),
        *(("own", "f2", (len(ANCHORS), _OWN)), ("weather", "f2", (len(ANCHORS), _WEATHER))),
    ]
)


class LearnerState(State):
    # A ring buffer of forecasts, as [hour, station].
    entries: NDArray[np.void] = field(default_factory=lambda: np.zeros((_HOURS, 0), _ENTRY))
    own_weights: Values = field(default_factory=lambda: np.zeros((0, len(ANCHORS), _OWN), np.float32))
    weather_weights: Values = field(default_factory=lambda: np.zeros((len(ANCHORS), _WEATHER), np.float32))
    log_width: Values = field(default_factory=lambda: np.zeros(len(ANCHORS), np.float32))  # scales the interval
    # Decaying sums of cases, absolute errors, absolute changes and readings inside the interval.
    totals: Floats = field(default_factory=lambda: np.zeros((len(ANCHORS), 4)))


class Learner:
    """Corrects forecasts with a linear model for each station, and calibrates their interval to `COVERAGE`."""

    def __init__(self) -> None:
        self.state = LearnerState()
        self._descent, self._loss = optim.SGD(1.0), optim.losses.Huber(0.5)
        self._pinball = optim.losses.Quantile(COVERAGE)

    def snapshot(self) -> LearnerState:
        return self.state

    def restore(self, state: LearnerState) -> None:
        self.state = state

    def keep(self, wanted: Mask) -> None:
        state = self.state
        state.entries, state.own_weights = kept(state.entries, wanted, axis=1), kept(state.own_weights, wanted)

    def correct(
        self, step: int, stations: Slots, features: Features, forecast: tuple[Values, Values], weather_forecast: Values
    ) -> tuple[Values, Values]:
        """Returns the corrected change and half width, and keeps each station's first of the hour for `learn`.

        `weather_forecast` holds the forecast change of air temperature and its cloud cover, or NaN.
        """
        state, (change, spread) = self.state, forecast
        own, weather = _own_regressors(step, features, change), _weather_regressors(features, change, weather_forecast)
        correction = (own * (BETWEEN_ANCHORS @ state.own_weights[stations]).swapaxes(0, 1)).sum(axis=2)
        correction += (weather * (BETWEEN_ANCHORS @ state.weather_weights)[:, None]).sum(axis=2)
        issued, width = change + correction, spread * np.exp(BETWEEN_ANCHORS @ state.log_width)[:, None]
        entries = np.zeros(len(stations), _ENTRY)
        entries["step"], entries["start"] = step, features.state["surface.now"]
        parts = {"issued": issued, "spread": spread, "width": width, "own": own, "weather": weather}
        for name, values in parts.items():
            entries[name] = values[AT_ANCHORS].swapaxes(0, 1)
        hour = state.entries[step // STEPS_PER_HOUR % _HOURS]
        first = hour["step"][stations] // STEPS_PER_HOUR != step // STEPS_PER_HOUR
        hour[stations[first]] = entries[first]
        return issued, width

    def learn(self, step: int, surface: Values) -> float:
        """Takes the fresh readings (NaN elsewhere). Returns the mean +3 h error in half widths, or NaN.

        At each step it comes before `correct`, and makes room for new stations.
        """
        state = self.state
        state.entries = padded(state.entries, len(surface), 0, axis=1)
        state.own_weights = padded(state.own_weights, len(surface), 0)
        state.totals *= _SCORE_MEMORY
        issued_at = step - _LEAD_STEPS
        hours = issued_at[:, 0] // STEPS_PER_HOUR % _HOURS
        due = (state.entries["step"][hours] == issued_at) & ~np.isnan(surface)
        relative_error = np.nan
        for anchor in np.flatnonzero(due.any(axis=1)).tolist():
            stations = np.flatnonzero(due[anchor])
            entries = state.entries[hours[anchor], stations]
            observed = surface[stations] - entries["start"]
            issued, spread, width, own, weather = (
                entries[name][:, anchor].astype(np.float32) for name in ("issued", "spread", "width", "own", "weather")
            )
            error = np.abs(issued - observed)
            state.totals[anchor] += len(error), error.sum(), np.abs(observed).sum(), (error <= width).sum()
            # Shared weights get one full update an hour, however the stations' readings are spread over its steps.
            share = len(stations) / max(len(stations), (~np.isnan(surface)).sum())
            pace = share / np.sqrt(ANCHORS[anchor])
            slope = (self._loss.gradient(observed / spread, issued / spread) * spread)[:, None]
            rate = _CORRECTION_RATE / np.sqrt(ANCHORS[anchor])
            gradient = rate * slope * own / ((own**2).sum(axis=1) + spread**2)[:, None]
            state.own_weights[stations, anchor] = self._descent.step(state.own_weights[stations, anchor], gradient)
            if weather.any():
                size = (weather**2).sum(axis=1).mean() + (spread**2).mean()
                gradient = _WEATHER_RATE * share * (slope * weather).mean(axis=0) / size
                self._descent.step(state.weather_weights[anchor], gradient)
            missed = self._pinball.gradient(error, width).mean(keepdims=True)
            self._descent.step(state.log_width[anchor : anchor + 1], _WIDTH_RATE * pace * missed)
            if anchor == _DRIFT_ANCHOR and share > 0.5:
                relative_error = float(np.minimum(error / spread, 3).mean())
        state.log_width.clip(-2, 2, out=state.log_width)
        return relative_error

    def scores(self) -> list[Score]:
        """Over about the last week."""
        scores = []
        for lead, (cases, error, change, inside) in zip(ANCHORS, self.state.totals.tolist(), strict=True):
            if lead in SCORED_LEADS and cases >= 1:
                scores += [
                    Score(f"MAE at +{lead} h (°C)", error / cases, change / cases, "no change", round(cases)),
                    Score(f"Share inside the interval at +{lead} h", inside / cases, COVERAGE, "the aim", round(cases)),
                ]
        return scores


def _own_regressors(step: int, features: Features, change: Values) -> Values:
    """Regressors for a station's recurring errors: its daily range, hours of shade, thermal inertia and microclimate.

    There is no intercept: a constant error comes from a spell of weather, which ends before it has been learned.
    """
    state, ahead = features.state, features.ahead
    warming, then, now = 10 * ahead["sun.warming"], 10 * ahead["sun.warmth_then"], 10 * state["sun.warmth"]
    day_angle = (step / STEPS_PER_HOUR + np.arange(len(change) + 1)[:, None]) % 24 / 24 * 2 * np.pi
    waves = (wave(cycles * day_angle) for wave in (np.sin, np.cos) for cycles in (2, 4))
    parts = (
        *(change / 2, np.maximum(warming, 0), np.minimum(warming, 0), ahead["shape.week"] - ahead["shape.near"]),
        *(then * wave[1:] - now * wave[0] for wave in waves),
        *(state["surface.1h"], state["surface.slope"] / 2, state["surface.1h"] - state["surface.1h.near"]),
        *((state["air_temp.gap"] - state["air_temp.gap.near"]) / 2, state["air_temp.local"] / 2),
    )
    return np.nan_to_num(np.stack(np.broadcast_arrays(*parts), axis=2, dtype=np.float32))


def _weather_regressors(features: Features, change: Values, weather_forecast: Values) -> Values:
    air_change, cloud = weather_forecast
    clearness = 1 - 2 * cloud
    usual = np.nan_to_num(features.ahead["air_temp.shape"])
    sunshine = 10 * features.ahead["sun.warmth_then"] * clearness
    regressors: Values = np.nan_to_num(np.stack([air_change - change, air_change - usual, clearness, sunshine], axis=2))
    return regressors


class DriftWatchState(State):
    seen: list[float] = []  # since the last reset; river's detector is rebuilt from them, since it can only be pickled


class DriftWatch:
    """Page-Hinkley test on the hourly error. It is measured in half widths, so that a sunny spell is not drift."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._seen: list[float] = []
        self._detector = drift.PageHinkley(min_instances=48, delta=0.15, threshold=10, mode="up")

    def update(self, relative_error: float) -> bool:
        self._seen.append(relative_error)
        self._detector.update(relative_error)
        drifted = bool(self._detector.drift_detected)
        if drifted or len(self._seen) >= _DRIFT_RESET_HOURS:
            self.reset()
        return drifted

    def snapshot(self) -> DriftWatchState:
        return DriftWatchState(self._seen)

    def restore(self, state: DriftWatchState) -> None:
        self.reset()
        for relative_error in state.seen:
            self.update(relative_error)
