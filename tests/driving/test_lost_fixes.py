"""Jumps, tunnels and a receiver that lags or swings accuse nobody. All of these journeys are simulated."""

import numpy as np
import pytest

from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, changed, drive, place, watch, without
from tests.driving.journeys import GPS, between, journey
from tests.driving.motion_checks import POSITIONS, RATES, SLOW_RATES, about, frozen, seen_in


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


@pytest.mark.parametrize("works", [True, False])
def test_a_gyroscope_that_has_felt_a_bend_overrules_a_heading_and_a_dead_one_does_not(works):
    readings = drive(20, (6, 0, 0.2), 30, (4, 0, 0.5), 20, speed=40)
    yaw = np.abs(np.diff(np.unwrap(readings.column("heading"), period=360), prepend=0))
    felt = readings.with_columns({"yaw_rate": np.where(np.arange(len(yaw)) < 40, yaw, 0) * works})
    assert watch(felt).kinds == ([] if works else ["harsh_cornering"])
    assert watch(readings.with_columns({"yaw_rate": yaw})).kinds == ["harsh_cornering"]


def test_the_engine_bears_out_an_obd_speed_that_a_map_calls_speed_while_the_positions_lag():
    true = drive(60, (3, -0.5), 30, speed=75)
    late = true[np.maximum(np.arange(len(true)) - 2, 0)]
    columns = late.columns | {"speed": true.column("speed").round(), "rpm": 35 * true.column("speed")}
    assert seen_in(Readings(true.time, true.device, columns)).kinds == ["harsh_braking"]
