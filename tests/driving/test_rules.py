import numpy as np
import pytest
from pydantic import ValidationError

from roadwatch.models.driving.settings import DrivingSettings
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.readings import Readings
from tests.driving import drives
from tests.driving.drives import START, changed, seconds

NORMAL = {"speed": 40, "rpm": 1800, "brake": 0, "clutch": 0, "fuel_level": 50, "coolant_temp": 90, "ignition": 1}
ENGINE = Readings.of(START + np.arange(1000), "van", **NORMAL)


def wavering(readings):
    """A real engine never holds one rpm. One that seems to is a stuck adapter."""
    rpm = readings.column("rpm")
    return readings.with_columns({"rpm": rpm + (rpm > 0) * (np.arange(len(rpm)) % 7)})


def watch(readings, **driving):
    return drives.watch(wavering(readings), **driving)


def detect(readings, **driving):
    return drives.detect(wavering(readings), **driving)


@pytest.mark.parametrize(
    ("kind", "needs", "values"),
    [
        ("idling", 300, {"speed": 0, "rpm": 800}),
        ("over_revving", 5, {"rpm": 5000}),
        ("revving_parked", 3, {"speed": 0, "rpm": 2800}),
        ("low_fuel", 120, {"fuel_level": 5}),
        ("coolant_fault", 10, {"coolant_temp": 120}),
        ("long_braking", 30, {"brake": 20}),
        ("riding_clutch", 15, {"clutch": 30}),
    ],
)
def test_each_rule_needs_its_time_and_gives_one_episode(kind, needs, values):
    base = changed(ENGINE, slice(None), speed=32)
    assert watch(changed(base, slice(100, 100 + needs), **values)).kinds == []
    seen = watch(changed(base, slice(100, 100 + 2 * needs), **values))
    assert [(a.kind, seconds(a.start), seconds(a.end)) for a in seen.alerts] == [(kind, 100, 99 + 2 * needs)]
    assert [alert.late for alert in seen.revisions] == [False, False]


def test_shutting_off_is_an_alert_only_straight_after_hard_running():
    hard = changed(ENGINE, slice(100, 200), rpm=3500)
    assert watch(changed(hard, slice(215, None), rpm=0, ignition=0)).kinds == ["hot_shutdown"]
    assert watch(changed(hard, slice(300, None), rpm=0, ignition=0)).kinds == []


def test_steady_made_up_phases_and_a_stuck_adapters_hot_engine_still_raise_their_rules():
    hard = changed(changed(ENGINE[:150], slice(20, 110), rpm=3500), slice(110, None), speed=0, rpm=0, ignition=0)
    assert drives.watch(hard).kinds == ["hot_shutdown"]
    assert set(drives.watch(changed(ENGINE, slice(None), coolant_temp=120, rpm=5000)).kinds) == {
        "coolant_fault",
        "sensor_fault",
    }


def test_a_stall_is_not_confused_with_switching_off_or_a_hybrid():
    stalled = changed(ENGINE, slice(100, 105), rpm=0)
    assert watch(stalled).kinds == ["stall"]
    assert watch(changed(stalled, slice(100, 105), ignition=0)).kinds == []
    assert watch(changed(stalled, slice(None), clutch=np.nan)).kinds == []


def test_idling_is_seen_from_a_slow_trackers_ignition_and_never_without_an_engine():
    parked = Readings.of(START + np.arange(0, 900, 60), "van", speed=0, ignition=1)
    assert watch(parked).kinds == ["idling"]
    assert watch(changed(parked, slice(None), ignition=0)).kinds == []
    assert watch(changed(parked, slice(None), ignition=np.nan)).kinds == []


def test_values_from_separate_rows_are_held_but_not_for_ever():
    idle = changed(ENGINE, slice(None), speed=0, ignition=np.nan)
    assert watch(changed(changed(idle, slice(0, None, 2), rpm=np.nan), slice(1, None, 2), speed=np.nan)).kinds == [
        "idling"
    ]
    assert watch(changed(idle, slice(10, None), rpm=np.nan)).kinds == []
    assert watch(changed(changed(ENGINE, slice(10, None), rpm=np.nan), 9, rpm=6000)).kinds == []


def test_users_change_disable_and_add_rules():
    readings = changed(ENGINE, slice(None), speed=20, throttle=10)
    readings = changed(changed(readings, slice(100, 200), speed=0), slice(300, 320), throttle=95)
    rules = {"idling": {"for_s": 60}, "flooring_it": {"when": ["throttle >= 95"], "for_s": 10, "severity": "info"}}
    seen = watch(readings, rules=rules)
    assert seen.alerts == detect(readings, rules=rules).alerts
    assert [(a.message, a.severity) for a in seen.alerts] == [
        ("Idling for 99 s", "warning"),
        ("Flooring it for 19 s", "info"),
    ]
    assert watch(readings, rules={"idling": {"for_s": 60, "enabled": False}}).kinds == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"rules": {"mine": {"when": ["rmp > 3"], "for_s": 1}}}, "write a condition like"),
        ({"rules": {"mine": {"for_s": 1}}}, "when"),
        ({"rules": {"speeding": {"when": ["speed > 3"], "for_s": 1}}}, "name of its own"),
        ({"rules": {f"rule_{n}": {"when": ["speed > 3"], "for_s": 1} for n in range(30)}}, "at most 24"),
        ({"vehicles": {"van": "tank"}}, "car, van, truck, bus"),
        ({"forward_axis": "-z"}, "different axes"),
    ],
)
def test_bad_settings_say_what_is_wrong(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        DrivingSettings(**settings)


def test_each_real_idle_log_gives_one_alert_and_the_drives_none(shared_data, maps):
    readings, _ = read_recording([shared_data / "obd"], load_map(maps / "obd.toml"))
    found = sorted((alert.device, alert.kind) for alert in watch(readings).alerts)
    assert found == [(f"idle{number}", "idling") for number in (1, 2, 3)]
