"""A backlog that comes after its times were imported is counted once. The driving is simulated."""

import msgspec
import numpy as np
import pytest

from roadwatch.broker.session import Message
from roadwatch.stream import imported_times
from roadwatch.telemetry.events import Alert, Trip, moment
from tests.records.office import DAY, HOUR, MONDAY, assert_same, drive, on_both_stores, together
from tests.worker.bench import batch

EARLIER, FIRST, SECOND = drive(MONDAY - DAY, 300), drive(MONDAY), drive(MONDAY + DAY)
LATER = drive(MONDAY + 9 * DAY, 5, "bus")  # its time ends any trip that the worker still has
SHIFTS = ("ann", 0, HOUR), ("bob", DAY)
ARRIVALS = {
    "the same readings": (FIRST, [FIRST[100:400], FIRST[400:]]),
    "more on either side": (FIRST[150:450], [FIRST[:300], FIRST[300:]]),
    "between a slow export's readings": (FIRST[::31], [FIRST[:500], FIRST[500:]]),
    "its newest part first": (FIRST[:600], [FIRST[450:], FIRST[:450]]),
}


@pytest.mark.parametrize(("file", "backlog"), ARRIVALS.values(), ids=ARRIVALS)
def test_a_backlog_over_an_import_leaves_what_one_import_does(office, file, backlog):
    site = office(*SHIFTS).serve(EARLIER).load(file).serve(*backlog, LATER)
    assert_same(site, office(*SHIFTS).load(EARLIER, FIRST, LATER))


@on_both_stores
def test_only_what_was_not_imported_is_published(office):
    site = office(*SHIFTS).load(EARLIER).load(FIRST).serve(together(FIRST, SECOND), LATER)
    assert_same(site, office(*SHIFTS).load(EARLIER, FIRST, SECOND, LATER))
    alerts = [msgspec.json.decode(text, type=Alert) for topic, text in site.published if topic.endswith("/alerts")]
    assert {alert.driver for alert in alerts} == {"bob"}


def test_a_backlog_that_newer_readings_have_overtaken_still_continues_the_imported_trip(office):
    newer = drive(MONDAY + 8 * DAY, 5)
    site = office(*SHIFTS).serve(EARLIER).load(FIRST[:400]).serve(newer, FIRST[:405], FIRST[405:], LATER)
    assert site.shown(Trip) == office(*SHIFTS).load(EARLIER, FIRST).shown(Trip)


def test_the_oldest_imported_times_are_joined_and_not_forgotten(office, monkeypatch):
    monkeypatch.setattr(imported_times, "MAX_SPANS", 2)
    whole = together(FIRST, SECOND, drive(MONDAY + 2 * DAY, 300))
    site = office().load(EARLIER).load(whole).serve(whole[50:], LATER)
    assert_same(site, office().load(EARLIER, whole, LATER))


def agents_alert(kind, second, source):
    alert = Alert.new("g", "van", kind, "warning", moment(MONDAY + second))
    alert.end, alert.evidence = moment(MONDAY + second + 2), {"source": source}
    return alert


def test_an_agents_own_alerts_count_once_whether_they_come_before_the_import_or_after(office):
    own = [
        agents_alert("harsh_swerving", 30, "accelerometer"),
        agents_alert("speeding", 130.5, "speed"),
        agents_alert("harsh_braking", 250.3, "accelerometer"),
    ]
    sent = Message("roadwatch/v1/g/van/batch", batch({"alerts": msgspec.to_builtins(own)}))
    site = office(*SHIFTS).load(EARLIER).load(FIRST[:300])
    braking = next(alert for alert in site.shown(Alert) if alert.kind == "harsh_braking" and alert.driver)
    site.serve(sent, FIRST[:300], LATER)
    assert [alert.kind for alert in site.shown(Alert) if alert.driver] == [alert.kind for alert in own]
    heard_first = office(*SHIFTS).load(EARLIER).serve(sent).load(FIRST[:300]).serve(LATER)
    assert [alert.id for alert in site.shown(Alert)] == [alert.id for alert in heard_first.shown(Alert)]
    assert site.records()["totals"] == heard_first.records()["totals"]

    dismissing = office(*SHIFTS).load(EARLIER).load(FIRST[:300])
    dismissing.handle(braking, "dismissed", "A deer")
    dismissing.serve(sent)
    assert [alert.kind for alert in dismissing.shown(Alert) if alert.driver] == ["harsh_swerving", "speeding"]


def named(readings, driver):
    return readings.with_columns({"driver": np.full(len(readings), driver, object)})


def test_a_driver_whom_only_the_backlog_names_is_shown_by_name(office):
    site = office().load(EARLIER).load(FIRST).serve(named(FIRST, "cy"), LATER)
    assert site.drivers(Trip) == [None, "cy"]


@pytest.mark.parametrize(("is_first", "shown"), [(True, "cy"), (False, None)])
def test_a_driver_of_whom_only_a_key_may_be_left_is_shown_by_name_or_not_at_all(office, is_first, shown):
    """The first file names the driver but has no trip. The second names nobody, and makes a trip of the same rows."""
    standing = named(FIRST, "cy").with_columns({"speed": np.zeros(900), "lat": np.full(900, 50.0)})
    site = office() if is_first else office().load(LATER)
    assert site.load(standing, FIRST).drivers(Trip) == [shown]
    assert {*site.drivers(Alert), *(driver for (driver,) in site.sql("SELECT driver FROM totals"))} <= {shown, "van"}
