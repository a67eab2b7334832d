"""Any imports of the same driving leave what one import of it all would. The driving is simulated."""

from itertools import pairwise

import msgspec
import numpy as np
import pytest

from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.edge.simulator.network import Network
from roadwatch.edge.simulator.region import DUSK
from roadwatch.store.journal import Journal
from roadwatch.stream.recount import stored
from roadwatch.telemetry.events import Alert, StationStatus, Trip
from roadwatch.testing import replay
from tests.records.office import DAY, HOUR, MONDAY, assert_same, drive, on_both_stores, together
from tests.rig import essentials

FIRST, SECOND = drive(MONDAY), drive(MONDAY + DAY)
BOTH = together(FIRST, SECOND)
SHIFTS = ("ann", 0, HOUR), ("bob", DAY)


@on_both_stores
@pytest.mark.parametrize(
    "parts",
    [(FIRST, SECOND, BOTH), (BOTH[150:1050], BOTH, BOTH), (BOTH[1050:], BOTH[:150], BOTH[150:1050])],
    ids=["days, then both", "a part, then the whole twice", "parts that only touch"],
)
def test_overlapping_imports_leave_what_one_import_does(office, parts):
    repeated = office(*SHIFTS).load(*parts)
    assert_same(repeated, office(*SHIFTS).load(BOTH))
    assert repeated.drivers(Trip) == ["ann", "bob"]
    assert (repeated.sql("SELECT * FROM pending"), repeated.published) == ([], [])


@pytest.mark.parametrize("seed", range(3))
def test_any_pieces_of_a_fleets_history_in_any_order_leave_the_same(office, seed):
    random, whole = np.random.default_rng(seed), Fleet(2, seed=seed, start=MONDAY).drive(2400)
    cuts = [0, *sorted(random.integers(1, len(whole), 3)), len(whole)]
    pieces = [whole[max(first - random.integers(200), 0) : last] for first, last in pairwise(cuts)]
    once = office().load(whole)
    assert_same(office().load(*(pieces[number] for number in random.permutation(4))), once)
    assert essentials(once.shown(Alert)) == essentials(replay(whole, group="g", settings=once.config).alerts)


def test_a_trip_that_is_longer_than_the_detectors_context_is_joined_whole(office, monkeypatch):
    monkeypatch.setattr(stored, "CONTEXT_ROWS", 100)
    whole = together(drive(MONDAY, 3000), SECOND)
    assert_same(office().load(whole[:1500], whole[1600:], whole[1490:1610]), office().load(whole))


def test_a_driver_who_is_named_only_in_another_file_keeps_their_name(office):
    named = FIRST.with_columns({"driver": np.array(["cy"] + [None] * 899, object)})
    for parts in ((named[:400], named[400:]), (named[400:], named[:400])):
        assert_same(pieced := office(*SHIFTS).load(*parts), office(*SHIFTS).load(named))
        assert pieced.drivers(Trip) == ["cy"]


@on_both_stores
@pytest.mark.parametrize("heard", [BOTH[200:1100], together(BOTH[:150], BOTH[700:])], ids=["in mid-trip", "with a gap"])
def test_a_file_over_what_was_heard_live_counts_nothing_twice(office, heard):
    served = office(*SHIFTS).serve(heard)
    told = served.sql("SELECT count(*) FROM pending")
    later = drive(MONDAY + 2 * DAY, 5, "bus")  # its time ends any trip that the worker still has
    served.load(BOTH).serve(BOTH[1100:], later)
    assert_same(served, office(*SHIFTS).load(BOTH, later))
    assert served.sql("SELECT count(*) FROM pending") == told != [(0,)]


def test_another_vehicles_live_trip_goes_on(office):
    site = office().serve(together(FIRST[:150], drive(MONDAY, 150, "bus"))).load(BOTH)
    assert [(trip.device, bool(trip.end)) for trip in site.shown(Trip) if trip.device == "bus"] == [("bus", False)]


def test_what_people_did_survives_even_where_an_alert_starts_earlier(office):
    site = office(*SHIFTS).load(FIRST[150:])
    cut_short, braking, *_ = site.shown(Alert)
    site.handle(cut_short, "acknowledged", "Spoke to her")
    site.handle(braking, "dismissed", "A deer")
    site.load(BOTH, BOTH)
    handled = site.sql("SELECT id, kind, alerts.state, note FROM alerts JOIN actions ON alert = id ORDER BY start")
    assert [row[1:] for row in handled] == [
        ("speeding", "acknowledged", "Spoke to her"),
        ("harsh_braking", "dismissed", "A deer"),
    ]
    assert handled[0][0] != cut_short.id
    assert len(site.shown(Alert)) == len(office(*SHIFTS).load(BOTH).shown(Alert)) - 1


