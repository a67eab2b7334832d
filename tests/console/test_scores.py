"""A period's score rests on the distance and the alerts of the same driving, and says what it leaves out."""

from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from roadwatch.console.database import CONSOLE_FILE, OPEN_ENDED, SCHEMA_STEPS
from roadwatch.console.event_index import follow_time_zones
from roadwatch.console.retention import expire
from roadwatch.console.views import fleet
from roadwatch.models.driving.score import SPEEDING_SPELL_S, score
from roadwatch.models.driving.standings import LONG_SPEEDING, ranked_standings
from roadwatch.store.database import connect
from roadwatch.telemetry.events import moment
from tests.console.scene import DAY, HOUR, NOW, VILNIUS, Scene, driving, trip

MIDNIGHT = NOW - 22 * HOUR  # with which today began in Vilnius
GPS = ("braking", "acceleration", "cornering", "speeding")
# Each begins a Monday. In Santiago the clocks changed at the midnight before, and in Lord Howe by half an hour.
MONDAYS = [
    datetime(2026, 1, 12, tzinfo=VILNIUS),
    datetime(2026, 3, 30, tzinfo=VILNIUS),
    datetime(2025, 9, 8, tzinfo=ZoneInfo("America/Santiago")),
    datetime(2025, 4, 7, tzinfo=ZoneInfo("Australia/Lord_Howe")),
    datetime(2026, 1, 12, tzinfo=ZoneInfo("Asia/Kathmandu")),
]


def night_drive(midnight=MIDNIGHT):
    alerts = [driving("Ann", midnight + minutes * 60) for minutes in (-20, 5, 10, 25)]
    return [trip("Ann", midnight - HOUR / 2, parts=GPS), *alerts]


def figures(standings):
    return [(each.driver, each.score.value, each.distance_km, each.alerts) for each in standings]


@pytest.mark.parametrize("order", [1, -1])
def test_a_trip_over_midnight_counts_with_its_alerts_whichever_arrives_first(scene, order):
    for event in night_drive()[::order]:
        scene.feed(event)
    group = scene.group("vans")
    for days in (1, 7, 0):
        assert figures(fleet.ranking(scene.console, group, days)) == [("Ann", 87, 100, 4)]
        assert [point.score.value for point in fleet.driver_detail(scene.console, group, "Ann", days).trend] == [87]


def test_a_trip_under_way_takes_its_alerts_along_into_the_new_day(scene):
    def today():
        return figures(fleet.ranking(scene.console, scene.group("vans"), 1))

    so_far = trip("Ann", MIDNIGHT - HOUR - 60, 50, ended=False, parts=GPS)
    scene.feed(so_far, driving("Ann", MIDNIGHT - 600), driving("Ann", MIDNIGHT + 60))
    assert today() == []
    scene.feed(msgspec.structs.replace(so_far, revision=1, driving_s=HOUR + 300))
    assert today() == [("Ann", 87, 50, 2)]


@settings(max_examples=30)
@given(st.sampled_from(MONDAYS), st.lists(st.integers(-36, 12), min_size=1, max_size=5, unique=True), st.randoms())
def test_every_period_has_whole_trips_in_any_zone_and_order(tmp_path_factory, monday, slots, chance):
    """Each trip has three alerts in 100 km, so any other ratio has parted the two."""
    scene, events = Scene(tmp_path_factory.mktemp("periods")), []
    scene.edit("vans", timezone=monday.tzinfo)
    for slot in slots:
        start, device = monday.timestamp() + slot * 2 * HOUR - chance.randrange(1800), chance.choice(["a", "b"])
        events.append(trip("Ann", start, device=device, parts=GPS))
        events += [driving("Ann", start + after, device=device) for after in (-2, chance.randrange(HOUR), HOUR + 30)]
    for event in chance.sample(events, len(events)):
        scene.feed(event, now=monday.timestamp() + 2 * DAY)
    group, day = scene.group("vans"), monday.toordinal()
    for span in [(day - 7, day - 1), *((first, first) for first in range(day - 4, day + 2))]:
        for standing in fleet.standings(scene.console, group, *span):
            assert (standing.alerts / standing.distance_km, standing.score.value) == (0.03, 89)
    trips, alerts = events[::4], [event for place, event in enumerate(events) if place % 4]
    assert fleet.standings(scene.console, group, day, day + 6) == ranked_standings(trips, alerts, monday.timestamp())
    assert fleet.ranking(scene.console, group, 0) == ranked_standings(trips, alerts)


def test_trips_and_alerts_that_an_earlier_release_parted_are_booked_together(tmp_path):
    (drive, *alerts), encode = night_drive(), msgspec.msgpack.encode
    old = connect(tmp_path / CONSOLE_FILE, SCHEMA_STEPS[:5])
    old.execute("INSERT INTO groups (name, clock, live, heard, zone) VALUES ('vans', ?, 0, 0, 'Europe/Vilnius')", [NOW])

    def day(event):
        return event.start.astimezone(VILNIUS).toordinal()

    km = msgspec.json.encode({"km": 100, **drive.measured_km}).decode()
    old.execute(
        "INSERT INTO trips VALUES (1, ?, 'vans', 'Ann', ?, 1, ?, 0, ?, 0, ?)",
        (drive.id, drive.start.timestamp(), day(drive), km, encode(drive)),
    )
    old.executemany(
        """INSERT INTO alerts VALUES
        (NULL, ?1, 'vans', 'harsh_braking', 'warning', 1, 'van-1', 'Ann', ?2, ?2, ?3, 0, 0, 'new', 0, ?4)""",
        [(alert.id, alert.start.timestamp(), day(alert), encode(alert)) for alert in alerts],
    )
    old.close()
    scene = Scene(tmp_path)
    follow_time_zones(scene.console)
    assert figures(fleet.ranking(scene.console, scene.group("vans"), 1)) == [("Ann", 87, 100, 4)]


