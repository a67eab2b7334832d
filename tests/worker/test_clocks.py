"""Wrong clocks, the server's or a device's, cost no reading and no alert, and people are told."""

import msgspec
import pytest

from roadwatch.telemetry.events import Alert, Quarantined, StationStatus, Trip, moment
from roadwatch.telemetry.readings import Readings
from roadwatch.testing import replay
from tests.rig import essentials
from tests.worker.bench import HOUR, NOW, batch

DAY, YEAR = 24 * HOUR, 365 * 24 * HOUR
LIMIT = "defaults.driving.speed_limit = 80\n"
FLEET_NEAR_ROADS = LIMIT + 'groups.g.hazards_from = ["roads"]\n'


def road(time, icy, skew=0, topic="s/telemetry"):
    wobble = time // 600 % 5 / 10
    surface = {"surface_temp": (-0.2 if icy else 1.5) - wobble, "surface_state": "ice" if icy else "dry"}
    return topic, {
        "time": time + skew,
        "air_temp": 1 + wobble,
        "dew_point": -6 + wobble,
        "lat": 50,
        "lon": 10,
    } | surface


def report(bench, minutes, icy, **options):
    for _ in range(minutes // 10):
        bench.run_until(time := bench.now + 600, road(time, icy, **options))


def outlook(bench):
    status = bench.events(StationStatus)[-1]
    assert 0 <= bench.now - status.time.timestamp() < 1200
    return status.outlook


def still_open(bench, *kinds):
    return [alert for kind in kinds for alert in bench.alerts(kind) if alert.end is None]


@pytest.mark.parametrize("leap", [HOUR, DAY, YEAR, -HOUR, -YEAR])
def test_a_short_leap_of_the_servers_clock_changes_nothing(bench, leap):
    bench.start(LIMIT)
    report(bench, 30, icy=False)
    bench.drive(20, speed=100)
    bench.clock_error = leap
    bench.drive(3, speed=100)
    bench.clock_error = 0
    bench.drive(20, speed=100)
    report(bench, 30, icy=True)
    assert outlook(bench) == "icing"
    assert {(alert.kind, alert.late) for alert in bench.events(Alert)} == {("speeding", False), ("icing", False)}
    assert len(bench.alerts("speeding")) == 1


def test_a_lasting_leap_that_the_readings_contradict_is_reported_and_not_followed(bench):
    bench.start(LIMIT).drive(5, speed=50)
    bench.clock_error = HOUR
    bench.drive(200, speed=100)
    assert [alert.late for alert in bench.alerts("speeding")] == [False]
    assert "leapt 60 min ahead" in still_open(bench, "clock_fault")[0].message
    bench.clock_error = 0
    bench.drive(10, speed=50)
    assert not still_open(bench, "clock_fault")


@pytest.mark.parametrize("leap", [HOUR, YEAR, -3 * HOUR])
def test_a_lasting_leap_is_not_believed_before_the_stations_have_reported(bench, leap):
    report(bench, 20, icy=False)
    bench.cycle(after=20)
    bench.clock_error = leap
    report(bench, 30, icy=True)
    assert outlook(bench) == "icing"
    assert sorted((alert.kind, alert.end) for alert in {a.id: a for a in bench.events(Alert)}.values()) == [
        ("clock_fault", None),
        ("icing", None),
    ]


@pytest.mark.parametrize("error", [DAY, -DAY])
def test_a_correction_of_the_servers_clock_blinds_no_late_station(bench, error):
    bench.clock_error = error
    report(bench.start(), 20, icy=False, skew=-400)
    bench.clock_error = 0
    report(bench, 30, icy=True, skew=-400)
    assert still_open(bench, "icing")


def test_a_server_that_starts_far_ahead_of_its_stations_names_the_skew(bench):
    bench.clock_error = DAY
    report(bench.start(), 30, icy=True)
    assert "24 h behind" in still_open(bench, "clock_skew")[0].message


def test_a_station_that_repeats_an_old_reading_or_is_hours_late_has_no_skew(bench):
    for _ in range(30):
        bench.cycle(road(NOW - DAY, False), road(bench.now, False, -2 * HOUR, "late/telemetry"), after=50)
    assert bench.alerts("clock_skew") == []


@pytest.mark.parametrize("error", [-HOUR, HOUR])
def test_a_correction_of_the_servers_clock_is_followed_with_the_first_reading(bench, error):
    bench.clock_error = error
    bench.start(LIMIT).drive(10, speed=50)
    bench.clock_error = 0
    bench.drive(30, speed=100)
    assert abs(bench.event_batches()[-1].clocks["g"].timestamp() - bench.now) < 10
    assert [alert.late for alert in bench.alerts("speeding")] == [False]


@pytest.mark.parametrize("leap", [HOUR, DAY, YEAR])
@pytest.mark.parametrize("devices_share_it", [False, True])
@pytest.mark.parametrize("restart_when_mended", [False, True])
def test_a_leap_that_was_believed_is_undone_within_a_step(bench, leap, devices_share_it, restart_when_mended):
    bench.start(LIMIT)
    report(bench, 60, icy=False)
    bench.drive(20, speed=50)
    bench.clock_error, skew = leap, leap * devices_share_it
    bench.start().cycle(road(bench.now, True, skew), ("v/telemetry", {"time": bench.now + 1 + skew, "speed": 50}))
    bench.run_until(bench.now + 100)
    bench.clock_error = 0
    (bench.start() if restart_when_mended else bench).drive(20, speed=100)
    bench.cycle(road(bench.now, True))
    bench.run_until(bench.now + 1000)
    assert outlook(bench) == "icing"
    assert [(alert.kind, alert.late) for alert in still_open(bench, "icing", "device_silent")] == [("icing", False)]
    assert all(alert.start.timestamp() <= bench.now for alert in still_open(bench, "icing"))
    assert [(alert.late, alert.end is None) for alert in bench.alerts("speeding")] == [(False, False)]
    assert bench.stored() == 6 + 20 + 2 + 20 + 1


def test_a_hazard_from_a_clock_that_was_ahead_does_not_hide_later_ones(bench):
    def hazard(issued, lasts):
        times = {"issued": moment(issued).isoformat(), "expires": moment(issued + lasts).isoformat()}
        about = {"type": "hazard", "group": "roads", "alert_id": "a", "station": "s", "name": "", "mechanism": "snow"}
        return "roads/s/hazard", about | times | {"lat": 50.02, "lon": 10, "severity": "critical"}

    bench.start(FLEET_NEAR_ROADS).drive(1, speed=0)
    bench.cycle(hazard(NOW + DAY, 0))
    bench.cycle(hazard(NOW, HOUR))
    for second in range(30):
        bench.drive(1, speed=72, lat=50 + second * 0.00018, lon=10)
    assert len(bench.alerts("ice_ahead")) == 1


@pytest.mark.parametrize(("skew", "named"), [(600, "10 min ahead"), (3 * HOUR, "3 h ahead"), (YEAR, "365 days ahead")])
def test_a_station_that_is_ahead_is_stored_as_dated_and_judged_now(bench, skew, named):
    report(bench, 30, icy=False, skew=skew)
    report(bench, 30, icy=True, skew=skew)
    assert [row["time"] for row in bench.rows()] == [NOW + 600 * step + skew for step in range(1, 7)]
    assert outlook(bench) == "icing"
    assert named in still_open(bench, "clock_skew")[0].message
    bench.start()
    report(bench, 40, icy=True)
    assert (outlook(bench), len(bench.alerts("clock_skew")), still_open(bench, "clock_skew")) == ("icing", 1, [])


@pytest.mark.parametrize("skew", [3 * HOUR, YEAR])
def test_one_station_reading_dated_ahead_hides_no_later_one(bench, skew):
    report(bench, 10, icy=False, skew=skew)
    report(bench, 40, icy=True)
    assert outlook(bench) == "icing"


def test_a_vehicle_that_is_ahead_is_watched_before_and_after_its_clock_is_mended(bench):
    bench.start(LIMIT)
    for skew, speed in [(600, 100), (600, 50)] * 12 + [(0, 50), (0, 50)]:
        rows = [{"time": bench.now + second + skew, "speed": speed} for second in range(1, 31)]
        bench.cycle(("v/telemetry", rows), after=30)
    bench.drive(5, speed=50)
    bench.drive(30, speed=100)  # at times that it has used before
    assert len(bench.alerts("speeding")) == 13
    assert (bench.events(Quarantined), len(bench.alerts("clock_skew"))) == ([], 1)


@pytest.mark.parametrize("skew", [2 * HOUR, YEAR])
def test_one_reading_dated_ahead_does_not_break_a_trip(bench, skew):
    bench.start(LIMIT).drive(20, speed=100)
    bench.cycle(("v/telemetry", {"time": NOW + skew, "speed": 100}))
    bench.drive(20, speed=100)
    assert (bench.stored(), len(bench.alerts("speeding"))) == (41, 1)
    assert len({trip.id for trip in bench.events(Trip)}) == 1


def warn(bench, skew=0):
    bench.cycle(("v/telemetry", {"time": bench.now + 1 + skew, "speed": 50, "adas_alert": "FCW"}), after=1)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_warning_in_the_first_reading_that_is_ahead_is_raised(bench, restarts):
    bench.start(LIMIT).drive(20, speed=50)
    for _ in range(3):
        warn(bench.start() if restarts else bench, skew=600)
    warn(bench)
    bench.drive(30, speed=100)
    assert (len(bench.alerts("adas_alert")), len(bench.alerts("speeding"))) == (4, 1)


def test_an_old_buffer_that_bears_out_a_false_leap_costs_no_warning(bench):
    bench.drive(20, speed=50)
    bench.clock_error = -HOUR
    bench.cycle(("parked/telemetry", {"time": bench.now - HOUR, "speed": 0}))
    for error in (-HOUR, -HOUR, 0, 0):
        bench.clock_error = error
        warn(bench)
    assert len(bench.alerts("adas_alert")) == 4


@pytest.mark.parametrize("rows_a_message", [1, 7, 1000])
def test_a_buffer_in_which_the_clock_is_mended_is_analysed_whole(bench, rows_a_message):
    speeds = [50] * 10 + [100] * 30 + [50] * 20
    rows = [{"time": start + n, "speed": speed} for start in (NOW + 600, NOW - 60) for n, speed in enumerate(speeds)]
    bench.start(LIMIT)
    for first in range(0, len(rows), rows_a_message):
        bench.cycle(("v/telemetry", rows[first : first + rows_a_message]))
    assert (bench.stored(), len(bench.alerts("speeding"))) == (120, 2)


def test_a_server_that_is_behind_keeps_every_reading_and_raises_one_alert(bench):
    bench.clock_error = -600
    bench.start()
    for _ in range(10):
        bench.cycle(*((f"v{n}/telemetry", {"time": bench.now, "speed": 50}) for n in range(20)), after=1)
    assert bench.stored() == 200
    assert [(alert.kind, "10 min ahead of the server's" in alert.message) for alert in bench.events(Alert)] == [
        ("clock_fault", True)
    ]


def test_a_restart_does_not_report_many_wrong_clocks_as_mended(bench):
    def hear_stations(skew):
        for number in range(8):
            bench.cycle(road(bench.now, False, skew, f"s{number}/telemetry"), after=50)

    bench.cycle(*(road(bench.now, False, HOUR, f"s{number}/telemetry") for number in range(8)))
    bench.start()
    hear_stations(HOUR)
    assert {(alert.kind, alert.end) for alert in bench.events(Alert)} == {("clock_fault", None)}
    bench.start()
    for _ in range(3):
        hear_stations(0)
    assert still_open(bench, "clock_fault") == []


@pytest.mark.parametrize(("junk", "kind"), [(2, "clock_skew"), (50, "clocks_skewed")])
def test_junk_dated_ahead_is_not_blamed_on_the_server_and_its_alert_goes_with_it(bench, junk, kind):
    names = [f"j{n}" for n in range(junk)]
    bench.drive(6, speed=50)
    bench.cycle(("feed-x/telemetry", [{"device": name, "time": NOW + YEAR, "speed": 1} for name in names]))
    bench.drive(6, speed=50)
    assert {alert.kind for alert in bench.events(Alert)} == {kind}
    bench.journal.request_removal("g", names)
    bench.drive(12, speed=50)
    assert still_open(bench, kind) == []


def test_a_recording_played_at_its_own_pace_leaves_no_alert_open(bench):
    for seq in range(1, 16):
        body = {"time": [bench.now - YEAR], "numbers": {"speed": [50]}, "final": seq == 15}
        bench.cycle(("v/batch", batch(body, seq)), after=50)
    bench.cycle(after=10)
    assert [alert.end is None for alert in bench.alerts("clock_skew")] == [False]


def test_a_vehicle_that_is_steadily_behind_is_named_and_a_backlog_is_not(bench):
    for step in range(150):
        backlog = {"time": NOW - DAY + 60 * step, "speed": 50}
        bench.cycle(("slow/telemetry", {"time": bench.now - HOUR, "speed": 50}), ("back/telemetry", backlog), after=5)
    assert [(alert.device, "60 min behind" in alert.message) for alert in bench.alerts("clock_skew")] == [
        ("slow", True)
    ]


@pytest.mark.parametrize("start", [4e8, NOW + YEAR])
def test_a_devices_own_alert_with_a_wild_date_is_refused_and_its_readings_are_kept(bench, start):
    alert = msgspec.to_builtins(Alert.new("g", "v", "harsh_braking", "warning", moment(start)))
    bench.cycle(("v/batch", batch({"time": [NOW], "numbers": {"speed": [5]}, "alerts": [alert]})))
    assert {alert.kind for alert in bench.events(Alert)} == {"clock_skew"}
    assert (bench.stored(), len(bench.events(Quarantined))) == (1, 1)


@pytest.mark.parametrize("strays", [1, 3])
@pytest.mark.parametrize("place", [0, 12])
@pytest.mark.parametrize("rows_a_message", [1, 100])
def test_strays_in_a_recording_are_stored_and_stop_no_alert(bench, strays, place, rows_a_message):
    start = NOW - 5 * YEAR
    recording = [road(start + 600 * step, icy=step > 24)[1] for step in range(36)]
    rows = [*recording[:place], *(road(NOW + n, False)[1] for n in range(strays)), *recording[place:]]
    bench.start('worker.clock = "data"')
    for first in range(0, len(rows), rows_a_message):
        bench.cycle(("s/telemetry", rows[first : first + rows_a_message]))
    columns = {name: [row[name] for row in recording] for name in recording[0]}
    expected = replay(Readings.of(device="s", **columns), group="g").alerts
    assert bench.stored() == len(rows)
    assert [alert.kind for alert in expected] == ["icing"]
    if place and strays > rows_a_message:  # they bear each other out, until the recording goes on
        assert [alert.start.replace(microsecond=0) for alert in bench.alerts("icing")] == [expected[0].start]
    else:
        assert essentials(bench.events(Alert)) == essentials(expected)


def test_a_recording_may_have_a_gap_of_days(bench):
    bench.start(LIMIT + 'worker.clock = "data"')
    times = [NOW - YEAR + second for second in (*range(30), *range(3 * DAY, 3 * DAY + 30))]
    for time in times:
        bench.cycle(("v/telemetry", {"time": time, "speed": 100}))
    expected = replay(Readings.of(times, "v", speed=100), group="g", settings={"driving": {"speed_limit": 80}}).alerts
    assert [alert.start for alert in bench.alerts("speeding")] == [alert.start for alert in expected] != []