def test_an_alert_that_is_found_no_more_leaves_the_score_and_keeps_its_notes(office):
    site = office().load(FIRST)
    site.handle(speeding := site.shown(Alert)[0], "acknowledged", "Spoke to her")
    settings = site.config.read_text()
    site.config.write_text(settings.replace("= 80", "= 130"))
    assert {alert.kind for alert in site.load(FIRST).shown(Alert)} == {"harsh_braking"}
    assert site.sql("SELECT note FROM actions WHERE account = 'manager'") == [("Spoke to her",)]
    site.config.write_text(settings)
    assert site.load(FIRST).sql("SELECT state FROM alerts WHERE id = ?", speeding.id) == [("acknowledged",)]


def test_other_vehicles_and_times_are_not_judged_again(office):
    site = office().load(together(BOTH, drive(MONDAY, device="bus")))
    others = [alert for alert in site.shown(Alert) if alert.device == "bus" or alert.start.day == 2]
    site.config.write_text(site.config.read_text().replace("= 80", "= 130"))
    site.load(FIRST)
    assert [alert for alert in site.shown(Alert) if alert.kind == "speeding" or alert in others] == others


@pytest.mark.parametrize("commits", range(1, 13, 2))
def test_an_import_that_was_killed_is_made_good_by_the_next(office, monkeypatch, commits):
    site, commit, left = office(("cy", 0)), Journal.commit, iter(range(commits))
    whole = together(BOTH, drive(MONDAY, 300, "bus"))

    def dying(journal, changes):
        commit(journal, changes)
        if next(left, None) is None:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "commit", dying)
        patch.setattr("roadwatch.app.import_history.ROWS_A_COMMIT", 1)
        site.load(whole[500:1500]).roster(("ann", 0), SHIFTS[1]).load(whole)
    site.roster(("ann", 0), SHIFTS[1]).load(whole)
    assert_same(site, office(("ann", 0), SHIFTS[1]).load(whole))


@pytest.mark.parametrize(("days", "expected"), [(7, True), (0, False)])
def test_an_import_says_whether_serve_will_retrain(office, days, expected):
    site = office()
    site.config.write_text(f"{site.config.read_text()}trees.retrain_days = {days}\n")
    assert site.load(FIRST).imported.will_retrain is expected


def test_a_stations_episode_is_not_told_twice(office):
    night = Network(4, start=DUSK - 6 * HOUR, interval=1800).observe(DUSK + DAY)
    site = office().load(night[night.time < night.time[-1]]).serve(night[night.time == night.time[-1]])
    once = essentials(site.shown(Alert))
    inside = min(alert.start for alert in site.shown(Alert) if alert.kind == "icing").timestamp() + 2 * HOUR
    site.load(night[night.time > inside], night)
    assert [alert for alert in essentials(site.shown(Alert)) if alert[1] == "icing"] == [
        a for a in once if a[1] == "icing"
    ]
    assert len(site.records()["readings"]) == len(night)


def outlooks(site):
    rows = site.sql("SELECT body FROM latest WHERE type = 'StationStatus' ORDER BY key")
    return [msgspec.msgpack.decode(body, type=StationStatus) for (body,) in rows]


@on_both_stores
def test_a_networks_history_may_come_in_pieces_until_it_reports_live(office):
    whole = Network(3, start=DUSK - 6 * HOUR, interval=1800).observe(DUSK + 3.4 * DAY)
    early, late = whole[whole.time < DUSK + 8 * HOUR], whole[whole.time >= DUSK + 8 * HOUR]
    once, site = office().load(whole), office().load(early).serve()
    assert any(alert.kind == "icing" and not alert.end for alert in site.shown(Alert))  # the cut is in an episode
    site.handle(site.shown(Alert)[-1], "acknowledged")
    for pieced in (site.load(late), office().load(late, early)):
        found, wanted = pieced.records(), once.records()
        assert (found["alerts"], found["stored alerts"]) == (wanted["alerts"], wanted["stored alerts"])
        assert len(found["readings"]) == len(whole)
        assert outlooks(pieced) == outlooks(once) != []
    assert site.sql("SELECT * FROM pending") == []
    assert site.sql("SELECT until < ? FROM alerts WHERE state = 'dismissed'", DUSK + DAY) == [(True,)]


def test_importing_a_network_again_keeps_what_was_said_and_done(office):
    night = Network(3, start=DUSK - 6 * HOUR, interval=1800).observe(DUSK + DAY)
    site = office().load(night)
    for alert in site.shown(Alert):
        site.handle(alert, "acknowledged")
    queries = "SELECT * FROM revisions", "SELECT * FROM actions", "SELECT id, state, worst FROM alerts"
    before = [site.sql(query) for query in queries]
    assert all(before)
    site.load(night)
    assert [site.sql(query) for query in queries] == before
