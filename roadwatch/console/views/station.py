"""One station: its last day, its forecast, and how its past forecasts did."""

from datetime import datetime
from typing import Any

import numpy as np
from msgspec import Struct

from roadwatch.console.core import Console, Group, NotFoundError
from roadwatch.console.views.roads import StationView, current_forecasts, shows_forecast, stations
from roadwatch.store.series.base import StoreUnavailableError
from roadwatch.telemetry.events import Forecast, moment
from roadwatch.telemetry.readings import Floats, Readings
from roadwatch.telemetry.units import DAY_S, HOUR_S

LEADS_H = (1, 3, 6, 12, 24)
RECORD_DAYS = 7
EARLIER_H = 6
FREEZE_LEAD_H = 3
_NEAREST_S = 20 * 60


class Observation(Struct):
    """One pavement sensor's reading. A value that a sensor check flagged is null."""

    time: datetime
    surface_temp: float | None
    air_temp: float | None
    dew_point: float | None
    sensor: str | None  # None where the readings name none
    surface_state: str | None
    grip: float | None
    freezing_point: float | None


class LeadRecord(Struct):
    """Mean absolute errors in °C, on the same cases."""

    lead_h: int
    cases: int
    error: float
    no_change_error: float
    within_band: float


class FreezeRecord(Struct):
    """How forecasts of freezing within 3 h (a chance of 50% or more) turned out, on a road above 0 °C."""

    caught: int
    missed: int
    false_alarms: int


class StationDetail(Struct):
    station: StationView
    routes: list[str]
    forecast: Forecast | None
    readings: list[Observation] = []
    forecast_6h_earlier: list[tuple[datetime, float]] = []
    leads: list[LeadRecord] = []
    freezing: FreezeRecord | None = None
    store_problem: str | None = None


def _is_flagged(readings: Readings, name: str) -> list[bool]:
    return [bool(flags) and f"{name}:" in flags for flags in readings.column("flags").tolist()]


def _trusted(readings: Readings, name: str) -> Floats:
    return np.where(_is_flagged(readings, name), np.nan, readings.column(name))


def _observations(readings: Readings) -> list[Observation]:
    def values(name: str) -> list[Any]:
        pairs = zip(readings.column(name).tolist(), _is_flagged(readings, name), strict=True)
        return [None if is_flagged or value != value else value for value, is_flagged in pairs]

    columns = [values(name) for name in Observation.__struct_fields__[1:]]
    return [Observation(moment(time), *row) for time, *row in zip(readings.time.tolist(), *columns, strict=True)]


def _nearest(times: Floats, values: Floats, wanted: Floats) -> Floats:
    nearest = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
    return np.where(np.abs(times[nearest] - wanted) <= _NEAREST_S, values[nearest], np.nan)


def _coldest_surface(readings: Readings) -> tuple[Floats, Floats]:
    """The times of the trusted surface temperatures, and at each the coldest of the station's sensors."""
    surface = _trusted(readings, "surface_temp")
    is_known = ~np.isnan(surface)
    times, surface, sensors = readings.time[is_known], surface[is_known], readings.column("sensor")[is_known]
    each = [_nearest(times[own], surface[own], times) for own in (sensors == name for name in set(sensors.tolist()))]
    return times, np.fmin.reduce(each) if each else surface


def track_record(forecasts: list[Forecast], readings: Readings) -> tuple[list[LeadRecord], FreezeRecord | None]:
    """Against the measured surface temperature only: never an estimate, nor a flagged value."""
    times, surface = _coldest_surface(readings)
    if not forecasts or not len(times):
        return [], None
    issued = np.array([forecast.issued.timestamp() for forecast in forecasts])
    before = _nearest(times, surface, issued)
    leads = []
    for lead in LEADS_H:
        due = issued + lead * HOUR_S
        seen = _nearest(times, surface, due)
        known = ~np.isnan(seen + before) & (due <= times[-1])
        if known.any():
            said = np.array([(f.surface_temp[lead - 1], f.low[lead - 1], f.high[lead - 1]) for f in forecasts])
            (expected, low, high), seen = said[known].T, seen[known]
            error, no_change_error = (float(np.abs(guess - seen).mean()) for guess in (expected, before[known]))
            within = float(((low <= seen) & (seen <= high)).mean())
            leads.append(LeadRecord(lead, len(seen), error, no_change_error, within))
    end = issued + FREEZE_LEAD_H * HOUR_S
    frozen_so_far = np.concatenate([[0], np.cumsum(surface <= 0)])
    froze = frozen_so_far[np.searchsorted(times, end, "right")] > frozen_so_far[np.searchsorted(times, issued, "right")]
    warned = np.array([forecast.p_freeze[FREEZE_LEAD_H - 1] >= 0.5 for forecast in forecasts])
    judged = (before > 0) & (end <= times[-1]) & ~np.isnan(_nearest(times, surface, end))
    outcomes = (warned & froze, ~warned & froze, warned & ~froze)
    return leads, FreezeRecord(*(int((outcome & judged).sum()) for outcome in outcomes)) if judged.any() else None


def station_detail(console: Console, group: Group, station: str) -> StationDetail:
    view = stations(console, group, station).get(station)
    if view is None:
        raise NotFoundError("There is no such station.")
    routes = [name for name, members in group.settings.routes.items() if station in members]
    forecast = current_forecasts(console, group, station).get(station)
    detail = StationDetail(view, routes, forecast if shows_forecast(view.status) else None)
    week = (group.name, station, group.now - RECORD_DAYS * DAY_S, group.now + 1)
    try:
        readings = Readings.concat(list(console.series.readings(*week)))
        forecasts = list(console.series.forecasts(*week))
    except StoreUnavailableError as error:
        detail.store_problem = str(error)
        return detail
    detail.readings = _observations(readings[readings.time >= group.now - DAY_S])
    detail.forecast_6h_earlier = [
        (moment(due), past.surface_temp[EARLIER_H - 1])
        for past in forecasts
        if group.now - DAY_S <= (due := past.issued.timestamp() + EARLIER_H * HOUR_S) <= group.now
    ]
    detail.leads, detail.freezing = track_record(forecasts, readings)
    return detail
