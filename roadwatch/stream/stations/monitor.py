"""Watches one network of road weather stations. They step together, each quarter of an hour."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import field
from msgspec.structs import astuple

from roadwatch.models.bundle import Bundle
from roadwatch.models.pavement.checks import flag_texts
from roadwatch.models.pavement.doubts import Doubts, DoubtsState
from roadwatch.models.pavement.drift import DriftWatch, DriftWatchState
from roadwatch.models.pavement.icing import assess
from roadwatch.models.pavement.model import Models, PavementModel
from roadwatch.models.pavement.network import STEP_S, STEPS_PER_HOUR, WEEK_HOURS, Network, NetworkState
from roadwatch.models.pavement.online import Learner, LearnerState
from roadwatch.models.pavement.shared_learning import SharedLearning, SharedLearningState
from roadwatch.models.pavement.site_offsets import SAMPLED_S, SiteOffsetsState
from roadwatch.models.settings import ResolvedSettings
from roadwatch.models.state import State
from roadwatch.store.starter import starter
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.retraining import retraining_due
from roadwatch.stream.stations.context import Context, Location, Relived
from roadwatch.stream.stations.episodes import Episodes
from roadwatch.stream.stations.estimating import Estimating
from roadwatch.stream.stations.expiry import expired
from roadwatch.stream.stations.forecast_events import forecast_events
from roadwatch.stream.stations.forecasting import Forecasting, ForecastingState
from roadwatch.stream.stations.health import Health, HealthState
from roadwatch.stream.stations.icing_alerts import IcingAlerts, IcingAlertsState
from roadwatch.stream.stations.outlooks import outlooks
from roadwatch.stream.stations.places import Places, PlacesState
from roadwatch.stream.stations.rewind import drop_forecasts, rewind_network
from roadwatch.stream.stations.statuses import statuses
from roadwatch.telemetry.events import (
    Alert,
    DeviceRemoved,
    ModelStatus,
    OutsideEvent,
    WeatherForecast,
    moment,
)
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Mask
from roadwatch.telemetry.units import DAY_S, HOUR_S

WARM_UP_LEARNING_S = 7 * DAY_S  # the last part of a warm-up, in which forecasts are made for the learner only
FIRST_RETRAINING_S = 7.5 * DAY_S  # after going live
# With no reading from any station, steps first grow rare and then stop, so that a long leap of the clock is cheap.
SLOW_AFTER_S, SLOW_STEPS = 16 * HOUR_S, 6 * STEPS_PER_HOUR  # by then every icing alert has ended
PAUSE_AFTER_S = WEEK_HOURS * HOUR_S  # by then the grid is empty
FEED_EXPECTED_S = DAY_S  # after an import; stations that have not begun to report by then are silent


class Times(State):
    """When each of these last happened."""

    arrival: float = -math.inf
    live_since: float = -math.inf  # the first step after the warm-up
    retraining: float = -math.inf  # was requested
    drift: float = -math.inf
    listening: float = -math.inf  # began, after an import or a pause; until then, no station could be heard
    backlog_due: float = -math.inf  # no step is taken before it


class StationMonitorState(State):
    next_step: float  # infinite while paused
    times: Times
    network: NetworkState
    forecasting: ForecastingState
    learner: LearnerState
    drift: DriftWatchState
    health: HealthState
    icing: IcingAlertsState
    alert_labels: dict[str, Station] | None = None  # the station list that named and placed the open alerts
    doubts: DoubtsState = field(default_factory=DoubtsState)
    places: PlacesState = field(default_factory=PlacesState)
    relived: Relived = field(default_factory=Relived)
    sites: SiteOffsetsState = field(default_factory=SiteOffsetsState)
    shared_learning: SharedLearningState = field(default_factory=SharedLearningState)

    def await_live_readings(self, now: float) -> None:
        """The readings so far were imported, so the gap between them and the first live one is no silence."""
        self.times.listening = now + FEED_EXPECTED_S


class StationMonitor:
    """See `stream.monitor.Monitor`. Before `warm_until` it checks readings and learns, and gives no events."""

    def __init__(self, group: str, resolved: ResolvedSettings) -> None:
        self.group, self.settings = group, resolved.settings.pavement
        self.warm_until = -math.inf
        self._network, self._learner, self._drift = Network(resolved.stations), Learner(), DriftWatch()
        self._context = Context(group, resolved.settings, self._network)
        self._estimating = Estimating(self._network, lambda: Models.of(None, starter().model))
        self._shared = SharedLearning(self._network)
        self._forecasting = Forecasting(self._network, self._learner, self._shared, self._estimating)
        self._health, self._icing = Health(self._context), IcingAlerts(self._context)
        self._doubts = Doubts(self._network)
        self._places = Places(self._context)
        self._installed: tuple[Bundle, PavementModel] | None = None
        self._next_step, self._times, self._alert_labels = math.inf, Times(), resolved.stations

    def process(self, arrivals: Arrivals, out: Outputs) -> None:
        start, faults = 0, []
        while start < len(arrivals):
            now = float(arrivals.now[start])
            self.advance(now, out)
            resumes = math.isinf(self._next_step) and self._network.step
            self._times.listening = now if resumes else min(self._times.listening, now)
            first_open_step = math.ceil((now - self.settings.grace_seconds) / STEP_S)
            self._next_step = min(self._next_step, max(first_open_step, self._network.step + 1))
            end = int(arrivals.now.searchsorted(self._deadline(), "right"))
            faults.append(self._network.add(arrivals.readings[start:end]))
            self._times.arrival, start = float(arrivals.now[end - 1]), end
        if faults:
            out.readings.append(arrivals.readings.with_columns({"flags": flag_texts(np.concatenate(faults))}))

    def advance(self, now: float, out: Outputs) -> None:
        while self._deadline() < now:
            self._step(out)

    def inform(self, notice: OutsideEvent | Alert, now: float, out: Outputs) -> None:
        self.advance(now, out)
        if isinstance(notice, WeatherForecast):
            self._forecasting.add_weather(notice)

    def install(self, bundle: Bundle | None, out: Outputs) -> None:
        self._installed = (bundle, PavementModel.of(bundle)) if bundle else None
        self._drift.reset()
        if self._network.step and self._network.time >= self.warm_until:
            self._report_model(out)

    def finish(self, devices: Sequence[str], out: Outputs) -> None:
        """Skips the grace period once every station that is still reporting has ended."""
        network, ended = self._network, set(devices)
        stale = set(np.flatnonzero(network.time - network.state.heard > network.max_age()).tolist())
        if all(station in ended or slot in stale for slot, station in enumerate(network.slots.stations)):
            while self._next_step * STEP_S <= self._times.arrival:
                self._step(out)

    def forget(self, devices: Sequence[str], out: Outputs) -> None:
        unwanted = set(devices)
        self._free(np.array([station in unwanted for station in self._network.slots.stations], bool), out)

    def await_backlog(self, until: float, out: Outputs) -> None:
        """Only the last week's steps wait, so that catching up on a long absence stays cheap."""
        self.advance(until - PAUSE_AFTER_S, out)
        self._times.backlog_due = until

    def rewind(self, now: float, out: Outputs) -> None:
        """The last step before `now` is then taken again, so that every status is true at once."""
        network, times, step = self._network, self._times, math.floor(now / STEP_S) - 1
        self._context.relived.note(max(now - STEP_S, times.live_since), network.time)
        rewind_network(network.state, step, now)
        drop_forecasts(self._forecasting.state, self._learner.state, self._shared.state, step)
        network.restore(network.state)
        self._next_step, times.listening = step + 1, now
        self._times = Times(*(min(time, now) for time in astuple(times)))
        self._icing.rewind(now, out)
        self._places.rewind(now)
        for episodes in self._episodes():
            for key in [key for key, alert in episodes.open.items() if alert.start.timestamp() > now]:
                episodes.close(key, "The server's clock was wrong.", out)

    def locations(self) -> dict[str, Location]:
        return self._context.locations()

    def snapshot(self) -> StationMonitorState:
        return StationMonitorState(
            self._next_step,
            self._times,
            self._network.snapshot(),
            self._forecasting.snapshot(),
            self._learner.snapshot(),
            self._drift.snapshot(),
            self._health.snapshot(),
            self._icing.snapshot(),
            self._alert_labels,
            self._doubts.snapshot(),
            self._places.snapshot(),
            self._context.relived,
            self._estimating.sites.snapshot(),
            self._shared.snapshot(),
        )

    def restore(self, state: StationMonitorState) -> None:
        self._next_step, self._times = state.next_step, state.times
        self._network.restore(state.network)
        self._forecasting.restore(state.forecasting)
        self._learner.restore(state.learner)
        self._shared.restore(state.shared_learning)
        self._drift.restore(state.drift)
        self._health.restore(state.health)
        self._icing.restore(state.icing)
        self._doubts.restore(state.doubts)
        self._estimating.sites.restore(state.sites)
        self._places.restore(state.places)
        self._context.relived = state.relived
        self._alert_labels = self._network.listed if state.alert_labels is None else state.alert_labels

    def _deadline(self) -> float:
        return max(self._next_step * STEP_S + self.settings.grace_seconds, self._times.backlog_due)

    def _step(self, out: Outputs) -> None:
        network, forecasting = self._network, self._forecasting
        # 1. Put the readings on the grid, forget the stations that have gone, and learn the sites' offsets.
        network.step_to(int(self._next_step))
        quiet = network.time - self._times.arrival
        self._next_step = (
            math.inf if quiet > PAUSE_AFTER_S else network.step + (SLOW_STEPS if quiet > SLOW_AFTER_S else 1)
        )
        network.slots.forget_waiting(network.step)
        removed = self._free(expired(self._context, self._times.listening), out)
        if network.time >= self.warm_until:
            out.events += [DeviceRemoved(group=self.group, device=station) for station in removed]
        if network.time >= self.warm_until - SAMPLED_S:
            self._estimating.learn()
        if network.time < self.warm_until - WARM_UP_LEARNING_S:
            return
        # 2. Learn from the errors of earlier forecasts.
        surface = np.where(network.newly_measured(), network.now("surface_temp"), np.nan)
        error = self._learner.learn(network.step, surface)
        self._shared.learn()
        drifted = not math.isnan(error) and self._drift.update(error)
        # 3. Forecast, and weigh what the sensors say.
        in_use = network.senses_pavement()
        usable = self._usable()
        issuing = forecasting.step(Models.of(usable[1] if usable else None, starter().model), in_use)
        curves = forecasting.curves()
        ice = assess(network, curves, self.settings)
        doubts = self._doubts.step(ice, curves.surface, forecasting.foreseen)
        if network.time < self.warm_until:
            return
        if issuing.any():
            of_stations = forecasting.with_iciest_sensor(curves, in_use)
            out.events += forecast_events(self.group, network.slots.stations, network.time, of_stations, issuing)
        # 4. Open, revise and close alerts.
        if self._alert_labels is not network.listed:
            for episodes in self._episodes():
                episodes.relabel(self._alert_labels, out)
            self._alert_labels = network.listed
        self._health.step(self._times.listening, in_use, out)
        self._icing.step(ice, curves, in_use, np.array([bool(doubt) for doubt in doubts], bool), out)
        # 5. Report each station's status, and the model's.
        found = outlooks(self._context, ice, curves, self._health, doubts, self._icing.state)
        out.events += statuses(self._context, ice, curves, found, in_use)
        self._places.step(curves, in_use, forecasting.state.weather, out)
        if drifted:
            self._times.drift = network.time
        if network.step % STEPS_PER_HOUR == 0 or math.isinf(self._times.live_since):
            self._consider_retraining(out)
            self._report_model(out)

    def _episodes(self) -> list[Episodes]:
        return [self._health.silences, *self._health.failures, self._icing.episodes, self._places.episodes]

    def _free(self, gone: Mask, out: Outputs) -> list[str]:
        """Frees these slots and ends their alerts. Returns the stations that have none left."""
        if not np.count_nonzero(gone):
            return []
        slots = self._network.slots
        stations = [slots.stations[slot] for slot in np.flatnonzero(gone & slots.is_home)]
        keys = {*stations, *(slots.keys[slot] for slot in np.flatnonzero(gone) if slots.sensors[slot])}
        for episodes in self._episodes():
            for key in [key for key in episodes.open if key in keys]:
                episodes.close(key, "It is no longer watched.", out)
        for station in stations:
            self._icing.forget(station, out)
        for part in (
            self._network,
            self._forecasting,
            self._learner,
            self._shared,
            self._health,
            self._doubts,
            self._estimating.sites,
        ):
            part.keep(~gone)
        return stations

    def _usable(self) -> tuple[Bundle, PavementModel] | None:
        """The installed bundle, unless it was trained on later readings, whose replay would look too good."""
        if self._installed and self.warm_until <= self._network.time < self._installed[0].trained_until.timestamp():
            return None
        return self._installed

    def _consider_retraining(self, out: Outputs) -> None:
        times, now = self._times, self._network.time
        if math.isinf(times.live_since):
            times.live_since = times.retraining = now
        if now - times.live_since < FIRST_RETRAINING_S:
            return
        every_s = self.settings.retrain_days * DAY_S
        request = retraining_due(self.group, "pavement", now, times.retraining, every_s, times.drift)
        if request and self._network.newly_measured().any():
            times.retraining = now
            out.events.append(request)

    def _report_model(self, out: Outputs) -> None:
        usable, drift = self._usable(), self._times.drift
        bundle = (usable or starter())[0]
        status = ModelStatus(
            group=self.group,
            kind="pavement",
            bundle=bundle.id if usable else "starter",
            time=moment(self._network.time),
            trained_until=bundle.trained_until,
            scores=self._learner.scores(),
            last_drift=None if math.isinf(drift) else moment(drift),
        )
        out.events.append(status)
