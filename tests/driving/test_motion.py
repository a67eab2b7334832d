"""No driver is accused, and none is cleared, on one sensor's word. All of these journeys are simulated."""

import numpy as np
import pytest

from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import LAT, START, changed, detect, drive, place, seconds, watch, without
from tests.driving.journeys import GPS, between, journey

RATES = pytest.mark.parametrize("every", [0.2, 1, 10, 60])
SLOW_RATES = pytest.mark.parametrize("every", [1, 10, 60])
POSITIONS = ("lat", "lon")
OFF = False


def seen_in(readings):
    return watch(readings, speed_limit=80)


def faults(seen):
    return [(alert.detail, alert.evidence["cause"]) for alert in seen.alerts if alert.kind == "sensor_fault"]


def about(km, every=1, speed=60):
    """A reading's worth of distance can fall on either side of a change."""
    return pytest.approx(km, abs=0.15 + 0.02 * km + every * speed / 3600)


def scaled(readings, field, factor):
    return readings.with_columns({field: readings.column(field) * factor})


def frozen(readings, start, end, *fields):
    rows = between(readings, start, end)
    last = np.argmax(rows) - 1
    return changed(readings, rows, **{field: readings.column(field)[last] for field in fields})


@RATES
@pytest.mark.parametrize(
    "sensors",
    [(*GPS, "ignition"), (*POSITIONS, "ignition"), (*GPS, "wheel_speed", "rpm"), (*GPS, "rpm", "ignition")],
    ids=" ".join,
)
def test_a_tow_is_the_vehicles_and_the_drives_around_it_are_the_drivers(every, sensors):
    tow = [(300, 105, OFF), (90, 0, OFF), (300, 40, OFF)]
    readings = journey((600, 60), (40, 0), (200, 0, OFF), *tow, (200, 0, OFF), (600, 60), every=every, sensors=sensors)
    seen = seen_in(readings)
    assert [(alert.kind, alert.driver) for alert in seen.alerts] == [("towing", None)]
    assert seen.km == about(20, 2 * every) and max(trip.max_speed for trip in seen.trips) < 66
    assert seen.alerts[0].evidence["distance_km"] == pytest.approx(12, abs=4)


