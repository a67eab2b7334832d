import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from roadwatch.models.driving.state import G
from roadwatch.telemetry.ids import device_id
from tests.driving.drives import (
    START,
    acceleration,
    changed,
    detect,
    detector,
    drive,
    seconds,
    watch,
    with_acceleration,
    without,
)

TOWN = [10, (5, 0.15), 5, (5, -0.15), 5, (5, 0.15), 5, (5, -0.15), 5]  # 50 s from which to learn the mounting
MANOEUVRES = {
    "harsh_braking": [(2, -0.5)],
    "harsh_acceleration": [(3, 0.4)],
    "harsh_cornering": [(4, 0, 0.5)],
}
SWERVE = [(0.1, 0, 0.6 * np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 25)]


@pytest.mark.parametrize("kind", MANOEUVRES)
@pytest.mark.parametrize("rate", [1, 10])
def test_speed_and_heading_show_each_manoeuvre_once(kind, rate):
    (alert,) = watch(drive(20, *MANOEUVRES[kind], 20, speed=60, rate=rate)).alerts
    assert (alert.kind, alert.severity, alert.evidence["source"]) == (kind, "warning", "speed")
    assert seconds(alert.start) == pytest.approx(20, abs=1.1)


@pytest.mark.parametrize("pause", [20, 40, 100])
def test_a_logger_that_pauses_at_each_stop_shows_the_manoeuvre_that_follows(pause):
    hop = [2, (3, 0.4), 10, (12, -0.1), pause]
    readings = drive(*hop * 5, speed=0)
    moving = readings[(readings.time - readings.time[0]) % (27 + pause) <= 27]
    assert watch(moving).kinds == ["harsh_acceleration"] * 5


def test_a_slow_swerve_shows_in_the_heading():
    assert watch(drive(20, (2, 0, 0.5), (2, 0, -0.5), 20, speed=80)).kinds == ["harsh_swerving"]


@pytest.mark.parametrize("seed", range(6))
def test_the_mounting_is_learned_whichever_way_the_sensor_sits(seed):
    legs = [leg for legs in [*MANOEUVRES.values(), SWERVE] for leg in [*legs, 12]]
    upright = drive(*TOWN, *legs, speed=60, rate=50, sensor=True)
    late_gps = {name: np.roll(upright.column(name), 50 * (seed % 2)) for name in ("lat", "lon", "speed", "heading")}
    upright = upright.with_columns(late_gps)[50:]
    bias = np.random.default_rng(seed).normal(0, 0.2, (3, 1))
    turned = with_acceleration(upright, Rotation.random(rng=seed).as_matrix() @ acceleration(upright) + bias)
    seen = watch(turned)
    assert seen.kinds == [*MANOEUVRES, "harsh_swerving"]
    assert [alert.evidence["peak"] for alert in seen.alerts[:3]] == pytest.approx([0.5, 0.4, 0.5], abs=0.06)
    assert max(seen.alerts[2].evidence["trace"]["left"]) > 0.4


def test_no_direction_is_guessed_until_the_mounting_is_known_or_stated_or_the_receiver_shows_it():
    readings = drive(10, (2, -0.5), 10, rate=50, sensor=True)
    assert watch(without(readings, "lat", "lon", "speed", "heading")).kinds == ["harsh_manoeuvre"]
    assert watch(readings).kinds == ["harsh_braking"]
    assert watch(readings, forward_axis="x").kinds == ["harsh_braking"]
    assert watch(readings, forward_axis="-x").kinds == ["harsh_acceleration"]


def test_a_sensor_without_gravity_or_gps_is_enough():
    readings = without(drive(10, (2, -0.5), 10, rate=20, sensor=True), "lat", "lon", "speed", "heading")
    assert watch(with_acceleration(readings, acceleration(readings) - [[0.6], [0.8], [G]])).kinds == ["harsh_manoeuvre"]


@pytest.mark.parametrize("kind", MANOEUVRES)
def test_the_cab_hears_within_a_second(kind):
    readings = drive(*TOWN, *MANOEUVRES[kind], 5, speed=60, rate=100, sensor=True)
    agent = detector()
    assert agent.process(readings[readings.time < START + 50]) == []
    assert agent.early_warnings() == []
    assert agent.process(readings[(readings.time >= START + 50) & (readings.time < START + 51)]) == []
    (warning,) = agent.early_warnings()
    (alert,) = agent.process(readings[readings.time >= START + 51])
    assert (warning.kind, warning.id) == (kind, alert.id)
    assert (alert.kind, alert.revision, alert.end) == (kind, 0, None)


def test_the_last_revision_holds_the_seconds_around_the_event():
    first, last = watch(drive(*TOWN, (2, -0.7), 15, speed=80, rate=50, sensor=True)).revisions
    assert (last.id, last.revision, last.severity) == (first.id, 1, "critical")
    trace = last.evidence["trace"]
    assert trace["t"][0] < -4 and trace["t"][-1] > 5 and trace["t"] == sorted(set(trace["t"]))
    assert len({len(series) for series in trace.values()}) == 1
    assert min(trace["forward"]) == pytest.approx(-0.7, abs=0.06)
    assert (trace["speed"][0], trace["speed"][-1]) == pytest.approx((80, 31), abs=1)


def test_pushes_of_one_kind_close_together_are_one_event_but_another_kind_is_its_own():
    assert watch(drive(20, (2, -0.5), 5, (2, -0.5), 20, speed=100)).kinds == ["harsh_braking"]
    assert watch(drive(20, (2, -0.5), 12, (2, -0.5), 20, speed=100)).kinds == ["harsh_braking"] * 2
    assert watch(drive(20, (3, 0.4), 4, (2, -0.5), 20)).kinds == ["harsh_acceleration", "harsh_braking"]


