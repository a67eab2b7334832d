"""Restored and cloned agents, and what the worker's acks tell an agent."""

import json
from types import SimpleNamespace

import pytest

from roadwatch.broker.delivery import decode_ack
from roadwatch.stream.agent_batches import AgentBatches
from tests.worker.bench import NOW


def sent(seq, *seconds, floor=None, epoch="e", device="v", devices=None, **envelope):
    body = {"time": [NOW - 1000 + second for second in seconds], "numbers": {"speed": [0] * len(seconds)}}
    envelope |= {"v": 1, "epoch": epoch, "lane": 0, "seq": seq, "floor": floor or seq}
    return f"{device}/batch", json.dumps(envelope | {"body": body | {"device": devices}}).encode()


def stored(bench):
    return sorted(round(row["time"] - NOW + 1000) for row in bench.rows())


def answers(bench, *messages):
    published = []
    bench.worker.session.publish_all = published.extend
    bench.cycle(*messages)
    return [decode_ack(payload) for topic, payload in published if topic.endswith("/ack")]


@pytest.mark.parametrize("worker_restarts", [False, True])
@pytest.mark.parametrize(("image_at", "original_at"), [(0, 1), (3, 4), (3, 9), (3, 40)])
def test_an_earlier_releases_restored_agent_loses_nothing(bench, image_at, original_at, worker_restarts):
    bench.start()
    for seq in range(1, original_at + 1):
        bench.cycle(sent(seq, seq))
    if worker_restarts:
        bench.start()
    numbers = range(image_at + 1, image_at + 9)
    [ack] = answers(bench, *(sent(seq, 100 + seq, floor=image_at + 1) for seq in numbers))
    assert ack.seq == numbers[-1]
    assert stored(bench) == [*range(1, original_at + 1), *(100 + seq for seq in numbers)]
    assert not bench.alerts("device_conflict")


def test_no_ack_covers_a_restored_agents_batch_that_was_lost_on_the_way(bench):
    bench.start().cycle(*(sent(seq, seq) for seq in range(1, 6)))
    assert [ack.seq for ack in answers(bench, sent(4, 104, floor=3))] == [2]
    assert [ack.seq for ack in answers(bench, sent(3, 103), sent(4, 104, floor=3))] == [4]
    assert stored(bench) == [1, 2, 3, 4, 5, 103, 104]


def test_a_true_repeat_is_still_taken_once_even_after_a_restart(bench):
    window = [sent(seq, seq, floor=1) for seq in range(1, 9)]
    bench.start().cycle(*window)
    assert [ack.seq for ack in answers(bench.start(), *window)] == [8]
    assert bench.worker.groups.readings_total == 0


@pytest.mark.parametrize("ahead", [0, 1])
def test_an_earlier_releases_clones_are_both_stored_and_reported(bench, ahead):
    bench.start()
    for seq in range(1, 21):
        bench.cycle(sent(seq + ahead, seq), sent(seq, 100 + seq, floor=max(seq - 1, 1)))
    assert stored(bench) == [*range(1, 21), *range(101, 121)]
    assert len(bench.alerts("device_conflict")) == 1


@pytest.mark.parametrize(
    ("epochs", "conflicts"),
    [
        ("a.1 a.2 a.3 a.4 a.5 a.6 a.7 a.8 a.9 a.10", 0),  # restarts and restores
        ("a.1 b.1 a.2 a.3 c.1 a.4", 0),  # wiped and then restored, twice
        ("a.1 a.2 a.1 a.2", 1),  # clones
        ("a.1 b.1 a.2 b.2", 1),  # two folders that take turns
    ],
)
def test_only_agents_that_take_turns_are_a_conflict(bench, epochs, conflicts):
    bench.start()
    for seq, epoch in enumerate(epochs.split(), 1):
        bench.cycle(sent(seq, seq, epoch=epoch, accepts=2))
    assert len(stored(bench)) == len(epochs.split())
    assert len(bench.alerts("device_conflict")) == conflicts


@pytest.mark.parametrize("sender", [{}, {"device": "feed-1", "devices": ["a", "b", "no good"]}])
def test_every_later_ack_says_what_was_refused_even_after_a_restart(bench, sender):
    bad = sent(1, 1, -NOW, 5 - NOW if not sender else 5, accepts=2, **sender)
    other = sent(1, 1, accepts=2, device="w")
    acks = answers(bench.start(), bad, other, ("w2/telemetry", b"rubbish"))
    assert sorted(ack.refused for ack in acks) == [0, 2]
    [again] = answers(bench.start(), bad)
    assert (again.seq, again.refused) == (1, 2)
    assert "before 1990" in again.reason or "id is" in again.reason


def test_an_earlier_releases_agent_gets_the_ack_that_it_knows(bench):
    batches, published = AgentBatches("g", bench.start().journal), []
    batches.take("v", sent(1, 1)[1], NOW)
    batches.acknowledge(SimpleNamespace(publish_all=published.extend), 1.8e9)
    assert [json.loads(payload) for _, payload in published] == [{"epoch": "e", "lane": 0, "seq": 1}]
