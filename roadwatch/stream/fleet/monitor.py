"""Watches one fleet: driving alerts, trips, warnings of ice, and the advisors."""

from collections.abc import Callable, Sequence
from math import inf, isnan

import numpy as np
from msgspec.structs import replace

from roadwatch.models.bundle import Bundle
from roadwatch.models.driving.geometry import offset
from roadwatch.models.driving.inputs import MAX_VEHICLES, Names, as_rows
from roadwatch.models.driving.kinds import Evidence, behaviour
from roadwatch.models.driving.records import thaw
from roadwatch.models.driving.reporter import Reporter, ReporterState
from roadwatch.models.driving.score import PARTS
from roadwatch.models.driving.state import NOBODY, SIGNAL_COUNT
from roadwatch.models.driving.stint import STINT_S, Stint
from roadwatch.models.driving.zones import index_zones
from roadwatch.models.settings import ResolvedSettings
from roadwatch.models.state import Pseudonymise, State
from roadwatch.stream.fleet.driver_risk import DriverRisk, DriverRiskState
from roadwatch.stream.fleet.emerging_risk import EmergingRisk, EmergingRiskState
from roadwatch.stream.fleet.roster import rostered_driver
from roadwatch.stream.fleet.track import ICE_AHEAD, TOO_FAST, TRIP_BEGAN, TRIP_ENDED, Journey, Track
from roadwatch.stream.fleet.vehicles import NO_ROWS, Finding, VehicleTable, VehicleTableState
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, Hazard, OutsideEvent, Quarantined, Trip, event_id, moment
from roadwatch.telemetry.readings import Column

CHUNK = 2048  # rows; their records stay in the processor's cache
UNCLAIMED = 512  # alerts of one vehicle that may wait for their stint
UNCLAIMED_S = 6 * 3600


class FleetMonitorState(State):
    vehicles: VehicleTableState
    hazards: list[Hazard]
    reporter: ReporterState
    unclaimed: dict[str, list[tuple[float, float, str]]]
    openings: dict[str, tuple[bool, str | None]]
    driver_risk: DriverRiskState
    emerging_risk: EmergingRiskState

    def forget_driver(self, pseudonymise: Pseudonymise) -> None:
        super().forget_driver(pseudonymise)
        self.openings = {id_: (late, name and pseudonymise(name)) for id_, (late, name) in self.openings.items()}


