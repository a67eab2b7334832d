"""A wrong or stuck speed accuses nobody and clears nobody. The journeys are simulated, apart from Curitiba's."""

import numpy as np
import pytest

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import LAT, START, changed, seconds, watch
from tests.driving.journeys import GPS, between, journey
from tests.driving.motion_checks import OFF, POSITIONS, RATES, SLOW_RATES, about, faults, frozen, scaled, seen_in


@RATES
@pytest.mark.parametrize("zeros", [True, False])
def test_positions_show_the_speeding_of_a_device_with_no_speed(every, zeros):
    def seen_at(speed):
        readings = journey((1200, speed), every=every, sensors=POSITIONS, noise=3)
        return seen_in(changed(readings, slice(None), speed=0) if zeros else readings)

    fast = seen_at(110)
    assert fast.kinds == ["speeding"] and fast.km == about(36.6, every, 110) and set(fast.measured) == {"speeding"}
    assert fast.alerts[0].evidence["peak"] == pytest.approx(110, rel=0.08)
    assert fast.alerts[0].evidence["agreed_by"] == ["positions"]
    assert seen_at(78).kinds == []


@RATES
@pytest.mark.parametrize("field", ["speed", "wheel_speed"])
@pytest.mark.parametrize(("unit", "factor"), [("mph", 1.609), ("knots", 1.852), ("m/s", 3.6)])
def test_a_wrong_unit_is_named_and_neither_accuses_nor_clears(every, field, unit, factor):
    sensors = (*POSITIONS, "heading", field)
    high = seen_in(scaled(journey((600, 60), every=every, sensors=sensors), field, factor))
    assert high.kinds == ["sensor_fault"] and faults(high) == [(field, "unit")]
    assert f"sent in km/h and read as {unit}" in high.alerts[0].message and high.alerts[0].driver is None
    assert high.km == about(10, every) and sum(high.measured.values()) < 1.5 and high.trips[0].max_speed < 70

    low = seen_in(scaled(journey((900, 110), every=every, sensors=sensors), field, 1 / factor))
    assert sorted(low.kinds) == ["sensor_fault", "speeding"] and low.km == about(27.5, every, 110)
    assert any(f"sent in {unit} and read as km/h" in alert.message for alert in low.alerts)


@SLOW_RATES
@pytest.mark.parametrize("field", ["speed", "wheel_speed"])
def test_the_other_speed_stands_in_for_a_wrong_one(every, field):
    readings = journey((600, 60), (600, 95), every=every, sensors=(*GPS, "wheel_speed"))
    seen = seen_in(scaled(readings, field, 1.609))
    assert seen.kinds == ["sensor_fault", "speeding"] and faults(seen) == [(field, "unit")]
    assert seen.alerts[1].evidence["peak"] == pytest.approx(96, abs=2)
    assert field.replace("speed", "gps_speed", field == "speed") not in seen.alerts[1].evidence["agreed_by"]


def test_a_fault_ends_when_the_speed_is_right_again():
    readings = journey((1200, 60), every=10)
    seen = seen_in(changed(readings, slice(60), speed=readings.column("speed")[:60] * 1.852))
    assert [(alert.revision, alert.evidence["cause"]) for alert in seen.revisions] == [(0, "unit"), (1, "unit")]
    assert seconds(seen.alerts[0].end) == pytest.approx(600, abs=20) and seen.measured["speeding"] > 7


