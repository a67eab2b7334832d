"""Watches one fleet: driving alerts, trips, warnings of ice, and the advice that is learned from stints."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import numpy as np
from msgspec import field
from msgspec.structs import replace

from roadwatch.models.bundle import Bundle
from roadwatch.models.driving.inputs import MAX_VEHICLES, Names, as_rows
from roadwatch.models.driving.kinds import ABOUT_THE_VEHICLE, Wording, behaviour
from roadwatch.models.driving.records import blank, blanks, from_record
from roadwatch.models.driving.reporter import Reporter, ReporterState
from roadwatch.models.driving.roster import rostered_driver
from roadwatch.models.driving.state import NOBODY, Row, Signal, Vehicle
from roadwatch.models.driving.stint import STINT_S, Stint
from roadwatch.models.settings import ResolvedSettings
from roadwatch.models.state import Pseudonymise, State
from roadwatch.store.group_settings import open_network
from roadwatch.stream.checks import MAX_AHEAD_S
from roadwatch.stream.fleet.driver_risk import DriverRisk, DriverRiskState
from roadwatch.stream.fleet.emerging_risk import EmergingRisk, EmergingRiskState
from roadwatch.stream.fleet.ice import Hazards, describe_ice
from roadwatch.stream.fleet.places import Places
from roadwatch.stream.fleet.speeding_once import SpeedingOnce, SpeedingOnceState
from roadwatch.stream.fleet.track import QueuedSignal, TripTotals
from roadwatch.stream.fleet.trip_events import stint_of, trip_of
from roadwatch.stream.fleet.vehicles import DRIVER_KEPT_S, VehicleTable, VehicleTableState
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, Hazard, OutsideEvent, Quarantined, moment
from roadwatch.telemetry.fields import DRIVER_INFERRED
from roadwatch.telemetry.readings import Column, Floats, blank_column
from roadwatch.telemetry.units import HOUR_S

NO_ROWS = blanks(Row, 0)
CHUNK = 2048  # rows; their records stay in the processor's cache
UNCLAIMED = 512  # alerts of one vehicle that may wait for their stint
UNCLAIMED_S = 6 * HOUR_S


class FleetMonitorState(State):
    vehicles: VehicleTableState
    hazards: list[Hazard]
    reporter: ReporterState
    unclaimed: dict[str, list[tuple[float, float, str]]]
    openings: dict[str, tuple[bool, str | None]]
    driver_risk: DriverRiskState
    emerging_risk: EmergingRiskState
    routes: dict[str, Floats] = {}
    speeding: SpeedingOnceState = field(default_factory=SpeedingOnceState)

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        super().forget_driver(pseudonymise)
        self.openings = {id_: (late, name and pseudonymise(name)) for id_, (late, name) in self.openings.items()}


class FleetMonitor:
    def __init__(self, group: str, resolved: ResolvedSettings, on_stint: Callable[[Stint], None] | None = None) -> None:
        """With `on_stint`, stints go there and not to `DriverRisk` and `EmergingRisk`."""
        settings, self._names = resolved.settings, Names()
        self._group, self._settings, self._roster, self._on_stint = group, settings, resolved.roster, on_stint
        network = open_network(resolved.road_map)
        self._vehicles = VehicleTable(resolved, self._names, network)
        self._places = Places(network) if network else None
        self._speeding = SpeedingOnce(has_map=network is not None)
        self._hazards = Hazards(1000 * settings.driving.ice_warning_km)
        self._reporter = Reporter(group, Wording(settings.driving, settings.speed_unit, self._names))
        self._driver_risk, self._emerging_risk = DriverRisk(group, settings), EmergingRisk(group, settings)
        # By device, the alerts that no stint has claimed yet: when each was raised, when it arrived, its behaviour.
        self._unclaimed: dict[str, list[tuple[float, float, str]]] = {}
        # By open alert: whether it opened late, and whom the roster named then. Its revisions keep both.
        self._openings: dict[str, tuple[bool, str | None]] = {}

    def process(self, arrivals: Arrivals, out: Outputs) -> None:
        for first in range(0, len(arrivals), CHUNK):
            chunk = arrivals if len(arrivals) <= CHUNK else arrivals[first : first + CHUNK]
            readings = chunk.readings
            rows = as_rows(readings, self._names)
            rows["now"], rows["lane"], rows["detected"] = chunk.now, chunk.lane, chunk.detected
            rows["device"] = self._vehicles.enrol(readings.device)
            if len(self._vehicles.ids.texts) == MAX_VEHICLES:
                self._report_unwatched(chunk[rows["device"] == NOBODY], out)
            given = rows["driver"].copy()
            self._run(rows, -inf, out)
            # The loop names the drivers of rows that came without one, and the readings are stored with them.
            if len(named := np.flatnonzero(rows["driver"] != given)):
                drivers = readings.column("driver").copy()
                drivers[named] = [self._names.texts[driver] for driver in rows["driver"][named].tolist()]
                flags = blank_column("flags", len(readings))
                flags[named] = DRIVER_INFERRED
                readings = readings.with_columns({"driver": drivers, "flags": flags})
            out.readings.append(readings)

    def advance(self, now: float, out: Outputs) -> None:
        if self._reporter.pending_ends or self._vehicles.is_due(now):
            self._run(NO_ROWS, now, out)

    def inform(self, notice: OutsideEvent | Alert, now: float, out: Outputs) -> None:
        self.advance(now, out)
        if isinstance(notice, Hazard):
            self._hazards.update(notice, now)
        elif isinstance(notice, Alert) and (alert := self._speeding.from_agent(notice, now)):
            self._emit(self._places.near_its_position(alert) if self._places else alert, now, out)

    def install(self, bundle: Bundle | None, out: Outputs) -> None:
        self._driver_risk.install(bundle, out)

    def finish(self, devices: Sequence[str], out: Outputs) -> None:
        self._vehicles.mark_ended(devices)
        self._run(NO_ROWS, -inf, out)

    def forget(self, devices: Sequence[str], out: Outputs) -> None:
        self.finish(devices, out)
        self._reporter.renumber(self._vehicles.remove(devices))
        for device in devices:
            self._unclaimed.pop(device, None)
            self._speeding.forget(device)

    def rewind(self, now: float, out: Outputs) -> None:
        self._vehicles.set_clock(now)
        self.forget(self._vehicles.ahead_of(now + MAX_AHEAD_S), out)  # they shared the wrong clock
        self._hazards.rewind(now)
        self._driver_risk.rewind(now)
        self._emerging_risk.rewind(now)

    def snapshot(self) -> FleetMonitorState:
        vehicles = self._vehicles.snapshot()
        self._driver_risk.forget_idle_drivers(vehicles.now - DRIVER_KEPT_S)
        return FleetMonitorState(
            vehicles=vehicles,
            hazards=list(self._hazards.latest),
            reporter=self._reporter.snapshot(),
            unclaimed={device: list(waiting) for device, waiting in self._unclaimed.items()},
            openings=dict(self._openings),
            driver_risk=self._driver_risk.snapshot(),
            emerging_risk=self._emerging_risk.snapshot(),
            routes=dict(self._places.routes) if self._places else {},
            speeding=self._speeding.snapshot(vehicles.now),
        )

    def restore(self, state: FleetMonitorState) -> None:
        self._vehicles.restore(state.vehicles)
        self._reporter.restore(state.reporter, self._vehicles.tracks())
        for hazard in state.hazards:
            self._hazards.update(hazard, inf)
        self._unclaimed, self._openings = state.unclaimed, state.openings
        self._driver_risk.restore(state.driver_risk)
        self._emerging_risk.restore(state.emerging_risk)
        self._speeding.restore(state.speeding)
        if self._places:
            self._places.routes = state.routes

    def _run(self, rows: Column, until: float, out: Outputs) -> None:
        for alert in self._reporter.take_pending_ends():
            self._emit(alert, until, out)
        for queued, record in self._vehicles.run(rows, until, self._hazards.map()):
            signal, device = queued.signal, self._vehicles.ids.texts[record["device"]]
            if signal in (Signal.TRIP_BEGAN, Signal.STINT_ENDED):
                self._report_trip(queued, record, device, out)
                continue
            vehicle = from_record(Vehicle, record.getfield(blank(Vehicle).dtype).item())  # a track begins with one
            if signal in (Signal.ICE_AHEAD, Signal.TOO_FAST):
                hazard, metres = self._hazards.latest[queued.subject], float(record["warnings"]["metres"])
                draft = describe_ice(signal, vehicle, hazard, metres, self._settings.speed_unit)
                alert = self._reporter.complete(draft, device, vehicle)
            else:
                row = rows[queued.row] if queued.row < len(rows) else None
                alert = self._reporter.alert(signal, vehicle, queued.subject, queued.ended, device, row)
            if own := self._speeding.from_worker(alert, queued.now, has_agent=record["has_agent"]):
                self._emit(self._places.on_its_way(own) if self._places else own, queued.now, out)

    def _report_unwatched(self, refused: Arrivals, out: Outputs) -> None:
        if len(refused):
            reason = f"stored but not watched: a fleet may have {MAX_VEHICLES:,} vehicles"
            device, time = refused.readings.device[0], moment(refused.now[0])
            out.events.append(
                Quarantined(group=self._group, device=device, time=time, reason=reason, count=len(refused))
            )

    def _emit(self, alert: Alert, now: float, out: Outputs) -> None:
        """Give out a revision once, with its lateness and its rostered driver."""
        is_new = not self._reporter.knows(alert) and alert.id not in self._openings
        if not self._reporter.is_news(alert):
            return
        start, lasted = alert.start.timestamp(), alert.evidence.get("duration_s")
        raised = start + lasted if isinstance(lasted, float) else start
        late, rostered = self._openings.pop(alert.id, (now - raised > self._settings.driving.late_after_s, None))
        if not (alert.driver or rostered or alert.kind in ABOUT_THE_VEHICLE):
            rostered = rostered_driver(self._roster, alert.device, start)
        if alert.end is None:
            self._openings[alert.id] = late, rostered
            if len(self._openings) > MAX_VEHICLES:  # a device may never end what it opens
                del self._openings[next(iter(self._openings))]
        out.events.append(replace(alert, late=late, driver=alert.driver or rostered))
        if is_new and (label := behaviour(alert)):
            waiting = self._unclaimed.setdefault(alert.device, [])
            waiting.append((raised, now, label))
            del waiting[:-UNCLAIMED]

    def _report_trip(self, queued: QueuedSignal, record: Any, device: str, out: Outputs) -> None:
        totals = from_record(TripTotals, record["trip"].item())
        trip = trip_of(totals, self._group, device, self._names, queued.ended)
        if self._places:
            trip = self._places.along_roads(trip, totals, ends_stint=queued.signal == Signal.STINT_ENDED)
        out.events.append(trip)
        if queued.signal == Signal.TRIP_BEGAN:
            return
        alerts = self._claim(device, max(totals.start, totals.stint.start - STINT_S), totals.stint.end, queued.now)
        stint = stint_of(totals.stint, trip, self._names, queued.now, bool(record["late"]), alerts)
        if self._on_stint:
            self._on_stint(stint)
        else:
            self._driver_risk.observe(stint, out)
            self._emerging_risk.observe(stint, out)

    def _claim(self, device: str, since: float, until: float, now: float) -> tuple[str, ...]:
        """A stint's alerts. They are matched by time, since an agent's alerts can arrive before its readings."""
        waiting = self._unclaimed.pop(device, [])
        if others := [entry for entry in waiting if not since <= entry[0] <= until and now - entry[1] < UNCLAIMED_S]:
            self._unclaimed[device] = others
        return tuple(label for raised, _, label in waiting if since <= raised <= until)
