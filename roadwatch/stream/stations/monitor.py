"""Watches one network of road weather stations. They step together, each quarter of an hour."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np

from roadwatch.models.bundle import Bundle
from roadwatch.models.pavement.checks import flag_texts
from roadwatch.models.pavement.icing import assess
from roadwatch.models.pavement.model import STARTER_FOLDER, PavementModel
from roadwatch.models.pavement.network import HELD_S, STEP_S, STEPS_AN_HOUR, WEEK_HOURS, Network
from roadwatch.models.pavement.online import DriftWatch
from roadwatch.models.settings import ResolvedSettings
from roadwatch.store.bundles import load_bundle
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.stations.episodes import Sites
from roadwatch.stream.stations.forecasting import Forecasting
from roadwatch.stream.stations.health import Health
from roadwatch.stream.stations.icing_alerts import IcingAlerts
from roadwatch.stream.stations.statuses import statuses
from roadwatch.telemetry.errors import RoadwatchError
from roadwatch.telemetry.events import Alert, ModelStatus, OutsideEvent, RetrainDue, WeatherForecast, moment
from roadwatch.telemetry.readings import Readings

VERSION = 1
DAY_S = 86400
REHEARSAL_S = 7 * DAY_S  # the end of a warm-up, in which forecasts are made only to be learned from
FIRST_RETRAINING_S = 7.5 * DAY_S
DRIFT_RETRAINING_S = 3 * DAY_S  # at least this long after the last request
ASLEEP_AFTER_S = WEEK_HOURS * 3600  # of silence from every station, when all history has been forgotten


@cache
def _starter() -> tuple[Bundle, PavementModel]:
    bundle = load_bundle(STARTER_FOLDER)
    return bundle, PavementModel.of(bundle)


class StationMonitor:
    """See `stream.monitor.Monitor`. Before `warm_until` it checks readings and learns, and concludes nothing."""

    def __init__(self, group: str, resolved: ResolvedSettings) -> None:
        settings, stations = resolved.settings, resolved.stations
        self.group, self.settings = group, settings.pavement
        self.warm_until = -math.inf
        self._network = Network()
        self._sites = Sites(group, settings, stations, self._network)
        self._forecasting, self._drift = Forecasting(self._network), DriftWatch()
        self._health, self._icing = Health(self._sites), IcingAlerts(self._sites)
        self._installed: tuple[Bundle, PavementModel] | None = None
        self._next_step = math.inf
        self._times = dict.fromkeys(("arrival", "live_since", "retraining", "drift"), -math.inf)

    def process(self, arrivals: Arrivals, out: Outputs) -> None:
        start = 0
        while start < len(arrivals):
            now = float(arrivals.now[start])
            self.advance(now, out)
            self._next_step = min(self._next_step, max(self._step_due_from(now), self._network.step + 1))
            end = int(np.searchsorted(arrivals.now, self._deadline(), "right"))
            readings = arrivals.readings[start:end]
            out.readings.append(
                readings.with_columns({"flags": flag_texts(self._network.take(self._placed(readings)))})
            )
            self._times["arrival"], start = float(arrivals.now[end - 1]), end

    def advance(self, now: float, out: Outputs) -> None:
        while self._deadline() < now:
            self._step(out)

    def inform(self, notice: OutsideEvent | Alert, now: float, out: Outputs) -> None:
        self.advance(now, out)
        if isinstance(notice, WeatherForecast):
            self._forecasting.take_weather(notice)

    def install(self, bundle: Bundle | None, out: Outputs) -> None:
        self._installed = (bundle, PavementModel.of(bundle)) if bundle else None
        self._drift.reset()
        if self._network.step and self._network.time >= self.warm_until:
            self._report_model(out)

    def finish(self, devices: Sequence[str], out: Outputs) -> None:
        """Waits out no grace period once every station that is still reporting has ended."""
        network, ended = self._network, set(devices)
        heard = dict(zip(network.slots, network.heard.tolist(), strict=False))
        if all(station in ended or network.time - heard.get(station, math.inf) > HELD_S for station in network.slots):
            while self._next_step * STEP_S <= self._times["arrival"]:
                self._step(out)

    def snapshot(self) -> dict[str, Any]:
        parts = {name: part.snapshot() for name, part in self._parts().items()}
        return {"version": VERSION, "next_step": self._next_step, "times": self._times, **parts}

    def restore(self, state: dict[str, Any]) -> None:
        if state["version"] != VERSION:
            raise RoadwatchError(f"the stations of group {self.group} were saved by a newer roadwatch: upgrade")
        self._next_step, self._times = state["next_step"], state["times"]
        for name, part in self._parts().items():
            part.restore(state[name])

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self._network,
            "forecasting": self._forecasting,
            "learner": self._forecasting.learner,
            "drift": self._drift,
            "health": self._health,
            "icing": self._icing,
        }

    def _deadline(self) -> float:
        return self._next_step * STEP_S + self.settings.grace_seconds

    def _step_due_from(self, now: float) -> int:
        return math.ceil((now - self.settings.grace_seconds) / STEP_S)

    def _placed(self, readings: Readings) -> Readings:
        """With the station list's coordinates where a reading has none."""
        listed = self._sites.listed
        unplaced = np.flatnonzero(np.isnan(readings.column("lat"))) if listed else ()
        if not len(unplaced):
            return readings
        lat, lon = readings.column("lat").copy(), readings.column("lon").copy()
        for row in unplaced:
            if station := listed.get(readings.device[row]):
                lat[row], lon[row] = station.lat, station.lon
        return readings.with_columns({"lat": lat, "lon": lon})

    def _step(self, out: Outputs) -> None:
        network, forecasting = self._network, self._forecasting
        network.close(int(self._next_step))
        # Asleep until the next reading, so that a clock that leaps by years costs no more than a week.
        self._next_step = math.inf if network.time - self._times["arrival"] > ASLEEP_AFTER_S else network.step + 1
        if network.time < self.warm_until - REHEARSAL_S:
            return
        forecasting.make_room()
        surprise = forecasting.learner.learn(
            network.step, np.where(network.fresh(), network.now("surface_temp"), np.nan)
        )
        issuing = forecasting.step((self._usable() or _starter())[1])
        drifted = not math.isnan(surprise) and self._drift.update(surprise)
        if network.time < self.warm_until:
            return
        surface, width = forecasting.outlook()
        found = assess(network, surface, width, self.settings)
        out.events += forecasting.forecasts(self.group, issuing, surface, width)
        self._health.step(out)
        self._icing.step(found, surface, forecasting.estimated, out)
        alerts = self._icing.episodes.open
        out.events += statuses(self._sites, found, (surface, width), forecasting.estimated, self._health, alerts)
        if drifted:
            self._times["drift"] = network.time
        if network.step % STEPS_AN_HOUR == 0 or math.isinf(self._times["live_since"]):
            self._consider_retraining(out)
            self._report_model(out)

    def _usable(self) -> tuple[Bundle, PavementModel] | None:
        """The installed bundle, unless it learned from later readings, which would flatter a replay of them."""
        if self._installed and self.warm_until <= self._network.time < self._installed[0].trained_until.timestamp():
            return None
        return self._installed

    def _consider_retraining(self, out: Outputs) -> None:
        times, now = self._times, self._network.time
        if math.isinf(times["live_since"]):
            times["live_since"] = times["retraining"] = now
        if not self.settings.retrain_days or now - times["live_since"] < FIRST_RETRAINING_S:
            return
        reason: Literal["schedule", "drift"] | None = None
        if now - times["retraining"] >= self.settings.retrain_days * DAY_S:
            reason = "schedule"
        elif times["drift"] > times["retraining"] and now - times["retraining"] >= DRIFT_RETRAINING_S:
            reason = "drift"
        if reason and self._network.fresh().any():
            times["retraining"] = now
            out.events.append(RetrainDue(group=self.group, kind="pavement", time=moment(now), reason=reason))

    def _report_model(self, out: Outputs) -> None:
        usable, drift = self._usable(), self._times["drift"]
        bundle = (usable or _starter())[0]
        out.events.append(
            ModelStatus(
                group=self.group,
                kind="pavement",
                bundle=bundle.id if usable else "starter",
                time=moment(self._network.time),
                trained_until=bundle.trained_until,
                scores=self._forecasting.learner.scores(),
                last_drift=None if math.isinf(drift) else moment(drift),
            )
        )
