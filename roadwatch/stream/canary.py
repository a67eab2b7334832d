"""Proves that a group's settings and models can raise an alert, by running made-up readings through a spare engine.

Nothing of it is stored or published.
"""

import math
import random
from typing import NamedTuple

import numpy as np

from roadwatch.models.bundle import BundleKind
from roadwatch.models.settings import ResolvedSettings
from roadwatch.stream.engine import FLEET, STATIONS, Engine, LoadBundle
from roadwatch.stream.inputs import BundleSwap, Finished
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, Forecast, Trip
from roadwatch.telemetry.readings import Readings
from roadwatch.telemetry.units import HOUR_S, METRES_PER_DEGREE

DEVICE = "canary"
PASS_LASTS_S, FAILURE_LASTS_S = 300.0, 30.0


class _Verdict(NamedTuple):
    resolved: ResolvedSettings  # held so that its id is not used again
    problem: str | None
    until: float


class Canary:
    """Groups with the same settings and bundle share one run."""

    def __init__(self, load_bundle: LoadBundle) -> None:
        self._load_bundle = load_bundle
        self._verdicts: dict[tuple[int, BundleKind, str | None], _Verdict] = {}

    def problem(self, resolved: ResolvedSettings, kind: BundleKind, bundle: str | None, monotonic: float) -> str | None:
        key = (id(resolved), kind, bundle)
        if key not in self._verdicts or self._verdicts[key].until <= monotonic:
            problem = self._run(resolved, kind, bundle)
            self._verdicts = {key: verdict for key, verdict in self._verdicts.items() if verdict.until > monotonic}
            lasts = FAILURE_LASTS_S if problem else PASS_LASTS_S * random.uniform(0.5, 1)  # so that runs spread out
            self._verdicts[key] = _Verdict(resolved, problem, monotonic + lasts)
        return self._verdicts[key].problem

    def distrust(self) -> None:
        """After a real input has failed."""
        self._verdicts = {key: verdict for key, verdict in self._verdicts.items() if verdict.problem}

    def _run(self, resolved: ResolvedSettings, kind: BundleKind, bundle_id: str | None) -> str | None:
        subject, readings_from, is_right = _TRIALS[kind]
        engine, out = Engine(DEVICE, resolved, self._load_bundle), Outputs()
        try:
            engine.apply(BundleSwap(0.0, kind, bundle_id), out)
            # A model is not used on times that it was trained on.
            trained_until = bundle.trained_until.timestamp() if (bundle := engine.bundles[kind]) else 0.0
            engine.apply(Arrivals.on_time(readings_from(math.ceil(max(trained_until, 1.7e9) / HOUR_S) * HOUR_S)), out)
            engine.apply(Finished(engine.now, [DEVICE]), out)
        except Exception as error:
            return f"a test reading of {subject} fails with {error!r}"
        return None if is_right(out) else f"a test reading of {subject} does not give the right result"


def _icy_road(time: float) -> Readings:
    return Readings.of(time, DEVICE, surface_temp=-3.2, air_temp=-2.1, dew_point=-2.9, surface_state="ice")


def _warns_and_forecasts(out: Outputs) -> bool:
    forecasts = [event.surface_temp for event in out.events if isinstance(event, Forecast)]
    return _raises("icing", out) and bool(forecasts) and bool((np.abs(forecasts) < 50).all())


def _near_collision(time: float) -> Readings:
    seconds, speed = np.arange(60), 20.0
    alerts = ["FCW" if second == 30 else None for second in seconds]
    lat = 50 + seconds * speed / METRES_PER_DEGREE
    return Readings.of(time + seconds, DEVICE, lat=lat, lon=10, speed=3.6 * speed, adas_alert=alerts)


def _warns_and_measures(out: Outputs) -> bool:
    return _raises("adas_alert", out) and any(isinstance(event, Trip) and event.distance_km > 1 for event in out.events)


def _raises(kind: str, out: Outputs) -> bool:
    return any(isinstance(event, Alert) and event.kind == kind for event in out.events)


_TRIALS = {
    STATIONS: ("an icy road", _icy_road, _warns_and_forecasts),
    FLEET: ("a vehicle", _near_collision, _warns_and_measures),
}