def test_potholes_and_a_speed_bump_are_not_events():
    readings = drive(*TOWN, 40, rate=100, sensor=True)
    values = acceleration(readings)
    for time, hertz, size in [(55, 12, 4.0), (62, 8, 2.0), (70, 15, 6.0), (80, 1.5, 0.8)]:
        age = np.maximum(readings.time - START - time, 0)
        ringing = size * G * np.sin(2 * np.pi * hertz * age) * np.exp(-age * hertz / 1.5)
        values += np.outer([-0.5, 0.4, 1], ringing)
    assert watch(with_acceleration(readings, values)).kinds == []


@pytest.mark.parametrize("degrees", [25, 45, 90, 170])
@pytest.mark.parametrize("axis", [(1, 0, 0), (0, 1, 0), (0.6, 0.6, 0.5)])
def test_a_phone_that_is_picked_up_and_left_another_way_is_not_an_event_and_is_learned_again(degrees, axis):
    readings = drive(*TOWN, 20, *TOWN, (2, -0.5), 10, rate=50, sensor=True)
    angle = np.radians(degrees) * np.clip((readings.time - START - 52) / 1.0, 0, 1)
    turned = Rotation.from_rotvec(np.outer(angle, axis)).apply(acceleration(readings).T).T
    (alert,) = watch(with_acceleration(readings, turned)).alerts
    assert (alert.kind, round(seconds(alert.start))) == ("harsh_braking", 120)


def test_braking_over_a_crest_looks_like_a_tilt_until_the_speed_confirms_it():
    readings = drive(*TOWN, (3, -0.4), 10, speed=70, rate=50, sensor=True)
    values = acceleration(readings)
    values[2, 2500:2650] -= 0.1 * G
    crest = with_acceleration(readings, values)
    assert watch(crest).kinds == ["harsh_braking"]
    assert watch(without(crest, "speed", "heading")).kinds == []


def test_shaking_the_phone_is_not_an_event_when_parked_or_when_it_spins():
    shaken = drive(20, (1, 0, 0.8), (1, 0, -0.8), 10, speed=0, rate=50, sensor=True)
    assert watch(shaken).kinds == []
    moving = without(shaken, "speed", "lat", "lon")
    assert watch(moving).kinds == ["harsh_manoeuvre"]
    assert watch(changed(moving, slice(1000, 1100), yaw_rate=200)).kinds == []


def test_a_long_bend_and_a_hill_leave_nothing_behind():
    readings = drive(*TOWN, (25, 0, 0.25), 60, rate=20, sensor=True)
    pitch = np.radians(7) * np.clip((readings.time - START - 90) / 3, 0, 1)
    tilted = Rotation.from_rotvec(np.outer(pitch, (0, 1, 0))).apply(acceleration(readings).T).T
    assert watch(with_acceleration(readings, tilted)).kinds == []


def test_thresholds_follow_the_vehicle_class():
    readings = drive(20, (3, -0.32), 20)
    assert watch(readings).kinds == []
    assert watch(readings, vehicle_class="bus").kinds == ["harsh_braking"]
    assert detect(readings, vehicles={"van": "truck"}).kinds == ["harsh_braking"]
    assert watch(drive(20, (3, -0.32), 20, device=device_id("Bus 7")), vehicles={"Bus 7": "bus"}).kinds
    assert watch(readings, classes={"car": {"braking": 0.3}}).kinds == ["harsh_braking"]


@pytest.mark.parametrize("every", [1, 2])
def test_a_speed_that_refreshes_more_slowly_than_its_rows_invents_nothing(every):
    def held(readings):
        refreshed = (np.arange(len(readings)) // 3.5 * 3.5).astype(int)
        return without(readings, "lat", "lon", "heading").with_columns({"speed": readings.column("speed")[refreshed]})

    cycle = [(9, 0.2), 5, (7, -0.25), 5]
    assert watch(held(drive(*cycle * 6, speed=5, rate=2))[::every]).kinds == []
    assert watch(held(drive(*cycle, (12, 0.2), 5, (4.5, -0.55), 9, speed=5, rate=2))[::every]).kinds == [
        "harsh_braking"
    ]


def test_the_agents_detectors_load_nothing_heavy():
    code = "import sys, roadwatch.models.driving.detector; print({'numba', 'pandas', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def on_cobbles(readings, seed):
    values = acceleration(readings)
    values[2] += np.random.default_rng(seed).normal(0, 0.35 * G, len(readings))
    return with_acceleration(readings, values)


@pytest.mark.parametrize(("degrees", "lost"), [(22, ()), (30, ()), (40, ("lat", "lon", "speed", "heading"))])
def test_a_phone_tilted_on_a_rough_road_is_seldom_an_event(degrees, lost):
    readings = without(drive(30, rate=20, sensor=True), *lost)
    angle = np.radians(degrees) * np.interp(readings.time - START, [12, 12.7, 14.3, 15], [0, 1, 1, 0])
    tilt = Rotation.from_rotvec(np.outer(angle, (1, 0, 0)))
    tilted = (tilt.apply(acceleration(on_cobbles(readings, seed)).T).T for seed in range(40))
    assert sum(len(watch(with_acceleration(readings, values)).kinds) for values in tilted) <= 4


def test_braking_on_a_rough_road_is_still_an_event():
    readings = drive(20, (2, -0.45), 10, speed=70, rate=20, sensor=True)
    assert [watch(on_cobbles(readings, seed)).kinds for seed in range(15)] == [["harsh_braking"]] * 15
