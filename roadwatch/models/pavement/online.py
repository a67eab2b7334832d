"""What is learned while forecasts are checked against readings: corrections, interval widths and drift.

River's optimizers and losses are applied to whole arrays, so a thousand stations cost little more than one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import drift, optim

from roadwatch.models.pavement.features import Features
from roadwatch.models.pavement.forecaster import ANCHORS, AT_ANCHORS, BETWEEN_ANCHORS, SCORED_LEADS
from roadwatch.models.pavement.neighbours import Values
from roadwatch.models.pavement.network import STEPS_AN_HOUR
from roadwatch.models.pavement.saved import Saved, widened
from roadwatch.telemetry.events import Score

COVERAGE = 0.8
_LEAD_STEPS = np.array(ANCHORS)[:, None] * STEPS_AN_HOUR
_HOURS = ANCHORS[-1] + 1
_OWN, _WEATHER = 13, 4  # regressors
_CORRECTION_RATE, _WEATHER_RATE, _WIDTH_RATE = 0.1, 0.05, 0.12
_SCORE_MEMORY = 1 - 1 / (7 * 24 * STEPS_AN_HOUR)
_DRIFT_ANCHOR = ANCHORS.index(3)

# A forecast that waits for its readings. Temperatures are changes from `start`.
_ENTRY = np.dtype(
    [
        *(("step", "i8"), ("start", "f4")),
        *((name, "f4", len(ANCHORS)) for name in ("issued", "spread", "width")),
        *(("own", "f2", (len(ANCHORS), _OWN)), ("weather", "f2", (len(ANCHORS), _WEATHER))),
    ]
)


class Learner(Saved):
    SAVED = ("entries", "own_weights", "weather_weights", "log_width", "totals")

    def __init__(self) -> None:
        self.entries = np.zeros((_HOURS, 0), _ENTRY)  # one forecast for each station and hour
        self.own_weights = np.zeros((0, len(ANCHORS), _OWN), np.float32)
        self.weather_weights = np.zeros((len(ANCHORS), _WEATHER), np.float32)
        self.log_width = np.zeros(len(ANCHORS), np.float32)
        self.totals = np.zeros((len(ANCHORS), 4))  # fading sums of cases, errors, changes and hits of the interval
        self._descent, self._loss = optim.SGD(1.0), optim.losses.Huber(0.5)
        self._pinball = optim.losses.Quantile(COVERAGE)

    def make_room(self, count: int) -> None:
        self.entries = widened(self.entries, count, 0, axis=1)
        self.own_weights = widened(self.own_weights, count, 0)

    def correct(
        self,
        step: int,
        stations: NDArray[np.intp],
        features: Features,
        forecast: tuple[Values, Values],
        outside: Values,
    ) -> tuple[Values, Values]:
        """The corrected change and half width, which are noted for `learn`.

        `outside` holds a weather forecast's change of air temperature and its cloud cover, or NaN.
        """
        change, spread = forecast
        own, weather = _own_regressors(step, features, change), _weather_regressors(features, change, outside)
        correction = (own * (BETWEEN_ANCHORS @ self.own_weights[stations]).swapaxes(0, 1)).sum(axis=2)
        correction += (weather * (BETWEEN_ANCHORS @ self.weather_weights)[:, None]).sum(axis=2)
        issued, width = change + correction, spread * np.exp(BETWEEN_ANCHORS @ self.log_width)[:, None]
        entries = np.zeros(len(stations), _ENTRY)
        entries["step"], entries["start"] = step, features.state["surface.now"]
        parts = {"issued": issued, "spread": spread, "width": width, "own": own, "weather": weather}
        for name, values in parts.items():
            entries[name] = values[AT_ANCHORS].swapaxes(0, 1)
        hour = self.entries[step // STEPS_AN_HOUR % _HOURS]
        first = hour["step"][stations] // STEPS_AN_HOUR != step // STEPS_AN_HOUR
        hour[stations[first]] = entries[first]
        return issued, width

    def learn(self, step: int, surface: Values) -> float:
        """Takes the fresh readings (NaN elsewhere). Returns the +3 h error in units of the error expected, or NaN."""
        self.totals *= _SCORE_MEMORY
        issued_at = step - _LEAD_STEPS
        hours = issued_at[:, 0] // STEPS_AN_HOUR % _HOURS
        due = (self.entries["step"][hours] == issued_at) & ~np.isnan(surface)
        surprise = np.nan
        for anchor in np.flatnonzero(due.any(axis=1)).tolist():
            stations = np.flatnonzero(due[anchor])
            entries = self.entries[hours[anchor], stations]
            happened = surface[stations] - entries["start"]
            issued, spread, width, own, weather = (
                entries[name][:, anchor].astype(np.float32) for name in ("issued", "spread", "width", "own", "weather")
            )
            error = np.abs(issued - happened)
            self.totals[anchor] += len(error), error.sum(), np.abs(happened).sum(), (error <= width).sum()
            # What the network shares moves once an hour in all, however its stations are spread over the steps.
            share = len(stations) / max(len(stations), (~np.isnan(surface)).sum())
            pace = share / np.sqrt(ANCHORS[anchor])
            slope = (self._loss.gradient(happened / spread, issued / spread) * spread)[:, None]
            rate = _CORRECTION_RATE / np.sqrt(ANCHORS[anchor])
            gradient = rate * slope * own / ((own**2).sum(axis=1) + spread**2)[:, None]
            self.own_weights[stations, anchor] = self._descent.step(self.own_weights[stations, anchor], gradient)
            if weather.any():
                size = (weather**2).sum(axis=1).mean() + (spread**2).mean()
                gradient = _WEATHER_RATE * share * (slope * weather).mean(axis=0) / size
                self._descent.step(self.weather_weights[anchor], gradient)
            missed = self._pinball.gradient(error, width).mean(keepdims=True)
            self._descent.step(self.log_width[anchor : anchor + 1], _WIDTH_RATE * pace * missed)
            if anchor == _DRIFT_ANCHOR and share > 0.5:
                surprise = float(np.minimum(error / spread, 3).mean())
        self.log_width.clip(-2, 2, out=self.log_width)
        return surprise

    def scores(self) -> list[Score]:
        """Over about the last week."""
        scores = []
        for lead, (cases, error, change, inside) in zip(ANCHORS, self.totals.tolist(), strict=True):
            if lead in SCORED_LEADS and cases >= 1:
                scores += [
                    Score(f"MAE at +{lead} h (°C)", error / cases, change / cases, "no change", round(cases)),
                    Score(f"Share inside the interval at +{lead} h", inside / cases, COVERAGE, "the aim", round(cases)),
                ]
        return scores


def _own_regressors(step: int, features: Features, change: Values) -> Values:
    """What a station may get wrong time after time: its swing, its hours in the shade, its inertia and its site.

    There is no constant: a steady error comes from a spell of weather, and is gone by the time it has been learned.
    """
    state, ahead = features.state, features.ahead
    warming, then, now = 10 * ahead["sun.warming"], 10 * ahead["sun.warmth_then"], 10 * state["sun.warmth"]
    turn = (step / STEPS_AN_HOUR + np.arange(len(change) + 1)[:, None]) % 24 / 24 * 2 * np.pi
    waves = (wave(cycles * turn) for wave in (np.sin, np.cos) for cycles in (2, 4))
    parts = (
        *(change / 2, np.maximum(warming, 0), np.minimum(warming, 0), ahead["shape.week"] - ahead["shape.near"]),
        *(then * wave[1:] - now * wave[0] for wave in waves),
        *(state["surface.1h"], state["surface.slope"] / 2, state["surface.1h"] - state["surface.1h.near"]),
        *((state["air_temp.gap"] - state["air_temp.gap.near"]) / 2, state["air_temp.local"] / 2),
    )
    regressors: Values = np.nan_to_num(np.stack(np.broadcast_arrays(*parts), axis=2, dtype=np.float32))
    return regressors


def _weather_regressors(features: Features, change: Values, outside: Values) -> Values:
    air_change, cloud = outside
    clearness = 1 - 2 * cloud
    usual = np.nan_to_num(features.ahead["air_temp.shape"])
    sunshine = 10 * features.ahead["sun.warmth_then"] * clearness
    regressors: Values = np.nan_to_num(np.stack([air_change - change, air_change - usual, clearness, sunshine], axis=2))
    return regressors


class DriftWatch:
    """Page-Hinkley on the hourly error, in units of the error expected, so that a sunny spell is not drift."""

    _LONGEST = 60 * 24

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._seen: list[float] = []
        self._detector = drift.PageHinkley(min_instances=48, delta=0.15, threshold=10, mode="up")

    def update(self, surprise: float) -> bool:
        self._seen.append(surprise)
        self._detector.update(surprise)
        drifted = bool(self._detector.drift_detected)
        if drifted or len(self._seen) >= self._LONGEST:
            self.reset()
        return drifted

    def snapshot(self) -> dict[str, Any]:
        return {"seen": self._seen}

    def restore(self, state: dict[str, Any]) -> None:
        self.reset()
        for surprise in state["seen"]:
            self.update(surprise)
