import numpy as np
import pytest
from pydantic import ValidationError

from roadwatch.models.pavement.routes import route_outlook
from roadwatch.models.pavement.settings import PavementSettings
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, DeviceRemoved, Forecast, StationStatus, WeatherForecast, moment
from tests.pavement.roads import (
    EVENING,
    HOUR,
    SAFE,
    alerts,
    monitor_for,
    of_type,
    outlooks,
    restarted,
    road,
    together,
    watch,
)

BRIDGE = {"name": "Old bridge", "lat": 55.05, "lon": 24.0}


def places(**by_id):
    return {"pavement": {"places": {id: BRIDGE | changes for id, changes in by_id.items()}}}


def pair(hours, surface, start=EVENING, **fields):
    return together(*(road(hours, surface, id, start=start, lat=lat, **fields) for id, lat in (("a", 55), ("b", 55.1))))


def last(out, kind, id):
    return [event for event in of_type(out, kind) if event.station == id][-1]


def of_place(out, id="bridge"):
    return [alert for alert in of_type(out, Alert) if alert.device == id]


def test_a_place_lies_between_its_stations_with_a_wider_interval_and_its_offset():
    readings = together(road(2, (12.0, 11.0), "a"), road(2, (10.0, 9.0), "b", lat=55.1))
    out = watch(readings, monitor_for(**places(bridge={}, deck={"offset": -1.5})))
    a, b, bridge, deck = (last(out, Forecast, id) for id in ("a", "b", "bridge", "deck"))
    assert bridge.estimated and bridge.is_hourly and bridge.night and len(bridge.p_ice) == len(bridge.mechanism) == 24
    np.testing.assert_allclose(bridge.surface_temp, np.add(a.surface_temp, b.surface_temp) / 2, atol=0.02)
    np.testing.assert_allclose(deck.surface_temp, np.subtract(bridge.surface_temp, 1.5), atol=0.02)
    assert all((np.subtract(bridge.high, bridge.low) > np.subtract(own.high, own.low)).all() for own in (a, b))
    status = last(out, StationStatus, "bridge")
    assert (status.name, status.lat, status.surface_temp, status.estimated) == ("Old bridge", 55.05, 10, True)
    assert outlooks(out, "a")[2] in SAFE and set(outlooks(out, "bridge").values()) == {"unknown"} and not of_place(out)


def test_a_cold_bridge_is_warned_of_before_its_road_and_decides_its_route():
    monitor = monitor_for(**places(bridge={"offset": -7}))
    out = watch(pair(2, (6.5, 6.0), surface_state="wet"), monitor)
    (alert,) = alerts(out, "icing")
    assert (alert.device, alert.severity, alert.lat) == ("bridge", "warning", 55.05)
    assert alert.message.startswith("Old bridge: ") and "an estimated -0.5 °C" in alert.message
    statuses = {status.station: status for status in of_type(out, StationStatus)}
    assert route_outlook(["a", "bridge"], statuses) == ("icing_expected", statuses["bridge"])
    thaw = watch(pair(9, lambda hours: np.minimum(6.1 + 3 * hours, 16 + hours / 5), EVENING + 2.25 * HOUR), monitor)
    *_, receded, ended = of_place(thaw)
    assert receded.evidence["receded"] and ended.end and ended.id == alert.id


def test_forecast_snow_at_the_place_alone_warns():
    monitor, out = monitor_for(**places(bridge={}, other={})), Outputs()
    snow = {"air_temp": [-5] * 9, "cloud_cover": [], "precipitation": [1] * 9, "precipitation_type": ["snow"] * 9}
    times = [EVENING + HOUR * hour for hour in range(9)]
    monitor.inform(
        WeatherForecast(group="", station="bridge", issued=moment(EVENING), time=times, **snow), EVENING, out
    )
    out = watch(pair(1, (-5.0, -5.2), surface_state="dry", dew_point=(-15.0, -15.5)), monitor)
    bridge, other = last(out, Forecast, "bridge"), last(out, Forecast, "other")
    assert bridge.p_ice[2] > 0.6 > other.p_ice[2] and bridge.snow_mm[2] > 0 and not other.snow_mm
    assert of_place(out)[0].evidence["mechanism"] == "snow"


def test_with_no_station_near_a_place_is_unknown_and_never_silent():
    settings = places(bridge={}, far={"lat": 56})
    out = watch(pair(1, (-2.0, -2.3), surface_state="wet"), monitor_for(**settings), until=EVENING + 12 * HOUR)
    assert set(outlooks(out, "far").values()) == {"unknown"} and "far" not in {
        f.station for f in of_type(out, Forecast)
    }
    for status in (last(out, StationStatus, id) for id in ("bridge", "far")):
        assert (status.outlook, status.p_icing) == ("unknown", None) and "no station within 50 km" in status.reason
    assert {alert.kind for alert in of_place(out)} == {"icing"} and "ice may remain" in of_place(out)[-1].message


def test_a_place_outlasts_the_last_station():
    monitor = monitor_for(**places(bridge={}))
    watch(pair(1, (5.0, 4.0)), monitor)
    monitor.forget(["a", "b"], out := Outputs())
    monitor.advance(EVENING + 2 * HOUR, out)
    assert "no station" in last(out, StationStatus, "bridge").reason


def test_batches_and_restarts_change_nothing_and_places_change_no_station():
    readings, settings = pair(5, (3.0, -2.0), surface_state="wet"), places(bridge={"offset": -1})
    whole, monitor, out = watch(readings, monitor_for(**settings)), monitor_for(**settings), Outputs()
    for start in range(0, len(readings), 7):
        monitor.process(Arrivals.on_time(readings[start : start + 7]), out)
        monitor = restarted(monitor, **settings)
    monitor.advance(readings.time[-1] + 61, out)
    assert of_place(whole) and out.events == whole.events
    others = [event for event in whole.events if getattr(event, "station", getattr(event, "device", "")) != "bridge"]
    assert others == watch(readings).events


def test_changed_places_take_effect_at_the_next_step():
    monitor = monitor_for(**places(bridge={}, gone={}, built={}))
    watch(pair(1, (-2.0, -2.3), surface_state="wet"), monitor)
    monitor = restarted(monitor, **places(bridge={"name": "New bridge", "lat": 55.06}, new={}, built={}))
    readings = together(*(road(0.2, (-2.4, -2.5), id, start=EVENING + 1.25 * HOUR) for id in ("a", "built")))
    out = watch(readings, monitor)
    assert [event.device for event in of_type(out, DeviceRemoved)] == ["gone"] and of_place(out, "gone")[0].end
    moved = of_place(out)[0]
    assert (moved.lat, moved.end) == (55.06, None) and moved.message.startswith("New bridge")
    assert last(out, Forecast, "new").estimated
    (built,) = [status for status in of_type(out, StationStatus) if status.station == "built"]
    assert not built.estimated and of_place(out, "built")[-1].end


@pytest.mark.parametrize("bad", [{"a/b": BRIDGE}, {"a": BRIDGE | {"lat": 91}}, {"a": BRIDGE | {"offset": "nan"}}])
def test_a_bad_place_is_refused(bad):
    with pytest.raises(ValidationError):
        PavementSettings(places=bad)
