"""Suspected crashes, and the knocks that are none. All are simulated."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from roadwatch.edge.pipeline import DevicePipeline
from roadwatch.models.driving.kinds import behaviour
from roadwatch.models.driving.score import SCORED_KINDS
from roadwatch.models.driving.state import KMH_PER_G_SECOND, G
from roadwatch.models.settings import GroupSettings
from tests.driving.drives import START, acceleration, detect, restored, seconds, watch, with_acceleration, without
from tests.driving.phones import HERTZ, X_UP, journey, phone, receiver, recorded, together

ASKEW = Rotation.random(rng=3)


def collision(speed, lost, lasts=0.12, then=((10, -0.6), 20)):
    """At 30 s it loses `lost` km/h."""
    return journey(30, (lasts, -lost / KMH_PER_G_SECOND / lasts), *then, speed=speed, easing_s=0.02)


def knocked(truth, knock, **options):
    """`knock` gives g in the vehicle's axes, for seconds from 30 s."""
    samples = phone(truth, ASKEW, **options)
    added = ASKEW.apply(knock(samples.time - START - 30)).T * G
    return together(with_acceleration(samples, acceleration(samples) + added), receiver(truth))


def pothole(age):
    age = np.maximum(age, 0)
    return np.outer(7 * np.sin(2 * np.pi * 12 * age) * np.exp(-age * 10), (-0.6, 0.3, 1))


def dropped(age):
    """It falls for 0.4 s, and lands on something slanted."""
    return np.outer((age > -0.4) & (age <= 0), (0, 0, -1)) + np.outer((age > 0) & (age <= 0.1), (-4, 1, 4))


def door(age):
    return np.outer((age > 0) & (age <= 0.1), (0, 4, 0))


@pytest.mark.parametrize("gravity", [True, False])
@pytest.mark.parametrize("hertz", [10, 25, 100])
@pytest.mark.parametrize(("speed", "lost"), [(30, 30), (50, 50), (60, 20), (110, 40)])
def test_a_shock_and_a_stop_is_one_critical_alert_that_costs_no_points(speed, lost, hertz, gravity):
    readings = recorded(collision(speed, lost, 0.15), ASKEW, hertz=hertz, gravity=gravity)
    (alert,) = watch(readings).revisions
    assert (alert.kind, alert.severity, round(seconds(alert.start))) == ("suspected_crash", "critical", 30)
    assert alert.evidence["speed"] == pytest.approx(speed, abs=2)
    assert {"gps_speed", "accelerometer"} <= set(alert.evidence["agreed_by"])
    assert alert.evidence["tested_on"] == "simulation only" and "simulation only" in alert.message
    assert alert.kind not in SCORED_KINDS and behaviour(alert) is None


@pytest.mark.parametrize("field", ["speed", "wheel_speed"])
@pytest.mark.parametrize("late_s", [0, 2.5])
def test_a_speed_that_falls_to_zero_at_once_is_believed_after_a_shock(field, late_s):
    truth = collision(70, 70)
    fixes = receiver(truth, lag_s=late_s)
    fixes = without(fixes, "speed").with_columns({field: np.where(fixes.time < START + 30 + late_s, 70.0, 0.0)})
    assert watch(together(phone(truth, hertz=50), fixes)).kinds == ["suspected_crash"]


def test_a_sensor_that_stops_at_2_g_is_enough():
    readings = recorded(collision(50, 50, 0.15), hertz=100)
    assert watch(with_acceleration(readings, acceleration(readings).clip(-2 * G, 2 * G))).kinds == ["suspected_crash"]


def test_a_phone_that_the_crash_throws_from_its_holder_still_reports_it():
    truth = collision(60, 45)
    angle = np.interp(np.arange(len(truth.speed)) / HERTZ, [30.05, 30.6], [0, 8])
    readings = recorded(truth, Rotation.from_rotvec(np.outer(angle, (0.6, 0, 0.8))), hertz=100)
    spin = np.where(abs(readings.time - START - 30.3) < 0.3, 600.0, 0.0)
    assert watch(readings.with_columns({"yaw_rate": spin})).kinds == ["suspected_crash"]


def test_after_a_severe_shock_the_vehicle_may_roll_to_the_verge():
    assert watch(recorded(collision(90, 30, then=[(20, -0.12), 20]), hertz=100)).kinds == ["suspected_crash"]


def test_braking_before_the_crash_is_still_the_drivers():
    truth = journey(30, (4, -0.5), (0.12, -9), 20, speed=100, easing_s=0.02)
    assert watch(recorded(truth, hertz=100)).kinds == ["harsh_braking", "suspected_crash"]


def test_a_device_that_dies_just_after_the_stop_still_reports_it():
    readings = recorded(collision(50, 50), hertz=50)
    assert detect(readings[readings.time < START + 35]).kinds == ["suspected_crash"]


def test_a_shock_with_no_stop_or_no_speed_is_no_crash():
    assert "suspected_crash" not in watch(recorded(collision(90, 25, then=[60]), hertz=100)).kinds
    speedless = without(recorded(collision(50, 50), hertz=100), "lat", "lon", "speed", "heading")
    assert "suspected_crash" not in watch(speedless).kinds


@pytest.mark.parametrize("gravity", [True, False])
@pytest.mark.parametrize("hertz", [10, 25, 100])
@pytest.mark.parametrize("knock", [pothole, dropped, door])
@pytest.mark.parametrize("legs", [(29, (6, -0.25), 20), (30.5, (6, -0.25), 20), (20, (6, -0.25), 30)], ids=str)
def test_a_knock_around_an_ordinary_stop_is_nothing(legs, knock, hertz, gravity):
    assert watch(knocked(journey(*legs, speed=35), knock, hertz=hertz, gravity=gravity)).kinds == []


@pytest.mark.parametrize("gravity", [True, False])
@pytest.mark.parametrize("knock", [pothole, dropped])
def test_a_knock_before_a_hard_stop_is_only_braking(knock, gravity):
    readings = knocked(journey(30.5, (4, -0.55), 20, speed=60), knock, hertz=100, gravity=gravity)
    assert watch(readings).kinds == ["harsh_braking"]


def test_the_agent_reports_a_crash_that_its_readings_are_too_thin_to_show_even_across_a_restart():
    def new_pipeline():
        return DevicePipeline("fleet", "van", GroupSettings(), ["sensors"])

    readings, first = recorded(collision(80, 70, 0.08), X_UP, hertz=100), new_pipeline()  # 25 g
    before = first.process({"sensors": readings[readings.time < START + 30.05]})
    after = restored(first, new_pipeline()).process({"sensors": readings[readings.time >= START + 30.05]})
    assert before.alerts + after.alerts == watch(readings).alerts
    assert [(alert.kind, alert.severity) for alert in after.alerts] == [("suspected_crash", "critical")]
    assert watch(together(before.readings, after.readings), detected=True).kinds == []
