"""Notices a lasting rise of the forecasts' error, so that the model is retrained ahead of its schedule."""

from river import drift

from roadwatch.models.state import State

_DRIFT_RESET_HOURS = 60 * 24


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
