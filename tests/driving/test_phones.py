"""Manoeuvres from simulated phones, mounted any way, beside a receiver that lags."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.models.driving.state import G
from tests.driving.drives import START, acceleration, detect, detector, seconds, watch, with_acceleration, without
from tests.driving.phones import FLAT, HERTZ, X_UP, journey, phone, receiver, recorded, together

AXES = "accel_x", "accel_y", "accel_z"
BENDS = [15, (15, 0, 0.12), 10, (12, 0, -0.15), 10]  # 62 s
MOTORWAY = [*BENDS, (6, -0.1), 10, (10, 0.06), 12] * 2  # 200 s
SWERVE = [(0.1, 0, 0.6 * np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 25)]


def trace_peak(alert, name):
    return max((value for value in alert.evidence["trace"][name] if value is not None), key=abs)


@pytest.mark.parametrize("gravity", [True, False])
@pytest.mark.parametrize(("seed", "hertz"), list(enumerate([10, 10, 25, 50, 100])))
def test_a_motorway_teaches_any_mounting_at_any_rate(seed, hertz, gravity):
    truth = journey(*MOTORWAY, (2, -0.5), 15, (4, 0, -0.5), 15, *SWERVE, 15, (3, 0.42), 10, speed=110)
    readings = recorded(truth, Rotation.random(rng=seed), gravity=gravity, hertz=hertz, lag_s=seed / 2, seed=seed)
    seen = watch(readings)
    assert seen.kinds == ["harsh_braking", "harsh_cornering", "harsh_swerving", "harsh_acceleration"]
    assert trace_peak(seen.alerts[0], "forward") == pytest.approx(-0.5, abs=0.08)
    assert trace_peak(seen.alerts[1], "left") == pytest.approx(-0.5, abs=0.08)
    assert {"gps_speed", "accelerometer"} <= set(seen.alerts[0].evidence["agreed_by"])
    assert seen.alerts[1].evidence["agreed_by"] == ["heading", "accelerometer"]


@pytest.mark.parametrize("turns_by", ["heading", "gyroscope"])
def test_bends_alone_teach_a_sensor_with_gravity(turns_by):
    truth, mounting = journey(*BENDS, (2, -0.5), 10, speed=100), Rotation.from_euler("zx", (130, 160), degrees=True)
    readings = recorded(truth, mounting, gyroscope=turns_by == "gyroscope")
    (alert,) = watch(without(readings, "heading") if turns_by == "gyroscope" else readings).alerts
    assert trace_peak(alert, "forward") == pytest.approx(-0.5, abs=0.08)


def test_the_gyroscope_stands_in_for_a_missing_heading():
    def alerts(felt, turned):
        yaw_rate = phone(journey(*MOTORWAY, (4, 0, turned), 10), gyroscope=True).column("yaw_rate")
        truth = journey(*MOTORWAY, (4, 0, felt), 10)
        speeds = without(receiver(truth), "lat", "lon", "heading")
        return watch(together(phone(truth).with_columns({"yaw_rate": yaw_rate}), speeds)).alerts

    (alert,) = alerts(0.55, 0.55)
    assert (alert.kind, alert.evidence["agreed_by"]) == ("harsh_cornering", ["accelerometer", "gyroscope"])
    assert alerts(0.55, 0) == []


@pytest.mark.parametrize("before", [[15], MOTORWAY], ids=["at once", "once the mounting is known"])
@pytest.mark.parametrize(("levelling_s", "lasts"), [(None, 1.2), (None, 2.2), (3, 1.2), (3, 1.6)])
def test_braking_from_131_to_109_gets_its_kind(before, levelling_s, lasts):
    truth = journey(*before, (lasts, -22 / 3.6 / G / lasts), 15, speed=131)
    readings = recorded(truth, X_UP, gravity=False, levelling_s=levelling_s, lag_s=1.5)
    assert watch(readings).kinds == detect(readings).kinds == ["harsh_braking"]


def test_a_frozen_accelerometer_does_not_overrule_the_receiver():
    truth = journey(20, (3, -0.5), 10, speed=100)
    calm = phone(journey(33, speed=100))
    frozen = calm.with_columns({axis: np.full(len(calm), calm.column(axis)[0]) for axis in AXES})
    assert watch(together(calm, receiver(truth))).kinds == []
    (alert,) = watch(together(frozen, receiver(truth))).alerts
    assert alert.kind == "harsh_braking"
    assert "accelerometer" not in alert.evidence["agreed_by"]


def test_thresholds_fall_at_speed_unless_they_are_stated():
    def kinds(speed, **car):
        return watch(receiver(journey(20, (4, -0.31), 10, speed=speed)), classes={"car": car}).kinds

    assert kinds(135) == kinds(135, top_speed=200) == kinds(135, braking=0.35, motorway_share=0.7) == ["harsh_braking"]
    assert kinds(70) == kinds(135, braking=0.35) == kinds(135, motorway_share=1) == []
    settings = DrivingSettings()
    assert DrivingSettings(**settings.model_dump()) == settings


@pytest.mark.parametrize("gravity", [True, False])
@pytest.mark.parametrize("gps", [True, False])
@pytest.mark.parametrize("trouble", ["none", "begins in the bend", "a gap in the bend"])
def test_a_long_bend_leaves_no_phantom(gravity, gps, trouble):
    truth = journey(20, (4, 0, 0.1), (150, 0, 0.19), (4, 0, 0.1), 15, (20, 0, -0.11), 20, (3, -0.1), 20, speed=110)
    readings = (recorded if gps else phone)(truth, X_UP, gravity=gravity)
    time = readings.time - START
    kept = {"none": time > 0, "begins in the bend": time > 160, "a gap in the bend": abs(time - 165) > 1.5}[trouble]
    assert watch(readings[kept]).kinds == []


@pytest.mark.parametrize("gravity", [True, False])
@pytest.mark.parametrize("push", [(0.4, -0.9), (2, -0.5), (2, 0, 0.6), (30, 0.45)], ids=str)
@pytest.mark.parametrize("before", [[20], MOTORWAY], ids=["at once", "once the mounting is known"])
def test_a_push_that_speed_and_heading_contradict_is_no_alert(gravity, push, before):
    felt, driven = journey(*before, push, 20, speed=90), journey(*before, push[0], 20, speed=90)
    assert watch(together(phone(felt, X_UP, gravity=gravity), receiver(driven))).kinds == []


@pytest.mark.parametrize("push", [(2, -0.55), (3, 0, 0.55)], ids=str)
def test_a_push_that_the_accelerometer_contradicts_is_no_alert(push):
    fixes = receiver(journey(20, push, 20, speed=90))
    assert len(watch(fixes).kinds) == 1
    assert watch(together(phone(journey(45)), fixes)).kinds == []


def test_the_accelerometer_stands_alone_in_a_tunnel():
    truth = journey(*MOTORWAY, 10, (2, -0.55), 20, speed=100)
    fixes = receiver(truth)
    (alert,) = watch(together(phone(truth), fixes[fixes.time < START + 200])).alerts
    assert (alert.kind, alert.evidence["agreed_by"]) == ("harsh_braking", ["accelerometer"])


def test_braking_counts_while_the_phone_is_in_the_hand():
    truth = journey(20, (3, -0.5), 15, speed=90)
    angle = np.interp(np.arange(len(truth.speed)) / HERTZ, [18, 19, 24, 25], [0, 1.2, 1.2, 0])
    assert watch(recorded(truth, Rotation.from_rotvec(np.outer(angle, (1, 0, 0))))).kinds == ["harsh_braking"]


@pytest.mark.parametrize("gravity", [True, False])
@pytest.mark.parametrize("degrees", [90, 180])
def test_a_phone_that_is_turned_flat_on_its_back_is_learned_again(gravity, degrees):
    truth = journey(*MOTORWAY, *MOTORWAY, *MOTORWAY, (2, -0.5), 10, speed=100)
    angle = np.radians(degrees) * (np.arange(len(truth.speed)) > 200 * HERTZ)
    (alert,) = watch(recorded(truth, Rotation.from_rotvec(np.outer(angle, (0, 0, 1))), gravity=gravity)).alerts
    assert (alert.kind, round(seconds(alert.start))) == ("harsh_braking", 600)
    assert trace_peak(alert, "forward") == pytest.approx(-0.5, abs=0.08)


@pytest.mark.parametrize(("mounting", "axes"), [(FLAT, ("x", None)), (X_UP, ("z", "x"))])
def test_stated_axes_give_the_kinds_with_no_receiver(mounting, axes):
    readings = phone(journey(15, (2, -0.5), 15, *SWERVE, 15, (3, 0, 0.55), 10, speed=90), mounting, gravity=False)
    seen = watch(readings, forward_axis=axes[0], up_axis=axes[1])
    assert seen.kinds == ["harsh_braking", "harsh_swerving", "harsh_cornering"]
    assert trace_peak(seen.alerts[2], "left") > 0.5


def test_a_sensor_with_two_axes_is_taken_to_lie_flat():
    readings = without(recorded(journey(*BENDS, (2, -0.5), 10, speed=100)), "accel_z")
    assert trace_peak(*watch(readings).alerts, "forward") == pytest.approx(-0.5, abs=0.08)


def test_an_accelerometer_alone_tells_a_sudden_push_from_a_gradual_one():
    assert watch(phone(journey(20, (3, -0.28), 20), hertz=50)).kinds == ["harsh_manoeuvre"]
    assert watch(phone(journey(20, (6, -0.24), 20, speed=90, easing_s=1.5), hertz=50)).kinds == []


def test_an_accelerometer_alone_counts_lane_changes_with_calm_between_them_apart():
    assert len(watch(phone(journey(20, *SWERVE, 5, *SWERVE, 20), hertz=50)).kinds) == 2
    assert len(watch(phone(journey(20, *SWERVE, (5, 0, 0.17), *SWERVE, 20), hertz=50)).kinds) == 1


@pytest.mark.parametrize("hertz", [1, 2])
def test_a_hump_is_no_manoeuvre_where_up_is_unknown(hertz):
    readings = phone(journey(40), X_UP, gravity=False, hertz=50)
    age = np.maximum(readings.time - START - 20, 0)
    bounce = 0.45 * G * np.sin(2 * np.pi * hertz * age) * np.exp(-age)
    assert watch(with_acceleration(readings, acceleration(readings) + np.outer((1, 0, 0), bounce))).kinds == []


@pytest.mark.parametrize("gravity", [True, False])
def test_the_cab_hears_of_hard_braking_within_a_second_before_the_mounting_is_known(gravity):
    readings, agent = recorded(journey(20, (2, -0.5), 10, speed=80), X_UP, gravity=gravity, lag_s=2), detector()
    assert agent.process(readings[readings.time < START + 21]) == []
    assert [warning.kind for warning in agent.early_warnings()] == ["harsh_manoeuvre"]


def test_a_heading_that_zigzags_needs_a_harder_turn():
    fixes = receiver(journey(30, (3, 0, 0.5), 10))
    assert watch(fixes).kinds == ["harsh_cornering"]
    wobble = 4.0 * (-1) ** np.arange(len(fixes)) * (abs(fixes.time - START - 26) < 5)
    assert watch(fixes.with_columns({"heading": (fixes.column("heading") + wobble) % 360})).kinds == []
