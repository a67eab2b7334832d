"""Acknowledged delivery over a simulated link that loses, repeats and reorders messages."""

import random
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from roadwatch.broker import delivery
from roadwatch.broker.delivery import Cursors, Sender, decode_envelope


class Link:
    connected, connections = True, 1

    def __init__(self, chance):
        self.chance, self.messages = chance, []

    def publish(self, topic, payload, qos=0):
        self.messages += [payload] * self.chance.choice([0, 1, 1, 1, 1, 1, 1, 2])

    def take(self):
        messages, self.messages = self.messages, []
        if self.chance.random() < 0.2:
            self.chance.shuffle(messages)
        return messages


class Box:
    epoch = "e"

    def __init__(self, numbers):
        self.held = {seq: b"%d" % seq for seq in numbers}

    def batches(self, lane, after, limit):
        return [(seq, body) for seq, body in self.held.items() if seq > after][:limit]

    def acknowledge(self, lane, seq):
        self.held = {number: body for number, body in self.held.items() if number > seq}


@given(seed=st.integers(), first=st.sampled_from([1, 500]))
def test_every_batch_is_taken_once_and_in_order_whatever_restarts(seed, first):
    chance, clock, real_time = random.Random(seed), SimpleNamespace(now=0), delivery.time
    delivery.time = SimpleNamespace(monotonic=lambda: clock.now)
    up, down, box = Link(chance), Link(chance), Box(range(first, first + 60))
    sender, cursors, committed, taken = Sender(up, box, "batch"), Cursors(), {}, []
    try:
        while box.held and clock.now < 10_000:
            clock.now += 1
            sender.pump()
            new = [int(bytes(e.body)) for e in map(decode_envelope, up.take()) if cursors.admit("ack", e)]
            if chance.random() < 0.1:  # the receiver dies before its commit
                cursors = Cursors(committed.values())
                continue
            taken += new
            committed |= {row[:3]: row for row in cursors.changed()}
            cursors.acknowledge(down)
            if chance.random() < 0.1:
                sender = Sender(up, box, "batch")
            for payload in down.take():
                sender.on_ack(payload)
    finally:
        delivery.time = real_time
    assert (taken, box.held) == (list(range(first, first + 60)), {})


def test_an_ack_deletes_nothing_that_was_not_sent():
    box = Box(range(1, 30))
    sender = Sender(Link(random.Random(0)), box, "batch")
    sender.pump()
    for ack in (b"junk", b'{"epoch":"other","lane":0,"seq":20}', b'{"epoch":"e","lane":0,"seq":99}'):
        sender.on_ack(ack)
    assert min(box.held) == delivery.WINDOW + 1


def test_an_answer_in_one_lane_ends_the_others_long_pause(monkeypatch):
    clock, link = SimpleNamespace(now=0), Link(SimpleNamespace(choice=lambda _: 1))
    monkeypatch.setattr(delivery, "time", SimpleNamespace(monotonic=lambda: clock.now))
    sender = Sender(link, Box([1]), "batch", lanes=(0, 1))
    for second in range(100):
        clock.now = second
        sender.pump()
    link.messages.clear()
    sender.on_ack(b'{"epoch":"e","lane":1,"seq":1}')
    sender._unsent.held = {1: b"1"}  # one box stands for both lanes
    sender.pump()
    assert [decode_envelope(message).lane for message in link.messages] == [0]
