"""A corrected roster moves the past, and a tidied one does not. The driving is simulated."""

import sqlite3
from contextlib import closing

import msgspec
import pytest

from roadwatch.broker.session import Message
from roadwatch.store.journal import Journal
from roadwatch.stream.fleet import monitor
from roadwatch.stream.recount.vehicle import Recounter
from roadwatch.stream.series_writer import SeriesWriter
from roadwatch.telemetry.events import Alert, Trip, moment
from tests.records.office import DAY, HOUR, MONDAY, assert_same, drive, on_both_stores, roster_text, together
from tests.rig import Rig, write_recording
from tests.servers import wait_for
from tests.worker.bench import batch

DAYS = together(*(drive(MONDAY + day * DAY, 600) for day in range(3)))
LATER = drive(MONDAY + 9 * DAY, 5, "bus")  # its time ends any trip that the worker still has
ANN, BOB, CY = ("ann", 0), ("bob", DAY), ("cy", 2 * DAY)
CORRECTIONS = {
    "another name": ([ANN, BOB, CY], [ANN, ("di", DAY), CY]),
    "a handover moves into a speeding episode": ([ANN, BOB], [ANN, ("bob", DAY + 150)]),
    "a handover moves out of a trip": ([ANN, ("bob", DAY + 150)], [ANN, ("bob", DAY + HOUR)]),
    "a first roster": ([], [ANN, BOB]),
    "a later start": ([("ann", 0, HOUR)], [("ann", 300, HOUR)]),
    "another vehicle": ([("ann", 0, HOUR)], [("ann", 0, HOUR, "bus")]),
    "the first row is moved to the evening": ([("ann", 0, HOUR), BOB], [("ann", 12 * HOUR, 13 * HOUR), BOB]),
    "the first row is moved a day back": ([("ann", 0, HOUR), BOB], [("ann", -DAY, HOUR - DAY), BOB]),
    "a wrong last row is deleted": ([ANN, BOB], [ANN]),
}


@pytest.mark.parametrize(("wrong", "right"), CORRECTIONS.values(), ids=CORRECTIONS)
def test_a_correction_gives_what_the_right_roster_would_have(office, wrong, right):
    expected = office(*right).load(DAYS, LATER)
    assert_same(office(*wrong).load(DAYS, LATER).roster(*right).load(DAYS), expected)
    live = office(*wrong).serve(DAYS, LATER)
    published = len(live.published)
    assert_same(live.serve(lambda: live.roster(*right)), expected)
    assert len(live.published) == published


@pytest.mark.parametrize("office", ["influx"], indirect=True)
def test_influxdb_keeps_no_point_under_the_wrong_driver(office):
    right = [("di", 0), ("bob", DAY + 150)]
    expected = office(*right).load(DAYS)
    assert_same(office(ANN, BOB).load(DAYS).roster(*right).load(DAYS), expected)
    assert_same(office(ANN, BOB).load(DAYS).roster(*right).serve(), expected)


@pytest.mark.parametrize(
    "tidied",
    [[CY], [ANN, CY], [], [("ann", 7 * DAY)]],
    ids=["the oldest rows", "a leaver's row", "all rows", "next week's file"],
)
def test_dropping_old_rows_changes_nothing(office, tidied):
    site = office(ANN, BOB, CY).load(DAYS)
    before = site.records()
    assert site.serve(lambda: site.roster(*tidied)).records() == before
    assert site.load(DAYS).serve().records() == before


def test_archives_can_each_be_imported_under_their_own_roster_in_any_order(office):
    site = office()
    for day, driver in ((1, "bob"), (0, "ann"), (2, "cy")):
        site.roster((driver, day * DAY, day * DAY + HOUR)).load(DAYS[day * 600 : day * 600 + 600])
    assert site.serve().drivers(Trip) == ["ann", "bob", "cy"]


