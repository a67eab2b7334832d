import pytest

from roadwatch.stream.monitor import Outputs
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, Seen, arriving, drive, hazard, monitor, watch

FAST = drive(400, speed=90)  # 10 km north


@pytest.mark.parametrize("every", [1, 30])
@pytest.mark.parametrize("detected", [False, True])
def test_a_vehicle_is_warned_once_and_again_if_it_keeps_its_speed(every, detected):
    warning, second = watch(FAST[::every], hazard(6100, 100), detected=detected).revisions
    assert (warning.kind, second.kind) == ("ice_ahead", "too_fast_for_conditions")
    assert 2.2 < warning.evidence["distance_km"] <= 3 and second.evidence["distance_km"] <= 1
    assert "Bridge (wet road)" in warning.message and warning.evidence["hazard"] == "icing-bridge"


@pytest.mark.parametrize("readings", [drive(130, (6, -0.1), 300, speed=90), drive(700, speed=45)])
def test_a_driver_who_slows_or_is_slow_hears_no_more(readings):
    assert watch(readings, hazard(6000)).kinds == ["ice_ahead"]


@pytest.mark.parametrize("notice", [hazard(-500), hazard(5000, 2000), hazard(20_000), hazard(6000, lasts=60)])
def test_ice_behind_aside_far_off_or_expired_is_no_warning(notice):
    assert watch(FAST, notice).kinds == []


def test_parked_vehicles_and_backlogs_are_not_warned():
    assert watch(drive(400, speed=0), hazard(500)).kinds == []
    assert watch(FAST, hazard(6000), now=START + 3000).kinds == []


def test_a_repeated_notice_warns_no_second_time_and_a_withdrawal_ends_it():
    for lasts, kinds in ((3600, ["ice_ahead", "too_fast_for_conditions"]), (0, ["ice_ahead"])):
        fleet, out = monitor(), Outputs()
        fleet.inform(hazard(6000), START, out)
        fleet.process(arriving(FAST[:150]), out)
        fleet.inform(hazard(6000, issued=START + 150, lasts=lasts), START + 150, out)
        fleet.process(arriving(FAST[150:]), out)
        assert [alert.kind for alert in Seen(out.events).revisions] == kinds


def test_each_station_on_the_way_and_each_trip_has_its_own_warning():
    notices = [hazard(north, station=f"s{north}", lasts=9000) for north in (4000, 5000, 9000)]
    elsewhere = [hazard(1000 * n, 30_000, station=f"far{n}") for n in range(300)]
    twice = Readings.concat([drive(800, speed=45), drive(800, speed=45, start=START + 4000)])
    assert [alert.detail for alert in watch(twice, *notices, *elsewhere).revisions] == ["s4000", "s5000", "s9000"] * 2
