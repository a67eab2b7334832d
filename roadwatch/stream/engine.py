"""The engine of one group. Live traffic, recovery, replay and tests all run through it."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from roadwatch.models.bundle import Bundle, BundleKind
from roadwatch.models.settings import ResolvedSettings
from roadwatch.models.state import State
from roadwatch.store.packing import pack, typed, unpack
from roadwatch.stream.inputs import AwaitBacklog, BundleSwap, Finished, Forget, Input, NewSettings, Notice, Rewind
from roadwatch.stream.monitor import Arrivals, Monitor, Outputs
from roadwatch.telemetry.events import Alert, DeviceRemoved, Hazard, WeatherForecast
from roadwatch.telemetry.readings import Mask

if TYPE_CHECKING:
    from roadwatch.stream.stations.monitor import StationMonitor

# A monitor goes by the kind of bundle that it applies.
STATIONS: BundleKind = "pavement"
FLEET: BundleKind = "drivers"

LoadBundle = Callable[[BundleKind, str], Bundle | None]


def _monitor_types(kind: BundleKind) -> tuple[Any, type[State]]:
    # Imported here so that a fleet never loads XGBoost and river, nor a station network numba.
    if kind == FLEET:
        from roadwatch.stream.fleet.monitor import FleetMonitor, FleetMonitorState

        return FleetMonitor, FleetMonitorState
    from roadwatch.stream.stations.monitor import StationMonitor, StationMonitorState

    return StationMonitor, StationMonitorState


class EngineState(State):
    settings: ResolvedSettings | None = None
    now: float = 0.0
    minute: float = 0.0
    bundles: dict[BundleKind, str | None] = {}
    station_ids: list[str] = []
    hazards: dict[str, Hazard] = {}
    new_hazards: list[Hazard] = []
    monitors: dict[BundleKind, Any] = {}
    backlog_due: float = 0.0

    def __post_init__(self) -> None:
        self.monitors = {kind: typed(state, _monitor_types(kind)[1]) for kind, state in self.monitors.items()}


class Engine:
    """Routes inputs to the group's station monitor and fleet monitor, each made when its first reading comes.

    A group is usually one or the other. Where it is both, as in a test recording, its stations' hazards reach its
    vehicles at each whole minute of the clock, so that the result does not depend on batching.
    """

    def __init__(
        self,
        group: str,
        resolved: ResolvedSettings,
        load_bundle: LoadBundle,
        warm_until: float = -math.inf,
    ) -> None:
        self.group, self.resolved = group, resolved
        self.now = 0.0
        self.bundle_ids: dict[BundleKind, str | None] = {STATIONS: None, FLEET: None}
        self.bundles: dict[BundleKind, Bundle | None] = {STATIONS: None, FLEET: None}
        self.station_ids: set[str] = set()
        self._load_bundle, self._warm_until = load_bundle, warm_until
        self._monitors: dict[BundleKind, Monitor] = {}
        self._minute = 0.0
        self._hazards: dict[str, Hazard] = {}  # for a fleet monitor that is yet to be made
        self._new_hazards: list[Hazard] = []
        self.backlog_due = 0.0  # after downtime, the stations wait until then

    def apply(self, item: Input, out: Outputs) -> None:
        if isinstance(item, Arrivals):
            self._process(item, out)
            return
        if isinstance(item, Rewind):
            self._rewind(item.now, out)
        self._advance(max(item.now, self.now), out)
        if isinstance(item, AwaitBacklog):
            self.backlog_due = item.until
            self._call_stations(out, lambda monitor: monitor.await_backlog(item.until, out))
        elif isinstance(item, Notice):
            self._inform(item.notice, out)
        elif isinstance(item, NewSettings):
            self.use_settings(item.resolved)
        elif isinstance(item, BundleSwap):
            self._use_bundle(item.kind, item.bundle)
            if item.kind in self._monitors:
                self._monitors[item.kind].install(self.bundles[item.kind], out)
        elif isinstance(item, Finished):
            self._call_stations(out, lambda monitor: monitor.finish(item.devices, out))
            if FLEET in self._monitors:
                self._monitors[FLEET].finish(item.devices, out)
        elif isinstance(item, Forget):
            self._call_stations(out, lambda monitor: monitor.forget(item.devices, out))
            if FLEET in self._monitors:
                self._monitors[FLEET].forget(item.devices, out)
            self.station_ids -= set(item.devices)
            out.events += [DeviceRemoved(group=self.group, device=device) for device in item.devices]

    def use_settings(self, resolved: ResolvedSettings) -> None:
        """Just as at a restart, so that a monitor has only one way of meeting changed settings."""
        state = self._copied_state()
        self.resolved = resolved
        self._restore_monitors(state)

    @property
    def kinds(self) -> set[BundleKind]:
        """Of the monitors that it has had readings for."""
        return set(self._monitors)

    def station_locations(self) -> dict[str, tuple[float, float]]:
        """Of the stations and places that a weather forecast is wanted for. Another thread may ask."""
        monitor = self._monitors.get(STATIONS)
        return cast("StationMonitor", monitor).locations() if monitor else {}

    def driver_names(self) -> set[str]:
        """All that its state holds."""
        names: set[str] = set()

        def noted(name: str) -> str:
            names.add(name)
            return name

        self.snapshot().forget_driver(noted)  # it visits every name
        return names

    def copy(self) -> "Engine":
        engine = Engine(self.group, self.resolved, self._load_bundle, self._warm_until)
        engine.restore(self._copied_state())
        return engine

    def snapshot(self) -> EngineState:
        return EngineState(
            settings=self.resolved,
            now=self.now,
            minute=self._minute,
            bundles=self.bundle_ids,
            station_ids=sorted(self.station_ids),
            hazards=self._hazards,
            new_hazards=self._new_hazards,
            monitors={kind: monitor.snapshot() for kind, monitor in self._monitors.items()},
            backlog_due=self.backlog_due,
        )

    def restore(self, state: EngineState) -> None:
        self.now, self._minute, self.station_ids = state.now, state.minute, set(state.station_ids)
        for kind, bundle_id in state.bundles.items():
            self._use_bundle(kind, bundle_id)
        self._restore_monitors(state)
        self._hazards, self._new_hazards, self.backlog_due = state.hazards, state.new_hazards, state.backlog_due

    def _copied_state(self) -> EngineState:
        state: EngineState = typed(unpack(pack(self.snapshot())), EngineState)
        return state

    def _rewind(self, now: float, out: Outputs) -> None:
        self.now, self._minute, self.backlog_due = now, now // 60 * 60, 0.0
        self._hazards, self._new_hazards = {}, []
        self._call_stations(out, lambda monitor: monitor.rewind(now, out))
        if FLEET in self._monitors:
            self._monitors[FLEET].rewind(now, out)

    def _restore_monitors(self, state: EngineState) -> None:
        self._monitors = {}
        for kind, saved in state.monitors.items():
            self._monitor(kind, Outputs()).restore(saved)

    def _use_bundle(self, kind: BundleKind, bundle_id: str | None) -> None:
        """One that cannot be read counts as not in use, so that the worker tries it again."""
        self.bundles[kind] = self._load_bundle(kind, bundle_id) if bundle_id else None
        self.bundle_ids[kind] = bundle_id if self.bundles[kind] else None

    def _process(self, arrivals: Arrivals, out: Outputs) -> None:
        if not len(arrivals):
            return
        from_station = self._from_station(arrivals)
        minutes = arrivals.now // 60
        cuts = (np.flatnonzero(np.diff(minutes)) + 1).tolist() if self.station_ids else []
        if FLEET not in self._monitors and from_station.all():
            cuts = cuts[-1:]
        for start, end in pairwise([0, *cuts, len(arrivals)]):
            part, of_station = arrivals[start:end], from_station[start:end]
            self._enter_minute(float(minutes[start]) * 60, out)
            if of_station.any():
                self._monitor(STATIONS, out)
                rows = part if of_station.all() else part[of_station]
                self._call_stations(out, lambda monitor, rows=rows: monitor.process(rows, out))  # type: ignore[misc]
            if not of_station.all():
                self._monitor(FLEET, out).process(part[~of_station] if of_station.any() else part, out)
        self._advance(float(arrivals.now[-1]), out)

    def _from_station(self, arrivals: Arrivals) -> Mask:
        readings = arrivals.readings
        from_station = readings.has_any("station")
        if not (self.station_ids or from_station.any()):
            return from_station
        from_vehicle = readings.has_any("vehicle")
        from_station &= ~from_vehicle
        if (from_station | from_vehicle).all():
            self.station_ids.update(readings.device[from_station].tolist())
            return from_station
        # A row with a position and nothing else is a vehicle's, unless its device has already reported the weather.
        for row in np.flatnonzero(~from_vehicle).tolist():
            if from_station[row]:
                self.station_ids.add(readings.device[row])
            from_station[row] = readings.device[row] in self.station_ids
        return from_station

    def _advance(self, now: float, out: Outputs) -> None:
        self._enter_minute(now // 60 * 60, out)
        self._call_stations(out, lambda monitor: monitor.advance(now, out))
        if FLEET in self._monitors:
            self._monitors[FLEET].advance(now, out)
        self.now = now

    def _enter_minute(self, minute: float, out: Outputs) -> None:
        if minute <= self._minute:
            return
        self._minute = minute
        self._call_stations(out, lambda monitor: monitor.advance(minute, out))
        for hazard in self._new_hazards:
            self._tell_fleet(hazard, minute, out)
        self._new_hazards = []

    def _call_stations(self, out: Outputs, call: Callable[["StationMonitor"], None]) -> None:
        if STATIONS in self._monitors:
            before = len(out.events)
            call(cast("StationMonitor", self._monitors[STATIONS]))
            self._new_hazards += [event for event in out.events[before:] if isinstance(event, Hazard)]
            self.station_ids -= {event.device for event in out.events[before:] if isinstance(event, DeviceRemoved)}

    def _inform(self, notice: Hazard | WeatherForecast | Alert, out: Outputs) -> None:
        if isinstance(notice, Hazard):
            self._tell_fleet(notice, self.now, out)
        elif isinstance(notice, WeatherForecast):
            self._monitor(STATIONS, out).inform(notice, self.now, out)
        elif notice.kind in ("data_gap", "device_conflict"):
            out.events.append(notice)
        else:
            self._monitor(FLEET, out).inform(notice, self.now, out)

    def _tell_fleet(self, hazard: Hazard, now: float, out: Outputs) -> None:
        if FLEET in self._monitors:
            self._monitors[FLEET].inform(hazard, now, out)
        else:
            self._hazards[f"{hazard.group}/{hazard.station}"] = hazard

    def _monitor(self, kind: BundleKind, out: Outputs) -> Monitor:
        if kind not in self._monitors:
            monitor = self._monitors[kind] = _monitor_types(kind)[0](self.group, self.resolved)
            if kind == STATIONS:
                monitor.warm_until = self._warm_until
            if bundle := self.bundles[kind]:
                monitor.install(bundle, out)
            while kind == FLEET and self._hazards:
                monitor.inform(self._hazards.pop(min(self._hazards)), self._minute, out)
        return self._monitors[kind]
