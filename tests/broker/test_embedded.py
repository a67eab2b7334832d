"""What the embedded broker confirms is in the journal."""

import sqlite3
import time
from contextlib import closing

import msgspec
import pytest

from roadwatch.broker import inbox
from roadwatch.broker.embedded import embedded_broker
from roadwatch.store.journal import INBOX, Journal
from tests.rig import Listener, Rig
from tests.servers import free_port, wait_for

TOPIC = "roadwatch/v1/g/v/telemetry"


@pytest.fixture
def broker(tmp_path):
    """With no worker."""
    port = free_port()
    with (
        closing(Journal(tmp_path / "journal.sqlite")) as journal,
        embedded_broker(port, journal, lambda group: group == "g"),
        closing(Listener(port, "roadwatch/#")) as listener,
    ):
        yield journal, listener


def kept(journal):
    return [payload for _, body in journal.held(INBOX) for _, payload in msgspec.msgpack.decode(body)]


@pytest.mark.parametrize("qos", [1, 2])
def test_messages_are_kept_before_they_are_confirmed_and_confirmed_in_order(broker, qos):
    journal, listener = broker
    confirmed = []
    listener.client.on_publish = lambda _, __, mid, *___: confirmed.append((mid, len(kept(journal))))
    others = ["roadwatch/v1/g/v/status", "roadwatch/v1/elsewhere/v/telemetry"]
    mids = [listener.client.publish(topic, b"%d" % n, qos).mid for n in range(20) for topic in (TOPIC, *others)]
    wait_for(lambda: len(confirmed) == len(listener.messages) == 60, "the confirmations, and the subscriber's copies")
    assert [mid for mid, _ in confirmed] == mids
    assert all(count > n for n, (_, count) in enumerate(confirmed[::3]))
    assert kept(journal) == [b"%d" % n for n in range(20)]


@pytest.mark.parametrize("cause", ["too far behind", "cannot be written"])
def test_nothing_is_confirmed_while_it_cannot_be_kept(broker, monkeypatch, caplog, cause):
    journal, listener = broker

    def full_disk(_):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(inbox, "UNWRITTEN_BYTES", 100)
        patch.setattr(*((inbox, "INBOX_BYTES", -1) if "behind" in cause else (journal, "add_to_inbox", full_disk)))
        sent = [listener.client.publish(TOPIC, b"%d" % n, 1) for n in range(50)]
        wait_for(lambda: cause in caplog.text, "the broker to say why")
        assert not any(info.is_published() for info in sent)
    wait_for(sent[-1].is_published, "the confirmations")
    assert kept(journal) == [b"%d" % n for n in range(50)]


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_publisher_that_sends_through_a_restart_of_serve_loses_nothing(tmp_path, stop):
    with Rig(tmp_path) as rig:
        worker, client, start = rig.worker(), rig.listen("alerts").client, int(time.time()) - 1000
        client.reconnect_delay_set(0.05, 0.05)  # so it is back as soon as the broker listens, before the worker is
        sent = [client.publish(TOPIC, b'{"time": %d, "lat": 1, "lon": 2}' % (start + n), 1) for n in range(600)]
        wait_for(sent[20].is_published, "the first confirmations")
        getattr(worker.process, stop)()
        worker.process.wait(60)
        sent += [client.publish(TOPIC, b'{"time": %d, "lat": 1, "lon": 2}' % (start + n), 1) for n in range(600, 700)]
        rig.restart(worker)
        rig.wait_for_count("g", 700)