class FleetMonitor:
    def __init__(self, group: str, resolved: ResolvedSettings, on_stint: Callable[[Stint], None] | None = None) -> None:
        """With `on_stint`, stints go there and not to the advisors."""
        self._on_stint = on_stint
        settings, names = resolved.settings, Names()
        self._group, self._settings, self._roster = group, settings.driving, resolved.roster
        self._reporter = Reporter(group, settings.driving, settings.speed_unit, names)
        self._fleet = VehicleTable(settings.driving, index_zones(resolved.zones, names), self._roster, names)
        self._driver_risk, self._emerging_risk = DriverRisk(group, settings), EmergingRisk(group, settings)
        self._unclaimed: dict[str, list[tuple[float, float, str]]] = {}  # device: raised, heard, behaviour
        # By open alert: whether it opened late, and whom the roster named then. Its revisions keep both.
        self._openings: dict[str, tuple[bool, str | None]] = {}

    def process(self, arrivals: Arrivals, out: Outputs) -> None:
        readings, names = arrivals.readings, self._reporter.names
        unnamed: list[Column] = []
        drivers: list[str] = []
        for first in range(0, len(arrivals), CHUNK):
            chunk = arrivals if len(arrivals) <= CHUNK else arrivals[first : first + CHUNK]
            rows = as_rows(chunk.readings, names)
            rows["now"], rows["lane"], rows["detected"] = chunk.now, chunk.lane, chunk.detected
            rows["device"] = self._fleet.numbers(chunk.readings.device)
            if len(self._fleet.ids.texts) == MAX_VEHICLES:
                self._report_unwatched(chunk[rows["device"] == NOBODY], out)
            given = rows["driver"].copy()
            self._run(rows, -inf, out)
            if len(found := np.flatnonzero(rows["driver"] != given)):
                unnamed.append(first + found)
                drivers.extend(map(names.texts.__getitem__, rows["driver"][found].tolist()))
        if drivers:
            column = readings.column("driver").copy()
            column[np.concatenate(unnamed)] = np.array(drivers, np.object_)
            readings = readings.with_columns({"driver": column})
        out.readings.append(readings)

    def advance(self, now: float, out: Outputs) -> None:
        if self._reporter.pending_ends or self._fleet.is_due(now):
            self._run(NO_ROWS, now, out)

    def inform(self, notice: OutsideEvent | Alert, now: float, out: Outputs) -> None:
        self.advance(now, out)
        if isinstance(notice, Hazard):
            self._fleet.hazards.take(notice)
        elif isinstance(notice, Alert):
            self._raise(notice, now, out)

    def install(self, bundle: Bundle | None, out: Outputs) -> None:
        self._driver_risk.install(bundle, out)

    def finish(self, devices: Sequence[str], out: Outputs) -> None:
        self._fleet.mark_ended(devices)
        self._run(NO_ROWS, -inf, out)

    def snapshot(self) -> FleetMonitorState:
        return FleetMonitorState(
            vehicles=self._fleet.snapshot(),
            hazards=list(self._fleet.hazards.notices),
            reporter=self._reporter.snapshot(),
            unclaimed={device: list(waiting) for device, waiting in self._unclaimed.items()},
            openings=dict(self._openings),
            driver_risk=self._driver_risk.snapshot(),
            emerging_risk=self._emerging_risk.snapshot(),
        )

    def restore(self, state: FleetMonitorState) -> None:
        self._fleet.restore(state.vehicles)
        self._reporter.restore(state.reporter, self._fleet.tracks())
        for hazard in state.hazards:
            self._fleet.hazards.take(hazard)
        self._unclaimed, self._openings = state.unclaimed, state.openings
        self._driver_risk.restore(state.driver_risk)
        self._emerging_risk.restore(state.emerging_risk)

    def _run(self, rows: Column, until: float, out: Outputs) -> None:
        for alert in self._reporter.take_pending_ends():
            self._raise(alert, until, out)
        for found in self._fleet.run(rows, until):
            device = self._fleet.ids.texts[found.track["device"]]
            if found.signal < SIGNAL_COUNT:
                track = thaw(Track, found.track.item())
                row = rows[found.row] if found.row < len(rows) else None
                alert = self._reporter.alert(found.signal, found.subject, track.number, device, track, row)
                self._raise(alert, found.now, out)
            elif found.signal in (ICE_AHEAD, TOO_FAST):
                self._raise(self._ice_alert(found, device), found.now, out)
            else:
                self._travelled(found, device, out)

    def _report_unwatched(self, refused: Arrivals, out: Outputs) -> None:
        if len(refused):
            reason = f"stored but not watched: a fleet may have {MAX_VEHICLES:,} vehicles"
            device, time = refused.readings.device[0], moment(refused.now[0])
            out.events.append(
                Quarantined(group=self._group, device=device, time=time, reason=reason, count=len(refused))
            )

    def _raise(self, alert: Alert, now: float, out: Outputs) -> None:
        is_new = not self._reporter.knows(alert) and alert.id not in self._openings
        if not self._reporter.is_news(alert):
            return
        start, lasted = alert.start.timestamp(), alert.evidence.get("duration_s")
        raised = start + lasted if isinstance(lasted, float) else start
        late, rostered = self._openings.pop(alert.id, (now - raised > self._settings.late_after_s, None))
        if not (alert.driver or rostered):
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

    def _ice_alert(self, found: Finding, device: str) -> Alert:
        track, hazard = thaw(Track, found.track.item()), self._fleet.hazards.notices[found.subject]
        km = offset(track.fix.lat, track.fix.lon, hazard.lat, hazard.lon)[2] / 1000
        evidence = Evidence(source="station", station=hazard.station, hazard=hazard.alert_id, distance_km=round(km, 2))
        where = f"{hazard.name or hazard.station} ({hazard.mechanism.replace('_', ' ')})"
        if found.signal == ICE_AHEAD:
            kind, message = "ice_ahead", f"Risk of ice {self._reporter.distance_text(km)} ahead, at {where}. Slow down."
        else:
            kind = "too_fast_for_conditions"
            message = f"Still at {self._reporter.speed_text(track.fix.speed)} after the warning of ice at {where}"
        severity = "critical" if hazard.severity == "critical" else "warning"
        time = track.time
        return self._reporter.new(kind, severity, message, evidence, device, track, time, time, hazard.station)  # type: ignore[arg-type]

    def _travelled(self, found: Finding, device: str, out: Outputs) -> None:
        journey = thaw(Journey, found.track["journey"].item())
        tally, names, ended = journey.tally, self._reporter.names, found.signal == TRIP_ENDED
        began, driver = moment(journey.start), names.text(journey.driver)
        placed = not isnan(tally.lat)
        route = list(map(tuple, journey.route[: journey.route_count].astype(float).round(5).tolist()))
        if placed and journey.metres > journey.route_metres:
            route.append((round(tally.lat, 5), round(tally.lon, 5)))
        measured = zip(PARTS, journey.measured.tolist(), strict=True)
        trip = Trip(
            group=self._group,
            id=event_id(self._group, device, "trip", began),
            device=device,
            driver=driver,
            start=began,
            end=moment(journey.end) if ended else None,
            revision=journey.revision,
            distance_km=round(journey.metres) / 1000,
            driving_s=journey.end - journey.start,
            max_speed=journey.max_speed,
            measured_km={part: round(metres) / 1000 for part, metres in measured if metres},
            route=route,
        )
        out.events.append(trip)
        if found.signal == TRIP_BEGAN:
            return
        counts = tuple(tally.speed_counts.tolist())
        readings = sum(counts)
        stint = Stint(
            device=device,
            driver=driver,
            trip=trip.id,
            start=tally.start,
            end=tally.end,
            now=found.now,
            late=bool(found.track["late"]),
            last=ended,
            readings=readings,
            mean_speed=tally.speed_sum / readings if readings else None,
            max_speed=tally.max_speed if readings else None,
            speed_counts=counts,
            distance_km=tally.metres / 1000,
            driving_s=trip.driving_s - tally.driven_before_s,
            hours_driven=trip.driving_s / 3600,
            area=names.text(tally.area) or names.text(tally.zone),
            road_state="icy" if tally.icy else "normal",
            lat=tally.lat if placed else None,
            lon=tally.lon if placed else None,
            spots=tuple(tally.spots[: -(-tally.placed >> tally.halvings)].tolist()),
            spot_weight=1 << tally.halvings,
            alerts=self._claim(device, max(journey.start, tally.start - STINT_S), tally.end, found.now),
        )
        if self._on_stint:
            self._on_stint(stint)
        else:
            self._driver_risk.observe(stint, out)
            self._emerging_risk.observe(stint, out)

    def _claim(self, device: str, since: float, until: float, now: float) -> tuple[str, ...]:
        """By their own times, since an agent's alerts travel apart from its readings."""
        waiting = self._unclaimed.pop(device, [])
        if others := [entry for entry in waiting if not since <= entry[0] <= until and now - entry[1] < UNCLAIMED_S]:
            self._unclaimed[device] = others
        return tuple(label for raised, _, label in waiting if since <= raised <= until)