def test_a_dropped_row_names_nobody_from_then_on_and_can_still_be_corrected(office):
    site = office(ANN).load(DAYS[:600]).roster().serve(DAYS[600:1200], LATER)
    assert site.drivers(Trip) == ["ann", None]
    assert site.roster(("bob", -HOUR, HOUR)).serve().drivers(Trip) == ["bob", None]


@on_both_stores
def test_a_driver_whom_the_readings_named_stays_even_if_the_roster_agreed(office):
    named = together(drive(MONDAY, 600, driver="ann"), DAYS[600:1200], drive(MONDAY + 2 * DAY, 600, driver="eve"))
    site = office(ANN).serve(named, LATER).roster(("bob", 0)).serve()
    assert site.drivers(Trip) == ["ann", "bob", "eve"]
    assert site.load(DAYS).drivers(Alert) == ["ann"] * 4 + ["bob"] * 4 + ["eve"] * 4


def test_a_correction_keeps_dismissals_and_judges_by_no_later_limit(office):
    site = office(ANN).serve(DAYS, LATER)
    site.handle(site.shown(Alert)[0], "dismissed", "An emergency")
    site.roster(ANN, ("bob", 150)).serve()  # which parts the dismissed episode
    assert site.sql("SELECT driver, note FROM alerts JOIN actions ON alert = id WHERE alerts.state = 'dismissed'") == [
        ("ann", "An emergency"),
        ("bob", "An emergency"),
    ]
    alerts = [alert.id for alert in site.shown(Alert)]
    site.config.write_text(site.config.read_text().replace("= 80", "= 130"))
    site.roster(ANN, ("bob", 150), ("cy", DAY)).serve()
    assert [alert.id for alert in site.shown(Alert)] == alerts
    assert site.drivers(Alert) == ["bob"] * 3 + ["cy"] * 8


def test_an_agents_own_alert_moves_and_no_import_of_slower_readings_removes_it(office):
    alert = Alert.new("g", "van", "harsh_swerving", "warning", moment(MONDAY + 30))
    alert.end, alert.evidence = alert.start, {"source": "accelerometer"}
    sent = Message("roadwatch/v1/g/van/batch", batch({"alerts": [msgspec.to_builtins(alert)]}))
    site = office(ANN).serve(sent, DAYS[:600], LATER)
    site.roster(("bob", 0)).serve().load(DAYS)
    assert [alert.driver for alert in site.shown(Alert) if alert.kind == "harsh_swerving"] == ["bob"]


def test_what_an_agents_accelerometer_measured_stays_measured(office):
    numbers = {name: DAYS.columns[name][:600].tolist() for name in ("lat", "lon", "speed")}
    numbers |= {"accel_x": [0.0] * 600, "accel_y": [0.0] * 600, "accel_z": [9.8] * 600}
    body = {"time": DAYS.time[:600].tolist(), "numbers": numbers, "detected": True, "final": True}
    site = office(ANN).serve(Message("roadwatch/v1/g/van/batch", batch(body))).roster(ANN, ("bob", 150)).serve()
    shares = [trip.measured_km["cornering"] / trip.distance_km for trip in site.shown(Trip)]
    assert shares == pytest.approx([1, 1], abs=0.01)


@pytest.mark.parametrize("right", [[("bob", 0)], [ANN, ("bob", 50), ("ann", 100)]], ids=["all of it", "its start"])
def test_a_trip_that_is_under_way_is_corrected_by_its_end(office, right):
    site = office(ANN)
    site.serve(DAYS[:450], lambda: site.roster(*right), DAYS[450:452], DAYS[452:600], LATER)
    assert_same(site, office(*right).load(DAYS[:600], LATER))


def test_a_correction_outlasts_a_crash(office, monkeypatch):
    site = office(ANN).load(DAYS)
    with monkeypatch.context() as patch:
        patch.setattr(SeriesWriter, "correct_some", lambda _: False)
        assert site.roster(("bob", 0)).serve().drivers(Trip) == ["ann"] * 3
    assert site.serve().drivers(Trip) == ["bob"] * 3


