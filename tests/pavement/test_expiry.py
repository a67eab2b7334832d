"""Junk stations and those that have gone. The data is simulated."""

import numpy as np

from roadwatch.models.pavement import network
from roadwatch.stream.monitor import Arrivals, Outputs
from roadwatch.telemetry.events import Alert, DeviceRemoved, Forecast, Hazard, StationStatus, last_revisions
from roadwatch.telemetry.lists import Station
from tests.pavement.roads import (
    DAY,
    EVENING,
    HOUR,
    flags,
    monitor_for,
    of_type,
    outlooks,
    restarted,
    road,
    together,
    watch,
)


def junk(count, prefix="junk", start=EVENING):
    return [road(0, 5.0, f"{prefix}-{n}", start=start) for n in range(count)]


def removed(out):
    return {event.device for event in of_type(out, DeviceRemoved)}


def test_junk_expires_in_a_day_with_its_alerts_and_others_go_on_unchanged():
    real = road(30, lambda h: (3 + np.sin(h)).round(1), minutes=60, lat=60.0)
    out = watch(together(*junk(3), real))
    assert removed(out) == {"junk-0", "junk-1", "junk-2"}
    assert all(alert.end for alert in last_revisions(of_type(out, Alert)) if alert.device != "a")
    assert [status.station for status in of_type(out, StationStatus)[-2:]] == ["a", "a"]
    last, alone = (of_type(o, Forecast)[-1] for o in (out, watch(real)))
    np.testing.assert_allclose(last.surface_temp, alone.surface_temp, atol=0.3)


def test_a_station_that_is_long_gone_expires_unless_it_is_listed_or_on_a_route(monkeypatch):
    monkeypatch.setattr("roadwatch.stream.stations.expiry.ESTABLISHED_LASTS_S", 2 * DAY)
    readings = together(*(road(2, (9.0, 8.0), name) for name in ("a", "listed", "routed")))
    monitor = monitor_for({"listed": Station("Bridge", 55, 24)}, routes={"north": ["routed"]})
    assert not removed(watch(readings, monitor, until=EVENING + 1.9 * DAY))
    monitor.advance(EVENING + 3 * DAY, out := Outputs())
    assert removed(out) == {"a"}


def test_a_flood_of_junk_neither_shuts_out_a_real_station_nor_drives_one_out(monkeypatch):
    monkeypatch.setattr(network, "MAX_STATIONS", 10)
    start = EVENING + 2 * HOUR
    flood = [row for step in range(8) for row in junk(12, f"junk{step}", start + 900 * step)]
    late_comers = (road(1.5, (-3.0, -4.0), name, start=start + 901, surface_state="ice") for name in ("new", "listed"))
    readings = together(road(1.5, (9.0, 8.0)), *flood, *late_comers)
    out = watch(readings, monitor_for({"listed": Station("Bridge", 55, 24)}))
    assert [outlooks(out, name)[hour] for name, hour in (("listed", 2.5), ("new", 2.75), ("new", 3.75))] == [
        "icing"
    ] * 3
    assert flags(out)[readings.device == "new"].tolist()[:2] == ["station:over_limit", None]
    assert not removed(out) & {"a", "new", "listed"}
    assert sum(status.time == out.events[-1].time for status in of_type(out, StationStatus)) == 10


def test_a_forgotten_station_ends_its_alerts_and_hazard_and_leaves_the_rest_alone():
    icy = [road(1, (-3.0, -3.2), "gone", sensor=lane, surface_state="ice", lat=40.0) for lane in "12"]
    other, monitor = road(3, (9.0, 8.0)), monitor_for()
    watch(together(*icy, other[:5]), monitor)
    waiting = together(road(0, 1.0, "unseen", start=EVENING + 1.1 * HOUR, lat=30.0), other[5:6])
    monitor.process(Arrivals.on_time(waiting), Outputs())
    monitor.forget(["gone", "unseen", "never heard of"], out := Outputs())
    (alert,), (hazard,) = of_type(out, Alert), of_type(out, Hazard)
    assert (alert.device, bool(alert.end), hazard.expires) == ("gone", True, hazard.issued)
    later = of_type(watch(other[6:], restarted(monitor)), StationStatus)
    expected = of_type(watch(other), StationStatus)[5:]
    assert [(s.station, s.surface_temp, s.outlook) for s in later] == [
        (s.station, s.surface_temp, s.outlook) for s in expected
    ]


def test_a_network_that_has_forgotten_every_station_goes_on():
    monitor = monitor_for()
    watch(road(1, (9.0, 8.0)), monitor)
    monitor.forget(["a"], Outputs())
    assert outlooks(watch(road(0, 5.0, start=EVENING + 3 * HOUR), restarted(monitor))) == {3: "clear"}


def test_a_leap_of_years_costs_under_a_hundred_steps():
    assert len(outlooks(watch(road(1, (9.0, 8.0)), until=EVENING + 3650 * DAY))) < 100
