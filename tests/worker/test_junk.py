"""Junk from one sender shuts out nobody else, and does not last."""

import sqlite3
import time
from contextlib import closing

import pytest

from roadwatch.app.forget import forget_devices
from roadwatch.settings import load_settings
from roadwatch.stream import known_devices
from roadwatch.telemetry.errors import InputError
from roadwatch.telemetry.events import DeviceRemoved, GroupRemoved, Quarantined
from tests.rig import Rig
from tests.servers import wait_for
from tests.worker.bench import HOUR, NOW, weather


def vans(bench, feed, names, group="g"):
    return f"{group}/{feed}/telemetry", [{"time": bench.now, "device": name, "speed": 0} for name in names]


def van(bench, name, group="g"):
    return f"{group}/{name}/telemetry", {"time": bench.now, "speed": 0}


def junk(count, prefix="junk"):
    return [f"{prefix}{number}" for number in range(count)]


def heard(bench, group="g"):
    return {row["device"] for row in bench.rows(group)}


def removed(bench):
    return {event.device for event in bench.events(DeviceRemoved)}


def forget(bench, *names, group="g", feed=None, junk=False, everything=False):
    settings = load_settings(bench.config, data=bench.folder)
    count = forget_devices(settings, group, names, feed, junk=junk, everything=everything)
    for _ in range(3):
        bench.cycle(after=5)
    return count


@pytest.fixture
def short_lives(monkeypatch):
    lives = {"JUNK_AFTER_S": 1200, "CROWDED_JUNK_AFTER_S": 300, "GONE_AFTER_S": 2400, "SWEEP_EVERY_S": 100}
    for name, seconds in lives.items():
        monkeypatch.setattr(known_devices, name, seconds)


@pytest.mark.parametrize("restart", [False, True])
def test_a_feeds_junk_shuts_out_no_other_group_no_other_publisher_and_no_known_device(bench, restart):
    bench.start("worker.max_devices = 20").cycle(vans(bench, "feed-1", ["known"]))
    bench.cycle(vans(bench, "feed-1", junk(100)))
    if restart:
        bench.start()
    bench.cycle(vans(bench, "feed-1", junk(100, "more")), after=1)
    before = bench.stored()
    bench.cycle(vans(bench, "feed-1", ["known"]), vans(bench, "feed-2", ["a"]), van(bench, "b"), van(bench, "c", "h"))
    assert (before, bench.stored(), heard(bench, "h")) == (20, 23, {"c"})
    alert = bench.alerts("newcomers_refused")[-1]
    assert (alert.group, alert.end) == ("g", None) and "feed-1" in alert.message


def test_junk_from_many_feeds_and_groups_is_bounded_and_leaves_room_in_a_small_group(bench, monkeypatch):
    monkeypatch.setattr(known_devices, "RESERVED_DEVICES", 3)
    bench.start("worker.max_devices = 10")
    for group in "abcd":
        bench.cycle(*(vans(bench, f"feed-{n}", junk(50, f"j{n}-"), group) for n in range(3)))
    bench.cycle(van(bench, "own", "a"), van(bench, "own", "real"))
    assert [len(heard(bench, group)) for group in ("a", "b", "c", "d", "real")] == [20, 14, 0, 0, 1]


def test_one_feed_cannot_take_all_the_places_of_a_station_network(bench, monkeypatch):
    monkeypatch.setattr(known_devices, "STATIONS_A_FEED", 3)
    (bench.folder / "stations.csv").write_text("id,lat,lon\nlisted,54,24\n")
    bench.start('defaults.stations = "stations.csv"')
    bench.cycle(("feed-1/telemetry", [weather(NOW)[1] | {"device": name} for name in [*junk(9), "listed"]]))
    bench.cycle(weather(NOW, "own"))
    assert heard(bench) == {*junk(3), "listed", "own"}


def test_groups_that_send_only_rubbish_take_no_place(bench):
    bench.start("worker.max_groups = 3")
    for wave in range(3):
        rubbish = [(f"junk{wave}-{n}/v/telemetry", body) for n, body in enumerate([b"x", b"{}", b"[1]"] * 4)]
        bench.cycle(*rubbish, van(bench, "v", f"real{wave}"))
    bench.cycle()
    assert [bench.stored(f"real{wave}") for wave in range(3)] == [1, 1, 1]
    assert len(list(bench.worker.groups)) == 3
    assert len({event.group for event in bench.events(Quarantined)}) <= 7


def test_a_group_too_many_is_reported_and_gets_the_place_of_a_junk_one(bench, short_lives):
    bench.start("worker.max_groups = 2\n[groups.named]")
    for _ in range(3):
        bench.cycle(van(bench, "v", "real"), after=1)
    bench.cycle(van(bench, "v", "junk"), van(bench, "v", "new"))
    assert (bench.stored("junk"), bench.stored("new")) == (1, 0)
    assert [(alert.group, "new" in alert.message) for alert in bench.alerts("newcomers_refused")] == [("real", True)]
    for _ in range(14):
        bench.cycle(van(bench, "v", "new"), after=50)
    assert bench.stored("new") and [event.group for event in bench.events(GroupRemoved)] == ["junk"]
    bench.cycle(van(bench, "v", "named"))
    assert sorted(bench.journal.groups()) == ["named", "new", "real"]


