"""A worker on real brokers says when they have lost its messages, and when it has a rival. It is cycled by hand."""

import signal
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from roadwatch.broker import claims
from roadwatch.broker.losses import KILLED, SESSION_LOST, Losses
from roadwatch.broker.message import Message
from roadwatch.broker.session import Session
from roadwatch.broker.settings import BrokerSettings
from roadwatch.store.journal import Changes, Journal
from tests.rig import Listener
from tests.servers import Process, free_port, mosquitto_server, program, wait_for
from tests.worker.bench import Bench

PERSISTENT = "persistence true\npersistence_location ./\nsys_interval 1\n"


class Connected(Bench):
    def __init__(self, folder, broker, settings=""):
        folder.mkdir()
        super().__init__(folder)
        self.broker = BrokerSettings(urls=[broker.url])
        self.start(settings)

    def start(self, settings=None):
        super().start(settings)
        self.worker.session.connected = False
        return self

    def step(self):
        self.worker.cycle(self.worker.session.poll(0.02), threading.Event())
        while self.writer.write_some():
            pass

    def until(self, condition, *others):
        def is_met():
            for bench in (self, *others):
                bench.step()
            return condition()

        wait_for(is_met, "the worker")
        return self

    def ready(self):
        return self.until(lambda: self.worker.session.connected)

    def losses(self):
        return [alert.message for alert in self.alerts("broker_loss")]


def send(broker, count, group="g"):
    start = time.time() - 1
    with closing(Listener(broker.port, "none")) as listener:
        for n in range(count):
            body = b'{"time": %.6f, "speed": 0}' % (start + n / 1000)
            last = listener.client.publish(f"roadwatch/v1/{group}/v{time.monotonic_ns()}/telemetry", body, 1)
        last.wait_for_publish(60)


def worker_that_has_left(folder, broker):
    bench = Connected(folder / "worker", broker).ready()
    send(broker, 1)
    bench.until(lambda: bench.stored() == 1).worker.session.close()
    return bench


@pytest.mark.parametrize("sent", [900, 1300])
def test_what_mosquitto_drops_past_its_default_queue_is_counted_and_reported(tmp_path, mosquitto, sent):
    bench = worker_that_has_left(tmp_path, mosquitto)
    send(mosquitto, sent)
    bench.start().until(lambda: bench.stored() > 850)
    send(mosquitto, 1, "last")
    bench.until(lambda: bench.stored("last"))
    if lost := sent + 1 - bench.stored():
        assert f"at least {lost} messages" in bench.until(bench.losses).losses()[0]
    assert bool(lost) == (sent > 1000) == ("dropped" in " ".join(bench.losses()))


def test_a_restart_without_persistence_is_reported(tmp_path, mosquitto):
    bench = worker_that_has_left(tmp_path, mosquitto)
    mosquitto.kill()
    mosquitto.start()
    assert bench.start().until(bench.losses).losses() == [SESSION_LOST]


@pytest.mark.parametrize(
    ("fate", "clock_step"), [("killed", 0), ("stopped", 0), ("left running", 0), ("left running", 20), ("killed", -60)]
)
def test_a_broker_that_was_killed_while_the_worker_was_down_is_told_from_one_that_was_not(tmp_path, fate, clock_step):
    with mosquitto_server(tmp_path / "broker", PERSISTENT) as broker:
        bench = Connected(tmp_path / "worker", broker).ready()
        send(broker, 1)
        seen, poll = [], Session.poll

        def uptimes(session, timeout):
            messages = poll(session, timeout)
            seen.extend(int(m.payload.split()[0]) for m in messages if m.topic.endswith("uptime"))
            return messages

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Session, "poll", uptimes)
            bench.until(lambda: max(seen, default=0) >= 4).worker.session.close()
            broker.process.send_signal(signal.SIGUSR1)  # as at its regular saves
            wait_for((broker.folder / "mosquitto.db").exists, "the broker to save")
            if fate != "left running":
                broker.process.kill() if fate == "killed" else broker.process.terminate()
                broker.process.wait(60)
                broker.start()
            seen.clear()
            stepped = SimpleNamespace(time=lambda: time.time() + clock_step, monotonic=time.monotonic)
            patch.setattr("roadwatch.stream.worker.time", stepped)
            bench.start().until(lambda: bench.losses() if fate == "killed" else len(seen) > 3)
        assert bench.losses() == [KILLED] * (fate == "killed")


