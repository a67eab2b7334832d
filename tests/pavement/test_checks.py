import numpy as np
import pytest

from roadwatch.models.pavement import network
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.events import Forecast, StationStatus
from roadwatch.telemetry.lists import Station
from roadwatch.telemetry.readings import Readings
from tests.pavement.roads import (
    EVENING,
    HOUR,
    alerts,
    flags,
    hours_in,
    monitor_for,
    of_type,
    road,
    together,
    watch,
)


def test_a_healthy_station_gets_no_flag_and_no_alert():
    out = watch(road(12, (9.0, 5.0)))
    assert not flags(out).any()
    assert not alerts(out, "sensor_fault") + alerts(out, "device_silent")


@pytest.mark.parametrize(
    ("broken", "flag"),
    [
        ({"surface": (-40.0, -41.0), "air_temp": (5.0, 4.0), "dew_point": (1.0, 0.0)}, "surface_temp:range"),
        ({"surface": 4.2}, "surface_temp:stuck"),
        ({"surface": (9.0, 5.0), "air_temp": (9.0, 5.0)}, "surface_temp:copies_air"),
        ({"surface": (9.0, 5.0), "dew_point": (15.0, 12.0)}, "dew_point:above_air"),
    ],
)
def test_a_fault_is_flagged_and_raised_once_and_the_raw_value_is_kept(broken, flag):
    readings = road(10, **broken)
    out = watch(readings)
    sensor, check = flag.split(":")
    assert flags(out)[-1] == flag
    np.testing.assert_array_equal(Readings.concat(out.readings).column(sensor), readings.column(sensor))
    (alert,) = alerts(out, "sensor_fault")
    assert (alert.detail, alert.evidence["check"]) == (sensor, check)


def test_one_spike_is_flagged_and_reaches_neither_a_forecast_nor_an_alert():
    readings = road(4, (9.0, 8.0), surface_state="wet")
    readings.columns["surface_temp"][8] = -6
    out = watch(readings)
    assert {row: flag for row, flag in enumerate(flags(out)) if flag} == {8: "surface_temp:step"}
    assert min(forecast.surface_temp[0] for forecast in of_type(out, Forecast)) > 6
    assert not alerts(out, "sensor_fault") + alerts(out, "icing")


def test_melting_snow_may_hold_a_sensor_at_zero_all_night():
    assert not flags(watch(road(12, 0.0))).any()


def test_a_station_far_from_its_neighbours_is_flagged_and_they_are_not():
    others = [road(3, (3.0 + n / 2, 2.0), f"n{n}", lat=55 + n / 20) for n in range(1, 5)]
    readings = together(road(3, (17.0, 16.0), air_temp=(3.0, 2.0), dew_point=(0.0, -1.0)), *others)
    out = watch(readings)
    assert set(readings.device[flags(out) == "surface_temp:neighbours"]) == {"a"}
    assert [alert.device for alert in alerts(out, "sensor_fault")] == ["a"]


def test_seattles_two_copying_stations_are_found(shared_data, maps):
    readings, _ = read_recording([shared_data / "formats/seattle_rwis.csv.gz"], load_map(maps / "formats/seattle.toml"))
    differs = np.abs(readings.column("surface_temp") - readings.column("air_temp")) > 0
    copying = set(readings.device) - set(readings.device[differs])
    found = {a.device for a in alerts(watch(readings), "sensor_fault") if a.evidence["check"] == "copies_air"}
    assert len(copying) == 2
    assert found == copying


def test_a_broken_surface_sensor_is_estimated_and_never_shown_as_safe():
    out = watch(road(10, 8.2))
    status, forecast = of_type(out, StationStatus)[-1], of_type(out, Forecast)[-1]
    assert (status.outlook, status.estimated, status.reason) == ("unknown", True, "the surface temperature is stuck")
    assert forecast.estimated
    assert forecast.high[0] - forecast.low[0] > 3


def test_a_sensor_that_drops_out_is_raised_and_clears_when_it_is_back():
    out = watch(road(14, lambda h: np.where((h > 1) & (h < 5), np.nan, 9 - h / 5), air_temp=(9.5, 6.0)))
    opened, closed = (alert for alert in alerts(out, "sensor_fault") if alert.detail == "surface_temp")
    assert opened.evidence["check"] == "missing"
    assert (closed.id, closed.revision, hours_in(closed.end) > 5) == (opened.id, 1, True)


def test_a_silent_station_is_unknown_until_it_reports_again():
    out = watch(together(road(1, (9.0, 8.8)), road(1, (8.0, 7.8), start=EVENING + 5 * HOUR)))
    opened, closed = alerts(out, "device_silent")
    assert (hours_in(opened.start), hours_in(closed.end)) == (2.75, 5)
    outlooks = {hours_in(status.time): status.outlook for status in of_type(out, StationStatus)}
    assert [outlooks[hour] for hour in (1, 2.5, 4, 5)] == ["clear", "unknown", "unknown", "clear"]
    assert not [forecast for forecast in of_type(out, Forecast) if 2.25 < hours_in(forecast.issued) < 5]


def test_a_listed_station_that_never_reported_is_unknown():
    out = watch(road(0, 5.0), monitor_for({"b": Station("Bridge", 55, 24)}))
    assert [(s.name, s.outlook) for s in of_type(out, StationStatus)] == [("a", "clear"), ("Bridge", "unknown")]


def test_stations_beyond_the_limit_are_stored_and_marked(monkeypatch):
    monkeypatch.setattr(network, "MAX_STATIONS", 2)
    out = watch(together(*(road(0, 5.0, name) for name in "abc")))
    assert flags(out).tolist() == [None, None, "station:over_limit"]
    assert {forecast.station for forecast in of_type(out, Forecast)} == {"a", "b"}
