"""Takes a network back from a false time. What it has learned, and its doubts about sensors, are kept."""

import numpy as np

from roadwatch.models.pavement.network import CheckedReadings, NetworkState
from roadwatch.models.pavement.online import LearnerState
from roadwatch.models.pavement.rhythm import MAX_AGE_S, STEP_S
from roadwatch.models.pavement.shared_learning import SharedLearningState
from roadwatch.stream.checks import MAX_AHEAD_S
from roadwatch.stream.stations.forecasting import ForecastingState


def rewind_network(state: NetworkState, step: int, now: float) -> None:
    """A reading that shared the false time has an unknown age, so it counts as stale."""
    for ring in state.rings.values():
        ring[np.arange(max(step, state.step - len(ring)) + 1, state.step + 1) % len(ring)] = np.nan
    remembered = (state.memory[name] for name in ("time", "good_time", "same_since"))
    for times in (state.heard, state.latest_time, state.raw_time, *remembered):
        times[times > now + MAX_AHEAD_S] = step * STEP_S - MAX_AGE_S
    state.rhythm["delivered"] = np.minimum(state.rhythm["delivered"], (step + 1) * STEP_S)
    state.pending = [
        CheckedReadings._make(column[part.time <= now + MAX_AHEAD_S] for column in part) for part in state.pending
    ]
    state.slots.waiting, state.step = {}, step


def drop_forecasts(
    forecasting: ForecastingState, learner: LearnerState, shared: SharedLearningState, step: int
) -> None:
    forecasting.curve[:], forecasting.made_at[:], forecasting.estimated[:] = np.nan, step, False
    forecasting.weather = {}  # the next poll brings it again
    learner.entries["step"][learner.entries["step"] > step] = 0
    shared.lessons = shared.lessons[shared.lessons["step"] <= step]
