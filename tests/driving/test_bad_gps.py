"""No fault of a receiver or a clock may give a false or repeated alert, or a false distance."""

import numpy as np
import pytest

from roadwatch.telemetry.gps_week import ROLLOVER_S
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import DAY, LAT, LON, START, changed, detect, drive, place, seconds, watch, without

CALM = drive(600, speed=54, speed_limit=60)  # 9 km
SPEEDING = drive(600, speed=54, speed_limit=40)
FAULTS = {
    "0,0": {"lat": 0, "lon": 0, "speed": 0, "heading": 0},
    "4,000 km away": {"lat": LAT - 36},
    "4,000 km away and fast": {"lat": LAT - 36, "speed": 140, "heading": 200},
    "absurd speed": {"speed": 380},
    "possible speed that the positions belie": {"speed": 140},
    "vague": {"lat": LAT + 0.02, "speed": 0, "accuracy": 3000},
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("rows", [slice(0, 1), slice(300, 301), slice(300, 303), slice(300, 308)], ids=str)
def test_bad_fixes_change_nothing(fault, rows):
    for readings, kinds in ((CALM, []), (SPEEDING, ["speeding"])):
        faulty = changed(readings, rows, **FAULTS[fault])
        seen = watch(faulty)
        assert seen.kinds == detect(faulty).kinds == kinds
        assert 8.6 < seen.km <= 9
        if rows.start:
            assert [trip.max_speed for trip in seen.trips] == [54]
            assert [alert.evidence["peak"] for alert in seen.alerts] == [54] * len(kinds)


@pytest.mark.parametrize("fault", sorted(FAULTS.keys() - {"possible speed that the positions belie"}))
def test_a_bad_fix_from_a_slow_tracker_changes_nothing(fault):
    seen = watch(changed(CALM[::30], 10, **FAULTS[fault]))
    assert seen.kinds == [] and seen.km == pytest.approx(8.55, abs=0.05)


@pytest.mark.parametrize("speeds", [[0], [25], [85], [30, 80], [0, 0]], ids=str)
def test_a_speed_that_drops_out_is_no_manoeuvre(speeds):
    assert watch(changed(CALM, slice(300, 300 + len(speeds)), speed=speeds)).kinds == []


def test_one_wrong_heading_is_no_manoeuvre():
    assert watch(changed(CALM, 300, heading=25)).kinds == []


@pytest.mark.parametrize("outage", [90, 3 * 3600])
def test_a_real_move_during_an_outage_is_believed_but_not_counted(outage):
    after = drive(300, (2, -0.5), 20, speed=108, start=START + 600 + outage, north=9000 + 25 * outage, speed_limit=130)
    seen = watch(Readings.concat([CALM, after]))
    assert seen.kinds == ["harsh_braking"]
    assert seen.km == pytest.approx(9 + 9.45, abs=0.2)
    assert len(seen.trips) == (1 if outage < 600 else 2)


@pytest.mark.parametrize("every", [1, 30])
@pytest.mark.parametrize("has_speed", [True, False])
def test_jitter_while_parked_is_no_trip(every, has_speed):
    random, count = np.random.default_rng(0), 4 * 3600
    lat, lon = place(*random.normal(0, 12, (2, count)))
    speed, heading = np.abs(random.normal(0, 3.5, count)), random.uniform(0, 360, count)
    parked = Readings.of(START + np.arange(count), "van", lat=lat, lon=lon, speed=speed, heading=heading)[::every]
    assert watch(parked if has_speed else without(parked, "speed"), speed_limit=10).events == []


def test_jitter_after_a_trip_does_not_lengthen_it():
    moving, random = drive(300, (8, -0.2), 2, speed=54), np.random.default_rng(0)
    lat, lon = place(4557 + random.normal(0, 10, 3000), random.normal(0, 10, 3000))
    parked = Readings.of(START + 310 + np.arange(3000), "van", lat=lat, lon=lon, speed=random.uniform(0, 2.5, 3000))
    (trip,) = watch(Readings.concat([moving, parked])).trips
    assert trip.distance_km == pytest.approx(4.55, abs=0.06) and seconds(trip.end) == pytest.approx(307, abs=2)


@pytest.mark.parametrize("every", [1, 30])
def test_a_position_that_is_sent_again_under_new_times_is_not_driving(every):
    readings = drive(100, 1800, speed=90, speed_limit=100)
    stuck = changed(readings, slice(90, None), lat=readings.column("lat")[90], lon=LON, speed_limit=50)[::every]
    seen = watch(stuck)
    assert seen.kinds == [] and seen.km == pytest.approx(2.25, abs=0.06)


def test_a_clock_that_stands_still_gives_nothing():
    assert watch(changed(SPEEDING, slice(None), time=0), now=START).events == []


def test_a_receiver_that_freezes_and_catches_up_is_no_manoeuvre():
    readings = drive(20, (10, -0.22), 20, speed=100)
    frozen = {name: readings.column(name)[21] for name in ("lat", "lon", "speed")}
    assert watch(changed(readings, slice(22, 24), **frozen)).kinds == []


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("chunk", [1, 50])
@pytest.mark.parametrize("backlog_first", [True, False])
def test_a_days_backlog_between_live_readings_keeps_its_own_times_and_is_late(marked, chunk, backlog_first):
    old = drive(200, (2, -0.5), 398, speed=90, start=START - DAY, east=50_000, speed_limit=70)
    live = drive(400, (3, 0.4), 197, speed=40, speed_limit=90)
    both = Readings.concat([old, live] if backlog_first else [live, old])
    order = np.argsort(np.tile(np.arange(600) // chunk, 2), kind="stable")
    mixed = both[order]
    is_old = mixed.time < START
    seen = watch(mixed, now=np.maximum(mixed.time, START), lane=is_old * marked)
    apart = watch(old, now=START).alerts + watch(live).alerts
    assert sorted(seen.alerts, key=lambda alert: alert.start) == apart
    assert [(alert.kind, alert.late) for alert in apart] == [
        ("speeding", True),
        ("harsh_braking", True),
        ("harsh_acceleration", False),
    ]
    assert len(seen.trips) == 2 and seen.km == pytest.approx(watch(old).km + watch(live).km)


def test_a_backlog_that_fills_a_gap_counts_its_distance_once():
    mixed = CALM[np.r_[0:200, 400:450, 200:400, 450:600]]
    assert watch(mixed).km == pytest.approx(9, abs=0.2)


def test_readings_that_are_sent_twice_count_once():
    readings = drive(100, (2, -0.5), 100, speed=90, speed_limit=70)
    once = watch(readings)
    for order in (np.r_[0:150, 50:202], np.r_[0:202, 0:202], np.repeat(np.arange(202), 2)):
        again = watch(readings[order])
        assert (again.revisions, again.km) == (once.revisions, once.km)


def test_the_week_rollover_changes_nothing():
    readings = drive(400, (2, -0.5), 100, speed=90, speed_limit=70)
    rolled = changed(readings, slice(150, None), time=readings.time[150:] - ROLLOVER_S)
    assert watch(rolled, now=readings.time).events == watch(readings).events
    assert detect(rolled).events == detect(readings).events
    throughout = changed(readings, slice(None), time=readings.time - ROLLOVER_S)
    assert watch(throughout, now=readings.time).events == watch(readings).events


@pytest.mark.parametrize("time", [0, 86_400 * 5, START + 3600, START + 50 * 365 * DAY])
@pytest.mark.parametrize("row", [0, 300])
def test_one_reading_from_a_wrong_clock_changes_nothing(time, row):
    faulty = changed(SPEEDING, row, time=time)
    seen = watch(faulty, now=SPEEDING.time)
    assert seen.kinds == detect(faulty).kinds == ["speeding"]
    assert len(seen.trips) == 1 and 8.85 < seen.km <= 9


@pytest.mark.parametrize("error", [-START, 50 * 365 * DAY])
def test_a_clock_that_is_set_in_mid_drive_gives_nothing_false(error):
    readings = drive(400, (2, -0.5), 198, speed=54)
    faulty = changed(readings, slice(0, 100), time=readings.time[:100] + error)
    seen = watch(faulty, now=readings.time)
    assert seen.alerts == detect(faulty).alerts == watch(readings).alerts != []
    assert seen.km == pytest.approx(watch(readings).km, abs=0.15)