def test_junk_expires_first_then_the_long_gone_and_never_a_device_that_is_heard(bench, short_lives):
    for _ in range(3):
        bench.cycle(vans(bench, "feed-1", ["gone"]), van(bench, "live"), after=1)
    bench.cycle(vans(bench, "feed-1", junk(3)))
    for minutes, expected in ((15, set()), (25, set(junk(3))), (50, {*junk(3), "gone", "feed-1"})):
        while bench.now < NOW + 60 * minutes:
            bench.cycle(van(bench, "live"), after=50)
        assert removed(bench) == expected
        bench.start()
    assert [device for device, *_ in bench.journal.devices("g")] == ["live"]


def test_a_newcomer_gets_the_place_of_junk(bench, short_lives):
    bench.start("worker.max_devices = 5").cycle(vans(bench, "feed-1", junk(5)))
    for _ in range(10):
        bench.cycle(vans(bench, "feed-1", ["new"]), after=50)
    assert removed(bench) == set(junk(5)) and "new" in heard(bench)


def test_neither_downtime_nor_a_leap_of_the_clock_makes_a_device_expire(bench):
    bench.cycle(van(bench, "v"))
    bench.cycle(after=500 * 24 * HOUR)
    bench.start().cycle(after=500 * 24 * HOUR)
    bench.run_until(bench.now + 700)
    assert not removed(bench)


def test_the_operator_removes_devices_and_then_the_group_while_the_worker_runs(bench):
    for _ in range(3):
        bench.cycle(vans(bench, "feed-1", ["a", "b"]), van(bench, "c"), van(bench, "v", "other"), after=1)
    bench.cycle(vans(bench, "feed-1", junk(4)))
    for mistake in (
        {},
        {"group": "absent", "everything": True},
        {"feed": "feed-2"},
        {"junk": True, "everything": True},
    ):
        with pytest.raises(InputError):
            forget(bench, **mistake)
    assert (forget(bench, feed="feed-1", junk=True), removed(bench)) == (4, set(junk(4)))
    assert (forget(bench, "a"), removed(bench)) == (1, {*junk(4), "a"})
    assert forget(bench, everything=True) == 3
    assert bench.event_batches()[-1].clocks.keys() == {"other"}
    assert (bench.journal.groups(), bench.journal.requested_removals(), bench.stored()) == (["other"], [], 13)
    bench.start().cycle(van(bench, "a"))
    assert bench.stored() == 14


def test_a_forgotten_agent_leaves_nothing_in_the_journal_and_is_heard_if_it_goes_on(bench):
    def send(agent, seq, times, **body):
        envelope = {"v": 1, "epoch": "e", "lane": 0, "seq": seq, "floor": seq, "body": {"time": times, **body}}
        return f"{agent}/batch", envelope | {"accepts": 2}

    bench.cycle(send("stays", 1, [NOW]), send("van", 1, [NOW, 5]), send("feed-1", 1, [NOW], device=["a"]))
    assert len(bench.journal.notes("* g/")) == 2  # what was refused, and the feed's devices
    forget(bench.start(), "van", "feed-1")
    assert [topic for topic, *_ in bench.journal.cursors("")] == ["roadwatch/v1/g/stays/ack"]
    assert bench.journal.notes("* g/") == {}
    bench.cycle(send("van", 2, [NOW + 1]))
    assert (bench.stored(), bench.alerts("device_conflict")) == (4, [])


def test_a_junk_group_is_removed_from_a_running_serve_and_its_console(tmp_path, roadwatch):
    with Rig(tmp_path) as rig:
        worker, client = rig.worker(only=None), rig.listen("alerts")
        for group in ("junk", "real"):
            client.publish(f"{group}/s/telemetry", weather(int(time.time()))[1])
        with closing(sqlite3.connect(rig.data / "console.sqlite")) as console:
            shown = "SELECT name FROM groups UNION SELECT grp FROM latest WHERE key = 's'"
            wait_for(lambda: len(console.execute("SELECT name FROM groups").fetchall()) == 2, "the groups")
            said = roadwatch("device", "forget", "--all", "--group", "junk", "--data", rig.data).stdout
            assert "1 device, and the group junk" in said
            wait_for(lambda: console.execute(shown).fetchall() == [("real",)], "the console to drop it")
        assert worker.running and "Traceback" not in worker.log.read_text()


def test_the_devices_of_a_journal_with_no_list_of_them_are_known(bench):
    bench.cycle(vans(bench, "feed-1", ["a"]), van(bench, "b"), weather(NOW, "s"))
    with closing(sqlite3.connect(bench.folder / "journal.sqlite")) as journal:
        journal.executescript("DELETE FROM devices")  # as after the upgrade that adds the table
    bench.start("worker.max_devices = 1").cycle(van(bench, "junk"), after=1)
    bench.cycle(van(bench, "b"), weather(NOW + 60, "s"))
    assert sorted(row["device"] for row in bench.rows()) == ["a", "b", "b", "s", "s"]
    assert {device: feed for device, feed, *_ in bench.journal.devices("g")} == {"a": "feed-1", "b": "", "s": ""}