@pytest.mark.parametrize(
    ("connections", "lost"),
    [
        ([[65534, 65535, 1, 2]], None),
        ([[65534, 3]], "3"),
        ([[5, 6, 7], [6, 7, 8]], None),  # sent again
        ([[5, 6], [9]], "2"),
        ([[5, 50_006]], "50,000"),
        ([[1, 2, 1, 3, 7]], None),  # a broker that uses the lowest free number
    ],
)
def test_only_a_gap_in_the_numbers_is_a_loss(tmp_path, connections, lost):
    session = Session(BrokerSettings(urls=["mqtt://127.0.0.1:1"]), "never connected", {}, durable=True)
    losses, found = Losses(session, "w", Journal(tmp_path / "journal.sqlite")), []
    for session.connection_number, numbers in enumerate(connections, start=1):
        found += [losses.check([Message("t", b"", number, 1)], [], 0, Changes()) for number in numbers]
    assert [loss.split("at least ")[1].split()[0] for loss in found if loss] == [lost] * bool(lost)


@pytest.fixture
def nats(tmp_path):
    port = free_port()
    server = Process([program("nats-server"), "-c", "nats.conf"], tmp_path / "nats", port, f"mqtt://127.0.0.1:{port}")
    (server.folder / "nats.conf").write_text(
        f"server_name: n\nlisten: 127.0.0.1:{free_port()}\njetstream {{ store_dir: store }}\n"
        f'mqtt {{ listen: "127.0.0.1:{port}" }}\n'
    )
    with server:
        yield server


@pytest.fixture
def frequent_claims(monkeypatch):
    monkeypatch.setattr(claims, "CLAIM_EVERY_S", 0.1)
    monkeypatch.setattr("roadwatch.stream.senders.RIVAL_LASTS_S", 2)


@pytest.mark.parametrize("server", ["mosquitto", "nats"])
@pytest.mark.parametrize("name", ["worker", "second"])
def test_two_workers_on_one_group_both_say_so_until_one_stops(tmp_path, request, frequent_claims, server, name):
    broker = request.getfixturevalue(server)
    first, second = Connected(tmp_path / "1", broker), Connected(tmp_path / "2", broker, f'worker.name = "{name}"')
    for bench in (first, second):
        bench.cycle(("v/telemetry", {"time": time.time(), "speed": 0}))
    first.until(lambda: first.alerts("worker_conflict") and second.alerts("worker_conflict"), second)
    assert name in first.alerts("worker_conflict")[0].message
    second.worker.session.close()
    first.until(lambda: first.alerts("worker_conflict")[-1].end)


def test_neither_a_neighbour_nor_a_workers_own_last_run_is_a_rival(tmp_path, mosquitto, frequent_claims):
    benches = [Connected(tmp_path / g, mosquitto, f'[worker]\nname = "{g}"\ngroups = ["{g}"]') for g in "ab"]
    for bench, group in zip(benches, "ab", strict=True):
        bench.cycle((f"{group}/v/telemetry", {"time": time.time(), "speed": 0}))
    with closing(Listener(mosquitto.port, "roadwatch/v1/_workers/+/claim")) as listener:
        benches[0].until(lambda: len(listener.messages) > 6, benches[1])
        benches[0].start().until(lambda: len(listener.messages) > 20, benches[1])
    assert not [alert for bench in benches for alert in bench.alerts("worker_conflict")]


@pytest.mark.parametrize("earlier", [False, True])
def test_a_worker_with_200_groups_works_on_nats_even_if_its_session_is_full(tmp_path, nats, earlier):
    bench = Connected(tmp_path / "worker", nats, f"worker.groups = {[f'g{number}' for number in range(200)]}")
    if earlier:  # as an earlier release left it, with all the subscriptions that NATS would take
        filters = {f"roadwatch/v1/g{number}/+/telemetry": 1 for number in range(63)}
        with closing(Session(bench.broker, "roadwatch-worker", filters, durable=True)) as old:
            wait_for(lambda: old.poll(0.05) is not None and old.connected, "the earlier session")
    bench.ready().worker.session.close()
    for group in ("another", "g0", "g199"):
        send(nats, 1, group)
    bench.start().until(lambda: bench.stored("g0") and bench.stored("g199"))
    assert bench.event_batches()[-1].counters["quarantined_total"] == bench.stored("another") == 0