@pytest.mark.parametrize("every", [1, 5, 30, 60])
@pytest.mark.parametrize("wrong", [100, 170])
@pytest.mark.parametrize("count", [2, 3, 15])
def test_speeds_that_the_positions_belie_accuse_nobody(every, wrong, count):
    readings = journey((1800, 60), every=every)
    seen = seen_in(changed(readings, slice(600 // every, 600 // every + count), speed=wrong))
    assert set(seen.kinds) <= ({"sensor_fault"} if count * every > 60 and count > 3 else set())
    assert seen.km == about(30, every)


@pytest.mark.parametrize("every", [10, 30, 60])
@pytest.mark.parametrize(("winding", "sensors"), [(30, GPS), (60, GPS), (75, GPS), (30, GPS[:3]), (60, GPS[:3])])
def test_a_winding_road_does_not_clear_a_driver_or_fault_the_speed(every, winding, sensors):
    seen = watch(journey((1800, 70), every=every, winding=winding, sensors=sensors), speed_limit=50)
    assert seen.kinds == ["speeding"] and seen.alerts[0].evidence["peak"] == pytest.approx(70, abs=2)


@RATES
@pytest.mark.parametrize("field", ["speed", "wheel_speed"])
@pytest.mark.parametrize("position", [{}, {"lat": LAT, "lon": 25.0}], ids=len)
@pytest.mark.parametrize(("speed", "rpm"), [(65, 4163), (130, 5000)])
def test_a_stuck_adapter_is_a_fault_and_no_trip(every, field, position, speed, rpm):
    seen = seen_in(Readings.of(START + np.arange(0, 600, every), "van", rpm=rpm, **{field: speed}, **position))
    assert (seen.kinds, seen.trips, faults(seen)) == (["sensor_fault"], [], [(field, "stuck")])
    assert "adapter" in seen.alerts[0].message


@SLOW_RATES
@pytest.mark.parametrize("sensors", [(*GPS, "wheel_speed", "rpm"), ("wheel_speed", "rpm")], ids=len)
def test_an_adapter_that_sticks_in_mid_drive_adds_nothing(every, sensors):
    readings = journey((300, 70), (300, 40), (600, 0, OFF), every=every, sensors=sensors)
    seen = seen_in(frozen(readings, 290, np.inf, "wheel_speed", "rpm"))
    assert seen.kinds == ["sensor_fault"] and faults(seen) == [("wheel_speed", "stuck")]
    assert seen.km == about(9.2 if "lat" in sensors else 5.7, every)


@SLOW_RATES
@pytest.mark.parametrize("start", [0, 300])
def test_an_adapter_that_gives_only_zeros_clears_nobody(every, start):
    readings = journey((900, 100), every=every, sensors=(*GPS, "wheel_speed", "rpm", "ignition"))
    seen = seen_in(changed(readings, between(readings, start), wheel_speed=0, rpm=0))
    assert set(seen.kinds) == {"sensor_fault", "speeding"} and faults(seen) == [("wheel_speed", "stuck")]
    assert seen.km == about(25, every, 100)


@SLOW_RATES
@pytest.mark.parametrize("sensors", [("wheel_speed",), ("wheel_speed", "rpm"), (*GPS, "wheel_speed")], ids=len)
def test_cruise_control_is_not_a_stuck_adapter(every, sensors):
    readings = journey((1800, 100), every=every, sensors=sensors, noise=0)
    seen = seen_in(changed(readings, slice(None), rpm=2500) if "lat" in sensors else readings)
    assert seen.kinds == ["speeding"] and seen.km == about(50.5, every, 100)


def test_speeding_names_the_sensors_that_agree_and_takes_the_lower_of_two():
    readings = journey((120, 100), sensors=(*GPS, "wheel_speed", "rpm"))
    (alert,) = seen_in(readings).alerts
    assert alert.evidence["agreed_by"] == ["positions", "gps_speed", "wheel_speed", "engine"]
    assert seen_in(scaled(journey((300, 78), sensors=(*GPS, "wheel_speed")), "wheel_speed", 1.1)).kinds == []


def test_a_speed_that_is_copied_from_the_wheels_is_no_second_witness():
    readings = journey((120, 100), sensors=("wheel_speed",))
    (alert,) = seen_in(readings.with_columns({"speed": readings.column("wheel_speed")})).alerts
    assert alert.evidence["agreed_by"] == ["wheel_speed"]


@pytest.mark.parametrize("every", [2, 10, 30, 60])
@pytest.mark.parametrize("factor", [1, 1.609, 1 / 1.609])
def test_stop_and_go_traffic_neither_hides_a_wrong_unit_nor_passes_for_one(every, factor):
    random = np.random.default_rng(every)
    blocks = [((random.uniform(30, 120), random.uniform(30, 60)), (random.uniform(15, 50), 0)) for _ in range(60)]
    readings = journey(*(stage for block in blocks for stage in block), every=every)
    assert set(faults(seen_in(scaled(readings, "speed", factor)))) == ({("speed", "unit")} if factor != 1 else set())


@pytest.mark.parametrize("every", [1, 10, 30, 60])
def test_real_town_driving_raises_a_fault_only_in_a_wrong_unit(shared_data, maps, every):
    readings, _ = read_recording([shared_data / "curitiba"], load_map(maps / "curitiba.toml"))
    readings = readings[readings.time % every == 0]
    seen = watch(readings)
    assert (faults(seen), len(seen.trips)) == ([], 6) and 66 < seen.km < 73
    for factor in (1.609, 1 / 1.609):
        assert ("speed", "unit") in faults(watch(scaled(readings, "speed", factor)))


@SLOW_RATES
@pytest.mark.parametrize("field", ["speed", "wheel_speed"])
def test_two_speeds_that_disagree_with_no_positions_accuse_nobody_and_clear_nobody(every, field):
    seen = seen_in(scaled(journey((900, 60), every=every, sensors=("speed", "wheel_speed")), field, 1.609))
    assert seen.kinds == ["sensor_fault"] and seen.alerts[0].evidence["cause"] == "unit"
    assert seen.measured["speeding"] < 0.1
