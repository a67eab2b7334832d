"""Forecasts, warnings and statuses for places with no station. Nothing is measured there, so none is called safe."""

import math
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from roadwatch.models.pavement.alert_texts import MECHANISM_TEXTS, is_subsiding
from roadwatch.models.pavement.curves import Curves
from roadwatch.models.pavement.freezing import hours_until
from roadwatch.models.pavement.mechanisms import MECHANISMS
from roadwatch.models.pavement.places import NEAR_KM, Surroundings
from roadwatch.models.pavement.rhythm import STEPS_PER_HOUR
from roadwatch.models.pavement.settings import Place
from roadwatch.models.pavement.weather_ahead import StationWeather, WeatherAhead
from roadwatch.models.state import State
from roadwatch.stream.monitor import Outputs
from roadwatch.stream.stations.context import Context
from roadwatch.stream.stations.episodes import Episodes
from roadwatch.stream.stations.forecast_events import forecast_events, minute_after
from roadwatch.stream.stations.icing_alerts import CLEAR_AFTER_S, GIVE_UP_AFTER_S, MOVED_S
from roadwatch.telemetry.events import NIGHT_HOURS, Alert, DeviceRemoved, StationStatus, moment
from roadwatch.telemetry.readings import Floats, Mask

_LIKELY = 0.5  # an estimate is so unsure that the stations' threshold would warn on every cool night
_LINGERS_ABOVE = 0.5  # of the chance that opens a warning
_NO_STATION = f"no station within {NEAR_KM:g} km measures its road"
_NOT_LIKELY = "nothing is measured here; going by the stations nearby, ice is not likely"


class _Known(State):
    """What was last said of a place."""

    name: str
    site: tuple[float, float, float]  # its latitude, longitude and offset
    has_forecast: bool = False
    last_cause: float = -math.inf  # when its alert last had a reason to stay open


class PlacesState(State):
    known: dict[str, _Known] = {}
    open: dict[str, Alert] = {}


class _Finding(NamedTuple):
    surface: float  # NaN where no station is near
    minimum: float
    hours: float  # until it freezes
    p_freeze: float
    p_icing: float
    mechanism: int


