"""Try your own settings on a recording before they reach a driver: pytest examples/test_replay.py

simulated_drive.csv is simulated: seven minutes of two vans, from `Fleet(2, seed=13)` in roadwatch.edge.simulator.
"""

from pathlib import Path

from roadwatch.testing import replay

DRIVE = Path(__file__).with_name("simulated_drive.csv")


def found(result):
    return [(alert.driver, alert.kind) for alert in result.alerts]


def test_one_driver_gets_alerts_and_the_other_none():
    result = replay(DRIVE)
    assert found(result) == [
        ("driver-01", "harsh_braking"),
        ("driver-01", "speeding"),
        ("driver-01", "harsh_cornering"),
    ]
    assert {trip.driver for trip in result.trips} == {"driver-01", "driver-02"}


def test_a_fleet_limit_of_70_also_catches_the_calm_driver():
    result = replay(DRIVE, settings={"driving": {"speed_limit": 70}})
    assert ("driver-02", "speeding") in found(result)


def test_a_rule_of_our_own():
    rule = {"when": ["speed > 75"], "for_s": 20, "severity": "info", "message": "Faster than is economical"}
    result = replay(DRIVE, settings={"driving": {"rules": {"uneconomical": rule}}})
    assert {driver for driver, kind in found(result) if kind == "uneconomical"} == {"driver-02"}
