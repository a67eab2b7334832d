"""A running monitor takes new settings by being restored into a new one."""

import numpy as np
import pytest

from roadwatch.store.packing import pack, typed, unpack
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.stream.stations.monitor import StationMonitorState
from roadwatch.telemetry.events import Alert, Forecast, Hazard, StationStatus
from roadwatch.telemetry.lists import Station
from tests.pavement.roads import EVENING, HOUR, alerts, flags, monitor_for, of_type, restarted, road, together, watch

UNPLACED = {"lat": None, "lon": None}
BRIDGE = {"a": Station("A1: the bridge", 55.0, 24.0)}
NEARBY = {f"n{n}": Station(f"Nearby {n}", 55 + n / 20, 24.0) for n in range(1, 5)}
NEXT_STEP = EVENING + 1.25 * HOUR + 61


def icy_monitor(stations, **place):
    """After an hour of ice, with the alert that it opened."""
    monitor = monitor_for(stations)
    (alert,) = alerts(watch(road(1, (-3.0, -3.2), surface_state="wet", **(place or UNPLACED)), monitor), "icing")
    return monitor, alert


def advanced(monitor, until):
    out = Outputs()
    monitor.advance(until, out)
    return out


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        (BRIDGE, {"a": Station("Viaduct", 55.0, 24.0)}, ("Viaduct", 55, 24)),
        (BRIDGE, {"a": Station("A1: the bridge", 56.0, 22.0)}, ("A1: the bridge", 56, 22)),
        ({}, BRIDGE, ("A1: the bridge", 55, 24)),
        (BRIDGE, {}, ("a", None, None)),
    ],
    ids=["renamed", "moved", "added", "removed"],
)
def test_a_new_station_list_shows_at_the_next_step_and_alerts_keep_their_ids(before, after, shown):
    monitor, opened = icy_monitor(before)
    monitor = restarted(restarted(monitor, after), after)
    out = advanced(monitor, NEXT_STEP)
    (status,), (revised,) = of_type(out, StationStatus), of_type(out, Alert)
    assert (status.name, status.lat, status.lon) == shown
    assert [(hazard.name, hazard.lat, hazard.lon) for hazard in of_type(out, Hazard)] == ([shown] if after else [])
    assert (revised.id, revised.revision, revised.end, revised.lat, revised.lon) == (opened.id, 1, None, *shown[1:])
    text = "the road is wet and at or below freezing. At 16:00 UTC on 13 Jan the surface was -3.0 °C."
    assert revised.message == f"{shown[0]}: {text}"
    unseen, closed = alerts(advanced(monitor, EVENING + 12 * HOUR), "icing")
    assert unseen.message == f"{shown[0]}: ice may remain (wet road until 17:00 UTC on 13 Jan)."
    assert (closed.id, closed.revision) == (opened.id, 3)
    assert closed.message.endswith("Earlier: ice might remain (wet road until 17:00 UTC on 13 Jan).")


def test_a_silent_stations_alert_is_renamed_too():
    monitor, _ = icy_monitor(BRIDGE)
    (opened,) = alerts(advanced(monitor, EVENING + 3 * HOUR), "device_silent")
    out = advanced(restarted(monitor, {"a": Station("Viaduct", 56.0, 22.0)}), EVENING + 3.25 * HOUR)
    (revised,) = alerts(out, "device_silent")
    assert (revised.id, revised.message[:19], revised.lat) == (opened.id, "Viaduct: no reading", 56)


def test_coordinates_in_the_readings_come_before_the_lists():
    monitor, _ = icy_monitor(BRIDGE, lat=55.0, lon=24.0)
    out = advanced(restarted(monitor, {"a": Station("A1: the bridge", 56.0, 22.0)}), NEXT_STEP)
    assert [(status.lat, status.lon) for status in of_type(out, StationStatus)] == [(55, 24)]
    assert not of_type(out, Alert)


def test_a_listed_station_that_never_reported_comes_and_goes_with_the_list():
    monitor, _ = icy_monitor({**BRIDGE, "b": Station("Pass", 55.0, 25.0)})
    out = advanced(restarted(monitor, {**BRIDGE, "c": Station("Hollow", 55.0, 26.0)}), NEXT_STEP)
    assert [status.station for status in of_type(out, StationStatus)] == ["a", "c"]


@pytest.mark.parametrize("wrong", [{}, {**NEARBY, "a": Station("a", 40.0, -100.0)}])
def test_forecasts_use_the_new_places_and_neighbours_even_for_readings_that_came_before(wrong):
    readings = together(*(road(0, 5.0 + n, name, **UNPLACED) for n, name in enumerate(["a", *NEARBY])))
    right, monitor = {**NEARBY, **BRIDGE}, monitor_for(wrong)
    monitor.process(Arrivals.on_time(readings), Outputs())
    corrected, uncorrected = (advanced(restarted(monitor, listed), EVENING + 61) for listed in (right, wrong))
    expected = of_type(watch(readings, monitor_for(right)), Forecast)
    assert of_type(corrected, Forecast) == expected != of_type(uncorrected, Forecast)


def test_a_station_moved_away_from_the_neighbours_that_it_disagreed_with_is_trusted_again():
    warm = road(4, (17.0, 16.0), **UNPLACED)
    readings = together(warm, *(road(4, (3.0 + n / 2, 2.0), name, **UNPLACED) for n, name in enumerate(NEARBY)))
    early, monitor = readings.time <= EVENING + 2 * HOUR, monitor_for({**NEARBY, **BRIDGE})
    assert flags(watch(readings[early], monitor)).any()
    out = watch(readings[~early], restarted(monitor, {**NEARBY, "a": Station("South", 40.0, 24.0)}))
    assert not flags(out).any()
    assert next(status for status in of_type(out, StationStatus) if status.station == "a").outlook == "clear"


def test_new_thresholds_and_units_apply_from_the_next_step():
    monitor, opened = icy_monitor(BRIDGE)
    monitor = restarted(monitor, BRIDGE, temperature_unit="F", pavement={"silent_minutes": 15, "grace_seconds": 0})
    assert alerts(advanced(monitor, EVENING + 1.5 * HOUR + 1), "device_silent")
    thaw = road(2, lambda h: np.round(5 + h, 1), start=EVENING + 2 * HOUR, surface_state="dry", **UNPLACED)
    eased = alerts(watch(thaw, monitor), "icing")[0]
    assert (eased.id, eased.message[-3:]) == (opened.id, "°F.")


def test_a_snapshot_without_its_station_list_revises_no_alert():
    saved = unpack(pack(icy_monitor(BRIDGE)[0].snapshot()))
    del saved["alert_labels"]
    monitor = monitor_for(BRIDGE)
    monitor.restore(typed(saved, StationMonitorState))
    assert not of_type(advanced(monitor, NEXT_STEP), Alert)
