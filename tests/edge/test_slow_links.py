"""A real outbox, sender and receiver on a simulated link with a deep buffer, in simulated time."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest

from roadwatch.broker import delivery
from roadwatch.edge import batch_sender
from roadwatch.edge.batch_sender import BatchSender
from roadwatch.edge.simulator.fleet import Fleet
from roadwatch.store.journal import Journal
from roadwatch.store.outbox import outbox as outbox_module
from roadwatch.store.outbox.batch import OutboxBatch
from roadwatch.store.outbox.outbox import Outbox
from roadwatch.stream.agent_batches import AgentBatches
from roadwatch.telemetry.readings import Readings
from tests.edge.desk import expanded

TICK_S = 0.25
HOUR = Fleet(1).drive(3600)


class Link:
    """The agent's session. `rate` gives the bits a second at each time."""

    connected, connections = True, 1

    def __init__(self, clock, rate, delay_s):
        self.clock, self.rate, self.delay_s = clock, rate, delay_s
        self.queued, self.up, self.down = deque(), deque(), deque()
        self.sent = []

    def publish(self, topic, payload, qos=0):
        receipt = SimpleNamespace(rc=0, at=np.inf, is_published=lambda: self.clock.now >= receipt.at)
        self.queued.append([len(payload) + 60, payload, receipt])
        self.sent.append(payload)
        return receipt

    def carry(self):
        """What reaches the worker in this tick."""
        room, now = self.rate(self.clock.now) / 8 * TICK_S, self.clock.now
        while self.queued and room >= self.queued[0][0]:
            size, payload, receipt = self.queued.popleft()
            room, receipt.at = room - size, now + 2 * self.delay_s
            self.up.append((now + self.delay_s, payload))
        if self.queued:
            self.queued[0][0] -= room
        return self.due(self.up)

    def answer(self, acks):
        for _, payload in acks:
            self.down.append((self.clock.now + self.delay_s, payload))

    def due(self, travelling):
        while travelling and travelling[0][0] <= self.clock.now:
            yield travelling.popleft()[1]

    def drop(self):
        self.queued, self.up, self.down, self.connections = deque(), deque(), deque(), self.connections + 1


def driven(first, count):
    rows = HOUR[np.arange(first, first + count) % 3600]
    return OutboxBatch(Readings(1.8e9 + np.arange(first, first + count), rows.device, rows.columns), detected=True)


@pytest.fixture
def drive(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    for module in (delivery, batch_sender, outbox_module):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def drive(backlog, rate, delay_s, *, drop_every_s=np.inf, worker_is_up=lambda _: True):
        """A van comes back with `backlog` seconds of readings, and drives on until the worker has those."""
        outbox = Outbox(tmp_path / "outbox.sqlite", "g", "van-01", 1e9, linger_s=10)
        outbox._database.execute("PRAGMA synchronous=OFF")
        outbox.append(driven(-backlog, backlog), b"", current=True)
        link, worker = Link(clock, rate, delay_s), AgentBatches("g", Journal(tmp_path / "journal.sqlite"))
        sender, arrived, useful = BatchSender(link, outbox, "batch"), {}, 0
        while len(arrived) < backlog + max(clock.now - 40, 40):
            assert clock.now < 2000
            if clock.now % 2 == 0:
                outbox.append(driven(int(clock.now), 2), b"", current=True)
            if clock.now % drop_every_s == drop_every_s - 1:
                link.drop()
            for payload in link.due(link.down):
                sender.on_ack(payload)
            sender.pump()
            for payload in link.carry():
                if worker_is_up(clock.now) and (taken := worker.take("van-01", payload, clock.now)):
                    times = [time - 1.8e9 for time in expanded(taken.batch).time]
                    assert not arrived.keys() & times
                    arrived |= dict.fromkeys(times, clock.now)
                    useful += len(payload)
            worker.acknowledge(SimpleNamespace(publish_all=link.answer), 1.8e9)
            clock.now += TICK_S
        waits = [arrived.get(second, clock.now) - second for second in range(int(clock.now))]
        sent = sum(map(len, link.sent))
        busy = sent * 8 / sum(rate(second) for second in range(int(clock.now)))
        return SimpleNamespace(waits=waits, sent=sent, waste=sent / useful, busy=busy, took=clock.now)

    return drive


@pytest.mark.parametrize(
    ("backlog", "bits_per_s", "delay_s"),
    [(50_000, 16_000, 2), (50_000, 64_000, 0.25), (6_000, 4_000, 1), (20_000, 16_000, 5), (20_000, 9_600, 0.25)],
)
def test_live_readings_pass_a_backlog_that_is_sent_once(drive, backlog, bits_per_s, delay_s):
    trip = drive(backlog, lambda _: bits_per_s, delay_s)
    assert max(trip.waits) < 30 + 4 * max(delay_s - 2, 0)
    assert trip.waste < 1.02
    assert trip.busy > 0.5


@pytest.mark.parametrize(
    "rate",
    [lambda now: 200_000 if now < 12 else 16_000, lambda now: (16_000, 64_000)[int(now // 20 % 2)]],
    ids=["falls", "swings"],
)
def test_a_link_that_changes_speed(drive, rate):
    trip = drive(60_000, rate, 0.5)
    assert max(trip.waits) < 30
    assert trip.waste < 1.02


def test_a_link_that_keeps_dropping(drive):
    trip = drive(40_000, lambda _: 16_000, 2, drop_every_s=60)
    assert max(trip.waits) < 30
    assert trip.waste < 1.2


def test_little_is_sent_to_a_worker_that_is_away_and_all_arrives_after(drive):
    trip = drive(30_000, lambda _: 16_000, 2, worker_is_up=lambda now: not 40 < now < 70)
    assert max(trip.waits[100:]) < 30
    assert trip.waste < 1.2


def test_a_fast_link_is_filled_at_once(drive):
    trip = drive(100_000, lambda _: 1e8, 0)
    assert trip.took < 50  # the 40 live readings that it waits for come last
    assert max(trip.waits) < 11
