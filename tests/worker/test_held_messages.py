"""A sender over its rate limit is held back: durably, in order, within a bound, and with nobody else waiting."""

import pytest

from roadwatch.app.erase import erase_driver
from roadwatch.settings import load_settings
from roadwatch.stream import publishers
from roadwatch.stream.engine import Engine
from roadwatch.stream.monitor import Arrivals
from roadwatch.telemetry.events import Quarantined
from tests.worker.bench import HOUR, NOW


def buffer(count, device="tracker", start=NOW - 9 * HOUR, **fields):
    return [(f"{device}/telemetry", {"time": start + second, "speed": 0, **fields}) for second in range(count)]


def drain(bench):
    for _ in range(100):
        bench.cycle()
        if not bench.journal.held_bytes():
            return
    raise AssertionError("messages are still held")


@pytest.fixture
def small_burst(monkeypatch):
    """101 messages."""
    monkeypatch.setattr(publishers, "PLAIN_BURST_BYTES", 25_000)


def test_an_eight_hour_buffer_is_stored_whole(bench):
    bench.cycle(*buffer(8 * HOUR))
    assert bench.journal.held_bytes()
    drain(bench)
    assert (bench.stored(), bench.events(Quarantined)) == (8 * HOUR, [])


@pytest.mark.parametrize("restarts", [False, True])
def test_held_messages_are_analysed_once_and_in_order_while_others_go_straight_through(
    bench, small_burst, monkeypatch, restarts
):
    analysed, apply = {}, Engine.apply

    def noting(engine, item, out):
        for row in item.readings.rows() if isinstance(item, Arrivals) else ():
            analysed.setdefault(row["device"], []).append(row["time"])
        apply(engine, item, out)

    def cycle(*messages):
        with monkeypatch.context() as patch:  # not during a recovery, which repeats what is in the journal
            patch.setattr(Engine, "apply", noting)
            bench.cycle(*messages)

    sent = {device: buffer(3000, device) for device in "abc"}
    cycle(*(message for messages in sent.values() for message in messages[:2990]))
    for number in range(12):
        if restarts and number % 3 == 0:
            bench.start()
        later = [message for messages in sent.values() for message in messages[2990 + number : 2991 + number]]
        cycle(*later, ("live/telemetry", {"time": NOW + number / 10, "speed": 0}))
        assert len(analysed["live"]) == number + 1
        if number == 2:
            assert all(101 < len(analysed[device]) < 2000 for device in sent)  # they take turns
    assert {device: analysed[device] for device in sent} == {d: [row["time"] for _, row in m] for d, m in sent.items()}
    assert not bench.journal.held_bytes()


def test_past_the_bound_an_alert_says_so_and_others_still_find_room(bench, small_burst):
    bench.start("worker.max_held_mb = 0.2")
    bench.cycle(*buffer(5000, "flood"), *buffer(400))
    assert sum(bench.journal.held_bytes().values()) <= 200_000
    drain(bench)
    devices = [row["device"] for row in bench.rows()]
    (refused,), (alert,) = bench.events(Quarantined), bench.alerts("readings_refused")
    assert (devices.count("tracker"), devices.count("flood") + refused.count) == (400, 5000)
    assert "flood" in alert.message and not alert.end
    bench.run_until(NOW + HOUR + 100)
    assert bench.alerts("readings_refused")[0].end


def test_a_flood_that_never_ends_is_taken_no_faster_than_the_rate_limit(bench, small_burst, monkeypatch):
    monkeypatch.setattr(publishers, "CATCH_UP_BURST_BYTES", 100_000)
    bench.cycle(*buffer(5000))
    for _ in range(20):
        bench.cycle(after=0.5)
    assert 2000 < bench.stored() <= 400 + 500 + 10 * 200  # the burst, one turn, and ten seconds


def test_a_clock_that_was_ahead_does_not_keep_a_sender_over_its_limit(bench, small_burst):
    bench.cycle(*buffer(1), after=50)
    bench.cycle(*buffer(100, start=NOW - HOUR), after=-49)
    bench.cycle(*buffer(100, start=NOW - 2 * HOUR), after=1)
    assert not bench.journal.held_bytes()


def test_erasing_a_driver_reaches_their_held_readings_and_keeps_the_rest(bench, small_burst, monkeypatch):
    monkeypatch.setattr("roadwatch.app.erase.time.time", lambda: NOW)
    mixed = [{"time": NOW - 5, "speed": 0, "driver": "Zofia"}, {"time": NOW - 4, "speed": 0, "driver": "Ann"}]
    mixed.append({"time": NOW + HOUR, "speed": 0, "driver": "Zofia"})  # from a clock that is ahead
    bench.cycle(*buffer(101), *buffer(50, start=NOW - HOUR, driver="Zofia"), ("tracker/telemetry", mixed))
    bench.journal.close()
    erase_driver(load_settings(bench.config, data=bench.folder), "g", "Zofia")
    assert not [file for file in bench.folder.glob("journal*") if b"Zofia" in file.read_bytes()]
    drain(bench.start())
    assert bench.stored() == 102
