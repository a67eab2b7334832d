"""A recording through the engine, in process and on the data's own clock."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from roadwatch.models.bundle import Bundle, BundleKind
from roadwatch.models.settings import ResolvedSettings
from roadwatch.stream.engine import Engine
from roadwatch.stream.inputs import BundleSwap, Finished, Notice
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, RetrainDue, WeatherForecast
from roadwatch.telemetry.readings import Floats, Readings
from roadwatch.telemetry.units import HOUR_S

BATCH_ROWS = 20_000

# Given all readings so far and the live bundle, it returns a better bundle or None.
Retrain = Callable[[Readings, Bundle | None], Bundle | None]


class Replay:
    """Only the pavement model is retrained, and its new bundles last only as long as the replay."""

    def __init__(
        self,
        group: str,
        resolved: ResolvedSettings,
        bundles: Iterable[Bundle] = (),
        since: float = -math.inf,
        retrain: Retrain | None = None,
    ) -> None:
        self._bundles: dict[tuple[BundleKind, str], Bundle] = {}
        self._since, self._retrain = since, retrain
        self.warm_up_alerts: list[Alert] = []  # a trip that outlasts the warm-up is scored with these too
        self.engine = Engine(group, resolved, lambda kind, id: self._bundles[kind, id], warm_until=since)
        for bundle in bundles:
            self._install(bundle, Outputs())

    def run(
        self, readings: Readings, weather: Iterable[WeatherForecast] = (), batch_rows: int = BATCH_ROWS
    ) -> Iterator[Outputs]:
        """Takes readings in order of arrival. Yields each batch's outputs; those of the warm-up have no events."""
        arrivals = Arrivals.on_time(readings)
        for start, end, forecasts in _with_weather(
            self._cuts(readings, arrivals.now, batch_rows), arrivals.now, weather
        ):
            out, first = Outputs(), float(arrivals.now[start])
            for forecast in forecasts:
                self.engine.apply(Notice(forecast.issued.timestamp(), forecast), out)
            self.engine.apply(arrivals[start:end], out)
            if end == len(readings):
                self.engine.apply(Finished(self.engine.now, sorted(set(readings.device.tolist()))), out)
            elif self._retrain and any(isinstance(e, RetrainDue) and e.kind == "pavement" for e in out.events):
                present = self.engine.bundles["pavement"]
                if better := self._retrain(readings[:end], present):
                    self._install(better, out)
            if first < self._since:
                self.warm_up_alerts += [event for event in out.events if isinstance(event, Alert)]
                out = Outputs(out.readings)
            yield out

    def _cuts(self, readings: Readings, clock: Floats, batch_rows: int) -> list[int]:
        if not len(readings):
            return []
        cuts = [[0, len(readings)], np.searchsorted(clock, [self._since])]
        regular = np.arange(0, len(readings), batch_rows)
        if self._retrain and readings.has_any("station").any():
            # Retraining follows the batch that asks for it, so these batches end at times, whatever `batch_rows` is.
            hours = np.flatnonzero(np.diff(clock // HOUR_S)) + 1
            cuts.append(hours[clock[hours] >= self._since])
            regular = regular[clock[regular] < self._since]
        return [int(cut) for cut in np.unique(np.concatenate([*cuts, regular]))]

    def _install(self, bundle: Bundle, out: Outputs) -> None:
        self._bundles[bundle.kind, bundle.id] = bundle
        self.engine.apply(BundleSwap(self.engine.now, bundle.kind, bundle.id), out)


def _with_weather(
    cuts: list[int], clock: Floats, weather: Iterable[WeatherForecast]
) -> Iterator[tuple[int, int, list[WeatherForecast]]]:
    """The batches, cut again at each issue, with the forecasts that come before each. It reads only one ahead."""
    forecasts = iter(weather)
    upcoming = next(forecasts, None)
    for start, last in pairwise(cuts):
        while start < last:
            issued = []
            while upcoming and upcoming.issued.timestamp() <= clock[start]:
                issued.append(upcoming)
                upcoming = next(forecasts, None)
            end = min(int(clock.searchsorted(upcoming.issued.timestamp())), last) if upcoming else last
            yield start, end, issued
            start = end
