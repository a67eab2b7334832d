"""A station with several pavement sensors. The data is simulated."""

from itertools import permutations

import numpy as np
import pytest

from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.telemetry.events import Forecast, Hazard, StationStatus
from roadwatch.telemetry.readings import Readings
from roadwatch.trainer.pavement.cases import gather
from tests.pavement.roads import EVENING, HOUR, alerts, flags, of_type, outlooks, road, together, watch

NO_WEATHER = {"air_temp": None, "dew_point": None, "lat": None, "lon": None}


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_station_has_its_worst_sensors_outlook_one_alert_and_one_forecast(order):
    rows = [
        road(1, None, air_temp=(2.0, 1.8)),
        road(1, (6.0, 5.8), sensor="lane", surface_state="wet", grip=0.7, **NO_WEATHER),
        road(1, (-1.0, -1.2), sensor="deck", surface_state="ice", grip=0.3, freezing_point=-0.5, **NO_WEATHER),
    ]
    out = watch(together(*(rows[index] for index in order)))
    status, (alert,) = of_type(out, StationStatus)[-1], alerts(out, "icing")
    assert [(s.sensor, s.outlook, s.surface_temp) for s in status.sensors] == [
        ("deck", "icing", -1.2),
        ("lane", "clear", 5.8),
    ]
    assert (status.outlook, status.air_temp, status.grip, status.freezing_point) == ("icing", 1.8, 0.3, -0.5)
    assert (alert.device, alert.severity, alert.evidence["pavement_sensor"]) == ("a", "critical", "deck")
    forecasts = of_type(out, Forecast)
    assert len(forecasts) == len({forecast.issued for forecast in forecasts})
    assert all(forecast.surface_temp[0] < 1 for forecast in forecasts)
    assert len(of_type(out, Hazard)) == len(of_type(out, StationStatus)) == 5
    assert not flags(out).any()


@pytest.mark.parametrize("broken", ["1", "2"])
@pytest.mark.parametrize("hours", [10, 1], ids=["stuck", "gone"])
def test_each_sensor_is_checked_alone_and_a_broken_one_is_not_safe(broken, hours):
    air = {"air_temp": lambda h: (9.5 - h / 5).round(2), "dew_point": lambda h: (2 - h / 5).round(2)}
    lanes = (road(*((hours, 8.2) if lane == broken else (10, (9.0, 7.0))), sensor=lane, **air) for lane in "12")
    out = watch(together(*lanes))
    (fault,) = alerts(out, "sensor_fault")
    assert (fault.detail, fault.evidence["pavement_sensor"]) == (f"surface_temp {broken}", broken)
    assert [sensor.outlook for sensor in of_type(out, StationStatus)[-1].sensors] == ["unknown", "clear"]
    assert not of_type(out, Forecast)[-1].estimated
    assert not alerts(out, "device_silent")


def test_the_alert_stays_while_any_sensor_is_icy():
    first = road(6, (-1.0, 7.0), sensor="1", surface_state="wet")
    second = road(6, (1.0, -2.0), sensor="2", surface_state="wet", **NO_WEATHER)
    revisions = alerts(watch(together(first, second)), "icing")
    assert len({alert.id for alert in revisions}) == 1
    assert (revisions[-1].severity, revisions[-1].message[:12], revisions[-1].end) == ("critical", "a, sensor 2:", None)


def test_a_station_that_begins_to_name_its_sensors_does_not_miss_the_unnamed_one():
    later = (road(4, (9.0, 8.0), sensor=lane, start=EVENING + 1.25 * HOUR) for lane in "12")
    out = watch(together(road(1, (9.2, 9.0)), *later))
    assert set(outlooks(out).values()) == {"clear"}
    assert not alerts(out, "sensor_fault")


def test_a_sensor_with_no_thermometer_takes_its_stations_surface():
    out = watch(
        together(road(1, (-3.0, -3.2), sensor="1"), road(1, None, sensor="laser", surface_state="wet", **NO_WEATHER))
    )
    assert outlooks(out)[1] == "icing"


def test_training_takes_a_case_from_each_sensor():
    readings = Network(2, start=DUSK - 30 * HOUR).observe(DUSK)
    lanes = (
        readings.with_columns({"sensor": np.full(len(readings), lane, object), "surface_temp": surface})
        for lane, surface in (("1", readings.column("surface_temp")), ("2", readings.column("surface_temp") - 1))
    )
    one, two = gather(readings)[0], gather(Readings.concat(list(lanes)).in_time_order())[0]
    assert len(two) == pytest.approx(2 * len(one), rel=0.1)
    assert np.nanmean(np.abs(two.change[0])) == pytest.approx(np.nanmean(np.abs(one.change[0])), rel=0.1)


def test_mistyped_sensor_names_are_limited_and_soon_forgotten():
    lane = road(26, lambda h: (9 + np.sin(h)).round(1), minutes=60, sensor="1")
    out = watch(
        together(
            lane,
            *(road(0, 9.0, sensor=f"junk {n}") for n in range(16)),
            road(0, 9.0, sensor="2", start=EVENING + 26 * HOUR),
        )
    )
    assert (flags(out) == "station:over_limit").sum() == 1
    assert set(outlooks(out, after=2).values()) == {"clear"}
    assert {sensor.sensor for sensor in of_type(out, StationStatus)[-1].sensors} == {"1", "2"}
    assert not alerts(out, "sensor_fault")