class Places:
    def __init__(self, context: Context) -> None:
        self.context, self._needed = context, max(context.settings.pavement.warn_chance, _LIKELY)
        self._surroundings: tuple[Floats, list[str], Surroundings] | None = None  # with what they were found for
        self.restore(PlacesState())

    def snapshot(self) -> PlacesState:
        return self.state

    def restore(self, state: PlacesState) -> None:
        self.state, self.episodes = state, Episodes(self.context, state.open, "icing", "place")

    def rewind(self, now: float) -> None:
        for known in self.state.known.values():
            known.last_cause, known.has_forecast = min(known.last_cause, now), False

    def step(self, stations: Curves, in_use: Mask, weather: dict[str, StationWeather], out: Outputs) -> None:
        context, network = self.context, self.context.network
        places = {id: place for id, place in context.settings.pavement.places.items() if not context.is_station(id)}
        self._follow_settings(places, out)
        if not places:
            return
        curves = self._curves(places, stations, in_use, weather)
        findings, issuing, alerts = self._findings(curves), [], Outputs()
        for id, found in zip(places, findings, strict=True):
            known, told = self.state.known[id], len(alerts.events)
            self._follow_risk(id, found, alerts)
            is_due = network.step % STEPS_PER_HOUR == 0 or not known.has_forecast or len(alerts.events) > told
            known.has_forecast = not math.isnan(found.surface)
            issuing.append(is_due and known.has_forecast)
        out.events += forecast_events(context.group, list(places), network.time, curves, np.array(issuing))
        out.events += alerts.events
        out.events += map(self._status, places, findings)

    def _follow_settings(self, places: dict[str, Place], out: Outputs) -> None:
        context, known = self.context, self.state.known
        for id in [id for id in known if id not in places]:
            if id in self.episodes.open:
                self.episodes.close(id, "It is no longer watched.", out)
            if not context.is_station(id):
                out.events.append(DeviceRemoved(group=context.group, device=id))
            del known[id]
        for id, place in places.items():
            name, site = context.name(id), (place.lat, place.lon, place.offset)
            if id not in known or (known[id].name, known[id].site) != (name, site):
                known[id] = _Known(name, site, last_cause=known[id].last_cause if id in known else -math.inf)
                if id in self.episodes.open:
                    self.episodes.relocate(id, out)

    def _curves(
        self, places: dict[str, Place], stations: Curves, in_use: Mask, weather: dict[str, StationWeather]
    ) -> Curves:
        network, ids = self.context.network, list(places)
        if not (self._surroundings and self._surroundings[0] is network.places and self._surroundings[1] == ids):
            self._surroundings = network.places, ids, Surroundings.of(list(places.values()), *network.places.T)
        unmeasured = np.full(len(ids), np.nan, np.float32)
        ahead = WeatherAhead.of([weather.get(id) for id in ids], network.time, unmeasured, unmeasured)
        # An estimated surface comes from its neighbours in turn, and would only count them twice.
        usable = in_use & ~stations.estimated & ~np.isnan(stations.surface[-1])
        return self._surroundings[2].curves(stations, usable, network.slots.home[: network.size], ahead)

    def _findings(self, curves: Curves) -> list[_Finding]:
        (p_freeze, p_ice), soon = curves.chances(), self.context.settings.pavement.warn_hours
        hours = hours_until(0, curves.surface[: NIGHT_HOURS + 1])
        tonight, lowest = p_freeze[NIGHT_HOURS - 1], curves.surface.min(axis=0)
        numbers = np.array([curves.surface[0], lowest, hours, tonight, p_ice[soon - 1]], float)
        return list(map(_Finding, *numbers.round(2).tolist(), curves.mechanism[soon].tolist()))

    def _follow_risk(self, id: str, found: _Finding, out: Outputs) -> None:
        known, alert, now = self.state.known[id], self.episodes.open.get(id), self.context.network.time
        needed, is_warning = self._needed, alert and not is_subsiding(alert)
        if found.p_icing >= needed:
            known.last_cause, evidence = now, self._evidence(found)
            if not (alert and is_warning) or _is_outdated(alert.evidence, evidence, now):
                self.episodes.report(id, "warning", evidence, out)
        elif alert is None:
            return
        elif found.p_icing >= needed * _LINGERS_ABOVE:
            known.last_cause = now
        elif math.isnan(found.surface):
            if now - known.last_cause >= GIVE_UP_AFTER_S:
                self.episodes.close(id, "No station nearby measures its road any longer: ice may remain.", out)
        elif now - known.last_cause >= CLEAR_AFTER_S:
            self.episodes.close(id, "Ice is no longer likely.", out)
        elif is_warning:
            said = {"mechanism": alert.evidence["mechanism"], "present": False, "receded": True}
            self.episodes.report(id, "warning", said | {"estimated": True, "surface_temp": found.surface}, out)

    def _evidence(self, found: _Finding) -> dict[str, Any]:
        warn_hours = self.context.settings.pavement.warn_hours
        evidence = {"mechanism": MECHANISMS[found.mechanism], "present": False, "estimated": True}
        evidence |= {"surface_temp": found.surface, "minimum": found.minimum}
        evidence |= {"p_icing": found.p_icing, "warn_hours": warn_hours}
        if found.hours <= warn_hours and (first_freeze := minute_after(self.context.network.time, found.hours)):
            evidence["first_freeze"] = first_freeze.isoformat()
        return evidence

    def _status(self, id: str, found: _Finding) -> StationStatus:
        context, now = self.context, self.context.network.time
        status = StationStatus(group=context.group, station=id, time=moment(now), outlook="unknown", estimated=True)
        status.name, (status.lat, status.lon) = context.name(id), context.place(id)
        if math.isnan(found.surface):
            status.reason = _NO_STATION
            return status
        status.surface_temp, status.p_freeze, status.p_icing = found.surface, found.p_freeze, found.p_icing
        status.first_freeze, status.reason = minute_after(now, found.hours), _NOT_LIKELY
        if self.state.known[id].last_cause == now:
            label = MECHANISM_TEXTS[MECHANISMS[found.mechanism]].label
            is_likely = found.p_icing >= self._needed
            status.outlook, status.reason = "icing_expected", label if is_likely else f"{label}, still possible"
        return status


def _is_outdated(said: dict[str, Any], found: dict[str, Any], now: float) -> bool:
    """Whether the time of freezing that a warning gave has since moved far. Its mechanism is too unsure to follow."""
    if "first_freeze" not in said or "first_freeze" not in found:
        return False
    promised, expected = (datetime.fromisoformat(evidence["first_freeze"]).timestamp() for evidence in (said, found))
    return expected > now and abs(expected - promised) > MOVED_S