def test_a_recount_that_fails_costs_its_vehicle_alone_until_the_next_start(office, monkeypatch):
    def shifts(van, bus):
        return (van, 0), (bus, 0, None, "bus")

    def fail_for_the_van(recounter, device, span):
        return 1 / 0 if device == "van" else recount(recounter, device, span)

    site, recount = office(*shifts("ann", "cy")), Recounter.after_correction
    site.load(together(DAYS[:600], drive(MONDAY + HOUR, 600, "bus")))
    with monkeypatch.context() as patch:
        patch.setattr(Recounter, "after_correction", fail_for_the_van)
        patch.setattr("roadwatch.stream.worker.REPORT_EVERY_S", 0)
        site.roster(*shifts("bob", "di")).serve(None, None)
    assert site.drivers(Trip) == ["ann", "di"]
    (fault,) = [alert for alert in site.shown(Alert) if alert.kind.endswith("_fault")]
    assert (fault.kind, fault.device, fault.end) == ("worker_fault", "van", None)
    assert site.serve().drivers(Trip) == ["bob", "di"]


def test_a_backlog_that_arrives_during_a_correction_is_not_deleted(office, monkeypatch):
    site, recount = office(ANN).load(DAYS[:40], DAYS[50:600], LATER), Recounter.after_correction
    backlog = [DAYS[40:50]]

    def overtaken(recounter, device, span):
        outcome = recount(recounter, device, span)
        if backlog:
            site.publish(backlog.pop())
        return outcome

    monkeypatch.setattr(Recounter, "after_correction", overtaken)
    assert_same(site.roster(("bob", 0)).serve(), office(("bob", 0)).load(DAYS[:600], LATER))


def test_what_an_earlier_release_rostered_is_corrected_too(office, monkeypatch):
    with monkeypatch.context() as patch:  # it flagged no driver, and remembered no roster's history
        patch.setattr(monitor, "DRIVER_INFERRED", None)
        patch.setattr("roadwatch.stream.roster_changes.followed", lambda before, file, *_: file)
        site = office(ANN).serve(DAYS[600:], LATER)
    site.load(drive(MONDAY, 600, driver="ann"))
    assert site.roster(("bob", 0)).serve().drivers(Trip) == ["ann", "bob", "bob"]


def test_a_running_serve_follows_the_file(tmp_path, roadwatch):
    (roster := tmp_path / "roster.csv").write_text(roster_text(ANN))
    with Rig(tmp_path, settings=f'groups.g.driving = {{ speed_limit = 80, roster = "{roster}" }}') as rig:
        file = write_recording(tmp_path / "days.jsonl", DAYS)
        roadwatch("import", file, "--group", "g", "--config", rig.config, *rig.store_flags)
        rig.worker(only=None)
        wait_for((rig.data / "console.sqlite").exists, "the console")
        roster.write_text(roster_text(ANN, ("bob", DAY + 300)))

        def counted():
            with closing(sqlite3.connect(rig.data / "console.sqlite")) as console:
                is_made = console.execute("SELECT 1 FROM sqlite_schema WHERE name = 'trips'").fetchone()
                return is_made and console.execute("SELECT driver FROM trips ORDER BY start").fetchall()

        wait_for(lambda: counted() == [("ann",), ("ann",), ("bob",), ("bob",)], "the trips to move")


def test_a_correction_of_a_trip_that_others_have_followed_is_done_with(office):
    site = office(("ann", 0, HOUR), BOB).load(DAYS).roster(("di", 0, HOUR), BOB).serve()
    with closing(Journal(site.data / "journal.sqlite")) as journal:
        assert (site.drivers(Trip), journal.corrections()) == (["di", "bob", "bob"], [])


def test_a_correction_of_a_vehicles_last_trip_is_done_with_after_its_next(office):
    site = office(("ann", 0, HOUR), BOB).load(DAYS[:600]).roster(("di", 0, HOUR), BOB).serve().serve(DAYS[1200:], LATER)
    with closing(Journal(site.data / "journal.sqlite")) as journal:
        assert (site.drivers(Trip), journal.corrections()) == (["di", "bob"], [])