@RATES
@pytest.mark.parametrize("speed", [20, 105])
def test_a_vehicle_that_is_first_seen_on_a_ferry_or_a_truck_has_no_trip(every, speed):
    readings = journey((900, speed, OFF), every=every, sensors=(*GPS, "ignition"))
    seen = seen_in(changed(readings, len(readings) // 2, alarm="harsh_braking"))
    assert (seen.kinds, seen.trips) == (["towing"], [])
    assert seen.alerts[0].evidence["agreed_by"] == ["positions", "gps_speed", "engine"]


def test_an_engine_that_idles_on_a_ferry_drives_nowhere():
    readings = journey((100, 30), (60, 0), (900, 32, OFF), sensors=(*GPS, "wheel_speed", "ignition", "rpm"))
    idling = changed(readings, slice(160, None), ignition=1, rpm=np.random.default_rng(0).normal(800, 10, 900))
    assert seen_in(idling).kinds == ["towing"] and seen_in(idling).km == about(0.85)


@SLOW_RATES
@pytest.mark.parametrize("witness", ["rpm", "wheel_speed"])
def test_an_unwired_ignition_clears_nobody_and_is_a_fault(every, witness):
    readings = journey((60, 0), (600, 100), (90, 0), (600, 50), every=every, sensors=(*GPS, witness))
    seen = seen_in(changed(readings, slice(None), ignition=0))
    assert sorted(seen.kinds) == ["sensor_fault", "speeding"] and faults(seen) == [("ignition", "unwired")]
    assert seen.km == about(25, every)


def test_an_ignition_that_is_never_on_is_found_out_by_the_third_journey():
    seen = seen_in(changed(journey(*[(300, 100), (900, 0)] * 4, every=10), slice(None), ignition=0))
    assert [kind for kind in seen.kinds if kind != "sensor_fault"] == ["towing"] * 2 + ["speeding"] * 2
    assert faults(seen) == [("ignition", "unwired")] and seen.km == about(16.7, 10)


@SLOW_RATES
@pytest.mark.parametrize("end", [303, np.inf])
def test_an_ignition_that_fails_at_speed_is_no_tow(every, end):
    readings = journey((900, 100), (90, 0), (300, 60), every=every, sensors=(*GPS, "ignition"))
    seen = seen_in(changed(readings, between(readings, 300, end), ignition=0))
    assert seen.kinds == ["speeding", "sensor_fault"][: 1 + (end > 400)] and seen.km == about(30.2, every)


@SLOW_RATES
@pytest.mark.parametrize("more", [(), ("ignition",), ("wheel_speed",)], ids=str)
def test_an_electric_vehicle_is_driven_without_rpm(every, more):
    seen = seen_in(changed(journey((30, 0), (600, 100), every=every, sensors=GPS + more), slice(None), rpm=0))
    assert seen.kinds == ["speeding"] and seen.km == about(16.4, every, 100)


@RATES
@pytest.mark.parametrize("sensors", [GPS, POSITIONS], ids=len)
@pytest.mark.parametrize("pause", [0, 120])
def test_a_walk_after_a_drive_is_no_distance(every, sensors, pause):
    seen = seen_in(journey((600, 50), (10 + pause, 0), (2000, 5), every=every, sensors=sensors, noise=3))
    assert (seen.kinds, len(seen.trips)) == ([], 1) and seen.km == about(8.4, every)
    assert seconds(seen.trips[0].end) < 900


def test_a_walk_to_the_shop_and_back_adds_nothing_to_the_next_drive():
    readings = journey((300, 50), (20, 0), (800, 5), (20, 0), (300, 50), every=5, sensors=(*POSITIONS, "speed"))
    turn = np.argmax(between(readings, 720))
    back = {name: 2 * readings.column(name)[turn] - readings.column(name)[turn:] for name in POSITIONS}
    assert seen_in(changed(readings, slice(turn, None), **back)).km == about(8.3)


@SLOW_RATES
@pytest.mark.parametrize("sensors", [GPS, POSITIONS, (*GPS, "ignition"), ("wheel_speed",)], ids=" ".join)
def test_a_jam_at_walking_pace_is_driven(every, sensors):
    seen = watch(
        journey((600, 60), (1200, 5), (600, 60), every=every, sensors=sensors), rules={"idling": {"enabled": False}}
    )
    assert (seen.kinds, len(seen.trips)) == ([], 1) and seen.km == about(21.7, every)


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


@SLOW_RATES
@pytest.mark.parametrize("degrees", [0.2, 8])
def test_the_drive_goes_on_after_a_true_jump(every, degrees):
    readings = journey((600, 60), (600, 100), every=every)
    after = between(readings, 480)
    seen = seen_in(changed(readings, after, lon=readings.column("lon")[after] + degrees))
    assert (seen.kinds, len(seen.trips)) == (["speeding"], 1) and seen.km == about(26.6, 2 * every, 100)


@pytest.mark.parametrize("every", [1, 30, 60])
@pytest.mark.parametrize("metres", [300, 1000])
@pytest.mark.parametrize("stays", [1, 3])
@pytest.mark.parametrize("sensors", [GPS, POSITIONS], ids=len)
def test_jumps_while_parked_are_no_trip(every, metres, stays, sensors):
    readings = journey((240 * every, 0), every=every, sensors=sensors)
    count, random = np.arange(len(readings)), np.random.default_rng(0)
    away, angle = count % 7 >= 7 - stays, random.uniform(0, 2 * np.pi, len(count))[count // 7]
    lat, lon = place(metres * np.cos(angle[away]), metres * np.sin(angle[away]))
    assert seen_in(changed(readings, away, lat=lat, lon=lon)).events == []


@pytest.mark.parametrize("every", [1, 10, 30])
@pytest.mark.parametrize("sensors", [GPS, POSITIONS], ids=len)
def test_one_stray_position_in_mid_drive_adds_no_speed_or_distance(every, sensors):
    readings = journey((900, 60), every=every, sensors=sensors)
    row = 450 // every
    seen = seen_in(changed(readings, row, lat=readings.column("lat")[row] - 0.0003 * every))
    assert seen.kinds == [] and seen.km == about(15, every) and seen.trips[0].max_speed < 70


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


TUNNELS = {
    "zero": {"speed": 0},
    "held": {},
    "no position, zero": {"lat": np.nan, "lon": np.nan, "speed": 0},
    "nothing": {"lat": np.nan, "lon": np.nan, "speed": np.nan, "heading": np.nan},
    "vague": {"accuracy": 900, "speed": 0},
}


@RATES
@pytest.mark.parametrize("tunnel", TUNNELS)
@pytest.mark.parametrize("length", [120, 900])
@pytest.mark.parametrize("more", ["ignition", "wheel_speed"])
def test_a_tunnel_keeps_its_distance_and_raises_nothing(every, tunnel, length, more):
    readings = frozen(journey((length + 400, 70), every=every, sensors=(*GPS, more)), 200, 200 + length, *GPS)
    seen = seen_in(changed(readings, between(readings, 200, 200 + length), **TUNNELS[tunnel]))
    assert (seen.kinds, len(seen.trips)) == ([], 1) and seen.km == about((length + 400) * 70 / 3600, every, 70)
    if more == "ignition":
        assert seen.measured["speeding"] < 7.9


@pytest.mark.parametrize("every", [0.2, 1, 2])
@pytest.mark.parametrize("fade", [14, 18, 30])
def test_a_speed_that_fades_at_a_frozen_position_is_no_braking(every, fade):
    readings = frozen(journey((300, 70), every=every), 100, 220, *GPS)
    rows = between(readings, 100, 220)
    speed = np.maximum(70 - fade * (readings.time[rows] - START - 100 + every), 0)
    assert seen_in(changed(readings, rows, speed=speed)).kinds == []


@pytest.mark.parametrize("field", ["speed", "wheel_speed"])
def test_the_wheels_show_braking_in_a_tunnel_even_if_a_map_calls_them_speed(field):
    readings = frozen(drive(100, (10, 0.05), 20, (3, -0.5), 30, speed=60), 90, 150, "lat", "lon", "heading")
    readings = without(readings, "speed").with_columns({field: readings.column("speed")})
    assert seen_in(readings).kinds == ["harsh_braking"]


@pytest.mark.parametrize("speed", [40, 90])
@pytest.mark.parametrize("swing", [[25, 55, 20], [-20, -45, -70, -30], [30, 60, 60, 60, 30]], ids=str)
@pytest.mark.parametrize("every", [0.5, 1])
@pytest.mark.parametrize("noise", [0.3, 1.5])
def test_a_heading_that_swings_while_the_positions_run_straight_is_no_manoeuvre(speed, swing, every, noise):
    readings, headings = journey((120, speed), every=every, noise=noise), np.repeat(swing, round(1 / every))
    rows = slice(round(60 / every), round(60 / every) + len(headings))
    assert watch(changed(readings, rows, heading=(40 + headings) % 360)).kinds == []


def test_a_speed_that_dips_while_the_positions_go_on_is_no_braking():
    assert seen_in(changed(journey((120, 70)), slice(60, 67), speed=[52, 34, 16, 16, 34, 52, 70])).kinds == []


@pytest.mark.parametrize("lag", [1, 3])
def test_the_wheels_are_judged_and_not_a_receiver_that_lags(lag):
    def with_wheels(true):
        late = true[np.maximum(np.arange(len(true)) - lag, 0)]
        return Readings(true.time, true.device, late.columns | {"wheel_speed": true.column("speed").round()})

    assert seen_in(with_wheels(drive(60, (3, -0.5), 30, speed=75))).kinds == ["harsh_braking"]
    calm = with_wheels(drive(10, (12, 0.12), 60, speed=10, rpm=np.linspace(2600, 2900, 82)))
    assert seen_in(changed(calm, slice(25), speed=np.r_[np.zeros(22), 15, 35, 55])).kinds == []


def test_speeding_names_the_sensors_that_agree_and_takes_the_lower_of_two():
    readings = journey((120, 100), sensors=(*GPS, "wheel_speed", "rpm"))
    (alert,) = seen_in(readings).alerts
    assert alert.evidence["agreed_by"] == ["positions", "gps_speed", "wheel_speed", "engine"]
    assert seen_in(scaled(journey((300, 78), sensors=(*GPS, "wheel_speed")), "wheel_speed", 1.1)).kinds == []


def test_a_speed_that_is_copied_from_the_wheels_is_no_second_witness():
    readings = journey((120, 100), sensors=("wheel_speed",))
    (alert,) = seen_in(readings.with_columns({"speed": readings.column("wheel_speed")})).alerts
    assert alert.evidence["agreed_by"] == ["wheel_speed"]


@pytest.mark.parametrize("every", [5, 30, 60])
def test_an_alarm_that_stays_set_is_one_event_even_when_sent_again(every):
    readings = changed(journey((40 * every, 60), every=every), [10, 11, 12, 13, 20], alarm="harsh_braking")
    for rows in (readings, Readings.concat([readings, readings[:15]])):
        assert [seconds(alert.start) for alert in seen_in(rows).alerts] == [10 * every, 20 * every]


@pytest.mark.parametrize("sensors", [GPS, (*GPS, "ignition"), ("ignition",)], ids=len)
def test_an_alarm_from_a_parked_vehicle_is_nothing_but_one_from_a_stop_counts(sensors):
    readings = journey((300, 50), (60, 0), (600, 0, OFF), every=30, sensors=sensors)
    seen = seen_in(changed(readings, [11, 20], alarm="harsh_braking"))
    assert [(seconds(alert.start), alert.evidence["agreed_by"]) for alert in seen.alerts] == [(330, ["tracker"])]


def test_the_agent_finds_the_tows_and_faults_that_the_worker_finds():
    stages = (200, 100), (40, 0), (60, 0, OFF), (200, 90, OFF), (60, 0, OFF), (200, 60)
    readings = scaled(journey(*stages, sensors=(*GPS, "wheel_speed", "ignition")), "wheel_speed", 1.609)
    seen = seen_in(readings)
    assert set(seen.kinds) == {"sensor_fault", "speeding", "towing"}
    assert detect(readings, speed_limit=80).revisions == seen.revisions


@pytest.mark.parametrize("works", [True, False])
def test_a_gyroscope_that_has_felt_a_bend_overrules_a_heading_and_a_dead_one_does_not(works):
    readings = drive(20, (6, 0, 0.2), 30, (4, 0, 0.5), 20, speed=40)
    yaw = np.abs(np.diff(np.unwrap(readings.column("heading"), period=360), prepend=0))
    felt = readings.with_columns({"yaw_rate": np.where(np.arange(len(yaw)) < 40, yaw, 0) * works})
    assert watch(felt).kinds == ([] if works else ["harsh_cornering"])
    assert watch(readings.with_columns({"yaw_rate": yaw})).kinds == ["harsh_cornering"]


def test_the_roster_names_no_driver_for_a_tow_or_a_fault(tmp_path):
    (tmp_path / "roster.csv").write_text("device,driver,start,end\nvan,bob,2026-01-01T00:00Z,")
    readings = scaled(journey((600, 60, OFF), every=10, sensors=(*GPS, "ignition")), "speed", 1.609)
    seen = watch(without(readings, "driver"), roster=tmp_path / "roster.csv")
    assert {alert.kind: alert.driver for alert in seen.alerts} == {"towing": None, "sensor_fault": None}


@pytest.mark.parametrize("every", [2, 10, 30, 60])
@pytest.mark.parametrize("factor", [1, 1.609, 1 / 1.609])
def test_stop_and_go_traffic_neither_hides_a_wrong_unit_nor_passes_for_one(every, factor):
    random = np.random.default_rng(every)
    blocks = [((random.uniform(30, 120), random.uniform(30, 60)), (random.uniform(15, 50), 0)) for _ in range(60)]
    readings = journey(*(stage for block in blocks for stage in block), every=every)
    assert set(faults(seen_in(scaled(readings, "speed", factor)))) == ({("speed", "unit")} if factor != 1 else set())


def test_an_alarm_on_pulling_away_counts_although_the_last_fix_was_at_a_red_light():
    readings = frozen(journey((300, 50), (90, 0), (100, 50), every=10), 340, 390, *GPS)
    assert seen_in(changed(readings, 38, alarm="harsh_acceleration")).kinds == ["harsh_acceleration"]


def test_a_backlog_is_judged_by_what_is_known_of_the_sensors():
    readings = changed(journey((300, 100), (900, 0), (300, 100), every=10), slice(None), ignition=0)
    live = between(readings, 1200)
    readings = changed(readings, live, rpm=2000 + np.arange(live.sum()))
    seen = watch(Readings.concat([readings[live], readings[~live]]), now=START + 1500, speed_limit=80)
    assert "towing" not in seen.kinds and seen.kinds.count("speeding") == 2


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


def test_the_engine_bears_out_an_obd_speed_that_a_map_calls_speed_while_the_positions_lag():
    true = drive(60, (3, -0.5), 30, speed=75)
    late = true[np.maximum(np.arange(len(true)) - 2, 0)]
    columns = late.columns | {"speed": true.column("speed").round(), "rpm": 35 * true.column("speed")}
    assert seen_in(Readings(true.time, true.device, columns)).kinds == ["harsh_braking"]