def test_an_hour_of_speeding_costs_more_than_a_minute_until_it_is_dismissed(scene):
    def speeding(driver, seconds):
        end = moment(NOW - 2 * HOUR + seconds)
        return driving(driver, NOW - 2 * HOUR, "speeding", device=driver, end=end, revision=1)

    def speeding_parts(standings):
        return {each.driver: each.score.parts[3].value for each in standings}

    trips = [trip(driver, NOW - 2 * HOUR, device=driver, parts=GPS) for driver in ("Ann", "Bob")]
    alerts = [speeding("Ann", 60), speeding("Bob", HOUR)]
    scene.feed(*trips, *(replace(alert, end=None, revision=0) for alert in alerts))
    scene.feed(*alerts)
    group = scene.group("vans")
    assert speeding_parts(fleet.ranking(scene.console, group, 1)) == {"Ann": 95, "Bob": 57}
    assert speeding_parts(ranked_standings(trips, alerts)) == {"Ann": 95, "Bob": 57}
    for change in ("UPDATE alerts SET state = 'dismissed'", "DELETE FROM alerts"):
        scene.console.database.sql.execute(change)
        assert speeding_parts(fleet.standings(scene.console, group, *group.period(1))) == {"Ann": 100, "Bob": 100}


def test_long_speeding_that_an_earlier_release_stored_counts_in_full(tmp_path):
    old = connect(tmp_path / CONSOLE_FILE, SCHEMA_STEPS[:5])
    old.executemany(
        "INSERT INTO alerts VALUES (NULL, ?, 'vans', 'speeding', 'warning', 1, 'v', 'A', 0, ?, 1, 0, 0, 'new', 0, '')",
        [("short", 60), ("long", HOUR), ("open", OPEN_ENDED)],
    )
    old.close()
    with closing(connect(tmp_path / CONSOLE_FILE, SCHEMA_STEPS)) as sql:
        totals = dict(sql.execute("SELECT item, amount FROM totals"))
    assert totals == {"speeding/warning": 3, LONG_SPEEDING: HOUR - SPEEDING_SPELL_S}


def test_an_alert_far_from_any_trip_counts_on_its_own_day(scene):
    scene.feed(trip("Ann", MIDNIGHT - 2 * HOUR), driving("Ann", MIDNIGHT + HOUR, "idling"))
    assert figures(fleet.ranking(scene.console, scene.group("vans"), 1)) == [("Ann", None, 0, 1)]


@pytest.mark.parametrize(
    ("measured", "status"),
    [
        ({"speeding": 100}, "partly measured"),
        (dict.fromkeys(("braking", "acceleration", "cornering", "care"), 100), "partly measured"),
        (dict.fromkeys(GPS, 30), "partly measured"),
        (dict.fromkeys(GPS, 90), "scored"),
        (dict.fromkeys(("braking", "acceleration", "speeding"), 100), "scored"),
        ({}, "not measured"),
    ],
)
def test_a_score_that_leaves_out_much_of_the_driving_says_so(measured, status):
    assert score({}, measured, 100).status == status


def test_a_partly_measured_100_ranks_after_every_measured_driver():
    trips = [trip(name, NOW, device=name, parts=GPS) for name in ("Ann", "Bob")]
    trips += [trip("Phone", NOW, 900, parts=["speeding"]), trip("New", NOW, 5, device="new")]
    alerts = [driving("Bob", NOW + second, device="Bob", end=moment(NOW + 99)) for second in range(20)]
    ranking = [(each.rank, each.driver, each.score.value) for each in ranked_standings(trips, alerts)]
    assert ranking == [(1, "Ann", 100), (2, "Bob", 71), (3, "Phone", 100), (None, "New", None)]


def test_alerts_in_a_part_with_no_score_are_still_something_to_coach():
    assert score({("speeding", "critical"): 2}, {"braking": 100, "speeding": 5}).coach == "speeding"


@pytest.mark.parametrize("older", ["trips", "alerts"])
def test_retention_takes_a_days_distance_and_its_alerts_together(scene, older):
    sql, long_ago = scene.console.database.sql, NOW - 900 * DAY
    for day in (0, 5):
        scene.feed(trip("Ann", long_ago + day * DAY), driving("Ann", long_ago + day * DAY + 60))
    expire(scene.console.database, DAY)  # which starts its clock
    sql.execute(f"UPDATE {older} SET stored = stored - ?", [2 * DAY])
    for table in ("trips", "alerts"):
        sql.execute(f"UPDATE {table} SET stored = stored - ? WHERE start < ?", [2 * DAY, long_ago + DAY])
    expire(scene.console.database, DAY)
    assert [sql.execute(f"SELECT start FROM {table}").fetchall() for table in ("trips", "alerts")] == [
        [(long_ago + 5 * DAY,)],
        [(long_ago + 5 * DAY + 60,)],
    ]
