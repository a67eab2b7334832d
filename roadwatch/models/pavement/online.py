"""Online learning from each forecast's errors: each station's corrections, and the width of the interval.

One of river's learners for each station and lead would take ten times as long as the forecast itself. So its optimizer
and losses are applied to whole arrays here, and its learners serve where stations share a model: in `shared_learning`.
"""

import numpy as np
from msgspec import field
from numpy.lib.recfunctions import require_fields
from numpy.typing import NDArray
from river import optim

from roadwatch.models.pavement.arrays import Slots, Values, kept, or_zero, padded
from roadwatch.models.pavement.features import Features
from roadwatch.models.pavement.leads import ANCHORS, AT_ANCHORS, BETWEEN_ANCHORS, SCORED_LEADS
from roadwatch.models.pavement.network import STEPS_PER_HOUR
from roadwatch.models.state import State
from roadwatch.telemetry.events import Score
from roadwatch.telemetry.readings import Floats, Mask

COVERAGE = 0.8
_LEAD_STEPS = np.array(ANCHORS)[:, None] * STEPS_PER_HOUR
_HOURS = ANCHORS[-1] + 1
_OWN = 13  # regressors that describe a station
_CORRECTION_RATE, _WIDTH_RATE = 0.1, 0.12
_PACE = np.array(ANCHORS) ** -0.5  # at long leads, each hour's error says much the same as the last
_SCORE_MEMORY = 1 - 1 / (7 * 24 * STEPS_PER_HOUR)
_DRIFT_ANCHOR = ANCHORS.index(3)

# A forecast that is kept until its readings come. Temperatures are changes from `start`. `spread` is the
# forecaster's half width, and `width` is that after calibration.
_ENTRY = np.dtype(
    [
        *(("step", "i8"), ("start", "f4")),
        *((name, "f4", len(ANCHORS)) for name in ("issued", "spread", "width")),
        ("own", "f2", (len(ANCHORS), _OWN)),
    ]
)


class LearnerState(State):
    # A ring buffer of forecasts, as [hour, station].
    entries: NDArray[np.void] = field(default_factory=lambda: np.zeros((_HOURS, 0), _ENTRY))
    own_weights: Values = field(default_factory=lambda: np.zeros((0, len(ANCHORS), _OWN), np.float32))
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
        self.state, state.entries = state, require_fields(state.entries, _ENTRY)  # earlier releases saved one more

    def keep(self, wanted: Mask) -> None:
        state = self.state
        state.entries, state.own_weights = kept(state.entries, wanted, axis=1), kept(state.own_weights, wanted)

    def correct(
        self, step: int, stations: Slots, features: Features, change: Values, spread: Values
    ) -> tuple[Values, Values, Mask]:
        """The corrected change and half width, and which are their station's first of the hour, to be learned from."""
        state, own = self.state, _own_regressors(step, features, change)
        issued = change + np.einsum("lsk,slk->ls", own, BETWEEN_ANCHORS @ state.own_weights[stations])
        width = spread * np.exp(BETWEEN_ANCHORS @ state.log_width)[:, None]
        hour = state.entries[step // STEPS_PER_HOUR % _HOURS]
        first = hour["step"][stations] // STEPS_PER_HOUR != step // STEPS_PER_HOUR
        if first.any():
            entries = np.zeros(len(stations), _ENTRY)
            entries["step"], entries["start"] = step, features.state["surface.now"]
            for name, values in {"issued": issued, "spread": spread, "width": width, "own": own}.items():
                entries[name] = values[AT_ANCHORS].swapaxes(0, 1)
            hour[stations[first]] = entries[first]
        return issued, width, first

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
        if not due.any():
            return np.nan
        anchor, station = np.nonzero(due)
        cells = hours[anchor], station
        observed = surface[station] - state.entries["start"][cells]
        issued, spread, width, own = (
            state.entries[name][*cells, anchor].astype(np.float32) for name in ("issued", "spread", "width", "own")
        )
        error, cases = np.abs(issued - observed), due.sum(axis=1)
        np.add.at(state.totals, anchor, np.array([np.ones_like(error), error, np.abs(observed), error <= width]).T)
        slope = self._loss.gradient(observed / spread, issued / spread) * spread
        step_size = _CORRECTION_RATE * _PACE[anchor] * slope / ((own**2).sum(axis=1) + spread**2)
        weights = state.own_weights[station, anchor]
        self._descent.step(weights, step_size[:, None] * own)
        state.own_weights[station, anchor] = weights
        # The width gets one full update an hour, however the stations' readings are spread over its steps.
        measured = np.count_nonzero(~np.isnan(surface))
        missed = np.bincount(anchor, self._pinball.gradient(error, width), len(ANCHORS)) / measured
        self._descent.step(state.log_width, _WIDTH_RATE * _PACE * missed)
        state.log_width.clip(-2, 2, out=state.log_width)
        if 2 * cases[_DRIFT_ANCHOR] <= measured:
            return np.nan
        return float(np.minimum(error / spread, 3)[anchor == _DRIFT_ANCHOR].mean())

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
    regressors = np.empty((*change.shape, _OWN), np.float32)
    for index, part in enumerate(parts):
        regressors[:, :, index] = part
    return or_zero(regressors)
